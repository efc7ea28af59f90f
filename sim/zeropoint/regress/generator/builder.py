"""Grows a graph one operator at a time, running golden on a sample to calibrate each scale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from zeropoint.golden.host import run_on_host
from zeropoint.golden.network import operands_of
from zeropoint.golden.operators import run_operator
from zeropoint.model import operators as ops
from zeropoint.model.match import Match
from zeropoint.model.tensor import Array, Quantization, Shape, Tensor, code_range

T = TypeVar("T")
_EXTREME_ZERO_POINTS = 0.06
_CALIBRATION_ROUNDS = 12


@dataclass(frozen=True)
class Style:
    """`format` is the kind of file that the graph must be writable as, or None for any graph."""

    format: str | None = None
    dtype: type = np.int8
    float_averages: bool = True  # False avoids what no integer rule reproduces in ONNX Runtime
    saturates: bool = False  # extreme codes and biases, and output ranges that are too narrow


class Builder:
    def __init__(self, seed: int | Sequence[int], style: Style) -> None:
        self.random, self.style = np.random.default_rng(seed), style
        self.dtype = np.dtype(style.dtype)
        self.inputs: list[Tensor] = []
        self.operators: list[ops.Operator] = []
        self.values: dict[Tensor, Array] = {}
        self._names = 0

    def chance(self, probability: float) -> bool:
        return bool(self.random.random() < probability)

    def between(self, least: int, most: int) -> int:
        return int(self.random.integers(least, most + 1))

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.between(0, len(choices) - 1)]

    def name(self, kind: str) -> str:
        self._names += 1
        return f"{kind}{self._names}"

    def codes(self, shape: Shape, dtype: Any = None) -> Array:
        lowest, highest = code_range(np.dtype(dtype or self.dtype))
        codes = self.random.integers(lowest, highest + 1, shape)
        if self.style.saturates:
            ends = self.random.choice(self.pick(([lowest], [highest], [lowest, highest])), shape)
            codes = np.where(self.random.random(shape) < self.pick((0.3, 0.9)), ends, codes)
        return codes.astype(dtype or self.dtype)

    def random_tensor(
        self, shape: Shape, scale: float | None = None, constant: bool = False
    ) -> Tensor:
        """A new input of the graph, or a constant, with any zero point."""
        ends = code_range(self.dtype)
        zero_point = self.pick(ends) if self.chance(0.2) else self.between(*ends)
        quantization = Quantization.of(
            (scale or 0.03) * 2 ** self.random.uniform(-1, 1), zero_point
        )
        values = self.codes(shape)
        if constant:
            return Tensor(self.name("constant"), shape, self.dtype, quantization, values)
        return self.add_input(Tensor(self.name("input"), shape, self.dtype, quantization), values)

    def add_input(self, tensor: Tensor, values: Array) -> Tensor:
        self.inputs.append(tensor)
        self.values[tensor] = values
        return tensor

    def add(
        self,
        kind: type[ops.Operator],
        source: Tensor,
        shape: Shape,
        quantization: Quantization | None,
        dtype: Any = None,
        **fields: Any,
    ) -> Tensor:
        name = self.name(kind.__name__.lower())
        output = Tensor(name, shape, np.dtype(dtype or self.dtype), quantization)
        origin = ops.Origin(len(self.operators), kind.__name__, name)
        operator = kind(origin=origin, input=source, output=output, **fields)
        self.operators.append(operator)
        self.values[output] = run_on_host(operator, operands_of(operator, self.values), Match.EXACT)
        return output

    def add_calibrated(
        self, kind: type[ops.Operator], source: Tensor, shape: Shape, **fields: Any
    ) -> Tensor:
        """Add an operator whose output codes span its results on the sample."""

        def results(scale: float) -> Array:
            output = Tensor("trial", shape, np.dtype(np.int8), Quantization.of(scale))
            operator = kind(origin=ops.Origin(0, "", ""), input=source, output=output, **fields)
            return run_operator(
                operator, operands_of(operator, self.values), Match.STABLEHLO
            ).requant

        least, most = self._measure(results, source.scale)
        lowest, highest = code_range(self.dtype)
        scale = (most - least) / (highest - lowest) * self.random.uniform(0.85, 1.3)
        zero_point = int(np.clip(round(lowest - least / scale), lowest, highest))
        if self.style.saturates:
            scale /= self.pick((1.5, 4, 16))
        if self.chance(_EXTREME_ZERO_POINTS):
            zero_point = self.pick((lowest, highest))
        return self.add(kind, source, shape, Quantization.of(scale, zero_point), **fields)

    @staticmethod
    def _measure(results: Callable[[float], Array], scale: float) -> tuple[float, float]:
        """The range of the real results, with zero in it, found by trying output scales."""
        least, most, first_scale = -1, 1, scale
        for _ in range(_CALIBRATION_ROUNDS):
            codes = results(scale)
            least, most = min(int(codes.min()), 0), max(int(codes.max()), 0)
            peak = max(-least, most)
            if 20 <= peak < 127:
                return least * scale, most * scale
            scale *= 8 if peak >= 127 else max(peak, 8) / 64
            if scale < first_scale * 2**-10:
                break
        return -128 * first_scale, 127 * first_scale  # the results are all but constant

    def activation(self) -> ops.Bounds:
        """ONNX Runtime has fused kernels only for operators without one."""
        if self.style.format == "onnx":
            return ops.UNBOUNDED
        return self.pick((ops.UNBOUNDED, ops.UNBOUNDED, ops.RELU, ops.RELU, ops.RELU6))
