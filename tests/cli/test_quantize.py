"""From a float model to an int8 one, and its accuracy."""

import re
import shlex
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from support import float_models
from support.float_models import pictures, scores, with_spoiled_scale, write_float_model
from zeropoint import api

FORMATS = ["onnx", pytest.param("tflite", marks=pytest.mark.ci)]  # its quantizer is an extra
PAGE = Path(__file__).parents[2] / "docs" / "quantizing.md"


@pytest.fixture
def data(cli):
    np.save("calibration.npy", pictures(301))
    np.save("test.npy", test := pictures(60, seed=2))
    np.save("labels.npy", scores(test).argmax(1))


def quantize(cli, kind, *flags, inputs="calibration.npy"):
    floats = write_float_model(Path(f"float.{kind}"))
    return cli("quantize", floats, "--input", inputs, "-o", f"model.{kind}", *flags)


@pytest.fixture
def golden(cli, data):
    assert quantize(cli, "onnx").status == 0
    return lambda *flags: cli("golden", "model.onnx", "--input", "test.npy", *flags)


@pytest.mark.parametrize("kind", FORMATS)
def test_the_result_keeps_its_accuracy_and_runs_exactly_and_wholly_on_the_core(cli, data, kind):
    made = quantize(cli, kind, "--json").json
    assert (made["ok"], made["exact"], len(made["host_ops"])) == (True, True, 2)
    assert made["agreement"] > 0.9
    flags = "--labels", "labels.npy", "--reference", f"float.{kind}", "--against-runtime", "--json"
    judged = cli("golden", f"model.{kind}", "--input", "test.npy", "--output", "y.npy", *flags).json
    ours, theirs = np.load("y.npy"), scores(np.load("test.npy"))
    assert len(set(theirs.argmax(1))) > 1
    assert judged["accuracy"] == judged["agreement"] == (ours.argmax(1) == theirs.argmax(1)).mean()
    assert (judged["accuracy"] > 0.9, judged["reference_accuracy"]) == (True, 1)
    ratio = np.square(theirs).sum() / np.square(ours - theirs).sum()
    assert judged["snr_db"] == pytest.approx(10 * np.log10(ratio), abs=0.01)
    assert all(row["snr_db"] > 20 for row in judged["noise"])
    assert (judged["runtime"]["first_difference"], judged["worst_layer"]) == (None, None)
    simulated = cli("sim", f"model.{kind}", "--integer-io", "--against-runtime", "--json").json
    assert (simulated["ok"], simulated["host_ops"]) == (True, [])


@pytest.mark.parametrize("kind", FORMATS)
def test_with_integer_io_the_file_itself_has_codes_at_its_edges(cli, data, kind):
    made = quantize(cli, kind, "--integer-io", "--json").json
    assert (made["host_ops"], made["inputs"][0]["name"]) == ([], "x")
    values = np.load("calibration.npy")
    assert made["inputs"][0]["scale"] == pytest.approx(np.ptp(values) / 255, rel=1e-5)
    assert cli("golden", f"model.{kind}", "--input", "test.npy", "--against-runtime").status == 0


@pytest.mark.parametrize("kind", FORMATS)
def test_a_model_can_be_ended_before_it_is_quantized(cli, data, kind):
    made = quantize(cli, kind, "--until", "active1" if kind == "onnx" else "first", "--json").json
    assert (np.prod(made["outputs"][0]["shape"]), made["snr_db"] > 30) == (6 * 6 * 8, True)


def test_a_folder_of_pictures_calibrates_once_their_range_is_given(cli):
    Path("photos/cats").mkdir(parents=True)
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (5, 16, 12, 3))):
        Image.fromarray(pixels.astype(np.uint8)).save(f"photos/cats/{number}.PNG", "PNG")
    Path("photos/._0.png").write_bytes(b"left by a file manager")
    Image.new("RGB", (8, 8), "white").save("photos/white.jpg")
    quantize(cli, "onnx", inputs="photos").assert_refused("photos", "--pixel-range")
    made = quantize(cli, "onnx", "--pixel-range", "0,2", "--integer-io", "--json", inputs="photos")
    assert made.json["inputs"][0]["scale"] == pytest.approx(2 / 255)
    assert "6 pictures" in made.err


@pytest.mark.parametrize(
    ("values", "phrase"),
    [
        (np.ones((4, 8, 8, 3)), "every value"),
        (np.where(np.arange(4)[:, None, None, None] == 3, np.nan, pictures(4)), "NaN"),
        (pictures(4).transpose(0, 3, 1, 2), "has shape [4,3,8,8]"),
        (np.ones((4, 8, 8, 3), np.uint8), "holds uint8"),
    ],
)
def test_bad_calibration_data_get_one_message_and_no_file(cli, values, phrase):
    np.save("bad.npy", values)
    quantize(cli, "onnx", inputs="bad.npy").assert_refused("bad.npy", phrase)
    assert not Path("model.onnx").exists()


