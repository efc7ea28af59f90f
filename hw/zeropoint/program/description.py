"""A program as JSON and a run of array bytes, and back.

Each object is stored under the name of its kind, with its fields by name. A field that is added
later needs a default that means what its absence meant.
"""

import dataclasses
import math
from collections.abc import Mapping
from enum import Enum
from functools import cache
from typing import Any

import numpy as np

from zeropoint.program.stored_names import KINDS, NAMES

_PLAIN = {int, bool, str, type(None)}  # most values, which JSON takes as they are


@cache
def _field_names(kind: type) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


class Encoder:
    """An object is written once into `objects`, and is known by its index there."""

    def __init__(self) -> None:
        self.objects: list[Any] = []
        self.data = bytearray()
        self._seen: dict[int, tuple[int, object]] = {}  # holds the object, so no id is reused

    def encode(self, value: Any) -> Any:
        if type(value) in _PLAIN:
            return value
        if type(value) is tuple:
            return [item if type(item) in _PLAIN else self.encode(item) for item in value]
        if id(value) in self._seen:
            return {"object": self._seen[id(value)][0]}
        if isinstance(value, Enum):
            return {"enum": [NAMES[type(value)], value.name]}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if isinstance(value, float):
            return value
        if isinstance(value, tuple | list):
            return [self.encode(item) for item in value]
        if isinstance(value, Mapping):
            return {"pairs": self.encode(list(value.items()))}
        if isinstance(value, range):
            return {"range": [value.start, value.stop, value.step]}
        if isinstance(value, np.generic):
            return self.encode(value.item())
        if isinstance(value, np.dtype):
            return {"dtype": value.str}
        if isinstance(value, bytes):
            return {"bytes": self._append(value)}
        if isinstance(value, np.ndarray):
            return {"array": [value.dtype.str, value.shape, self._append(value.tobytes())]}
        kind: type = type(value)
        fields = {name: self.encode(getattr(value, name)) for name in _field_names(kind)}
        self._seen[id(value)] = len(self.objects), value
        self.objects.append([NAMES[kind], fields])
        return {"object": len(self.objects) - 1}

    def _append(self, content: bytes) -> tuple[int, int]:
        self.data += content
        return len(self.data) - len(content), len(self.data)


def decode(objects: list[Any], data: bytes, kinds: Mapping[str, Any] = KINDS) -> Any:
    """The last of the objects, each of which may refer to those before it."""
    made: list[Any] = []

    def value_of(stored: Any) -> Any:
        match stored:
            case list():
                return tuple(map(value_of, stored))
            case {"object": index}:
                return made[index]
            case {"enum": [kind, name]}:
                return kinds[kind][name]
            case {"float": text}:
                return float(text)
            case {"pairs": pairs}:
                return dict(value_of(pairs))
            case {"range": numbers}:
                return range(*numbers)
            case {"dtype": name}:
                return np.dtype(name)
            case {"bytes": [start, stop]}:
                return data[start:stop]
            case {"array": [dtype, shape, [start, stop]]}:
                return np.frombuffer(data[start:stop], dtype).reshape(shape)
            case dict():
                raise KeyError(*stored)
        return stored

    for kind, fields in objects:
        made.append(kinds[kind](**{name: value_of(field) for name, field in fields.items()}))
    return made[-1]
