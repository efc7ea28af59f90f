"""A .tflite file as plain records. Every read of the untrusted flatbuffer happens here."""

import inspect
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from zeropoint.formats.imported import COUNT_LIMIT, damage_error, require_valid
from zeropoint.formats.tflite.schema import field_offset, generated, names_of, nested
from zeropoint.model.tensor import Array, Shape

_BUILTIN_CODE_SLOT = 3  # of OperatorCode
_NAME_LIMIT = 4096
_OPERATORS = names_of("BuiltinOperator")
_OPTIONS = names_of("BuiltinOptions")
_TYPES = names_of("TensorType")


@dataclass(frozen=True)
class RawTensor:
    name: str
    type: str
    shape: Shape
    is_dynamic: bool  # then `shape` only has 1 where the converter did not know a size
    content: Array  # bytes; empty unless the tensor is a constant
    scales: Array
    zero_points: Array
    axis: int
    is_sparse: bool


@dataclass(frozen=True)
class RawOperator:
    type: str
    inputs: tuple[int, ...]  # -1 for one that is left out
    outputs: tuple[int, ...]
    options: dict[str, Any]  # the scalar fields, under their accessors' names
    custom_code: str


@dataclass(frozen=True)
class RawModel:
    tensors: list[RawTensor]
    operators: list[RawOperator]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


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
    require_valid(
        values.size <= _NAME_LIMIT, f"a list of {field.lower()} has {values.size:,} entries"
    )
    return tuple(values.tolist())


def _tables(table: Any, field: str) -> list[Any]:
    count = getattr(table, f"{field}Length")()
    require_valid(
        count <= COUNT_LIMIT, f"it claims {count:,} {field.lower()} (limit {COUNT_LIMIT:,})"
    )
    return [nested(table, field, index) for index in range(count)]


def _text(raw: bytes | None) -> str:
    return (raw or b"")[:_NAME_LIMIT].decode(errors="replace")


def _read_model(source: bytes) -> RawModel:
    model = generated("Model").GetRootAs(source)
    require_valid(model.Version() == 3, f"its schema version is {model.Version()}, not 3")
    require_valid(model.SubgraphsLength(), "it has no graph")
    graph = nested(model, "Subgraphs", 0)
    codes = [_read_code(code) for code in _tables(model, "OperatorCodes")]
    buffers = [_read_buffer(buffer, source) for buffer in _tables(model, "Buffers")]
    tensors = [_read_tensor(tensor, buffers) for tensor in _tables(graph, "Tensors")]
    operators = [_read_operator(operator, codes) for operator in _tables(graph, "Operators")]
    inputs, outputs = _integers(graph, "Inputs"), _integers(graph, "Outputs")

    needed = [*inputs, *outputs, *(index for op in operators for index in op.outputs)]
    needed += [index for op in operators for index in op.inputs if index != -1]
    require_valid(
        all(0 <= index < len(tensors) for index in needed), "it uses a tensor that it lacks"
    )
    return RawModel(tensors, operators, inputs, outputs)


def _read_code(code: Any) -> tuple[str, str]:
    # The opcode is the larger of two fields. The package's accessor hides the newer one.
    field = field_offset(code, _BUILTIN_CODE_SLOT)
    newer = struct.unpack_from("<i", code._tab.Bytes, code._tab.Pos + field)[0] if field else 0
    number = max(newer, code.DeprecatedBuiltinCode())
    return _OPERATORS.get(number, f"builtin {number}"), _text(code.CustomCode())


def _read_buffer(buffer: Any, source: bytes) -> Array:
    if buffer.Offset() > 1:  # large models keep their data after the flatbuffer
        return np.frombuffer(source, np.uint8, buffer.Size(), buffer.Offset())
    return _vector(buffer, "Data", np.uint8)


def _read_tensor(tensor: Any, buffers: list[Array]) -> RawTensor:
    quantization = nested(tensor, "Quantization")
    return RawTensor(
        name=_text(tensor.Name()),
        type=_TYPES.get(tensor.Type(), f"type {tensor.Type()}").lower(),
        shape=_integers(tensor, "Shape"),
        is_dynamic=-1 in _integers(tensor, "ShapeSignature"),
        content=buffers[tensor.Buffer()] if tensor.Buffer() else np.zeros(0, np.uint8),
        scales=_vector(quantization, "Scale", np.float32),
        zero_points=_vector(quantization, "ZeroPoint", np.int64),
        axis=quantization.QuantizedDimension() if quantization else 0,
        is_sparse=nested(tensor, "Sparsity") is not None,
    )


def _read_operator(operator: Any, codes: list[tuple[str, str]]) -> RawOperator:
    name, custom_code = codes[operator.OpcodeIndex()]
    options = {}
    table, kind = operator.BuiltinOptions(), _OPTIONS.get(operator.BuiltinOptionsType(), "NONE")
    if table is not None and kind != "NONE":
        reader = generated(kind)()
        reader.Init(table.Bytes, table.Pos)
        for field, accessor in vars(type(reader)).items():
            if inspect.isfunction(accessor) and accessor.__code__.co_argcount == 1:
                options[field] = accessor(reader)
    return RawOperator(
        name, _integers(operator, "Inputs"), _integers(operator, "Outputs"), options, custom_code
    )
