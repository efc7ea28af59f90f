"""Each block's Verilog under cocotb, against golden, with stalls on both sides and with none."""

from functools import cache
from itertools import product

import numpy as np
import pytest

from support.commands import near_ties, requantized
from support.graphs import flat, random_codes, window
from support.native_blocks import run_block_natively
from zeropoint.compiler.ir.records import Scaling
from zeropoint.compiler.numerics.scaling import fit_scaling
from zeropoint.golden import tensors
from zeropoint.golden.rounding import saturate, wrap_int32
from zeropoint.golden.rules import product_rescale
from zeropoint.hw.blocks import MacMode, MacShape, MaxPool, Relu, Requantizer
from zeropoint.isa.config import BASE
from zeropoint.isa.modes import Rounding
from zeropoint.model.match import Match
from zeropoint.model.tensor import code_range
from zeropoint.regress.block_runs import run_block
from zeropoint.regress.generator.beats import positions
from zeropoint.synth.designs import Design

LANES = BASE.requant_lanes
INT32 = code_range(np.dtype(np.int32))
TYPES = (np.dtype(np.int8), np.dtype(np.uint8))
with_stalls = pytest.mark.parametrize("stalls", [(0, 0), (0.5, 0), (0, 0.7), (0.3, 0.3)], ids=str)


def field(run, name):
    return [beat[name] for beat in run.outputs]


def raw(values, dtype=np.uint8):
    return np.asarray(values).astype(dtype).reshape(-1, LANES).tolist()


def assert_one_beat_a_cycle(cycles):
    assert cycles == list(range(cycles[0], cycles[0] + len(cycles)))


def scaling_fields(scaling, zero_point, lanes):
    columns = {
        "multiplier": scaling.multipliers,
        "shift": scaling.shifts,
        "rounding": scaling.roundings,
    }
    return {
        f"scalings[{lane}].{name}": int(value)
        for lane, channel in enumerate(lanes)
        for name, value in (
            *((n, c[channel]) for n, c in columns.items()),
            ("zero_point", zero_point),
        )
    }


@cache
def mac_job(seed, shape, results, beats=None):
    """Beats of each stream, and the sums worked out with Python's integers."""
    random = np.random.default_rng(seed)
    streams = {"s_axis_windows": [], "s_axis_weights": [], "s_axis_biases": []}
    expected = []
    for _ in range(results):
        mode = (MacMode.DOT, MacMode.LANES, MacMode.MAXIMUM)[random.integers(3)]
        x_type, w_type = (TYPES[n] for n in random.integers(2, size=2))
        length = int(random.integers(1, 6))
        x = random_codes((length, shape.lanes), x_type, random).astype(int)
        w = random_codes((length, shape.columns, shape.rows), w_type, random).astype(int)
        zx, zw = (
            int(random_codes((), x_type, random)),
            random_codes(shape.lanes, w_type, random).astype(int),
        )
        if random.random() < 0.2:  # the largest products there are
            x[:], zx, w[:], zw[:] = (
                code_range(x_type)[1],
                code_range(x_type)[0],
                *code_range(w_type),
            )
        own = w.reshape(length, -1)[:, : shape.lanes] - zw
        sums = {
            MacMode.DOT: np.einsum("tc,tcr->r", x[:, : shape.columns] - zx, w - zw[: shape.rows]),
            MacMode.LANES: ((x - zx) * own).sum(0),
            MacMode.MAXIMUM: (x.max(0) - zx) * own[-1],
        }[mode].reshape(-1, shape.output_lanes)
        sums = sums[: beats or random.integers(1, len(sums) + 1)]
        biases = random.integers(*INT32, sums.shape)
        for step in range(length):
            common = {
                "zero_point": zx,
                "signed": x_type.kind == "i",
                "mode": mode.value,
                "last_beat": len(sums) - 1,
            }
            streams["s_axis_windows"].append(
                common | {"codes": flat(x[step]), "last": step == length - 1}
            )
            streams["s_axis_weights"].append(
                {"codes": flat(w[step]), "zero_points": flat(zw), "signed": w_type.kind == "i"}
            )
        streams["s_axis_biases"] += [{"biases": row} for row in biases.tolist()]
        expected += wrap_int32(sums + biases).view(np.uint32).tolist()
    return streams, expected


@with_stalls
def test_mac_subtracts_zero_points_in_every_mode_and_wraps(stalls):
    design = Design(BASE, "mac")
    streams, expected = mac_job(1, design.shape, 300)
    assert field(run_block(design, streams, *stalls), "accumulators") == expected


