"""A .onnx file as plain records. Every read of the untrusted protobuf happens here."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from onnx import numpy_helper

from zeropoint.errors import printable, quoted
from zeropoint.formats.imported import damage_error, require_few, require_valid
from zeropoint.model.tensor import Array, Shape, check_shape, require

MICROSOFT = "com.microsoft"
_DOMAINS = ("", "ai.onnx", MICROSOFT)

# Each message's fields that are read, or that do not bear on an inference. Any other is unknown.
_DESCRIPTIVE = {"name", "doc_string", "metadata_props"}
_KNOWN_FIELDS = {
    "ModelProto": {
        *("ir_version", "opset_import", "graph", "functions", "training_info", "configuration"),
        *("producer_name", "producer_version", "domain", "model_version"),
    },
    "GraphProto": {
        "node",
        "initializer",
        "input",
        "output",
        "value_info",
        "quantization_annotation",
    },
    "NodeProto": {"input", "output", "op_type", "domain", "attribute", "device_configurations"},
    "AttributeProto": {"type", "f", "i", "s", "t", "floats", "ints"},
    "TensorProto": {
        *("dims", "data_type", "data_location", "raw_data", "float_data", "double_data"),
        *("int32_data", "int64_data", "uint64_data", "string_data"),
    },
    "ValueInfoProto": {"type"},
}


@dataclass(frozen=True)
class RawNode:
    type: str  # with its domain in front, unless that is ONNX's or ONNX Runtime's
    name: str
    inputs: tuple[str, ...]  # "" for one that is left out
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    domain: str
    unknown_fields: tuple[str, ...]
    schema_fault: str | None  # what ONNX's checker, which ONNX Runtime runs too, has against it
    input_types: tuple[tuple[str, frozenset[str]], ...]  # the schema's variable, and its choices
    proto: Any = None

    @property
    def is_standard(self) -> bool:
        return self.domain in _DOMAINS[:2]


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
    ir_version: int
    declared_types: dict[str, np.dtype[Any]]  # of outputs and inner values
    overridable: list[str]  # constants that are only the default of an input
    unknown_fields: tuple[str, ...]


def read_protobuf(source: bytes) -> RawModel:
    try:
        return _read_model(onnx.ModelProto.FromString(source))
    except (DecodeError, ValueError, TypeError, KeyError, IndexError, AttributeError):
        raise damage_error(f"its {len(source):,} bytes are no whole ONNX model") from None


def _text(value: str | bytes) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def numpy_type(number: int) -> np.dtype[Any]:
    """From TensorProto's number for it."""
    require(number in onnx.helper.get_all_tensor_dtypes(), f"it names the unknown type {number}")
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(number))


def _unknown_fields(*messages: Any) -> list[str]:
    found = []
    for message in messages:
        kind = message.DESCRIPTOR.name
        given = [field.name for field, value in message.ListFields() if value != ""]
        names = [name for name in given if name not in _KNOWN_FIELDS[kind] | _DESCRIPTIVE]
        names += [field.field_number for field in UnknownFieldSet(message)]
        found += [f"the field {name} of {kind}" for name in names]
    return found


def _read_model(model: Any) -> RawModel:
    graph = model.graph
    opsets = [entry.version for entry in model.opset_import if entry.domain in _DOMAINS[:2]]
    if not (model.HasField("graph") and model.opset_import):  # the last fields of the file
        raise damage_error("it has no graph, or no opset")
    require(opsets, "imports no opset of ONNX's own operators; add one to its opset_import")
    require(graph.node, "has no operator, so there is nothing to run; give another model")
    require_few(len(graph.node), "operators")
    require(
        not graph.sparse_initializer, "has sparse weights (sparse_initializer); save them dense"
    )
    constants = {_text(tensor.name): _read_array(tensor) for tensor in graph.initializer}
    inputs = [_read_input(port) for port in graph.input if _text(port.name) not in constants]
    outputs = [_text(port.name) for port in graph.output]
    described = [*graph.value_info, *graph.output]
    unknown = _unknown_fields(model, graph, *graph.initializer, *graph.input, *described)
    if len(set(opsets)) > 1:
        unknown.append(f"several opsets at once ({opsets[0]} and {opsets[-1]})")
    functions = {(function.domain, function.name) for function in model.functions}
    types = {_text(port.name): port.type.tensor_type.elem_type for port in described}
    listed = [_text(port.name) for port in graph.input if model.ir_version > 3]
    return RawModel(
        opsets[0],
        inputs,
        outputs,
        constants,
        [_read_node(node, opsets[0], functions) for node in graph.node],
        model.ir_version,
        {
            name: numpy_type(number)
            for name, number in types.items()
            if number in onnx.helper.get_all_tensor_dtypes()
        },
        [name for name in listed if name in constants],
        tuple(unknown),
    )


