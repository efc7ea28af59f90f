"""Windows with three spatial axes, as the core's windows with two."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from zeropoint.formats.onnx.node import Node
from zeropoint.formats.onnx.values import View
from zeropoint.model.movement import Concatenate, Pad, Slice, along_axis
from zeropoint.model.operators import TAP_LIMIT
from zeropoint.model.tensor import Tensor, require
from zeropoint.model.window import Slide, Window

_CHANNELS_LAST, _BACK = (0, 2, 3, 4, 1), (0, 4, 1, 2, 3)


def taps_as_channels(
    node: Node, value: View, stored: View, depth: Slide, groups: int
) -> tuple[Tensor, Tensor, Callable[[Tensor], View]]:
    """An image for each output plane, with the planes that it reads side by side in each group.

    Also the weights for those images, and the way back for the result.
    """
    builder = node.builder
    origin = replace(node.origin, name=f"{node.origin.name} (planes)")
    batch, channels, planes, rows, columns = value.shape
    count = depth.outputs(planes)
    require(
        groups > 0 and channels % groups == 0, f"its {channels} channels are no {groups} groups"
    )
    require(count > 0 and depth.kernel <= TAP_LIMIT, "its kernel is deeper than its input")
    shape = (batch, planes, rows * columns * groups, channels // groups)
    volume = builder.reshape(origin, builder.arrange(origin, value, _CHANNELS_LAST), shape)
    if depth.before or depth.after:
        margins = (0, 0), (depth.before, depth.after), (0, 0), (0, 0)
        padded = (batch, planes + depth.before + depth.after, *shape[2:])
        volume = builder.move(Pad, origin, volume, padded, margins=margins, value=volume.zero_point)
    taps = []
    for start in range(0, depth.extent, depth.dilation):
        read = along_axis(volume.shape, 1, range(start, start + count * depth.stride, depth.stride))
        taps.append(builder.move(Slice, origin, volume, (batch, count, *shape[2:]), indices=read))
    joined = (batch, count, shape[2], shape[3] * depth.kernel)
    first, *others = taps
    images = builder.move(Concatenate, origin, first, joined, others=tuple(others), axis=3)
    weights = builder.arrange(origin, stored, (0, 3, 4, 2, 1))

    def finish(result: Tensor) -> View:
        return View(builder.reshape(node.origin, result, (batch, count, *result.shape[1:])), _BACK)

    return (
        builder.reshape(origin, images, (batch * count, rows, columns, channels * depth.kernel)),
        builder.reshape(origin, weights, (*weights.shape[:3], weights.shape[3] * weights.shape[4])),
        finish,
    )


def max_pool(node: Node, value: View, slides: Sequence[Slide]) -> View:
    """Within each plane, and then across the planes."""
    builder, origin, name = node.builder, node.origin, node.outputs[0]
    batch, channels, planes, rows, columns = value.shape
    volume = builder.arrange(origin, value, _CHANNELS_LAST)
    images = builder.reshape(origin, volume, (batch * planes, rows, columns, channels))
    images = builder.max_pool(origin, images, Window(*slides[1:]), f"{name} (planes)")
    _, rows, columns, _ = images.shape
    stacked = builder.reshape(origin, images, (batch, planes, rows * columns, channels))
    pooled = builder.max_pool(origin, stacked, Window(y=slides[0]), name)
    shape = (batch, pooled.shape[1], rows, columns, channels)
    return View(builder.reshape(origin, pooled, shape), _BACK)
