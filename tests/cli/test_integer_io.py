"""--integer-io: the same codes, with no float at the model's edges."""

import re
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

from zeropoint import api

CONSTANTS = """<float sx = {0.25}, int8 zx = {3}, float sy = {0.5}, int8 zy = {-7}, float two = {2},
    int64[2] flat = {1, 6}, int64[3] rows = {1, 2, 3}>"""
CORE = """q = QuantizeLinear(given, sx, zx)  d = DequantizeLinear(q, sx, zx)  r = Relu(d)
    p = QuantizeLinear(r, sy, zy)  result = DequantizeLinear(p, sy, zy)"""


def write(before, after, outputs="float[1,2,3] y"):
    text = f"""<ir_version: 8, opset_import: ["" : 17]>
        net (float[1,2,3] x) => ({outputs}) {CONSTANTS} {{ {before} {CORE} {after} }}"""
    onnx.save(onnx.parser.parse_model(text), "m.onnx")


def test_the_codes_at_the_edges_are_those_inside_also_behind_a_reshape(cli):
    write("given = Reshape(x, flat)", "y = Reshape(result, rows)")
    np.save("x.npy", np.array([[[-128, 0, 3], [5, 11, 127]]], np.int8))
    run = cli(
        "sim",
        "m.onnx",
        "--integer-io",
        "--input",
        "x.npy",
        "--output",
        "y.npy",
        "--against-runtime",
    )
    assert (run.status, "On the host" in run.out) == (0, False)
    assert 'Input "x": int8 [1,2,3], scale 0.25, zero point 3' in run.out
    assert 'Output "y": int8 [1,2,3], scale 0.5, zero point -7' in run.out
    assert np.load("y.npy").tolist() == [[[-7, -7, -7], [-6, -3, 55]]]


def test_the_c_program_defines_the_scales_and_a_stored_program_keeps_its_edges(cli):
    write("given = Identity(x)", "y = Identity(result)")
    assert cli("compile", "m.onnx", "--integer-io", "--format", "c", "-o", "net.c").status == 0
    defines = dict(re.findall(r"#define NET_(\w+PUT_0_\w+) (\S+)", Path("net.c").read_text()))
    assert {name: float(text.strip("f()")) for name, text in defines.items()} == {
        "INPUT_0_SCALE": 0.25,
        "INPUT_0_ZERO_POINT": 3,
        "OUTPUT_0_SCALE": 0.5,
        "OUTPUT_0_ZERO_POINT": -7,
    }
    assert cli("compile", "m.onnx", "--integer-io", "-o", "m.zpx").status == 0
    assert cli("sim", "m.zpx", "--against-runtime", "--json").json["host_ops"] == []
    cli("sim", "m.zpx", "--integer-io").assert_refused("compiled already", "--integer-io")


@pytest.mark.parametrize(
    ("before", "after", "types", "warning"),
    [
        ("given = Mul(x, two)", "y = Identity(result)", ["float32", "int8"], 'input "x" float32'),
        ("given = Identity(x)", "y = Softmax(result)", ["int8", "float32"], 'output "y" float32'),
    ],
)
def test_an_edge_that_is_computed_in_float_stays_with_a_warning(cli, before, after, types, warning):
    write(before, after)
    checked = cli("check", "m.onnx", "--integer-io", "--json").json
    assert [checked[side][0]["dtype"] for side in ("inputs", "outputs")] == types
    assert warning in "".join(checked["warnings"])


def test_a_float_that_is_read_again_is_still_computed(cli):
    write(
        "given = Identity(x)",
        "y = Identity(result)  z = Softmax(result)",
        "float[1,2,3] y, float[1,2,3] z",
    )
    x = np.arange(6, dtype=np.float32).reshape(1, 2, 3)
    plain, coded = (
        api.run_golden(api.load_model("m.onnx", integer_io=flag), x).outputs
        for flag in (False, True)
    )
    assert np.array_equal((coded[0] + 7) * 0.5, plain[0])
    assert np.array_equal(coded[1], plain[1])
