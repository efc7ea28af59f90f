"""L2 normalization of codes, in the 32-bit fixed point of TFLite's kernels."""

import numpy as np

from zeropoint.golden.fixed_point import multiply
from zeropoint.golden.rounding import Integers, saturate, shift_right_half_away
from zeropoint.model.code_operators import L2Normalize
from zeropoint.model.tensor import Array

_ONE = 1 << 28  # with 3 integer bits
_HALF_ROOT_OF_TWO = round(2**30.5)
_OUTPUT_BITS = 7  # the output's scale is 1/128


def _inverse_root(sums: Integers) -> tuple[Integers, Integers]:
    """1 / sqrt(sum) as a multiplier and a right shift, by five Newton steps from 1."""
    pairs = (np.frexp(np.maximum(sums, 2))[1] - 28) // 2  # of bits, that lie above [2^27, 2^29)
    scaled = np.maximum(sums, 2) << 2 * np.maximum(-pairs, 0) >> 2 * np.maximum(pairs, 0)
    half, estimate = shift_right_half_away(scaled >> 1, 1), np.full_like(sums, _ONE)
    for _ in range(5):
        cube = np.minimum(multiply(multiply(estimate, estimate), estimate) << 6, 2**31 - 1)
        estimate = multiply(3 * _ONE // 2, estimate) - multiply(half, cube) << 3
    shifts = 11 + pairs
    multipliers = multiply(estimate, _HALF_ROOT_OF_TWO) << np.maximum(-shifts, 0)
    return np.where(sums > 1, multipliers, 2**31 - 1), np.maximum(shifts, 0)


def l2_normalize(operator: L2Normalize, codes: Array) -> Array:
    centred, output = codes.astype(np.int64) - operator.input.zero_point, operator.output
    multipliers, shifts = _inverse_root(np.square(centred).sum(-1, keepdims=True))
    # The int8 kernel cancels its left shift against the right one. The uint8 kernel makes both.
    cancelled = np.minimum(shifts, _OUTPUT_BITS) * output.is_signed
    products = multiply(centred << _OUTPUT_BITS - cancelled, multipliers)
    steps = shift_right_half_away(products, shifts - cancelled)
    return saturate(steps + (0 if output.is_signed else 128), output.dtype)
