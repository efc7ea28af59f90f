"""Real models with resizes, state, an LSTM or a decoder: their bits, host share and estimate."""

import numpy as np
import pytest

from zeropoint.sim import demo

QUICK = ["people_counter", "super_resolution", "mnist_lstm"]
SLOW = ["voice_activity", "person_shufflenet", "face_landmarks", "palm_detection", "movenet"]
ONLY_IN_LITERT = {"super_resolution", "movenet"}


def assert_check_foretells(checked, simulated, host_share=0.01):
    assert checked["exact"]
    assert checked["host_macs"] <= host_share * checked["macs"]
    assert checked["estimated_cycles"] == pytest.approx(simulated["cycles"][0], rel=0.1)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(n, marks=pytest.mark.ci if n in QUICK else pytest.mark.long)
        for n in QUICK + SLOW
    ],
)
def test_each_gives_its_runtimes_recorded_answers(cli, corpus, name):
    model = corpus / "wanted" / f"{name}.tflite"
    match = ["--match", "litert"] * (name in ONLY_IN_LITERT)
    (inputs,), (expected,) = (
        model.parent.glob(f"{name}.{end}.np?") for end in ("input", "expected")
    )
    output = f"y{expected.suffix}"
    result = cli("sim", model, "--input", inputs, "--output", output, "--json", *match)
    assert result.status == 0
    ours, theirs = np.load(output), np.load(expected)
    if expected.suffix == ".npz":
        ours, theirs = list(ours.values()), list(theirs.values())
    np.testing.assert_equal(ours, theirs)
    checked = cli("check", model, "--json", *match).json
    assert_check_foretells(checked, result.json, 0.1 if name == "mnist_lstm" else 0.01)


@pytest.mark.long
@pytest.mark.parametrize("name", ["posenet_decoder", "ssd_postprocess"])
def test_one_with_a_custom_tail_equals_its_runtime_up_to_where_check_says(cli, corpus, name):
    model = corpus / "wanted" / f"{name}.tflite"
    until = [f"--until={tensor}" for tensor in cli("check", model, "--json").json["until"]]
    result = cli("sim", model, *until, "--against-runtime", "--json")
    assert (result.status, result.json["runtime"]["cause"]) == (0, None)
    assert_check_foretells(cli("check", model, *until, "--json").json, result.json)


@pytest.mark.long
def test_the_benchmark_measures_a_model_of_the_size_asked_for(cli):
    measured = cli("bench", demo.MODEL, "--million-macs", 20, "--json").json["large_model"]
    assert 20e6 <= measured["macs"] < 30e6
    assert measured["cycles"] > measured["macs"] / 64
