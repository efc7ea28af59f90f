"""VCD and FST, streamed through pywellen so that the file's size does not matter."""

import math
import os
import re
import sys
import tempfile
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pywellen

from zeropoint.errors import InputError, ZeropointError, printable
from zeropoint.trace.readers.source import Pick, Place, Signal, Source, Watch
from zeropoint.trace.recording import Changes, Recording
from zeropoint.trace.words import Value, Words

BATCH = 1 << 16  # changes of one signal that are gathered before NumPy takes them
MOST_SAMPLES = 1 << 24  # without a clock
_TAIL_BYTES = 1 << 16
_VCD_START = re.compile(rb"\s*\$(date|version|timescale|comment|scope|var|attrbegin)\b")
_FST_START = b"\0" + (329).to_bytes(8)  # the header block, and its length
_WHOLE_LINE = re.compile(rb"#\d+|\$end|[01xXzZ]\S+|[bBrRs]\S+\s+\S+")
_AGAIN = "write it again, and let the simulation finish"

Log = tuple[list[int], list[Value]]


def is_waveform(path: Path, start: bytes) -> bool:
    named = path.suffix.lower() in (".vcd", ".fst")
    return named or bool(_VCD_START.match(start)) or start.startswith((_FST_START, b"\xfe\0\0"))


def _ends_in_a_block(path: Path) -> bool:
    """An FST is a row of blocks, each a byte for its type and then its length."""
    size, end = path.stat().st_size, 0
    with path.open("rb") as file:
        while end < size:
            file.seek(end + 1)
            end += 1 + max(8, int.from_bytes(file.read(8)))
    return end > size


class _Console:
    """pywellen prints its warnings and panics on the process's own streams."""

    def __init__(self, printed: IO[bytes]) -> None:
        self._printed = printed
        self._own = {stream: os.dup(stream) for stream in (1, 2)}

    def divert(self) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        for stream in self._own:
            os.dup2(self._printed.fileno(), stream)

    def restore(self) -> None:
        for stream, own in self._own.items():
            os.dup2(own, stream)

    def close(self) -> None:
        self.restore()
        for own in self._own.values():
            os.close(own)

    def text(self) -> str:
        self._printed.seek(0)
        return self._printed.read(_TAIL_BYTES).decode(errors="replace")


class _Unreadable(Exception):
    """pywellen gave up on the file."""


@contextmanager
def _guarded() -> Iterator[_Console]:
    with tempfile.TemporaryFile() as printed:
        console = _Console(printed)
        try:
            console.divert()
            yield console
        except (ZeropointError, KeyboardInterrupt, MemoryError):
            raise
        except BaseException as error:  # a panic is no `Exception`
            if isinstance(error, Exception) and not isinstance(error, RuntimeError):
                raise
            raise _Unreadable(printable(" ".join(str(error).split()), 160)) from None
        finally:
            console.close()


def _signal(variable: Any) -> Signal:
    name: str = variable.name
    scope: str = variable.full_name.removesuffix(name).rstrip(".")
    if name.startswith("["):  # a word of an array, which pywellen shows as a scope
        scope, _, array_name = scope.rpartition(".")
        name = array_name + name
    full_name = f"{scope}.{name}".lstrip(".")
    *scopes, name = [part for part in scope.split(".") if part] + name.split("/")
    return Signal(tuple(scopes), name, variable.bitwidth, str(variable.signal_id), full_name)


