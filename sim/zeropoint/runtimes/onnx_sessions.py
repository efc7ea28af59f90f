"""ONNX Runtime sessions that avoid its two traps on x86.

Without VNNI its default kernels saturate pairs of products at 16 bits. And it runs a QDQ operator
in float if its int8 tensor branches or is shown. The settings against them do not work together,
so the first is used only for a model whose products saturate on this CPU.
"""

import importlib
from functools import cache
from typing import Any

import numpy as np

_PRECISE, _KEEP_INT8 = "session.x64quantprecision", "session.qdqisint8allowed"
_UINT8, _INT8, _INT32 = 2, 3, 6  # in TensorProto
_WEIGHTS_INPUT = {
    "Conv": 1,
    "Gemm": 1,
    "MatMul": 1,
    "QGemm": 3,
    "QLinearConv": 3,
    "QLinearMatMul": 3,
}


def open_session(source: bytes, setting: str) -> Any:
    runtime = importlib.import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.add_session_config_entry(setting, "1")
    return runtime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def prepare_model(model: Any) -> tuple[str, str | None]:
    """The entry to set for a ModelProto, and a note for the user if it is the unusual one."""
    products = [node for node, codes in _products_with_int8(model.graph) if _saturates(codes)]
    for node in products:
        if node.op_type == "QLinearMatMul":  # the setting misses it from opset 21 on
            for position in (3, 5):
                _make_unsigned(model.graph, node, position)
    if products:
        return _PRECISE, f"Its default kernels saturate on this CPU, so {_PRECISE} was set."
    return _KEEP_INT8, None


def _make_unsigned(graph: Any, node: Any, position: int) -> None:
    """Add 128 to an int8 input of the node, as the setting does to weights and their zero point."""
    helper = importlib.import_module("onnx").helper
    if not (signed := "".join(node.input[position : position + 1])):
        return
    wide, half, moved, unsigned = (f"{node.output[0]}/{position}/{n}" for n in range(4))
    node.input[position] = unsigned
    graph.initializer.append(helper.make_tensor(half, _INT32, [], [128]))
    graph.node.extend(  # ONNX Runtime sorts the nodes itself
        [
            helper.make_node("Cast", [signed], [wide], to=_INT32),
            helper.make_node("Add", [wide, half], [moved]),
            helper.make_node("Cast", [moved], [unsigned], to=_UINT8),
        ]
    )


@cache
def _saturates(activations: int) -> bool:
    """Whether two full-scale products of this type and int8 weights come out wrong."""
    helper = importlib.import_module("onnx").helper
    dtype = helper.tensor_dtype_to_np_dtype(activations)
    lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    constants = [
        helper.make_tensor("one", 1, [], [1.0]),
        helper.make_tensor("lowest", activations, [], [lowest]),
        helper.make_tensor("w", _INT8, [1, 2, 1, 1], [127, 127]),
        helper.make_tensor("zero", _INT8, [], [0]),
        helper.make_tensor("coarse", 1, [], [1024.0]),
    ]
    inputs = ["x", "one", "lowest", "w", "one", "zero", "coarse", "lowest"]
    x, y = ([helper.make_tensor_value_info(name, activations, None)] for name in "xy")
    graph = helper.make_graph([helper.make_node("QLinearConv", inputs, ["y"])], "", x, y, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    session = open_session(model.SerializeToString(), _KEEP_INT8)
    (codes,) = session.run(None, {"x": np.full((1, 2, 1, 1), highest, dtype)})
    return bool(codes.item() - lowest != 63)  # 2 * 255 * 127 / 1024


def _products_with_int8(graph: Any) -> list[tuple[Any, int]]:
    """Each node that multiplies codes by int8 weights, with the type of those codes."""
    types = {port.name: port.type.tensor_type.elem_type for port in graph.input}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    found = []
    for node in graph.node:
        inputs = [types.get(name) for name in node.input]
        attributes = {attribute.name: attribute for attribute in node.attribute}
        codes = [kind for kind in inputs if kind in (_UINT8, _INT8)]
        position = _WEIGHTS_INPUT.get(node.op_type, len(inputs))
        if inputs[position : position + 1] == [_INT8] and inputs[0] in (_UINT8, _INT8):
            found.append((node, inputs[0]))
        if node.op_type == "Constant" and "value" in attributes:
            codes = [attributes["value"].t.data_type]
        elif node.op_type == "QuantizeLinear":
            stated = attributes["output_dtype"].i if "output_dtype" in attributes else _UINT8
            codes = [inputs[2] if len(inputs) > 2 and inputs[2] else stated]
        # A float that was dequantized counts as its codes, which fusion gives back.
        types |= dict.fromkeys(node.output, codes[0] if codes else None)
    return found
