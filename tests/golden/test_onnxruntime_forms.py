"""The forms that `--match onnxruntime` calls exact, and what it says of the others."""

import numpy as np
import pytest
from onnx import numpy_helper, parser

from support.graphs import chain, constant, dense, tensor
from zeropoint import api
from zeropoint.errors import ToolError
from zeropoint.formats.load import parse_model
from zeropoint.formats.tflite.writer import write_tflite
from zeropoint.golden.network import infer
from zeropoint.golden.rules import scope_of
from zeropoint.model.match import Match
from zeropoint.runtimes.oracles import run_runtime

X = np.arange(256, dtype=np.uint8).reshape(1, 1, 16, 16)
CONSTANTS = {
    "s": np.float32(0.1),
    "z": np.uint8(128),
    "sw": np.float32(0.3),
    "w": np.uint8([1, 3]).reshape(2, 1, 1, 1),
    "zw": np.uint8(0),
    "b": np.int32([40, -40]),
    "sb": np.float32(0.03),
    "zb": np.int32(0),
    "sy": np.float32(0.06),
    "zy": np.uint8(101),
    "zero": np.float32(0),
    "six": np.float32(6),
    "reals": np.float32([1.3, -0.2]),
    "rows": np.int64([16, 16]),
    "matrix": np.eye(16, 2, dtype=np.uint8),
    "none": np.int64([]),
    "margins": np.int64([1, 0, 0, 0, 0, 0, 0, 0]),
    "backwards": np.int64([3, 2, 1, 0]),
}
D = "d = DequantizeLinear(x, s, z)"
Q = "y = QuantizeLinear(r, sy, zy)"
OPERANDS = f"{D} k = DequantizeLinear(w, sw, zw) c = DequantizeLinear(b, sb, zb)"
CONV = f"{OPERANDS} r = Conv(d, k, c) {Q}"
GEMM = (
    "m = Reshape(x, rows) d = DequantizeLinear(m, s, z) k = DequantizeLinear(matrix, sw, zw) "
    f"c = DequantizeLinear(b, sb, zb) r = Gemm(d, k, c) {Q}"
)
RELU_CONV = f"{OPERANDS} t = Conv(d, k, c) r = Relu(t) {Q}"
CLIP_CONV = f"{OPERANDS} t = Conv(d, k, c) r = Clip(t, zero, six) {Q}"
TWICE = f"{D} t = LeakyRelu(d) p = QuantizeLinear(t, sw, zw) e = DequantizeLinear(p, sw, zw)"


def file_of(body, opset=21, output="uint8", **changes):
    model = parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1]>'
        f"net (uint8[1,1,16,16] x) => ({output}[] y) {{ {body} }}"
    )
    used = {name for node in model.graph.node for name in node.input}
    for name, value in (CONSTANTS | changes).items():
        if name in used:
            value = np.float32(value) if isinstance(value, float | list) else value
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model.SerializeToString()


def inexact(source):
    return api.compile_model(parse_model(source, "m.onnx")).inexact


def in_golden(source):
    return infer(parse_model(source, "m.onnx").graph, [X], Match.ONNXRUNTIME).outputs[0]


def in_runtime(source):
    return run_runtime("onnxruntime", source, [[X]])[0].outputs[0]


def distance(source):
    return np.abs(in_golden(source).astype(float) - in_runtime(source)).max()


@pytest.mark.parametrize(
    ("body", "changes"),
    [
        (CONV, {}),
        (CONV, {"sb": 0.0302}),
        (
            CONV.replace("DequantizeLinear(w", "DequantizeLinear<axis=0>(w"),
            {"sw": [0.3, 0.3], "zw": np.uint8([0, 1])},
        ),
        (CONV, {"s": 1e-6, "sb": 9e-7, "sy": 6e-7}),  # three times off, but by less than 1e-6
        (GEMM, {"sb": 0.09, "zb": np.int32(7)}),
        (RELU_CONV, {"zy": np.uint8(0)}),
        (CLIP_CONV, {"zy": np.uint8(0), "sy": 6 / 255}),
        (CONV.replace("k, c)", "k, reals)"), {}),
        (f"{D} t = Mul(d, d) r = Relu(t) {Q}", {"s": 0.125, "sy": 0.125}),
    ],
)
def test_a_known_form_is_exact_and_gives_the_runtimes_bits(body, changes):
    source = file_of(body, **changes)
    assert not inexact(source)
    assert distance(source) == 0


