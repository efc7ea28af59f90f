"""Picking by constant indices, and the indices of the operators that come down to it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from zeropoint.model.movement import Movement
from zeropoint.model.tensor import Array, Shape, Tensor, check_shape, require, show_shape

Picks = Mapping[int, Array]  # for some axes, the input's index at each index of the output
Mirror = Literal["reflect", "symmetric", "edge", "wrap"]  # as in `np.pad`


@dataclass(frozen=True, eq=False, kw_only=True)
class Gather(Movement):
    """Other axes than those of `picks` stay whole. The output may have any shape of that size."""

    picks: Picks

    def output_shape(self) -> Shape:
        shape = self.input.shape
        for axis, indices in self.picks.items():
            require(
                indices.size and indices.min() >= 0 and indices.max() < shape[axis],
                f"its indices are empty, or outside axis {axis} of {show_shape(shape)}",
            )
        picked = picked_shape(shape, self.picks)
        return self.output.shape if math.prod(picked) == self.output.size else picked

    def move(self, operands: Sequence[Array]) -> Array:
        values = operands[0]
        for axis in shrinking_first(values.shape, self.picks):
            values = values.take(self.picks[axis], axis)
        return values.reshape(self.output.shape)


def picked_shape(shape: Shape, picks: Picks) -> Shape:
    return tuple(len(picks[axis]) if axis in picks else size for axis, size in enumerate(shape))


def shrinking_first(shape: Shape, picks: Picks) -> list[int]:
    """An order of the axes in which no step is larger than both the input and the output."""
    return sorted(picks, key=lambda axis: (len(picks[axis]) > shape[axis], -axis))


def checked_shape(source: Tensor, sizes: Sequence[int]) -> Shape:
    """The output's shape, refused before any indices of that length are made."""
    check_shape("its output", tuple(sizes), source.dtype)
    return tuple(sizes)


def repeating(source: Tensor, sizes: Sequence[int]) -> Picks:
    """Each axis over and over, until it has its new size."""
    pairs = enumerate(zip(source.shape, checked_shape(source, sizes), strict=True))
    return {axis: np.arange(new) % old for axis, (old, new) in pairs if new != old}


def mirroring(source: Tensor, margins: Sequence[tuple[int, int]], mode: Mirror) -> Picks:
    """Padding with the tensor's own values."""
    shape = source.shape
    require(shape and len(margins) == len(shape), "its padding does not name every axis")
    require(min(map(min, margins)) >= 0, "its padding is negative")
    pairs = list(zip(shape, margins, strict=True))
    checked_shape(source, [size + sum(margin) for size, margin in pairs])
    return {
        axis: np.pad(np.arange(size), margin, mode)
        for axis, (size, margin) in enumerate(pairs)
        if any(margin)
    }
