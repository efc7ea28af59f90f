"""TFLite's reference kernels for activation functions and softmax, in fixed point."""

import math
from collections.abc import Callable
from operator import truediv

import numpy as np

from zeropoint.golden import fixed_point, floats
from zeropoint.golden.rounding import (
    Integers,
    multiply_by_quantized,
    quantize_multiplier,
    shift_right_half_away,
)
from zeropoint.model import operators as ops
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import Function
from zeropoint.model.tensor import centred_codes, code_range, require

_INPUT_INTEGER_BITS = 4  # of a logistic's or tanh's input
Divide = Callable[[float, float], float]
_DIFFERENCE_BITS = 5  # integer bits of the softmax's scaled differences
_SUM_BITS = 12


def _fixed_point_curve(
    centred: Integers, scale: float, function: Callable[[Integers, int], Integers], output_bits: int
) -> Integers:
    fraction_bits = 31 - _INPUT_INTEGER_BITS
    multiplier, exponent = quantize_multiplier(scale * 2**fraction_bits)
    radius = math.floor((2**_INPUT_INTEGER_BITS - 1) * 2.0 ** (fraction_bits - exponent))
    inside = multiply_by_quantized(np.clip(centred, -radius, radius), multiplier, exponent)
    steps = shift_right_half_away(function(inside, _INPUT_INTEGER_BITS), 31 - output_bits)
    return np.where(centred <= -radius, -256, np.where(centred >= radius, 256, steps))


def _multiplier_16(real: float) -> tuple[int, int]:
    multiplier, exponent = quantize_multiplier(real)
    return min((multiplier + 2**15) >> 16, 2**15 - 1), exponent


def hard_swish_multipliers(operator: Function, divide: Divide = truediv) -> list[tuple[int, int]]:
    """Those to the output's scale and to the ramp's, each with its exponent."""
    fine_scale, scales = operator.input.scale / 128, (operator.output.scale, 3 / 32768)
    return [_multiplier_16(divide(fine_scale, scale)) for scale in scales]


def _hard_swish_16(centred: Integers, operator: Function, divide: Divide) -> Integers:
    """TFLite's, in 16-bit fixed point: x times a ramp that goes from 0 at -3 to 1 at 3."""

    def limit(values: Integers) -> Integers:
        return np.clip(values, -(2**15), 2**15 - 1)

    fine = centred << 7
    (multiplier, exponent), (ramp_multiplier, ramp_exponent) = hard_swish_multipliers(
        operator, divide
    )
    ramp = (limit(fine << min(max(ramp_exponent - 1, 0), 31)) * ramp_multiplier + 2**14) >> 15
    ramp = limit(ramp << 1) if ramp_exponent > 0 else shift_right_half_away(ramp, -ramp_exponent)
    product = ((ramp + 2**15) >> 1) * ((fine * multiplier + 2**14) >> 15)
    truncated = np.sign(product) * (np.abs(product) >> 15)
    return shift_right_half_away(truncated << max(exponent, 0), max(-exponent, 0))


def leaky_ratios(operator: Function) -> list[float]:
    """The multipliers below and above zero. A negative slope's sign comes after the rounding."""
    scale = operator.input.scale
    return [top / operator.output.scale for top in (scale * abs(operator.slope), scale)]


def curve(operator: Function, divide: Divide = truediv) -> Integers:
    """`divide` is how the runtime works out a hard swish's multipliers."""
    centred, scale, output = centred_codes(operator.input), operator.input.scale, operator.output
    lowest = code_range(output.dtype)[0]
    if operator.term.formula == Formula.LOGISTIC:
        return _fixed_point_curve(centred, scale, fixed_point.logistic, 8) + lowest
    if operator.term.formula == Formula.TANH:
        return _fixed_point_curve(centred, scale, fixed_point.tanh, 7) + lowest + 128
    if operator.term.formula == Formula.HARD_SWISH:
        return _hard_swish_16(centred, operator, divide) + output.zero_point
    require(operator.term.formula == Formula.LEAKY_RELU, "TFLite has no rule for its function")
    below, above = (
        multiply_by_quantized(centred, *quantize_multiplier(ratio))
        for ratio in leaky_ratios(operator)
    )
    below = -below if operator.slope < 0 else below
    return np.where(centred < 0, below, above) + output.zero_point


def softmax(operator: ops.Softmax, below_top: Integers) -> floats.SoftmaxParts:
    step, fraction_bits = operator.input.scale * operator.beta, 31 - _DIFFERENCE_BITS
    multiplier, exponent = quantize_multiplier(min(step * 2**fraction_bits, 2**31 - 1))
    radius = math.floor((2**_DIFFERENCE_BITS - 1) * 2.0 ** (fraction_bits - exponent))
    scaled = multiply_by_quantized(np.maximum(below_top, -radius), multiplier, exponent)
    powers = fixed_point.exp_of_negative(scaled, _DIFFERENCE_BITS) * (below_top >= -radius)

    total = np.minimum(shift_right_half_away(powers, _SUM_BITS).sum(-1, keepdims=True), 2**32 - 1)
    headroom = 32 - np.frexp(total)[1].astype(np.int64)
    reciprocal = fixed_point.one_over_one_plus((total << headroom) - 2**31)
    shift = _SUM_BITS - headroom + 31 - 8  # to 256ths
    steps = shift_right_half_away(fixed_point.multiply(reciprocal, powers), shift)
    return floats.SoftmaxParts("fixed", operator.output.scale, powers.astype(np.int32), steps)
