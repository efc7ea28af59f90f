"""A model with state: stacked inputs are a sequence, everywhere, until the state is reset."""

from pathlib import Path

import numpy as np
import pytest

from support.firmware import OK
from support.graphs import random_codes
from support.streaming import streaming_model
from support.tools import documented, passing
from zeropoint import api
from zeropoint.isa.commands import Region
from zeropoint.isa.registers import ERROR_MEANINGS, ErrorCode
from zeropoint.runtimes.oracles import run_runtime

X = random_codes((100, 4))


def runtime_answers(frames):
    source = Path("streaming.tflite").read_bytes()
    answers = run_runtime("tflite-micro", source, [[x[None]] for x in frames], shows=False)
    return np.concatenate([answer.outputs[0] for answer in answers])


@pytest.fixture
def model(cli):
    np.save("x.npy", X[:5])
    return streaming_model()


@pytest.mark.parametrize("command", ["golden", "sim"])
def test_stacked_inputs_are_a_sequence_unless_the_state_is_reset(cli, model, command):
    sequence = runtime_answers(X[:5])
    apart = np.concatenate([runtime_answers([x]) for x in X[:5]])
    assert (sequence[1:] != apart[1:]).any(1).all()
    checked = ["--against-runtime"] * (command == "sim")
    for flags, expected in (([], sequence), (["--reset-state"], apart)):
        result = cli(
            command, model, "--input", "x.npy", "--output", "y.npy", "--json", *flags, *checked
        )
        assert (result.status, result.json["host_ops"]) == (0, [])
        np.testing.assert_array_equal(np.load("y.npy"), expected)


def test_check_gives_the_states_size(cli, model):
    report = cli("check", model, "--json").json
    assert (report["state_bytes"], report["macs"], report["host_macs"]) == (8, 72, 0)
    assert report["exact"]


def test_a_stored_programs_trace_passes_only_as_what_it_was(cli, model):
    cli("compile", model, "-o", "p.zpx")
    compare = ("compare", "run.vcd", "--model", "p.zpx", "--input", "x.npy")
    for own, other in (([], ["--reset-state"]), (["--reset-state"], [])):
        assert cli("sim", "p.zpx", "--input", "x.npy", "--trace", "run.vcd", *own).status == 0
        assert cli(*compare, *own).status == 0
        assert cli(*compare, *other, "--json").json["first_mismatch"]["inference"] == 1


def test_a_variable_without_an_initial_value_is_refused(cli):
    cli("sim", streaming_model(initializes=False)).assert_refused("READ_VARIABLE", '"past"')


@pytest.mark.ci
def test_the_c_driver_carries_it_for_100_steps_and_again_after_a_reset(firmware, model):
    program = api.compile_model(api.load_model(model))
    steps = ["load 0", *["infer"] * 100, "reset", *["infer"] * 100]
    steps += [f"fail {Region.INPUT.value} 4", "infer", "fail 0 0", "infer", "reset", "infer"]
    run = firmware([program], steps, [*X, *X, X[0], X[0], X[0]])
    invalid = "an inference did not end; call zp_reset_state"
    assert run.statuses == [OK] * 203 + [ERROR_MEANINGS[ErrorCode.READ_FAILED], OK, invalid, OK, OK]
    expected = runtime_answers(X)
    assert run.outputs == 2 * expected.tobytes() + expected[0].tobytes()


@pytest.mark.ci
@pytest.mark.parametrize("flags", [[], ["--reset-state"]], ids=["sequence", "reset"])
def test_the_testbench_carries_it(cli, model, flags):
    np.save("x.npy", X[:2])
    cli("verilog", "-o", "out", "--config", "small", "--model", model, "--input", "x.npy", *flags)
    assert "PASS: 28 of 28" in passing(documented("out", "iverilog"), "out")


@pytest.mark.ci
def test_a_real_wake_word_model_gives_its_runtimes_outputs(corpus):
    x, y = (np.load(corpus / f"wanted/voice_activity.{n}.npy") for n in ("input", "expected"))
    result = api.simulate(
        api.compile_model(api.load_model(corpus / "wanted/voice_activity.tflite")), x
    )
    assert (result.ok, result.host_ops) == (True, [])
    np.testing.assert_array_equal(result.outputs[0], y)
