"""Tables of the TFLite schema as a flatbuffer. Every file that zeropoint builds is written here."""

from typing import Any

import flatbuffers
import numpy as np
import tflite

_LAST_OLD_OPCODE = 127
ALIGNMENT = 16  # kernels read a buffer in place


class Table(dict[str, Any]):
    """Its fields by the schema's names in camel case. A list of integers is one of int32."""

    def __init__(self, kind: str, /, **fields: Any) -> None:
        super().__init__(fields)
        self.kind = kind


def serialize(model: Table) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(_stored(builder, model), file_identifier=b"TFL3")
    return bytes(builder.Output())


def operator_code(name: str, version: int = 1) -> Table:
    number = getattr(tflite.BuiltinOperator, name)
    old = min(number, _LAST_OLD_OPCODE)
    return Table("OperatorCode", builtinCode=number, deprecatedBuiltinCode=old, version=version)


def operator_table(
    code: int, inputs: list[int], outputs: list[int], options: Table | None
) -> Table:
    table = Table("Operator", opcodeIndex=code, inputs=inputs, outputs=outputs)
    if options is not None:
        kind = getattr(tflite.BuiltinOptions, options.kind)
        table.update(builtinOptionsType=kind, builtinOptions=options)
    return table


def quantization_table(scales: Any, zero_points: Any, axis: int) -> Table:
    return Table(
        "QuantizationParameters",
        scale=np.array(scales, np.float32, ndmin=1),
        zeroPoint=np.array(zero_points, np.int64, ndmin=1),
        quantizedDimension=axis,
    )


def _stored(builder: Any, value: Any) -> Any:
    """A number as it is, and the offset of anything else."""
    if isinstance(value, Table):
        fields = {name: _stored(builder, own) for name, own in value.items() if own is not None}
        getattr(tflite, f"{value.kind}Start")(builder)
        for name, own in fields.items():
            getattr(tflite, f"{value.kind}Add{name[0].upper()}{name[1:]}")(builder, own)
        return builder.EndObject()
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, bytes):
        builder.Prep(ALIGNMENT, len(value))
        return builder.CreateByteVector(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if not isinstance(value, list | tuple):
        return value
    if not any(isinstance(each, Table) for each in value):
        return builder.CreateNumpyVector(np.array(value, np.int32))
    offsets = [_stored(builder, each) for each in value]
    builder.StartVector(4, len(offsets), 4)
    for offset in reversed(offsets):
        builder.PrependUOffsetTRelative(offset)
    return builder.EndVector()
