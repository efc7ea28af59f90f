"""With --align, the beats that a stage did give show when its others were due."""

from pathlib import Path

import numpy as np
import pytest

from support.graphs import random_codes
from zeropoint import api
from zeropoint.model.layers import STAGES

MODEL = api.make_layer(
    "conv",
    input={"shape": [9, 8, 2], "scale": 0.5},
    weights={"values": random_codes((4, 3, 3, 2)), "scale": 0.01},
    output={"scale": 1.5, "zero_point": -100},
    padding="same",
    pool=True,
)
X = random_codes((2, 9, 8, 2))
VALUES = {s: v.ravel() for s, v in vars(api.run_golden(MODEL, X).layers[0].stages).items()}
# The last value of each 2x2 window. The ninth row is in none.
NEEDED = np.arange(2 * 9 * 8 * 4).reshape(2, 9, 8, 4)[:, 1:8:2, 1::2].ravel()


def timing(seed, latencies=(5, 15, 2, 6)):
    """The cycle of each beat of each stage, in a pipeline whose input pauses."""
    random = np.random.default_rng(seed)
    cycle, cycles = 60 + np.cumsum(random.choice([1, 1, 2, 7], VALUES["acc"].size)), {}
    for stage, latency in zip(STAGES, latencies, strict=True):
        cycles[stage] = cycle = (cycle[NEEDED] if stage == "pool" else cycle) + latency
    return cycles


def compare(cycles, window=slice(None), kept=None, ready=None):
    rows, titles = np.zeros((max(own[-1] for own in cycles.values()) + 150, 0), int), []
    for stage in STAGES:
        beats, columns = (kept or {}).get(stage, slice(None)), np.zeros((len(rows), 2), int)
        columns[cycles[stage][beats]] = np.c_[np.ones_like(VALUES[stage]), VALUES[stage]][beats]
        rows, titles = np.c_[rows, columns], [*titles, f"{stage}_valid", f"{stage}_data"]
    if ready is not None:
        rows, titles = np.c_[rows, np.arange(len(rows)) < ready], [*titles, "pool_ready"]
        rows[ready:, -3:-1] = 1, VALUES["pool"][kept["pool"].stop]
    np.savetxt("t.csv", rows[window], "%d", ",", header=",".join(titles), comments="")
    stages = {stage: f"{stage}_data" for stage in STAGES}
    return api.compare_stages(Path("t.csv"), MODEL, X, stages=stages, radix="signed", align=True)


@pytest.mark.parametrize("latencies", [(5, 15, 2, 6), (0, 0, 0, 0), (1, 1, 1, 300), (1, 900, 1, 1)])
def test_any_window_of_a_right_run_passes(cli, latencies):
    for seed in range(10):
        cycles, random = timing(seed, latencies), np.random.default_rng(seed)
        start, stop = random.integers(cycles["acc"][150]), random.integers(cycles["pool"][60], 3000)
        verdict = compare(cycles, slice(start, stop))
        assert verdict.ok, (seed, verdict.first_mismatch)


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("share", [0.1, 0.5, 0.97])
def test_a_stage_that_stops_while_the_others_run_on_fails(cli, stage, share):
    cycles, count = timing(1), int(share * VALUES[stage].size)
    found = compare(cycles, kept={stage: slice(count)}).first_mismatch
    assert (found.stage, found.cause.startswith("too few values")) == (stage, True)
    assert (found.expected, found.cycle) == (VALUES[stage][count], cycles[stage][count])


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_that_starts_late_fails(cli, stage):
    found = compare(timing(2), kept={stage: slice(20, None)}).first_mismatch
    assert (found.stage, found.cause.startswith("too few values")) == (stage, True)


def test_a_stage_that_its_ready_holds_back_does_not_hang(cli):
    cycles = timing(3)
    assert compare(cycles, kept={"pool": slice(30)}, ready=cycles["pool"][30]).ok


def test_a_design_that_stops_as_a_whole_gets_a_note(cli):
    cycles = timing(4)
    kept = {stage: slice(100) for stage in STAGES} | {"pool": slice((NEEDED < 100).sum())}
    verdict = compare(cycles, kept=kept)
    assert any(note.startswith("acc stops before element [0, 3, 1, 0]") for note in verdict.notes)
