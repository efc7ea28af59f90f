"""ONNX's operators that resize, pick, repeat or rearrange pixels."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from zeropoint.regress.model_files.onnx.computing import float_bias, random_weights
from zeropoint.regress.model_files.onnx.step import OnnxStep
from zeropoint.regress.model_files.steps import FLOAT, Recipe, Value, replaced

_FLOAT, _INT64 = 1, 7  # in TensorProto
_COORDINATES = ("asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners", None)
_RARE_COORDINATES = ("half_pixel_symmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize")
_NEAREST = ("floor", "floor", "ceil", "round_prefer_ceil", "round_prefer_floor", None)


def _resize(step: OnnxStep) -> Value:
    x, mode = step.source(step.pick(4, 4, 4, 3)), step.pick("nearest", "linear")
    axes = list(range(2, x.rank))
    if odd := step.odd("other axes than the spatial ones"):
        axes = odd.pick([1, 2], [1], list(range(x.rank)))
    scales, factor = np.ones(x.rank, FLOAT), step.pick(2, 2, 3, 4, 1.5, 0, 0)
    scales[axes] = [max(factor or step.power(-1.2, 1.6), 1.01 / x.shape[axis]) for axis in axes]
    shape = np.floor(scales.astype(float) * x.shape).astype(int)
    coordinates = step.pick(*_COORDINATES)
    if odd := step.odd("a rare coordinate_transformation_mode", 3):
        coordinates = odd.pick(*_RARE_COORDINATES)
    attributes: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": coordinates}
    attributes["nearest_mode"] = step.pick(*_NEAREST)
    named, by_sizes = list(range(x.rank)), step.chance(0.5)
    if step.version >= 18 and step.odd("axes", 3):
        attributes["axes"] = named = axes[::-1]
        if by_sizes and step.chance(0.6):
            attributes["keep_aspect_ratio_policy"] = step.pick("not_larger", "not_smaller")
    if step.version >= 18 and step.odd("antialias", 0.5):
        attributes["antialias"] = 1
    region = np.zeros(0)
    if coordinates == "tf_crop_and_resize":
        margins = np.array([0.2 * (axis in axes) for axis in named])
        region = np.concatenate([margins, 1 - margins / 2])
    inputs: list[Value | None] = [x, step.constant(region, FLOAT)]
    inputs.append(step.constant([] if by_sizes else scales[named], FLOAT))
    inputs += [step.indices(shape[named])] * by_sizes
    if policy := attributes.get("keep_aspect_ratio_policy"):
        old = np.array(x.shape, FLOAT)[named]
        ratio = (min if policy == "not_larger" else max)(shape[named].astype(FLOAT) / old)
        shape[named] = np.floor(ratio * old + 0.5)
    if step.version >= 13:
        inputs = [None if value and not value.size else value for value in inputs]
    if mode == "linear" and not step.odd("a linear resize of bare codes", least=0.1):
        return step.in_float("Resize", inputs, step.kept(x, shape.tolist()), **attributes)
    return step.moved("Resize", inputs, shape.tolist(), **attributes)


def _upsample(step: OnnxStep) -> Value:
    """No opset that has QuantizeLinear still has this operator."""
    if not step.odd("a deprecated operator", 4):
        return _resize(step)
    x, scales = step.source(4), [1, 1, 2, step.integer(1, 3)]
    shape = np.multiply(x.shape, scales).tolist()
    return step.moved("Upsample", [x, step.constant(scales, FLOAT)], shape)


def _conv_transpose(step: OnnxStep) -> Value:
    x = step.source(step.pick(4, 4, 4, 3))
    depth, rank = x.shape[1], x.rank - 2
    groups = step.pick(1, 1, 1, depth, 2 if depth % 2 == 0 else 1)
    width = step.integer(1, 6 if groups == 1 else 2)
    kernel, strides, dilations = (
        np.array([step.pick(*sizes) for _ in range(rank)])
        for sizes in ((1, 2, 2, 3, 3, 4), (1, 2, 2, 2, 3), (1, 1, 1, 1, 2, 3))
    )
    extras = step.arrays().integers(0, strides) * step.chance(0.4)
    whole = (np.array(x.shape[2:]) - 1) * strides + (kernel - 1) * dilations + 1 + extras
    pads = np.minimum(step.arrays().integers(0, kernel, (2, rank)), (whole - 1) // 2)
    sizes = whole - pads.sum(0)
    attributes: dict[str, Any] = {"pads": pads.ravel().tolist()}
    if odd := step.odd("auto_pad", 3):
        attributes = {"auto_pad": odd.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
        sizes = (
            whole if attributes["auto_pad"] == "VALID" else np.minimum(x.shape[2:] * strides, whole)
        )
    if odd := step.odd("output_shape", 3):
        sizes = np.maximum(whole + odd.arrays().integers(-3, 2, rank), 1)
        attributes |= {"output_shape": sizes.tolist(), "pads": None}
    lists = {
        "kernel_shape": kernel,
        "strides": strides,
        "dilations": dilations,
        "output_padding": extras,
    }
    attributes |= {name: values.tolist() for name, values in lists.items()}
    weights = random_weights(step, x, (depth, width, *kernel.tolist()), 1)
    scales = np.tile(weights.scale, groups) if np.ndim(weights.scale) else weights.scale
    bias = float_bias(step, step.bias(x, replace(weights, scale=scales), groups * width))
    shape = (x.shape[0], groups * width, *sizes.tolist())
    y = step.sum_result(
        x, weights, shape, depth // groups * math.prod(-(-kernel // strides)), False
    )
    return step.in_float("ConvTranspose", [x, weights, bias], y, group=groups, **attributes)


def _gather(step: OnnxStep) -> Value:
    x = step.source()
    axis, written = step.axis(x.rank)
    size = x.shape[axis]
    shape = step.pick((), (1,), (3,), (size,), (2, 2))
    indices = step.constant(step.arrays().integers(-size, size, shape), step.pick("int64", "int32"))
    return step.moved("Gather", [x, indices], replaced(x.shape, axis, *shape), axis=written)


def _tile(step: OnnxStep) -> Value:
    x = step.source()
    counts = [step.pick(1, 1, 2, 3) for _ in x.shape]
    return step.moved("Tile", [x, step.indices(counts)], np.multiply(x.shape, counts).tolist())


def _expand(step: OnnxStep) -> Value:
    x = step.source()
    sizes = [step.pick(size, 1) if size > 1 else step.integer(1, 3) for size in x.shape]
    sizes = step.pick(sizes, sizes, sizes[-1:], [2, *sizes])
    return step.moved(
        "Expand", [x, step.indices(sizes)], np.broadcast_shapes(x.shape, tuple(sizes))
    )


def _expand_as_exported(step: OnnxStep) -> Value:
    """PyTorch's exporter turns each size of -1 into 1, when the model runs."""
    x = step.source()
    sizes = step.indices([2, *[-1] * x.rank])
    is_free = step.add("Equal", [sizes, step.indices(-1)], step.value(sizes.shape, bool))
    shape = step.add("Where", [is_free, step.indices(1), sizes], step.value(sizes.shape, np.int64))
    return step.moved("Expand", [x, shape], (2, *x.shape))


