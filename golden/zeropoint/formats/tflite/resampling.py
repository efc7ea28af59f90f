"""Converters for the TFLite operators that resize, pick, repeat or rearrange pixels."""

from dataclasses import replace

import numpy as np

from zeropoint.formats.tflite.composites import Chain
from zeropoint.formats.tflite.node import PADDING_SAME, PADDING_VALID, RUNTIMES, Node
from zeropoint.model.gather import Gather, Picks, checked_shape, mirroring, picked_shape, repeating
from zeropoint.model.match import Match
from zeropoint.model.movement import Broadcast, Reshape
from zeropoint.model.operators import Operator, broadcast_shape, positive_axes
from zeropoint.model.resampling import Bilinear, TransposedConv, image_shape
from zeropoint.model.tensor import Array, Shape, require
from zeropoint.model.window import Slide, Window

_UNSET, _INT32 = 0, 2  # of TensorType
_REFLECT, _SYMMETRIC = 0, 1


def _gather(node: Node, picks: Picks, shape: Shape | None = None) -> list[Operator]:
    source = node.input(0)
    output = node.resized_output(picked_shape(source.shape, picks) if shape is None else shape)
    return [Gather(origin=node.origin, input=source, output=output, picks=picks)]


def _is_stored(node: Node, position: int) -> bool:
    """Whether a constant is in the file, and not worked out from shapes."""
    return bool(node.tensors.raw[node.raw.inputs[position]].content.size)


def _expect_int32(node: Node, position: int, *matches: Match) -> None:
    if (given := node.input(position)).dtype != np.int32:
        node.flag(f"{given.label} is {given.dtype}, so the runtime cannot run it", *matches)


def _resized_shape(node: Node) -> Shape:
    source, sizes = node.input(0), node.integers(1)
    batch, *_, channels = image_shape(source)
    require(node.input(1).shape == (2,), "its size is not a height and a width")
    _expect_int32(node, 1, *RUNTIMES)
    if not _is_stored(node, 1):
        node.flag("its size is computed, so TFLite Micro cannot run it", Match.TFLITE_MICRO)
    return checked_shape(source, (batch, *sizes, channels))


def _nearest(size: int, resized: int, corners: bool, centres: bool) -> Array:
    ends = corners and resized > 1
    step = np.float32(size - ends) / np.float32(resized - ends)
    positions = (np.arange(resized, dtype=np.float32) + np.float32(centres / 2)) * step
    indices = np.floor(positions.astype(np.float64) + corners / 2).astype(np.int64)
    return np.asarray(np.minimum(indices, size - 1))


