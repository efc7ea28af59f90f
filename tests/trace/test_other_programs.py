"""A trace of another program is refused, and a faulty run of this one still fails."""

from dataclasses import replace

import numpy as np
import pytest

from support.core_traces import CoreTrace
from support.graphs import chain, constant, conv, make, random_codes, tensor
from zeropoint import api
from zeropoint.compiler.compile import compile_model
from zeropoint.formats.tflite.writer import write_tflite
from zeropoint.model.movement import Pad
from zeropoint.program.program import Options

X = random_codes((1, 5, 5, 4))
BIAS = 1234


def source():
    """Channels 2 to 8 of the first layer are constant, and a pad follows it."""
    weights = random_codes((12, 1, 1, 4)).clip(-127)
    weights[2:9] = 0
    bias = constant([BIAS] * 12, 0.01, dtype=np.int32)
    first = conv(tensor(X.shape), constant(weights, 0.01), 2.0, bias=bias)
    margins = ((0, 0), (1, 0), (1, 0), (0, 0))
    padded = make(Pad, first.output, tensor((1, 6, 6, 12), 2.0), margins=margins, value=0)
    weights = random_codes((4, 2, 2, 12), seed=1).clip(-127)
    weights[..., 2:8] = 0
    return write_tflite(chain(first, padded, conv(padded.output, constant(weights, 0.01), 4.0)))


@pytest.fixture(scope="module")
def programs():
    variants = {"default": Options(), "kept": Options(keep_channels=True)}
    model = api.load_model(source())
    return {name: compile_model(model, options=own) for name, own in variants.items()}


def test_the_commands_say_what_is_left_out_and_ask_for_the_program(cli, tmp_path):
    (tmp_path / "m.tflite").write_bytes(source())
    assert "6 of 12 channels left out" in cli("sim", "m.tflite", "--trace", "default.vcd").out
    assert cli("sim", "m.tflite", "--trace", "kept.vcd", "--keep-channels").status == 0
    result = cli("compare", "default.vcd", "--model", "m.tflite", "--json")
    assert result.json["dropped"] == [
        {"layer_index": 0, "constant": [2, 3, 4, 5, 6, 7], "unread": []}
    ]
    assert "layer 0 leaves out 6 of 12 channels; proved constant: 2 to 7" in result.json["notes"]
    cli("compare", "kept.vcd", "--model", "m.tflite").assert_refused("another program", ".zpx")
    assert cli("compare", "kept.vcd", "--model", "m.tflite", "--keep-channels").status == 0
    assert cli("compile", "m.tflite", "-o", "kept.zpx", "--keep-channels").status == 0
    assert cli("compare", "kept.vcd", "--model", "kept.zpx").status == 0
    assert cli("compile", "m.tflite", "-o", "default.zpx").status == 0
    assert cli("compare", "default.vcd", "--model", "default.zpx").status == 0
    cli("sim", "default.zpx", "--keep-channels").assert_refused("default.zpx", "--keep-channels")


@pytest.mark.parametrize("command", ["check", "bench"])
def test_keeping_the_channels_takes_more_cycles(cli, tmp_path, monkeypatch, command):
    monkeypatch.setattr("zeropoint.bench.profiles.vela_cycles", lambda *_: None)
    (tmp_path / "m.tflite").write_bytes(source())
    reports = [cli(command, "m.tflite", "--json", *f).json for f in ((), ("--keep-channels",))]
    fewer, more = (own.get("estimated_cycles") or own["models"][0]["cycles"] for own in reports)
    assert fewer < more


@pytest.mark.parametrize(
    ("ran", "given", "evidence"),
    [
        ("kept", "default", "with --keep-channels"),
        ("default", "kept", "without --keep-channels"),
    ],
)
def test_a_capture_without_reads_is_known_by_its_beats(programs, tmp_path, ran, given, evidence):
    trace = CoreTrace.simulated(tmp_path, programs[ran], X)
    assert trace.compare(tmp_path, programs[ran], X).ok
    with pytest.raises(api.InputError, match=evidence):
        trace.compare(tmp_path, programs[given], X)
    with pytest.raises(api.InputError, match=evidence):
        trace[trace.beats("acc")[5] :].compare(tmp_path, programs[given], X, align=True)
    faulty = trace.changed("probe_acc_data", trace.beats("acc")[-1], 1)
    with pytest.raises(api.InputError, match=evidence):
        faulty.compare(tmp_path, programs[given], X)


@pytest.mark.parametrize("beat", [0, -1])
def test_a_fault_in_a_run_of_this_program_fails(programs, tmp_path, beat):
    trace = CoreTrace.simulated(tmp_path, programs["default"], X)
    faulty = trace.changed("probe_acc_data", trace.beats("acc")[beat], 1)
    assert faulty.compare(tmp_path, programs["default"], X).first_mismatch.stage == "acc"


def test_one_damaged_word_fails_and_other_weights_are_another_program(programs, tmp_path):
    program, trace = programs["default"], tmp_path / "t.vcd"
    damaged = program.image.replace(BIAS.to_bytes(4, "little"), bytes(4), 1)
    api.simulate(replace(program, image=damaged), X, trace=trace)
    verdict = api.compare_trace(trace, program, X)
    assert not verdict.ok
    assert "not this program's" in verdict.notes[-1]
    api.simulate(
        replace(program, image=program.image[:-256] + random_codes(256).tobytes()), X, trace=trace
    )
    with pytest.raises(api.InputError, match="other weights"):
        api.compare_trace(trace, program, X)
