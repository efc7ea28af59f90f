"""Sums, squared differences and products of two matrices."""

from dataclasses import dataclass, replace
from functools import cached_property

from zeropoint.model.operators import Binary, Dense, Mean, Operator, broadcast_shape
from zeropoint.model.tensor import Shape, Tensor, require, show_shape


class Sum(Mean):
    """A mean without the division."""


class SquaredDifference(Binary):
    def _with_one_scale(self) -> tuple[Tensor, ...]:
        return *self.operands, self.output


@dataclass(frozen=True, eq=False, kw_only=True)
class MatMul(Operator):
    """[..., row, depth] times [..., depth, column]. The leading axes broadcast."""

    second: Tensor

    @property
    def operands(self) -> tuple[Tensor, ...]:
        return self.input, self.second

    @property
    def macs(self) -> int:
        return self.output.size * self.input.shape[-1]

    def output_shape(self) -> Shape:
        return product_shape(self.input.shape, self.second.shape)

    @cached_property
    def as_dense(self) -> Dense:
        """One of its products, as a dense layer with computed weights."""
        (rows, depth), columns = self.input.shape[-2:], self.second.shape[-1]
        return Dense(
            origin=self.origin,
            input=replace(self.input, shape=(rows, depth), data=None),
            weights=replace(self.second, shape=(columns, depth), data=None),
            output=replace(self.output, shape=(rows, columns)),
            activation=self.activation,
            qdq=self.qdq,
        )


def product_shape(first: Shape, second: Shape) -> Shape:
    require(
        min(len(first), len(second)) >= 2 and first[-1] == second[-2],
        f"it cannot multiply matrices of shapes {show_shape(first)} and {show_shape(second)}",
    )
    return (*broadcast_shape(first[:-2], second[:-2]), first[-2], second[-1])
