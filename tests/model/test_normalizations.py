"""A normalization between codes is one operator, and `check` says what the host adds."""

from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from zeropoint import api
from zeropoint.model.code_operators import Normalize
from zeropoint.runtimes.oracles import run_runtime

SHAPE = (2, 6, 5, 8)


def normalizing(kind, varied, also_floats=False, **attributes):
    random = np.random.default_rng(0)
    constants = {"gain": random.normal(1, 0.5, varied), "offset": random.normal(0, 0.3, varied)}
    constants = {name: np.float32(values) for name, values in constants.items()}
    constants |= {"scale": np.float32(0.03), "zero": np.uint8(120)}
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["codes"]),
        helper.make_node("DequantizeLinear", ["codes", "scale", "zero"], ["reals"]),
        helper.make_node(kind, ["reals", "gain", "offset"], ["normal"], "norm", **attributes),
        helper.make_node("QuantizeLinear", ["normal", "scale", "zero"], ["y"]),
    ]
    x, floats = (
        helper.make_tensor_value_info(n, TensorProto.FLOAT, SHAPE) for n in ("x", "normal")
    )
    outputs = [
        helper.make_tensor_value_info("y", TensorProto.UINT8, SHAPE),
        *[floats] * also_floats,
    ]
    stored = [numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    graph = helper.make_graph(nodes, "g", [x], outputs, stored)
    opset = [helper.make_opsetid("", 17)]
    return helper.make_model(graph, opset_imports=opset, ir_version=8).SerializeToString()


@pytest.mark.parametrize(
    ("kind", "varied", "options"),
    [
        ("LayerNormalization", (8,), {}),
        ("LayerNormalization", (5, 8), {"axis": 2, "epsilon": 0.3}),
        ("LayerNormalization", (8,), {"also_floats": True}),
        ("InstanceNormalization", (6,), {}),
    ],
)
def test_it_is_one_operator_that_differs_from_the_runtime_only_on_ties(kind, varied, options):
    source = normalizing(kind, varied, **options)
    model = api.load_model(source)
    assert sum(isinstance(each, Normalize) for each in model.graph.operators) == 1
    inputs = np.random.default_rng(1).normal(0.4, 1, (20, *SHAPE)).astype(np.float32)
    answers = run_runtime("onnxruntime", source, [[x] for x in inputs], shows=False)
    theirs = np.array([answer.outputs[0] for answer in answers], int)
    ours = np.array([api.run_golden(model, x).outputs[0] for x in inputs], int)
    assert np.abs(ours - theirs).max() <= 1
    assert (ours != theirs).sum() <= 2


def test_check_gives_each_steps_cycles_and_what_would_help(cli):
    Path("m.onnx").write_bytes(normalizing("LayerNormalization", (8,)))
    report = cli("check", "m.onnx", "--json").json
    steps = {step["op"]: step["estimated_cycles"] for step in report["host_steps"]}
    assert list(steps) == ["QuantizeLinear", "LayerNormalization"]
    assert 0 < report["estimated_host_cycles"] - sum(steps.values()) < 2000
    cycles = report["estimated_host_cycles"] + report["estimated_cycles"]
    assert report["estimated_milliseconds"] == pytest.approx(cycles / 60_000)
    assert f"--integer-io would spare it {steps['QuantizeLinear']:,}" in cli("check", "m.onnx").out
    assert "most goes to operator 2" in cli("check", "m.onnx", "--integer-io").out
