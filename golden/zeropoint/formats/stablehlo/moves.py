"""Operations that move values, and the max pool."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from zeropoint.formats.stablehlo.builder import has_type_of
from zeropoint.formats.stablehlo.elementwise import clamped
from zeropoint.formats.stablehlo.node import Node
from zeropoint.formats.stablehlo.values import Ending, Pending, Result, constant_codes, real_values
from zeropoint.model import operators as ops
from zeropoint.model.movement import along_axis
from zeropoint.model.tensor import Tensor, require, show_shape
from zeropoint.model.window import Slide, Window

_ONE_SCALE = "it needs one scale for the whole tensor"
_WINDOW = ("window_dimensions", "window_strides", "base_dilations", "window_dilations", "padding")


def reshape(node: Node) -> Result:
    return node.moved(node.operands[0], lambda tensor: node.reshape(tensor, *node.type.shape))


def transpose(node: Node) -> Result:
    axes = node.operation.integers("permutation")
    return node.moved(node.operands[0], lambda tensor: node.transpose(tensor, axes))


def reverse(node: Node) -> Result:
    axes = node.operation.integers("dimensions")
    return node.moved(node.operands[0], lambda tensor: node.reverse(tensor, axes))


def strided_slice(node: Node) -> Result:
    ends = map(node.operation.integers, ("start_indices", "limit_indices", "strides"))
    indices = list(map(range, *ends))
    return node.moved(node.operands[0], lambda tensor: node.slice(tensor, indices))


def broadcast(node: Node) -> Result:
    """Also `broadcast_in_dim`, which says where each axis goes."""
    shape, own = node.type.shape, node.operands[0].shape
    places = node.operation.integers(
        "broadcast_dimensions", range(len(shape))[len(shape) - len(own) :]
    )
    require(
        len(set(places) & set(range(len(shape)))) == len(places) == len(own),
        f"shape {show_shape(own)} does not broadcast to {show_shape(shape)} along axes {places}",
    )
    sizes = dict(zip(places, own, strict=True))

    def move(tensor: Tensor) -> Tensor:
        ordered = node.transpose(tensor, np.argsort(places).tolist())
        aligned = node.reshape(ordered, *(sizes.get(axis, 1) for axis in range(len(shape))))
        return node.broadcast(aligned, shape)

    return node.moved(node.operands[0], move)


def concatenate(node: Node) -> Result:
    axis, first = node.operation.attribute("dimension"), node.operands[0]
    tensors = [each for each in node.operands if isinstance(each, Tensor)]
    if len(tensors) == len(node.operands) and all(has_type_of(t, tensors[0]) for t in tensors):
        assert isinstance(first, Tensor)
        require(not first.quantization or first.quantization.axis is None, _ONE_SCALE)
        return node.concatenate(tensors, axis)

    def finish(ending: Ending) -> Tensor:
        require(ending.quantization.axis is None, _ONE_SCALE)
        like = Tensor(node.origin.name, (), ending.dtype, ending.quantization)
        parts = [node.builder.as_type_of(node.origin, each, like) for each in node.operands]
        return _activated(node, node.concatenate(parts, axis), ending)

    return Pending(node.type.shape, finish)


def _activated(node: Node, tensor: Tensor, ending: Ending) -> Tensor:
    if ending.activation == ops.UNBOUNDED:
        return tensor
    return node.builder.pending(node.origin, tensor).finish(ending)


def _pad_with_gaps(
    node: Node,
    tensor: Tensor,
    margins: Sequence[Sequence[int]],
    factors: Sequence[int],
    code: object,
) -> Tensor:
    require(not tensor.quantization or tensor.quantization.axis is None, _ONE_SCALE)
    pairs = zip(margins, factors, strict=True)
    shorter = [(before, after + 1 - factor) for (before, after), factor in pairs]
    return node.pad(node.spread(tensor, factors, code), shorter, code)


def pad(node: Node) -> Result:
    source, value = node.operands[0], node.builder.number(node.operands[1])
    require(value is not None, "its padding value is computed, where a constant is needed")
    low, high, gaps = map(
        node.operation.integers, ("edge_padding_low", "edge_padding_high", "interior_padding")
    )
    margins, factors = list(zip(low, high, strict=True)), [gap + 1 for gap in gaps]

    def padded(tensor: Tensor, real: float) -> Tensor:
        require(not tensor.quantization or tensor.quantization.axis is None, _ONE_SCALE)
        code = constant_codes(np.array(real, np.float32), tensor) if tensor.quantization else real
        return _pad_with_gaps(node, tensor, margins, factors, np.asarray(code).item())

    if isinstance(source, Tensor) and _can_hold(source, value):
        return padded(source, value)
    pending = node.builder.pending(node.origin, source)

    def finish(ending: Ending) -> Tensor:
        bounds = ending.activation
        return padded(pending.finish(ending), min(max(value, bounds.lower), bounds.upper))

    return replace(node.after_codes(source, lambda tensor: tensor), finish=finish)


def _can_hold(tensor: Tensor, real: float) -> bool:
    if tensor.quantization is None or tensor.quantization.axis is not None:
        return True
    return bool(real_values(constant_codes(np.array(real), tensor), tensor.codes) == real)


def _pool(node: Node, tensor: Tensor, axis: int, y: Slide, x: Slide | None) -> Tensor:
    """Over one axis, or over that and the next."""
    shape, end = tensor.shape, axis + (2 if x else 1)
    outer = math.prod(shape[:axis])
    image = node.reshape(tensor, *((outer, *shape[axis:end]) if x else (1, outer, shape[axis])), -1)
    window = Window(y, x) if x else Window(Slide(), y)
    sizes = window.outputs(*image.shape[1:3])
    output = Tensor(
        node.origin.name, (image.shape[0], *sizes, image.shape[3]), tensor.dtype, tensor.codes
    )
    pooled = node.builder.add(
        ops.MaxPool(origin=node.origin, input=image, output=output, window=window)
    )
    return node.reshape(pooled, *shape[:axis], *sizes[0 if x else 1 :], *shape[end:])


def _dilated_pool(node: Node, tensor: Tensor, axis: int, slide: Slide) -> Tensor:
    """The positions of each window, gathered side by side."""
    shape, count = tensor.shape, slide.outputs(tensor.shape[axis])
    rows = node.reshape(tensor, math.prod(shape[:axis]), shape[axis], 1, -1)
    starts = range(0, slide.extent, slide.dilation)
    taps = (range(start, shape[axis], slide.stride)[:count] for start in starts)
    gathered = node.concatenate([node.slice(rows, along_axis(rows.shape, 1, t)) for t in taps], 2)
    pooled = _pool(node, gathered, 2, Slide(slide.kernel), None)
    return node.reshape(pooled, *shape[:axis], count, *shape[axis + 1 :])


def _max_pool(node: Node, tensor: Tensor) -> Tensor:
    operation, rank = node.operation, len(tensor.shape)
    require(not tensor.is_wide, "it pools int32 codes, where only 8-bit ones are pooled")
    kernels = operation.integers("window_dimensions")
    strides, factors, dilations = (
        operation.integers(name, [1] * rank)
        for name in ("window_strides", "base_dilations", "window_dilations")
    )
    margins = operation.integers("padding", [(0, 0)] * rank)
    fits = all(0 <= end < kernel for kernel, m in zip(kernels, margins, strict=True) for end in m)
    if not fits or max(*factors, *dilations, 1, 1) > 1:
        tensor = _pad_with_gaps(node, tensor, margins, factors, tensor.limits[0])
        margins = [(0, 0)] * rank
    steps = zip(kernels, strides, dilations, margins, strict=True)
    slides = [
        Slide(kernel, stride, dilation, *margin) for kernel, stride, dilation, margin in steps
    ]
    left = [axis for axis, slide in enumerate(slides) if slide != Slide()]
    while left:
        axis = left.pop(0)
        if slides[axis].dilation > 1:
            tensor = _dilated_pool(node, tensor, axis, slides[axis])
        else:
            has_partner = left[:1] == [axis + 1] and slides[axis + 1].dilation == 1
            tensor = _pool(
                node, tensor, axis, slides[axis], slides[left.pop(0)] if has_partner else None
            )
    return tensor


def reduce_window(node: Node) -> Result:
    require(
        node.operation.reducer == "stablehlo.maximum" and len(node.operands) == 2,
        "only the maximum of one tensor is supported in a window",
    )
    node.operation.read_attributes.update(_WINDOW)  # a pending pool reads them later
    source, start = node.operands[0], node.builder.number(node.operands[1])
    require(start is not None, "its initial value is computed, where a constant is needed")
    if not isinstance(source, Tensor):
        pooled = node.after_codes(source, lambda tensor: _max_pool(node, tensor))
        return clamped(node, pooled, ops.Bounds(float(start)))
    tensor = _max_pool(node, node.codes(0))
    if start <= real_values(np.array(tensor.limits[0]), tensor.codes):
        return tensor
    return clamped(node, tensor, ops.Bounds(float(start)))
