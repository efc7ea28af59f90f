"""The converter for ConvTranspose."""

from dataclasses import replace

import numpy as np

from zeropoint.formats.onnx.node import Node
from zeropoint.formats.onnx.on_codes.biases import bias_fields
from zeropoint.formats.onnx.on_codes.computing import as_image, pending
from zeropoint.formats.onnx.values import Value, View
from zeropoint.model.resampling import TransposedConv
from zeropoint.model.tensor import Quantization, Tensor, require
from zeropoint.model.window import Slide, Window


def _weights(stored: View, groups: int) -> Tensor:
    """From [input channel, output channel of the group, y, x] to the graph's order."""
    tensor, (inputs, width, *kernel) = stored.tensor, stored.shape
    require(groups > 0 and inputs % groups == 0, f"its weights do not make {groups} groups")
    codes = tensor.codes
    if codes.axis == stored.axes[1]:
        codes = Quantization.of(np.tile(codes.scales, groups), np.tile(codes.zero_points, groups))
    elif codes.axis is not None:
        require(
            codes.axis == stored.axes[0] and inputs == groups,
            "its weights have scales along an axis that is not the output channel",
        )
        codes = Quantization.of(codes.scales.repeat(width), codes.zero_points.repeat(width))
    values = tensor.constant.transpose(stored.axes).reshape(groups, -1, width, *[1, *kernel][-2:])
    values = np.concatenate(list(values.transpose(0, 2, 3, 4, 1)))
    return Tensor(tensor.name, values.shape, tensor.dtype, codes, values)


def _geometry(node: Node, sizes: list[int], kernel: list[int]) -> tuple[Window, tuple[int, int]]:
    """The window, and the output's height and width."""
    rank, mode = len(sizes), node.attribute("auto_pad", "NOTSET")
    strides, dilations = (
        node.integers(name, default=[1] * rank) for name in ("strides", "dilations")
    )
    pads = node.integers("pads", default=[0] * 2 * rank)
    extras = node.integers("output_padding", default=[0] * rank)
    stated = node.integers("output_shape", default=[])
    require(
        len(strides) == len(dilations) == len(extras) == len(pads) / 2 == rank
        and len(stated) in (0, rank, rank + 2),
        "its window has the wrong rank",
    )
    require(mode in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), "its auto_pad is unknown")
    require(min(*pads, *extras) >= 0, "its padding is negative")
    if mode != "NOTSET" and "pads" in node.attributes:
        node.flag_not_runnable("it has both auto_pad and pads")
    if mode.startswith("SAME") and any(extras) and not stated:
        node.flag_not_runnable(
            "with auto_pad and output_padding, ONNX infers a shape that is wrong"
        )
    slides, resized = [Slide()] * (2 - rank), [1] * (2 - rank)
    for axis, size in enumerate(sizes):
        slide = Slide(kernel[axis], strides[axis], dilations[axis])
        if extras[axis] >= max(slide.stride, slide.dilation):
            node.flag_not_runnable("its output_padding is not below its stride or dilation")
        whole = (size - 1) * slide.stride + slide.extent + extras[axis]
        before, length = pads[axis], whole - sum(pads[axis::rank])
        if stated or mode.startswith("SAME"):
            length = stated[axis - rank] if stated else min(size * slide.stride, whole)
            before = (max(whole - length, 0) + (mode != "SAME_UPPER")) // 2
            if length - whole + extras[axis] >= slide.stride:
                node.flag_not_runnable("its output_shape is larger than its input allows")
            if stated and length < size:
                node.flag_not_runnable(
                    "with an output_shape below its input's, ONNX infers a shape that is wrong"
                )
        slides.append(replace(slide, before=before))
        resized.append(length)
    return Window(*slides), (resized[0], resized[1])


def conv_transpose(node: Node) -> Value:
    value, stored, groups = node.real(0), node.real(1), node.attribute("group", 1)
    image, finish = as_image(node, value)
    require(len(stored.axes) == len(value.axes), "its weights and its input differ in rank")
    weights, kernel = _weights(stored, groups), list(stored.shape[2:])
    if node.integers("kernel_shape", default=kernel) != kernel:
        node.flag_not_runnable("its kernel_shape is not that of its weights")
    window, sizes = _geometry(node, list(value.shape[2:]), kernel)
    shape = (image.shape[0], *sizes, weights.shape[0])
    fields = {"weights": weights, "window": window, "sizes": sizes, "groups": groups}
    return pending(
        node, TransposedConv, image, shape, finish, **fields, **bias_fields(node, image, weights)
    )