def test_mac_takes_one_beat_a_cycle():
    design = Design(BASE, "mac")
    streams, expected = mac_job(2, design.shape, 100, beats=1)
    run = run_block(design, streams)
    assert field(run, "accumulators") == expected
    assert_one_beat_a_cycle(run.cycles["s_axis_windows"])


@cache
def near_tie_job(match, seed, rounds):
    random = np.random.default_rng(seed)
    beats, expected = [], []
    for _ in range(rounds):
        dtype = TYPES[random.integers(2)]
        lowest, highest = code_range(dtype)
        zero_point = int(random.integers(lowest, highest + 1))
        powers = random.uniform(-12 if match == Match.EXACT else -25, 3, LANES)
        ratios = (
            (2 ** (np.round(powers) if random.random() < 0.3 else powers))
            .astype(np.float32)
            .astype(float)
        )
        rule = product_rescale(match, 1.0, ratios, 1.0)
        scaling, misses = fit_scaling(
            rule, zero_point, dtype, tuple(np.full(LANES, end) for end in INT32)
        )
        assert not misses
        ties = random.integers(lowest - 2, highest + 2, (3, 1, LANES)) - zero_point + 0.5
        near = np.rint(ties / ratios) + np.arange(-2, 3)[:, None]
        accumulators = np.clip(near.reshape(-1, LANES), *INT32).astype(np.int64)
        accumulators = np.concatenate([accumulators, [[*INT32, 0, -1]]])
        fields = scaling_fields(scaling, zero_point, range(LANES)) | {"signed": dtype.kind == "i"}
        beats += [fields | {"accumulators": row} for row in accumulators.tolist()]
        expected += raw(tensors.requantize(accumulators, rule, zero_point, dtype))
    return beats, expected


@pytest.mark.parametrize("match", list(Match))
def test_requantizer_follows_each_rule_on_near_ties_at_one_beat_a_cycle(match):
    beats, expected = near_tie_job(match, seed=3, rounds=250)
    run = run_block(Design(BASE, "requant"), {"s_axis": beats})
    assert field(run, "codes") == expected
    assert_one_beat_a_cycle(run.cycles["s_axis"])
    assert run.cycles["m_axis"][0] - run.cycles["s_axis"][0] == Requantizer.latency


@cache
def any_constants_job(count=2500):
    random = np.random.default_rng(4)
    lowest = -128 * random.integers(2, size=(count, 1))
    zero_points = lowest + random.integers(256, size=(count, LANES))
    return job_of(*near_ties(random, zero_points), zero_points, lowest)


def job_of(accumulators, scaling, zero_points, lowest):
    columns = {"multiplier": scaling.multipliers, "shift": scaling.shifts}
    columns |= {"rounding": scaling.roundings, "zero_point": zero_points}
    fields = {f"scalings[{n}].{name}": c[:, n] for name, c in columns.items() for n in range(LANES)}
    fields |= {"accumulators": accumulators, "signed": lowest[:, 0] < 0}
    rows = zip(*(column.tolist() for column in fields.values()), strict=True)
    beats = [dict(zip(fields, row, strict=True)) for row in rows]
    codes = np.clip(requantized(accumulators, scaling, zero_points), lowest, lowest + 255)
    return {"s_axis": beats}, raw(codes)


@with_stalls
def test_requantizer_is_the_formula_that_the_proof_uses_for_any_constants(stalls):
    streams, expected = any_constants_job()
    assert field(run_block(Design(BASE, "requant"), streams, *stalls), "codes") == expected


def test_requantizer_finds_the_edges_of_a_tie_when_the_zero_point_cancels_the_product():
    cases = [
        ((1 << 31) + (1 << 30 - bits) + side * 128 + nudge, 31 - bits, rest - (1 << bits))
        for bits, rest, side, nudge in product(range(7), range(-2, 3), (-1, 1), (-1, 0, 1))
    ]
    multipliers, shifts, zero_points = np.repeat(np.transpose(cases)[..., None], LANES, 2)
    ones = np.ones_like(shifts)
    scaling = Scaling(multipliers, shifts, ones * Rounding.FLOAT_ZERO_POINT_FIRST.value)
    streams, expected = job_of(ones, scaling, zero_points, -128 * ones[:, :1])
    assert field(run_block(Design(BASE, "requant"), streams), "codes") == expected