@pytest.mark.parametrize(
    ("changes", "wanted"),
    [({"sb": 0.09}, [161, 41]), ({"zb": np.int32(10)}, [116, 76])],
)
def test_a_conv_that_is_not_fused_adds_its_real_bias(changes, wanted):
    source = file_of(CONV, **changes)
    at_zero = np.s_[0, :, 8, 0]  # 101 + (b - zb) * sb / 0.06
    assert in_golden(source)[at_zero].tolist() == in_runtime(source)[at_zero].tolist() == wanted
    program = api.compile_model(parse_model(source, "m.onnx"))
    assert api.simulate(program, X).outputs[0].reshape(1, 2, 16, 16)[at_zero].tolist() == wanted


@pytest.mark.parametrize(
    ("body", "changes", "cause", "bound"),
    [
        (CONV, {"sb": 0.09}, "its bias has a zero point, or another scale", 1),
        (RELU_CONV, {}, "cuts off codes", 1),
        (CONV, {"zy": np.int8(1), "output": "int8"}, "mixes int8 and uint8", 1),
        (f"{OPERANDS} t = Conv(d, k, c) r = Flatten(t) {Q}", {}, "Flatten stands before", 1),
        (f"{OPERANDS} t = Flatten(d) r = Softmax(t) {Q}", {"sy": 0.003}, "float32 softmax", 1),
        (GEMM.replace("sw, zw", "sw"), {}, "zero points is left out", 1),
        (GEMM.replace("sw, zw", "sw"), {"sb": 0.09}, "real value of the bias", 41),
        (f"{D} r = Mul(d, d) {Q}", {"sy": [0.02], "zy": np.uint8([1])}, "65,536 pairs", 1),
    ],
)
def test_a_float_path_is_flagged_with_a_bound_that_holds(body, changes, cause, bound):
    source = file_of(body, **changes)
    (entry,) = inexact(source)
    assert cause in entry.reason
    assert distance(source) <= entry.max_codes == bound


@pytest.mark.parametrize(
    ("body", "changes"),
    [
        (f"{D} r = Tanh(d) {Q}", {"opset": 28}),
        (
            TWICE.replace("e = DequantizeLinear(p", "m = Reshape(p, rows) e = DequantizeLinear(m")
            + " r = LeakyRelu(e) y = QuantizeLinear<output_dtype=3>(r, sy)",
            {"zw": np.int8(0), "output": "int8"},
        ),
        ("y = QLinearConv(x, s, z, w, sw, zw, sy, zy)", {"zy": np.int8(0), "output": "int8"}),
        (
            "y = com.microsoft.QLinearConcat<axis=1>(sy, zy, x, s, z)",
            {"zy": np.int8(0), "output": "int8"},
        ),
        ("y = com.microsoft.QLinearAdd(x, s, z, x, s, z, sy, zy)", {"sy": [0.06]}),
        ('y = com.microsoft.QLinearMul(x, s, "", x, s, z, sy, zy)', {}),
        (f"{D} r = GlobalAveragePool(d) {Q}", {"sy": 1e-6}),
        (f"{D} r = AveragePool<kernel_shape=[3,3], dilations=[1,1]>(d) {Q}", {"sy": 0.1}),
        (f"{D} r = AveragePool<kernel_shape=[3,3]>(d) {Q}", {"sy": [0.1], "zy": np.uint8([1])}),
    ],
)
def test_what_the_runtime_cannot_run_is_flagged_with_another_match(body, changes):
    source = file_of(body, **changes)
    with pytest.raises(ToolError):
        in_runtime(source)
    (entry,) = inexact(source)
    assert "--match exact" in entry.reason
    assert entry.max_codes is None


