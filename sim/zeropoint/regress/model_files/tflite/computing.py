"""TFLite's operators that compute."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from zeropoint.model.tensor import Shape, code_range
from zeropoint.regress.model_files.steps import (
    FLOAT,
    INT8,
    UINT8,
    Recipe,
    Slide,
    Value,
    as_stored,
    middle,
    other_sign,
    reduced,
)
from zeropoint.regress.model_files.tflite.step import BOUNDS, RELU, RELU6, SAME, VALID, TfliteStep


def _window(step: TfliteStep, x: Value, dilates: bool) -> tuple[list[Slide], Shape, dict[str, Any]]:
    """The slides, the output's first three axes, and the options."""
    slides, padding = step.slides(x.shape[1:3], dilates), step.pick(SAME, VALID)
    if odd := step.odd("a kernel larger than the input", 0.6):
        slides[0], padding = slides[0]._replace(kernel=x.shape[1] + odd.integer(1, 3)), SAME
    sizes = [
        -(-(size if padding == SAME else size - slide.span + 1) // slide.stride)
        for size, slide in zip(x.shape[1:3], slides, strict=True)
    ]
    rows, columns = slides
    options = {"padding": padding, "strideH": rows.stride, "strideW": columns.stride}
    if dilates:
        options |= {"dilationHFactor": rows.dilation, "dilationWFactor": columns.dilation}
    return slides, (x.shape[0], *sizes), options


def weighted(
    step: TfliteStep, x: Value, shape: Shape, axis: int, output: Sequence[int], per_axis: bool
) -> tuple[list[Value | None], Value, int]:
    """The inputs, the output and the activation of a sum of products."""
    dtype = UINT8 if x.dtype == UINT8 else INT8
    dtype = other_sign(dtype) if step.odd("weights of the other sign", 0.3) else dtype
    per_axis = per_axis and dtype == INT8 and not step.odd("one weight scale", least=0.1)
    weights = step.weights(shape, dtype, axis, per_axis)
    if weights.data is not None and dtype == INT8 and step.odd("int4 weights", 1.5):
        weights = replace(weights, data=weights.data >> 4, fields={"type": "INT4"})
    bias, activation = step.bias(x, weights, shape[axis]), step.activation(0.6)
    if bias and bias.data is not None and (x.dtype.itemsize > 1 or step.odd("an int64 bias", 0.2)):
        bias = replace(bias, dtype=np.dtype(np.int64), data=bias.data.astype(np.int64))
    taps = weights.size // shape[axis]
    y = step.sum_result(x, weights, output, taps, activation in (RELU, RELU6))
    inputs: list[Value | None] = [x, weights, bias] if bias or step.chance(0.7) else [x, weights]
    return inputs, step.activated(y, activation), activation


def _conv(step: TfliteStep) -> Value:
    x = step.source(4)
    (rows, columns), outer, options = _window(step, x, dilates=True)
    depth, count = x.shape[3], step.integer(1, 6)
    if step.odd("groups") and (groups := next((n for n in (2, 3, 5) if depth % n == 0), 0)):
        depth, count = depth // groups, groups * -(-count // groups)
    if odd := step.odd("quantized_bias_type", 0.4):
        options["quantizedBiasType"] = odd.pick(2, 2, 4)  # INT32 or INT64
    shape = (count, rows.kernel, columns.kernel, depth)
    inputs, y, activation = weighted(step, x, shape, 0, (*outer, count), True)
    options["fusedActivationFunction"] = activation
    return step.add("CONV_2D", inputs, y, "Conv2DOptions", **options)


def _depthwise(step: TfliteStep) -> Value:
    x = step.source(4)
    (rows, columns), outer, options = _window(step, x, dilates=True)
    multiplier = step.pick(1, 1, 1, 2, 3)
    count = x.shape[3] * multiplier
    if odd := step.odd("a depth_multiplier that contradicts the shapes"):
        multiplier = odd.pick(0, 0, multiplier - 1, multiplier + 1)
    shape = (1, rows.kernel, columns.kernel, count)
    inputs, y, activation = weighted(step, x, shape, 3, (*outer, count), True)
    options |= {"fusedActivationFunction": activation, "depthMultiplier": multiplier}
    return step.add("DEPTHWISE_CONV_2D", inputs, y, "DepthwiseConv2DOptions", **options)


def _dense(step: TfliteStep) -> Value:
    x, count = step.source(step.pick(2, 2, 3, None)), step.integer(1, 16)
    keeps, depth = x.rank > 2 and step.chance(0.7), x.shape[-1]
    if not keeps and x.rank > 2 and step.chance(0.5):
        depth = math.prod(x.shape[1:])
    shape = (*x.shape[:-1], count) if keeps else (x.size // depth, count)
    inputs, y, activation = weighted(step, x, (count, depth), 0, shape, step.chance(0.5))
    options = {
        "fusedActivationFunction": activation,
        "keepNumDims": keeps,
        "weightsFormat": int(bool(step.odd("shuffled weights", 0.3))),
        "asymmetricQuantizeInputs": bool(step.odd("asymmetric_quantize_inputs", 0.5)),
        "quantizedBiasType": 2 if step.odd("quantized_bias_type", 0.4) else 0,
    }
    return step.add("FULLY_CONNECTED", inputs, y, "FullyConnectedOptions", **options)


def _pool(operator: str, step: TfliteStep) -> Value:
    activation = step.activation(0.1)
    x = step.source(4, step.bound_on_tie(BOUNDS[activation]) if activation in BOUNDS else None)
    (rows, columns), outer, options = _window(step, x, dilates=False)
    options |= {"filterHeight": rows.kernel, "filterWidth": columns.kernel}
    y = step.kept(x, (*outer, x.shape[3]), weight=2)
    return step.add(
        operator, [x], y, "Pool2DOptions", fusedActivationFunction=activation, **options
    )


def _reduce(operator: str, step: TfliteStep) -> Value:
    x, keeps = step.source(step.pick(4, 4, 4, 3, None)), step.chance(0.5)
    axes = [1, 2] if x.rank == 4 and step.chance(0.8) else [step.axis(x.rank, 1)[1]]
    if odd := step.odd("any axes", 3):
        axes = [odd.integer(-x.rank, x.rank - 1) for _ in range(odd.integer(0, x.rank))]
    shape = reduced(x.shape, axes, keeps)
    if operator == "MEAN" and step.chance(0.8):
        y = step.result(x, shape, x.scale, x.typical / 2)
        y = replace(y, scale=x.scale * ties.pick(0.25, 0.5, 1, 2)) if (ties := step.ties) else y
    else:
        y = step.kept(x, shape, weight=2)
    listed = step.indices(axes[0] if len(axes) == 1 and step.chance(0.5) else axes)
    return step.add(operator, [x, listed], y, "ReducerOptions", keepDims=keeps)


def _binary(operator: str, step: TfliteStep) -> Value:
    a = step.source()
    b, activation = step.operand(a), step.activation(0.3)
    shape, relu = np.broadcast_shapes(a.shape, b.shape), activation in (RELU, RELU6)
    options: dict[str, Any] = {"fusedActivationFunction": activation}
    if operator == "MUL":
        y = step.result(a, shape, a.scale * b.scale, a.typical * b.typical, relu)
    else:
        unit = max(a.scale, b.scale)
        y = step.result(a, shape, unit, (a.typical * a.scale + b.typical * b.scale) / unit, relu)
        options["potScaleInt16"] = bool(step.odd("pot_scale_int16", 0.5))
    operands = [a, b] if step.chance(0.8) else [b, a]
    table = f"{operator.title()}Options"
    return step.add(operator, operands, step.activated(y, activation), table, **options)


def _clamp(operator: str, bound: float | None, step: TfliteStep) -> Value:
    on_tie = step.bound_on_tie(bound) if bound else None
    x = step.source(scale=on_tie)
    y = step.result(x, x.shape, x.scale, x.typical / 2, relu=operator != "RELU_N1_TO_1")
    if step.chance(0.4):
        y = step.like(x)
    return step.add(operator, [x], replace(y, scale=on_tie or y.scale))


def _leaky_relu(step: TfliteStep) -> Value:
    x, alpha = step.source(), step.pick(0.01, 0.1, 0.2, 0.3)
    if ties := step.ties:
        alpha = ties.pick(0.125, 0.25, 0.5)
    if odd := step.odd("an alpha outside (0, 1)", 3):
        alpha = odd.pick(-alpha, -alpha, -1.0, 0.0, 1.0, 1.5, 300.0, 1e-4)
    y = step.result(x, x.shape, x.scale, x.typical)
    return step.add("LEAKY_RELU", [x], y, "LeakyReluOptions", alpha=alpha)


def _hard_swish(step: TfliteStep) -> Value:
    x = step.source()
    return step.add("HARD_SWISH", [x], step.result(x, x.shape, x.scale, x.typical * 0.7))


def _fixed_output(step: TfliteStep, x: Value, signed: bool) -> Value:
    """The scale and zero point that the specification prescribes for (-1, 1) or (0, 1)."""
    lowest, highest = code_range(x.dtype)
    scale = (1 + signed) / (highest - lowest + 1)
    zero_point = middle(x.dtype) if signed else lowest
    if x.dtype.itemsize > 1:
        scale, zero_point = 2.0**-15, 0
    if odd := step.odd("another output scale than the prescribed"):
        scale *= odd.pick(256 / 255, 1.0005, 2, odd.power(-1, 1))
    if odd := step.odd("another output zero point than the prescribed"):
        zero_point += odd.integer(1, 100)
    return step.value(x.shape, x.dtype, as_stored(scale), zero_point)


def _sigmoid(operator: str, step: TfliteStep) -> Value:
    x = step.source()
    return step.add(operator, [x], _fixed_output(step, x, signed=operator == "TANH"))


def _softmax(step: TfliteStep) -> Value:
    x, odd = step.source(), step.odd("a beta other than 1", 2)
    beta = odd.pick(0.5, 2.0, 0.0, -1.0, 100.0, odd.power(-3, 3)) if odd else 1.0
    y = _fixed_output(step, x, signed=False)
    if step.odd("an int16 output", 0.5):
        y = step.value(x.shape, np.int16, 2.0**-16, -(2**15))
    return step.add("SOFTMAX", [x], y, "SoftmaxOptions", beta=beta)


def _quantize(step: TfliteStep) -> Value:
    """From a float or uint8 input, or from one scale to another."""
    if not step.earlier and step.chance(0.7):
        y = step.source()
        x = step.value(y.shape, FLOAT)
        if step.chance(0.3) and y.dtype == INT8:
            x = step.value(y.shape, UINT8, y.scale, y.zero_point + 128)
        return step.add("QUANTIZE", [x], y)
    x = step.source()
    y = step.result(x, x.shape, x.scale, x.typical * step.power(-1, 1))
    return step.add("QUANTIZE", [x], y, "QuantizeOptions")


def _dequantize(step: TfliteStep) -> Value:
    x = step.source()
    return step.add("DEQUANTIZE", [x], step.value(x.shape, FLOAT), "DequantizeOptions")


RECIPES: dict[str, Recipe[TfliteStep]] = {
    "ADD": Recipe(partial(_binary, "ADD"), 4),
    "AVERAGE_POOL_2D": Recipe(partial(_pool, "AVERAGE_POOL_2D"), 3),
    "CONV_2D": Recipe(_conv, 6),
    "DEPTHWISE_CONV_2D": Recipe(_depthwise, 4),
    "DEQUANTIZE": Recipe(_dequantize, 0.3),
    "FULLY_CONNECTED": Recipe(_dense, 5),
    "HARD_SWISH": Recipe(_hard_swish),
    "LEAKY_RELU": Recipe(_leaky_relu, 1.5),
    "LOGISTIC": Recipe(partial(_sigmoid, "LOGISTIC")),
    "MAX_POOL_2D": Recipe(partial(_pool, "MAX_POOL_2D"), 2),
    "MEAN": Recipe(partial(_reduce, "MEAN"), 3),
    "MUL": Recipe(partial(_binary, "MUL"), 2),
    "QUANTIZE": Recipe(_quantize),
    "REDUCE_MAX": Recipe(partial(_reduce, "REDUCE_MAX")),
    "REDUCE_MIN": Recipe(partial(_reduce, "REDUCE_MIN"), 0.5),
    "RELU": Recipe(partial(_clamp, "RELU", None)),
    "RELU6": Recipe(partial(_clamp, "RELU6", 6.0)),
    "RELU_N1_TO_1": Recipe(partial(_clamp, "RELU_N1_TO_1", 1.0)),
    "SOFTMAX": Recipe(_softmax, 1.5),
    "SUB": Recipe(partial(_binary, "SUB"), 1.5),
    "TANH": Recipe(partial(_sigmoid, "TANH")),
}
