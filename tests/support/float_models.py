"""A small float classifier in both formats, with data."""

import numpy as np
import onnx
from onnx import numpy_helper, parser

from zeropoint.formats.tflite.file_builder import TfliteFile
from zeropoint.model.tensor import Tensor

SHAPE = (1, 8, 8, 3)
LAYERS = ("first", "second", "mean", "scores")


def weights(seed):
    random = np.random.default_rng(seed)
    shapes = {"w1": (8, 3, 3, 3), "w2": (12, 3, 3, 8), "w3": (5, 12), "b1": 8, "b2": 12, "b3": 5}
    return {name: random.normal(0, 0.2, shape).astype("f4") for name, shape in shapes.items()}


def pictures(count, seed=1):
    """Each has a colour of its own, so that the classes differ."""
    random = np.random.default_rng(seed)
    colours = random.normal(0, 2, (count, 1, 1, 3))
    return (colours + random.normal(0, 1, (count, *SHAPE[1:]))).astype("f4")


def scores(x, seed=0):
    """The network in NumPy."""
    own = weights(seed)
    for kernel, bias in (("w1", "b1"), ("w2", "b2")):
        windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (1, 2))
        x = np.maximum(np.einsum("nhwcyx,oyxc->nhwo", windows, own[kernel]) + own[bias], 0)
    return x.mean((1, 2)) @ own["w3"].T + own["b3"]


def onnx_model(seed=0):
    model = parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        net (float[N,8,8,3] x) => (float[N,5] y) {
            planes = Transpose<perm = [0, 3, 1, 2]>(x)
            sums1 = Conv(planes, w1, b1)
            active1 = Relu(sums1)
            sums2 = Conv(active1, w2, b2)
            active2 = Relu(sums2)
            means = ReduceMean<axes = [2, 3], keepdims = 0>(active2)
            y = Gemm<transB = 1>(means, w3, b3)
        }""")
    for node, name in zip([model.graph.node[n] for n in (1, 3, 5, 6)], LAYERS, strict=True):
        node.name = name
    for name, values in weights(seed).items():
        stored = values.transpose(0, 3, 1, 2) if values.ndim == 4 else values
        model.graph.initializer.append(numpy_helper.from_array(stored, name))
    return model


def tflite_source(seed=0):
    own = {name: Tensor(name, v.shape, v.dtype, data=v) for name, v in weights(seed).items()}
    shapes = (SHAPE, (1, 6, 6, 8), (1, 4, 4, 12), (1, 12), (1, 5))
    x, first, second, mean, y = map(Tensor, ("x", *LAYERS), shapes, [np.dtype("f4")] * 5)
    file, axes = TfliteFile(), np.array([1, 2], np.int32)
    options = {"Padding": 1, "StrideH": 1, "StrideW": 1, "FusedActivationFunction": 1}
    file.add("CONV_2D", [x, own["w1"], own["b1"]], [first], "Conv2DOptions", **options)
    file.add("CONV_2D", [first, own["w2"], own["b2"]], [second], "Conv2DOptions", **options)
    file.add(
        "MEAN", [second, Tensor("axes", (2,), axes.dtype, data=axes)], [mean], "ReducerOptions"
    )
    file.add("FULLY_CONNECTED", [mean, own["w3"], own["b3"]], [y], "FullyConnectedOptions")
    return file.finish([x], [y])


def write_float_model(path, seed=0):
    is_onnx = path.suffix == ".onnx"
    path.write_bytes(onnx_model(seed).SerializeToString() if is_onnx else tflite_source(seed))
    return path


def with_spoiled_scale(source, layer, factor):
    """An ONNX model in QDQ form, with another scale for one layer's result."""
    model = onnx.load_from_string(source)
    (result,) = (node.output[0] for node in model.graph.node if node.name == layer)
    (name,) = (node.input[1] for node in model.graph.node if node.input[:1] == [result])
    (scale,) = (tensor for tensor in model.graph.initializer if tensor.name == name)
    scale.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(scale) * np.float32(factor), name))
    return model.SerializeToString()