class Waveform(Source):
    def __init__(self, path: Path) -> None:
        self.path = path
        waveform = self._open()
        self._variables = {}
        signals = []
        for variable in waveform.all_vars():
            if variable.is_bit_vector and variable.bitwidth:
                signals.append(_signal(variable))
                self._variables[signals[-1].key] = variable
        super().__init__(path, str(waveform.file_format), signals)
        scale = waveform.timescale
        exponent = scale.unit.to_exponent() if scale else None
        self._tick_ns = None if exponent is None else scale.factor * 10.0 ** (exponent + 9)
        self._last_tick, self._ends_bare = 0, False
        if self.kind == "VCD":
            self._inspect_end(waveform.version)
        elif _ends_in_a_block(path):
            self.cut_off = "it ends in the middle of a block"

    def _open(self) -> Any:
        try:
            with _guarded():
                return pywellen.Waveform(str(self.path), stream_only=True)
        except _Unreadable as error:
            raise InputError(
                f"{self.path}: is cut off, or is no VCD or FST waveform ({error}); {_AGAIN}"
            ) from None
        except UnicodeEncodeError:
            raise InputError(f"{self.path}: the name is not UTF-8; rename the file") from None

    def _inspect_end(self, writer: str) -> None:
        """A VCD has no end mark, but a cut seldom falls between two lines."""
        with self.path.open("rb") as file:
            file.seek(max(0, self.path.stat().st_size - _TAIL_BYTES))
            tail = file.read()
        ticks = [int(tick) for tick in re.findall(rb"^#(\d{1,19})\b", tail, re.MULTILINE)]
        self._last_tick = max(ticks, default=0)
        self._ends_bare = bool(re.search(rb"\n#\d+\s*\Z", tail))
        if last_line := tail.rpartition(b"\n")[2].strip():
            ends_its_lines = re.search("Verilat|Icarus", writer)
            in_order = ticks[-1:] in ([], [self._last_tick])
            self.may_be_cut_off = True
            if ends_its_lines or not in_order or not _WHOLE_LINE.fullmatch(last_line):
                self.cut_off = "it ends in the middle of a line"

    def place(self, recording: Recording, cycle: int) -> Place:
        if self._tick_ns is None:
            return Place(cycle)
        return Place(cycle, round(recording.tick(cycle) * self._tick_ns, 6))

    def record(
        self, picks: Mapping[str, Pick], clock: Pick | None, watch: Watch = lambda _: None
    ) -> Recording:
        recording = Recording({role: pick.width for role, pick in picks.items()})
        samples = None if clock else self._sample_ticks()
        wanted = [*picks.values(), *([clock] if clock else [])]
        logs: dict[Any, Log] = {pick.signal.key: ([], []) for pick in wanted}

        def take(before: float) -> None:
            taken = {key: self._take(key, log, before) for key, log in logs.items()}

            def changes(pick: Pick) -> Changes:
                whole = taken[pick.signal.key]
                return Changes(whole.ticks, pick.take(whole.words))

            if clock:
                edges = recording.rising_edges(changes(clock))
            else:
                assert samples is not None
                due = samples[recording.cycles : bisect_left(samples, before)]
                edges = np.arange(due.start, due.stop, due.step)
            recording.extend(edges, {role: changes(p) for role, p in picks.items()}, bool(clock))
            watch(recording)

        recording.last_cycle_in_doubt = not clock and self._ends_bare
        self._stream(logs, take)
        take(math.inf)
        return recording

    def _take(self, key: Any, log: Log, before: float) -> Changes:
        """Changes at the current tick wait, as the clock's edge may come after them."""
        ticks, values = log
        count = bisect_left(ticks, before)
        words = Words.of(values[:count], self._variables[key].bitwidth)
        changes = Changes(np.fromiter(ticks, np.int64, count), words)
        del ticks[:count], values[:count]
        return changes

    def _stream(self, logs: dict[Any, Log], take: Callable[[int], None]) -> None:
        # This runs for every change in the file, so it does nothing that NumPy can do later.
        def on_change(tick: int, key: Any, value: Value) -> None:
            ticks, values = logs[str(key)]
            ticks.append(tick)
            values.append(value)
            if len(ticks) > BATCH and ticks[0] < tick:
                console.restore()
                take(tick)
                console.divert()

        waveform = self._open()
        with self._reading() as console:
            waveform.stream_changes(on_change, [self._variables[key] for key in logs])

    @contextmanager
    def _reading(self) -> Iterator[_Console]:
        """What was read of a file that is cut off is kept, to say how far it was right."""
        try:
            with _guarded() as console:
                yield console
                backwards = re.search(r"time decreased from (\d+) to (\d+)", console.text())
        except (_Unreadable, OverflowError) as error:
            if self.cut_off or self.may_be_cut_off:
                self.cut_off = "it ends in the middle of a line"
                return
            raise InputError(f"{self.path}: is cut off or damaged ({error}); {_AGAIN}") from None
        if backwards and not self.cut_off:
            raise InputError(
                f"{self.path}: its time goes back from #{backwards[1]} to #{backwards[2]}, so it "
                f"is damaged or holds two runs; {_AGAIN}"
            )

    def _sample_ticks(self) -> range:
        """A logic analyser's VCD has no clock. Its samples are the grid that all changes lie on."""
        first, last, period = None, self._last_tick, 0

        def on_step(tick: int, *_: object) -> None:
            nonlocal first, last, period
            first = tick if first is None else first
            last, period = max(last, tick), math.gcd(period, tick - first)

        waveform = self._open()
        with self._reading():
            waveform.stream_time_steps(on_step, list(self._variables.values()))
        if first is None:
            return range(0)
        period = period or last - first or 1
        if (last - first) // period >= MOST_SAMPLES:
            raise InputError(
                f"{self.path}: has no clock that could be found, and no regular samples; "
                "name the clock with --clock"
            )
        step = f"{period * self._tick_ns:g} ns" if self._tick_ns else f"{period} ticks"
        self.notes.append(f"no clock: a sample was taken every {step}; --clock names one")
        return range(first, last + 1, period)
