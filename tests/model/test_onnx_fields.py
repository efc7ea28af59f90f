"""Every attribute, input and field of a .onnx file is used, harmless, flagged or refused."""

from dataclasses import replace

import numpy as np
import pytest
from onnx import helper, numpy_helper, parser

from support.graphs import random_codes
from zeropoint import api
from zeropoint.errors import InputError, ToolError
from zeropoint.formats.load import import_file, parse_model
from zeropoint.golden.network import infer
from zeropoint.model.match import Match
from zeropoint.model.qdq import QdqPattern
from zeropoint.runtimes.oracles import run_runtime

X = random_codes((1, 2, 6, 6))
CONSTANTS = {
    "s": np.float32(0.5),
    "z": np.int8(3),
    "u": np.uint8(3),
    "sy": np.float32(61.7),
    "w": random_codes((2, 2, 1, 1)),
    "sw": np.float32([0.25, 1]),
    "matrix": random_codes((36, 2)),
    "column": np.int32([[500], [-500]]),
    "reals": np.float32([1, 2]),
    "none": np.int64([]),
    "zero": np.int64([0]),
    "back": np.int64([-1]),
    "far": np.int64([-99]),
    "rows": np.int64([2, 36]),
    "margins": np.int64([0, 0, 1, 1, 0, 0, 1, 1]),
    "huge": np.float32(-1000),
    "between": np.float32(0.2),
    "yes": np.bool_(True),
}
CONV = "k = DequantizeLinear(w, s)  r = Conv{}(d, k)"


def model_of(body, opset=21, ending="y = QuantizeLinear(r, sy, z)", output="int8"):
    """`body` makes the real numbers r of the real numbers d."""
    model = parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1]>'
        f"net (int8[1,2,6,6] x) => ({output}[] y) "
        f"{{ d = DequantizeLinear(x, s, z) {body} {ending} }}"
    )
    used = {name for node in model.graph.node for name in node.input} & CONSTANTS.keys()
    model.graph.initializer.extend(numpy_helper.from_array(CONSTANTS[n], n) for n in sorted(used))
    return model


def imported(model):
    return parse_model(model.SerializeToString(), "m.onnx")


def flags(model):
    return " ".join(map(str, imported(model).caveats))


def in_runtime(model):
    return run_runtime("onnxruntime", model.SerializeToString(), [[X]])[0].outputs[0]


def assert_like_the_runtime(model, within=0):
    graph = imported(model).graph
    ours, theirs = infer(graph, [X], Match.ONNXRUNTIME).values[graph.outputs[0]], in_runtime(model)
    assert ours.shape == theirs.shape
    assert np.abs(ours.astype(int) - theirs).max() <= within
    assert not flags(model)


SAME_CODES = {"ending": "y = QuantizeLinear(r, s, z)"}
PAD_POOL = "p = Pad(d, margins, huge)  r = MaxPool<kernel_shape=[3,3], storage_order=0>(p)"
CEIL_POOL = (
    "r = AveragePool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1, count_include_pad=1>(d)"
)


@pytest.mark.parametrize(
    ("body", "settings", "within"),
    [
        (
            CONV.format("<kernel_shape=[1,1]>"),
            {"ending": "y = QuantizeLinear<saturate=1>(r, sy, z)"},
            0,
        ),
        (CONV.format('<auto_pad="SAME_UPPER", strides=[3,3]>'), {}, 0),
        (CONV.format('<auto_pad="SAME_LOWER", strides=[3,2]>'), {}, 0),
        ("r = Dropout<seed=1>(d, s)", SAME_CODES, 0),
        (PAD_POOL, SAME_CODES, 0),
        (CEIL_POOL, SAME_CODES, 1),
        (
            "k = DequantizeLinear<axis=0>(w, sw)  f = Slice(k, back, far, zero, back) "
            "r = Conv(d, f)",
            {},
            0,
        ),
        (
            "k = DequantizeLinear(w, s, z)  f = Slice(k, back, far, zero, back) r = Conv(d, f)",
            {},
            0,
        ),
    ],
)
def test_forms_that_are_applied_or_harmless(body, settings, within):
    assert_like_the_runtime(model_of(body, **settings), within)


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        (CONV.format("<flavour=1>"), "attribute flavour"),
        ("t = Tanh(d)  r = Flatten<flavour=1>(t)", "Flatten.*attribute flavour"),
        ("r = Tanh(d, s)", "input 1"),
        ("r = com.microsoft.Tanh(d)", "domain com.microsoft"),
        ("r = Dropout(d, s, yes)", "training_mode"),
        (
            "f = Reshape(d, rows)  k = DequantizeLinear(matrix, s) "
            "b = DequantizeLinear(column, s)  r = Gemm(f, k, b)",
            "for each row",
        ),
        ("p = Pad(d, margins, huge)  r = Tanh(p)", "pads with -1000"),
    ],
)
def test_what_is_not_applied_is_refused_by_name(body, phrase):
    file = import_file(model_of(body).SerializeToString(), "m.onnx")
    with pytest.raises(InputError, match=phrase):
        file.model()
    assert file.compiled_model().graph.operators  # as a .zpx of version 1 needs it


