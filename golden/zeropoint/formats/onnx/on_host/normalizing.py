"""Converters for ONNX's normalizations by computed statistics, which are float operators."""

from collections.abc import Sequence

from zeropoint.formats.onnx.node import Node
from zeropoint.formats.onnx.on_host.building import apply, attribute, combine, numbers, statistic_of
from zeropoint.formats.onnx.values import View
from zeropoint.model.formulas import Formula
from zeropoint.model.host_operators import Statistic
from zeropoint.model.tensor import require

_FLOAT32 = 1  # in TensorProto


def _normalized(
    node: Node, value: View, axes: Sequence[int], gain: View, offset: View | None
) -> View:
    mean = statistic_of(node, Statistic.MEAN, value, axes, True)
    centred = combine(node, Formula.SUBTRACT, value, mean)
    variance = statistic_of(node, Statistic.MEAN, apply(node, Formula.SQUARE, centred), axes, True)
    variance = combine(node, Formula.ADD, variance, attribute(node, "epsilon", 1e-5))
    result = combine(node, Formula.DIVIDE, centred, apply(node, Formula.SQRT, variance))
    result = combine(node, Formula.MULTIPLY, result, gain)
    result = combine(node, Formula.ADD, result, offset) if offset else result
    require(result.shape == value.shape, "its scale or bias is larger than its input")
    return result


def layer_normalization(node: Node) -> View:
    value, rank = numbers(node, 0), len(node.view(0).axes)
    require(node.attribute("stash_type", _FLOAT32) == _FLOAT32, "its stash_type is not float32")
    offset = None if node.operand(2) is None else numbers(node, 2)
    return _normalized(node, value, range(node.axis(rank, -1), rank), numbers(node, 1), offset)


def instance_normalization(node: Node) -> View:
    """PyTorch also writes a group normalization with it."""
    value, gain, offset = (numbers(node, position) for position in range(3))
    rank = len(value.axes)
    require(rank > 2, "its input has no spatial axis")
    require(
        gain.shape == offset.shape == value.shape[1:2],
        "it has not one scale and one bias for each channel",
    )
    gain, offset = (
        View.plain(node.builder.reshape(node.origin, each.tensor, each.shape + (1,) * (rank - 2)))
        for each in (gain, offset)
    )
    return _normalized(node, value, range(2, rank), gain, offset)
