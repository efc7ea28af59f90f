"""The classes that the `tflite` package has generated from the format's schema, one at a time.

`import tflite` loads all 190 of them, which adds a tenth to the CPU time of compiling `kws`.
"""

import importlib.util
import inspect
import struct
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

# The fields that hold other tables, as (slot, class). Their own accessors import the package.
_NESTED = {
    "OperatorCodes": (1, "OperatorCode"),
    "Subgraphs": (2, "SubGraph"),
    "Buffers": (4, "Buffer"),
    "Metadata": (6, "Metadata"),
    "SignatureDefs": (7, "SignatureDef"),
    "Tensors": (0, "Tensor"),
    "Operators": (3, "Operator"),
    "Quantization": (4, "QuantizationParameters"),
    "Sparsity": (6, "SparsityParameters"),
    "DimMetadata": (2, "DimensionMetadata"),
}
_EMPTY_TABLE = struct.pack("<HHi", 4, 4, 4), 4  # a vtable without fields, and where its table is


@cache
def _module(name: str) -> Any:
    package = importlib.util.find_spec("tflite")
    assert package is not None
    path = Path(str(package.origin)).with_name(f"{name}.py")
    spec = importlib.util.spec_from_file_location(f"tflite.{name}", path)
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def generated(name: str) -> Any:
    return getattr(_module(name), name)


def names_of(enumeration: str) -> dict[int, str]:
    members = vars(generated(enumeration)).items()
    return {value: name for name, value in members if not name.startswith("_")}


def field_offset(table: Any, slot: int) -> int:
    """From the start of a table to one of its fields, or 0 if it is left out."""
    return int(table._tab.Offset(4 + 2 * slot))


def integer_field(table: Any, slot: int) -> int:
    """A 32-bit field that the package has no accessor for, or 0 if it is left out."""
    raw, offset = table._tab, field_offset(table, slot)
    return int(struct.unpack_from("<i", raw.Bytes, raw.Pos + offset)[0]) if offset else 0


def slots_from(table: Any, first: int) -> list[int]:
    """The slots of the fields that a table has, from `first` on."""
    raw = table._tab
    vtable = raw.Pos - struct.unpack_from("<i", raw.Bytes, raw.Pos)[0]
    count = struct.unpack_from("<H", raw.Bytes, vtable)[0] // 2 - 2
    if count <= first:
        return []
    return (
        np.flatnonzero(np.frombuffer(raw.Bytes, "<u2", count, vtable + 4)[first:]) + first
    ).tolist()


@cache
def slot_count(kind: str) -> int:
    """How many fields the package's schema gives this kind of table."""
    counts: list[int] = []
    getattr(_module(kind), f"{kind}Start")(SimpleNamespace(StartObject=counts.append))
    return counts[0]


def opened(kind: str, content: bytes, position: int) -> Any:
    table = generated(kind)()
    table.Init(content, position)
    return table


def field_values(table: Any) -> dict[str, Any]:
    """A table's scalars and lists of scalars, under their names in the package."""
    values = {}
    for name, accessor in vars(type(table)).items():
        is_plain = inspect.isfunction(accessor) and accessor.__code__.co_argcount == 1
        if is_plain and not name.endswith(("Length", "IsNone")):
            value = accessor(table)
            if name.endswith("AsNumpy"):
                value = tuple(value[:64].tolist()) if isinstance(value, np.ndarray) else ()
            values[name.removesuffix("AsNumpy")] = value
    return values


@cache
def default_values(kind: str) -> dict[str, Any]:
    return field_values(opened(kind, *_EMPTY_TABLE))


def nested(table: Any, field: str, index: int | None = None) -> Any:
    """The table in a field, or the one at `index` of a list of them. None if it is left out."""
    (slot, kind), raw = _NESTED[field], table._tab
    if not (offset := field_offset(table, slot)):
        return None
    pointer = raw.Pos + offset if index is None else raw.Vector(offset) + 4 * index
    return opened(kind, raw.Bytes, raw.Indirect(pointer))
