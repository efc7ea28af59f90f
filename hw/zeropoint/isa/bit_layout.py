"""Bit fields as plain data, so that the compiler can pack them without importing Amaranth."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple, TypeAlias


class Signed(NamedTuple):
    width: int


Kind: TypeAlias = "int | Signed | type[Enum] | BitLayout"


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
            self.fields[name] = field = BitField(self.width, _width(kind), kind)
            self.width += field.width


def _width(kind: Kind) -> int:
    if isinstance(kind, type):
        return max(int(member.value).bit_length() for member in kind)
    return kind if isinstance(kind, int) else kind.width