@pytest.mark.parametrize(
    ("body", "changes", "cause"),
    [
        (
            f"{TWICE} q = QuantizeLinear(e, sy, zy) y = DequantizeLinear(q, sy, zy)",
            {"output": "float"},
            "merge two quantizations",
        ),
        (f"{D} r = Clip(d, zero, six) {Q}", {"s": 1e-10, "sy": 1e-10}, "drop the clamp"),
        (f"{D} r = Mul(d, d) {Q}", {"sy": 1e-8}, "overflows 32 bits"),
    ],
)
def test_where_the_runtime_leaves_the_models_meaning_there_is_no_bound(body, changes, cause):
    source = file_of(body, **changes)
    (entry,) = inexact(source)
    assert cause in entry.reason
    assert entry.max_codes is None
    assert not np.array_equal(in_golden(source), in_runtime(source))


@pytest.mark.parametrize(
    ("body", "changes", "cause"),
    [
        (
            't = Transpose(x) p = Pad(t, margins, "", backwards) y = Transpose(p)',
            {},
            "misreads its axes",
        ),
        ("y = MaxPool<kernel_shape=[1,1], strides=[4,4], ceil_mode=1>(x)", {}, "one window more"),
    ],
)
def test_a_form_whose_fate_depends_on_its_readers_is_flagged(body, changes, cause):
    (entry,) = inexact(file_of(body, **changes))
    assert cause in entry.reason
    assert entry.max_codes is None


def test_a_tflite_file_is_flagged_with_the_match_that_runs_it():
    source = write_tflite(chain(dense(tensor((1, 1)), constant([[1]]))))
    (entry,) = api.compile_model(parse_model(source, "m.tflite"), match="onnxruntime").inexact
    assert "cannot run a .tflite file; use --match tflite-micro" in entry.reason


def test_an_empty_list_of_axes_squeezes_all_and_is_flagged_for_its_readers():
    source = file_of("y = Squeeze(x, none)")
    assert in_golden(source).shape == in_runtime(source).shape == (16, 16)
    assert "infers another shape" in inexact(source)[0].reason


def test_a_transposed_convolution_that_shrinks_is_flagged_for_its_readers():
    body = f"{D} k = DequantizeLinear(two, sw, zw) r = ConvTranspose<output_shape=[14, 14]>(d, k) "
    body += "p = QuantizeLinear(r, sy, zy) "
    body += "y = com.microsoft.QLinearMul(p, sy, zy, other, s, z, sy, zy)"
    source = file_of(body, two=np.ones((1, 2, 1, 1), np.uint8), other=X[..., :14, :14])
    assert any("infers a shape that is wrong" in entry.reason for entry in inexact(source))
    with pytest.raises(ToolError, match="ShapeInferenceError"):
        in_runtime(source)


@pytest.mark.parametrize(
    ("body", "opset"),
    [
        ("y = QLinearMatMul(x, s, z, matrix, one, zw, sy, zy)", 21),
        *(
            (
                "m = Reshape(x, rows) d = DequantizeLinear(m, s, z) "
                f"k = DequantizeLinear<axis=1>(matrix, sw, zeros) r = {product}(d, k) {Q}",
                19,
            )
            for product in ("MatMul", "Gemm")
        ),
    ],
)
def test_uint8_by_int8_is_exact_for_a_cpu_with_vnni_on_any_host(body, opset):
    changes = {"zw": np.int8(0), "zeros": np.int8([0, 0]), "one": 0.3, "sy": 100.0}
    full = file_of(body, opset, matrix=np.full((16, 2), 127, np.int8), sw=[0.3, 0.2], **changes)
    assert (inexact(full), distance(full)) == ((), 0)
    narrow = file_of(body, opset, matrix=np.full((16, 2), -64, np.int8), sw=[0.3, 0.2], **changes)
    for source, hangs_on_vnni in ((full, True), (narrow, False)):
        platform = scope_of(parse_model(source, "m.onnx"), Match.ONNXRUNTIME).platform
        assert ("x86-64 with VNNI" in platform, "ARM64" in platform) == (hangs_on_vnni, True)
