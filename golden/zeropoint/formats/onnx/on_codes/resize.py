"""Resize and Upsample. Positions are worked out in float32, step by step as ONNX Runtime does."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from zeropoint.formats.onnx.node import Node
from zeropoint.formats.onnx.on_codes.computing import as_image
from zeropoint.formats.onnx.on_codes.moves import keeps_codes
from zeropoint.formats.onnx.on_codes.picking import gathered
from zeropoint.formats.onnx.values import Coding, Pending, Value, View
from zeropoint.model.gather import checked_shape
from zeropoint.model.operators import positive_axes
from zeropoint.model.resampling import Bilinear
from zeropoint.model.tensor import Array, Tensor, require

_HALF, _TIE_SLACK = np.float32(0.5), np.float32(1e-6)


class _Axis(NamedTuple):
    size: int
    resized: int
    scale: np.float32
    start: np.float32  # of the region of interest, as a share of the axis
    end: np.float32


def _half_pixel(outputs: Array, axis: _Axis) -> Array:
    return np.asarray((outputs + _HALF) / axis.scale - _HALF)


def _symmetric(outputs: Array, axis: _Axis) -> Array:
    size = np.float32(axis.size)
    offset = size / 2 * (1 - np.float32(axis.resized) / (axis.scale * size))
    return np.asarray(offset + (outputs.astype(np.float64) + 0.5) / axis.scale - 0.5, np.float32)


def _cropped(outputs: Array, axis: _Axis) -> Array:
    last = axis.size - 1
    if axis.resized == 1:
        return outputs + _HALF * (axis.start + axis.end) * last
    return np.asarray(
        axis.start * last + outputs * (axis.end - axis.start) * last / (axis.resized - 1)
    )


_COORDINATES: dict[str, Callable[[Array, _Axis], Array]] = {
    "align_corners": lambda outputs, axis: outputs * (axis.size - 1) / max(axis.resized - 1, 1),
    "asymmetric": lambda outputs, axis: outputs / axis.scale,
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": _symmetric,
    "pytorch_half_pixel": lambda outputs, axis: _half_pixel(outputs, axis) * (axis.resized > 1),
    "tf_crop_and_resize": _cropped,
    "tf_half_pixel_for_nn": lambda outputs, axis: (outputs + _HALF) / axis.scale,
}
_NEAREST: dict[str, Callable[[Array], Array]] = {
    "ceil": np.ceil,
    "floor": np.floor,
    "round_prefer_ceil": lambda x: np.floor(x) + (x - np.floor(x) - _HALF >= -_TIE_SLACK),
    "round_prefer_floor": lambda x: np.floor(x) + (x - np.floor(x) - _HALF > _TIE_SLACK),
}


def _is_old(node: Node) -> bool:
    """Whether it has only scales, and no modes of coordinates."""
    return node.origin.type == "Upsample" or node.opset < 11


def _numbers(node: Node, position: int, count: int, name: str) -> Array | None:
    """An input that is empty counts as left out."""
    if node.operand(position) is None or not (values := node.constant(position)).size:
        return None
    require(
        values.shape == (count,) and values.dtype.kind in "if" and np.isfinite(values).all(),
        f"its {name} are not {count} numbers",
    )
    return values


def _by_sizes(node: Node, old: Array, sizes: Array) -> tuple[Array, Array]:
    """The scales and the new sizes."""
    policy = node.attribute("keep_aspect_ratio_policy", "stretch")
    require(
        policy in ("stretch", "not_larger", "not_smaller"), "its aspect ratio policy is unknown"
    )
    scales = sizes.astype(np.float32) / old.astype(np.float32)
    if policy == "stretch":
        return scales, sizes
    scales[:] = scales.min() if policy == "not_larger" else scales.max()
    return scales, np.floor((scales * old.astype(np.float32)).astype(np.float64) + 0.5)


def _axes(node: Node, value: View, crops: bool) -> dict[int, _Axis]:
    """The file's axes that are resized."""
    rank = len(value.axes)
    named = positive_axes(node.integers("axes", default=list(range(rank))), rank)
    require(named and len(set(named)) == len(named), "it names no axis, or one twice")
    old, count = np.array([value.shape[axis] for axis in named]), len(named)
    scales = _numbers(node, 1 if _is_old(node) else 2, count, "scales")
    sizes = None if _is_old(node) else _numbers(node, 3, count, "sizes")
    require((scales is None) != (sizes is None), "it needs either scales or sizes as an input")
    if sizes is not None:
        scales, sizes = _by_sizes(node, old, sizes)
    else:
        assert scales is not None
        require(
            node.attribute("keep_aspect_ratio_policy", "stretch") == "stretch",
            "it has an aspect ratio policy without sizes",
        )
        sizes = np.floor(scales.astype(np.float64) * old)
    new = dict(zip(named, map(int, sizes), strict=True))
    shape = checked_shape(value.tensor, [new.get(n, size) for n, size in enumerate(value.shape)])
    node.operand(1)  # the region counts only for a crop
    region = _numbers(node, 1, 2 * count, "roi") if crops else np.repeat([0, 1], count)
    require(region is not None, "its roi is missing")
    starts, ends = np.asarray(region, np.float32).reshape(2, count)
    axes = {
        axis: _Axis(value.shape[axis], shape[axis], np.float32(scales[n]), starts[n], ends[n])
        for n, axis in enumerate(named)
    }
    # ONNX Runtime copies what keeps its size, where the standard may still move it.
    resized = {n: axis for n, axis in axes.items() if axis.scale != 1 and shape != value.shape}
    if any(
        axis.scale != 1 or axis.start or axis.end != 1
        for n, axis in axes.items()
        if n not in resized
    ):
        node.flag("it scales or crops an axis whose size stays, which is taken as a copy")
    return resized


