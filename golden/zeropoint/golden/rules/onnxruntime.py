"""`--match onnxruntime`: its CPU kernels, which compute in float32."""

import math
from dataclasses import replace

import numpy as np

from zeropoint.golden import floats, rounding
from zeropoint.golden.rounding import Integers, Rescale, float32_product, float32_ratio, to_integers
from zeropoint.golden.rules import conditions
from zeropoint.golden.rules.conditions import FLOAT32_ERROR, has_8_bit_codes
from zeropoint.golden.rules.runtime import Context, Rule, Runtime, of_products, unscaled
from zeropoint.model import operators as ops
from zeropoint.model.inexact import Deviation
from zeropoint.model.movement import Movement
from zeropoint.model.tensor import Array, all_codes, code_range


def _multiply(operator: ops.Multiply) -> Rescale:
    scales = operator.input.scale, np.array([operator.second.scale]), operator.output.scale
    return replace(float32_product(*scales), zero_point_first=True)


def _requantize(operator: ops.Requantize) -> Rescale:
    return rounding.ThroughFloat(operator.input.scale, operator.output.scale)


def _adds_floats(operator: ops.AveragePool | ops.Mean) -> bool:
    """Whether it has no integer kernel, as it has for an average of a whole image."""
    if isinstance(operator, ops.Mean):
        return operator.origin.type == "ReduceMean"
    slides = zip((operator.window.y, operator.window.x), operator.input.shape[1:3], strict=True)
    return any(slide.kernel != size or slide.before or slide.after for slide, size in slides)


def _average_pool(operator: ops.AveragePool, count: int) -> Rescale:
    rule = floats.average_in_float32(operator, count)
    return rounding.FloatSum(rule.multipliers, True) if _adds_floats(operator) else rule


def _fused_add(operator: ops.Add, swapped: bool, offset: int, fma: bool) -> Integers:
    """QLinearAdd: a*ra + (b*rb + fixed) in float32, on codes that `offset` moves to uint8."""

    def step(product: Array, addend: Array) -> Array:
        rounded = product if fma else product.astype(np.float32)
        return np.asarray((rounded + addend).astype(np.float32), np.float64)

    output = operator.output
    first, second = operator.operands[::-1] if swapped else operator.operands
    ra, rb = (np.float64(float32_ratio(operand.scale, output.scale)) for operand in (first, second))
    a, b = (all_codes(operand.dtype).astype(np.float64) + offset for operand in (first, second))
    of_second = np.float32(rb * (second.zero_point + offset))
    zeros = step(np.asarray(ra * (first.zero_point + offset)), np.asarray(of_second, np.float64))
    fixed = np.asarray(np.float32(output.zero_point + offset - zeros), np.float64)
    codes = to_integers(np.rint(step(a[:, None] * ra, step(b * rb, fixed)))) - offset
    return codes.T if swapped else codes


def _add(operator: ops.Add) -> Array:
    """The usual kernel's table, then those that another CPU or graph rewrite would give."""
    first, second, output = operator.input, operator.second, operator.output
    if operator.subtracts or not first.dtype == second.dtype == output.dtype:
        return floats.pairs_in_float32(operator)
    # With broadcasting the kernel gets the operand that holds still second.
    swaps = (True, False) if first.size == 1 < second.size else (False, True)
    fused = [
        _fused_add(operator, swapped, offset, fma)
        for swapped in swaps[: 1 + (first.shape != second.shape)]
        for offset in ((0, 128) if output.is_signed else (0,))
        for fma in (True, False)
    ]
    return np.array([*fused, floats.pairs_in_float32(operator)])


def _curve(operator: ops.Table) -> Integers:
    steps = floats.curve_steps(operator, np.float32)
    return to_integers(np.rint(steps)) + operator.output.zero_point


