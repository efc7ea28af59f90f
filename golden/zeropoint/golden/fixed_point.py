"""The 32-bit fixed-point functions behind TFLite Micro's softmax, logistic and tanh.

A value with k integer bits is `raw / 2**(31 - k)`. The steps and constants are those of
gemmlowp's algorithms, because every rounding on the way shows in the result.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from zeropoint.golden.rounding import Integers, shift_right_half_away

ONE = 2**31 - 1  # with no integer bits, 1.0 saturates to this


def _constant(real: float, integer_bits: int = 0) -> int:
    return round(math.ldexp(real, 31 - integer_bits))


def multiply(first: ArrayLike, second: ArrayLike) -> Integers:
    """The integer bits of the two add up."""
    product = np.asarray(first, np.int64) * np.asarray(second, np.int64)
    return np.asarray(np.minimum((product + 2**30) >> 31, ONE))


def _shift_left(values: Integers, shift: int) -> Integers:
    return np.asarray(np.clip(values << shift, -ONE - 1, ONE))


def _exp_of_small(values: Integers) -> Integers:
    """exp on [-1/4, 0), by a Taylor series around -1/8."""
    x = values + _constant(1 / 8)
    square = multiply(x, x)
    cube, fourth = multiply(square, x), multiply(square, square)
    higher = multiply(shift_right_half_away(fourth, 2) + cube, _constant(1 / 3)) + square
    centre = _constant(math.exp(-1 / 8))
    return centre + multiply(centre, x + shift_right_half_away(higher, 1))


def exp_of_negative(values: Integers, integer_bits: int) -> Integers:
    """exp(x) for x <= 0, with no integer bits in the result."""
    fraction_bits = 31 - integer_bits
    quarter = 1 << fraction_bits - 2
    small = (values & quarter - 1) - quarter
    result = _exp_of_small(_shift_left(small, integer_bits))
    rest = small - values
    for power in range(-2, min(5, integer_bits)):
        factor = _constant(math.exp(-(2.0**power)))
        result = np.where(rest >> (fraction_bits + power) & 1, multiply(result, factor), result)
    return np.where(values == 0, ONE, result)


def _two_over_one_plus(values: Integers) -> Integers:
    """2 / (1 + x) on [0, 1] by three Newton steps, with 2 integer bits in the result."""
    half_sum = (values + ONE + 1) >> 1
    estimate = _constant(48 / 17, 2) + multiply(half_sum, _constant(-32 / 17, 2))
    for _ in range(3):
        error = _constant(1, 2) - multiply(half_sum, estimate)
        estimate = estimate + _shift_left(multiply(estimate, error), 2)
    return estimate


def one_over_one_plus(values: Integers) -> Integers:
    return _shift_left(_two_over_one_plus(values), 1)


def logistic(values: Integers, integer_bits: int) -> Integers:
    of_magnitude = one_over_one_plus(exp_of_negative(-np.abs(values), integer_bits))
    return np.where(values == 0, 2**30, np.where(values > 0, of_magnitude, ONE - of_magnitude))


def tanh(values: Integers, integer_bits: int) -> Integers:
    # One more integer bit reads the same raw value as 2x.
    decay = exp_of_negative(-np.abs(values), integer_bits + 1)
    return np.sign(values) * _shift_left(_two_over_one_plus(decay) - _constant(1, 2), 2)


def inverse_square_root(value: int) -> tuple[int, int]:
    """(q, e) with 1 / sqrt(value) = q * 2**(e - 31), by five Newton steps, below 2**29."""
    if value == 1:
        return ONE, 0
    pairs = (31 - value.bit_length()) // 2 - 1
    half = shift_right_half_away(np.asarray(value << 2 * pairs >> 1), 1)
    estimate = np.asarray(_constant(1, 3))
    for _ in range(5):
        cube = _shift_left(multiply(multiply(estimate, estimate), estimate), 6)
        estimate = _shift_left(multiply(_constant(1.5, 3), estimate) - multiply(half, cube), 3)
    root, exponent = int(multiply(estimate, _constant(math.sqrt(0.5)))), pairs - 11
    return root << max(exponent, 0), min(exponent, 0)
