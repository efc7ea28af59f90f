"""Operators that only move values. Importers fold them when their operands are constants."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zeropoint.model.operators import DIFFERENT_CODES, Operator, broadcast_shape
from zeropoint.model.tensor import CODE_TYPES, Array, Shape, Tensor, require, show_shape


class Movement(Operator):
    def check_types(self) -> None:
        for operand in self.operands:
            require(operand.dtype == self.output.dtype, DIFFERENT_CODES)
            if operand.data is None and not operand.is_plain:
                require(operand.scale and operand.is_coded_like(self.output), DIFFERENT_CODES)
            elif operand.dtype in CODE_TYPES and len(self.operands) > 1:
                require(operand.is_coded_like(self.output), DIFFERENT_CODES)

    def move(self, operands: Sequence[Array]) -> Array:
        raise NotImplementedError


class Reshape(Movement):
    def check_types(self) -> None:
        require(self.input.dtype == self.output.dtype, "its input and output differ in type")

    def output_shape(self) -> Shape:
        require(
            self.input.size == self.output.size,
            f"it cannot turn {show_shape(self.input.shape)} into {show_shape(self.output.shape)}",
        )
        return self.output.shape

    def move(self, operands: Sequence[Array]) -> Array:
        return operands[0].reshape(self.output.shape)


class Bitcast(Reshape):
    """The same bytes under another type."""

    def check_types(self) -> None:
        widths = self.input.dtype.itemsize, self.output.dtype.itemsize
        require(widths[0] == widths[1], "its input and output differ in their number of bits")

    def move(self, operands: Sequence[Array]) -> Array:
        return super().move(operands).view(self.output.dtype)


class Copy(Movement):
    """The same bytes in other memory, into or out of a state."""

    def check_types(self) -> None:
        require(self.input.dtype == self.output.dtype, "its input and output differ in type")

    def move(self, operands: Sequence[Array]) -> Array:
        return operands[0]


class Broadcast(Movement):
    """Repeats the axes of length 1, as NumPy does."""

    def output_shape(self) -> Shape:
        return broadcast_shape(self.input.shape, self.output.shape)

    def move(self, operands: Sequence[Array]) -> Array:
        return np.broadcast_to(operands[0], self.output.shape)


@dataclass(frozen=True, eq=False, kw_only=True)
class Transpose(Movement):
    axes: tuple[int, ...]

    def output_shape(self) -> Shape:
        shape = self.input.shape
        require(
            sorted(self.axes) == list(range(len(shape))),
            f"{list(self.axes)} is no order of {len(shape)} axes",
        )
        return tuple(shape[axis] for axis in self.axes)

    def move(self, operands: Sequence[Array]) -> Array:
        return operands[0].transpose(self.axes)


@dataclass(frozen=True, eq=False, kw_only=True)
class Slice(Movement):
    """`indices` are those kept on each axis. The output may drop or gain axes of length 1."""

    indices: tuple[range, ...]

    def output_shape(self) -> Shape:
        require(len(self.indices) == len(self.input.shape), "it slices more axes than there are")
        for kept, size in zip(self.indices, self.input.shape, strict=True):
            inside = kept and min(kept[0], kept[-1]) >= 0 and max(kept[0], kept[-1]) < size
            require(inside, f"its slice is empty, or outside {show_shape(self.input.shape)}")
        shape = tuple(map(len, self.indices))
        return self.output.shape if math.prod(shape) == self.output.size else shape

    def move(self, operands: Sequence[Array]) -> Array:
        ends = (kept.stop if kept.stop >= 0 else None for kept in self.indices)
        slices = (
            slice(kept.start, end, kept.step) for kept, end in zip(self.indices, ends, strict=True)
        )
        return np.asarray(operands[0][tuple(slices)]).reshape(self.output.shape)


@dataclass(frozen=True, eq=False, kw_only=True)
class Pad(Movement):
    margins: tuple[tuple[int, int], ...]  # before and after, on each axis
    value: int | float  # a code, or for a float tensor the number itself

    def output_shape(self) -> Shape:
        shape = self.input.shape
        require(shape and len(self.margins) == len(shape), "its padding does not name every axis")
        require(min(map(min, self.margins)) >= 0, "its padding is negative")
        return tuple(size + sum(margin) for size, margin in zip(shape, self.margins, strict=True))

    def move(self, operands: Sequence[Array]) -> Array:
        return np.pad(operands[0], self.margins, constant_values=self.value)


@dataclass(frozen=True, eq=False, kw_only=True)
class Concatenate(Movement):
    others: tuple[Tensor, ...]  # those after `input`
    axis: int

    @property
    def operands(self) -> tuple[Tensor, ...]:
        return self.input, *self.others

    @property
    def work(self) -> int:
        return self.output.size

    def output_shape(self) -> Shape:
        shapes, axis = [operand.shape for operand in self.operands], self.axis
        require(
            len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) == 1,
            f"its inputs differ in shape on another axis than {axis}",
        )
        return (*shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :])

    def move(self, operands: Sequence[Array]) -> Array:
        return np.concatenate(operands, self.axis)


def resolve_shape(sizes: Sequence[int], size: int) -> Shape:
    """A reshape's target, in which -1 stands for what is left of `size`."""
    known = math.prod(length for length in sizes if length != -1)
    return tuple(size // max(known, 1) if length == -1 else length for length in sizes)


def along_axis(shape: Shape, axis: int, kept: range) -> tuple[range, ...]:
    """The indices of a slice that cuts one axis only."""
    return tuple(kept if n == axis else range(size) for n, size in enumerate(shape))
