"""Recipes for the forms that exporters write around ONNX's quantized operators."""

from dataclasses import replace
from functools import partial

import numpy as np

from zeropoint.model.tensor import code_range
from zeropoint.regress.model_files.onnx.computing import random_weights
from zeropoint.regress.model_files.onnx.step import OnnxStep
from zeropoint.regress.model_files.steps import BOOL, FLOAT, Recipe, Value, as_stored, replaced

_FLOAT_TYPE = 1


def _product(step: OnnxStep, is_conv: bool) -> tuple[Value, Value, tuple[int, ...]]:
    """An input, weights for it, and the shape of their sums."""
    x, count = step.source(4 if is_conv else step.pick(2, 3)), step.integer(1, 8)
    if not is_conv:
        return x, random_weights(step, x, (x.shape[-1], count), 1), (*x.shape[:-1], count)
    kernel = [min(size, step.pick(1, 2, 3)) for size in x.shape[2:]]
    sizes = (size - taps + 1 for size, taps in zip(x.shape[2:], kernel, strict=True))
    return x, random_weights(step, x, (count, x.shape[1], *kernel), 0), (x.shape[0], count, *sizes)


def _integer_sums(operator: str, step: OnnxStep) -> Value:
    x, weights, shape = _product(step, operator == "ConvInteger")
    if operator == "ConvInteger" and not step.odd("a zero point for each channel"):
        weights = replace(weights, zero_point=np.ravel(weights.zero_point)[0])
    zero_points = [step.constant(each.zero_point, each.dtype) for each in (x, weights)]
    given = zero_points[: step.pick(0, 1, 2, 2, 2)]
    sums = step.add(operator, [x, weights, *given], step.value(shape, np.int32))
    return step.add("Cast", [sums], step.real(shape), to=_FLOAT_TYPE)


def _float_sums(step: OnnxStep) -> Value:
    """As PT2E leaves a last layer, or the one before a residual add."""
    x, weights, shape = _product(step, is_conv := step.chance(0.5))
    inputs = [step.dequantized(x), step.dequantized(weights)]
    operator = "Conv" if is_conv else "Gemm" if x.rank == 2 else "MatMul"
    y = step.sum_result(x, weights, shape, x.shape[1], relu=True)
    if operator != "MatMul" and step.chance(0.7):
        inputs.append(step.constant(step.arrays().normal(0, 20 * y.scale, shape[1]), FLOAT))
    real = step.add(operator, inputs, step.real(shape))
    if step.chance(0.5):
        return real
    real = step.add("Add", [real, step.dequantized(step.like(y))], step.real(shape))
    return step.quantize(step.add("Relu", [real], step.real(shape)), y)


def _clipped(step: OnnxStep, codes: Value, bits: int) -> Value:
    ends = (step.constant(end >> 8 - bits, codes.dtype) for end in code_range(codes.dtype))
    return step.add("Clip", [codes, *ends], replace(step.like(codes), axis=codes.axis))


def _narrow_codes(step: OnnxStep) -> Value:
    """QuantizeLinear, Clip and DequantizeLinear, as Brevitas writes codes of fewer bits."""
    x, weights, shape = _product(step, is_conv := step.chance(0.5))
    real = step.constant(step.arrays().normal(0, 0.1, weights.shape), FLOAT)
    weights = step.quantize(real, step.value(weights.shape, np.int8, as_stored(step.power(-7, -5))))
    weights = _clipped(step, weights, bits := step.integer(2, 7))
    y = step.result(x, shape, x.scale * weights.scale, x.typical * 2**bits)
    return _clipped(step, step.in_float("Conv" if is_conv else "MatMul", [x, weights], y), 7)


def _constants(step: OnnxStep) -> Value:
    """A position embedding that the file works out."""
    x = step.source()
    ends = [step.indices(number) for number in (0, x.shape[-1], 1)]
    places = step.add("Range", ends, step.value(x.shape[-1:], np.int64))
    if step.chance(0.5):
        table = step.constant(step.arrays().normal(0, 30 * x.scale, x.shape[-1] + 3), FLOAT)
        offsets = step.add("Gather", [table, places], step.real(places.shape))
    else:
        offsets = step.add("Cast", [places], step.real(places.shape), to=_FLOAT_TYPE)
    operator = step.pick("Identity", "Sin", "Sqrt", "Neg", "Softmax", "Sign")
    if operator != "Sqrt" or step.nodes[-1].operator == "Cast":
        axis = 0 if operator == "Softmax" else None  # before opset 13 it would be 1
        offsets = step.add(operator, [offsets], step.like(offsets), axis=axis)
    return step.in_float("Add", [x, offsets], step.result(x, x.shape, x.scale, 2 * x.typical))


def _embedding(step: OnnxStep) -> Value:
    shape, count = (step.integer(2, 40), step.integer(1, 9)), step.integer(1, 12)
    table = step.weights(shape, step.dtype, 0, per_axis=step.chance(0.2) and step.version >= 13)
    tokens = step.tokens((1, count), step.pick(np.int64, np.int32), shape[0])
    y = step.value((1, count, shape[1]), step.dtype, np.max(table.scale), np.max(table.zero_point))
    return step.in_float("Gather", [table, tokens], replace(y, scale=y.scale or 1.0))


def _top_k(step: OnnxStep) -> Value:
    x = step.source()
    axis, written = step.axis(x.rank)
    shape = replaced(x.shape, axis, step.integer(1, x.shape[axis]))
    values, indices = step.real(shape), step.value(shape, np.int64)
    inputs = [step.dequantized(x), step.indices([shape[axis]])]
    step.add("TopK", inputs, [values, indices], axis=written, largest=step.pick(None, None, 0))
    step.add("Cast", [indices], step.real(shape), to=_FLOAT_TYPE)
    return step.quantize(values, step.kept(x, shape))


def _where(step: OnnxStep) -> Value:
    x = step.source()
    a, b = step.dequantized(x), step.dequantized(step.operand(x))
    shape = np.broadcast_shapes(a.shape, b.shape)
    operator = step.pick("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
    condition = step.add(operator, [a, b], step.value(shape, BOOL))
    if step.chance(0.3):
        others = [step.add("Less", [a, step.constant(0, FLOAT)], step.value(a.shape, BOOL))]
        operator = step.pick("And", "Not", "Or")
        condition = step.add(
            operator, [condition, *others * (operator != "Not")], step.like(condition)
        )
    chosen = step.add(
        "Where", [condition, a, step.pick(b, step.constant(0.5, FLOAT))], step.real(shape)
    )
    return step.quantized(chosen) if step.chance(0.5) else chosen


RECIPES: dict[str, Recipe[OnnxStep]] = {
    "Clip of codes": Recipe(_narrow_codes, 0.5),
    "ConvInteger": Recipe(partial(_integer_sums, "ConvInteger"), 0.3, on_host=True),
    "Gather by tokens": Recipe(_embedding, 0.4, on_host=True),
    "MatMulInteger": Recipe(partial(_integer_sums, "MatMulInteger"), 0.4, on_host=True),
    "Range": Recipe(_constants, 0.4, on_host=True),
    "TopK": Recipe(_top_k, 0.4, on_host=True),
    "Where": Recipe(_where, 0.5, on_host=True),
    "unquantized sums": Recipe(_float_sums, 0.8, on_host=True),
}
