"""Bit fields as plain data, so that the compiler can pack them without importing Amaranth.

Every width is written out. None follows from an enum, so a new member moves no field.
"""

import dataclasses
from collections.abc import Mapping
from enum import Enum
from typing import Any, NamedTuple, TypeAlias


class Signed(NamedTuple):
    width: int


class Code(NamedTuple):
    enum: type[Enum]
    width: int


Kind: TypeAlias = "int | Signed | Code | BitLayout"


class FieldOverflowError(ValueError):
    """A value does not fit its field."""


class BitField(NamedTuple):
    offset: int
    width: int
    kind: Kind

    @property
    def values(self) -> range:
        lowest = -(1 << self.width - 1) if isinstance(self.kind, Signed) else 0
        return range(lowest, lowest + (1 << self.width))


class BitLayout:
    """Fields one after the other, the first in the lowest bits."""

    def __init__(self, kinds: Mapping[str, Kind]) -> None:
        self.fields: dict[str, BitField] = {}
        self.width = 0
        for name, kind in kinds.items():
            width = kind if isinstance(kind, int) else kind.width
            if isinstance(kind, Code) and max(member.value for member in kind.enum) >> width:
                raise FieldOverflowError(f"{kind.enum.__name__} outgrows the field {name}")
            self.fields[name] = BitField(self.width, width, kind)
            self.width += width

    @classmethod
    def of(cls, record: type) -> "BitLayout":
        """Of a dataclass whose fields are made by `bits`."""
        return cls({field.name: field.metadata["kind"] for field in dataclasses.fields(record)})

    def pack(self, values: Mapping[str, int | Enum]) -> int:
        """Fields that are left out are 0."""
        packed = 0
        for name, given in values.items():
            value, field = int(given.value if isinstance(given, Enum) else given), self.fields[name]
            if not value:
                continue
            if value not in field.values:
                raise FieldOverflowError(f"{name} would be {value}")
            packed |= (value & (1 << field.width) - 1) << field.offset
        return packed

    def unpack(self, packed: int) -> dict[str, int]:
        values = {}
        for name, field in self.fields.items():
            value = packed >> field.offset & (1 << field.width) - 1
            values[name] = value if value in field.values else value - (1 << field.width)
        return values


def bits(kind: Kind) -> Any:
    """A dataclass's field of this kind, which is 0 unless it is given."""
    default = kind.enum(0) if isinstance(kind, Code) else 0
    return dataclasses.field(default=default, metadata={"kind": kind})
