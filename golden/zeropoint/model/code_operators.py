"""Host operators on codes. But for `Normalize`, their arithmetic is that of TFLite's kernels."""

import math
from dataclasses import dataclass

import numpy as np

from zeropoint.model.formulas import COMPARISONS, Formula
from zeropoint.model.operators import UNBOUNDED, HostOperator, broadcast_shape
from zeropoint.model.tensor import CODE_TYPES, Array, Shape, Tensor, require


class L2Normalize(HostOperator):
    """Of codes, along the last axis. TFLite's kernels fix the output's scale at 1/128."""

    @property
    def macs(self) -> int:
        return 2 * self.input.size  # a square and a product for each

    def check_types(self) -> None:
        super().check_types()
        require(self.input.shape, "its input is a single number")
        require(self.input.dtype == self.output.dtype, "its input and output differ in type")
        require(self.activation == UNBOUNDED, "it has a fused activation")
        depth = self.input.shape[-1]
        require(depth <= 1 << 15, f"its sum of {depth:,} squares can exceed 32 bits")


@dataclass(frozen=True, eq=False, kw_only=True)
class PairFunction(HostOperator):
    """A quotient or a comparison of two codes, which is therefore a table of 256 by 256."""

    second: Tensor
    formula: Formula

    @property
    def operands(self) -> tuple[Tensor, ...]:
        return self.input, self.second

    def check_types(self) -> None:
        compares = self.formula in COMPARISONS
        require(not compares or self.output.dtype == np.bool_, f"its output is {self.output.dtype}")
        for tensor in self.operands if compares else (*self.operands, self.output):
            require(tensor.dtype in CODE_TYPES, f"{tensor.label} is {tensor.dtype}")
            require(tensor.scale, f"{tensor.label} has scale 0")
            require(tensor.dtype == self.input.dtype, "it mixes int8 and uint8")

    def output_shape(self) -> Shape:
        return broadcast_shape(self.input.shape, self.second.shape)


@dataclass(frozen=True, eq=False, kw_only=True)
class RowProducts(HostOperator):
    """ratio * (bias + sum of weight * centred code), with each unit's own row of both.

    The input is [batch, unit, depth], of any width. Sums wrap at 32 bits.
    """

    weights: Array  # int32 [unit, depth]
    biases: Array  # int32 [unit]
    ratio: float

    @property
    def macs(self) -> int:
        return self.input.size

    def output_shape(self) -> Shape:
        require(self.input.size % self.weights.size == 0, "its weights do not fit its input")
        fits = self.output.size * self.weights.shape[1] == self.input.size
        return (
            self.output.shape if fits else (self.input.size // self.weights.size, len(self.biases))
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Normalize(HostOperator):
    """gain * (x - mean) / sqrt(variance + epsilon) + offset, over `axes`, in float64.

    Gains and offsets broadcast to `rows_shape`. They vary along a row, or from row to row.
    """

    axes: range
    gains: Array
    offsets: Array
    epsilon: float

    @property
    def rows_shape(self) -> Shape:
        """With a row along the middle axis."""
        shape, axes = self.input.shape, self.axes
        parts = shape[: axes.start], shape[axes.start : axes.stop], shape[axes.stop :]
        return tuple(map(math.prod, parts))

    @property
    def by_row(self) -> bool:
        return bool(self.gains.size > self.gains.shape[1])

    @property
    def macs(self) -> int:
        return 2 * self.input.size  # a square and a gain for each
