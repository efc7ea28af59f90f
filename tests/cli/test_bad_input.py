"""Bad input gets one message and exit status 2, and leaves the user's files alone."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from support.graphs import tensor
from zeropoint.formats.tflite.file_builder import TfliteFile
from zeropoint.model.tensor import Tensor
from zeropoint.sim import demo


def one_operator(name, dtype):
    x, y, file = (
        tensor((1, 4), dtype=dtype),
        tensor((1, 4), dtype=dtype, name="result"),
        TfliteFile(),
    )
    file.add(name, [x], [y])
    return file.finish([x], [y])


MODELS = {
    "missing": (None, "no such file"),
    "empty": (b"", "is empty"),
    "cut off": (demo.MODEL.read_bytes()[:5000], "cut off"),
    "cut off early": (demo.MODEL.read_bytes()[:6], "cut off"),
    "float": (one_operator("RELU", np.float32), "is a float model"),
    "16 bits": (one_operator("RELU", np.int16), "16-bit"),
    "unsupported": (
        one_operator("SIGN", np.int8),
        'operator 0 (SIGN, "result") is not supported',
    ),
    "LFS pointer": (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
    "web page": (b"\n<!doctype html><html>", "web page"),
    "Keras": (b"PK\3\4" + bytes(40), "zip archive"),
    "text": (b"hello, world", "not a TFLite, ONNX or StableHLO model"),
}


@pytest.mark.parametrize(
    "command",
    [
        ["sim", "--output", "y"],
        ["golden", "--output", "y", "--stages", "s"],
        ["compile", "-o", "y"],
    ],
    ids=lambda c: c[0],
)
@pytest.mark.parametrize(("content", "phrase"), MODELS.values(), ids=MODELS)
def test_bad_models(cli, tmp_path, command, content, phrase):
    if content is not None:
        Path("m.tflite").write_bytes(content)
    result = cli(*command, "m.tflite", "--json")
    result.assert_refused("m.tflite", phrase)
    assert result.json == {
        "schema": 1,
        "ok": False,
        "error": result.err.split("error: ", 1)[1].strip(),
    }
    assert {path.name for path in tmp_path.iterdir()} <= {"m.tflite"}


def test_a_model_over_the_limit_is_refused_unread(cli):
    with Path("m.tflite").open("wb") as file:
        file.truncate(300 << 20)
    cli("check", "m.tflite").assert_refused("300 MiB", "256 MiB")


def test_check_lists_what_is_unsupported_with_status_2(cli):
    Path("m.tflite").write_bytes(MODELS["unsupported"][0])
    result = cli("check", "m.tflite", "--json")
    assert (result.status, result.json["ok"], result.json["exact"]) == (2, False, False)
    assert [(entry["name"], entry["op"]) for entry in result.json["unsupported"]] == [
        ("result", "SIGN")
    ]


@pytest.mark.parametrize(
    ("values", "phrase"),
    [
        (np.zeros((1, 28, 27, 1), np.int8), "has shape [1,28,27,1]"),
        (np.zeros((1, 1, 28, 28), np.int8), "is [1,28,28,1]"),
        (np.zeros((0, 28, 28, 1), np.int8), "has shape [0,28,28,1]"),
        (np.zeros((1, 28, 28, 1), np.uint8), "holds uint8"),
        (np.zeros((1, 28, 28, 1), np.int64), "save it as int8"),
        (np.full((1, 28, 28, 1), np.nan), "NaN"),
        (np.array(["a"]), "not numbers"),
        (np.array([{}]), "not numbers"),
    ],
)
def test_bad_inputs_leave_an_earlier_output_as_it_was(cli, tmp_path, values, phrase):
    np.save("x.npy", values)
    Path("y.npy").write_text("earlier")
    cli(
        "sim", demo.MODEL, "--input", "x.npy", "--output", "y.npy", "--trace", "t.vcd"
    ).assert_refused("x.npy", phrase)
    assert Path("y.npy").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["sim", "m.tflite", "--stalls", "1"], "no chance from 0 to 0.95"),
        (["sim", "m.tflite", "--stalls", "nan"], "no chance"),
        (["sim", "m.tflite", "--latency", "0"], "latency of 0"),
        (["sim", "m.tflite", "--match", "pytorch"], "tflite-micro"),
        (["sim", "m.tflite", "--config", "huge"], "small, base, large"),
        (["sim", "m.tflite", "--trace", "t.txt"], ".vcd or .fst"),
        (["sim", "m.tflite", "--match", "exact", "--against-runtime"], "no runtime"),
        (["sim", "m.tflite", "--output", "nowhere/y.npy"], "does not exist"),
        (["sim", "m.tflite", "--output", "."], "is a folder"),
        (["sim", "m.tflite", "--output", "./m.tflite"], "also uses that file"),
        (["sim", "m.tflite", "--output", "t.vcd", "--trace", "t.vcd"], "also uses that file"),
        (["sim", "."], "is a folder"),
        (["compile", "m.tflite", "-o", "m.tflite"], "also uses that file"),
        (["golden", "m.tflite", "--stages", "."], "holds m.tflite"),
        (["verilog", "-o", "."], "not written by zeropoint"),
        (["verilog", "-o", "m.tflite"], "is a file"),
        (["verilog", "-o", "out", "--macs", "4"], "add --block"),
        (["verilog", "-o", "out", "--block", "mac", "--macs", "12"], "power of two"),
        (["regress", "--seeds", "0"], "--seeds"),
        (["train"], "No such command"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_arguments(cli, tmp_path, arguments, phrase):
    shutil.copy(demo.MODEL, "m.tflite")
    cli(*arguments).assert_refused(phrase)
    assert [path.name for path in tmp_path.iterdir()] == ["m.tflite"]
    assert Path("m.tflite").read_bytes() == demo.MODEL.read_bytes()


def test_a_file_that_the_user_edited_in_our_folder_is_not_replaced(cli):
    assert cli("verilog", "-o", "out", "--block", "relu").status == 0
    Path("out/files.f").write_text("mine")
    cli("verilog", "-o", "out", "--block", "relu").assert_refused("files.f in it has been changed")
    assert Path("out/files.f").read_text() == "mine"


@pytest.mark.parametrize("command", ["sim", "golden"])
def test_an_operator_for_which_the_runtime_has_no_rule_is_named(cli, command):
    x, y, file = tensor((1, 4)), tensor((1, 4), 1 / 200), TfliteFile()
    file.add("LOGISTIC", [x], [y])
    Path("m.tflite").write_bytes(file.finish([x], [y]))
    cli(command, "m.tflite").assert_refused("LOGISTIC", "tflite-micro", "1/256")
    assert cli(command, "m.tflite", "--match", "exact").status == 0


def test_a_whole_file_that_cannot_run_is_not_called_damaged(cli):
    codes, indices = tensor((4, 2)), Tensor("tokens", (3,), np.dtype(np.int16))
    file, rows = TfliteFile(), tensor((4, 2))
    file.add("RELU", [codes], [rows])
    Path("tokens.tflite").write_bytes(file.finish([codes, indices], [rows]))
    Path("fenced.txt").write_text("```\nsome model\n```\n")
    with zipfile.ZipFile("x.npz", "w") as archive:
        archive.writestr("notes.txt", "no array")
    for arguments, phrase in (
        (["tokens.tflite"], '"tokens", is int16'),
        (["fenced.txt"], "not a TFLite"),
        ([demo.MODEL, "--input", "x.npz"], "not a NumPy array"),
    ):
        result = cli("golden", *arguments)
        result.assert_refused(phrase)
        assert "damaged" not in result.err
