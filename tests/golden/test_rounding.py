"""Each rounding rule against the same rule written with Python's own exact numbers."""

import math
import struct
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zeropoint.golden.rounding import quantize_multiplier
from zeropoint.golden.rules import product_rescale
from zeropoint.model.match import Match


def single(value):
    return struct.unpack("f", struct.pack("f", value))[0]


def by_hand(match, accumulator, sx, sw, sy, zero_point):
    if match == Match.EXACT:
        return round(accumulator * Fraction(sx) * Fraction(sw) / Fraction(sy)) + zero_point
    if match == Match.TFLITE_MICRO:
        fraction, exponent = math.frexp(sx * sw / sy)
        high = (
            accumulator * 2 ** max(exponent, 0) * math.floor(fraction * 2**31 + 0.5) + 2**30
        ) >> 31
        scaled = Fraction(abs(high), 2 ** max(-exponent, 0))
        return int(math.copysign(math.floor(scaled + Fraction(1, 2)), high)) + zero_point
    if match == Match.STABLEHLO:
        return round(single(single(single(accumulator) * single(sx * sw / sy)) + zero_point))
    return round(single(single(accumulator) * single(single(sx * sw) / sy))) + zero_point


scales = st.floats(2.0**-12, 1.0, width=32)


@pytest.mark.parametrize("match", list(Match))
@given(sx=scales, sw=scales, sy=st.floats(0.125, 1.0, width=32), zero_point=st.integers(-128, 255))
def test_rules_hold_on_both_sides_of_every_tenth_tie(match, sx, sw, sy, zero_point):
    ties = np.rint((np.arange(-125, 125, 10) + 0.5) * sy / (sx * sw)).astype(np.int64)
    accumulators = (ties[:, None] + np.arange(-2, 3)).ravel()
    got = product_rescale(match, sx, np.array([sw]), sy)(accumulators[:, None], zero_point)
    assert got.ravel().tolist() == [
        by_hand(match, int(a), sx, sw, sy, zero_point) for a in accumulators
    ]


@pytest.mark.parametrize(
    ("real", "expected"),
    [
        (0.5, (2**30, 0)),
        (3.0, (3 * 2**29, 2)),
        (1 - 2**-40, (2**30, 1)),
        (2**-32, (2**30, -31)),
        (2**-33, (0, 0)),
        (0.0, (0, 0)),
    ],
)
def test_multipliers_have_31_bits_and_tiny_ones_are_zero(real, expected):
    assert quantize_multiplier(real) == expected
