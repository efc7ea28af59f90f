"""TFLite operators that are read as several of the graph's own."""

import math
from dataclasses import replace
from typing import Any

from zeropoint.formats.tflite.node import Node
from zeropoint.model.movement import Pad, Reshape, Slice, Transpose
from zeropoint.model.operators import DIFFERENT_CODES, MaxPool, Operator, positive_axes
from zeropoint.model.tensor import Shape, require
from zeropoint.model.window import maximum_windows


class Chain:
    """A chain of operators from a node's first input to its output, all with the input's codes."""

    def __init__(self, node: Node) -> None:
        self._node, self._tensor = node, node.input(0)
        self._operators: list[Operator] = []

    def then(self, kind: type[Operator], shape: Shape, **fields: Any) -> None:
        name = f"{self._node.origin.name} (step {len(self._operators)})"
        output = replace(self._tensor, name=name, shape=shape, data=None)
        self._operators.append(
            kind(origin=self._node.origin, input=self._tensor, output=output, **fields)
        )
        self._tensor = output

    def transpose(self, axes: list[int]) -> None:
        self.then(Transpose, tuple(self._tensor.shape[axis] for axis in axes), axes=tuple(axes))

    def finish(self, shape: Shape) -> list[Operator]:
        output = self._node.resized_output(shape)
        require(self._node.input(0).data is None, "its input is a constant")
        require(output.is_coded_like(self._tensor), DIFFERENT_CODES)
        return [
            *self._operators,
            Reshape(origin=self._node.origin, input=self._tensor, output=output),
        ]


def _blocks(node: Node) -> tuple[list[int], list[tuple[int, int]]]:
    """The block's length on each spatial axis, and a pair of margins for every axis."""
    block, sizes, rank = node.integers(1), node.integers(2), len(node.input(0).shape)
    require(
        len(sizes) == 2 * len(block) and 0 < len(block) < rank and min(block) > 0,
        "its block is malformed",
    )
    margins = [(0, 0), *zip(sizes[::2], sizes[1::2], strict=True)]
    return block, margins + [(0, 0)] * (rank - len(margins))


def space_to_batch(node: Node) -> list[Operator]:
    """With `batch_to_space`, how Keras writes a dilated convolution when the batch is free."""
    source, chain, (block, margins) = node.input(0), Chain(node), _blocks(node)
    count = len(block)
    batch, *sizes = (size + sum(margin) for size, margin in zip(source.shape, margins, strict=True))
    if any(map(any, margins)):
        chain.then(Pad, (batch, *sizes), margins=tuple(margins), value=source.zero_point)
    cells, rest = (
        [size // length for size, length in zip(sizes, block, strict=False)],
        sizes[count:],
    )
    split = (size for pair in zip(cells, block, strict=True) for size in pair)
    chain.then(Reshape, (batch, *split, math.prod(rest)))
    chain.transpose([*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)])
    return chain.finish((batch * math.prod(block), *cells, *rest))


def batch_to_space(node: Node) -> list[Operator]:
    chain, (block, crops) = Chain(node), _blocks(node)
    count, (batches, *sizes) = len(block), node.input(0).shape
    batch, cells, rest = batches // math.prod(block), sizes[:count], sizes[count:]
    chain.then(Reshape, (*block, batch, *cells, math.prod(rest)))
    pairs = (axis for n in range(count) for axis in (count + 1 + n, n))
    chain.transpose([count, *pairs, 2 * count + 1])
    shape = (batch, *(size * length for size, length in zip(cells, block, strict=True)), *rest)
    if any(map(any, crops)):
        chain.then(Reshape, shape)
        indices = tuple(
            range(before, size - after) for size, (before, after) in zip(shape, crops, strict=True)
        )
        chain.then(Slice, shape := tuple(map(len, indices)), indices=indices)
    return chain.finish(shape)


def reduce_max(node: Node) -> list[Operator]:
    chain, shape = Chain(node), node.input(0).shape
    axes = set(positive_axes(node.integers(1), len(shape)))
    for rows, window in maximum_windows(shape, axes):
        chain.then(Reshape, rows)
        chain.then(MaxPool, (*rows[:2], 1, rows[3]), window=window)
    keeps_axes = node.option("KeepDims", False)
    kept = (axis for axis in range(len(shape)) if keeps_axes or axis not in axes)
    return chain.finish(tuple(1 if axis in axes else shape[axis] for axis in kept))