@pytest.mark.long
def test_requantizer_keeps_every_bit_of_many_near_ties_through_stalls():
    streams, expected = any_constants_job(50_000)
    run = run_block_natively(Design(BASE, "requant"), streams, 0.1, 0.4)
    assert field(run, "codes") == expected


@cache
def relu_job():
    beats, expected = [], []
    for seed in range(400):
        dtype = TYPES[seed % 2]
        codes = random_codes(LANES, dtype, seed)
        lower, upper = np.sort(random_codes((2, LANES), dtype, seed + 1000), 0)
        beats.append(
            {
                "codes": flat(codes),
                "lower": flat(lower),
                "upper": flat(upper),
                "signed": seed % 2 == 0,
            }
        )
        expected += raw(tensors.relu(codes, lower, upper))
    return {"s_axis": beats}, expected


@with_stalls
def test_relu_clamps_between_the_zero_point_and_the_upper_bound(stalls):
    streams, expected = relu_job()
    run = run_block(Design(BASE, "relu"), streams, *stalls)
    assert field(run, "codes") == expected
    if not any(stalls):
        assert_one_beat_a_cycle(run.cycles["s_axis"])
        assert run.cycles["m_axis"][0] - run.cycles["s_axis"][0] == Relu.latency


def pooled(image, padded, bypass):
    if bypass:
        return image
    if not padded and min(image.shape[1:3]) == 1:
        return image[:0]
    return tensors.max_pool(image, window(image.shape[1:3], 2, 2, padded))


@cache
def pool_job():
    random = np.random.default_rng(5)
    sizes = [
        (2, 2, 1),
        (1, 1, 1),
        (3, 3, 1),
        (2, BASE.pool_columns, 4),
        *random.integers(1, (8, 8, 5), (90, 3)),
    ]
    beats, expected = [], []
    for number, (height, width, pixel_beats) in enumerate(sizes):
        dtype, padded, bypass = TYPES[number % 2], number % 3 == 1, number % 7 == 6
        image = random_codes((1, height, width, pixel_beats * LANES), dtype, random)
        if number >= 64:  # neighbours, between which the lowest bits decide
            image = image[:, :1, :1] ^ (image & 3)
        flags = positions(height, width, pixel_beats, padded, bypass, terse=number % 5 == 4)
        beats += [
            at | {"codes": row, "signed": dtype.kind == "i"}
            for at, row in zip(flags, raw(image), strict=True)
        ]
        expected += raw(pooled(image, padded, bypass))
    return {"s_axis": beats}, expected


@with_stalls
def test_pool_takes_frames_of_any_size_one_after_another(stalls):
    streams, expected = pool_job()
    run = run_block(Design(BASE, "pool"), streams, *stalls)
    assert field(run, "codes") == expected
    if not any(stalls):
        assert_one_beat_a_cycle(run.cycles["s_axis"])
        assert run.cycles["m_axis"][0] - run.cycles["s_axis"][3] == MaxPool.latency


@cache
def convolution_job():
    int8 = TYPES[0]
    image, weights = random_codes((1, 7, 6, 2), seed=6), random_codes((2, 3, 3, 2), seed=7)
    zx, zw, zy, biases, sliding = (
        -9,
        [3, -5],
        -30,
        np.array([900, -700]),
        window((7, 6), 3, same=True),
    )
    rule = product_rescale(Match.TFLITE_MICRO, 0.5, np.array([0.003, 0.005]), 1.0)
    scaling, _ = fit_scaling(rule, zy, int8, tuple(np.full(2, end) for end in INT32))
    centred = tensors.centre(weights, np.reshape(zw, (2, 1, 1, 1)))
    sums = tensors.convolve(tensors.centre(image, zx), centred, biases, sliding)
    activated = tensors.relu(tensors.requantize(sums, rule, zy, int8), zy, 127)

    taps = list(tensors.taps(image, sliding, padding=zx))
    streams = {"s_axis_windows": [], "s_axis_weights": [], "s_axis_channels": []}
    for y, x in np.ndindex(7, 6):
        for (ky, kx), pixels in zip(np.ndindex(3, 3), taps, strict=True):
            beat = {"codes": flat(pixels[0, y, x]), "zero_point": zx, "signed": 1, "last_beat": 1}
            streams["s_axis_windows"].append(beat | {"last": (ky, kx) == (2, 2)})
            streams["s_axis_weights"].append(
                {"codes": flat(weights[:, ky, kx].T), "zero_points": zw, "signed": 1}
            )
    for number, at in enumerate(positions(7, 6, 2)):
        own = {"biases": int(biases[number % 2]), "lower": zy, "upper": 127, "signed": 1}
        streams["s_axis_channels"].append(at | own | scaling_fields(scaling, zy, [number % 2]))
    return streams, pooled(activated, False, False).view(np.uint8).reshape(-1, 1).tolist()


