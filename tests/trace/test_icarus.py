"""Traces that Icarus wrote: of our core and blocks, and of another design with planted mistakes."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.traces import two_layers
from zeropoint import api
from zeropoint.golden.rounding import quantize_multiplier

pytestmark = pytest.mark.ci

PROGRAM, INPUT = two_layers()
EXPECTED = api.run_golden(PROGRAM.model, INPUT).layers[0].stages.relu
HINTS = {  # with the model; then without it, if that differs
    "late_value": ["shifted by 1 value"],
    "late_data": ["shifted by 1 cycle"],
    "dropped": ["a dropped beat"],
    "doubled": ["a doubled beat"],
    "reversed": ["reversed byte lanes"],
    "nchw": ["NCHW order"],
    "unsigned": ["signed read as unsigned", None],
    "one_rounding": ["another runtime's rounding", None],
    "truncation": ["truncation"],
    "zero_point": ["zero point (-20) not subtracted", "zero point not subtracted"],
    "padding": ["padding with 0"],
    "relu_against_0": ["ReLU against 0 in place of -30"],
    "wrapping": ["wrapping in place of saturation"],
    "one_scale": ["one scale for all channels"],
    "noise": [None],
}


def run(*command, folder="."):
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def design(tmp_path_factory):
    folder, conv = tmp_path_factory.mktemp("design"), PROGRAM.model.graph.operators[0]
    ratios = conv.input.scale * conv.weights.codes.scales / conv.output.scale
    multipliers, exponents = np.int32([quantize_multiplier(ratio) for ratio in ratios]).T
    memories = {"x": INPUT, "w": conv.weights.data, "bias": conv.bias.data}
    for name, values in (memories | {"multiplier": multipliers, "shift": -exponents}).items():
        np.savetxt(folder / f"{name}.hex", values.ravel().view(f"u{values.itemsize}"), "%x")
    run("iverilog", "-g2012", "-o", "tb.vvp", Path(__file__).with_name("conv_tb.v"), folder=folder)

    def simulate(fault, *flags, trace="t.vcd"):
        """The trace, and the cycle and the codes of each beat as the testbench printed them."""
        flags += ("-fst",) * trace.endswith("fst")
        log = run("vvp", "tb.vvp", f"+fault={fault}", f"+trace={trace}", *flags, folder=folder)
        (folder / "t.log").write_text(log)
        beats = re.findall(r"cycle=(\d+) valid=1 ready=1 data=(\w+)", log)
        codes = np.uint16([int(word, 16) for _, word in beats]).view(np.int8).reshape(-1, 2)
        return folder / trace, [int(cycle) for cycle, _ in beats], codes

    return simulate


@pytest.mark.parametrize("name", ["t.vcd", "t.fst", "t.log", "results.hex"])
def test_each_trace_of_a_run_passes_or_has_its_first_wrong_beat_found(design, name):
    data = "res_data" if name.endswith(("vcd", "fst")) else None
    waveform = name if name.endswith("fst") else "t.vcd"
    trace = design("none", "+stalls", trace=waveform)[0].with_name(name)
    verdict = api.compare_stream(trace, EXPECTED, data=data, radix="hex")
    assert (verdict.ok, verdict.compared) == (True, 512)
    _, cycles, codes = design("noise", "+stalls", trace=waveform)
    beat = (codes != EXPECTED.reshape(-1, 2)).any(1).argmax()
    found = api.compare_stream(trace, EXPECTED, data=data, radix="hex").first_mismatch
    assert found.cycle == (beat if name == "results.hex" else cycles[beat])


@pytest.mark.parametrize("with_model", [True, False])
@pytest.mark.parametrize("fault", HINTS)
def test_a_planted_mistake_gives_its_cycle_and_hint(design, fault, with_model):
    trace, cycles, codes = design(fault, *["+stalls"] * (fault != "late_data"))
    known = {"program": PROGRAM, "inputs": INPUT} if with_model else {}
    verdict = api.compare_stream(trace, EXPECTED, data="res_data", **known)
    count = min(len(codes), 256)
    beat = (codes[:count] != EXPECTED.reshape(-1, 2)[:count]).any(1).argmax()
    found, hint = verdict.first_mismatch, HINTS[fault][0 if with_model else -1]
    assert (found.cycle, found.time_ns) == (cycles[beat], 5 * cycles[beat] + 2.5)
    assert found.stage == ("relu" if with_model else None)
    if hint:
        assert hint in verdict.hints[0]
    else:
        assert verdict.hints == ()


@pytest.mark.parametrize(
    ("fault", "words"),
    [("restless", "changed while stalled"), ("gives_up", "dropped while stalled")],
)
def test_a_broken_stream_rule_is_found_at_its_cycle(design, fault, words):
    trace = design(fault, "+stalls")[0]
    log = trace.with_name("t.log").read_text()
    third = re.search(r"(?:valid=1 ready=0 .*\n.*?){2}cycle=(\d+)", log)
    found = api.compare_stream(trace, EXPECTED, data="res_data").first_mismatch
    assert (words in found.cause, found.cycle) == (True, int(third[1]))


def test_no_cut_of_an_fst_passes(design, cli):
    content = design("none", trace="t.fst")[0].read_bytes()
    np.save("y.npy", EXPECTED)
    for end in [*range(1, len(content), 37), len(content) - 1]:
        Path("cut.fst").write_bytes(content[:end])
        result = cli("compare", "cut.fst", "--expected", "y.npy", "--data", "res_data")
        assert (result.status in (1, 2), "cut off" in result.out + result.err) == (True, True), end


def traced(trace, *flags):
    run(
        "iverilog",
        "-g2012",
        "-o",
        "tb.vvp",
        *sorted(Path("out").absolute().glob("*.v")),
        folder="out",
    )
    assert "PASS" in run("vvp", "tb.vvp", f"+trace={trace}", *flags, folder="out")
    return Path("out", trace)


@pytest.mark.parametrize("trace", [("t.vcd",), ("t.fst", "-fst")], ids=["vcd", "fst"])
def test_the_core_in_its_plain_verilog_testbench_passes(cli, trace):
    api.export_verilog("out", program=PROGRAM, inputs=INPUT)
    verdict = api.compare_trace(traced(*trace), PROGRAM, INPUT)
    assert (verdict.ok, verdict.compared, verdict.expected) == (True, 1712, 1712)
    found = api.compare_trace(Path("out", trace[0]), PROGRAM, -INPUT).first_mismatch
    assert (found.layer_index, found.stage) == (0, "acc")


@pytest.mark.parametrize(
    ("block", "stage"), [("mac", "acc"), ("requant", "requant"), ("pipeline", "pool")]
)
def test_a_block_alone_passes_against_its_stage(cli, block, stage):
    api.export_verilog("out", block=block, program=PROGRAM, inputs=INPUT)
    expected = getattr(api.run_golden(PROGRAM.model, INPUT).layers[0].stages, stage)
    verdict = api.compare_stream(traced("t.vcd"), expected)
    assert (verdict.first_mismatch, verdict.compared) == (None, expected.size)
