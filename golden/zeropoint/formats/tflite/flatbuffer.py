"""A .tflite file as plain records. Every read of the untrusted flatbuffer happens here."""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from zeropoint.formats.imported import COUNT_LIMIT, damage_error, require_few, require_valid
from zeropoint.formats.tflite.schema import (
    default_values,
    field_values,
    generated,
    integer_field,
    names_of,
    nested,
    opened,
    slot_count,
    slots_from,
)
from zeropoint.formats.tflite.sparsity import Sparsity, read_sparsity
from zeropoint.model.tensor import Array, Shape

_BUILTIN_CODE_SLOT = 3  # of OperatorCode
_NAME_LIMIT = 4096
_OPERATORS = names_of("BuiltinOperator")
_OPTIONS = names_of("BuiltinOptions")
_TYPES = names_of("TensorType")

# How many fields of each table this module accounts for; any later one is unknown. Of these,
# the ones that it does not read are harmless: descriptions, debug data, `min` and `max`,
# `has_rank`, an LSTM's `intermediates`, and the lists that only `external_buffer` refers to.
_KNOWN_SLOTS = {
    "Model": 10,
    "SubGraph": 6,
    "SignatureDef": 5,
    "Metadata": 2,
    "OperatorCode": 4,
    "Operator": 14,
    "Buffer": 3,
    "Tensor": 11,
    "QuantizationParameters": 7,
}
_EXTERNAL_BUFFER_SLOT = 10  # of Tensor
_NEWER_OPTIONS = {("FullyConnectedOptions", 5): "quant_spec"}


@dataclass(frozen=True)
class RawTensor:
    name: str
    type: str
    shape: Shape
    free_axes: tuple[int, ...]  # where the converter did not know a size, and `shape` has 1
    content: Array  # bytes; empty unless the tensor is a constant
    scales: Array
    zero_points: Array
    axis: int
    sparsity: Sparsity | None
    is_variable: bool
    unknown_fields: tuple[str, ...]


@dataclass(frozen=True)
class RawOperator:
    type: str
    inputs: tuple[int, ...]  # -1 for one that is left out
    outputs: tuple[int, ...]
    options: dict[str, Any]  # under their accessors' names
    options_table: str
    given_options: tuple[str, ...]  # those that differ from their defaults
    custom_code: str
    has_custom_options: bool
    version: int
    unknown_fields: tuple[str, ...]


@dataclass(frozen=True)
class RawSubgraph:
    tensors: list[RawTensor]
    operators: list[RawOperator]


@dataclass(frozen=True)
class RawModel:
    """Subgraph 0, which is the one that the runtimes run, and what else the file has."""

    tensors: list[RawTensor]
    operators: list[RawOperator]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    other_subgraphs: list[RawSubgraph]
    signatures: list[tuple[str, int]]  # key and subgraph
    has_buffers_by_offset: bool
    unknown_fields: tuple[str, ...]


def read_flatbuffer(source: bytes) -> RawModel:
    try:
        return _read_model(source)
    except (struct.error, IndexError, TypeError, ValueError, OverflowError, AttributeError):
        raise damage_error(f"it refers to data outside its {len(source):,} bytes") from None


def _vector(table: Any, field: str, dtype: type) -> Array:
    values = 0 if table is None else getattr(table, f"{field}AsNumpy")()
    return values if isinstance(values, np.ndarray) else np.zeros(0, dtype)  # 0 if it is left out


def _integers(table: Any, field: str) -> tuple[int, ...]:
    values = _vector(table, field, np.int32)
    require_few(values.size, f"entries in a list of {field.lower()}", _NAME_LIMIT)
    return tuple(values.tolist())


def _tables(table: Any, field: str) -> list[Any]:
    count = getattr(table, f"{field}Length")()
    if count > COUNT_LIMIT:
        nested(table, field, count - 1)  # which fails if the count is only damage
    require_few(count, field.lower())
    return [nested(table, field, index) for index in range(count)]


def _text(raw: bytes | None) -> str:
    return (raw or b"")[:_NAME_LIMIT].decode(errors="replace")


def _unknown_fields(*tables: Any) -> list[str]:
    found = []
    for table in filter(None, tables):
        kind = type(table).__name__
        for slot in slots_from(table, _KNOWN_SLOTS.get(kind) or slot_count(kind))[:1]:
            found.append(f"the field {_NEWER_OPTIONS.get((kind, slot), slot)} of {kind}")
    return found


