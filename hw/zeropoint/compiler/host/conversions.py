"""Quantizing, softmax and normalization, for a CPU that has no floating point.

Each kernel works out a value in fixed point. Only where that is within its error of a tie does it
take the slow way, which gives golden's bits. So the bounds of those errors decide exactness.
"""

import math
from dataclasses import replace

import numpy as np

from zeropoint.golden import rules
from zeropoint.golden.normalization import constants_of
from zeropoint.model import operators as ops
from zeropoint.model.code_operators import Normalize
from zeropoint.model.match import Match
from zeropoint.model.tensor import CODE_TYPES, Array, Tensor, code_range, require
from zeropoint.program.host_code import Call

_SIGN_BIT = 1 << 31
_INFINITY_RANKS = 0x007F_FFFF, 0xFF80_0000
_STEP = 1 << 16  # in the kernels' fixed point
_METHODS = ("reciprocal", "dividing", "double")
_WIDEST_EXPONENTS = 600  # of powers that doubles hold


def quantize(operator: ops.Quantize, match: Match) -> Call:
    given, output = operator.input, operator.output
    require(output.dtype in CODE_TYPES, f"the C driver does not convert to {output.dtype}")
    require(output.scale, "it has no scale")
    thresholds, lowest = _thresholds(output, match), code_range(output.dtype)[0]
    of_nan = int(rules.quantize(np.array(np.nan, np.float32), output, match))
    exact = thresholds, lowest, of_nan, given, output, output.size
    with np.errstate(all="ignore"):
        ties = np.arange(lowest, lowest + 255) + 0.5 - output.zero_point
        error = np.abs(_floats(thresholds).astype(np.float64) / output.scale - ties).max()
    if not (error < 1 / 64 and output.scale > 2.0**-100):  # subnormals have no leading 1
        return Call("zp_quantize_by_search", *exact)
    slack = math.ceil(error * _STEP) + 4
    factors = np.minimum(np.rint(2.0 ** np.arange(-126, 130) / output.scale * _STEP), 2**30)
    offset = (output.zero_point - lowest) * _STEP + _STEP // 2 + slack
    by_sign = np.concatenate([factors, -factors]).astype(np.int32)
    return Call("zp_quantize", by_sign, offset, slack, *exact)


def _floats(ranks: Array) -> Array:
    bits = np.where(ranks & _SIGN_BIT, ranks ^ _SIGN_BIT, ~ranks)
    return bits.astype(np.uint32).view(np.float32)


def _thresholds(output: Tensor, match: Match) -> Array:
    """For each code but the lowest, the rank of the least float that gives it or more."""
    lowest, highest = code_range(output.dtype)
    codes = np.arange(lowest + 1, highest + 1)
    coded_as = replace(output, shape=codes.shape)
    below, above = np.full(255, _INFINITY_RANKS[0] - 1), np.full(255, _INFINITY_RANKS[1] + 1)
    while (above - below > 1).any():
        middle = (below + above) // 2
        reached = rules.quantize(_floats(middle), coded_as, match) >= codes
        unsettled = above - below > 1
        above = np.where(unsettled & reached, middle, above)
        below = np.where(unsettled & ~reached, middle, below)
    return above.astype(np.uint32)


def _flip(codes: Tensor) -> int:
    """What makes its bytes order as its codes do."""
    return 0x80 * codes.is_signed


def softmax(operator: ops.Softmax, match: Match) -> Call:
    given, output = operator.input, operator.output
    depth = output.shape[-1]
    sizes, rows = (output.size, depth), output.size // depth
    if output.is_float:
        return Call("zp_softmax_of_floats", given, float(operator.beta), output, *sizes, rows=rows)
    with np.errstate(all="ignore"):
        method, factor, powers, _ = rules.rule_of(operator, match).softmax(
            operator, -np.arange(256)
        )
        shares = powers.astype(np.float64) / powers[0]
        whole = factor if method == "dividing" else 1 / np.float64(factor)
    most = code_range(output.dtype)[1] - output.zero_point
    edges = given, _flip(given), output, output.zero_point, most, *sizes
    if method == "fixed":
        return Call("zp_softmax_fixed", powers, *edges, rows=rows)
    exact = _METHODS.index(method), powers, float(factor), *edges
    # Each addition of the runtime's, and each share of ours, is rounded.
    spread = (depth + 8) * (1 if method == "double" else 257)
    if not (0 < whole <= 2**14 and spread < 2**30 and ((shares >= 0) & (shares <= 1)).all()):
        return Call("zp_softmax_slowly", *exact, rows=rows)
    fixed = np.rint(shares * 2**31).astype(np.uint32), round(whole * _STEP), spread
    return Call("zp_softmax", *fixed, *exact, rows=rows)


def softmax_of_table(operator: ops.Softmax, codes: Tensor, reals: Array) -> Call | None:
    """For floats that depend on one code, if a double can hold the power of each."""
    in_order = reals[np.arange(256) ^ _flip(codes)]
    if operator.beta != 1 or not np.isfinite(reals).all() or (np.diff(in_order) < 0).any():
        return None
    if np.abs(reals).max() > _WIDEST_EXPONENTS / 2:
        return None
    output, depth = operator.output, operator.output.shape[-1]
    arguments = np.exp(in_order), codes, _flip(codes), output, output.size, depth
    return Call("zp_softmax_to_floats", *arguments, rows=output.size // depth)


def normalize(operator: Normalize) -> Call:
    given, output = operator.input, operator.output
    _, depth, stride = operator.rows_shape
    floor, gains, offsets = constants_of(operator)
    gains, offsets = gains.ravel(), offsets.ravel()
    # No value is more than sqrt(depth) standard deviations from the mean.
    value_bits = 29 - math.ceil(math.log2(depth) / 2)
    gain, offset = (float(np.abs(each).max()) for each in (gains, offsets))
    largest = max(gain * 2.0 ** (32 - value_bits), offset + 512)
    bits = min(16, math.floor(29 - math.log2(largest)))
    floor_bits = 62 - math.ceil(math.log2((128 * depth) ** 2 + floor))
    floor_bits -= floor_bits % 2
    # From the rounding of a row's two factors, and of its inverse root and the floor under that.
    error = gain * (130 * 2.0**-value_bits + math.sqrt(depth) * 2.0**-24)
    slack = math.ceil(error * 2.0**bits) + 4
    if min(bits, floor_bits) < 0 or slack > 2**bits // 8:  # every value takes the slow way
        bits, floor_bits, slack = 0, 0, 2**31 - 1
        fixed, fixed_floor = np.zeros((len(gains), 2)), 0
    else:
        above_lowest = offsets + output.zero_point - code_range(output.dtype)[0] + 0.5
        pairs = gains * 2.0 ** (32 - value_bits + bits), above_lowest * 2**bits + slack
        fixed, fixed_floor = np.stack(pairs, 1), round(floor * 2**floor_bits)
    fast = np.rint(fixed).astype(np.int32), bits, slack, value_bits, fixed_floor, floor_bits
    exact = np.stack([gains, offsets], 1), floor, output.zero_point, code_range(output.dtype)[0]
    sizes = output.size, depth, stride, int(operator.gains.shape[1] > 1), int(operator.by_row)
    arguments = *fast, *exact, given, _flip(given), output, *sizes
    return Call("zp_normalize", *arguments, rows=output.size // depth)
