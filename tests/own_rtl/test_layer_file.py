"""A layer from arrays, in a file or in Python."""

from fractions import Fraction
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from support.graphs import random_codes
from support.own_designs import LAYER, changed, write_toml
from zeropoint import api
from zeropoint.sim import demo

X = random_codes((2, 4, 4, 1))


def by_definition(x):
    """The accumulators and the output of LAYER, in plain loops."""
    weights, padded = np.array(LAYER["weights"]["values"]), np.pad(x[..., 0].astype(int) + 7, 1)
    sums, codes = np.zeros((2, 4, 4, 2), int)
    for y, column, c in product(range(4), range(4), range(2)):
        window = padded[y : y + 3, column : column + 3]
        sums[y, column, c] = total = int((window * weights[c, ..., 0]).sum()) + LAYER["bias"][c]
        ratio = Fraction(float(np.float32(LAYER["weights"]["scale"][c]))) / 2
        codes[y, column, c] = min(max(round(total * ratio), 0) - 30, 127)
    return sums, codes.reshape(2, 2, 2, 2, 2).max((1, 3))


SUMS, OUTPUT = map(np.stack, zip(*map(by_definition, X), strict=True))


def output_of(model, x=X):
    return api.run_golden(model, x).outputs[0].tolist()


def test_a_file_its_bytes_and_the_python_call_give_the_same_layer(tmp_path):
    path = write_toml(tmp_path / "layer.toml", LAYER)
    for model in api.load_model(path), api.load_model(path.read_bytes()), api.make_layer(**LAYER):
        (layer,) = api.run_golden(model, X).layers
        assert layer.stages.acc.tolist() == SUMS.tolist()
        assert layer.stages.pool.tolist() == OUTPUT.tolist()


def test_any_model_loads_from_bytes():
    x = random_codes((1, 28, 28, 1))
    from_bytes = api.load_model(demo.MODEL.read_bytes())
    assert output_of(from_bytes, x) == output_of(api.load_model(demo.MODEL), x)
    for bad in (b"", b"model.tflite"):
        with pytest.raises(api.InputError, match=r"^the model: "):
            api.load_model(bad)


def test_it_stands_wherever_a_model_does(cli):
    Path("own").mkdir()
    np.save("own/w.npy", LAYER["weights"]["values"])
    np.save("x.npy", X)
    path = write_toml("own/layer.toml", changed(LAYER, weights={"values": "w.npy"}))
    checked = cli("check", path, "--json").json
    assert (checked["match"], checked["exact"]) == ("exact", True)
    assert cli("golden", path, "--input", "x.npy", "--output", "golden.npy").status == 0
    assert cli("lower", path, "--to", "quantized", "-o", "layer.mlir").status == 0
    assert cli("compile", path, "-o", "layer.zpx").status == 0
    for command in ("golden", "sim"):
        cli(command, path, "--output", "own/w.npy").assert_refused("w.npy", "also uses that file")
    Path("own/w.npy").unlink()
    assert cli("sim", "layer.zpx", "--input", "x.npy", "--output", "rtl.npy").status == 0
    assert np.load("golden.npy").tolist() == np.load("rtl.npy").tolist() == OUTPUT.tolist()


def test_as_windows_saves_it_and_in_other_letter_case(tmp_path):
    text = write_toml(tmp_path / "a.toml", LAYER).read_text().upper().replace("TRUE", "true")
    (tmp_path / "B.TOML").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert output_of(api.load_model(tmp_path / "B.TOML")) == OUTPUT.tolist()


def test_a_dense_layer_has_the_inputs_type_unless_it_says_otherwise():
    coding = {"scale": 0.25, "zero_point": 128}
    fields = {
        "input": {"shape": [2], "type": np.uint8, **coding},
        "weights": {"values": [[3, -2]], "scale": 0.5},
    }
    x = np.uint8([[130, 126]])
    assert output_of(api.make_layer("dense", output=coding, **fields), x) == [[133]]
    signed = {"scale": 0.25, "type": "int8", "zero_point": -10}
    assert output_of(api.make_layer("dense", output=signed, **fields), x) == [[-5]]


@pytest.mark.parametrize("shape", [(4, 1, 1, 1), (1, 1, 1, 4)])
def test_depthwise_weights_are_ohwi_or_as_in_tflite(shape):
    model = api.make_layer(
        "depthwise",
        stride=[1, 2],
        input={"shape": [1, 3, 2], "scale": 1},
        weights={"values": np.reshape([8, 16, 24, 32], shape), "scale": [1, 0.5, 0.25, 0.0625]},
        output={"scale": 1},
    )
    x = np.int8([[[[1, 10], [99, 99], [-1, 0]]]])
    assert output_of(model, x) == [[[[8, 8, 60, 20], [-8, -8, 0, 0]]]]


@pytest.mark.parametrize(
    ("changes", "phrases"),
    [
        ({"strides": 2}, ['unknown key "strides"', "stride, padding"]),
        ({"bias": None, "output": {"bias": [1, 2]}}, ['"output.bias"', "above the first"]),
        ({"op": "lstm"}, ['op is "lstm"', "conv, dense, depthwise"]),
        ({"version": 2}, ["version 2"]),
        ({"output": None}, ["output is missing"]),
        ({"output": {"scale": None}}, ["output.scale is missing"]),
        ({"output": {"scale": 0}}, ["output.scale holds 0"]),
        ({"output": {"scale": "0,25"}}, ['output.scale is "0,25"']),
        ({"output": {"zero_point": 128}}, ["output.zero_point holds 128", "output.type"]),
        ({"input": {"shape": [4, 4]}}, ["input.shape is [4, 4]"]),
        ({"input": {"shape": [4, 4, 3]}}, ["weights.values has shape [2,3,3,1]", "width, 3]"]),
        ({"input": {"shape": [10**6, 10**6, 1]}}, ["the limit"]),
        ({"input": {"shape": [2, 2, 1]}, "padding": None}, ["larger than the input"]),
        ({"input": {"shape": [3, 3, 1]}, "padding": None}, ["pool needs 2x2"]),
        ({"weights": {"values": [[1], [1, 2]]}}, ["weights.values has rows of different"]),
        ({"weights": {"values": [[[[0.5]]]]}}, ["weights.values holds floats"]),
        ({"weights": {"values": [[[[200]]]]}}, ["weights.values holds 200"]),
        ({"weights": {"values": "w.npy"}}, ["weights.values", "w.npy: no such file"]),
        ({"weights": {"scale": [1, 2, 3]}}, ["weights.scale has shape [3]", "or 2"]),
        ({"bias": [1]}, ["bias has shape [1]", "list of 2"]),
        ({"bias": [1, 2**31]}, ["bias holds 2147483648"]),
        ({"stride": 0}, ["stride is 0"]),
        ({"relu": "no"}, ['relu is "no"', "true or false"]),
        ({"op": "dense", "weights": {"values": [[1] * 16] * 2}}, ["pool is not for a dense"]),
        ({"unit": "relu"}, ["regress --dut"]),
    ],
)
def test_a_wrong_key_or_shape_is_named(cli, changes, phrases):
    path = write_toml("layer.toml", changed(LAYER, **changes))
    cli("golden", path).assert_refused("layer.toml", *phrases)
