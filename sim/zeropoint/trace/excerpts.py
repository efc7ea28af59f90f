"""The parts of a recording that the page draws."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from zeropoint.model.tensor import Array
from zeropoint.trace.comparator import Beats
from zeropoint.trace.recording import Track

REACH = 8  # cycles on each side of the first error
_BINS = 300

# For each cycle with a beat: its expected lanes and which of them matter, or None for a surplus.
Due = Mapping[int, tuple[Array, Array] | None]
Share = Callable[[int, int], Array]  # for each cycle of a span, whether something holds


@dataclass(frozen=True)
class Cell:
    text: str
    kind: str = ""  # "beat", "idle" or "wrong"
    expected: str | None = None


Column = list[list[Cell]]  # [cycle][lane]


@dataclass(frozen=True)
class Waves:
    """A column for each signal."""

    cycles: list[int]
    marked: int
    columns: dict[str, Column]


@dataclass(frozen=True)
class Timeline:
    """`rows` hold a share of the cycles for each of the even bins from `start` to `stop`."""

    start: int
    stop: int
    layers: list[tuple[int, int, int]]  # index, first cycle, last cycle
    rows: dict[str, list[float]]


def cycles_around(cycle: int, cycles: int) -> Array:
    return np.arange(max(0, cycle - REACH), min(cycles, cycle + REACH + 1))


def bit_cells(track: Track, cycles: Array) -> Column:
    """In hex, as a waveform viewer shows them."""
    words, cells = track.at(cycles), []
    for bits, unknown in zip(words.bits, words.unknown, strict=True):
        digits = zip(bits[::-1].tobytes().hex(), unknown[::-1].tobytes().hex(), strict=True)
        text = "".join(digit if mask == "0" else "x" for digit, mask in digits)
        cells.append([Cell(text[-((track.width + 3) // 4) :], "" if bits.any() else "idle")])
    return cells


def due_in(cycles: Array, beat_cycles: Array, want: Array, used: Array) -> Due:
    beats = range(*np.searchsorted(beat_cycles, [cycles[0], cycles[-1] + 1]))
    return {int(beat_cycles[n]): (want[n], used[n]) if n < len(want) else None for n in beats}


def lane_cells(data: Beats, beats: Due) -> Column:
    def cell(row: int, cycle: int, lane: int) -> Cell:
        value, is_unknown, due = data.values[row, lane], data.unknowns[row, lane], beats.get(cycle)
        text = "X" if is_unknown else str(value)
        if due is not None and due[1][lane] and (is_unknown or value != due[0][lane]):
            return Cell(text, "wrong", str(due[0][lane]))
        is_spare = due is not None and not due[1][lane]
        return Cell(text, "beat" if cycle in beats and not is_spare else "idle")

    lanes, cycles = range(data.values.shape[1]), data.cycles.tolist()
    return [[cell(row, cycle, lane) for lane in lanes] for row, cycle in enumerate(cycles)]


def beat_share(cycles: Array) -> Share:
    return lambda start, stop: np.arange(stop - start) < np.diff(cycles.searchsorted([start, stop]))


def shares(rows: Mapping[str, Share], start: int, stop: int) -> dict[str, list[float]]:
    edges = np.linspace(start, stop, min(_BINS, stop - start) + 1).astype(np.int64).tolist()
    spans = list(pairwise(edges))
    return {
        name: [round(float(holds(*span).mean()), 3) for span in spans]
        for name, holds in rows.items()
    }
