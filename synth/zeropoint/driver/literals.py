"""Numbers, lists and arrays as C source."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from zeropoint.model.tensor import Array

_OWN_NAMES = {"float32": "float", "float64": "double", "bool": "uint8_t"}


def c_type(dtype: np.dtype[Any]) -> str:
    return _OWN_NAMES.get(dtype.name, f"{dtype.name}_t")


def number(value: float, suffix: str = "") -> str:
    """Exact. `suffix` is "f" for a float that is not to be a double."""
    if isinstance(value, int):
        return "INT64_MIN" if value == -(2**63) else str(int(value))
    if math.isfinite(value):
        return value.hex() + suffix
    return f"({0.0 if math.isnan(value) else math.copysign(1, value)}{suffix} / 0.0{suffix})"


def braced(items: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def array(kind: str, name: str, lines: Iterable[str]) -> str:
    return f"static const {kind} {name}[] = {{\n" + "".join(f"    {n},\n" for n in lines) + "};"


def flat_array(name: str, values: Array) -> str:
    dtype, numbers = values.dtype, values.ravel().tolist()
    if dtype.kind == "u":
        items, width = [f"0x{n:0{2 * dtype.itemsize}x}" for n in numbers], 16 // dtype.itemsize
    else:
        items = [number(n, "f" * (dtype == np.float32)) for n in numbers]
        width = 4 if dtype.kind == "f" else 8
    lines = (", ".join(items[start : start + width]) for start in range(0, len(items), width))
    return array(c_type(dtype), name, lines)