def test_only_a_float_model_is_quantized_and_only_that_is_sent_there(cli, golden):
    given = "--input", "calibration.npy", "-o"
    cli("quantize", "model.onnx", *given, "again.onnx").assert_refused("quantized already")
    cli("quantize", "float.onnx", *given, "model.tflite").assert_refused("keeps its format")
    cli("quantize", "float.onnx", "-o", "again.onnx").assert_refused("--input")
    for name in ("float.onnx", "float.tflite"):
        cli("check", write_float_model(Path(name))).assert_refused(
            "float model", "zeropoint quantize"
        )


@pytest.mark.parametrize("layer", ["first", "second"])
@pytest.mark.parametrize("factor", [40, 0.1])
def test_the_report_points_at_a_layer_whose_scale_is_spoiled(golden, layer, factor):
    Path("model.onnx").write_bytes(
        with_spoiled_scale(Path("model.onnx").read_bytes(), layer, factor)
    )
    assert golden("--reference", "float.onnx", "--json").json["worst_layer"] == layer
    shown = golden("--reference", "float.onnx", "--plot", "p.svg").out
    assert re.search(rf"{layer} .* <- falls by", shown)
    assert "falls most" in Path("p.svg").read_text()


def test_a_reference_in_the_other_format_shares_its_layers_by_their_values(golden):
    rows = golden("--reference", write_float_model(Path("float.tflite")), "--json").json["noise"]
    assert [row["reference_tensor"] for row in rows if row["op"] != "Transpose"] == [
        *float_models.LAYERS
    ]


def test_another_network_is_no_reference(golden):
    other = write_float_model(Path("other.onnx"), seed=5)
    golden("--reference", other).assert_refused(other, "another network", "weights")
    model = float_models.onnx_model()
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 9
    onnx.save(model, other)
    golden("--reference", other).assert_refused("another network", "[1,9,8,3]")
    golden("--reference", "model.onnx").assert_refused("quantized already")


def test_labels_may_be_one_hot_or_floats_and_must_fit(golden):
    labels, accuracy = (
        np.load("labels.npy"),
        golden("--labels", "labels.npy", "--json").json["accuracy"],
    )
    for same in (np.eye(5)[labels], labels[:, None].astype(float), labels.astype(np.uint8)):
        np.save("same.npy", same)
        assert golden("--labels", "same.npy", "--json").json["accuracy"] == accuracy
    for wrong, phrase in (
        (labels[1:], "needs 60 labels"),
        (labels + 5, "0 to 4"),
        (labels + 0.5, "0 to 4"),
    ):
        np.save("wrong.npy", wrong)
        golden("--labels", "wrong.npy").assert_refused("wrong.npy", phrase)


@pytest.mark.parametrize("save", [np.save, np.savez_compressed])
def test_a_data_set_is_read_in_pieces(cli, tmp_path, save):
    layer = api.make_layer(
        "dense",
        input={"shape": [50_000], "scale": 0.1},
        weights={"values": np.ones((2, 50_000), np.int8), "scale": 0.1},
        output={"scale": 9.0},
    )
    with (path := tmp_path / "set").open("wb") as file:
        save(file, np.zeros((400, 50_000), np.float32))
    tracemalloc.start()
    try:
        assert api.evaluate(layer, path, labels=np.arange(400) % 2).accuracy == 0.5
        assert tracemalloc.get_traced_memory()[1] < 400 * 50_000 * 4 / 4
    finally:
        tracemalloc.stop()


def test_the_python_calls_give_the_same(cli, golden):
    made = api.quantize_model("float.onnx", np.load("calibration.npy"))
    assert made.source == Path("model.onnx").read_bytes()
    judged = api.evaluate(api.load_model(made.source), "test.npy", reference="float.onnx")
    assert judged.snr_db == golden("--reference", "float.onnx", "--json").json["snr_db"]


def run_commands(cli, block):
    return [cli(*shlex.split(line, comments=True)[1:]).status for line in block.splitlines()]


@pytest.mark.parametrize("kind", FORMATS)
def test_the_manuals_commands_run(cli, data, kind):
    write_float_model(Path(f"float.{kind}"))
    np.save("x.npy", pictures(1))
    blocks = re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL)
    (block,) = (block for block in blocks if f"float.{kind}" in block)
    assert run_commands(cli, block) == [0] * 3


@pytest.mark.long
@pytest.mark.parametrize(("framework", "kind"), [("torch", "onnx"), ("tensorflow", "tflite")])
def test_the_manual_leads_from_each_framework_to_a_simulated_result(cli, framework, kind):
    from support.oracles import run_oracle

    pairs = re.findall(r"```python\n(.*?)```.*?```sh\n(.*?)```", PAGE.read_text(), re.DOTALL)
    ((script, commands),) = (pair for pair in pairs if f"float.{kind}" in pair[1])
    run_oracle(framework, "python", "-c", script)
    assert run_commands(cli, commands) == [0] * 3
