"""What every reader offers."""

import gc
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from zeropoint.trace.recording import Recording
from zeropoint.trace.words import Words


class Radix(StrEnum):
    HEX = "hex"
    SIGNED = "signed"
    UNSIGNED = "unsigned"
    BINARY = "binary"
    OCTAL = "octal"


@dataclass(frozen=True)
class Signal:
    """Two names of one net share a `key`. Text often does not give a `width`."""

    scope: tuple[str, ...]
    name: str
    width: int | None
    key: Hashable
    full_name: str


@dataclass(frozen=True)
class Pick:
    """`width` bits of a signal, from bit `lowest` up."""

    signal: Signal
    width: int
    lowest: int = 0
    inverted: bool = False
    whole: bool = True  # no bits were selected, so a value that does not fit is an error

    def take(self, words: Words) -> Words:
        part = words.part(self.lowest, self.width)
        return Words(part.bits ^ 1, part.unknown, 1) if self.inverted else part

    def __str__(self) -> str:
        bits = "" if self.whole else f"[{self.lowest + self.width - 1}:{self.lowest}]"
        return "!" * self.inverted + self.signal.full_name + bits


class Place(NamedTuple):
    """Where the user finds a cycle."""

    cycle: int
    time_ns: float | None = None
    line: int | None = None


Watch = Callable[[Recording], None]


class Source(ABC):
    """An opened trace. `notes` say what was assumed or skipped in reading it."""

    def __init__(self, path: Path, kind: str, signals: list[Signal]) -> None:
        self.path, self.kind, self.signals = path, kind, signals
        self.notes: list[str] = []
        self.cut_off: str | None = None  # what shows that the file is not whole
        self.may_be_cut_off = False
        self.has_other_streams = False  # a log, of which only one stream's lines were read
        self.sample_clock: Pick | None = None  # the format's own, with one edge for each sample
        self.all_are_data = False  # its columns have no names, and are the lanes of a beat

    @abstractmethod
    def record(
        self, picks: Mapping[str, Pick], clock: Pick | None, watch: Watch = lambda _: None
    ) -> Recording:
        """Sample the signals. `watch` is called each time that the recording has grown."""

    @abstractmethod
    def place(self, recording: Recording, cycle: int) -> Place: ...

    def could_be_clock(self, signal: Signal) -> bool:
        return signal.width == 1

    def is_flag(self, signal: Signal) -> bool:
        return signal.width == 1

    def holds_numbers(self, signal: Signal) -> bool:
        return True

    def width_for(self, signal: Signal, bits: int, lanes: int | None) -> int:
        """A signal's width, if it holds `lanes` values that are expected to have `bits` each."""
        return signal.width or 1


@contextmanager
def without_collector() -> Iterator[None]:
    """Readers make millions of small objects, which the collector would search for cycles."""
    collects = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collects:
            gc.enable()
