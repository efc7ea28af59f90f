"""Networks of common families, quantized by their frameworks' own tools, on the RTL."""

from pathlib import Path

import pytest

from support.float_models import with_spoiled_scale
from support.oracles import run_oracle
from zeropoint import api

pytestmark = pytest.mark.long

SUPPORT = Path(__file__).parents[1] / "support"


def assert_runs_as_promised(path, match=None):
    """The RTL equals golden, and the runtime differs at most where `check` says that it can."""
    program = api.compile_model(api.load_model(path), match=match)
    assert api.simulate(program, path.with_suffix(".npy")).ok
    result = api.simulate(program, path.with_suffix(".npy"), against_runtime=True)
    assert result.runtime.cause in (None, "runtime" if program.inexact else None)
    graph = program.model.graph
    on_host = sum(operator.macs for operator in graph.host_operators)
    assert 100 * on_host < sum(operator.macs for operator in graph.core_operators)
    return program


def test_a_unet_a_detector_and_mobilenet_v3_from_pytorch(tmp_path):
    run_oracle("torch", "python", SUPPORT / "torch_networks.py", tmp_path)
    for name in ("unet", "detector", "mobilenet_v3"):
        assert_runs_as_promised(tmp_path / f"{name}.onnx")


def test_mobilenet_v2_from_keras(tmp_path):
    run_oracle("tensorflow", "python", SUPPORT / "keras_mobilenet.py", tmp_path)
    assert not assert_runs_as_promised(tmp_path / "mobilenet_v2_035.tflite").inexact


def test_a_unet_a_transformer_and_a_gru_from_keras(tmp_path):
    run_oracle("tensorflow", "python", SUPPORT / "keras_networks.py", tmp_path)
    for name in ("unet", "transformer", "gru"):
        assert_runs_as_promised(tmp_path / f"{name}.tflite", "litert")
    assert not assert_runs_as_promised(tmp_path / "gru.tflite", "tflite-micro").inexact


@pytest.fixture(scope="module")
def float_networks(tmp_path_factory):
    run_oracle(
        "torch", "python", SUPPORT / "torch_floats.py", folder := tmp_path_factory.mktemp("f")
    )
    return folder


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v3", "encoder"])
def test_a_float_network_is_quantized_as_promised_and_a_spoiled_layer_is_found(
    cli, float_networks, name
):
    floats = float_networks / f"{name}.onnx"
    given = "--input", floats.with_suffix(".npy"), "--json"
    made = cli("quantize", floats, *given, "-o", "m.onnx").json
    assert (made["ok"], made["snr_db"] > 10) == (True, True)
    in_norms = 4 * 2 * 16 * 32  # a square and a gain for each value of the four layer norms
    assert made["host_macs"] == (in_norms if name == "encoder" else 0)
    runtime = cli("golden", "m.onnx", *given, "--against-runtime").json["runtime"]
    assert runtime["cause"] in (None, None if made["exact"] else "runtime")
    products = [row["name"] for row in made["noise"] if row["op"] in ("Conv", "Gemm")]
    for layer in products[1], products[len(products) // 2]:
        Path("bad.onnx").write_bytes(with_spoiled_scale(Path("m.onnx").read_bytes(), layer, 0.02))
        assert cli("golden", "bad.onnx", *given, "--reference", floats).json["worst_layer"] == layer
