"""How a tensor's values lie in the beats of one stream."""

from dataclasses import dataclass

import numpy as np

from zeropoint.errors import InputError, quoted
from zeropoint.model.tensor import Array, Shape
from zeropoint.trace.readers.source import Signal, Source

WIDEST_LANE = 64


@dataclass(frozen=True)
class Layout:
    """Rows of `row` values, each in as few beats as hold it. A row is a pixel, or the tensor."""

    shape: Shape
    lanes: int
    row: int

    @classmethod
    def nearest(cls, shape: Shape, lanes: int, beats: int | None) -> "Layout":
        """The packed one, unless the count of `beats` is nearer that of another."""
        rows = [int(np.prod(shape[axis:])) for axis in range(len(shape))]
        layouts = [cls(shape, lanes, row) for row in rows]
        return layouts[0] if beats is None else min(layouts, key=lambda one: abs(one.beats - beats))

    @property
    def padded(self) -> int:
        return -(-self.row // self.lanes) * self.lanes

    @property
    def beats(self) -> int:
        return int(np.prod(self.shape)) // self.row * self.padded // self.lanes

    def to_beats(self, tensor: Array) -> Array:
        rows = np.pad(tensor.reshape(-1, self.row), ((0, 0), (0, self.padded - self.row)))
        return rows.reshape(-1, self.lanes)

    def to_tensor(self, beats: Array) -> Array:
        return beats.reshape(-1, self.padded)[:, : self.row].reshape(self.shape)

    def element(self, beat: int, lane: int) -> int:
        row, place = divmod(beat % self.beats * self.lanes + lane, self.padded)
        return row * self.row + place


def value_bits(expected: Array) -> int:
    """An int64 array is seldom meant as such: it is what NumPy makes of a list."""
    if expected.itemsize < 8:
        return 8 * expected.itemsize
    return next(bits for bits in (8, 16, 32, 64) if holds(expected, bits))


def holds(expected: Array, bits: int) -> bool:
    least, most = int(expected.min()), int(expected.max())
    return most < 1 << bits if least >= 0 else max(-least - 1, most) < 1 << bits - 1


def is_signed(expected: Array, bits: int) -> bool:
    """Whether a lane of so many bits is in two's complement."""
    needs_top_bit = expected.min() >= 0 and int(expected.max()) >> bits - 1
    return expected.dtype.kind == "i" and not needs_top_bit


def split_word(
    source: Source,
    signal: Signal,
    width: int,
    lanes: int | None,
    expected: Array,
    beats: int | None,
) -> tuple[int, int]:
    """The lanes of a word, and the bits of each. `beats` is None where it says nothing."""
    bits, name = value_bits(expected), quoted(signal.full_name)
    if lanes is None:
        even = [n for n in range(1, width + 1) if not width % n and width // n <= WIDEST_LANE]
        lanes = width // bits if not width % bits or width > WIDEST_LANE else 1
        counts = [n for n in (lanes, *even) if n == 1 or holds(expected, width // n)]
        counts += range(1, width // bits + 1)
        fitting = (n for n in counts if Layout.nearest(expected.shape, n, beats).beats == beats)
        lanes = next(fitting, lanes)
    if not width % lanes and width // lanes <= WIDEST_LANE:
        return lanes, width // lanes
    if lanes * bits > width:
        raise InputError(
            f"{source.path}: {name} has {width} bits, which are not {lanes} lanes; "
            "check --lanes, or select bits as in --data 'name[31:0]'"
        )
    source.notes.append(f"only the lowest {lanes * bits} of the {width} bits of {name} are read")
    return lanes, bits
