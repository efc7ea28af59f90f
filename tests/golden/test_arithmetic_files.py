"""Files with functions, extrema, sums and matrix products, against the real runtimes."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from zeropoint.compiler.compile import compile_model
from zeropoint.formats.load import parse_model
from zeropoint.golden.network import infer
from zeropoint.isa.config import BASE
from zeropoint.model.match import Match
from zeropoint.regress.model_files.judging import Claim, judge
from zeropoint.regress.model_files.plans import Plan

_IN_BOTH = "ABS BATCH_MATMUL ELU MAXIMUM MINIMUM PRELU RSQRT SQUARED_DIFFERENCE SUM"
OPERATORS = {
    Match.TFLITE_MICRO: _IN_BOTH,
    Match.LITERT: f"{_IN_BOTH} EXP GELU LOG NEG SQRT",
    Match.ONNXRUNTIME: "BatchNormalization Cast Div Erf HardSigmoid MatMul Max PRelu ReduceSum",
}


@pytest.mark.parametrize(
    ("runtime", "operator"),
    [(runtime, name) for runtime, names in OPERATORS.items() for name in names.split()],
)
def test_what_check_says_holds_in_the_runtime(runtime, operator):
    plans = (Plan(seed, runtime, (operator,), 0.001, range(1)) for seed in range(6))
    judgements = [judge(plan, BASE) for plan in plans]
    assert [each.detail for each in judgements if each.fault] == []
    best = Claim.INEXACT if operator == "ReduceSum" else Claim.EXACT  # floats add up in any order
    assert any(each.claim == best and each.compared for each in judgements)


def onnx_model(steps, shape, **constants):
    """x, dequantized as v0; each step gives the next v; the last is quantized. All scales are 1."""
    constants |= {"one": np.float32(1), "zero": np.int8(0)}
    nodes = [helper.make_node("DequantizeLinear", ["x", "one", "zero"], ["v0"])]
    nodes += [
        helper.make_node(kind, inputs.split(), [f"v{n}"], **dict(attributes))
        for n, (kind, inputs, *attributes) in enumerate(steps, 1)
    ]
    nodes.append(helper.make_node("QuantizeLinear", [f"v{len(steps)}", "one", "zero"], ["y"]))
    x = helper.make_tensor_value_info("x", TensorProto.INT8, shape)
    y = helper.make_tensor_value_info("y", TensorProto.INT8, None)
    stored = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "g", [x], [y], stored)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return parse_model(model.SerializeToString(), "m.onnx")


def outputs(model, values):
    codes = np.array(values, np.int8).reshape(model.graph.inputs[0].shape)
    return infer(model.graph, [codes], Match.ONNXRUNTIME).outputs[0].ravel().tolist()


def test_a_chain_on_one_tensor_is_one_layer():
    steps = [("Relu", "v0"), ("Cast", "v1", ("to", 1)), ("Sqrt", "v2"), ("Sub", "v0 v3")]
    model = onnx_model(steps, (3,))
    assert len(model.graph.layers) == 1
    assert outputs(model, [-9, 9, 100]) == [-9, 6, 90]


def test_a_gain_and_a_bias_fold_into_a_product_on_three_axes():
    steps = [
        ("DequantizeLinear", "w one zero"),
        ("MatMul", "v0 v1"),
        ("Mul", "v2 gains"),
        ("Add", "bias v3"),
    ]
    constants = {
        "w": np.int8([[-128, 2, 5], [1, 1, 5]]),
        "gains": np.float32([-0.5, 2, 0]),
        "bias": np.float32([1, -4, 7]),
    }
    model = onnx_model(steps, (1, 2, 2), **constants)
    assert outputs(model, [1, 2, 0, -4]) == [64, 4, 7, 3, -12, 7]
    # Each fold may round the bias by half a step, which here is 2 codes long.
    assert [entry.max_codes for entry in compile_model(model).inexact] == [3]


def test_a_bias_behind_a_relu_is_not_folded():
    steps = [("DequantizeLinear", "w one zero"), ("MatMul", "v0 v1"), ("Relu", "v2")]
    model = onnx_model([*steps, ("Add", "v3 one")], (1, 1), w=np.int8([[1]]))
    assert model.graph.host_op_types[:3] == ["MatMul", "Relu", "Add"]


def test_a_function_without_a_value_at_some_code_gets_no_promise():
    (entry,) = compile_model(onnx_model([("Log", "v0")], (3,))).inexact[:1]
    assert "at 128 of 256 inputs" in entry.reason
    assert entry.max_codes is None


def test_a_reduce_max_of_codes_is_exact_and_runs_in_the_core():
    steps = [("ReduceMax", "v0", ("axes", [0, 2]), ("keepdims", 0))]
    model = onnx_model(steps, (2, 2, 2))
    assert (model.graph.host_operators, compile_model(model).inexact) == ([], ())
    assert outputs(model, [1, -5, -7, -8, 0, 3, -9, -6]) == [3, -6]


def test_a_shape_is_cut_and_joined_with_an_empty_rest_as_pytorch_writes_unflatten():
    steps = [("Shape", "v0"), ("Mod", "last rank"), ("Slice", "v1 start v2")]
    steps += [
        ("Slice", "v1 rank end"),
        ("Concat", "v3 parts v4", ("axis", 0)),
        ("Reshape", "v0 v5"),
    ]
    lists = {"last": [-1], "rank": [2], "start": [0], "end": [2**63 - 1], "parts": [3, 2]}
    assert onnx_model(steps, (5, 6), **lists).graph.outputs[0].shape == (5, 3, 2)


def test_a_layer_normalization_runs_on_the_host():
    constants = {"gain": np.float32([10, 20]), "offset": np.float32([1, 2])}
    model = onnx_model([("LayerNormalization", "v0 gain offset")], (2, 2), **constants)
    assert outputs(model, [3, 9, 50, -50]) == [-9, 22, 11, -18]
    assert "last bits" in compile_model(model).inexact[0].reason
