"""Converters for the ONNX operators that pick, repeat or rearrange values."""

from dataclasses import replace

import numpy as np

from zeropoint.formats.onnx.node import Node
from zeropoint.formats.onnx.values import Value, View
from zeropoint.model.gather import Gather, Mirror, Picks, mirroring, picked_shape, repeating
from zeropoint.model.movement import Transpose
from zeropoint.model.operators import broadcast_shape
from zeropoint.model.tensor import Shape, require

_MIRRORS: dict[str, Mirror] = {"edge": "edge", "reflect": "reflect", "wrap": "wrap"}


def gathered(node: Node, value: View, picks: Picks) -> View:
    """`picks` names the axes as the tensor stores them."""
    source = value.tensor
    require(
        source.quantization is None or source.quantization.axis not in picks,
        "it picks among channels that have scales of their own",
    )
    shape = picked_shape(source.shape, picks)
    return replace(value, tensor=node.builder.move(Gather, node.origin, source, shape, picks=picks))


def gather(node: Node) -> Value:
    value, indices = node.view(0), node.constant(1)
    require(indices.dtype.kind == "i", f"its indices are {indices.dtype}")
    axis = node.axis(len(value.axes), 0)
    stored, size = value.axes[axis], value.shape[axis]
    flat = indices.ravel().astype(np.int64)
    picked = gathered(node, value, {stored: flat + size * (flat < 0)})
    # The indices' own axes take the place of the one that they pick from.
    shape, extra = picked.tensor.shape, indices.ndim - 1
    shape = (*shape[:stored], *indices.shape, *shape[stored + 1 :])
    axes = [each + extra * (each > stored) for each in value.axes]
    axes[axis : axis + 1] = range(stored, stored + indices.ndim)
    tensor = node.builder.reshape(node.origin, picked.tensor, shape)
    return View(tensor, tuple(axes), value.dequantized)


def tile(node: Node) -> Value:
    value, counts = node.view(0), node.integers("repeats", 1)
    require(len(counts) == len(value.axes), "its repeats do not name every axis")
    sizes = [value.shape[axis] * counts[axis] for axis in value.order]
    return gathered(node, value, repeating(value.tensor, sizes))


def expand(node: Node) -> Value:
    value = node.view(0)
    shape = broadcast_shape(value.shape, tuple(node.integers("shape", 1)))
    if extra := len(shape) - len(value.axes):
        tensor = node.builder.reshape(node.origin, value.tensor, (1,) * extra + value.tensor.shape)
        axes = (*range(extra), *(axis + extra for axis in value.axes))
        value = replace(value, tensor=tensor, axes=axes)
    return gathered(node, value, repeating(value.tensor, [shape[axis] for axis in value.order]))


def mirror(node: Node, value: View, margins: list[tuple[int, int]], mode: str) -> View:
    """A Pad in any mode but `constant`."""
    require(mode in _MIRRORS, "its mode is unknown")
    node.operand(2)  # the constant is not used
    picks = mirroring(value.tensor, margins, _MIRRORS[mode])
    if mode != "edge" and any(max(margins[n]) >= value.tensor.shape[n] for n in picks):
        node.flag("its padding is as wide as its input, where runtimes differ or refuse")
    return gathered(node, value, picks)


def _shuffled(node: Node, split: list[int], axes: tuple[int, ...], shape: list[int]) -> View:
    """The input as NHWC with the shape `split`, transposed, and as NHWC of the given shape."""
    builder, origin, value = node.builder, node.origin, node.view(0)
    parts = builder.reshape(origin, builder.arrange(origin, value, (0, 2, 3, 1)), split)
    moved = builder.move(Transpose, origin, parts, tuple(split[n] for n in axes), axes=axes)
    return View(builder.reshape(origin, moved, shape), (0, 3, 1, 2), value.dequantized)


def _blocks(node: Node) -> tuple[int, bool, Shape]:
    """The block size, whether a block's values are neighbouring channels, and the input's shape."""
    block, mode, shape = (
        node.attribute("blocksize", 0),
        node.attribute("mode", "DCR"),
        node.view(0).shape,
    )
    require(block > 0, f"its blocksize is {block}")
    require(mode in ("DCR", "CRD"), "its mode is neither DCR nor CRD")
    require(len(shape) == 4, "its input does not have 4 axes")
    return block, mode == "CRD", shape


def depth_to_space(node: Node) -> Value:
    block, is_crd, (batch, depth, rows, columns) = _blocks(node)
    require(depth % block**2 == 0, f"its {depth} channels do not fill blocks of {block}x{block}")
    depth //= block**2
    shape = [batch, rows * block, columns * block, depth]
    if is_crd:
        return _shuffled(node, [batch * rows, columns, depth, block, block], (0, 3, 1, 4, 2), shape)
    return _shuffled(node, [batch * rows, columns, block, block * depth], (0, 2, 1, 3), shape)


def space_to_depth(node: Node) -> Value:
    block, is_crd, (batch, depth, rows, columns) = _blocks(node)
    require(rows % block == columns % block == 0, f"its image is not whole blocks of {block}")
    rows, columns = rows // block, columns // block
    axes = (0, 2, 4, 1, 3) if is_crd else (0, 2, 1, 3, 4)
    shape = [batch, rows, columns, depth * block**2]
    return _shuffled(node, [batch * rows, block, columns, block, depth], axes, shape)
