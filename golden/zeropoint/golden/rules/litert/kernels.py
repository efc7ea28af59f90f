"""LiteRT's arithmetic: XNNPACK's where that takes the operator, and else the built-in kernel's."""

import math

import numpy as np

from zeropoint.golden import floats, rounding
from zeropoint.golden.rounding import DoubleRescale, Integers, Rescale, StepRescale, float32_product
from zeropoint.golden.rules.litert import delegation
from zeropoint.golden.rules.runtime import Terms, centred_operands, of_products
from zeropoint.golden.rules.tflite_micro import arithmetic, curves, functions
from zeropoint.model import operators as ops
from zeropoint.model.arithmetic import MatMul, Sum
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import Function
from zeropoint.model.tensor import all_codes, centred_codes


def weighted(operator: ops.Weighted) -> Rescale:
    taken = delegation.takes_weighted(operator)
    return of_products(float32_product if taken else arithmetic.product_rescale)(operator)


def multiply(operator: ops.Multiply) -> Rescale:
    if delegation.takes_multiply(operator):
        return of_products(float32_product)(operator)
    return DoubleRescale.of([delegation.product_ratio(operator)])


def requantize(operator: ops.Requantize) -> Rescale:
    if operator.origin.type == "CONCATENATION":
        source, inverse = operator.input, rounding.float32_ratio(1, operator.output.scale)
        ratio = rounding.float32_ratio(source.scale * inverse, 1)
        return rounding.JoiningRescale(ratio, source.zero_point)
    if delegation.takes_requantize(operator):
        return StepRescale.of(rounding.float32_ratio(operator.input.scale, operator.output.scale))
    return arithmetic.change_of_scale(operator)


def add(operator: ops.Add) -> Terms:
    """Both multipliers share a shift that gives the larger one 21 bits."""
    if not delegation.takes_add(operator):
        return arithmetic.add(operator)
    ratios = delegation.operand_ratios(operator)
    shift = 21 - math.frexp(max(ratios))[1]
    first, second = (
        centred * round(ratio * 2**shift)
        for ratio, centred in zip(ratios, centred_operands(operator), strict=True)
    )
    return Terms(first, second, StepRescale(1, shift))


def averages_raw_codes(operator: ops.AveragePool) -> bool:
    """The kernel ignores scales and zero points. Another format's pool keeps its meaning."""
    source, output = operator.input, operator.output
    is_tflite = operator.origin.type == "AVERAGE_POOL_2D" and source.dtype == output.dtype
    return is_tflite or source.is_coded_like(output)


def average_pool(operator: ops.AveragePool, count: int) -> Rescale:
    if averages_raw_codes(operator):
        return arithmetic.raw_average(count)
    return floats.average_in_float32(operator, count)


def mean(operator: ops.Mean, count: int) -> Rescale:
    source = operator.input
    return rounding.RawSumRescale(source.scale, operator.output.scale, count, source.zero_point)


def matmul(operator: MatMul) -> Rescale:
    taken = delegation.takes_matmul(operator)
    return of_products(float32_product if taken else arithmetic.product_rescale)(operator)


def function(operator: Function) -> Integers:
    """NEG negates the codes themselves, whatever their scales, and wraps."""
    if operator.origin.type == "NEG" and operator.input.is_signed:
        return np.negative(all_codes(operator.input.dtype))[None].astype(np.int64)
    return functions.function(operator)


def total(operator: Sum, count: int) -> Rescale:
    source, scale = operator.input, operator.output.scale
    return rounding.RawSumRescale(source.scale, scale, 1, count * source.zero_point)


def curve(operator: Function) -> Integers:
    if not delegation.takes_curve(operator):
        return curves.curve(operator, rounding.float32_ratio)
    centred, zero_point = centred_codes(operator.input), operator.output.zero_point
    if operator.term.formula == Formula.LEAKY_RELU:
        ratios = delegation.leaky_ratios(operator)
        below, above = (StepRescale.of(ratio)(centred, zero_point) for ratio in ratios)
        return np.where(centred < 0, below, above)
    steps = floats.curve_steps(operator, np.float32) + np.float32(zero_point)
    return rounding.to_integers(rounding.round_half_away(steps))


def softmax(operator: ops.Softmax, below_top: Integers) -> floats.SoftmaxParts:
    exponents = np.float32(operator.input.scale * operator.beta) * below_top.astype(np.float32)
    powers = np.asarray(np.exp(exponents.astype(np.float64)), np.float32)
    scale = operator.output.scale
    steps = powers * (1 / (floats.sum_in_order(powers) * np.float32(scale)))
    return floats.SoftmaxParts("reciprocal", scale, powers, rounding.round_half_away(steps))


def bound_code(operator: ops.Operator, bound: float) -> int:
    output = operator.output
    steps = floats.bound_steps(bound, output)
    if delegation.clamps(operator):
        return int(np.rint(steps + np.float32(output.zero_point)))
    return int(rounding.round_half_away(steps)) + output.zero_point
