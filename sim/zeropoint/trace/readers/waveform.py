"""VCD and FST, read through pywellen a part at a time, so that the file's size does not matter."""

import math
import re
import shutil
import tempfile
import weakref
from bisect import bisect_left
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pywellen

from zeropoint.errors import InputError
from zeropoint.trace.readers import litescope, vcd_pieces
from zeropoint.trace.readers.source import Pick, Place, Signal, Source, Watch
from zeropoint.trace.readers.wellen import UnreadableError, backwards, guarded
from zeropoint.trace.recording import Recording
from zeropoint.trace.words import Changes, Value, Words

BATCH = 1 << 17  # streamed changes of one signal that are gathered before NumPy takes them
MOST_SAMPLES = 1 << 24  # without a clock
_TAIL_BYTES = 1 << 16
_VCD_START = re.compile(rb"\s*\$(date|version|timescale|comment|scope|var|attrbegin)\b")
_FST_START = b"\0" + (329).to_bytes(8)  # the header block, and its length
_WHOLE_LINE = re.compile(rb"#\d+|\$end|[01xXzZ]\S+|[bBrRs]\S+\s+\S+")
_AGAIN = "write it again, and let the simulation finish"
_STANDARD = "write it again, or convert it with GTKWave's vcd2fst"

Take = Callable[[Mapping[Any, Changes]], None]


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
        self.path = self._file = path
        is_litescope = self._standardize()
        waveform = self._open()
        self._variables, self._positions = {}, {}
        signals = []
        for position, variable in enumerate(waveform.all_vars()):
            if variable.is_bit_vector and variable.bitwidth:
                signals.append(_signal(variable))
                self._variables[signals[-1].key] = variable
                self._positions[signals[-1].key] = position
        super().__init__(path, str(waveform.file_format), signals)
        self.sample_clock = litescope.sample_clock(signals) if is_litescope else None
        scale = waveform.timescale
        exponent = scale.unit.to_exponent() if scale else None
        self._tick_ns = None if exponent is None else scale.factor * 10.0 ** (exponent + 9)
        self._last_tick, self._ends_bare, self._end = 0, False, self._file.stat().st_size
        if self.kind == "VCD":
            self._inspect_end(waveform.version)
        elif _ends_in_a_block(path):
            self.cut_off = "it ends in the middle of a block"

    def _standardize(self) -> bool:
        """Whether it is in LiteScope's dialect, which pywellen gets as a standard copy."""
        with self.path.open("rb") as file:
            if not _VCD_START.match(file.read(4096)):
                return False
            header = vcd_pieces.read_header(self.path)
            if not (standard := litescope.standard_header(header)):
                return False
            self._file = Path(tempfile.mkdtemp(prefix="zeropoint-"), "trace.vcd")
            weakref.finalize(self, shutil.rmtree, self._file.parent)
            file.seek(len(header))
            with self._file.open("wb") as copy:
                copy.write(standard)
                shutil.copyfileobj(file, copy)
        return True

    def _why_unreadable(self, error: UnreadableError) -> str:
        with self._file.open("rb") as file:
            start = file.read(4096)
        if _VCD_START.match(start):
            if vcd_pieces.read_header(self._file):
                return f"has a VCD header that cannot be read ({error}); {_STANDARD}"
            return f"is cut off, as its header has no end; {_AGAIN}"
        if start.startswith(_FST_START):
            why = (
                "is cut off" if _ends_in_a_block(self._file) else "is unfinished, or cannot be read"
            )
            return f"{why} ({error}); {_AGAIN}"
        if b"$" in start[:16] or _FST_START.startswith(start):
            return f"is cut off in its first bytes; {_AGAIN}"
        return f"is no VCD or FST waveform ({error}); check its name's ending"

    def _open(self) -> Any:
        try:
            with guarded():
                return pywellen.Waveform(str(self._file), stream_only=True)
        except UnreadableError as error:
            raise InputError(f"{self.path}: {self._why_unreadable(error)}") from None
        except UnicodeEncodeError:
            raise InputError(f"{self.path}: the name is not UTF-8; rename the file") from None

    def _inspect_end(self, writer: str) -> None:
        """A VCD has no end mark, but a cut seldom falls between two lines."""
        with self._file.open("rb") as file:
            file.seek(max(0, self._file.stat().st_size - _TAIL_BYTES))
            tail = file.read().replace(b"\r", b"\n")
        ticks = [int(tick) for tick in re.findall(rb"^#(\d{1,19})\b", tail, re.MULTILINE)]
        self._last_tick = max(ticks, default=0)
        self._ends_bare = bool(re.search(rb"\n#\d+\s*\Z", tail))
        if last_line := tail.rpartition(b"\n")[2].strip():
            ends_its_lines = re.search("Verilat|Icarus", writer)
            in_order = ticks[-1:] in ([], [self._last_tick])
            self.may_be_cut_off = True
            if ends_its_lines or not in_order or not _WHOLE_LINE.fullmatch(last_line):
                self.cut_off = "it ends in the middle of a line"
                self._end -= len(tail.rpartition(b"\n")[2])

    def place(self, recording: Recording, cycle: int) -> Place:
        if self._tick_ns is None:
            return Place(cycle)
        return Place(cycle, round(recording.tick(cycle) * self._tick_ns, 6))

    def record(
        self, picks: Mapping[str, Pick], clock: Pick | None, watch: Watch = lambda _: None
    ) -> Recording:
        recording = Recording({role: pick.width for role, pick in picks.items()})
        recording.last_cycle_in_doubt = not clock and self._ends_bare
        samples = range(0) if clock else self._sample_ticks()
        signals = {pick.signal.key: pick.signal for pick in (*picks.values(), clock) if pick}
        held = {
            k: Changes(np.zeros(0, np.int64), Words.of([], s.width or 1))
            for k, s in signals.items()
        }
        latest = 0

        def take(batch: Mapping[Any, Changes], is_last: bool = False) -> None:
            """Changes at the newest tick wait, as the clock's edge may come in the next batch."""
            nonlocal latest
            spans = [changes.ticks[[0, -1]] for changes in batch.values() if len(changes.ticks)]
            if spans and np.min(spans) < latest:
                raise backwards(latest, np.min(spans))
            latest, due = int(np.max([[latest, latest], *spans])), {}
            for key, earlier in held.items():
                changes = Changes.joined([earlier, batch.get(key, earlier[:0])])
                count = len(changes.ticks) if is_last else int(changes.ticks.searchsorted(latest))
                due[key], held[key] = changes[:count], changes[count:]

            def picked(pick: Pick) -> Changes:
                return Changes(due[pick.signal.key].ticks, pick.take(due[pick.signal.key].words))

            if clock:
                edges = recording.rising_edges(picked(clock))
            else:
                ticks = samples[
                    recording.cycles : None if is_last else bisect_left(samples, latest)
                ]
                edges = np.arange(ticks.start, ticks.stop, ticks.step)
            recording.extend(edges, {role: picked(p) for role, p in picks.items()}, bool(clock))
            watch(recording)

        is_plain = clock and clock.signal.width == 1 and not clock.inverted
        is_alone = clock and all(pick.signal.key != clock.signal.key for pick in picks.values())
        only_rises = clock.signal.key if clock and is_plain and is_alone else None
        self._attempt(lambda: self._read(list(signals.values()), only_rises, take))
        take({}, is_last=True)
        return recording

    def _attempt(self, read: Callable[[], None]) -> None:
        """What was read of a file that is cut off is kept, to say how far it was right."""
        try:
            read()
        except UnreadableError as error:
            if not (self.cut_off or self.may_be_cut_off):
                raise InputError(
                    f"{self.path}: has value changes that cannot be read ({error}); {_STANDARD}"
                ) from None
            self.cut_off = self.cut_off or "it ends in the middle of a line"

    def _read(self, signals: list[Signal], clock: Any, take: Take) -> None:
        header = vcd_pieces.read_header(self._file) if self.kind == "VCD" else b""
        names = {self._variables[signal.key].name for signal in signals}
        if not header or names & vcd_pieces.split_buses(header):
            return self._stream(signals, take)
        keys = {self._positions[signal.key]: signal.key for signal in signals}
        spans = vcd_pieces.cut_into_spans(self._file, len(header), self._end)
        job = vcd_pieces.Job(self._file, len(header), spans, list(keys), self._positions.get(clock))
        with closing(vcd_pieces.read_pieces(job)) as pieces:
            for piece in pieces:
                take({keys[position]: changes for position, changes in piece.items()})

    def _stream(self, signals: list[Signal], take: Take) -> None:
        logs: dict[Any, tuple[list[int], list[Value]]] = {s.key: ([], []) for s in signals}

        def flush() -> None:
            batch = {}
            for signal in signals:
                (ticks, values), logs[signal.key] = logs[signal.key], ([], [])
                words = Words.of(values, signal.width or 1)
                batch[signal.key] = Changes(np.array(ticks, np.int64), words)
            take(batch)

        # This runs for every change in the file, so it does nothing that NumPy can do later.
        def on_change(tick: int, key: Any, value: Value) -> None:
            ticks, values = logs[f"{key!s}"]
            ticks.append(tick)
            values.append(value)
            if len(ticks) > BATCH:
                console.restore()
                flush()
                console.divert()

        waveform = self._open()
        try:
            with guarded() as console:
                waveform.stream_changes(on_change, [self._variables[key] for key in logs])
        finally:
            flush()

    def _sample_ticks(self) -> range:
        """A logic analyser's VCD has no clock. Its samples are the grid that all changes lie on."""
        first, last, period = None, self._last_tick, 0

        def on_step(tick: int, *_: object) -> None:
            nonlocal first, last, period
            first = tick if first is None else first
            last, period = max(last, tick), math.gcd(period, tick - first)

        def read() -> None:
            with guarded():
                waveform.stream_time_steps(on_step, list(self._variables.values()))

        waveform = self._open()
        self._attempt(read)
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