@with_stalls
def test_a_4_mac_pipeline_convolves_requantizes_clamps_and_pools(stalls):
    design = Design(BASE, "pipeline", macs=4)
    assert design.shape == MacShape(rows=2, columns=2, lanes=2, output_lanes=1)
    streams, expected = convolution_job()
    run = run_block(design, streams, *stalls)
    assert field(run, "codes") == expected
    if not any(stalls):
        assert_one_beat_a_cycle(run.cycles["s_axis_windows"])


@cache
def random_frames_job(shape):
    """Sums of every mode, with biases that move them next to ties. For one lane."""
    random = np.random.default_rng(6)
    streams = {"s_axis_windows": [], "s_axis_weights": [], "s_axis_channels": []}
    stages = {"acc": [], "requant": [], "relu": [], "pool": []}
    sizes = [(2, BASE.pool_columns, 2), *random.integers(1, (9, 9, 3), (400, 3)).tolist()]
    for number, (height, width, pixel_beats) in enumerate(sizes):
        dtype, padded, bypass = TYPES[number % 2], number % 3 == 1, number % 7 == 6
        own, biased = mac_job(number, shape, height * width, pixel_beats)
        sums = np.ravel(biased) - flat([beat["biases"] for beat in own["s_axis_biases"]])
        zero_points = random_codes(len(sums), dtype, random).astype(int)
        accumulators, scaling = near_ties(random, zero_points)
        lower, upper = np.sort(random_codes((2, len(sums)), dtype, random), 0)
        codes = saturate(requantized(accumulators, scaling, zero_points), dtype)
        image = tensors.relu(codes, lower, upper).reshape(1, height, width, pixel_beats)
        for name in ("s_axis_windows", "s_axis_weights"):
            streams[name] += own[name]
        for n, at in enumerate(positions(height, width, pixel_beats, padded, bypass)):
            fields = {"biases": accumulators[n] - sums[n], "lower": lower[n], "upper": upper[n]}
            fields |= scaling_fields(scaling, zero_points[n], [n]) | {"signed": dtype.kind == "i"}
            streams["s_axis_channels"].append(at | fields)
        results = (accumulators % 2**32, codes, image, pooled(image, padded, bypass))
        for stage, values in zip(stages.values(), results, strict=True):
            stage += flat(values if values is results[0] else values.view(np.uint8))
    return streams, stages


@pytest.mark.long
@with_stalls
def test_a_pipeline_shows_every_stage_of_random_frames_on_its_probe(stalls):
    design = Design(BASE, "pipeline", macs=4)
    streams, stages = random_frames_job(design.shape)
    run = run_block_natively(design, streams, *stalls)
    assert run.probes == {f"probe_{stage}_data": values for stage, values in stages.items()}
    assert flat(field(run, "codes")) == stages["pool"]


RESETS = {
    "test_mac": (Design(BASE, "mac"), lambda: mac_job(3, MacShape.of(BASE), 60)),
    "test_requant": (Design(BASE, "requant"), any_constants_job),
    "test_relu": (Design(BASE, "relu"), relu_job),
    "test_pool": (Design(BASE, "pool"), pool_job),
    "pipeline": (Design(BASE, "pipeline", macs=4), convolution_job),
}


@pytest.mark.long
@pytest.mark.parametrize(("design", "job"), RESETS.values(), ids=RESETS)
def test_a_reset_leaves_nothing_of_the_beats_inside(design, job):
    streams, expected = job()
    for cycle in range(20, 200, 9):
        run = run_block_natively(design, streams, 0.1, (0.5, 0.9)[cycle % 2], cycle, cycle)
        assert [values for beat in run.outputs for values in beat.values()] == expected, cycle


@pytest.mark.parametrize("sizes", [(3, 8, 16, 4), (8, 8, 4, 4), (8, 8, 128, 4), (8, 8, 16, 16)])
def test_an_impossible_array_is_refused_when_it_is_described(sizes):
    with pytest.raises(ValueError, match="must be"):
        MacShape(*sizes)
