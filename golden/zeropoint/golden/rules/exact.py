"""`--match exact`: exact arithmetic to the nearest integer, with ties to even."""

from fractions import Fraction

import numpy as np

from zeropoint.golden.floats import softmax_in_float64
from zeropoint.golden.rounding import ExactRescale, Integers, Rescale, to_integers
from zeropoint.golden.rules import bilinear, functions, host
from zeropoint.golden.rules.conditions import has_8_bit_codes
from zeropoint.golden.rules.runtime import (
    Rule,
    Runtime,
    centred_operands,
    of_products,
    unscaled,
    without_division,
)
from zeropoint.model import operators as ops
from zeropoint.model.arithmetic import MatMul, SquaredDifference, Sum
from zeropoint.model.functions import Function
from zeropoint.model.movement import Movement
from zeropoint.model.resampling import Bilinear, TransposedConv
from zeropoint.model.tensor import Array, centred_codes


def _product_rescale(first: float, second: Array, output: float) -> Rescale:
    ratio = Fraction(first) / Fraction(output)
    return ExactRescale(tuple(ratio * Fraction(scale) for scale in second.tolist()))


def _average(operator: ops.Operator, count: int = 1) -> Rescale:
    return ExactRescale((Fraction(operator.input.scale) / Fraction(operator.output.scale) / count,))


def _add(operator: ops.Add) -> Integers:
    ratios = [Fraction(t.scale) / Fraction(operator.output.scale) for t in operator.operands]
    first, second = centred_operands(operator)
    approximate = first[:, None] * float(ratios[0]) + second * float(ratios[1])
    steps = to_integers(np.rint(approximate))
    error = 1e-9 * max(1.0, *map(float, ratios))
    for a, b in np.argwhere((np.abs(approximate % 1 - 0.5) < error) & (np.abs(approximate) < 512)):
        steps[a, b] = round(int(first[a]) * ratios[0] + int(second[b]) * ratios[1])
    return steps + operator.output.zero_point


def _squared_difference(operator: SquaredDifference) -> Integers:
    first, second = (centred_codes(each) * each.scale for each in operator.operands)  # both exact
    approximate = np.square(first[:, None] - second) / operator.output.scale
    steps = to_integers(np.rint(approximate))
    for a, b in np.argwhere((np.abs(approximate % 1 - 0.5) < 1e-9) & (approximate < 512)):
        square = (Fraction(first[a]) - Fraction(second[b])) ** 2
        steps[a, b] = round(square / Fraction(operator.output.scale))
    return steps + operator.output.zero_point


def _bound_code(operator: ops.Operator, bound: float) -> int:
    return round(Fraction(bound) / Fraction(operator.output.scale)) + operator.output.zero_point


RUNTIME = Runtime(
    product_rescale=_product_rescale,
    quantize=lambda reals, scales, _: np.rint(reals.astype(np.float64) / scales),
    bound_code=_bound_code,
    rules={
        **host.EXACT_RULES,
        ops.Add: Rule(table=_add, requires=[has_8_bit_codes]),
        ops.AveragePool: Rule(average=_average),
        ops.Conv: Rule(of_products(_product_rescale)),
        ops.Dense: Rule(of_products(_product_rescale)),
        ops.Dequantize: Rule(),
        ops.Extremum: Rule(unscaled, requires=[has_8_bit_codes]),
        ops.MaxPool: Rule(unscaled),
        ops.Mean: Rule(average=_average),
        ops.Multiply: Rule(of_products(_product_rescale), requires=[has_8_bit_codes]),
        ops.Quantize: Rule(),
        ops.Requantize: Rule(_average),  # of one value
        ops.Softmax: Rule(softmax=softmax_in_float64),
        Bilinear: bilinear.EXACT,
        TransposedConv: Rule(of_products(_product_rescale)),
        Function: Rule(unscaled, table=functions.in_float64),
        MatMul: Rule(of_products(_product_rescale)),
        SquaredDifference: Rule(unscaled, table=_squared_difference),
        Sum: Rule(average=without_division(_average)),
        Movement: Rule(unscaled),
    },
)
