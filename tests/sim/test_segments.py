"""A program of core, host and core segments, everywhere that a program runs."""

import re
from pathlib import Path

import numpy as np
import pytest

from support.firmware import BUSY, OK
from support.graphs import attention_like, random_codes
from support.tools import documented, passing
from zeropoint import api
from zeropoint.formats.tflite.writer import write_tflite
from zeropoint.isa.registers import ERROR_MEANINGS, ErrorCode
from zeropoint.model.match import Match
from zeropoint.runtimes.oracles import run_runtime

X = random_codes((3, 12))


@pytest.fixture
def program(cli):
    """As it comes back from its file."""
    Path("model.tflite").write_bytes(write_tflite(attention_like()))
    assert cli("compile", "model.tflite", "-o", "model.zpx").status == 0
    return api.load_program("model.zpx")


@pytest.fixture
def expected(program):
    answers = run_runtime(Match.TFLITE_MICRO, program.model.source, [[x[None]] for x in X])
    outputs = np.concatenate([answer.outputs[0] for answer in answers])
    assert len(np.unique(outputs)) > 15
    return outputs


def test_both_harnesses_give_the_runtimes_bits_in_the_same_cycles(program, expected):
    assert [segment.subgraph.on_host for segment in program.segments] == [False, True, False]
    native, cocotb = (api.simulate(program, X, harness=name) for name in ("native", "cocotb"))
    for result in native, cocotb:
        assert (result.ok, result.host_ops) == (True, ["SOFTMAX"])
        np.testing.assert_array_equal(result.outputs[0], expected)
    assert native.cycles == cocotb.cycles
    assert sum(layer.cycles for layer in native.layers) < native.cycles[0]
    assert sum(layer.counts["working"] for layer in native.layers) == native.counts["working"]


def test_its_trace_passes_and_fails_against_other_inputs(program):
    api.simulate(program, X, trace="run.vcd", stalls=0.2)
    verdict = api.compare_trace("run.vcd", program, X)
    assert (verdict.ok, verdict.compared) == (True, verdict.expected)
    assert api.compare_trace("run.vcd", program, X[[0, 1, 1]]).first_mismatch.inference == 2


@pytest.mark.ci
def test_the_c_driver_runs_it_and_adds_up_the_counters(firmware, program, expected):
    run, simulated = firmware([program], ["load 0", *["infer"] * 3], X), api.simulate(program, X)
    assert (run.statuses, run.outputs) == ([OK] * 4, expected.tobytes())
    assert run.cycles[1:] == simulated.cycles
    assert run.working[1:] == [simulated.counts["working"]] * 3


@pytest.mark.ci
def test_single_polls_take_it_through_all_segments_and_an_abort_stops_it_between_two(
    firmware, program, expected
):
    polled = firmware([program], ["load 0", "start", *["wait 1"] * 400]).statuses[2:]
    end = polled.index(OK)
    assert set(polled[:end]) == {BUSY}
    # Reading the counters after each step lets the first segment end unseen.
    steps = ["load 0", "start", *["limit 100000"] * end, "abort", "wait 1000", "infer"]
    run = firmware([program], steps, X)
    assert run.statuses[-2:] == [ERROR_MEANINGS[ErrorCode.ABORTED], OK]
    assert run.outputs == expected[0].tobytes()


@pytest.mark.ci
def test_the_testbench_replays_the_host_segment(cli, program):
    cli("verilog", "-o", "out", "--config", "small", "--model", "model.tflite")
    output = passing(documented("out", "iverilog"), "out")
    assert "PASS: 20 of 20" in output
    cycles = cli("sim", "model.tflite", "--config", "small", "--json").json["cycles"]
    assert re.findall(r"(\d+) cycles", output) == [str(cycles[0])]