def _softmax(operator: ops.Softmax, below_top: Integers) -> floats.SoftmaxParts:
    """Its powers are scaled up as far as their sum allows, and 1.0 is a whole number of steps."""
    step = operator.input.scale * operator.beta
    room = np.finfo(np.float32).max / np.float32(operator.input.shape[-1])
    lift = float(np.float32(math.log(room))) - 5
    powers = np.asarray(np.exp((below_top + lift / step) * step), np.float32)
    one = float(np.floor(1 / np.float32(operator.output.scale)))
    steps = np.rint(powers.astype(np.float64) * one / floats.sum_in_order(powers))
    return floats.SoftmaxParts("dividing", one, powers, steps)


def _bound_code(operator: ops.Operator, bound: float) -> int:
    return int(np.rint(floats.bound_steps(bound, operator.output))) + operator.output.zero_point


def _has_no_activation_in_qdq_form(operator: ops.Weighted, _: Context) -> Deviation | None:
    output = operator.output
    if operator.origin.type not in ("Conv", "Gemm", "MatMul"):
        return None
    if RUNTIME.activation_range(operator) == code_range(output.dtype):
        return None
    lowest, highest = operator.reach()
    size = (highest - lowest + np.abs(operator.biases())) * operator.weights.codes.scales
    additions = operator.weights.size // operator.channels + 4
    error = additions * FLOAT32_ERROR * size.max() * operator.input.scale / output.scale
    cause = "because with an activation before its QuantizeLinear the runtime sums in float32"
    return Deviation(cause, 1 + int(error))


def _is_no_second_quantization(operator: ops.Requantize, context: Context) -> Deviation | None:
    """One that is fused into a layer keeps its codes, so that merging it changes nothing."""
    fused = (layer.relu for layer in context.model.graph.layers)
    if operator.origin.type != "QuantizeLinear" or operator in fused:
        return None
    return Deviation("because the runtime may merge two quantizations in a row into one", None)


def _average_avoids_ties(operator: ops.AveragePool | ops.Mean, _: Context) -> Deviation | None:
    if not _adds_floats(operator):
        return None
    if isinstance(operator, ops.Mean):
        counts = [operator.count]
    else:
        counts = np.unique(np.outer(*map(np.unique, operator.divisors()))).tolist()
    ratio, ties = operator.input.scale / operator.output.scale, np.arange(-256, 256) + 0.5
    for count in reversed(counts):  # the longest sum has the largest error
        error = (count + 4) * FLOAT32_ERROR * 256 * max(ratio, 1)
        nearest_sums = np.clip(np.rint(ties * count / ratio), -255 * count, 255 * count)
        if (np.abs(nearest_sums * ratio / count - ties) < error).any():
            cause = "because the runtime adds in float32, whose rounding decides averages on a tie"
            return Deviation(cause, 1 + int(error))
    return None


RUNTIME: Runtime = Runtime(
    product_rescale=float32_product,
    quantize=lambda reals, scales, _: np.rint(reals / scales.astype(np.float32)),
    bound_code=_bound_code,
    rules={
        ops.Add: Rule(table=_add, requires=[has_8_bit_codes]),
        ops.AveragePool: Rule(average=_average_pool, exact_if=[_average_avoids_ties]),
        ops.Conv: Rule(of_products(float32_product), exact_if=[_has_no_activation_in_qdq_form]),
        ops.Dense: Rule(of_products(float32_product), exact_if=[_has_no_activation_in_qdq_form]),
        ops.Dequantize: Rule(),
        ops.Extremum: Rule(unscaled, requires=[has_8_bit_codes]),
        ops.Lookup: Rule(unscaled),
        ops.MaxPool: Rule(unscaled),
        ops.Mean: Rule(average=floats.average_in_float32, exact_if=[_average_avoids_ties]),
        ops.Multiply: Rule(_multiply, requires=[has_8_bit_codes]),
        ops.Quantize: Rule(),
        ops.Requantize: Rule(_requantize, exact_if=[_is_no_second_quantization]),
        ops.Softmax: Rule(softmax=_softmax, exact_if=[conditions.softmax_gives_codes]),
        ops.Table: Rule(unscaled, table=_curve, exact_if=[conditions.curve_avoids_ties]),
        Movement: Rule(unscaled),
    },
)
