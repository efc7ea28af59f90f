"""Real models, against the answers that their runtimes recorded."""

import numpy as np
import pytest

from zeropoint import api
from zeropoint.isa.config import BASE
from zeropoint.sim.device import open_device
from zeropoint.sim.simulate import simulate

pytestmark = pytest.mark.ci

MLPERF = ["kws", "resnet8", "vww", "anomaly"]
TFLITE = [*MLPERF, "digits_int8", "digits_float_io", "digits_uint8_io", "wakeword", "person_detect"]
TFLITE += ["micro_speech", "magic_wand", "presence", "mobilenet_v1_025"]
ONNX = ["digits_qdq_int8", "digits_qdq_symmetric", "digits_qop_uint8"]
# The figures of docs/performance.md.
CYCLES = {
    "tiny": {"kws": 187_008, "resnet8": 830_700, "vww": 321_634, "anomaly": 79_323},
    "base": {"kws": 56_916, "resnet8": 209_750, "vww": 104_223, "anomaly": 37_642},
    "large": {"kws": 20_285, "resnet8": 55_832, "vww": 46_662, "anomaly": 37_481},
    "base-x2": {"kws": 27_397, "resnet8": 109_222, "vww": 51_688, "anomaly": 26_813},
    "base-x4": {"kws": 14_981, "resnet8": 51_470, "vww": 35_062, "anomaly": 13_681},
    "large-x2": {"kws": 9_968, "resnet8": 34_968, "vww": 26_362, "anomaly": 26_744},
}
CYCLES_WITH_COPIES = {"mobilenet_v1_025": 313_306, "presence": 7_454_408}  # folded, on base


def files(corpus, name):
    model = corpus / "models" / f"{name}.{'onnx' if name in ONNX else 'tflite'}"
    return (
        model,
        corpus / "vectors" / f"{name}.input.npy",
        corpus / "vectors" / f"{name}.expected.npy",
    )


def assert_writes_expected(cli, corpus, name, *flags, count=None):
    model, inputs, expected = files(corpus, name)
    np.save("x.npy", np.load(inputs)[:count])
    result = cli("sim", model, "--input", "x.npy", "--output", "y.npy", "--json", *flags)
    assert (result.status, result.json["first_mismatch"]) == (0, None)
    np.testing.assert_array_equal(np.load("y.npy"), np.load(expected)[:count], strict=True)
    return result.json


@pytest.mark.parametrize("name", TFLITE + ONNX)
def test_each_model_gives_its_expected_file_and_equals_its_runtime(cli, corpus, name):
    report = assert_writes_expected(cli, corpus, name, "--against-runtime")
    assert report["exact"]
    if name in CYCLES_WITH_COPIES:
        assert report["cycles"][0] <= 1.01 * CYCLES_WITH_COPIES[name]
    estimate = cli("check", files(corpus, name)[0], "--json").json["estimated_cycles"]
    assert estimate == pytest.approx(report["cycles"][0], rel=0.05)
    assert report["runtime"]["tensors"] or name == "presence"  # TFLite Micro cannot keep its 74


@pytest.mark.parametrize("config", ["small", "large", "base-x2", "base-x4"])
@pytest.mark.parametrize(
    "name", ["kws", "resnet8", pytest.param("presence", marks=pytest.mark.long)]
)
def test_other_configs(cli, corpus, name, config):
    assert_writes_expected(cli, corpus, name, "--config", config)


@pytest.mark.long
@pytest.mark.parametrize("name", TFLITE + ONNX)
def test_each_model_gives_its_expected_file_on_base_x4(cli, corpus, name):
    assert_writes_expected(cli, corpus, name, "--config", "base-x4", count=2)


@pytest.mark.parametrize("stalls", [0, 0.3])
def test_digits_under_cocotb(cli, corpus, stalls):
    assert_writes_expected(
        cli, corpus, "digits_int8", "--harness", "cocotb", "--stalls", stalls, count=3
    )


@pytest.mark.parametrize("name", ["digits_int8", *MLPERF])
def test_match_litert_equals_the_default_interpreter(cli, corpus, name):
    model, inputs, _ = files(corpus, name)
    result = cli(
        "sim", model, "--input", inputs, "--match", "litert", "--against-runtime", "--json"
    )
    assert (result.status, result.json["runtime"]["runtime"]) == (0, "litert")


def test_the_two_tflite_runtimes_differ_on_anomaly(corpus):
    model, inputs, expected = files(corpus, "anomaly")
    (output,) = api.run_golden(api.load_model(model), inputs, match="litert").outputs
    assert (output != np.load(expected)).sum() == 1726


