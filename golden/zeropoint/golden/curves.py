"""Table activations: each runtime's output for all 256 input codes."""

import math
from collections.abc import Callable

import numpy as np

from zeropoint.golden import fixed_point
from zeropoint.golden.rounding import (
    Integers,
    StepRescale,
    float32_ratio,
    multiply_by_quantized,
    quantize_multiplier,
    round_float32,
    round_half_away,
    saturate,
    shift_right_half_away,
    to_integers,
)
from zeropoint.model.match import Match
from zeropoint.model.operators import Curve, Table
from zeropoint.model.tensor import Array, centred_codes

_INPUT_INTEGER_BITS = 4


def real_steps(operator: Table, precision: type = np.float64) -> Array:
    """The function's value at each input code, in steps of the output's scale."""
    centred = centred_codes(operator.input)
    with np.errstate(all="ignore"):
        x = centred.astype(precision) * precision(operator.input.scale)
        wide = x.astype(np.float64)
        values = {
            Curve.LOGISTIC: lambda: 1 / (1 + np.exp(-wide)),
            Curve.TANH: lambda: np.tanh(wide),
            Curve.LEAKY_RELU: lambda: np.where(x < 0, x * precision(operator.slope), x),
            Curve.HARD_SWISH: lambda: x * np.clip(x * precision(1 / 6) + precision(0.5), 0, 1),
        }[operator.curve]()
        return np.asarray(values.astype(precision) / precision(operator.output.scale))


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


def _hard_swish_16(centred: Integers, operator: Table) -> Integers:
    """TFLite's, in 16-bit fixed point: x times a ramp that goes from 0 at -3 to 1 at 3."""

    def limit(values: Integers) -> Integers:
        return np.clip(values, -(2**15), 2**15 - 1)

    fine_scale, fine = operator.input.scale / 128, centred << 7
    multiplier, exponent = _multiplier_16(float32_ratio(fine_scale, operator.output.scale))
    ramp_multiplier, ramp_exponent = _multiplier_16(float32_ratio(fine_scale, 3 / 32768))
    ramp = (limit(fine << min(max(ramp_exponent - 1, 0), 31)) * ramp_multiplier + 2**14) >> 15
    ramp = limit(ramp << 1) if ramp_exponent > 0 else shift_right_half_away(ramp, -ramp_exponent)
    product = ((ramp + 2**15) >> 1) * ((fine * multiplier + 2**14) >> 15)
    truncated = np.sign(product) * (np.abs(product) >> 15)
    return shift_right_half_away(truncated << max(exponent, 0), max(-exponent, 0))


def _tflite_micro(centred: Integers, operator: Table) -> Integers:
    scale, output = operator.input.scale, operator.output
    # These two kernels have their output's scale and zero point built in.
    lowest = np.iinfo(output.dtype).min
    if operator.curve == Curve.LOGISTIC:
        return _fixed_point_curve(centred, scale, fixed_point.logistic, 8) + lowest
    if operator.curve == Curve.TANH:
        return _fixed_point_curve(centred, scale, fixed_point.tanh, 7) + lowest + 128
    if operator.curve == Curve.HARD_SWISH:
        return _hard_swish_16(centred, operator) + output.zero_point
    below, above = (
        multiply_by_quantized(centred, *quantize_multiplier(float32_ratio(slope, output.scale)))
        for slope in (scale * operator.slope, scale)
    )
    return np.where(centred < 0, below, above) + output.zero_point


def _litert(centred: Integers, operator: Table) -> Integers:
    zero_point = operator.output.zero_point
    if operator.curve == Curve.LEAKY_RELU:
        ratio = float32_ratio(operator.input.scale, operator.output.scale)
        sloped = float(np.float32(ratio * operator.slope))
        if StepRescale.accepts(ratio) and StepRescale.accepts(abs(sloped)):
            below, above = (StepRescale.of(slope)(centred, zero_point) for slope in (sloped, ratio))
            return np.where(centred < 0, below, above)
    if operator.curve in (Curve.LEAKY_RELU, Curve.HARD_SWISH):
        return _tflite_micro(centred, operator)
    return to_integers(round_half_away(real_steps(operator, np.float32) + np.float32(zero_point)))


def curve_table(operator: Table, match: Match) -> Array:
    """The output codes, in the order of `all_codes`."""
    centred = centred_codes(operator.input)
    if match == Match.TFLITE_MICRO:
        codes = _tflite_micro(centred, operator)
    elif match == Match.LITERT:
        codes = _litert(centred, operator)
    else:
        steps = real_steps(operator, np.float64 if match == Match.EXACT else np.float32)
        codes = round_float32(steps, operator.output.zero_point, match == Match.STABLEHLO)
    return saturate(codes, operator.output.dtype)
