"""A .onnx file with other ends or input shapes, as a file that the runtime runs too."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from zeropoint.formats.imported import damage_error
from zeropoint.formats.onnx.protobuf import numpy_type, read_protobuf
from zeropoint.formats.wiring import Port, Wires, Wiring
from zeropoint.model.tensor import Array, Shape


def _parse(source: bytes) -> Any:
    try:
        return onnx.ModelProto.FromString(source)
    except DecodeError:
        raise damage_error("its protobuf cannot be read") from None


def _wiring(graph: Any) -> Wiring:
    constants, ports = {tensor.name for tensor in graph.initializer}, []
    for port in (each for each in graph.input if each.name not in constants):
        shape = tuple(max(axis.dim_value, 0) for axis in port.type.tensor_type.shape.dim)
        free_axes = tuple(n for n, size in enumerate(shape) if not size)
        number = port.type.tensor_type.elem_type
        is_known = number in onnx.helper.get_all_tensor_dtypes()
        kind = numpy_type(number).name if is_known else f"type {number}"
        ports.append(Port(str(port.name), shape, free_axes, kind))
    operators = [
        Wires(
            str(node.op_type), *([str(n) for n in side if n] for side in (node.input, node.output))
        )
        for node in graph.node
    ]
    return Wiring(ports, [str(port.name) for port in graph.output], operators)


def read_wiring(source: bytes) -> Wiring:
    return _wiring(_parse(source).graph)


def float_constants(source: bytes) -> list[Array]:
    raw = read_protobuf(source)
    values = (node.attributes.get("value") for node in raw.nodes)
    arrays = (each for each in (*raw.constants.values(), *values) if isinstance(each, np.ndarray))
    return [each for each in arrays if each.dtype.kind == "f"]


def _keep(entries: Any, kept: Sequence[Any]) -> None:
    del entries[:]
    entries.extend(kept)


def edit(source: bytes, until: Sequence[str], shapes: Mapping[str, Shape]) -> bytes:
    model = _parse(source)
    graph = model.graph
    for port in (each for each in graph.input if each.name in shapes):
        for axis, size in zip(port.type.tensor_type.shape.dim, shapes[port.name], strict=True):
            axis.dim_value = size
    for port in (*graph.value_info, *graph.output) if shapes else ():
        port.type.tensor_type.ClearField("shape")
    if until:
        _keep(graph.node, [graph.node[index] for index in _wiring(graph).needed_for(until)])
        read = {name for node in graph.node for name in node.input}
        for entries in (graph.input, graph.initializer):
            _keep(entries, [entry for entry in entries if entry.name in read])
        _keep(graph.output, [onnx.ValueInfoProto(name=name) for name in until])
    return bytes(model.SerializeToString())
