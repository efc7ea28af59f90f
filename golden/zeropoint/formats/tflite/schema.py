"""The classes that the `tflite` package has generated from the format's schema, one at a time.

`import tflite` loads all 190 of them, which adds a tenth to the CPU time of compiling `kws`.
"""

import importlib.util
from functools import cache
from pathlib import Path
from typing import Any

# The fields that hold other tables, as (slot, class). Their own accessors import the package.
_NESTED = {
    "OperatorCodes": (1, "OperatorCode"),
    "Subgraphs": (2, "SubGraph"),
    "Buffers": (4, "Buffer"),
    "Tensors": (0, "Tensor"),
    "Operators": (3, "Operator"),
    "Quantization": (4, "QuantizationParameters"),
    "Sparsity": (6, "SparsityParameters"),
}


@cache
def generated(name: str) -> Any:
    package = importlib.util.find_spec("tflite")
    assert package is not None
    path = Path(str(package.origin)).with_name(f"{name}.py")
    spec = importlib.util.spec_from_file_location(f"tflite.{name}", path)
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, name)


def names_of(enumeration: str) -> dict[int, str]:
    members = vars(generated(enumeration)).items()
    return {value: name for name, value in members if not name.startswith("_")}


def field_offset(table: Any, slot: int) -> int:
    """From the start of a table to one of its fields, or 0 if it is left out."""
    return int(table._tab.Offset(4 + 2 * slot))


def nested(table: Any, field: str, index: int | None = None) -> Any:
    """The table in a field, or the one at `index` of a list of them. None if it is left out."""
    (slot, kind), raw = _NESTED[field], table._tab
    if not (offset := field_offset(table, slot)):
        return None
    inner = generated(kind)()
    pointer = raw.Pos + offset if index is None else raw.Vector(offset) + 4 * index
    inner.Init(raw.Bytes, raw.Indirect(pointer))
    return inner
