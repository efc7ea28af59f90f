"""A .onnx file as plain records. Every read of the untrusted protobuf happens here."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from zeropoint.errors import quoted
from zeropoint.formats.imported import COUNT_LIMIT, damage_error, require_valid
from zeropoint.model.tensor import Array, Shape, check_shape, require

_DOMAINS = ("", "ai.onnx", "com.microsoft")


@dataclass(frozen=True)
class RawNode:
    type: str  # with its domain in front, unless that is ONNX's or ONNX Runtime's
    name: str
    inputs: tuple[str, ...]  # "" for one that is left out
    outputs: tuple[str, ...]
    attributes: dict[str, Any]


@dataclass(frozen=True)
class RawInput:
    name: str
    shape: Shape
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class RawModel:
    opset: int
    inputs: list[RawInput]
    outputs: list[str]
    constants: dict[str, Array]
    nodes: list[RawNode]


def read_protobuf(source: bytes) -> RawModel:
    try:
        return _read_model(onnx.ModelProto.FromString(source))
    except (DecodeError, ValueError, TypeError, KeyError, IndexError, AttributeError):
        raise damage_error(f"its {len(source):,} bytes are no whole ONNX model") from None


def _text(value: str | bytes) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _read_model(model: Any) -> RawModel:
    graph = model.graph
    opsets = [entry.version for entry in model.opset_import if entry.domain in _DOMAINS[:2]]
    require_valid(opsets and graph.node, "it has no graph, or no opset")
    require_valid(len(graph.node) <= COUNT_LIMIT, f"it has more than {COUNT_LIMIT:,} operators")
    constants = {_text(tensor.name): _read_array(tensor) for tensor in graph.initializer}
    inputs = [_read_input(port) for port in graph.input if _text(port.name) not in constants]
    outputs = [_text(port.name) for port in graph.output]
    return RawModel(
        opsets[0], inputs, outputs, constants, [_read_node(node) for node in graph.node]
    )


def _read_array(tensor: Any) -> Array:
    require(
        tensor.data_location != onnx.TensorProto.EXTERNAL,
        "keeps its weights in other files; save it as one, with onnx.save(onnx.load(OLD), NEW)",
    )
    size = math.prod(tensor.dims)
    require_valid(
        min(tensor.dims, default=0) >= 0 and size <= 8 * tensor.ByteSize(), "a constant lacks data"
    )
    return numpy_helper.to_array(tensor)


def _read_input(port: Any) -> RawInput:
    name, described = _text(port.name), port.type.tensor_type
    sizes = [dimension.dim_value for dimension in described.shape.dim]
    if sizes and sizes[0] <= 0:
        sizes[0] = 1  # a free batch
    require(
        described.HasField("shape") and min(sizes, default=1) > 0,
        f"its input {quoted(name)} has a free axis besides the batch; fix its size with "
        '"python -m onnxruntime.tools.make_dynamic_shape_fixed"',
    )
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(described.elem_type))
    check_shape(f"its input {quoted(name)}", tuple(sizes), dtype)
    return RawInput(name, tuple(sizes), dtype)


def _read_attribute(attribute: Any) -> Any:
    kinds = onnx.AttributeProto
    if attribute.type == kinds.TENSOR:
        return _read_array(attribute.t)
    plain = {
        kinds.INT: attribute.i,
        kinds.FLOAT: attribute.f,
        kinds.STRING: _text(attribute.s),
        kinds.INTS: list(attribute.ints),
        kinds.FLOATS: np.array(attribute.floats, np.float32),
    }
    return plain.get(attribute.type)


def _read_node(node: Any) -> RawNode:
    domain, kind = _text(node.domain), _text(node.op_type)
    return RawNode(
        type=kind if domain in _DOMAINS else f"{domain}.{kind}",
        name=_text(node.name),
        inputs=tuple(map(_text, node.input)),
        outputs=tuple(map(_text, node.output)),
        attributes={_text(entry.name): _read_attribute(entry) for entry in node.attribute},
    )
