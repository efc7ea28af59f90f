"""ONNX's operators on single codes or pairs, and its softmax, in QDQ form and as QOperators."""

from dataclasses import replace

import numpy as np

from zeropoint.model.tensor import code_range
from zeropoint.regress.model_files.onnx.step import FLOAT16, OnnxStep, by_name
from zeropoint.regress.model_files.steps import (
    FLOAT,
    INT8,
    Recipe,
    Value,
    as_stored,
    replaced,
)


def _binary(operator: str, step: OnnxStep) -> Value:
    a = step.source()
    b = step.operand(a)
    shape = np.broadcast_shapes(a.shape, b.shape)
    if operator.endswith("Mul"):
        y = step.result(a, shape, a.scale * b.scale, a.typical * b.typical)
    else:
        unit = max(a.scale, b.scale)
        y = step.result(a, shape, unit, (a.typical * a.scale + b.typical * b.scale) / unit)
    in_float = not operator.startswith("QLinear")
    if in_float and b.data is not None and step.odd("a float constant"):
        b = step.constant((b.data.astype(int) - b.zero_point) * b.scale, FLOAT)
    return step.either(operator, [a, b] if step.chance(0.8) else [b, a], y)


def _relu(step: OnnxStep) -> Value:
    x = step.source()
    if step.version >= 14 and x.dtype == INT8 and step.odd("a clamp of codes"):
        return step.add("Relu", [x], step.like(x))
    y = step.result(x, x.shape, x.scale, x.typical / 2, relu=True)
    return step.in_float("Relu", [x], step.pick(y, y, step.like(x)))


def _clip(step: OnnxStep) -> Value:
    on_tie = step.bound_on_tie(6.0)
    x = step.source(scale=on_tie)
    if step.version >= 12 and step.odd("a clamp of codes"):
        bounds = np.sort(step.codes([2], x.dtype))
        return step.add("Clip", [x, *(step.constant(b, x.dtype) for b in bounds)], step.like(x))
    limits: tuple[float | None, ...] = (0.0, 6.0)
    if odd := step.odd("any bounds", 3):
        limits = odd.pick((None, 1.0), (-1.0, None), (-1.0, 1.0), (1.0, -1.0), (0.3, 0.7), ())
    y = step.pick(step.result(x, x.shape, x.scale, x.typical / 2, relu=True), step.like(x))
    inputs = [None if limit is None else step.constant(limit, FLOAT) for limit in limits]
    return step.in_float("Clip", [x, *inputs], replace(y, scale=on_tie or y.scale))


def _leaky_relu(operator: str, step: OnnxStep) -> Value:
    x, alpha = step.source(), step.pick(None, 0.1, 0.2, 0.25, 0.5)
    if odd := step.odd("an alpha outside (0, 1)", 2):
        alpha = odd.pick(-0.5, -0.1, 0.0, 1.0, 1.5)
    return step.either(operator, [x], step.result(x, x.shape, x.scale, x.typical), alpha=alpha)


def _hard_swish(step: OnnxStep) -> Value:
    x = step.source()
    y = step.result(x, x.shape, x.scale, x.typical * 0.7)
    if step.version < 14 and not step.odd("an opset that lacks the operator", 2):
        return step.in_float("Relu", [x], y)
    return step.in_float("HardSwish", [x], y)


def _unit_range(step: OnnxStep, x: Value) -> Value:
    scale = step.pick(1 / 256, 1 / 255, step.power(-8.5, -8))
    if step.odd("any output range"):
        return step.result(x, x.shape, 1 / 256, 128)
    return step.value(x.shape, x.dtype, as_stored(scale), code_range(x.dtype)[0])


def _sigmoid(operator: str, step: OnnxStep) -> Value:
    x = step.source()
    return step.either(operator, [x], _unit_range(step, x))


def _tanh(step: OnnxStep) -> Value:
    x = step.source()
    return step.in_float("Tanh", [x], step.result(x, x.shape, 1 / 256, 128))


def _softmax(operator: str, step: OnnxStep) -> Value:
    x = step.source(step.pick(2, 2, None))
    axis = odd.pick(None, odd.integer(0, x.rank - 1)) if (odd := step.odd("any axis", 3)) else -1
    if operator == "QLinearSoftmax":
        return step.either(operator, [x], _unit_range(step, x), axis=axis, opset=step.version)
    if step.chance(0.3):
        return step.add(operator, [step.dequantized(x)], step.real(x.shape), axis=axis)
    return step.in_float(operator, [x], _unit_range(step, x), axis=axis)


def _quantize(step: OnnxStep) -> Value:
    """Of a float input, or from one scale to another."""
    x = step.source()
    if not step.earlier and step.chance(0.85):
        real = step.real(x.shape)
        return step.quantize(real, x)
    y = step.result(x, x.shape, x.scale, x.typical * step.power(-1, 1))
    return step.quantize(step.dequantized(x), y)


def _dequantize(step: OnnxStep) -> Value:
    x = step.source()
    if step.version >= 23 and step.odd("a float16 output_dtype", 2):
        return step.dequantized(x, step.value(x.shape, FLOAT16), output_dtype=10)
    if x.rank > 1 and step.version >= 13 and step.odd("a scale for each channel", 0.5):
        scales = x.scale * np.arange(1, x.shape[1] + 1)
        inputs = step.parameters(replace(x, scale=scales, zero_point=np.zeros(len(scales))))
        return step.add("DequantizeLinear", [x, *inputs], step.real(x.shape))
    real = step.dequantized(x)
    if step.odd("a Relu of a float output", 0.4):
        return step.add("Relu", [real], step.real(x.shape))
    return real


def _concat(operator: str, step: OnnxStep) -> Value:
    x = step.source()
    (axis, written), rescales = step.axis(x.rank, 1), step.chance(0.5)
    inputs = [x]
    for _ in range(step.pick(1, 1, 2)):
        shape = replaced(x.shape, axis, step.pick(x.shape[axis], 1, 3))
        other = step.result(x, shape, x.scale, x.typical) if rescales else step.like(x, shape)
        stored = replace(other, data=step.codes(shape, other.dtype))
        inputs.append(step.pick(other, other, stored, x))
    shape = replaced(x.shape, axis, sum(value.shape[axis] for value in inputs))
    y = step.result(x, shape, x.scale, x.typical) if rescales else step.kept(x, shape)
    if operator == "QLinearConcat":
        return step.add(operator, [*step.parameters(y), *step.coded(*inputs)], y, axis=written)
    if not rescales and step.chance(0.3):
        return step.add(operator, inputs, y, axis=written)
    return step.in_float(operator, inputs, y, axis=written)


RECIPES: dict[str, Recipe[OnnxStep]] = {
    "Clip": Recipe(_clip),
    "DequantizeLinear": Recipe(_dequantize, 0.3),
    "HardSwish": Recipe(_hard_swish, 0.7),
    "QuantizeLinear": Recipe(_quantize, 0.7),
    "Relu": Recipe(_relu),
    "Tanh": Recipe(_tanh, 0.7),
    **by_name(_binary, Add=3, QLinearAdd=1.5, Mul=2, QLinearMul=1, Sub=1),
    **by_name(_concat, Concat=1, QLinearConcat=0.7),
    **by_name(_leaky_relu, LeakyRelu=1, QLinearLeakyRelu=0.5),
    **by_name(_sigmoid, Sigmoid=0.7, QLinearSigmoid=0.5),
    **by_name(_softmax, Softmax=1, QLinearSoftmax=0.7),
}
