"""TFLite's reference kernels that rescale: products, sums, averages and changes of scale."""

from fractions import Fraction

import numpy as np

from zeropoint.golden import floats, rounding
from zeropoint.golden.rounding import (
    DoubleRescale,
    Rescale,
    quantize_multiplier,
)
from zeropoint.golden.rules.runtime import Terms
from zeropoint.model import operators as ops
from zeropoint.model.arithmetic import SquaredDifference
from zeropoint.model.tensor import Array, Tensor, centred_codes

HEADROOM_BITS = 20  # by which an add shifts its operands
_DIFFERENCE_BITS = 7  # and a squared difference
_POOL_SCALE_SLACK = 1e-6


def product_rescale(first: float, second: Array, output: float) -> Rescale:
    return DoubleRescale.of(first * second / output)


def _is_relu6(operator: ops.Operator) -> bool:
    """Whether it is the separate RELU6, which clamps its input and ignores the output's scale."""
    is_relu6 = isinstance(operator, ops.Requantize) and operator.activation == ops.RELU6
    return is_relu6 and operator.input.dtype == operator.output.dtype


def output_coding(operator: ops.Operator) -> Tensor:
    return operator.input if _is_relu6(operator) else operator.output


def change_of_scale(operator: ops.Requantize) -> Rescale:
    return DoubleRescale.of([operator.input.scale / operator.output.scale])


def requantize(operator: ops.Requantize) -> Rescale:
    return rounding.IDENTITY if _is_relu6(operator) else change_of_scale(operator)


def keeps_coding(operator: ops.AveragePool) -> bool:
    """Whether its input and output are alike, as far as TFLite Micro checks that."""
    source, output = operator.input, operator.output
    is_alike = (source.dtype, source.zero_point) == (output.dtype, output.zero_point)
    slack = _POOL_SCALE_SLACK if operator.origin.type == "AVERAGE_POOL_2D" else 0
    return source.is_coded_like(output) or (
        is_alike and 0 < abs(source.scale - output.scale) <= slack
    )


def raw_average(count: int) -> Rescale:
    return rounding.ExactRescale((Fraction(1, count),), ties_away=True)


def average_pool(operator: ops.AveragePool, count: int) -> Rescale:
    if keeps_coding(operator):
        return raw_average(count)
    return floats.average_in_float32(operator, count)


def mean(operator: ops.Mean, count: int) -> Rescale:
    """The division goes into the multiplier, truncated, with as many more bits as fit."""
    multiplier, exponent = quantize_multiplier(operator.input.scale / operator.output.scale)
    more = min(count.bit_length() - 1, 32, 31 + exponent)
    return DoubleRescale(((multiplier << more) // count,), (exponent - more,))


def total(operator: ops.Mean, _: int) -> Rescale:
    """ADD_N gives its terms the headroom of an add, less the bit by which it halves them."""
    if operator.origin.type != "ADD_N":
        return mean(operator, 1)
    bits = HEADROOM_BITS - 1
    ratio = operator.input.scale / (2**bits * operator.output.scale)
    return rounding.RaisedRescale(DoubleRescale.of([ratio]), bits)


def add(operator: ops.Add) -> Terms:
    twice_larger = 2 * max(operand.scale for operand in operator.operands)
    first, second = (
        DoubleRescale.of([each.scale / twice_larger])(centred_codes(each) << HEADROOM_BITS, 0)
        for each in operator.operands
    )
    output_ratio = twice_larger / (2**HEADROOM_BITS * operator.output.scale)
    return Terms(first, -second if operator.subtracts else second, DoubleRescale.of([output_ratio]))


def difference(operator: SquaredDifference) -> Terms:
    twice_larger = 2 * max(operand.scale for operand in operator.operands)
    first, second = (
        DoubleRescale.of([each.scale / twice_larger])(centred_codes(each) << _DIFFERENCE_BITS, 0)
        for each in operator.operands
    )
    ratio = twice_larger**2 / (4**_DIFFERENCE_BITS * operator.output.scale)
    return Terms(first, -second, DoubleRescale.of([ratio]))


def squared_difference(operator: SquaredDifference) -> Array:
    first, second, rescale = difference(operator)
    return rescale(np.square(first[:, None] + second), operator.output.zero_point)


def quantize(reals: Array, scales: Array, _: Array) -> Array:
    return rounding.round_half_away(np.clip(reals / scales.astype(np.float32), -(2**33), 2**33))


def bound_code(operator: ops.Operator, bound: float) -> int:
    output = output_coding(operator)
    return int(rounding.round_half_away(floats.bound_steps(bound, output))) + output.zero_point
