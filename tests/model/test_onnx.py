"""The ONNX importer, on float models that ONNX Runtime's own quantizer has quantized."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper, parser
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static

from zeropoint import api
from zeropoint.errors import InputError
from zeropoint.formats.load import import_file, parse_model

HEADER = '<ir_version: 8, opset_import: ["" : 17]>'
RESIDUAL = """net (float[N,3,9,8] x) => (float[N,5] y) {
    c = Conv<pads=[1,1,1,1]>(x, w_8_3_3_3, w_8)  r = Relu(c)
    d = Conv<group=8, auto_pad="SAME_LOWER">(r, w_8_1_2_2)  s = Add(d, r)
    low = Constant<value=float{0}>()  high = Constant<value=float{6}>()  k = Clip(s, low, high)
    p = MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(k)
    f = Flatten(p)  g = Gemm<transB=1>(f, w_5_160, w_5)  y = Softmax(g)
}"""
BRANCHES = """net (float[1,4,6,6] x) => (float[1,3] y) {
    a = Conv(x, w_6_4_1_1)  l = LeakyRelu<alpha=0.2>(a)
    b = Conv<pads=[2,2,2,2], dilations=[2,2]>(x, w_2_4_3_3)
    j = Concat<axis=1>(l, b)  g = GlobalAveragePool(j)  s = Sigmoid(g)  m = Mul(j, s)
    v = GlobalAveragePool(m)  f = Flatten(v)  y = MatMul(f, w_8_3)
}"""
SEQUENCE = """net (float[N,20,3] x) => (float[N,2] y) {
    t = Transpose<perm=[0,2,1]>(x)  c = Conv<strides=[2], pads=[1,2]>(t, w_4_3_5, w_4)
    p = MaxPool<kernel_shape=[3], strides=[3]>(c)
    shape = Shape(p)  zero = Constant<value=int64{0}>()  n = Gather(shape, zero)
    axes = Constant<value=int64[1]{0}>()  batch = Unsqueeze(n, axes)
    rest = Constant<value=int64[1]{-1}>()  target = Concat<axis=0>(batch, rest)
    f = Reshape(p, target)  y = Gemm(f, w_12_2)
}"""


def float_model(text):
    """A name such as w_8_3 stands for random weights of that shape."""
    model, random = parser.parse_model(HEADER + text), np.random.default_rng(0)
    for name in sorted(
        {name for node in model.graph.node for name in node.input if name.startswith("w_")}
    ):
        values = random.normal(0, 0.3, [int(size) for size in name.split("_")[1:]])
        model.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    return model


class Samples(CalibrationDataReader):
    def __init__(self, values):
        self._values = iter(values)

    def get_next(self):
        return next(({"x": value[None]} for value in self._values), None)


@pytest.mark.parametrize(
    "text", [RESIDUAL, BRANCHES, SEQUENCE], ids=["residual", "branches", "sequence"]
)
@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator], ids=str)
@pytest.mark.parametrize(
    ("kind", "per_channel"),
    [(QuantType.QInt8, True), (QuantType.QUInt8, False)],
    ids=["int8", "uint8"],
)
def test_quantizer_output_runs_with_the_runtimes_bits(tmp_path, text, form, kind, per_channel):
    model = float_model(text)
    shape = [
        dimension.dim_value for dimension in model.graph.input[0].type.tensor_type.shape.dim[1:]
    ]
    inputs = np.random.default_rng(1).normal(0, 1, (8, *shape)).astype(np.float32)
    onnx.save(model, tmp_path / "float.onnx")
    settings = {
        "quant_format": form,
        "activation_type": kind,
        "weight_type": kind,
        "per_channel": per_channel,
    }
    quantize_static(tmp_path / "float.onnx", tmp_path / "m.onnx", Samples(inputs), **settings)
    result = api.simulate(
        api.compile_model(api.load_model(tmp_path / "m.onnx")), inputs, against_runtime=True
    )
    assert result.first_mismatch is None
    assert len(np.unique(result.outputs[0])) > 8


def from_text(text, **constants):
    model = parser.parse_model(HEADER + text)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in constants.items())
    return model.SerializeToString()


UNIT = {"s": np.float32(1), "z": np.int8(0)}


def test_flattening_keeps_the_files_nchw_order():
    source = from_text(
        """net (int8[1,2,2,3] x) => (int8[1,12] y) {
            p = MaxPool<kernel_shape=[1,1]>(x)  f = Flatten(p)
            y = QLinearMatMul(f, s, z, eye, s, z, s, z)
        }""",
        eye=np.eye(12, dtype=np.int8),
        **UNIT,
    )
    program = api.compile_model(parse_model(source, "m.onnx"))
    assert api.simulate(program, np.arange(12, dtype=np.int8).reshape(1, 2, 2, 3)).outputs[
        0
    ].tolist() == [list(range(12))]


def test_split_gives_several_outputs_in_the_files_order():
    source = from_text(
        """net (int8[1,5,2,2] x) => (int8[1,2,2,2] a, int8[1,3,2,2] b) {
            p = MaxPool<kernel_shape=[1,1]>(x)  a, b = Split<axis=1>(p, sizes)
        }""",
        sizes=np.array([2, 3]),
    )
    x = np.arange(20, dtype=np.int8).reshape(1, 5, 2, 2)
    outputs = api.simulate(api.compile_model(parse_model(source, "m.onnx")), x).outputs
    assert [output.tolist() for output in outputs] == [x[:, :2].tolist(), x[:, 2:].tolist()]


def test_each_refusal_names_its_own_operator_and_none_follows_from_another():
    source = from_text(
        """net (float[1,4] x) => (float[1,4] y, float[1,4] t) {
            q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)
            e = Atan(d)  r = Relu(e)  y = Sinh(r)  t = Selu(d)
        }""",
        **UNIT,
    )
    refusals = import_file(source, "m.onnx").quantized[0].refusals
    assert [refusal.origin.type for refusal in refusals] == ["Atan", "Sinh", "Selu"]
    assert "not quantized" in refusals[2].reason


def with_external_weights():
    model = float_model(RESIDUAL)
    model.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    return model


def quantized_dynamically():
    model = float_model(RESIDUAL)
    model.graph.node.append(helper.make_node("DynamicQuantizeLinear", ["x"], ["q", "s", "z"]))
    return model


@pytest.mark.parametrize(
    ("model", "phrase"),
    [
        (float_model(RESIDUAL), "is a float model; quantize it"),
        (float_model(RESIDUAL.replace("9,8]", "H,W]")), "free axis"),
        (with_external_weights(), "in other files"),
        (quantized_dynamically(), "quantized dynamically"),
    ],
    ids=["float", "free size", "external", "dynamic"],
)
def test_whole_models_that_cannot_run_are_named(model, phrase):
    with pytest.raises(InputError, match=phrase):
        parse_model(model.SerializeToString(), "m.onnx")
