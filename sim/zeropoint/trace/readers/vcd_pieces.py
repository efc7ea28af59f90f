"""A VCD as pieces that pywellen loads one by one, in several processes if there are many.

pywellen maps a whole file into memory, and its streaming costs a call for each change. A piece is
the header and a run of whole time steps, so it is a small VCD of its own.
"""

import os
import re
import sys
import tempfile
from array import array
from collections import Counter
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np
import pywellen

from zeropoint.errors import ToolError
from zeropoint.forking import map_forked
from zeropoint.trace.readers.source import without_collector
from zeropoint.trace.readers.wellen import guarded
from zeropoint.trace.words import Changes, Words

PIECE_BYTES = 1 << 24
PIECES_A_PROCESS = 3  # at least, to be worth its start
_MOST_PROCESSES = 4
_BLOCK = 1 << 16
_SLICE = 4096  # changes that become Python objects at once
_HEADER_END = re.compile(rb"\$enddefinitions\s+\$end\s")
_SELECTED = re.compile(rb"\$var\s+\S+\s+\d+\s+\S+\s+([^\s\[]+)\s*\[[-\d: ]+\]\s*\$end")
_STEP = re.compile(rb"\n#\d")

Piece = dict[int, Changes]


@dataclass(frozen=True)
class Job:
    """`variables` are positions among all of the file's. Of `clock`, only the rises matter."""

    path: Path
    header: int
    spans: list[tuple[int, int]]
    variables: list[int]
    clock: int | None


def _find(file: IO[bytes], pattern: re.Pattern[bytes], start: int) -> tuple[int, int] | None:
    while True:
        file.seek(start)
        block = file.read(_BLOCK + 256)
        if found := pattern.search(block):
            return start + found.start(), start + found.end()
        if len(block) <= _BLOCK:
            return None
        start += _BLOCK


def read_header(path: Path) -> bytes:
    """Empty if it has no end."""
    with path.open("rb") as file:
        found = _find(file, _HEADER_END, 0)
        file.seek(0)
        return file.read(found[1]) if found else b""


def split_buses(header: bytes) -> set[str]:
    """Names that a scope declares in parts. To join those, pywellen must see all their history."""
    scopes = (Counter(_SELECTED.findall(part)) for part in re.split(rb"\$(?:up)?scope\s", header))
    return {name.decode(errors="replace") for c in scopes for name in c if c[name] > 1}


def cut_into_spans(path: Path, header: int, end: int) -> list[tuple[int, int]]:
    cuts, size = [header], max(PIECE_BYTES, 8 * header)
    with path.open("rb") as file:
        while (found := _find(file, _STEP, cuts[-1] + size)) and found[0] + 1 < end:
            cuts.append(found[0] + 1)
    return list(pairwise([*cuts, max(header, end)]))


def _pairs(signal: Any, start: int, step: int) -> Iterator[list[tuple[int, Any]]]:
    firsts = range(start, len(signal), _SLICE * step)
    return (signal[first : min(first + _SLICE * step, len(signal)) : step] for first in firsts)


def _changes(signal: Any, width: int, start: int = 0, step: int = 1) -> Changes:
    if width <= 64:
        numbers = array("Q")
        try:
            for pairs in _pairs(signal, start, step):
                numbers.fromlist(list(chain.from_iterable(pairs)))
            ticks, values = np.frombuffer(numbers, np.uint64).reshape(-1, 2).T
            return Changes(ticks.astype(np.int64), Words.of_array(values, width))
        except TypeError:  # a value with X or Z is a string
            pass
    flat = list(chain.from_iterable(chain.from_iterable(_pairs(signal, start, step))))
    return Changes(np.array(flat[::2], np.int64), Words.of(flat[1::2], width))


def _clock_changes(signal: Any) -> Changes:
    """Most changes in a file are the clock's. Of a steady one, the falls need no reading."""
    first = 2 if len(signal) > 8 and signal[2][1] == 1 else 3
    rises = _changes(signal, 1, first, 2)
    periods = np.diff(rises.ticks)
    if len(periods) < 4 or not rises.words.bits.all() or np.ptp(periods) or periods[0] < 2:
        return _changes(signal, 1)
    between = np.stack([rises.ticks - 1, rises.ticks], axis=1).ravel()[1:]
    levels = Words.of_array(~np.arange(len(between), dtype=np.uint8) & 1, 1)
    after = first + 2 * len(rises.ticks) - 1
    ends = [[signal[n] for n in own] for own in (range(first), range(after, len(signal)))]
    head, tail = (_changes(pairs, 1) for pairs in ends)
    return Changes.joined([head, Changes(between, levels), tail])


def _load(piece: Path, job: Job) -> Piece:
    with without_collector(), guarded():
        variables = list(pywellen.Waveform(str(piece), multi_threaded=False).all_vars())
        return {
            n: _clock_changes(variables[n].signal)
            if n == job.clock
            else _changes(variables[n].signal, variables[n].bitwidth)
            for n in job.variables
        }


def _read_span(job: Job, folder: str, span: tuple[int, int]) -> Piece:
    (start, stop), piece = span, Path(folder, f"{os.getpid()}.vcd")
    piece.unlink(missing_ok=True)  # pywellen may still have the last piece mapped
    with job.path.open("rb") as file, piece.open("wb") as copy:
        copy.write(file.read(job.header) + b"\n")
        file.seek(start)
        copy.writelines(file.read(min(1 << 20, stop - at)) for at in range(start, stop, 1 << 20))
    return _load(piece, job)


def count_processes(pieces: int) -> int:
    """Those that read, beside the one that compares. None, for a small file."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    count = min(cores, _MOST_PROCESSES, pieces // PIECES_A_PROCESS)
    return count if count > 1 else 0


def read_pieces(job: Job) -> Generator[Piece, None, None]:
    with tempfile.TemporaryDirectory(prefix="zeropoint-") as folder:
        read, count = partial(_read_span, job, folder), count_processes(len(job.spans))
        try:
            yield from map_forked(read, job.spans, count) if count else map(read, job.spans)
        except ChildProcessError:
            raise ToolError(
                f"{job.path}: a process that was reading it stopped; check the free memory"
            ) from None
