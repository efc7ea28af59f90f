"""A text trace once it is cut into columns. Each row is one sample."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from zeropoint.errors import InputError, quoted
from zeropoint.trace.readers import numbers
from zeropoint.trace.readers.source import Pick, Place, Radix, Signal, Source, Watch
from zeropoint.trace.readers.text import Document, Row
from zeropoint.trace.recording import Recording
from zeropoint.trace.words import Changes, Value, Words

WIDEST = 1 << 16
_RANGE = re.compile(r"(.+?)\s*\[(\d{1,5})(?::|\.\.)(\d{1,5})\]")
_BIT = re.compile(r"(.+?)\s*\[(\d{1,5})\]")
_DECIMAL = re.compile(r"(0|[1-9]\d*)(\.0+)?")


@dataclass
class Column:
    name: str
    cells: Sequence[str]
    width: int | None = None
    radix: Radix | None = None

    @classmethod
    def titled(cls, title: str, cells: Sequence[str], width: int | None = None) -> "Column":
        """`q[7:0]` and `q[7..0]` give the width. `width` is that of a title without a range."""
        if found := _RANGE.fullmatch(title):
            return cls(found[1], cells, abs(int(found[2]) - int(found[3])) + 1)
        return cls(title, cells, width)

    @cached_property
    def distinct(self) -> dict[str, tuple[Radix | None, str]]:
        """For each different cell, in the order of the file: its own radix, and its digits."""
        return {c: numbers.own_radix(numbers.normalised(c)) for c in dict.fromkeys(self.cells)}

    @property
    def is_flag(self) -> bool:
        return all(
            (d[1:2] in ("", ".") and numbers.whole(d) in (0, 1)) or numbers.is_unknown(d)
            for _, d in self.distinct.values()
        )


@dataclass
class Labels:
    """For each row: its line, and the cycle and the time that the file gives it."""

    lines: Sequence[int]
    cycles: Sequence[int] | None = None
    times_ns: Sequence[float] | None = field(default=None)


def split_columns(document: Document, header: Row, rows: Sequence[Row]) -> list[Sequence[str]]:
    """A short row is refused, as it may have lost any of its cells."""
    if not rows:
        return [[] for _ in header.cells]
    for row in rows:
        if len(row.cells) != len(header.cells):
            short = len(row.cells) < len(header.cells)
            is_last = row.line > document.text.rstrip().count("\n")
            why = "the file is cut off" if short and is_last else "the row is damaged"
            raise document.error(
                row.line,
                f"has {len(row.cells)} cells, and line {header.line} has {len(header.cells)}, "
                f"so {why}; export the trace again",
            )
    return list(zip(*(row.cells for row in rows), strict=True))


def whole_numbers(document: Document, rows: Sequence[Row], cells: Sequence[str]) -> list[int]:
    """A column that numbers the samples."""
    with suppress(ValueError):
        return list(map(int, cells))
    counts = []
    for row, cell in zip(rows, cells, strict=True):
        if (count := numbers.whole(cell)) is None:
            raise document.error(
                row.line, f"{quoted(cell)} is no sample's number; use the file as it was written"
            )
        counts.append(count)
    return counts


def with_bits_joined(columns: list[Column]) -> list[Column]:
    """Columns q[0], q[1], ... as the bus q. They take the place of a bus of unknown radix."""
    buses: dict[str, dict[int, Column]] = {}
    for column in columns:
        if (found := _BIT.fullmatch(column.name)) and column.width in (None, 1) and column.is_flag:
            buses.setdefault(found[1], {})[int(found[2])] = column
    for name, bits in buses.items():
        own = [column for column in columns if column.name == name]
        if len(bits) != max(bits) - min(bits) + 1 or any(c.width != len(bits) for c in own):
            continue
        parts = [bits[bit] for bit in sorted(bits, reverse=True)]
        gone = {id(column) for column in parts}
        if not any(column.radix for column in own):
            rows = zip(*([cell[:1] for cell in part.cells] for part in parts), strict=True)
            cells = list(map("".join, rows))
            columns = [*columns, Column(name, cells, len(bits), Radix.BINARY)]
            gone |= {id(column) for column in own}
        columns = [column for column in columns if id(column) not in gone]
    return columns


class Table(Source):
    def __init__(
        self,
        document: Document,
        kind: str,
        columns: list[Column],
        labels: Labels,
        radix: Radix | None,
    ) -> None:
        signals = []
        for key, column in enumerate(columns):
            *scope, name = re.split(r"[/|.]", column.name.strip("/"))
            instances = tuple(part.rpartition(":")[2] for part in scope)  # Quartus: type:instance
            signals.append(Signal(instances, name, column.width, key, column.name))
        super().__init__(document.path, kind, signals)
        self._document, self._labels, self._radix = document, labels, radix
        self._columns = {signal: column for signal, column in zip(signals, columns, strict=True)}
        self._has_read_decimals = False
        self.may_be_cut_off = document.ends_in_a_line
        # By column: a line that has a value of it and is no row, and what to say of that.
        self.unreadable: dict[str, tuple[int, str]] = {}

    def place(self, recording: Recording, cycle: int) -> Place:
        row, labels = recording.tick(cycle), self._labels
        is_sample = recording.cycles == len(labels.lines)
        return Place(
            labels.cycles[row] if labels.cycles and is_sample else cycle,
            labels.times_ns[row] if labels.times_ns else None,
            labels.lines[row],
        )

    def could_be_clock(self, signal: Signal) -> bool:
        column = self._columns[signal]
        return column.is_flag and {0, 1} <= set(map(numbers.whole, column.distinct))

    def is_flag(self, signal: Signal) -> bool:
        return signal.width in (None, 1) and self._columns[signal].is_flag

    def holds_numbers(self, signal: Signal) -> bool:
        cells = self._columns[signal].distinct
        return not cells or any(map(numbers.is_number_like, cells))

    def width_for(self, signal: Signal, bits: int, lanes: int | None) -> int:
        if signal.width and signal.width > 1:
            return signal.width
        column, word = self._columns[signal], bits * (lanes or 1)
        radix = self._radix_of(column)
        if radix in numbers.DECIMAL:
            needed = [numbers.decimal_bits(d, radix) for _, d in column.distinct.values()]
            # Unsigned digits are bits, so one stray value must not change the others' sign.
            most = sorted(needed)[len(needed) * 9 // 10] if needed else 1
            most = most if radix == Radix.UNSIGNED else max(needed, default=1)
            return (
                word
                if most <= word
                else (lanes or 1) << (-(-most // (lanes or 1)) - 1).bit_length()
            )
        sizes = self._digit_bits(signal, radix) or {word}
        # Without leading zeros, the digits say only how wide the word is at least.
        is_padded = len(sizes) == 1 and min(sizes) >= 8 * (lanes or 1)
        return max(sizes) if is_padded else -(-max(sizes) // word) * word

    def _digit_bits(self, signal: Signal, radix: Radix) -> set[int]:
        return {
            min(len(digits) * numbers.DIGIT_BITS[own or radix], WIDEST)
            for own, digits in self._columns[signal].distinct.values()
            if (own or radix) not in numbers.DECIMAL and digits and not numbers.is_unknown(digits)
        }

    def _radix_of(self, column: Column) -> Radix:
        """Only what the file says counts: a radix row, a prefix on each value, or a minus."""
        if column.radix and self._radix not in (None, column.radix):
            note = f"{quoted(column.name)} is read as {column.radix}, as the file says"
            self.notes += [note] * (note not in self.notes)
        if radix := column.radix or self._radix:
            return radix
        known = [(own, d) for own, d in column.distinct.values() if not numbers.is_unknown(d)]
        if all(own for own, _ in known):
            return (known[0][0] if known else None) or Radix.HEX
        if self.may_be_cut_off and known[1:] and all(own for own, _ in known[:-1]):
            last = list(column.distinct)[-1]
            if list(column.cells).index(last) == len(column.cells) - 1:
                raise self._bad_cell(column, last, "")
        if self.kind != "Vivado ILA CSV" and any(re.match(r"-\d", d) for _, d in known):
            self._has_read_decimals = True
            return Radix.SIGNED
        # The stages of one design are printed alike, and that after a ReLU may show no minus.
        if self._has_read_decimals and all(_DECIMAL.fullmatch(digits) for _, digits in known):
            self.notes.append(
                f"{quoted(column.name)} is read as signed, as the column before it is"
            )
            return Radix.SIGNED
        sample = ", ".join(quoted(cell) for cell in list(column.distinct)[:3])
        raise InputError(
            f"{self.path}: does not say in which radix {quoted(column.name)} is written "
            f"({sample}); give --radix hex, signed, unsigned or binary"
        )

    def _bad_cell(self, column: Column, cell: str, problem: str) -> InputError:
        row = list(column.cells).index(cell)
        if self.may_be_cut_off and row == len(column.cells) - 1:
            problem = (
                f"{problem or 'has no radix'}; its line has no end, so the file may be cut off"
            )
        return self._document.error(
            self._labels.lines[row], f"{quoted(cell)} in column {quoted(column.name)} {problem}"
        )

    def _changes(self, pick: Pick) -> Changes:
        column = self._columns[pick.signal]
        width = max(column.width or 0, pick.lowest + pick.width)
        if width > 1 and column.name in self.unreadable:  # an idle cycle's line has only flags
            line, why = self.unreadable[column.name]
            is_cut = self.may_be_cut_off and line > self._document.text.count("\n")
            raise self._document.error(line, why + ", unless the file is cut off" * is_cut)
        radix = Radix.UNSIGNED if width == 1 and pick.whole else self._radix_of(column)
        if column.width is None and not pick.whole:
            width = max(width, self.width_for(pick.signal, width, None), 64)
        values: list[Value] = []
        for cell, (own, digits) in column.distinct.items():
            try:
                values.append(numbers.parse(digits, own or radix, width))
            except ValueError as error:
                problem = "is not 0 or 1; check the signal's name" if width == 1 else error
                raise self._bad_cell(column, cell, str(problem)) from None
        order = {cell: index for index, cell in enumerate(column.distinct)}
        rows = np.fromiter(map(order.__getitem__, column.cells), np.int64, len(column.cells))
        return Changes(np.arange(len(rows)), pick.take(Words.of(values, width))[rows])

    def record(
        self, picks: Mapping[str, Pick], clock: Pick | None, watch: Watch = lambda _: None
    ) -> Recording:
        recording = Recording({role: pick.width for role, pick in picks.items()})
        edges = np.arange(len(self._labels.lines))
        if clock:
            edges = recording.rising_edges(self._changes(clock))
        changes = {role: self._changes(pick) for role, pick in picks.items()}
        recording.extend(edges, changes, clocked=clock is not None)
        watch(recording)
        return recording
