"""Values of a signal of any width, with X and Z, as arrays."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zeropoint.model.tensor import Array

Value = int | str  # a string of bits, highest first, if any is not 0 or 1

_ONES = str.maketrans("hHlLxXzZuUwW-", "1100000000000")
_UNKNOWNS = str.maketrans("1hHlLxXzZuUwW-", "00000111111111")


def _as_bytes(numbers: Sequence[Any], size: int) -> Array:
    """[number, byte]. A string among the numbers raises TypeError."""
    if size <= 8:
        return np.frombuffer(array("Q", numbers), np.uint8).reshape(-1, 8)[:, :size]
    to_bytes = int.to_bytes
    joined = b"".join([to_bytes(number, size, "little") for number in numbers])
    return np.frombuffer(joined, np.uint8).reshape(-1, size)


@dataclass(frozen=True)
class Words:
    """`bits` and `unknown` are [word, byte], lowest byte first."""

    bits: Array
    unknown: Array
    width: int

    @classmethod
    def of(cls, values: Sequence[Value], width: int) -> "Words":
        size = -(-width // 8)
        try:
            bits = _as_bytes(values, size)
            return cls(bits, np.zeros(bits.shape, np.uint8), width)
        except TypeError:
            ones = [int(v.translate(_ONES), 2) if isinstance(v, str) else v for v in values]
            masks = [int(v.translate(_UNKNOWNS), 2) if isinstance(v, str) else 0 for v in values]
            return cls(_as_bytes(ones, size), _as_bytes(masks, size), width)

    @classmethod
    def of_array(cls, numbers: Array, width: int) -> "Words":
        size = -(-width // 8)
        whole = numbers.astype(f"<u{1 << (size - 1).bit_length()}")
        bits = whole.view(np.uint8).reshape(-1, whole.itemsize)[:, :size]
        return cls(bits, np.zeros(bits.shape, np.uint8), width)

    def __len__(self) -> int:
        return len(self.bits)

    def __getitem__(self, rows: slice | Array) -> "Words":
        if isinstance(rows, slice):
            return Words(self.bits[rows], self.unknown[rows], self.width)
        return Words(self.bits.take(rows, 0), self.unknown.take(rows, 0), self.width)

    def part(self, lowest: int, width: int) -> "Words":
        if (lowest, width) == (0, self.width):
            return self

        def cut(packed: Array) -> Array:
            bits = np.unpackbits(packed, axis=1, bitorder="little")[:, lowest : lowest + width]
            return np.packbits(bits, axis=1, bitorder="little")

        return Words(cut(self.bits), cut(self.unknown), width)

    def differs(self, other: "Words") -> Array:
        return np.asarray(((self.bits != other.bits) | (self.unknown != other.unknown)).any(1))

    def lanes(self, count: int, signed: bool) -> tuple[Array, Array]:
        """[word, lane] of numbers, the lowest lane first, and of whether each has an X or a Z."""
        width = self.width // count
        size = next(size for size in (1, 2, 4, 8) if 8 * size >= width)

        def split(packed: Array) -> Array:
            if width != 8 * size:
                bits = np.unpackbits(packed, axis=1, bitorder="little")[:, : self.width]
                padded = np.zeros((len(packed), count, 8 * size), np.uint8)
                padded[:, :, :width] = bits.reshape(-1, count, width)
                packed = np.packbits(padded.reshape(-1, count * 8 * size), 1, bitorder="little")
            return np.ascontiguousarray(packed).view(f"<u{size}")

        values, spare = split(self.bits), 8 * size - width
        if signed:
            values = (values << spare).view(f"<i{size}") >> spare
        return values, split(self.unknown) != 0


@dataclass(frozen=True)
class Changes:
    """New values of a signal, in the order of the file's own time."""

    ticks: Array
    words: Words

    def last_of_each(self, keys: Array) -> tuple[Array, Words]:
        """Of the changes that share a key, only the last is ever seen."""
        kept = np.flatnonzero(np.diff(keys, append=keys[-1:] + 1))
        return (keys, self.words) if len(kept) == len(keys) else (keys[kept], self.words[kept])

    def __getitem__(self, rows: slice) -> "Changes":
        return Changes(self.ticks[rows], self.words[rows])

    @classmethod
    def joined(cls, parts: Sequence["Changes"]) -> "Changes":
        parts = [part for part in parts if len(part.ticks)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        fields = zip(*((p.ticks, p.words.bits, p.words.unknown) for p in parts), strict=True)
        ticks, bits, unknown = map(np.concatenate, fields)
        return cls(ticks, Words(bits, unknown, parts[0].words.width))