def infer_types(source: bytes) -> dict[str, tuple[Shape, np.dtype[Any]]]:
    """The shape and type of each value for which ONNX can tell them, at a batch of 1."""
    model, found = onnx.ModelProto.FromString(source), {}
    for port in model.graph.input:
        for batch in port.type.tensor_type.shape.dim[:1]:
            batch.dim_value = max(batch.dim_value, 1)
    with suppress(Exception):  # its errors have no common base
        graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
        for port in (*graph.value_info, *graph.output):
            if (described := port.type.tensor_type).HasField("shape") and described.elem_type:
                shape = tuple(dimension.dim_value for dimension in described.shape.dim)
                found[port.name] = shape, numpy_type(described.elem_type)
    return found


def _read_array(tensor: Any) -> Array:
    require(
        tensor.data_location != onnx.TensorProto.EXTERNAL,
        "keeps its weights in other files; give the model by its path, and not as bytes",
    )
    numpy_type(tensor.data_type)
    size = math.prod(tensor.dims)
    require_valid(
        min(tensor.dims, default=0) >= 0 and size <= 8 * tensor.ByteSize(), "a constant lacks data"
    )
    return numpy_helper.to_array(tensor)


def _read_input(port: Any) -> RawInput:
    name, described = _text(port.name), port.type.tensor_type
    require(
        port.type.HasField("tensor_type"),
        f"its input {quoted(name)} is no tensor; export the model with tensors as its inputs",
    )
    sizes = [dimension.dim_value for dimension in described.shape.dim]
    if sizes and sizes[0] <= 0:
        sizes[0] = 1  # a free batch
    require(
        described.HasField("shape") and min(sizes, default=1) > 0,
        f"its input {quoted(name)} has a free axis besides the batch; give its size with "
        "--shape, or an --input of that size",
    )
    dtype = numpy_type(described.elem_type)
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


def _schema_fault(plain: Any, opset: int) -> str | None:
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": opset}
    try:
        onnx.checker.check_node(plain, context)
    except (onnx.checker.ValidationError, ValueError) as error:
        return f"it is not valid in opset {opset} ({printable(str(error).splitlines()[0], 160)})"
    return None


@cache
def _input_types(kind: str, opset: int) -> tuple[tuple[str, frozenset[str]], ...]:
    inputs = onnx.defs.get_schema(kind, opset).inputs
    return tuple((each.type_str, frozenset(each.types)) for each in inputs)


def _read_node(node: Any, opset: int, functions: set[tuple[str, str]]) -> RawNode:
    domain, kind = _text(node.domain), _text(node.op_type)
    tensors = (entry.t for entry in node.attribute if entry.HasField("t"))
    unknown = _unknown_fields(node, *node.attribute, *tensors)
    if (node.domain, node.op_type) in functions:
        unknown.append("a body of its own among the file's functions")
    opset = min(max(opset, 0), onnx.defs.onnx_opset_version())
    is_standard = domain in _DOMAINS[:2]
    plain = onnx.NodeProto()
    plain.CopyFrom(node)
    plain.domain = ""
    fault = _schema_fault(plain, opset) if is_standard else None
    has_schema = is_standard and not fault and onnx.defs.has(kind, opset)
    return RawNode(
        type=kind if domain in _DOMAINS else f"{domain}.{kind}",
        name=_text(node.name),
        inputs=tuple(map(_text, node.input)),
        outputs=tuple(map(_text, node.output)),
        attributes={_text(entry.name): _read_attribute(entry) for entry in node.attribute},
        domain=domain,
        unknown_fields=tuple(unknown),
        schema_fault=fault,
        input_types=_input_types(kind, opset) if has_schema else (),
        proto=plain,
    )