def _read_model(source: bytes) -> RawModel:
    model = generated("Model").GetRootAs(source)
    require_valid(model.Version() == 3, f"its schema version is {model.Version()}, not 3")
    require_valid(model.SubgraphsLength(), "it has no graph")
    graph, *others = _tables(model, "Subgraphs")
    codes, stored = _tables(model, "OperatorCodes"), _tables(model, "Buffers")
    buffers = [_read_buffer(buffer, source) for buffer in stored]
    main = _read_subgraph(graph, buffers, codes)

    metadata, signatures = _tables(model, "Metadata"), _tables(model, "SignatureDefs")
    unknown = _unknown_fields(model, graph, *stored, *metadata, *signatures)
    if any(entry.Name() == b"COMPRESSION_METADATA" for entry in metadata):
        unknown.append("compressed tensors (COMPRESSION_METADATA)")
    count = sum(other.OperatorsLength() + other.TensorsLength() for other in others)
    require_few(count, "operators and tensors")
    return RawModel(
        main.tensors,
        main.operators,
        _integers(graph, "Inputs"),
        _integers(graph, "Outputs"),
        other_subgraphs=[_read_subgraph(other, buffers, codes) for other in others],
        signatures=[(_text(each.SignatureKey()), each.SubgraphIndex()) for each in signatures],
        has_buffers_by_offset=any(buffer.Offset() > 1 for buffer in stored),
        unknown_fields=tuple(unknown),
    )


def _read_subgraph(graph: Any, buffers: list[Array], codes: list[Any]) -> RawSubgraph:
    tensors = [_read_tensor(tensor, buffers) for tensor in _tables(graph, "Tensors")]
    operators = [_read_operator(operator, codes) for operator in _tables(graph, "Operators")]
    needed = [*_integers(graph, "Inputs"), *_integers(graph, "Outputs")]
    needed += [index for op in operators for index in op.outputs]
    needed += [index for op in operators for index in op.inputs if index != -1]
    require_valid(
        all(0 <= index < len(tensors) for index in needed), "it uses a tensor that it lacks"
    )
    return RawSubgraph(tensors, operators)


def _operator_type(code: Any) -> str:
    # The opcode is the larger of two fields. The package's accessor hides the newer one.
    number = max(integer_field(code, _BUILTIN_CODE_SLOT), code.DeprecatedBuiltinCode())
    return _OPERATORS.get(number, f"builtin {number}")


def _read_buffer(buffer: Any, source: bytes) -> Array:
    if buffer.Offset() > 1:  # large models keep their data after the flatbuffer
        return np.frombuffer(source, np.uint8, buffer.Size(), buffer.Offset())
    return _vector(buffer, "Data", np.uint8)


def _read_tensor(tensor: Any, buffers: list[Array]) -> RawTensor:
    quantization = nested(tensor, "Quantization")
    unknown = _unknown_fields(tensor, quantization, nested(tensor, "Sparsity"))
    if quantization and quantization.DetailsType():
        unknown.append("quantization details (custom, in blocks or on several axes)")
    if integer_field(tensor, _EXTERNAL_BUFFER_SLOT):
        unknown.append("its values in another file (external_buffer)")
    if tensor.VariantTensorsLength():
        unknown.append("variant_tensors")
    return RawTensor(
        name=_text(tensor.Name()),
        type=_TYPES.get(tensor.Type(), f"type {tensor.Type()}").lower(),
        shape=_integers(tensor, "Shape"),
        free_axes=tuple(
            n for n, size in enumerate(_integers(tensor, "ShapeSignature")) if size < 0
        ),
        content=buffers[tensor.Buffer()] if tensor.Buffer() else np.zeros(0, np.uint8),
        scales=_vector(quantization, "Scale", np.float32),
        zero_points=_vector(quantization, "ZeroPoint", np.int64),
        axis=quantization.QuantizedDimension() if quantization else 0,
        sparsity=read_sparsity(tensor),
        is_variable=tensor.IsVariable(),
        unknown_fields=tuple(unknown),
    )


def _read_operator(operator: Any, codes: list[Any]) -> RawOperator:
    code, table = codes[operator.OpcodeIndex()], operator.BuiltinOptions()
    number = 0 if table is None else operator.BuiltinOptionsType()
    kind = _OPTIONS.get(number) if number else None
    reader = kind and opened(kind, table.Bytes, table.Pos)
    options, defaults = (field_values(reader), default_values(kind)) if kind else ({}, {})
    unknown = _unknown_fields(operator, code, reader)
    if number and not kind:
        unknown.append(f"builtin_options of type {number}")
    if operator.BuiltinOptions2Type():
        unknown.append("builtin_options_2")
    if _vector(operator, "MutatingVariableInputs", np.bool_).any():
        unknown.append("mutating_variable_inputs")
    return RawOperator(
        type=_operator_type(code),
        inputs=_integers(operator, "Inputs"),
        outputs=_integers(operator, "Outputs"),
        options=options,
        options_table=kind or "",
        given_options=tuple(name for name in options if options[name] != defaults[name]),
        custom_code=_text(code.CustomCode()),
        has_custom_options=not operator.CustomOptionsIsNone() or operator.LargeCustomOptionsSize(),
        version=code.Version(),
        unknown_fields=tuple(unknown),
    )
