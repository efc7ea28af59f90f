"""Each known mistake, planted in the core's RTL and simulated, is found and named."""

import re
from pathlib import Path

import numpy as np
import pytest

from support.faulty_core import simulate_with_faults
from support.graphs import program_of
from support.traces import two_layers
from zeropoint import api
from zeropoint.model.layers import STAGES
from zeropoint.model.match import Match
from zeropoint.sim import demo
from zeropoint.sim.device import Timing

pytestmark = pytest.mark.ci

MISTAKES = {  # the stage that shows it first, and the hint
    "late_value": ("relu", "shifted by 1 value"),
    "late_data": ("relu", "shifted by 1 cycle: the data comes that long after"),
    "dropped": ("relu", "a dropped beat"),
    "doubled": ("relu", "a doubled beat"),
    "reversed": ("relu", "reversed byte lanes"),
    "unsigned_input": ("acc", r"signed read as \w*signed, in the input"),
    "unsigned_codes": ("acc", "signed read as unsigned, in the input: its sign bit"),
    "unsigned_relu": ("relu", r"signed read as \w*signed, in the ReLU"),
    "nchw": ("acc", "input in NCHW order"),
    "one_rounding": ("requant", "another runtime's rounding"),
    "litert": ("requant", "another runtime's rounding: that of --match litert"),
    "truncation": ("requant", "truncation"),
    "zero_point": ("acc", r"zero point \((-20|108)\) not subtracted"),
    "padding": ("acc", "padding with 0"),
    "relu_against_0": ("relu", "ReLU against 0 in place of (-30|98)"),
    "wrapping": ("requant", "wrapping in place of saturation"),
    "one_scale": ("requant", "one scale for all channels"),
}
UNSIGNED = ("zero_point", "padding", "relu_against_0", "wrapping", "truncation")
CASES = [(name, np.int8) for name in MISTAKES] + [(name, np.uint8) for name in UNSIGNED]


def job(name, dtype):
    """Two of the mistakes are not the hardware's: the host's order, and the compiler's flag."""
    program, x = two_layers(dtype)
    if name == "nchw":
        x = x.transpose(0, 3, 1, 2).reshape(x.shape)
    if name == "litert":
        program = program_of(program.model.graph, Match.LITERT)
    return "none" if name in ("nchw", "litert") else name, program, [[x]], Timing()


def digit():
    with np.load(demo.DIGITS) as digits:
        return (digits["pixels"][:1].astype(np.int16) - 128).astype(np.int8)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    cases = [*CASES, ("noise", np.int8), ("none", np.int8), ("none", np.uint8)]
    jobs = {f"{name}_{dtype.__name__}": job(name, dtype) for name, dtype in cases}
    jobs["walk"] = ("padding", api.compile_model(api.load_model(demo.MODEL)), [[digit()]], Timing())
    return folder, simulate_with_faults(folder, jobs)


def first_difference(right, wrong):
    """Cycle and stage, from the two simulations' ports and nothing else."""
    found = []
    for stage in STAGES:
        count = min(len(right[stage]), len(wrong[stage]))
        differing = (right[stage].values[:count] != wrong[stage].values[:count]).any(1)
        found += [(int(cycle), stage) for cycle in wrong[stage].cycles[:count][differing][:1]]
    return min(found)


def compare(planted, name, dtype):
    return api.compare_trace(planted[0] / f"{name}_{dtype.__name__}.vcd", *two_layers(dtype))


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_a_planted_mistake_gives_its_cycle_stage_and_hint(planted, name, dtype):
    verdict, (stage, hint), beats = compare(planted, name, dtype), MISTAKES[name], planted[1]
    found, kind = verdict.first_mismatch, dtype.__name__
    assert (found.cycle, found.stage) == first_difference(
        beats[f"none_{kind}"], beats[f"{name}_{kind}"]
    )
    assert (found.stage, found.layer_index, found.time_ns) == (stage, 0, 10 * found.cycle + 5)
    assert re.search(hint, verdict.hints[-1])
    # Where the stage holds its data between beats, a late cycle is also a late beat.
    others = [own for own in verdict.hints[:-1] if name != "late_data" or "(1 beat)" not in own]
    assert others == []


def test_no_fault_passes_and_noise_gets_no_hint(planted):
    assert compare(planted, "none", np.int8).ok
    verdict = compare(planted, "noise", np.int8)
    assert (verdict.first_mismatch.stage, verdict.hints) == ("relu", ())
    assert "channel 4" in verdict.pattern


def test_the_manuals_walk_is_what_the_command_prints(cli, planted):
    np.save("digit.npy", digit())
    result = cli("compare", planted[0] / "walk.vcd", "--model", demo.MODEL, "--input", "digit.npy")
    manual = (Path(__file__).parents[2] / "docs" / "traces.md").read_text()
    lines = [line for line in result.out.splitlines() if not line.startswith("  cycle")]
    assert [line for line in lines if line not in manual] == []
