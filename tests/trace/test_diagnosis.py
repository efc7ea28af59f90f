"""Hints are given for what they explain, and for nothing else."""

import numpy as np
import pytest

from support import traces
from support.graphs import random_codes
from support.traces import save, stream, two_layers, words_of
from zeropoint import api

TENSOR = random_codes((1, 6, 7, 8))
SEEDS = [n if n in (0, 3, 7) else pytest.param(n, marks=pytest.mark.ci) for n in range(12)]


@pytest.fixture
def verdict(tmp_path):
    def compare(got, expected=TENSOR, lanes=1, **options):
        samples = stream(words_of(got, lanes), stalls=0)
        trace = save(tmp_path / "t.csv", traces.ila(samples, 8 * got.itemsize * lanes))
        return api.compare_stream(trace, expected, **options)

    return compare


def corruptions(tensor, random):
    flat, some = tensor.ravel(), random.random(tensor.size)
    noise = random.integers(-(2**31), 2**31, flat.size).astype(flat.dtype)
    start = random.integers(flat.size)
    burst = abs(np.arange(flat.size) - start) < 6
    for where in (some == some.max(), some < 0.01, some < 0.1, some < 0.5, some < 1, burst):
        yield np.where(where, noise, flat)
        yield np.where(where, flat ^ (np.ones_like(flat) << (noise & 7)), flat)
        yield np.where(where, flat + np.where(noise & 1, 1, -1), flat).astype(flat.dtype)
    yield np.where(some < 0.02, noise, flat)[: start + 1]
    yield np.where(some < 0.3, 0, flat)
    yield random.permutation(flat)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_corruption_gets_no_hint(verdict, seed):
    program, x = two_layers((np.int8, np.uint8)[seed % 2])
    random, x = np.random.default_rng(seed), random_codes(x.shape, x.dtype, seed)
    tensor = getattr(
        api.run_golden(program.model, x).layers[0].stages,
        ("acc", "requant", "relu", "pool")[seed // 2 % 4],
    )
    failed = 0
    for got in corruptions(tensor, random):
        for known in ({}, {"program": program, "inputs": x}):
            found = verdict(got, tensor, **known)
            assert found.hints == ()
            failed += not found.ok
    assert failed > 30


FLAT, CLAMPED = TENSOR.ravel(), np.maximum(TENSOR.view(np.uint8), 128)
WIDE = TENSOR.astype(np.int32) * 300


@pytest.mark.parametrize(
    ("got", "expected", "lanes", "hint"),
    [
        (np.r_[FLAT[:3] * 0, FLAT], TENSOR, 1, "shifted by 3 values: that many come before"),
        (np.roll(FLAT, -8), TENSOR, 4, "shifted by 8 values (2 beats): the first are missing"),
        (
            np.delete(FLAT, [50, 90, 91, 200]),
            TENSOR,
            1,
            "4 dropped beats, the first before cycle 50",
        ),
        (np.delete(FLAT, 334), TENSOR, 1, "a dropped beat before cycle 334"),
        (np.repeat(FLAT, 2), TENSOR, 1, "336 doubled beats, the first at cycle 1"),
        (np.r_[FLAT, FLAT[-1]], TENSOR, 1, "a doubled beat at cycle 336"),
        (FLAT.reshape(-1, 4)[:, ::-1], TENSOR, 1, "each 4 values in the opposite order"),
        (WIDE.byteswap(), WIDE, 2, "the bytes of each value"),
        (WIDE.reshape(-1, 2)[:, ::-1].byteswap(), WIDE, 2, "the bytes of each beat"),
        (TENSOR.transpose(0, 3, 1, 2), TENSOR, 4, "NCHW order in place of NHWC"),
        (TENSOR, TENSOR.transpose(0, 3, 1, 2), 1, "NHWC order"),
        (FLAT.view(np.uint8).astype(np.int16), TENSOR, 1, "the sign is not extended"),
        (FLAT ^ -128, TENSOR, 1, "sign bit inverted"),
        (WIDE.astype(np.int16).astype(np.int32), WIDE, 1, "wrapping at 16 bits"),
        (TENSOR.view(np.uint8), CLAMPED, 1, "ReLU against 0 in place of 128"),
        (np.clip(WIDE // 300 + 20, -128, 127).astype(np.int8), TENSOR, 1, "golden +20"),
        (WIDE + np.arange(1, 9, dtype=np.int32) * 777, WIDE, 1, "zero point not subtracted"),
    ],
)
def test_a_mistake_is_named_unless_one_more_value_is_wrong(verdict, got, expected, lanes, hint):
    assert hint in " ".join(verdict(got, expected, lanes).hints)
    spoilt = got.ravel().copy()
    spoilt[120 + np.argmax(spoilt[120:].astype(np.uint8) // 64 == 2)] ^= 0x15
    assert verdict(spoilt, expected, lanes).hints == ()


def test_the_pattern_says_where_and_by_how_much(verdict):
    got = TENSOR.copy()
    got[:, 2:4, :, 1::2] ^= 0x08
    assert verdict(got).pattern == (
        "56 of 336 values differ; rows 2 to 3; every column; channels 1, 3, ... 7 (one in 2); "
        "off by -8 to +8; only in bit 3"
    )


def test_a_value_is_explained_by_its_accumulator_multiplier_and_zero_point(verdict):
    program, x = two_layers()
    stages = api.run_golden(program.model, x).layers[0].stages
    got = stages.pool.copy()
    got[0, 1, 2, 7] = -100
    found = verdict(got, stages.pool, program=program, inputs=x).first_mismatch
    assert (found.stage, found.index, found.zero_point) == ("pool", (0, 1, 2, 7), -30)
    assert found.accumulator == stages.acc[0, 2:4, 4:6, 7].max()
    assert found.multiplier == pytest.approx(0.05 * 0.05 / 0.7)
    assert found.got_real == pytest.approx(-70 * 0.7)
    assert found.expected_real == pytest.approx((found.expected + 30) * 0.7)
    with pytest.raises(api.InputError, match="is no stage of"):
        verdict(got, stages.pool, program=program, inputs=-x)