def test_one_core_runs_every_model_back_to_back_without_a_reset(corpus):
    with open_device(BASE) as device:
        for name in [*TFLITE, *ONNX, "kws"]:
            model, inputs, expected = files(corpus, name)
            result = simulate(
                api.compile_model(api.load_model(model)), [[np.load(inputs)[:1]]], device
            )
            assert result.first_mismatch is None, name
            np.testing.assert_array_equal(result.outputs[0], np.load(expected)[:1], name)


@pytest.mark.parametrize(("name", "counted"), CYCLES["large-x2"].items())
def test_the_estimate_stands_in_for_the_core_that_is_slowest_to_build(cli, corpus, name, counted):
    report = cli("check", files(corpus, name)[0], "--config", "large-x2", "--json").json
    assert report["estimated_cycles"] == pytest.approx(counted, rel=0.01)


@pytest.mark.parametrize(
    "config",
    [*(n for n in CYCLES if n != "large-x2"), pytest.param("large-x2", marks=pytest.mark.long)],
)
def test_no_model_has_got_slower_by_more_than_1_percent(cli, corpus, config):
    result = cli(
        "bench", *(files(corpus, name)[0] for name in MLPERF), "--config", config, "--json"
    )
    assert result.status == 0
    cycles = {model["name"]: model["cycles"] for model in result.json["models"]}
    assert all(model["limit_cycles"] <= model["cycles"] for model in result.json["models"])
    assert {
        name: cycles[name] for name, most in CYCLES[config].items() if cycles[name] > 1.01 * most
    } == {}


def test_velas_estimate_stands_beside_ours(cli, corpus):
    (kws,) = cli("bench", files(corpus, "kws")[0], "--json").json["models"]
    assert kws["vela_cycles"] == pytest.approx(136_800, rel=0.05)


@pytest.mark.long
def test_cocotb_counts_the_same_cycles_as_the_native_harness(cli, corpus):
    for name in MLPERF:
        native, cocotb = (
            assert_writes_expected(cli, corpus, name, "--harness", h, count=1)
            for h in ("native", "cocotb")
        )
        assert (native["cycles"], native["layers"]) == (cocotb["cycles"], cocotb["layers"])


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("float.tflite", "is a float model"),
        ("float.onnx", "is a float model"),
        ("vela_compiled.tflite", "another NPU"),
    ],
)
def test_refused_files_are_named_for_what_they_are(cli, corpus, tmp_path, name, phrase):
    cli("sim", corpus / "refused" / name, "--output", "y.npy").assert_refused(name, phrase)
    assert cli("check", corpus / "refused" / name).status == 2
    assert not list(tmp_path.iterdir())


def test_a_bias_with_the_wrong_axis_is_accepted_with_a_warning(cli, corpus):
    report = cli("check", files(corpus, "person_detect")[0], "--json").json
    assert report["ok"]
    assert "names axis 3" in report["warnings"][0]


# The large models of docs/performance.md on two configs: cycles, and bytes on the bus.
LARGE = {
    "large/mobilenet_v2_035_160": {"base-x2": (413_609, 651_688), "base-x4": (272_242, 798_288)},
    "large/mobilenet_v2_224": {
        "base-x2": (3_157_985, 5_620_696),
        "base-x4": (1_754_089, 5_046_272),
    },
    "wanted/face_landmarks": {"base-x2": (906_143, 1_233_000), "base-x4": (332_942, 1_586_720)},
    "wanted/movenet": {"base-x2": (2_956_458, 4_290_056), "base-x4": (1_606_695, 3_864_656)},
    "wanted/palm_detection": {
        "base-x2": (9_228_826, 14_784_624),
        "base-x4": (3_880_717, 13_568_864),
    },
}


@pytest.mark.parametrize(
    "command", ["check", pytest.param("bench", marks=pytest.mark.long)], ids=["estimate", "count"]
)
@pytest.mark.parametrize("name", LARGE)
@pytest.mark.parametrize("config", ["base-x2", "base-x4"])
def test_no_large_model_has_got_slower_or_moves_more(cli, corpus, name, config, command):
    flags = "--config", config, "--match", "litert" if "movenet" in name else "tflite-micro"
    report = cli(command, corpus / f"{name}.tflite", *flags, "--json").json
    if command == "bench":
        (own,) = report["models"]
        figures = own["cycles"], own["bytes_read"] + own["bytes_written"]
    else:
        figures = report["estimated_cycles"], report["estimated_bus_bytes"]
    assert report["ok"]
    assert figures[0] <= 1.01 * LARGE[name][config][0]
    assert figures[1] <= 1.05 * LARGE[name][config][1]
