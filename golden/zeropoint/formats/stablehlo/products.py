"""Convolutions and dot products, brought into the graph's own layouts."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zeropoint.formats.stablehlo.node import Move, Node
from zeropoint.formats.stablehlo.values import Ending, Pending
from zeropoint.model import operators as ops
from zeropoint.model.movement import along_axis
from zeropoint.model.tensor import Shape, Tensor, require
from zeropoint.model.window import Slide, Window


def _operands(node: Node) -> tuple[Tensor, Tensor]:
    source, weights = node.codes(0), node.codes(1)
    for tensor in source, weights:
        require(
            not tensor.is_wide, f"{tensor.label} is int32, where only 8-bit codes are multiplied"
        )
    require(source.codes.axis is None, f"{source.label} has a scale per channel; it needs one")
    return source, weights


def _arranged(node: Node, weights: Tensor, move: Move) -> Tensor:
    """`move` puts the output channel first."""
    arranged = node.moved(weights, move)
    assert isinstance(arranged, Tensor)
    return arranged


def _sums(
    node: Node, make: Callable[..., ops.Weighted], source: Tensor, weights: Tensor, shape: Shape
) -> Pending:
    count = weights.shape[0]
    require(weights.codes.axis in (None, 0), "its weights have scales along an axis that it sums")

    def finish(ending: Ending) -> Tensor:
        if ending.quantization.axis is not None:
            ending = replace(ending, quantization=replace(ending.quantization, axis=len(shape) - 1))
        bias = None
        if ending.bias is not None:
            values = np.broadcast_to(ending.bias, count).astype(np.int32)
            bias = Tensor("bias", (count,), values.dtype, None, values)
        fields = ending.fields(node.origin, shape) | {"through_float": not node.type.quantization}
        return node.builder.add(make(input=source, weights=weights, bias=bias, **fields))

    steps = np.broadcast_to(source.scale * weights.codes.scales, count)
    channels = np.broadcast_to(np.arange(count, dtype=np.int32), shape)
    return Pending(shape, finish, steps, channels, takes_bias=True)


def _convolved(node: Node, source: Tensor, weights: Tensor, window: Window, groups: int) -> Pending:
    def make(**fields: Any) -> ops.Conv:
        return ops.Conv(window=window, groups=groups, **fields)

    shape = (source.shape[0], *window.outputs(*source.shape[1:3]), weights.shape[0])
    return _sums(node, make, source, weights, shape)


def _layouts(text: str) -> list[list[int]]:
    """The axes of input, kernel and output, each as batch or output channel, space, channel."""
    layouts = []
    for labels, ends in zip(re.findall(r"\[([^\]]*)\]", text), ("bf", "oi", "bf"), strict=True):
        names = labels.split(", ")
        space = map(str, range(len(names) - 2))
        layouts.append([names.index(name) for name in (ends[0], *space, ends[1])])
    return layouts


def _unfold(node: Node, source: Tensor, slide: Slide, groups: int) -> Tensor:
    """The first spatial axis joins the batch, and the kernel's taps on it join the channels."""
    margins = [(0, 0), (slide.before, slide.after)] + [(0, 0)] * (len(source.shape) - 2)
    padded = node.pad(source, margins, source.zero_point)
    batch, length, *space, channels = padded.shape
    rows = node.reshape(padded, batch, length, -1, channels // groups)
    count = slide.outputs(source.shape[1])
    taps = (
        range(at, length, slide.stride)[:count] for at in range(0, slide.extent, slide.dilation)
    )
    joined = node.concatenate([node.slice(rows, along_axis(rows.shape, 1, t)) for t in taps], 3)
    return node.reshape(joined, batch * count, *space, -1)


def _slides(node: Node, source: Tensor, kernel: Sequence[int]) -> tuple[Tensor, list[Slide]]:
    """The input with its dilation spelled out and negative padding cut off."""
    strides, factors, dilations = (
        node.operation.integers(name, [1] * len(kernel))
        for name in ("window_strides", "lhs_dilation", "rhs_dilation")
    )
    margins = np.reshape(node.operation.integers("padding", [(0, 0)] * len(kernel)), (-1, 2))
    margins[:, 1] -= np.array(factors, margins.dtype) - 1
    source = node.spread(source, [1, *factors, 1], source.zero_point)
    if (margins < 0).any():
        source = node.pad(source, [(0, 0), *margins.tolist(), (0, 0)], source.zero_point)
        margins[:] = 0
    return source, list(map(Slide, kernel, strides, dilations, *margins.T.tolist()))


def convolution(node: Node) -> Pending:
    operation, (source, weights) = node.operation, _operands(node)
    source_axes, weight_axes, result_axes = _layouts(operation.attribute("dimension_numbers"))
    kernel = [weights.shape[axis] for axis in weight_axes[1:-1]]
    flipped = [
        1 + axis for axis in np.flatnonzero(operation.attribute("window_reversal", [])).tolist()
    ]
    groups, batch_groups = map(operation.attribute, ("feature_group_count", "batch_group_count"))

    source = node.transpose(source, source_axes)
    if batch_groups > 1:
        _, *space, channels = source.shape
        apart = node.transpose(node.reshape(source, batch_groups, -1, channels), (1, 0, 2))
        source, groups = node.reshape(apart, -1, *space, batch_groups * channels), batch_groups
    source, slides = _slides(node, source, kernel)
    while len(slides) > 2:
        source = _unfold(node, source, slides.pop(0), groups)
    ones = [1] * (2 - len(slides))
    source = node.reshape(source, source.shape[0], *ones, *source.shape[1:])
    window = Window(*[Slide()] * len(ones), *slides)

    def arrange(tensor: Tensor) -> Tensor:
        ordered = node.reverse(node.transpose(tensor, weight_axes), flipped)
        unfolded = list(range(1, len(kernel) - 1))
        rest = range(len(unfolded) + 1, len(kernel) + 1)
        ordered = node.transpose(ordered, [0, *rest, *reversed(unfolded), len(kernel) + 1])
        return node.reshape(ordered, ordered.shape[0], *window.kernel, -1)

    def back(tensor: Tensor) -> Tensor:
        whole = node.reshape(tensor, *(node.type.shape[axis] for axis in result_axes))
        return node.transpose(whole, np.argsort(result_axes).tolist())

    sums = _convolved(node, source, _arranged(node, weights, arrange), window, groups)
    return _as_pending(node, sums, back)


def _as_pending(node: Node, sums: Pending, move: Move) -> Pending:
    moved = node.moved(sums, move)
    assert isinstance(moved, Pending)
    return moved


def _dot_axes(node: Node, side: str, rank: int) -> tuple[list[int], list[int], list[int]]:
    """One operand's batch, free and summed axes."""
    if node.operation.name == "stablehlo.dot":
        batch, summed = [], [rank - 1 if side == "lhs" else 0]
    else:
        text = node.operation.attribute("dot_dimension_numbers")
        lists = (
            re.search(rf"{side}_{kind}_dimensions = \[(.*?)\]", text)
            for kind in ("batching", "contracting")
        )
        batch, summed = (
            list(map(int, re.findall(r"\d+", found[1] if found else ""))) for found in lists
        )
    return batch, [axis for axis in range(rank) if axis not in batch + summed], summed


def dot_general(node: Node) -> Pending:
    """Each element of a batch is one group of a 1x1 convolution."""
    source, weights = _operands(node)
    batch, free, summed = _dot_axes(node, "lhs", len(source.shape))
    groups, rows, depth = (
        math.prod(source.shape[a] for a in axes) for axes in (batch, free, summed)
    )
    order = [axis for axes in _dot_axes(node, "rhs", len(weights.shape)) for axis in axes]
    source = node.transpose(source, free + batch + summed)
    taps = (1, 1) if groups > 1 else ()
    weights = _arranged(
        node, weights, lambda tensor: node.reshape(node.transpose(tensor, order), -1, *taps, depth)
    )
    if groups > 1:
        sums = _convolved(node, node.reshape(source, 1, 1, rows, -1), weights, Window(), groups)
    else:
        shape = (rows, weights.shape[0])
        sums = _sums(node, ops.Dense, node.reshape(source, rows, depth), weights, shape)

    def back(tensor: Tensor) -> Tensor:
        if groups > 1:
            tensor = node.transpose(node.reshape(tensor, rows, groups, -1), (1, 0, 2))
        return node.reshape(tensor, *node.type.shape)

    return _as_pending(node, sums, back)
