"""What exporters write: external weights, constants to fold, and the kinds that stay refused."""

from pathlib import Path

import numpy as np
import onnx.parser
import pytest

from zeropoint import api

CODED = "q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)"


def model_of(body, constants="", output="float[1,4] y", domain=""):
    return onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 19{domain}]>
        net (float[1,4] x) => ({output})
        <float s = {{0.5}}, uint8 z = {{9}}{constants}> {{ {body} }}""")


def result(model):
    x = np.array([[0, 1, 2, 3]], np.float32)
    return api.run_golden(api.load_model(model.SerializeToString()), x).outputs[0].tolist()


@pytest.fixture
def external(cli):
    Path("m").mkdir()
    model = model_of(f"{CODED}  y = Add(d, offsets)")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(4, 10, "f4"), "offsets"))
    onnx.save(model, "m/m.onnx", save_as_external_data=True, location="m.data", size_threshold=8)

    def change(**entries):
        stored = onnx.load("m/m.onnx", load_external_data=False)
        for entry in stored.graph.initializer[-1].external_data:
            entry.value = entries.get(entry.key, entry.value)
        Path("m/m.onnx").write_bytes(stored.SerializeToString())

    np.save("x.npy", np.array([[0, 1, 2, 3]], np.float32))
    return change


def test_external_weights_are_read_kept_safe_and_stored_with_the_program(cli, external):
    run = "--input", "x.npy", "--against-runtime", "--output"
    assert cli("golden", "m/m.onnx", *run, "y.npy").status == 0
    assert np.load("y.npy").tolist() == [[10, 11, 12, 13]]
    cli("golden", "m/m.onnx", *run, "m/m.data").assert_refused("also uses that file")
    assert cli("compile", "m/m.onnx", "-o", "m.zpx").status == 0
    Path("m/m.data").unlink()
    assert cli("sim", "m.zpx", "--against-runtime").status == 0
    cli("check", "m/m.onnx").assert_refused("m.data", "missing")


def test_external_weights_must_lie_within_the_folder_and_the_file(cli, external):
    Path("outside").write_bytes(Path("m/m.data").read_bytes())
    Path("m/link").symlink_to(Path("outside").absolute())
    for location in ("../outside", str(Path("outside").absolute()), "link", ""):
        external(location=location)
        cli("check", "m/m.onnx").assert_refused("not within the model's folder")
    for length in ("17", "-1", "x"):
        external(location="m.data", length=length)
        cli("check", "m/m.onnx").assert_refused("outside the 16 bytes")


def test_any_operator_on_constants_is_folded():
    body = """steps = Range(zero, four, one)  sums = CumSum(steps, axis)
        top, places = TopK(sums, count)  y = Add(d, top)"""
    constants = ", float zero = {0}, float four = {4}, float one = {1}, int64 axis = {0}"
    model = model_of(f"{CODED} {body}", f"{constants}, int64[1] count = {{4}}")
    assert result(model) == [[6, 4, 3, 3]]
    assert not api.compile_model(api.load_model(model.SerializeToString())).inexact


def test_a_constant_from_a_float_library_is_not_called_exact():
    source = model_of(f"{CODED}  c = Sin(s)  y = Add(d, c)").SerializeToString()
    (entry,) = api.compile_model(api.load_model(source)).inexact
    assert "its own float32 functions" in entry.reason


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        ("c = ConstantOfShape(huge)", "the limit is 64 MiB"),
        ("c = RandomUniform<shape = [4]>()", "random"),
        ("c = Reshape(s, huge)", "its output has|give no result"),
        (
            "c = If(yes) <then_branch = a () => (float t) { t = Identity(s) }, "
            "else_branch = b () => (float e) { e = Identity(s) }>",
            "loop or a branch",
        ),
    ],
)
def test_what_cannot_be_folded_is_refused_by_its_cause(body, phrase):
    constants = ", int64[2] huge = {1000000, 1000000}, bool yes = {1}"
    with pytest.raises(api.InputError, match=phrase):
        result(model_of(f"{CODED} {body}  y = Add(d, c)", constants))


@pytest.mark.parametrize(
    ("domain", "node", "name"),
    [
        ("qonnx.custom_op.general", "Quant(x, s, s, s)", "QONNX"),
        ("finn.custom_op.general", "MultiThreshold(x, s)", "QONNX"),
        ("PACTOps", "RequantShift(x, s, s)", "Deeploy"),
    ],
)
def test_other_quantized_dialects_are_refused_by_their_names(domain, node, name):
    with pytest.raises(api.InputError, match=name):
        result(model_of(f"y = {domain}.{node}", domain=f', "{domain}" : 1'))


def test_an_end_that_leaves_no_layer_is_not_advised(cli):
    onnx.save(model_of(f"{CODED}  y = Hardmax(d)"), "m.onnx")
    assert cli("check", "m.onnx", "--json").json["until"] == []
    assert "--until" not in cli("golden", "m.onnx").err


def test_tokens_are_any_integers_within_the_table_and_random_ones_stay_there(cli):
    onnx.save(
        onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 19]>
        net (int32[1,5] x) => (float[1,5,2] y) <float s = {0.5}, int8[3,2] w = {1, 2, 3, 4, 5, 6}>
        { table = DequantizeLinear(w, s)  y = Gather(table, x) }"""),
        "m.onnx",
    )
    np.save("x.npy", [[2, 0, 1, 1, -1]])
    assert cli("golden", "m.onnx", "--input", "x.npy", "--output", "y.npy").status == 0
    assert np.load("y.npy")[0, :, 0].tolist() == [2.5, 0.5, 1.5, 1.5, 2.5]
    assert cli("golden", "m.onnx", "--against-runtime").status == 0
    for values, phrase in (([[0, 0, 0, 0, 3]], "outside [3]"), ([[0.0] * 5], "holds float64")):
        np.save("x.npy", values)
        cli("golden", "m.onnx", "--input", "x.npy").assert_refused(phrase)
