"""The public functions of `zeropoint.golden`, against TensorFlow and ONNX Runtime."""

import functools
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

from support import framework_cases
from support.framework_cases import add_case, fake_quantize_case, quantize_case
from support.oracles import run_oracle
from zeropoint import golden
from zeropoint.errors import ArgumentError

RECORDED = Path(__file__).with_name("tensorflow_answers.npz")
FUNCTIONS = {
    "add": (golden.uniform_quantized_add, add_case),
    "fake_quantize": (golden.quantize_and_dequantize, fake_quantize_case),
}


def differing_seeds(path, name):
    with np.load(path) as file:
        answers, count = file[name], int(file["count"])
    function, make_case = FUNCTIONS[name]
    seeds, start = [], 0
    for seed in range(count):
        ours = function(**make_case(seed))
        assert ours.dtype == answers.dtype
        if not np.array_equal(ours.ravel(), answers[start : start + ours.size]):
            seeds.append(seed)
        start += ours.size
    assert start == len(answers) > count
    return seeds


@pytest.mark.parametrize("name", FUNCTIONS)
def test_tensorflows_recorded_answers(name):
    assert differing_seeds(RECORDED, name) == []


@pytest.mark.long
def test_ten_thousand_cases_of_each_tensorflow_kernel(tmp_path):
    path = tmp_path / "answers.npz"
    run_oracle("tensorflow", "python", framework_cases.__file__, "10000", path)
    assert {name: differing_seeds(path, name) for name in FUNCTIONS} == {
        "add": [],
        "fake_quantize": [],
    }


@functools.cache
def onnx_session(dtype, axis):
    codes = helper.np_dtype_to_tensor_dtype(dtype)
    types = {"x": TensorProto.FLOAT, "scale": TensorProto.FLOAT, "zero_point": codes}
    nodes = [
        helper.make_node("QuantizeLinear", list(types), ["q"], axis=axis),
        helper.make_node("DequantizeLinear", ["q", "scale", "zero_point"], ["y"], axis=axis),
    ]
    inputs, outputs = (
        [helper.make_tensor_value_info(name, kind, None) for name, kind in named.items()]
        for named in (types, {"q": codes, "y": TensorProto.FLOAT})
    )
    graph = helper.make_graph(nodes, "both", inputs, outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    return onnxruntime.InferenceSession(model.SerializeToString())


def test_ten_thousand_cases_of_onnx_quantize_linear():
    ties = 0
    for seed in range(10_000):
        case = quantize_case(seed)
        x, scale, zero_point, axis = case.values()
        session = onnx_session(zero_point.dtype, axis)
        codes, reals = session.run(None, {"x": x, "scale": scale, "zero_point": zero_point})
        np.testing.assert_array_equal(golden.quantize(**case), codes, f"seed {seed}", strict=True)
        back = golden.dequantize(codes, scale, zero_point, axis)
        np.testing.assert_array_equal(back, reals, f"seed {seed}", strict=True)
        ties += scale.size == 1 and (x / scale % 1 == 0.5).any()
    assert ties > 1000


def test_a_plain_zero_point_means_uint8_unless_told():
    assert golden.quantize([-1, np.inf], 1).tolist() == [0, 255]
    assert golden.quantize([-1, np.inf], 1, -3, dtype=np.int8).tolist() == [-4, 127]


def test_one_scale_of_an_operand_meets_a_scale_per_axis_of_the_output():
    added = golden.uniform_quantized_add(
        [4, -6], 2, 1.0, 0, 1.0, 0, [2.0, 4.0], [10, 20], output_quantization_axis=0
    )
    assert added.tolist() == [2 + 1 + 10, -1 + 1 + 20]


ADD = {
    "lhs": np.zeros((2, 3), np.int8),
    "rhs": np.zeros(3, np.int8),
    **{f"{side}_scales": 1.0 for side in ("lhs", "rhs", "output")},
    **{f"{side}_zero_points": 0 for side in ("lhs", "rhs", "output")},
}


def by_axis(side, axis, count):
    return {
        f"{side}_scales": [1.0] * count,
        f"{side}_zero_points": [0] * count,
        f"{side}_quantization_axis": axis,
    }


add = functools.partial(golden.uniform_quantized_add, **ADD)
quantize = functools.partial(golden.quantize, x=np.ones((2, 3)), scale=1.0)
dequantize = functools.partial(golden.dequantize, x=np.ones((2, 3), np.int8), scale=1.0)
fake_quantize = functools.partial(golden.quantize_and_dequantize, input=np.ones((2, 3)))
RANGE = {"range_given": True, "input_min": -1, "input_max": 1}


@pytest.mark.parametrize(
    ("function", "changes", "message"),
    [
        *(
            (function, {name: scale}, f"{name} holds .* positive and finite")
            for function, name in ((add, "rhs_scales"), (quantize, "scale"), (dequantize, "scale"))
            for scale in (0, -1.0, np.nan, np.inf, 1e-60, 1e60)
        ),
        (add, {"output_zero_points": 128}, "output_zero_points holds 128, which is out of range"),
        (add, {"lhs_zero_points": 0.5}, "lhs_zero_points holds float64"),
        (add, {"lhs_scales": [1, 2, 3]}, "lhs_scales has 3 values, but no axis"),
        (add, by_axis("lhs", 0, 3), r"lhs_scales has shape \[3\], which does not fit axis 0"),
        (add, by_axis("rhs", 1, 3), "rhs_quantization_axis is 1"),
        (add, by_axis("rhs", 0, 3) | by_axis("output", 0, 2), "rhs_quantization_axis and output"),
        (add, {"rhs": [1, 2]}, r"lhs \[2,3\] and rhs \[2\] do not broadcast"),
        (add, {"rhs": [[1], [1, 2]]}, "rhs has rows of different lengths"),
        (add, {"lhs_quantization_min_val": 200}, "lhs_quantization_min_val 200 is above"),
        (add, {"lhs_quantization_max_val": [1, 2]}, "lhs_quantization_max_val is"),
        (quantize, {"zero_point": -1}, "zero_point holds -1.*another dtype"),
        (quantize, {"scale": [1, 2]}, r"scale has shape \[2\], which does not fit axis 1"),
        (quantize, {"scale": [1, 2], "axis": 2}, "axis is 2"),
        (quantize, {"x": [np.nan]}, "x holds NaN"),
        (quantize, {"x": ["1"]}, "x holds <U1"),
        (quantize, {"dtype": np.float32}, "dtype is float32"),
        (dequantize, {"zero_point": 128}, "zero_point holds 128"),
        (dequantize, {"x": [0.5]}, "x holds float64"),
        (fake_quantize, {"num_bits": 0}, "num_bits is 0"),
        (fake_quantize, {"round_mode": "UP"}, "round_mode is 'UP'"),
        (fake_quantize, {"axis": 2}, "axis is 2"),
        (fake_quantize, {"range_given": True}, "input_min is missing"),
        (fake_quantize, RANGE | {"input_min": 2}, "input_min 2 is above input_max 1"),
        (fake_quantize, RANGE | {"input_max": np.inf}, "give a finite range"),
        (fake_quantize, RANGE | {"axis": 1}, "input_min .* does not fit axis 1"),
        (fake_quantize, {"input": [np.inf]}, "input holds NaN or infinity"),
    ],
)
def test_a_bad_argument_is_named(function, changes, message):
    with pytest.raises(ArgumentError, match=message):
        function(**changes)
