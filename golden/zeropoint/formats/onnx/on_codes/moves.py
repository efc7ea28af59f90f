"""Converters for the ONNX operators that only move values, and for shape arithmetic."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from zeropoint.formats.onnx.node import Node, Operand, build_as
from zeropoint.formats.onnx.on_codes.picking import mirror
from zeropoint.formats.onnx.values import Coding, Pending, Value, View
from zeropoint.model.match import Match
from zeropoint.model.movement import Concatenate, Pad, Slice, along_axis, resolve_shape
from zeropoint.model.operators import positive_axes
from zeropoint.model.tensor import Tensor, code_range, require

# Operators whose every result is one of their input's values, whether rounded before or after.
_PICKING = {
    *("Concat", "Dropout", "Flatten", "GlobalMaxPool", "Identity", "MaxPool", "Pad", "Reshape"),
    *("DepthToSpace", "Expand", "Gather", "ReduceMax", "ReduceMin", "SpaceToDepth", "Tile"),
    *("Cast", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"),
}


def keeps_codes(convert: Callable[[Node], Value]) -> Callable[[Node], Value]:
    """For an operator that commutes with quantizing: its float input takes the later coding."""

    def converter(node: Node) -> Value:
        operand = node.operand(0)
        if not isinstance(operand, Pending):
            return convert(node)

        def build(coding: Coding) -> View:
            codes = build_as(operand, replace(coding, name=operand.origin.name))
            moved = convert(replace(node, operands=[codes, *node.operands[1:]]))
            assert isinstance(moved, View)
            return moved

        return Pending(operand.origin, build)

    return converter


def _reshaped(node: Node, shape: Sequence[int]) -> Value:
    value = node.view(0)
    tensor = node.builder.reshape(node.origin, node.builder.arrange(node.origin, value), shape)
    return View.plain(tensor, value.dequantized)


def identity(node: Node) -> Value:
    return node.view(0)


def dropout(node: Node) -> Value:
    node.operand(1)  # the ratio counts only in training
    if node.operand(2) is not None and (node.view(2).tensor.data is None or node.constant(2).any()):
        node.refuse("its training_mode is not false, so it drops values at random")
    return node.view(0)


def reshape(node: Node) -> Value:
    old, sizes = node.view(0).shape, node.integers("shape", 1)
    if node.attribute("allowzero", 0) and 0 in sizes:
        node.flag_not_runnable("by its allowzero its result is empty")
    sizes = [old[n] if size == 0 and n < len(old) else size for n, size in enumerate(sizes)]
    return _reshaped(node, resolve_shape(sizes, math.prod(old)))


def flatten(node: Node) -> Value:
    shape, axis = node.view(0).shape, node.attribute("axis", 1)
    if abs(axis) > len(shape):
        node.flag_not_runnable(f"its axis is {axis}")
    return _reshaped(node, (math.prod(shape[:axis]), math.prod(shape[axis:])))


def squeeze(node: Node) -> Value:
    shape = node.view(0).shape
    ones = [axis for axis, size in enumerate(shape) if size == 1]
    given = node.integers("axes", 1, default=[])
    axes = positive_axes(given or ones, len(shape))
    if ones and not given and (node.operand(1) is not None or "axes" in node.attributes):
        node.flag(
            "for an empty list of axes, ONNX Runtime infers another shape than it computes, "
            "and may then refuse the model",
            Match.ONNXRUNTIME,
        )
    if not set(axes) <= set(ones):
        node.flag_not_runnable("it squeezes an axis that is longer than 1")
    return _reshaped(node, [size for axis, size in enumerate(shape) if axis not in axes])


def unsqueeze(node: Node) -> Value:
    shape, given = list(node.view(0).shape), node.integers("axes", 1)
    for axis in sorted(positive_axes(given, len(shape) + len(given))):
        shape.insert(axis, 1)
    return _reshaped(node, shape)


def transpose(node: Node) -> Value:
    value = node.view(0)
    rank = len(value.axes)
    order = node.integers("perm", default=list(reversed(range(rank))))
    require(sorted(order) == list(range(rank)), f"{order} is no order of {rank} axes")
    return replace(value, axes=tuple(value.axes[axis] for axis in order))


def _sliced(node: Node, value: View, indices: Sequence[range], name: str) -> View:
    origin, shape = replace(node.origin, name=name), tuple(map(len, indices))
    return replace(
        value, tensor=node.builder.move(Slice, origin, value.tensor, shape, indices=tuple(indices))
    )


def strided_slice(node: Node) -> Value:
    value, starts, ends = node.view(0), node.integers("starts", 1), node.integers("ends", 2)
    axes = positive_axes(
        node.integers("axes", 3, default=list(range(len(starts)))), len(value.axes)
    )
    steps = node.integers("steps", 4, default=[1] * len(starts))
    require(
        len(starts) == len(ends) == len(axes) == len(steps) and all(steps), "its slice is malformed"
    )
    if len(set(axes)) < len(axes):
        node.flag_not_runnable("it names an axis twice")
    indices = [range(size) for size in value.tensor.shape]
    for axis, *cut in zip(axes, starts, ends, steps, strict=True):
        indices[value.axes[axis]] = indices[value.axes[axis]][slice(*cut)]
    return _sliced(node, value, indices, node.origin.name)


def split(node: Node) -> list[Value]:
    value, count = node.view(0), len(node.outputs)
    axis = value.axes[node.axis(len(value.axes), 0)]
    length = value.tensor.shape[axis]
    even = -(-length // count)
    if node.attribute("num_outputs", count) != count:
        node.flag_not_runnable(f"its num_outputs is not {count}")
    sizes = node.integers("split", 1, default=[even] * (count - 1) + [length - even * (count - 1)])
    require(
        len(sizes) == count and sum(sizes) == length and min(sizes) > 0,
        "its pieces do not add up to its input",
    )
    stops = np.cumsum(sizes).tolist()
    return [
        _sliced(node, value, along_axis(value.tensor.shape, axis, range(stop - size, stop)), name)
        for name, size, stop in zip(node.outputs, sizes, stops, strict=True)
    ]


def _check_fill(node: Node, tensor: Tensor, real: float, code: int) -> None:
    """The graph pads with the nearest code. That is right if the file rounds to it next, too."""
    nearest = (code - tensor.zero_point) * tensor.scale
    with np.errstate(over="ignore"):
        if np.float32(nearest) == np.float32(real):
            return
    assert node.neighbours is not None
    later = set(node.neighbours.pattern.after)
    only_picks = later <= _PICKING
    if only_picks and node.neighbours.next_codes == (
        tensor.dtype.name,
        tensor.scale,
        tensor.zero_point,
    ):
        return
    reason = f"it pads with {real:g}, for which the nearest code stands for {nearest:g}"
    if abs(real - nearest) <= tensor.scale or "MaxPool" in later:
        node.flag(reason)
    else:
        node.refuse(reason)


def pad(node: Node) -> Value:
    is_constant = node.attribute("mode", "constant") == "constant"
    return _pad(node) if is_constant else keeps_codes(_pad)(node)


def _pad(node: Node) -> Value:
    value, sizes = node.view(0), node.integers("pads", 1)
    tensor, rank = value.tensor, len(value.axes)
    axes = positive_axes(node.integers("axes", 3, default=list(range(rank))), rank)
    require(len(sizes) == 2 * len(axes), "its padding does not name every axis")
    in_order = tuple(range(rank))
    if axes != in_order and (node.builder.operators or value.axes != in_order):
        node.flag(
            "ONNX Runtime may move a Transpose past it, and then misreads its axes; "
            "give pads for all axes",
            Match.ONNXRUNTIME,
        )
    margins = [(0, 0)] * rank
    for n, axis in enumerate(axes):
        margins[value.axes[axis]] = sizes[n], sizes[n + len(axes)]
    if (mode := node.attribute("mode", "constant")) != "constant":
        return mirror(node, value, margins, mode)
    fill = node.number(2, node.attribute("value", 0.0))
    if not tensor.is_float:
        real = fill
        steps = np.rint(fill / tensor.scale) + tensor.zero_point if value.dequantized else fill
        fill = int(
            np.clip(
                np.nan_to_num(steps),
                *code_range(np.dtype(np.int32) if tensor.dtype.itemsize > 1 else tensor.dtype),
            )
        )
        if value.dequantized and any(map(any, margins)):
            _check_fill(node, tensor, real, fill)
    shape = tuple(size + sum(margin) for size, margin in zip(tensor.shape, margins, strict=True))
    return replace(
        value,
        tensor=node.builder.move(
            Pad, node.origin, tensor, shape, margins=tuple(margins), value=fill
        ),
    )


def concat(node: Node) -> Value:
    """Inputs whose scale is not the output's are requantized first."""
    builder, origin = node.builder, node.origin

    def join(values: list[View]) -> View:
        leader = next((value for value in values if value.tensor.data is None), values[0])
        require(
            all(len(value.axes) == len(leader.axes) for value in values),
            "its inputs differ in rank",
        )
        axis = leader.axes[node.axis(len(leader.axes), 0)]
        if (quantization := leader.tensor.quantization) is not None:
            # Bare codes are joined as they are, whatever they stood for before.
            values = [builder.read_as(origin, value, quantization) for value in values]
        first, *others = (builder.arrange(origin, value, leader.order) for value in values)
        length = sum(tensor.shape[axis] for tensor in (first, *others))
        shape = (*first.shape[:axis], length, *first.shape[axis + 1 :])
        return View(
            builder.move(Concatenate, origin, first, shape, others=tuple(others), axis=axis),
            leader.axes,
        )

    def build(coding: Coding) -> View:
        lacks_zero_point = node.neighbours and node.neighbours.pattern.lacks_output_zero_point
        if lacks_zero_point and coding.dtype == np.int8:
            node.flag_not_runnable("it is fused with an int8 QuantizeLinear that has no zero point")
        parts = []
        for position in range(len(node.operands)):
            operand = node.operand(position)
            own = replace(coding, name=f"{coding.name} input {position}")
            if isinstance(operand, Pending):
                parts.append(build_as(operand, own))
            else:
                parts.append(
                    builder.requantize(replace(origin, name=own.name), node.real(position), own)
                )
        return join(parts)

    require(node.operands, "it has no input")
    if not any(map(_is_real, node.operands)):
        return join([node.view(position) for position in range(len(node.operands))])
    return Pending(origin, build)


def _is_real(operand: Operand) -> bool:
    return isinstance(operand, Pending) or (isinstance(operand, View) and operand.dequantized)
