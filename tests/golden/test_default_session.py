"""The word "exact" is said of the session that users get, and only where the runtime runs."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import numpy_helper, parser

from support.graphs import chain, make, tensor
from zeropoint import api
from zeropoint.formats.tflite.writer import write_tflite
from zeropoint.model import operators as ops
from zeropoint.model.match import Match
from zeropoint.regress.model_files.plans import Plan

SETTING = "session.qdqisint8allowed"
X = np.random.default_rng(0).uniform(-12, 12, (1, 4, 16, 16)).astype(np.float32)
START = "k = DequantizeLinear(w, s, z) p = QuantizeLinear(x, s, z) d = DequantizeLinear(p, s, z)"


def conv(name, source):
    return (
        f"[{name}] {name}_sum = Conv({source}, k) {name}_codes = QuantizeLinear({name}_sum, sy, z) "
        f"{name} = DequantizeLinear({name}_codes, sy, z)"
    )


def file_of(body, outputs="float[] y", opset=19):
    """With scales that put many sums on a tie, and weights that saturate on no CPU."""
    model = parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : {opset}]> '
        f"net (float[1,4,16,16] x) => ({outputs}) {{ {START} {body} }}"
    )
    weights = np.random.default_rng(1).integers(-2, 3, (4, 4, 1, 1)).astype(np.int8)
    constants = {"s": np.float32(0.1), "sy": np.float32(0.04), "z": np.int8(0), "w": weights}
    constants["rows"] = np.int64([4, 256])
    model.graph.initializer.extend(numpy_helper.from_array(v, n) for n, v in constants.items())
    return model.SerializeToString()


def session_outputs(source, **settings):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    for name, value in settings.items():
        options.add_session_config_entry(name, value)
    return [y.tobytes() for y in onnxruntime.InferenceSession(source, options).run(None, {"x": X})]


def golden_outputs(source):
    return [y.tobytes() for y in api.run_golden(api.load_model(source), X).outputs]


def flagged(source):
    return [entry.reason for entry in api.compile_model(api.load_model(source)).inexact]


def test_a_chain_of_int8_layers_is_exact_in_the_default_session():
    source = file_of(f"{conv('a', 'd')} {conv('y', 'a')}")
    assert (flagged(source), session_outputs(source)) == ([], golden_outputs(source))


@pytest.mark.parametrize(
    ("body", "outputs", "layers", "cause"),
    [
        (
            f"{conv('y', 'd')} {conv('b', 'd')}",
            "float[] y, float[] b",
            "yb",
            "input is a tensor that",
        ),
        (f"{conv('a', 'd')} {conv('y', 'a')}", "float[] y, float[] a", "ay", "that branches"),
        (conv("y", "d").rpartition(" y =")[0], "int8[] y_codes", "y", "an output of the model"),
    ],
)
def test_a_layer_beside_codes_that_stay_int8_is_flagged_with_the_setting(
    body, outputs, layers, cause
):
    source = file_of(body, outputs)
    reasons = flagged(source)
    assert [reason.split('"')[1] for reason in reasons] == list(layers)
    assert all(cause in reason and SETTING in reason for reason in reasons)
    assert session_outputs(source) != golden_outputs(source)
    assert session_outputs(source, **{SETTING: "1"}) == golden_outputs(source)
    verdict = api.simulate(
        api.compile_model(api.load_model(source)), X, against_runtime=True
    ).runtime
    assert (verdict.cause, verdict.first_difference) == ("runtime", layers[0])


@pytest.mark.parametrize(
    "body",
    [
        "q = QuantizeLinear<output_dtype=3>(x, sy, z) y = DequantizeLinear(q, sy, z)",
        "m = Reshape(d, rows) r = Relu(m) "
        "q = QuantizeLinear(r, s, z) y = DequantizeLinear(q, s, z)",
    ],
)
def test_a_model_that_the_default_session_refuses_gets_no_promise(body):
    source = file_of(body, opset=21)
    assert any("may refuse" in reason and SETTING in reason for reason in flagged(source))
    with pytest.raises(Exception, match="output_dtype"):
        session_outputs(source)
    assert session_outputs(source, **{SETTING: "1"}) == golden_outputs(source)


def test_litert_cannot_prepare_an_operator_that_reads_a_variable_twice():
    plans = (Plan(seed, Match.LITERT, ("READ_VARIABLE",), 0.1, range(1)) for seed in range(999))
    plan = next(plan for plan in plans if plan.unusual_forms == ["a variable that is read twice"])
    model = api.load_model(plan.file.source)
    (entry,) = api.compile_model(model, match="litert").inexact
    assert "on one variable twice (--match tflite-micro can)" in entry.reason
    assert not api.compile_model(model).inexact


@pytest.mark.parametrize("classes", [511, 512])
def test_a_softmax_that_can_abort_is_not_exact_for_every_input(cli, classes):
    x = tensor((1, classes), 0.1)
    source = write_tflite(chain(make(ops.Softmax, x, tensor(x.shape, 1 / 256, -128))))
    Path("m.tflite").write_bytes(source)
    report, text = cli("check", "m.tflite", "--json").json, cli("check", "m.tflite").out
    aborts = classes == 512
    assert (report["exact"], bool(report["excluded_inputs"])) == (True, aborts)
    assert ("every possible input" in text, "aborts" in text) == (not aborts, aborts)
    assert "TFLITE_SINGLE_ROUNDING" in text
    np.save("x.npy", np.zeros(x.shape, np.int8))
    result = cli("sim", "m.tflite", "--input", "x.npy", "--against-runtime")
    assert (result.status, "aborts" in result.err) == (3 * aborts, aborts)
