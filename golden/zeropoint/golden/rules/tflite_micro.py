"""`--match tflite-micro`: TFLite's reference kernels, in 32-bit fixed point."""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from zeropoint.golden import fixed_point, floats, rounding
from zeropoint.golden.rounding import (
    DoubleRescale,
    Integers,
    Rescale,
    float32_ratio,
    multiply_by_quantized,
    quantize_multiplier,
    shift_right_half_away,
)
from zeropoint.golden.rules.conditions import has_8_bit_codes, softmax_gives_codes
from zeropoint.golden.rules.runtime import Context, Rule, Runtime, Terms, of_products, unscaled
from zeropoint.model import operators as ops
from zeropoint.model.movement import Movement
from zeropoint.model.tensor import Array, Tensor, centred_codes, code_range, require

_HEADROOM_BITS = 20  # by which an add shifts its operands
_INPUT_INTEGER_BITS = 4  # of a logistic's or tanh's input
_DIFFERENCE_BITS = 5  # integer bits of the softmax's scaled differences
_SUM_BITS = 12
# Outputs that are built in: the steps in 1.0, and the zero point's place among the codes.
# A softmax has the logistic's.
_BUILT_IN_OUTPUTS = {ops.Curve.LOGISTIC: (256, 0), ops.Curve.TANH: (128, 128)}


def _product_rescale(first: float, second: Array, output: float) -> Rescale:
    return DoubleRescale.of(first * second / output)


def _is_relu6(operator: ops.Operator) -> bool:
    """Whether it is the separate RELU6, which clamps its input and ignores the output's scale."""
    is_relu6 = isinstance(operator, ops.Requantize) and operator.activation == ops.RELU6
    return is_relu6 and operator.input.dtype == operator.output.dtype


def _output_coding(operator: ops.Operator) -> Tensor:
    return operator.input if _is_relu6(operator) else operator.output


def change_of_scale(operator: ops.Requantize) -> Rescale:
    source, target = operator.input.scale, operator.output.scale
    is_relu = operator.activation != ops.UNBOUNDED
    return DoubleRescale.of([float32_ratio(source, target) if is_relu else source / target])


def _requantize(operator: ops.Requantize) -> Rescale:
    return rounding.IDENTITY if _is_relu6(operator) else change_of_scale(operator)


def _keeps_coding(operator: ops.AveragePool) -> bool:
    return operator.input.is_coded_like(operator.output)


def _average_pool(operator: ops.AveragePool, count: int) -> Rescale:
    if _keeps_coding(operator):
        return rounding.ExactRescale((Fraction(1, count),), ties_away=True)
    return floats.average_in_float32(operator, count)


def _mean(operator: ops.Mean, count: int) -> Rescale:
    """The division goes into the multiplier, truncated, with as many more bits as fit."""
    multiplier, exponent = quantize_multiplier(operator.input.scale / operator.output.scale)
    more = min(count.bit_length() - 1, 32, 31 + exponent)
    return DoubleRescale(((multiplier << more) // count,), (exponent - more,))


def add(operator: ops.Add) -> Terms:
    twice_larger = 2 * max(operand.scale for operand in operator.operands)
    first, second = (
        DoubleRescale.of([each.scale / twice_larger])(centred_codes(each) << _HEADROOM_BITS, 0)
        for each in operator.operands
    )
    output_ratio = twice_larger / (2**_HEADROOM_BITS * operator.output.scale)
    return Terms(first, -second if operator.subtracts else second, DoubleRescale.of([output_ratio]))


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


def _hard_swish_16(centred: Integers, operator: ops.Table) -> Integers:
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


def curve(operator: ops.Table) -> Integers:
    centred, scale, output = centred_codes(operator.input), operator.input.scale, operator.output
    lowest = code_range(output.dtype)[0]
    if operator.curve == ops.Curve.LOGISTIC:
        return _fixed_point_curve(centred, scale, fixed_point.logistic, 8) + lowest
    if operator.curve == ops.Curve.TANH:
        return _fixed_point_curve(centred, scale, fixed_point.tanh, 7) + lowest + 128
    if operator.curve == ops.Curve.HARD_SWISH:
        return _hard_swish_16(centred, operator) + output.zero_point
    require(operator.curve == ops.Curve.LEAKY_RELU, "TFLite has no rule for its function")
    below, above = (
        multiply_by_quantized(centred, *quantize_multiplier(float32_ratio(slope, output.scale)))
        for slope in (scale * operator.slope, scale)
    )
    return np.where(centred < 0, below, above) + output.zero_point


def _softmax(operator: ops.Softmax, below_top: Integers) -> floats.SoftmaxParts:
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


def _quantize(reals: Array, scales: Array, _: Array) -> Array:
    return rounding.round_half_away(np.clip(reals / scales.astype(np.float32), -(2**33), 2**33))


def _bound_code(operator: ops.Operator, bound: float) -> int:
    output = _output_coding(operator)
    return int(rounding.round_half_away(floats.bound_steps(bound, output))) + output.zero_point


def _has_the_built_in_output(operator: ops.Softmax | ops.Table, _: Context) -> str | None:
    output = operator.output
    kind = operator.curve if isinstance(operator, ops.Table) else ops.Curve.LOGISTIC
    if output.is_float or kind not in _BUILT_IN_OUTPUTS:
        return None
    steps, place = _BUILT_IN_OUTPUTS[kind]
    zero_point = code_range(output.dtype)[0] + place
    if math.isclose(output.scale * steps, 1, rel_tol=1e-3) and output.zero_point == zero_point:
        return None
    return (
        f"has a rule for it only with an output scale of 1/{steps} "
        f"and zero point {zero_point} (another --match may have one)"
    )


RUNTIME = Runtime(
    product_rescale=_product_rescale,
    quantize=_quantize,
    bound_code=_bound_code,
    rules={
        ops.Add: Rule(terms=add, requires=[has_8_bit_codes]),
        ops.AveragePool: Rule(average=_average_pool, on_raw_codes=_keeps_coding),
        ops.Conv: Rule(of_products(_product_rescale)),
        ops.Dense: Rule(of_products(_product_rescale)),
        ops.Dequantize: Rule(),
        ops.Extremum: Rule(unscaled, requires=[has_8_bit_codes]),
        ops.Lookup: Rule(unscaled),
        ops.MaxPool: Rule(unscaled),
        ops.Mean: Rule(average=_mean),
        ops.Multiply: Rule(of_products(_product_rescale), requires=[has_8_bit_codes]),
        ops.Quantize: Rule(),
        ops.Requantize: Rule(_requantize, output_coding=_output_coding),
        ops.Softmax: Rule(
            softmax=_softmax, requires=[_has_the_built_in_output], exact_if=[softmax_gives_codes]
        ),
        ops.Table: Rule(unscaled, table=curve, requires=[_has_the_built_in_output]),
        Movement: Rule(unscaled),
    },
)
