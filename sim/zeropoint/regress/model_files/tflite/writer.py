"""From nodes to a .tflite file, through the object API that comes with LiteRT."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np

from zeropoint.regress.model_files.choices import Choices
from zeropoint.regress.model_files.steps import RESOURCE, Node, Value
from zeropoint.runtimes.oracles import tflite_objects

_LAST_OLD_OPCODE = 127
_ALIGNMENT = 16


def _table(kind: str, **fields: Any) -> Any:
    table = getattr(tflite_objects(), f"{kind}T")()
    for name, value in fields.items():
        getattr(table, name)  # a misspelt field would be left out in silence
        setattr(table, name, value)
    return table


def _level(given: Any) -> Any:
    """A dense level's size, or a compressed one's segments, indices and their type."""
    if isinstance(given, int):
        return _table("DimensionMetadata", denseSize=given)
    segments, indices, name = given
    kind = getattr(tflite_objects().SparseIndexVector, f"{name}Vector")
    first, second = (_table(f"{name}Vector", values=each.tolist()) for each in (segments, indices))
    lists = {"arraySegments": first, "arrayIndices": second}
    return _table(
        "DimensionMetadata", format=1, arraySegmentsType=kind, arrayIndicesType=kind, **lists
    )


def _sparsity(levels: Sequence[Any], blocked: list[int]) -> Any:
    fields = {"traversalOrder": list(range(len(levels))), "blockMap": blocked}
    return _table("SparsityParameters", dimMetadata=list(map(_level, levels)), **fields)


def _tensor(value: Value, buffers: list[Any], free_batch: bool) -> Any:
    kind = getattr(
        tflite_objects().TensorType,
        "RESOURCE" if value.dtype == RESOURCE else value.dtype.name.upper(),
    )
    shape = np.array(value.shape, np.int32)
    tensor = _table("Tensor", name=value.name, shape=shape, type=kind, **value.fields)
    if tensor.sparsity:
        tensor.sparsity = _sparsity(**tensor.sparsity)
    if value.data is not None:
        tensor.buffer = len(buffers)
        buffers.append(_table("Buffer", data=np.frombuffer(value.data.tobytes(), np.uint8)))
    elif free_batch and value.rank > 1 and value.shape[0] == 1:
        tensor.shapeSignature = [-1, *value.shape[1:]]
    if value.scale is not None:
        tensor.quantization = _table(
            "QuantizationParameters",
            scale=np.array(value.scale, np.float32, ndmin=1),
            zeroPoint=np.array(value.zero_point, np.int64, ndmin=1),
            quantizedDimension=value.axis if np.ndim(value.scale) else 0,
        )
    return tensor


def _operator(node: Node, code: int, indices: dict[Value | None, int]) -> Any:
    inputs, outputs = ([indices[value] for value in side] for side in (node.inputs, node.outputs))
    operator = _table("Operator", opcodeIndex=code, inputs=inputs, outputs=outputs)
    if node.options:
        operator.builtinOptionsType = getattr(tflite_objects().BuiltinOptions, node.options)
        operator.builtinOptions = _table(node.options, **node.attributes)
    return operator


def _code(name: str, choices: Choices) -> Any:
    number = getattr(tflite_objects().BuiltinOperator, name)
    code = _table("OperatorCode", builtinCode=number)
    code.version = 2 if name == "BROADCAST_TO" else 1  # LiteRT has no earlier one
    code.deprecatedBuiltinCode = min(number, _LAST_OLD_OPCODE)
    if number < _LAST_OLD_OPCODE and (odd := choices.odd("only one of the opcode fields", 0.5)):
        setattr(code, odd.pick("builtinCode", "deprecatedBuiltinCode"), 0)
    if odd := choices.odd("an operator version", 0.3):
        code.version = odd.pick(2, 2, 3, 99)
    return code


def _signature(key: str, graph: Any, index: int) -> Any:
    inputs, outputs = (
        [_table("TensorMap", name=f"port{tensor}", tensorIndex=tensor) for tensor in side]
        for side in (graph.inputs, graph.outputs)
    )
    fields = {"signatureKey": key, "subgraphIndex": index}
    return _table("SignatureDef", inputs=inputs, outputs=outputs, **fields)


def _packed(model: Any) -> bytes:
    builder = flatbuffers.Builder(4096)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def _with_buffers_behind(model: Any) -> bytes:
    """As a model above 2 GiB is stored."""
    stored = [(buffer, bytes(buffer.data)) for buffer in model.buffers if buffer.data is not None]
    for buffer, content in stored:
        buffer.data, buffer.offset, buffer.size = None, 1, len(content)
    start, behind = len(_packed(model)), b""
    for buffer, content in stored:
        behind += bytes(-(start + len(behind)) % _ALIGNMENT)
        buffer.offset, behind = start + len(behind), behind + content
    return _packed(model) + behind


def write(
    nodes: Sequence[Node],
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    version: int,
    choices: Choices,
) -> bytes:
    setup = [
        each
        for node in nodes
        if node.initial
        for each in (node, Node("ASSIGN_VARIABLE", [*node.outputs, node.initial], [], {}))
    ]
    if setup:
        nodes = [Node("CALL_ONCE", [], [], {"initSubgraphIndex": 1}, "CallOnceOptions"), *nodes]
    names = list(dict.fromkeys(node.operator for node in (*nodes, *setup)))
    buffers, free_batch = [_table("Buffer")], choices.chance(0.3)

    def subgraph(own: Sequence[Node], ends: tuple[Sequence[Value], Sequence[Value]]) -> Any:
        values = dict.fromkeys(v for node in own for v in (*node.inputs, *node.outputs) if v)
        indices: dict[Value | None, int] = {None: -1} | {v: i for i, v in enumerate(values)}
        return _table(
            "SubGraph",
            tensors=[_tensor(value, buffers, free_batch) for value in values],
            operators=[_operator(node, names.index(node.operator), indices) for node in own],
            inputs=[indices[value] for value in ends[0]],
            outputs=[indices[value] for value in ends[1]],
        )

    graph = subgraph(nodes, (inputs, outputs))
    graphs = [graph, subgraph(setup, ([], []))] if setup else [graph]
    codes = [_code(name, choices) for name in names]
    model = _table("Model", version=version, operatorCodes=codes, subgraphs=graphs, buffers=buffers)
    if choices.chance(0.2):
        model.signatureDefs = [_signature("serving_default", graph, 0)]
    if choices.odd("a second signature", 0.2) and not setup:
        model.subgraphs.append(graph)
        model.signatureDefs = [_signature(key, graph, i) for i, key in enumerate(("one", "two"))]
    if choices.odd("buffers by offset", 0.4):
        return _with_buffers_behind(model)
    return _packed(model)
