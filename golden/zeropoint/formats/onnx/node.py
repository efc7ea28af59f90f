"""One ONNX operator, as its converter sees it."""

from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from zeropoint.formats.onnx.session.neighbours import Neighbours
from zeropoint.formats.onnx.values import Builder, Coding, Pending, Value, View
from zeropoint.model.match import Match
from zeropoint.model.operators import Origin, positive_axes
from zeropoint.model.tensor import (
    CODE_TYPES,
    Array,
    Quantization,
    Tensor,
    UnsupportedError,
    require,
)

T = TypeVar("T")
Operand = Value | Array | None  # an array is a constant; None is an input that is left out
NOT_QUANTIZED = "its result is not quantized (no QuantizeLinear follows it)"
OTHER_MATCH = "--match exact needs no runtime"
FOUR_BITS = {"int4": np.int8, "uint4": np.uint8}
_MOST_INTEGERS = 1024


class UpstreamError(UnsupportedError):
    """A refusal of an earlier operator, found while a later one is read."""

    def __init__(self, origin: Origin, reason: str) -> None:
        super().__init__(reason)
        self.origin = origin


@dataclass(frozen=True)
class Node:
    """An attribute or input that the converter does not ask for gets the operator refused."""

    origin: Origin
    operands: list[Operand]
    attributes: dict[str, Any]
    outputs: tuple[str, ...]
    opset: int
    builder: Builder
    neighbours: Neighbours | None = None  # None for a QOperator
    read_attributes: set[str] = field(default_factory=set)
    read_inputs: set[int] = field(default_factory=set)

    def flag(self, reason: str, *matches: Match) -> None:
        self.builder.notes.flag(self.origin, reason, *matches)

    def flag_not_runnable(self, reason: str) -> None:
        self.flag(f"{reason}, so ONNX Runtime cannot run it; {OTHER_MATCH}", Match.ONNXRUNTIME)

    def refuse(self, reason: str) -> None:
        self.builder.notes.refuse(self.origin, reason)

    def operand(self, position: int) -> Operand:
        self.read_inputs.add(position)
        return self.operands[position] if position < len(self.operands) else None

    def view(self, position: int) -> View:
        operand = self.operand(position)
        if isinstance(operand, Pending):
            raise UpstreamError(operand.origin, NOT_QUANTIZED)
        if operand is None:
            raise UnsupportedError(f"its input {position} is missing")
        if isinstance(operand, View):
            return operand
        name, values = f"{self.origin.name} input {position}", widened(operand)
        had_4_bits = values is not operand
        return View.plain(
            Tensor(name, values.shape, values.dtype, data=values, had_4_bits=had_4_bits)
        )

    def real(self, position: int) -> View:
        """An input that comes from a DequantizeLinear."""
        value = self.view(position)
        require(
            value.dequantized,
            f"its input {position} is {value.tensor.dtype}, and not dequantized codes",
        )
        return value

    def constant(self, position: int) -> Array:
        operand = self.operand(position)
        if isinstance(operand, np.ndarray):
            return operand
        value = self.view(position)
        require(
            not value.dequantized,
            f"its input {position} is quantized, where a plain constant is needed",
        )
        return value.tensor.constant.transpose(value.axes)

    def reals(self, position: int) -> Array:
        """A constant input, quantized or not, as float32 in the file's order."""
        value = self.view(position)
        values, codes = value.tensor.constant, value.tensor.quantization
        require(values.dtype.kind in "iuf", f"its input {position} holds no numbers")
        with np.errstate(all="ignore"):
            values = codes.reals(values) if value.dequantized and codes else values
            return np.asarray(values, np.float32).transpose(value.axes)

    def number(self, position: int, default: float) -> float:
        """A constant real number, quantized or not."""
        if self.operand(position) is None:
            return default
        value = self.view(position)
        tensor = value.tensor
        require(
            tensor.size == 1 and tensor.dtype.kind in "iuf",
            f"its input {position} is not one number",
        )
        stored = float(tensor.constant.item())
        return (stored - tensor.zero_point) * tensor.scale if value.dequantized else stored

    def attribute(self, name: str, default: T) -> T:
        self.read_attributes.add(name)
        value = self.attributes.get(name, default)
        require(type(value) is type(default), f"its attribute {name} has the wrong type")
        return value  # type: ignore[no-any-return]

    def integers(
        self, name: str, position: int | None = None, default: list[int] | None = None
    ) -> list[int]:
        """A list that older opsets give as an attribute, and newer ones as an input."""
        if position is not None and self.operand(position) is not None:
            values = self.constant(position)
            require(
                values.dtype.kind == "i" and values.size <= _MOST_INTEGERS,
                f"its {name} are no list",
            )
            return [int(value) for value in values.ravel()]
        require(name in self.attributes or default is not None, f"its {name} are missing")
        return self.attribute(name, default or [])

    def axis(self, rank: int, default: int) -> int:
        return positive_axes([self.attribute("axis", default)], rank)[0]

    def quantization(self, position: int, axis: int = 0) -> Quantization:
        """From the scale at `position`, and the zero point after it."""
        scales = self.constant(position)
        zero_points = (
            0 if self.operand(position + 1) is None else widened(self.constant(position + 1))
        )
        require(
            scales.dtype == np.float32 and scales.size, f"its scale is {scales.dtype}, not float32"
        )
        dtype = np.asarray(zero_points).dtype
        require(dtype.kind in "iu", f"its zero point is {dtype}, where only int8 and uint8 run")
        require(
            np.squeeze(scales).ndim <= 1 and not self.attribute("block_size", 0),
            "it is quantized in blocks (block_size)",
        )
        has_zero_points = self.operand(position + 1) is not None
        fits = not has_zero_points or np.size(zero_points) == scales.size or self.neighbours is None
        if max(scales.ndim, np.ndim(zero_points)) > 1 or not fits:
            self.flag_not_runnable("its scales and zero points are not two lists of one length")
        return Quantization.of(scales, zero_points, axis)

    def coding(self, position: int, default_type: Any = np.uint8, axis: int = 0) -> Coding:
        """The output's coding, whose type is its zero point's."""
        has_zero_point = self.operand(position + 1) is not None
        dtype = self.constant(position + 1).dtype if has_zero_point else np.dtype(default_type)
        require(dtype in CODE_TYPES, f"it quantizes to {dtype}, where only int8 and uint8 run")
        return Coding(self.outputs[0], dtype, self.quantization(position, axis))


def widened(values: Array) -> Array:
    """4-bit codes as 8-bit ones. Any other array stays itself."""
    return values.astype(FOUR_BITS[values.dtype.name]) if values.dtype.name in FOUR_BITS else values


def dtype_of(operand: Value | Array) -> np.dtype[Any]:
    """The type that the file gives it."""
    if isinstance(operand, np.ndarray):
        return operand.dtype
    if isinstance(operand, View) and not operand.dequantized:
        return operand.tensor.dtype
    return np.dtype(np.float32)


def build_as(pending: Pending, coding: Coding) -> View:
    try:
        return pending.build(coding)
    except UpstreamError:
        raise
    except UnsupportedError as error:
        raise UpstreamError(pending.origin, str(error)) from None
