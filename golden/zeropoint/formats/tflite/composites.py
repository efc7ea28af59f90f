"""TFLite operators that are read as several of the graph's own."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from zeropoint.formats.tflite.node import Node
from zeropoint.model.arithmetic import Sum
from zeropoint.model.functions import mirrored
from zeropoint.model.match import Match
from zeropoint.model.movement import Concatenate, Pad, Reshape, Slice, Transpose
from zeropoint.model.operators import DIFFERENT_CODES, MaxPool, Operator, positive_axes
from zeropoint.model.tensor import Shape, require
from zeropoint.model.window import maximum_windows

_MOST_TERMS = 16  # of 255 * 2**19 each, in an int32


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

    def negate(self) -> None:
        self._operators.append(mirrored(self._node.origin, self._tensor))
        self._tensor = self._operators[-1].output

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


def _maximum(node: Node, of_negatives: bool) -> list[Operator]:
    chain, shape = Chain(node), node.input(0).shape
    axes = set(positive_axes(node.integers(1), len(shape)))
    if of_negatives:
        chain.negate()
    for rows, window in maximum_windows(shape, axes):
        chain.then(Reshape, rows)
        chain.then(MaxPool, (*rows[:2], 1, rows[3]), window=window)
    if of_negatives:
        chain.negate()
    keeps_axes = node.option("KeepDims", False)
    kept = (axis for axis in range(len(shape)) if keeps_axes or axis not in axes)
    return chain.finish(tuple(1 if axis in axes else shape[axis] for axis in kept))


reduce_max = partial(_maximum, of_negatives=False)
reduce_min = partial(_maximum, of_negatives=True)


def add_n(node: Node) -> list[Operator]:
    """A sum over the inputs, laid one below the other."""
    first, *others = terms = node.inputs
    require(
        others and all(each.shape == first.shape for each in others), "its inputs differ in shape"
    )
    require(all(each.is_coded_like(first) for each in others), "its inputs differ in scale")
    if first.zero_point:
        node.tensors.notes.warnings.append(
            f"{node.origin}: TFLite Micro's kernel subtracts the zero point once too often, "
            "and so does zeropoint"
        )
        node.flag("it has TFLite Micro's extra zero point", Match.EXACT)
        terms.append(replace(first, name="code 0", data=np.zeros(first.shape, first.dtype)))
    if len(terms) > _MOST_TERMS:
        node.flag(
            f"TFLite Micro's sum of over {_MOST_TERMS} terms can overflow", Match.TFLITE_MICRO
        )
    operators, rows, origin = list[Operator](), [], node.origin
    for term in terms:
        data = None if term.data is None else term.data.reshape(1, -1)
        rows.append(replace(term, name=f"{term.name} (as a row)", shape=(1, term.size), data=data))
        operators += [Reshape(origin=origin, input=term, output=rows[-1])] * (data is None)
    output = node.resized_output(first.shape)
    joined = replace(first, name=f"{output.name} (terms)", shape=(len(rows), first.size), data=None)
    total = replace(output, name=f"{output.name} (as a row)", shape=(first.size,))
    return [
        *operators,
        Concatenate(origin=origin, input=rows[0], others=tuple(rows[1:]), output=joined, axis=0),
        Sum(origin=origin, input=joined, output=total, axes=(0,)),
        Reshape(origin=origin, input=total, output=output),
    ]
