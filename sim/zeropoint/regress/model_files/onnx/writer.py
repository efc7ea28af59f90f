"""From nodes to an .onnx file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zeropoint.regress.model_files.choices import Choices
from zeropoint.regress.model_files.steps import Node, Value
from zeropoint.runtimes.oracles import require_package

_STANDARD = ("QuantizeLinear", "QLinearConv", "QLinearMatMul")  # the other Qs are Microsoft's


def _onnx() -> Any:
    return require_package("onnx", "onnx")


def _stored(value: Value, raw: bool) -> Any:
    onnx = _onnx()
    assert value.data is not None
    if raw and not value.fields:
        return onnx.numpy_helper.from_array(value.data, value.name)
    kind = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
    kind = getattr(onnx.TensorProto, value.fields["type"]) if value.fields else kind
    return onnx.helper.make_tensor(value.name, kind, value.shape, value.data.ravel().tolist())


def _node(node: Node) -> Any:
    onnx = _onnx()
    inputs = [value.name if value else "" for value in node.inputs]
    while inputs and not inputs[-1]:
        inputs.pop()
    outputs = [value.name for value in node.outputs]
    contributed = node.operator.startswith("Q") and node.operator not in _STANDARD
    domain = "com.microsoft" if contributed else None
    made = onnx.helper.make_node(node.operator, inputs, outputs, f"to_{outputs[0]}", domain=domain)
    for name, value in node.attributes.items():
        kind = onnx.AttributeProto.INTS if isinstance(value, list) else None
        given = onnx.numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        made.attribute.append(onnx.helper.make_attribute(name, given, attr_type=kind))
    return made


def _port(value: Value, shape: Sequence[int | str] | None) -> Any:
    helper = _onnx().helper
    kind = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(value.name, kind, shape)


def _with_shared_dequantizing(nodes: Sequence[Node], outputs: Sequence[Value]) -> list[Node]:
    """As quantizers write a tensor that branches: one DequantizeLinear has all its readers."""
    firsts: dict[object, Value] = {}
    same: dict[Value | None, Value] = {}
    kept = []
    for node in nodes:
        if node.operator == "DequantizeLinear" and node.outputs[0] not in outputs:
            codes, *parameters = node.inputs
            key = codes, repr([each and each.data for each in parameters]), repr(node.attributes)
            if (first := firsts.setdefault(key, node.outputs[0])) is not node.outputs[0]:
                same[node.outputs[0]] = first
                continue
        kept.append(replace(node, inputs=[same.get(value, value) for value in node.inputs]))
    return kept


def write(
    nodes: Sequence[Node],
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    version: int,
    choices: Choices,
) -> bytes:
    helper = _onnx().helper
    if not choices.odd("a DequantizeLinear for each reader", least=0.4):
        nodes = _with_shared_dequantizing(nodes, outputs)
    constants = dict.fromkeys(v for n in nodes for v in n.inputs if v and v.data is not None)
    raw = not choices.odd("constants in typed fields", least=0.05)
    stored, made = [_stored(value, raw) for value in constants], [_node(node) for node in nodes]
    free = choices.chance(0.2) and all(value.shape[:1] == (1,) for value in inputs)
    ports = [_port(v, ("N", *v.shape[1:]) if free and v.rank > 1 else v.shape) for v in inputs]
    if choices.odd("Constant nodes for initializers", 0.5):
        made[:0] = [helper.make_node("Constant", [], [each.name], value=each) for each in stored]
        stored = []
    elif choices.odd("initializers that are inputs too", 0.4):
        ports += [_port(value, value.shape) for value in constants if not value.fields]
    declared = choices.chance(0.7) and not free
    results = [_port(value, value.shape if declared else None) for value in outputs]
    graph = helper.make_graph(made, "random", ports, results, stored)
    opsets = [helper.make_opsetid("", version), helper.make_opsetid("com.microsoft", 1)]
    ir_version = helper.find_min_ir_version_for(opsets[:1])
    model = helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)
    return bytes(model.SerializeToString())