def test_unknown_parts_of_the_file_are_refused_by_name():
    def refused(model, phrase):
        with pytest.raises(InputError, match=phrase):
            imported(model)

    refused(model_of("r = Tanh(d)", opset=99), "the file .* opset 99")
    model = model_of("r = Tanh(d)")
    model.graph.node[1].MergeFromString(b"\xa0\x06\x01")
    refused(model, "Tanh.*field 100 of NodeProto")
    model = model_of("r = Tanh(d)")
    model.functions.append(helper.make_function("", "Tanh", [], [], [], []))
    refused(model, "functions")
    model = model_of("r = Tanh(d)")
    model.graph.sparse_initializer.add()
    refused(model, "sparse_initializer")
    refused(model_of("r, mask = Dropout(d)  m = Identity(mask)"), 'output "mask"')


def test_other_widths_are_refused_by_their_type():
    with pytest.raises(InputError, match="int16"):
        imported(model_of("r = Tanh(d)", ending="y = QuantizeLinear<output_dtype=5>(r, s)"))
    with pytest.raises(InputError, match="int4"):
        imported(model_of("r = Tanh(d)", ending="y = QuantizeLinear<output_dtype=22>(r, s)"))


@pytest.mark.parametrize(
    ("body", "settings", "phrase"),
    [
        ("r = Tanh(d)", {"ending": "y = QuantizeLinear<output_dtype=2>(r, s, z)"}, "output_dtype"),
        ("r = Tanh(d)", {"output": "uint8"}, "declares its result uint8"),
        ("r = HardSwish(d)", {"opset": 13}, "not valid in opset 13"),
        ("r = Clip<min=0.0>(d)", {}, "not valid in opset 21"),
        ("r = Tanh(d)", {"opset": 29}, "opset 29"),
        ("e = DequantizeLinear(x, s, u)  r = Tanh(e)", {}, "input 2 is uint8"),
        (CONV.format("<kernel_shape=[3,3]>"), {}, "kernel_shape"),
        (CONV.format('<auto_pad="VALID", pads=[0,0,0,0]>'), {}, "auto_pad and pads"),
        (CONV.format('<auto_pad="SAME_UPPER", dilations=[2,2]>'), {}, "dilations"),
    ],
)
def test_what_the_runtime_cannot_run_is_flagged(body, settings, phrase):
    model = model_of(body, **settings)
    assert phrase in " ".join(entry.reason for entry in api.compile_model(imported(model)).inexact)
    with pytest.raises(ToolError):
        in_runtime(model)


@pytest.mark.parametrize(
    ("body", "settings", "phrase"),
    [
        ("r = Tanh(d)", {"ending": "y = QuantizeLinear<precision=10>(r, s, z)"}, "precision"),
        ("", {"ending": "y = DequantizeLinear<output_dtype=10>(x, s, z)"}, "output_dtype"),
        (CONV.format('<auto_pad="SAME_UPPER", strides=[6,6]>'), {}, "pads negatively"),
        ("p = Pad(d, margins, between)  r = Tanh(p)", {}, "pads with 0.2"),
        (CEIL_POOL.replace("r =", "p =") + " r = Relu(p)", {}, "ceil_mode"),
    ],
)
def test_what_can_change_the_result_is_flagged(body, settings, phrase):
    assert phrase in flags(model_of(body, opset=23, **settings))


def test_an_operator_keeps_its_neighbours_and_its_bias():
    def conv_in(body):
        operators = imported(model_of("k = DequantizeLinear(w, s) " + body)).graph.operators
        return next(
            operator for operator in operators if operator.origin.type == "Conv" and operator.macs
        )

    plain = QdqPattern(lacks_input_zero_point=True, why_int8="its input is an input of the model")
    assert conv_in("r = Conv(d, k)").qdq == plain
    assert conv_in("r = Conv(d, k, reals)").qdq == replace(plain, has_float_bias=True)
    body = "p = Pad(d, margins)  c = Conv(p, k)  f = Flatten(c)  r = Relu(f)"
    neighbours = {"before": ("Pad",), "after": ("Flatten", "Relu")}
    assert conv_in(body).qdq == replace(plain, why_int8=None, **neighbours)
    assert conv_in("r = Conv(d, k)  q = QuantizeLinear(r, s, z)").qdq.is_shared
    body = "c = Constant<value=int32[2]{1,2}>()  n = Constant<value=int32{7}>() "
    bias = conv_in(body + "b = DequantizeLinear(c, sy, n)  r = Conv(d, k, b)").bias.quantization
    assert (bias.scales[0], bias.zero_points[0]) == (0.25, 0)  # the real bias, in steps of sx * sw


def test_operators_behind_a_refused_one_are_checked_too():
    def step(source, call, result):
        return f"{source}1 = {call}  {source}2 = QuantizeLinear({source}1, s, z) " + (
            f"{result} = DequantizeLinear({source}2, s, z) "
        )

    body = step("d", "Atan(d)", "a") + step("a", 'Pad<mode="fold">(a, margins)', "b")
    body += step("b", "Tanh(b)", "c") + step("c", "Hardmax(c)", "e")
    body += "r = MaxPool<kernel_shape=[2,2], dilations=[2,2]>(e)"
    refusals = import_file(model_of(body).SerializeToString(), "m.onnx").quantized[0].refusals
    assert [refusal.origin.type for refusal in refusals] == ["Atan", "Pad", "Hardmax", "MaxPool"]
