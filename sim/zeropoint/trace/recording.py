"""Signals as the registers of one clock see them, cycle by cycle."""

from collections.abc import Mapping

import numpy as np

from zeropoint.model.tensor import Array
from zeropoint.trace.comparator import Beats
from zeropoint.trace.words import Changes, Words

LOW, HIGH, UNKNOWN = 0, 1, 2
CYCLE = np.dtype(np.int32)
_SPAN = 1 << 20
_EVER = np.iinfo(CYCLE).min


class Growing:
    """An array that is added to at its end. A view that was taken earlier stays as it was."""

    def __init__(self, start: Array) -> None:
        self._room, self._length = start.copy(), len(start)

    @property
    def array(self) -> Array:
        return self._room[: self._length]

    def extend(self, rows: Array) -> None:
        length = self._length + len(rows)
        if length > len(self._room):
            room = np.empty((2 * length, *self._room.shape[1:]), self._room.dtype)
            room[: self._length] = self.array
            self._room = room
        self._room[self._length : length] = rows
        self._length = length


class Track:
    """One signal: each value, with the first cycle that sees it. Before the first, it is X."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._restart(np.array([_EVER], CYCLE), Words.of(["x" * width], width))

    def _restart(self, cycles: Array, words: Words) -> None:
        self._cycles, self._bits, self._unknown = map(Growing, (cycles, words.bits, words.unknown))

    @property
    def _words(self) -> Words:
        return Words(self._bits.array, self._unknown.array, self.width)

    def _rows(self, cycles: Array | list[int]) -> Array:
        return np.searchsorted(self._cycles.array, np.asarray(cycles, CYCLE), side="right") - 1

    def extend(self, cycles: Array, words: Words) -> None:
        self._cycles.extend(cycles)
        self._bits.extend(words.bits)
        self._unknown.extend(words.unknown)

    def forget_before(self, cycle: int) -> None:
        first = int(self._rows([cycle])[0])
        self._restart(self._cycles.array[first:], self._words[first:])
        self._cycles.array[0] = _EVER

    def at(self, cycles: Array) -> Words:
        return self._words[self._rows(cycles)]

    def beats(self, cycles: Array, lanes: int, signed: bool = False, bits: int = 0) -> Beats:
        """Lanes of `bits` each, or an even share of the word."""
        width, spans = lanes * bits or self.width, np.array_split(cycles, len(cycles) // _SPAN + 1)
        return Beats.joined(
            [Beats(span, *self.at(span).part(0, width).lanes(lanes, signed)) for span in spans]
        )

    def levels(self, start: int, stop: int, bit: int = 0) -> Array:
        """LOW, HIGH or UNKNOWN for each cycle from `start` to before `stop`."""
        first, last = self._rows([start, max(start, stop - 1)]).tolist()
        words = self._words[first : last + 1].part(bit, 1)
        begins = np.maximum(self._cycles.array[first : last + 1], start)
        levels = np.where(words.unknown[:, 0], np.uint8(UNKNOWN), words.bits[:, 0])
        return np.repeat(levels, np.diff(begins, append=stop))


class Recording:
    """The tracks of the signals that were asked for, by the role of each. It grows while read."""

    def __init__(self, widths: Mapping[str, int]) -> None:
        self.tracks = {role: Track(width) for role, width in widths.items()}
        self.cycles = 0
        self.last_cycle_in_doubt = False  # it may only mark the end of the file
        self._clock = np.full(1, UNKNOWN, np.uint8)
        # Cycle, tick and period wherever the period changes: a steady clock needs no memory.
        self._periods = Growing(np.zeros((0, 3), np.int64))

    def rising_edges(self, clock: Changes) -> Array:
        ticks, words = clock.last_of_each(clock.ticks)
        levels = np.where(words.unknown[:, 0], np.uint8(UNKNOWN), words.bits[:, 0])
        levels = np.concatenate([self._clock, levels])
        self._clock = levels[-1:]
        return np.asarray(ticks[(levels[:-1] == LOW) & (levels[1:] == HIGH)])

    def extend(self, edges: Array, changes: Mapping[str, Changes], clocked: bool) -> None:
        """A register takes what was there before its edge; a sample is what is there at its own."""
        for role, change in changes.items():
            cycles = np.searchsorted(edges, change.ticks, side="right" if clocked else "left")
            self.tracks[role].extend(*change.last_of_each(self.cycles + cycles))
        periods = np.diff(edges, append=edges[-1:])
        new = np.flatnonzero(np.diff(periods, prepend=-1))
        self._periods.extend(np.stack([self.cycles + new, edges[new], periods[new]], axis=1))
        self.cycles += len(edges)

    def tick(self, cycle: int) -> int:
        periods = self._periods.array
        first, tick, period = periods[np.searchsorted(periods[:, 0], cycle, side="right") - 1]
        return int(tick + (cycle - first) * period)
