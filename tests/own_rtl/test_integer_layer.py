"""A layer file with a multiplier, a right shift and a rounding of its own."""

import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.graphs import random_codes
from support.own_designs import LAYER, changed, write_toml
from zeropoint import api
from zeropoint.golden.rounding import shift_right
from zeropoint.model.fixed_point import ShiftRounding

HALF = Fraction(1, 2)
ROUNDINGS = {
    "floor": math.floor,
    "toward-zero": math.trunc,
    "half-up": lambda ratio: math.floor(ratio + HALF),
    "half-away": lambda ratio: math.trunc(ratio + (HALF if ratio > 0 else -HALF)),
    "half-even": round,
}
X = random_codes((8, 4, 4, 1))
MULTIPLIERS, SHIFTS = [3, 45711], [8, 23]


def layer(**output):
    stated = {"multiplier": MULTIPLIERS, "right_shift": SHIFTS, "rounding": "half-up"} | output
    unscaled = {"scale": None}
    fields = changed(LAYER, input=unscaled, weights=unscaled, output=unscaled | stated)
    np.save("x.npy", X)
    return write_toml("layer.toml", fields)


@given(st.integers(-(2**63) + 1, 2**63 - 1), st.integers(0, 63), st.booleans())
def test_a_shift_rounds_as_fractions_do(value, shift, is_tie):
    if is_tie and shift:
        value = value >> shift << shift | 1 << shift - 1
    for name, rounded in ROUNDINGS.items():
        (got,) = shift_right(np.array([value]), shift, ShiftRounding(name))
        assert got == rounded(Fraction(value, 2**shift)), name


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_golden_follows_the_integers_and_the_core_too_or_says_why_not(cli, rounding):
    path = layer(rounding=rounding)
    (own,) = api.run_golden(api.load_model(path), X).layers
    for place, total in np.ndenumerate(own.stages.acc):
        ratio = Fraction(int(total) * MULTIPLIERS[place[-1]], 2 ** SHIFTS[place[-1]])
        assert own.stages.requant[place] == np.clip(ROUNDINGS[rounding](ratio) - 30, -128, 127)
    result = cli("sim", path, "--input", "x.npy", "--output", "y.npy")
    if rounding.startswith("half"):
        assert (result.status, np.load("y.npy").tolist()) == (0, own.stages.pool.tolist())
    else:
        result.assert_refused(rounding)


def test_vectors_hold_the_files_own_integers(cli):
    assert cli("vectors", layer(), "-o", "v").status == 0
    for name, values in (("multiplier", MULTIPLIERS), ("right_shift", SHIFTS)):
        words = [line for line in Path(f"v/{name}.hex").read_text().splitlines() if "/" not in line]
        assert [int(word, 16) for word in words] == values
    assert '"half-up"' in Path("v/manifest.json").read_text()


@pytest.mark.parametrize(
    ("output", "phrases"),
    [
        ({"scale": 1.0}, ["output.scale and output.multiplier both"]),
        ({"rounding": None}, ["output.rounding is missing"]),
        ({"right_shift": [1, 2, 3]}, ["output.right_shift has shape [3]"]),
        ({"right_shift": 64}, ["holds 64", "0 to 63"]),
        ({"multiplier": -1}, ["holds -1"]),
    ],
)
def test_integers_that_do_not_fit_are_named(cli, output, phrases):
    cli("golden", layer(**output)).assert_refused("layer.toml", *phrases)