def _nearest_in_fixed_point(size: int, resized: int) -> Array:
    """LiteRT's own kernel, for bytes and with neither option."""
    indices = np.arange(resized) * ((size << 16) // resized + 1) >> 16
    return np.asarray(np.minimum(indices, size - 1))


def resize_nearest(node: Node) -> list[Operator]:
    source, shape = node.input(0), _resized_shape(node)
    modes = node.option("AlignCorners", False), node.option("HalfPixelCenters", False)
    picks = {n: _nearest(source.shape[n], shape[n], *modes) for n in (1, 2)}
    if source.dtype.itemsize == 1 and not any(modes):
        fixed = {n: _nearest_in_fixed_point(source.shape[n], shape[n]) for n in picks}
        if source.dtype == np.uint8:  # which only LiteRT runs
            picks = fixed
        elif any((fixed[n] != picks[n]).any() for n in picks):
            node.flag(
                "at this size LiteRT picks other pixels than TFLite Micro, whose picks are used; "
                "use --match tflite-micro, or export it with half_pixel_centers",
                Match.LITERT,
            )
    return _gather(node, picks)


def resize_bilinear(node: Node) -> list[Operator]:
    shape = _resized_shape(node)
    if not _is_stored(node, 1):
        node.flag("its size is computed, so LiteRT may use another kernel", Match.LITERT)
    return [
        Bilinear(
            origin=node.origin,
            input=node.input(0),
            output=node.resized_output(shape),
            sizes=(shape[1], shape[2]),
            aligns_corners=node.option("AlignCorners", False),
            centres_pixels=node.option("HalfPixelCenters", False),
        )
    ]


def gather(node: Node) -> list[Operator]:
    source, indices = node.input(0), node.input(1)
    (axis,) = positive_axes([node.option("Axis", 0)], len(source.shape))
    require(indices.dtype.kind == "i", f"its indices are {indices.dtype}")
    batches = node.option("BatchDims", 0)
    batches += len(indices.shape) * (batches < 0)
    require(
        0 <= batches <= axis
        and source.shape[:batches] == indices.shape[:batches] == (1,) * batches,
        "it has other indices for each of several batches (batch_dims)",
    )
    _expect_int32(node, 1, Match.TFLITE_MICRO)
    if indices.dtype.itemsize == 1:
        _expect_int32(node, 1, Match.LITERT)
    shape = (*source.shape[:axis], *indices.shape[batches:], *source.shape[axis + 1 :])
    return _gather(node, {axis: indices.constant.ravel().astype(np.int64)}, shape)


def tile(node: Node) -> list[Operator]:
    source, counts = node.input(0), node.integers(1)
    require(len(counts) == len(source.shape), "its multiples do not name every axis")
    sizes = [size * count for size, count in zip(source.shape, counts, strict=True)]
    return _gather(node, repeating(source, sizes))


def reverse(node: Node) -> list[Operator]:
    """The converter may give its output another scale. The runtimes copy the codes all the same."""
    source, shape = node.input(0), node.input(0).shape
    axes = positive_axes(node.integers(1), len(shape))
    require(axes and len(set(axes)) == len(axes), "it names no axis, or one twice")
    _expect_int32(node, 1, *RUNTIMES)
    if max(axes) - min(axes) >= len(axes):
        node.flag("its axes are not neighbours, so the runtime cannot run it", *RUNTIMES)
    picks, output = (
        {axis: np.arange(shape[axis])[::-1] for axis in axes},
        node.resized_output(shape),
    )
    if source.is_plain or output.is_coded_like(source):
        return _gather(node, picks)
    moved = replace(source, name=f"{output.name} (reversed)", data=None)
    return [
        Gather(origin=node.origin, input=source, output=moved, picks=picks),
        Reshape(origin=node.origin, input=moved, output=output),
    ]


def broadcast_to(node: Node) -> list[Operator]:
    source = node.input(0)
    shape = checked_shape(source, node.integers(1))
    require(broadcast_shape(source.shape, shape) == shape, "its input is larger than its new shape")
    if not _is_stored(node, 1) or len(shape) > 5:
        reason = "its shape is computed or has over 5 axes, so TFLite Micro may not run it"
        node.flag(reason, Match.TFLITE_MICRO)
    return [Broadcast(origin=node.origin, input=source, output=node.resized_output(shape))]


def mirror_pad(node: Node) -> list[Operator]:
    source, sizes, mode = node.input(0), node.integers(1), node.option("Mode", _REFLECT)
    require(mode in (_REFLECT, _SYMMETRIC), "its mode is neither REFLECT nor SYMMETRIC")
    require(node.input(1).shape[1:] == (2,), "its padding is not a pair for each axis")
    margins = list(zip(sizes[::2], sizes[1::2], strict=True))
    picks = mirroring(source, margins, "reflect" if mode == _REFLECT else "symmetric")
    require(
        all(max(margins[axis]) + (mode == _REFLECT) <= source.shape[axis] for axis in picks),
        "its padding is wider than what there is to mirror",
    )
    return _gather(node, picks)


def _block_size(node: Node) -> int:
    block: int = node.option("BlockSize", 0)
    require(block > 0, f"its block size is {block}")
    return block


def depth_to_space(node: Node) -> list[Operator]:
    (batch, rows, columns, depth), block = image_shape(node.input(0)), _block_size(node)
    require(depth % block**2 == 0, f"its {depth} channels do not fill blocks of {block}x{block}")
    chain = Chain(node)
    chain.then(Reshape, (batch * rows, columns, block, depth // block))
    chain.transpose([0, 2, 1, 3])
    return chain.finish((batch, rows * block, columns * block, depth // block**2))


def space_to_depth(node: Node) -> list[Operator]:
    (batch, rows, columns, depth), block = image_shape(node.input(0)), _block_size(node)
    require(rows % block == columns % block == 0, f"its image is not whole blocks of {block}")
    chain, rows, columns = Chain(node), rows // block, columns // block
    chain.then(Reshape, (batch * rows, block, columns, block * depth))
    chain.transpose([0, 2, 1, 3])
    return chain.finish((batch, rows, columns, depth * block**2))


def transpose_conv(node: Node) -> list[Operator]:
    """Its padding is that of the convolution which leads from its output back to its input."""
    source, weights, padding = node.input(2), node.input(1), node.option("Padding")
    given, shape = image_shape(source), checked_shape(source, node.integers(0))
    require(len(shape) == len(weights.shape) == 4, "its output or its weights do not have 4 axes")
    require(padding in (PADDING_SAME, PADDING_VALID), "its padding is neither SAME nor VALID")
    require(
        not (weights.is_signed and weights.codes.zero_points.any()),
        "its int8 weights have a zero point, which TFLite's kernels ignore or refuse",
    )
    node.expect_option("QuantizedBiasType", _INT32, _UNSET)
    _expect_int32(node, 0, *RUNTIMES)
    slides = []
    for axis, name in ((1, "StrideH"), (2, "StrideW")):
        slide = Slide(weights.shape[axis], node.option(name))
        if padding == PADDING_SAME:
            slide = Slide.same(shape[axis], slide.kernel, slide.stride)
        if slide.outputs(shape[axis]) != given[axis]:
            node.flag("its output's size does not lead back to its input's", *RUNTIMES)
        slides.append(Slide(slide.kernel, slide.stride, before=slide.before))
    if not _is_stored(node, 0):
        node.flag("its output's shape is computed, so LiteRT may use another kernel", Match.LITERT)
    if len(node.raw.inputs) > 3 and node.optional_input(3) is None:
        node.flag("it lists a bias that is left out, so the runtime may not run it", *RUNTIMES)
    return [
        TransposedConv(
            origin=node.origin,
            input=source,
            output=node.resized_output(shape),
            weights=weights,
            bias=node.optional_input(3),
            window=Window(*slides),
            sizes=(shape[1], shape[2]),
            activation=node.activation,
        )
    ]