def _positions(node: Node, value: View) -> dict[int, tuple[Array, _Axis]]:
    """For each resized axis of the file, where in the input each output lies."""
    mode = "asymmetric"
    if not _is_old(node):
        mode = node.attribute("coordinate_transformation_mode", "half_pixel")
        node.read_attributes.update(("cubic_coeff_a", "extrapolation_value"))  # neither is used
        if node.attribute("exclude_outside", 0):
            node.flag_not_runnable("it has exclude_outside and is not cubic")
    require(mode in _COORDINATES, "its coordinate_transformation_mode is unknown")
    require(not node.attribute("antialias", 0), "it has antialias")
    crops, found = mode == "tf_crop_and_resize", {}
    for number, axis in _axes(node, value, crops).items():
        with np.errstate(all="ignore"):
            positions = _COORDINATES[mode](np.arange(axis.resized, dtype=np.float32), axis)
        inside = positions.min() >= 0 and positions.max() <= axis.size - 1
        require(inside or not crops, "its roi reaches outside its input")
        found[number] = np.clip(positions, 0, axis.size - 1), axis
    return found


def _nearest(node: Node) -> Value:
    value, picks = node.view(0), {}
    mode = None if _is_old(node) else node.attribute("nearest_mode", "round_prefer_floor")
    require(mode is None or mode in _NEAREST, "its nearest_mode is unknown")
    for number, (positions, axis) in _positions(node, value).items():
        nearest = _NEAREST[mode or ("ceil" if axis.scale < 1 else "floor")]
        picks[value.axes[number]] = nearest(positions).astype(np.int64)
    return gathered(node, value, picks)


def _linear(node: Node) -> Value:
    """Between the input's own codes. Another coding of the result is a step of its own."""
    value = node.view(0)
    node.read_attributes.add("nearest_mode")
    positions, rank = _positions(node, value), len(value.axes)
    spatial = (0, 2) if rank == 3 else (2, 3)
    if rank == 4 and not positions.keys() <= {2, 3}:  # the file's own order is NHWC
        spatial, image = (1, 2), node.builder.arrange(node.origin, value)
        finish: Callable[[Tensor], View] = View.plain
    else:
        image, finish = as_image(node, value)
    require(positions.keys() <= {*spatial} - {0}, "it is linear along other than spatial axes")
    rows, columns = (
        positions[axis][0] if axis in positions else np.arange(size, dtype=np.float32)
        for axis, size in zip(spatial, image.shape[1:3], strict=True)
    )
    assert node.neighbours is not None
    shape = (image.shape[0], len(rows), len(columns), image.shape[3])
    operator = Bilinear(
        origin=node.origin,
        input=image,
        output=Tensor(node.outputs[0], shape, image.dtype, image.codes),
        sizes=(len(rows), len(columns)),
        stated_positions=(rows, columns),
        qdq=node.neighbours.pattern if value.dequantized else None,
    )
    if not value.dequantized:
        return finish(node.builder.add(operator))

    def build(coding: Coding) -> View:
        own = replace(operator, output=replace(operator.output))
        return node.builder.requantize(node.origin, finish(node.builder.add(own)), coding)

    return Pending(node.origin, build)


def resize(node: Node) -> Value:
    mode = node.attribute("mode", "nearest")
    require(mode in ("nearest", "linear"), "its mode is neither nearest nor linear")
    return keeps_codes(_nearest)(node) if mode == "nearest" else _linear(node)
