"""Converters for the ONNX operators that reduce codes along some axes."""

from collections.abc import Collection, Sequence
from functools import partial

from zeropoint.formats.onnx.node import Node
from zeropoint.formats.onnx.on_codes.computing import dequantized, pending
from zeropoint.formats.onnx.values import Pending, Value, View
from zeropoint.model import operators as ops
from zeropoint.model.functions import mirrored
from zeropoint.model.tensor import Shape
from zeropoint.model.window import maximum_windows


def after_reducing(value: View, reduced: Collection[int], keeps_axes: bool) -> tuple[Shape, Shape]:
    """The result's stored shape and its axes. `reduced` are axes of the stored tensor."""
    kept = [axis for axis in value.axes if keeps_axes or axis not in reduced]
    shape = tuple(1 if axis in reduced else value.tensor.shape[axis] for axis in sorted(kept))
    return shape, tuple(map(sorted(kept).index, kept))


def _mean(kind: type[ops.Mean], node: Node, axes: Sequence[int], keeps_axes: bool) -> Value:
    value = node.real(0)
    reduced = tuple(sorted({value.axes[axis] for axis in axes}))
    shape, left = after_reducing(value, reduced, keeps_axes)
    return pending(node, kind, value.tensor, shape, lambda result: View(result, left), axes=reduced)


def global_average_pool(node: Node) -> Value:
    return _mean(ops.Mean, node, range(2, len(node.real(0).axes)), keeps_axes=True)


def _reduced_axes(node: Node) -> Sequence[int]:
    rank = len(node.view(0).axes)
    axes = ops.positive_axes(node.integers("axes", 1, default=[]), rank)
    everything = () if node.attribute("noop_with_empty_axes", 0) else range(rank)
    return axes or everything


def reduce(kind: type[ops.Mean], node: Node) -> Value:
    return _mean(kind, node, _reduced_axes(node), bool(node.attribute("keepdims", 1)))


def reduce_max(node: Node, of_negatives: bool = False) -> Value:
    """Works on the codes, as a max pool does. A minimum is the negated maximum of the negatives."""
    value, keeps_axes = node.view(0), bool(node.attribute("keepdims", 1))
    reduced, tensor = {value.axes[axis] for axis in _reduced_axes(node)}, value.tensor
    if of_negatives:
        tensor = node.builder.add(mirrored(node.origin, tensor))
    for rows, window in maximum_windows(tensor.shape, reduced):
        image = node.builder.reshape(node.origin, tensor, rows)
        tensor = node.builder.max_pool(node.origin, image, window, node.outputs[0])
    if of_negatives:
        tensor = node.builder.add(mirrored(node.origin, tensor))
    shape, axes = after_reducing(value, reduced, keeps_axes)
    result = View(node.builder.reshape(node.origin, tensor, shape), axes, value.dequantized)
    if not value.dequantized:
        return result
    return Pending(
        node.origin,
        partial(node.builder.requantize, node.origin, result),
        lambda: View(dequantized(node, result.tensor), axes),
    )