def _resize_as_exported(step: OnnxStep) -> Value:
    """Older exporters work the sizes out as floats."""
    x, factors = step.source(4), [1, 1, 1.5, 2]
    shape = step.add("Shape", [x], step.value((4,), np.int64))
    reals = step.add("Cast", [shape], step.real((4,)), to=_FLOAT)
    reals = step.add("Mul", [reals, step.constant(factors, FLOAT)], step.real((4,)))
    reals = step.add("Floor", [reals], step.real((4,)))
    sizes = step.add("Cast", [reals], step.value((4,), np.int64), to=_INT64)
    inputs = [x, step.constant([], FLOAT), step.constant([], FLOAT), sizes]
    return step.moved("Resize", inputs, np.multiply(x.shape, factors).astype(int).tolist())


def _depth_to_space(step: OnnxStep) -> Value:
    block, x = step.pick(2, 2, 3, 1), step.source(4)
    if not step.earlier:
        x = step.new_input(replaced(x.shape, 1, block**2 * step.integer(1, 3)))
    batch, depth, rows, columns = x.shape
    block = block if depth % block**2 == 0 else 1
    shape = (batch, depth // block**2, rows * block, columns * block)
    return step.moved(
        "DepthToSpace", [x], shape, blocksize=block, mode=step.pick("DCR", "CRD", None)
    )


def _space_to_depth(step: OnnxStep) -> Value:
    block, x = step.pick(2, 2, 3, 1), step.source(4)
    if not step.earlier:
        x = step.new_input((*x.shape[:2], *(block * -(-n // block) for n in x.shape[2:])))
    batch, depth, rows, columns = x.shape
    block = block if rows % block == columns % block == 0 else 1
    shape = (batch, depth * block**2, rows // block, columns // block)
    return step.moved("SpaceToDepth", [x], shape, blocksize=block)


RECIPES: dict[str, Recipe[OnnxStep]] = {
    "ConvTranspose": Recipe(_conv_transpose, 1.5),
    "DepthToSpace": Recipe(_depth_to_space, 0.5),
    "Equal": Recipe(_expand_as_exported, 0.05),
    "Expand": Recipe(_expand, 0.3),
    "Floor": Recipe(_resize_as_exported, 0.1),
    "Gather of codes": Recipe(_gather, 0.6),
    "Resize": Recipe(_resize, 1.5),
    "SpaceToDepth": Recipe(_space_to_depth, 0.4),
    "Tile": Recipe(_tile, 0.3),
    "Upsample": Recipe(_upsample, 0.1),
    "Where": Recipe(_expand_as_exported, 0.05),
}
