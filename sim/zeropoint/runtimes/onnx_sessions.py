"""ONNX Runtime's default session, as it computes on x86-64 with VNNI, and its inner tensors."""

import importlib
import tempfile
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from zeropoint.model.tensor import Array

_UINT8, _INT8, _INT32 = 2, 3, 6  # in TensorProto
# Of each kernel that multiplies codes: the inputs with its weights, their scale and zero point.
_PRODUCTS = {
    **dict.fromkeys(("QGemm", "QLinearConv", "QLinearMatMul"), (3, 4, 5)),
    "MatMulIntegerToFloat": (1, 3, 5),
    **dict.fromkeys(("ConvInteger", "MatMulInteger"), (1, 3, 3)),  # which have no scales
}
_ARRANGING = {"DequantizeLinear", "QuantizeLinear", "ReorderInput", "ReorderOutput", "Transpose"}


def _onnx() -> Any:
    return importlib.import_module("onnx")


def _open(model: Any, level: str = "ORT_ENABLE_ALL") -> tuple[Any, Any]:
    """A session, and the model that it runs once it has rewritten the graph."""
    runtime = importlib.import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = getattr(runtime.GraphOptimizationLevel, level)
    with tempfile.TemporaryDirectory(prefix="zeropoint-") as folder:
        options.optimized_model_filepath = str(Path(folder, "rewritten.onnx"))
        session = runtime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
        return session, _onnx().load(options.optimized_model_filepath)


class Session:
    """With default settings. Where this CPU's kernels would saturate, they get uint8 weights.

    `session.x64quantprecision` does that too, but it also changes which operators are fused.
    """

    def __init__(self, model: Any) -> None:
        self._session, rewritten = _open(model)
        kinds = (node.op_type.removeprefix("Nhwc") for node in rewritten.graph.node)
        self.kernels = Counter(kind for kind in kinds if kind not in _ARRANGING)
        products = list(_mixed_products(rewritten.graph)) if _saturates() else []
        self.avoids_saturation = bool(products)
        if products:
            for node in products:
                _make_weights_unsigned(rewritten.graph, node)
            self._session = _open(rewritten, "ORT_DISABLE_ALL")[0]
        self.inputs: list[str] = [port.name for port in self._session.get_inputs()]

    def run(self, feed: dict[str, Array]) -> dict[str, Array]:
        names = [port.name for port in self._session.get_outputs()]
        return dict(zip(names, self._session.run(None, feed), strict=True))


def with_taps(model: Any) -> tuple[Any, set[str]]:
    """The model with its inner codes as outputs, and those of them that are int8 made uint8.

    The default session fuses an int8 operator only after it has made the tensors uint8, and it
    does not do that to an output. So it is done here, after the rewrites that come before it.
    """
    tapped = _open(model, "ORT_ENABLE_BASIC")[1]
    graph, own = tapped.graph, _codings(model.graph)
    kept = {name for name, coding in _codings(graph).items() if own.get(name) == coding}
    constants, made_unsigned = _constants(graph), set()
    outputs, readers = {port.name for port in graph.output}, dict[str, list[Any]]()
    for node in graph.node:
        for name in node.input:
            readers.setdefault(name, []).append(node)
    for node in (node for node in graph.node if node.op_type.startswith("Q")):
        if (name := node.output[0]) in outputs:
            continue
        pair = [node, *readers.get(name, ())]
        zero_points = [constants.get("".join(each.input[2:3])) for each in pair]
        if [each.op_type for each in pair] == ["QuantizeLinear", "DequantizeLinear"] and all(
            code is not None
            and (code.dtype.name, code.size) == ("int8", 1)
            and code == zero_points[0]
            for code in zero_points
        ):
            made_unsigned.add(name)
            for each in pair:
                _make_unsigned(graph, each, 2, constants)
            for attribute in (a for a in node.attribute if a.name == "output_dtype" and a.i):
                attribute.i = _UINT8
        if name in kept:  # two quantizations in a row get another scale as they are merged
            graph.output.append(_onnx().ValueInfoProto(name=name))
    for stale in [port for port in graph.value_info if port.name in made_unsigned]:
        graph.value_info.remove(stale)
    return tapped, made_unsigned


