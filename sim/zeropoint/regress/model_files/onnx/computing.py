"""ONNX's products, pools and reductions, in QDQ form and, where there is one, as a QOperator."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zeropoint.model.tensor import Shape
from zeropoint.regress.model_files.onnx.step import OnnxStep, by_name
from zeropoint.regress.model_files.steps import (
    FLOAT,
    INT8,
    UINT8,
    Recipe,
    Value,
    reduced,
)


def _window(
    step: OnnxStep, sizes: Shape, dilates: bool, pools: bool
) -> tuple[list[int], dict[str, Any]]:
    """The output's spatial sizes, and the attributes."""
    slides = step.slides(sizes, dilates)
    pads = [[step.pick(0, s.kernel // 2, s.kernel - 1) for s in slides] for _ in range(2)]
    if not pools and step.odd("padding wider than the kernel", 0.5):
        pads[0][0] = slides[0].span + 1
    odd = step.odd("auto_pad", 3, 0.1)
    auto_pad = odd.pick("SAME_UPPER", "SAME_LOWER", "SAME_UPPER", "VALID") if odd else None
    if odd and odd.chance(0.85):  # ONNX Runtime has no dilation with SAME
        slides = [slide._replace(dilation=1) for slide in slides]
    ceiling = step.odd("ceil_mode", 3, 0.1) if pools else None
    rounds_up = ceiling is not None
    if ceiling and ceiling.chance(0.7):  # it takes a stride for a window to overhang
        slides = [slide._replace(stride=max(slide.stride, 2)) for slide in slides]
        pads = [[0] * len(slides)] * 2 if ceiling.chance(0.6) else pads
    outputs = []
    for size, slide, before, after in zip(sizes, slides, *pads, strict=True):
        before, after = (0, 0) if auto_pad else (before, after)
        steps = (size + before + after - slide.span) / slide.stride
        count = (math.ceil(steps) if rounds_up else math.floor(steps)) + 1
        count -= rounds_up and (count - 1) * slide.stride >= size + before
        outputs.append(-(-size // slide.stride) if auto_pad and auto_pad != "VALID" else count)
    return outputs, {
        "kernel_shape": [slide.kernel for slide in slides],
        "strides": [slide.stride for slide in slides],
        "dilations": [slide.dilation for slide in slides] if dilates else None,
        "pads": None if auto_pad else [*pads[0], *pads[1]],
        "auto_pad": auto_pad,
        "ceil_mode": 1 if rounds_up else None,
    }


def _image(step: OnnxStep) -> Value:
    return step.source(5 if step.odd("three spatial axes", 1.5) else step.pick(4, 4, 4, 4, 3))


def random_weights(step: OnnxStep, x: Value, shape: Shape, axis: int) -> Value:
    dtype = UINT8 if x.dtype == UINT8 and step.chance(0.4) else INT8
    dtype = UINT8 if x.dtype == INT8 and step.odd("uint8 weights for int8", 0.5) else dtype
    return step.weights(shape, dtype, axis, per_axis=step.chance(0.5) and step.version >= 13)


def _float_weights(step: OnnxStep, weights: Value) -> Value:
    """The weights of a QDQ operator, in the ways that exporters write them."""
    assert weights.data is not None
    if step.version >= 21 and weights.dtype == INT8 and step.odd("int4 weights", 2):
        codes = {"data": weights.data >> 4, "zero_point": weights.zero_point * 0}
        return replace(weights, **codes, fields={"type": "INT4"})
    if step.odd("weights that a QuantizeLinear makes", 0.6):
        along = [-1 if axis == weights.axis else 1 for axis in range(weights.rank)]
        centred = weights.data - np.reshape(weights.zero_point, along)
        real = step.constant(centred * np.reshape(weights.scale, along), FLOAT)
        computed, axis = (
            replace(weights, data=None),
            weights.axis if np.ndim(weights.scale) else None,
        )
        return step.add("QuantizeLinear", [real, *step.parameters(weights)], computed, axis=axis)
    if odd := step.odd("a movement of dequantized weights"):
        axis = odd.pick(weights.axis, odd.integer(0, weights.rank - 1))
        backwards = [step.indices([number]) for number in (-1, -(2**31), axis, -1)]
        return step.add("Slice", [step.dequantized(weights), *backwards], step.real(weights.shape))
    if weights.rank == 2 and step.odd("transposed weights", 0.6):
        turned = replace(weights, shape=weights.shape[::-1], data=weights.data.T)
        real = step.dequantized(replace(turned, axis=1 - weights.axis))
        return step.add("Transpose", [real], step.real(weights.shape))
    return weights


def float_bias(step: OnnxStep, bias: Value | None) -> Value | None:
    if bias and bias.data is not None and step.odd("a float bias", 0.7):
        return step.constant(bias.data * bias.scale, FLOAT)
    return bias


def _perhaps_padded(step: OnnxStep, x: Value, attributes: dict[str, Any]) -> Value:
    """The input of a QDQ window, whose padding may be a Pad of the dequantized values."""
    odd = step.odd("a Pad after DequantizeLinear", 1.5) if attributes["pads"] else None
    if odd is None:
        return x
    pads = np.pad(np.reshape(attributes.pop("pads"), (2, -1)), ((0, 0), (2, 0)))
    value = step.constant(x.scale * odd.pick(0, 0, 7, 0.5, -300, 300), FLOAT)
    inputs = [step.dequantized(x), step.indices(pads.ravel()), value]
    return step.add("Pad", inputs, step.real((x.shape + pads.sum(0)).tolist()))


def _conv(operator: str, step: OnnxStep) -> Value:
    x = _image(step)
    sizes, attributes = _window(step, x.shape[2:], dilates=True, pools=False)
    depth = x.shape[1]
    groups = step.pick(1, 1, 1, depth, 2 if depth % 2 == 0 else 1)
    count = groups * step.integer(1, 6 if groups == 1 else 2)
    weights = random_weights(step, x, (count, depth // groups, *attributes["kernel_shape"]), 0)
    bias = step.bias(x, weights, count)
    shape, taps = (x.shape[0], count, *sizes), weights.size // count
    y = step.sum_result(x, weights, shape, taps, relu=step.chance(0.4))
    attributes |= {"group": groups} | ({"kernel_shape": None} if step.chance(0.2) else {})
    if operator == "QLinearConv":
        inputs = [*step.coded(x, weights), *step.parameters(y), bias]
        return step.add(operator, inputs, y, **attributes)
    x = _perhaps_padded(step, x, attributes)
    inputs = [x, _float_weights(step, weights), float_bias(step, bias)]
    return step.in_float(operator, inputs, y, **attributes)


def _gemm(operator: str, step: OnnxStep) -> Value:
    x, by_row = step.source(2), step.odd("a bias of another shape", 2)
    if by_row and x.shape[0] == 1:
        rows = next(rows for rows in (4, 3, 2, 5, 7, 1) if x.size % rows == 0)
        x = step.reshaped(x, (rows, x.size // rows))
    turns_x, turns_weights = bool(step.odd("transA", 0.6)), step.chance(0.6)
    rows, depth = x.shape[::-1] if turns_x else x.shape
    count = rows if by_row and by_row.chance(0.7) else step.integer(1, 16)
    shape = (count, depth) if turns_weights else (depth, count)
    weights = random_weights(step, x, shape, int(not turns_weights))
    bias = step.bias(x, weights, count)
    if by_row and bias and bias.data is not None and not np.ndim(bias.scale):
        shape = by_row.pick((rows, 1), (rows, 1), (1, count), (rows, count), (1, 1))
        bias = replace(bias, shape=shape, data=np.resize(bias.data, shape))
    y = step.sum_result(x, weights, (rows, count), depth, relu=step.chance(0.3))
    attributes: dict[str, Any] = {"transA": int(turns_x), "transB": int(turns_weights)}
    attributes["alpha"] = odd.pick(0.5, 2.0) if (odd := step.odd("alpha", 0.5)) else None
    if operator == "QGemm":
        inputs = [*step.coded(x, weights), bias]
        if step.odd("a float output", 0.5):
            return step.add(operator, inputs, step.real(y.shape), **attributes)
        return step.add(operator, [*inputs, *step.parameters(y)], y, **attributes)
    attributes["beta"] = odd.pick(0.0, 0.5) if (odd := step.odd("beta", 0.5)) else None
    inputs = [x, _float_weights(step, weights), float_bias(step, bias)]
    return step.in_float(operator, inputs, y, **attributes)


def _matmul(operator: str, step: OnnxStep) -> Value:
    x, count = step.source(), step.integer(1, 12)
    weights = random_weights(step, x, (x.shape[-1], count), 1)
    y = step.sum_result(x, weights, (*x.shape[:-1], count), x.shape[-1], relu=False)
    if step.odd("weights that are an input", 0.4):
        weights = step.like(x, weights.shape)
    elif operator == "MatMul":
        if step.odd("an Add of a bias before QuantizeLinear", 0.7):
            bias = step.constant(step.codes([count], INT8) * y.scale / 4, FLOAT)
            reals = [step.dequantized(x), step.dequantized(weights)]
            return step.in_float("Add", [step.add(operator, reals, step.real(y.shape)), bias], y)
        weights = _float_weights(step, weights)
    return step.either(operator, [x, weights], y)


def _averaged(step: OnnxStep, x: Value, shape: Sequence[int]) -> Value:
    y = step.result(x, shape, x.scale, x.typical / 2) if step.chance(0.6) else step.kept(x, shape)
    return replace(y, scale=x.scale * ties.pick(0.5, 1, 1, 2)) if (ties := step.ties) else y


def _channels_last(step: OnnxStep, operator: str) -> int | None:
    return 1 if operator.startswith("QLinear") and step.odd("channels_last") else None


def _average_pool(operator: str, step: OnnxStep) -> Value:
    x, last = _image(step), _channels_last(step, operator)
    dilates = operator == "AveragePool" and step.version >= 19 and bool(step.odd("dilations"))
    sizes, attributes = _window(step, x.shape[1:-1] if last else x.shape[2:], dilates, pools=True)
    y = _averaged(step, x, (x.shape[0], *sizes, x.shape[-1]) if last else (*x.shape[:2], *sizes))
    attributes |= {"count_include_pad": step.pick(None, 1), "channels_last": last}
    return step.either(operator, [x], y, **attributes)


def _global_average_pool(operator: str, step: OnnxStep) -> Value:
    x, last = _image(step), _channels_last(step, operator)
    axes = range(1, x.rank - 1) if last else range(2, x.rank)
    y = _averaged(step, x, reduced(x.shape, axes, keeps=True))
    return step.either(operator, [x], y, channels_last=last)


def _max_pool(step: OnnxStep) -> Value:
    x = _image(step)
    sizes, attributes = _window(step, x.shape[2:], bool(step.odd("dilations")), pools=True)
    attributes["storage_order"] = 1 if step.odd("storage_order", 0.5) else None
    return step.moved("MaxPool", [x], (*x.shape[:2], *sizes), **attributes)


def _global_max_pool(step: OnnxStep) -> Value:
    x = _image(step)
    shape = reduced(x.shape, range(2, x.rank), keeps=True)
    return step.in_float("GlobalMaxPool", [x], step.kept(x, shape, weight=2))


def _reduce(operator: str, step: OnnxStep) -> Value:
    x, keeps = step.source(), step.pick(None, 0, 1)
    axes = [2, 3] if x.rank == 4 and step.chance(0.7) else [step.axis(x.rank, 1)[1]]
    if odd := step.odd("any axes", 3):
        axes = odd.order(x.rank)[: odd.integer(0, x.rank)]
    inputs, attributes = step.axes(axes or None, since=18)
    shape = reduced(x.shape, axes or range(x.rank), keeps != 0)
    if step.version >= 18 and step.odd("noop_with_empty_axes", 2):
        attributes["noop_with_empty_axes"], shape = 1, shape if axes else x.shape
    y = _averaged(step, x, shape) if operator == "ReduceMean" else step.kept(x, shape, weight=2)
    return step.in_float(operator, [x, *inputs], y, keepdims=keeps, **attributes)


RECIPES: dict[str, Recipe[OnnxStep]] = {
    "GlobalMaxPool": Recipe(_global_max_pool, 0.5),
    "MaxPool": Recipe(_max_pool, 2),
    **by_name(_average_pool, AveragePool=2.5, QLinearAveragePool=1),
    **by_name(_conv, Conv=8, QLinearConv=3),
    **by_name(_gemm, Gemm=4, QGemm=1.5),
    **by_name(_global_average_pool, GlobalAveragePool=1, QLinearGlobalAveragePool=1),
    **by_name(_matmul, MatMul=2, QLinearMatMul=1),
    **by_name(_reduce, ReduceMax=0.5, ReduceMin=0.4, ReduceMean=1),
}
