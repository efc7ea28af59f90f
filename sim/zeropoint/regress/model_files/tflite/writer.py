"""From nodes to a .tflite file."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tflite

from zeropoint.formats.tflite.serializer import (
    ALIGNMENT,
    Table,
    operator_code,
    operator_table,
    quantization_table,
    serialize,
)
from zeropoint.regress.model_files.choices import Choices
from zeropoint.regress.model_files.steps import RESOURCE, Node, Value


def _level(given: Any) -> Table:
    """A dense level's size, or a compressed one's segments, indices and their type."""
    if isinstance(given, int):
        return Table("DimensionMetadata", denseSize=given)
    segments, indices, name = given
    kind = getattr(tflite.SparseIndexVector, f"{name}Vector")
    first, second = (
        Table(f"{name}Vector", values=v.astype(name.lower())) for v in (segments, indices)
    )
    lists = {"arraySegments": first, "arrayIndices": second}
    return Table(
        "DimensionMetadata", format=1, arraySegmentsType=kind, arrayIndicesType=kind, **lists
    )


def _sparsity(levels: Sequence[Any], blocked: list[int]) -> Table:
    fields = {"traversalOrder": list(range(len(levels))), "blockMap": blocked}
    return Table("SparsityParameters", dimMetadata=list(map(_level, levels)), **fields)


def _tensor(value: Value, buffers: list[Table], free_batch: bool) -> Table:
    kind = value.fields.get("type", "RESOURCE" if value.dtype == RESOURCE else value.dtype.name)
    tensor = Table("Tensor", name=value.name, shape=value.shape, **value.fields)
    tensor["type"] = getattr(tflite.TensorType, kind.upper())
    if "sparsity" in tensor:
        tensor["sparsity"] = _sparsity(**tensor["sparsity"])
    if (data := value.data) is not None:
        if kind == "INT4":  # the first of two is the low half of their byte
            halves = np.append(data, np.zeros(data.size % 2, np.int8)).view(np.uint8) & 15
            data = halves[::2] | halves[1::2] << 4
        tensor["buffer"] = len(buffers)
        buffers.append(Table("Buffer", data=data.tobytes()))
    elif free_batch and value.rank > 1 and value.shape[0] == 1:
        tensor["shapeSignature"] = [-1, *value.shape[1:]]
    if value.scale is not None:
        axis = value.axis if np.ndim(value.scale) else 0
        tensor["quantization"] = quantization_table(value.scale, value.zero_point, axis)
    return tensor


def _operator(node: Node, code: int, indices: dict[Value | None, int]) -> Table:
    inputs, outputs = ([indices[value] for value in side] for side in (node.inputs, node.outputs))
    options = Table(node.options, **node.attributes) if node.options else None
    return operator_table(code, inputs, outputs, options)


def _code(name: str, choices: Choices) -> Table:
    code = operator_code(name, 2 if name == "BROADCAST_TO" else 1)  # LiteRT has no earlier one
    is_old = code["builtinCode"] == code["deprecatedBuiltinCode"]
    if is_old and (odd := choices.odd("only one of the opcode fields", 0.5)):
        code[odd.pick("builtinCode", "deprecatedBuiltinCode")] = 0
    if odd := choices.odd("an operator version", 0.3):
        code["version"] = odd.pick(2, 2, 3, 99)
    return code


def _signature(key: str, graph: Table, index: int) -> Table:
    inputs, outputs = (
        [Table("TensorMap", name=f"port{tensor}", tensorIndex=tensor) for tensor in graph[side]]
        for side in ("inputs", "outputs")
    )
    fields = {"signatureKey": key, "subgraphIndex": index}
    return Table("SignatureDef", inputs=inputs, outputs=outputs, **fields)


def _with_buffers_behind(model: Table) -> bytes:
    """As a model above 2 GiB is stored."""
    stored = [(buffer, buffer.pop("data")) for buffer in model["buffers"] if "data" in buffer]
    for buffer, content in stored:
        buffer.update(offset=1, size=len(content))
    start, behind = len(serialize(model)), b""
    for buffer, content in stored:
        behind += bytes(-(start + len(behind)) % ALIGNMENT)
        buffer["offset"], behind = start + len(behind), behind + content
    return serialize(model) + behind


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
    buffers, free_batch = [Table("Buffer")], choices.chance(0.3)

    def subgraph(own: Sequence[Node], ends: tuple[Sequence[Value], Sequence[Value]]) -> Any:
        values = dict.fromkeys(v for node in own for v in (*node.inputs, *node.outputs) if v)
        indices: dict[Value | None, int] = {None: -1} | {v: i for i, v in enumerate(values)}
        return Table(
            "SubGraph",
            tensors=[_tensor(value, buffers, free_batch) for value in values],
            operators=[_operator(node, names.index(node.operator), indices) for node in own],
            inputs=[indices[value] for value in ends[0]],
            outputs=[indices[value] for value in ends[1]],
        )

    graph = subgraph(nodes, (inputs, outputs))
    graphs = [graph, subgraph(setup, ([], []))] if setup else [graph]
    codes = [_code(name, choices) for name in names]
    model = Table("Model", version=version, operatorCodes=codes, subgraphs=graphs, buffers=buffers)
    if choices.chance(0.2):
        model["signatureDefs"] = [_signature("serving_default", graph, 0)]
    if choices.odd("a second signature", 0.2) and not setup:
        graphs.append(graph)
        model["signatureDefs"] = [_signature(key, graph, i) for i, key in enumerate(("one", "two"))]
    if choices.odd("buffers by offset", 0.4):
        return _with_buffers_behind(model)
    return serialize(model)