def _codings(graph: Any) -> dict[str, list[object]]:
    """For each result, its scale and zero point if a QuantizeLinear gives it."""
    constants = _constants(graph)
    return {
        name: [np.asarray(constants.get(own)).tolist() for own in node.input[1:]]
        * (node.op_type == "QuantizeLinear")
        for node in graph.node
        for name in node.output
    }


def _constants(graph: Any) -> dict[str, Array]:
    """Without those that an input can override."""
    inputs, to_array = {port.name for port in graph.input}, _onnx().numpy_helper.to_array
    stored = {each.name: each for each in graph.initializer if each.name not in inputs}
    for node in (node for node in graph.node if node.op_type == "Constant"):
        stored.update((node.output[0], each.t) for each in node.attribute if each.name == "value")
    return {name: to_array(each) for name, each in stored.items()}


def _make_unsigned(graph: Any, node: Any, position: int, constants: dict[str, Array]) -> None:
    """Add 128 to an int8 input of the node."""
    helper, from_array = _onnx().helper, _onnx().numpy_helper.from_array
    signed = node.input[position]
    wide, half, moved, unsigned = (f"{node.output[0]}/{position}/{n}" for n in range(4))
    node.input[position] = unsigned
    if signed in constants:
        graph.initializer.append(
            from_array(constants[signed].view(np.uint8) ^ np.uint8(128), unsigned)
        )
        return
    graph.initializer.append(helper.make_tensor(half, _INT32, [], [128]))
    graph.node.extend(  # ONNX Runtime sorts the nodes itself
        [
            helper.make_node("Cast", [signed], [wide], to=_INT32),
            helper.make_node("Add", [wide, half], [moved]),
            helper.make_node("Cast", [moved], [unsigned], to=_UINT8),
        ]
    )


def _make_weights_unsigned(graph: Any, node: Any) -> None:
    weights, scale, zero_point = _PRODUCTS[node.op_type]
    node.input.extend([""] * (zero_point + 1 - len(node.input)))
    stored = (each for each in graph.initializer if each.name in node.input)
    constants = {each.name: _onnx().numpy_helper.to_array(each) for each in stored}
    if not node.input[zero_point]:
        constants[""] = np.zeros(np.shape(constants.get(node.input[scale], 0)), np.int8)
    for position in (weights, zero_point):
        _make_unsigned(graph, node, position, constants)


@cache
def _saturates() -> bool:
    """Whether two full-scale products of uint8 codes and int8 weights come out wrong."""
    model = importlib.import_module("onnx.parser").parse_model("""
        <ir_version: 7, opset_import: ["" : 13]>
        products (uint8[1,2,1,1] x) => (uint8[1,1,1,1] y)
        <float one = {1}, float coarse = {1024}, uint8 z = {0}, int8 zw = {0},
         int8[1,2,1,1] w = {127, 127}>
        { y = QLinearConv(x, one, z, w, one, zw, coarse, z) }""")
    (codes,) = _open(model)[0].run(None, {"x": np.full((1, 2, 1, 1), 255, np.uint8)})
    return bool(codes.item() != 63)  # 2 * 255 * 127 / 1024


def _mixed_products(graph: Any) -> Iterator[Any]:
    """Each node of a rewritten graph that multiplies uint8 codes by int8 weights."""
    types = {port.name: port.type.tensor_type.elem_type for port in graph.input}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    for node in graph.node:
        inputs = [types.get(name) for name in node.input]
        weights = _PRODUCTS.get(node.op_type, (0,))[0]
        if weights and (inputs[0], inputs[weights]) == (_UINT8, _INT8):
            yield node
        codes = next((kind for kind in inputs if kind in (_UINT8, _INT8)), None)
        if node.op_type == "QuantizeLinear":
            stated = [each.i for each in node.attribute if each.name == "output_dtype"]
            codes = next(filter(None, [*inputs[2:], *stated]), _UINT8)
        types |= dict.fromkeys(node.output, codes)  # also for floats, which no product takes
