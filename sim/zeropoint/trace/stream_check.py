"""One stream of any design against a tensor."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from zeropoint.errors import InputError, printable
from zeropoint.model.tensor import Array
from zeropoint.trace import alignment, excerpts
from zeropoint.trace.comparator import (
    DIFFERS,
    HAS_UNKNOWN,
    NOT_GIVEN,
    TOO_FEW,
    TOO_MANY,
    Beats,
    Difference,
    Mismatch,
    earliest,
    element_index,
)
from zeropoint.trace.diagnosis import Diagnosis, diagnose
from zeropoint.trace.diagnosis.layer_run import LayerRun
from zeropoint.trace.diagnosis.order import BeatRun
from zeropoint.trace.handshake import Handshake
from zeropoint.trace.lanes import Layout, is_signed, split_word, value_bits
from zeropoint.trace.latency import Placed
from zeropoint.trace.readers.source import Pick, Source
from zeropoint.trace.stream_ports import StreamPorts, possible_valids
from zeropoint.trace.verdict import LayerView, TraceVerdict, Views, first_failure

_MOST_STACKED = 1 << 19  # values of all inferences that a hint is worked out from


@dataclass(frozen=True)
class Target:
    """The expected tensor, and what is known of where it comes from.

    `runs` hold its layer for each of the inferences that are stacked in it. `earlier` has the
    stage that feeds it. With `known`, only those of its values are compared.
    """

    tensor: Array
    name: str
    layer: str | None = None
    layer_index: int | None = None
    stage: str | None = None
    runs: tuple[LayerRun, ...] = ()
    subject: str = "the stream"  # of a hint
    earlier: Mapping[str, Difference] = field(default_factory=dict)
    known: Array | None = None


class StreamCheck:
    """With `aligns`, the trace may start and end anywhere, and the tensor repeats."""

    def __init__(
        self, source: Source, ports: StreamPorts, target: Target, lanes: int | None, aligns: bool
    ) -> None:
        self._source, self._ports, self.target, self._aligns = source, ports, target, aligns
        self._tensor = tensor = np.atleast_1d(target.tensor)
        if lanes and lanes % len(ports.data):
            raise InputError(
                f"{source.path}: {lanes} lanes cannot be shared among {len(ports.data)} columns; "
                "check --lanes and --data"
            )
        each = lanes // len(ports.data) if lanes else 1 if len(ports.data) > 1 else None
        self._data = {}
        for number, (signal, bits) in enumerate(ports.data):
            width = len(bits) or source.width_for(signal, value_bits(tensor), each)
            self._data[f"data {number}"] = Pick(signal, width, bits.start, whole=not bits)
        self._recording = recording = source.record(self._data | ports.flags, ports.clock)
        tracks, flags = recording.tracks, ports.flags
        self._handshake = Handshake(
            {str(pick): tracks[role] for role, pick in self._data.items()},
            tracks.get("valid"),
            tracks.get("ready"),
            tracks.get("reset"),
            name=str(flags.get("valid", "valid")),
        )
        cycles = self._handshake.follow(0, recording.cycles)
        in_doubt = recording.last_cycle_in_doubt and recording.cycles - 1 in cycles[-1:]
        for count in dict.fromkeys((len(cycles), len(cycles) - in_doubt)):
            self._split(each, None if aligns else count)
            if self._layout.beats == count and not aligns:
                break
        self._got = self._sample(cycles[:count])
        self._start = 0  # the expected beat that the trace's first is
        self._is_placed = False  # it was aligned, and fits only there
        self._overdue: Mismatch | None = None
        self._expect(target)
        self._unaligned = self._align() if aligns and len(self._got) else None
        if ports.lacks_valid:
            self._note_no_valid()

    def _note_no_valid(self) -> None:
        source, layout, count = self._source, self._layout, len(self._got)
        flags = [signal for signal in source.signals if source.is_flag(signal)]
        if count == layout.beats and not flags:
            return  # a plain list of values
        note = f"no valid was found for {self._whose('the data')}, so every cycle counts as a beat"
        if count != layout.beats:
            note += f": {count:,}, where the tensor has {layout.beats:,}"

            def holds_tensor(beats: int) -> bool:
                return Layout.nearest(self._tensor.shape, layout.lanes, beats).beats == beats

            if fitting := possible_valids(source, self._ports, flags, holds_tensor):
                note += f"; the right count comes with {printable(' or '.join(fitting), 300)}"
        stage = f"{self.target.stage}=" * (self.target.subject != Target.subject)
        source.notes.append(f"{note}; name one with --valid {stage}SIGNAL")

    def _whose(self, alone: str) -> str | None:
        return alone if self.target.subject == Target.subject else self.target.stage

    def _expect(self, target: Target) -> None:
        self.target, self._tensor = target, np.atleast_1d(target.tensor)
        known = np.ones(self._tensor.shape, bool) if target.known is None else target.known
        self._want = self._layout.to_beats(self._tensor.astype(self._got.values.dtype, copy=False))
        self._used = self._layout.to_beats(known)

    def against(self, target: Target) -> "StreamCheck":
        """The same beats, with another tensor of the same shape and type."""
        other = copy(self)
        other._expect(target)
        if self._unaligned:
            other._unaligned = other._align()
            other._expect(target)
        return other

    @property
    def cycles(self) -> int:
        return self._recording.cycles

    def shares_cycles(self, other: "StreamCheck") -> bool:
        return self._source is other._source and self._ports.clock == other._ports.clock

    def placed(self) -> Placed | None:
        if not self._is_placed:
            return None
        stalled = np.flatnonzero(self._handshake.stalled(0, self.cycles))
        return Placed(self._got.cycles, self._start, self._layout.beats, stalled)

    def beat_numbers(self) -> Array:
        """For each value of the tensor, the beat that it is in."""
        beats = np.arange(self._layout.beats).repeat(self._layout.lanes)
        return self._layout.to_tensor(beats)

    def last_needed(self, beats: Array) -> Array:
        """For each beat, the last of another stream that it needs, from those for each value."""
        return np.maximum.accumulate(self._layout.to_beats(beats).max(1))

    def lacks(self, beat: int, cycle: int) -> None:
        """Another stage shows that this beat was due."""
        element = self._layout.element(beat, 0)
        index, value = element_index(element, self._tensor), int(self._tensor.flat[element])
        self._overdue = self._overdue or Mismatch(
            NOT_GIVEN, cycle=cycle, index=index, expected=value
        )

    def _split(self, lanes: int | None, beats: int | None) -> None:
        self._splits = {
            role: split_word(self._source, pick.signal, pick.width, lanes, self._tensor, beats)
            for role, pick in self._data.items()
        }
        total = sum(count for count, _ in self._splits.values())
        self._layout = Layout.nearest(self._tensor.shape, total, beats)

    def _sample(self, cycles: Array) -> Beats:
        parts = [
            self._recording.tracks[role].beats(cycles, lanes, is_signed(self._tensor, bits), bits)
            for role, (lanes, bits) in self._splits.items()
        ]
        dtype = np.result_type(self._tensor, *(part.values for part in parts))
        values = np.hstack(
            [p.values for p in parts], dtype="i8" if dtype.kind == "f" else dtype, casting="unsafe"
        )
        return Beats(cycles, values, np.hstack([part.unknowns for part in parts]))

    def _beat_run(self) -> BeatRun:
        whole = not self._aligns or self._unaligned is not None
        got, want, used = self._got, self._want, self._used
        if not whole:
            want, used = (alignment.repeated(a, self._start, len(got)) for a in (want, used))
        sample = self._sample if "valid" in self._ports.flags else None  # for a lag against it
        return BeatRun(got, want, used, whole, sample, self._shown)

    def run(self, with_views: bool = False, explains: bool = True) -> TraceVerdict:
        source, got, run = self._source, self._got, self._beat_run()
        mismatch, diagnosis = self._first_wrong(run), Diagnosis()
        if mismatch and len(got) and explains:
            mismatch, diagnosis = self._explain(mismatch, run)
        views, used = self._views() if with_views else Views(), run.used
        self._note_layout()
        compared, size = int(used[: len(got)].sum()), self._tensor.size
        found = first_failure(
            [self._handshake.fault, mismatch, self._overdue], source, self._recording
        )
        return TraceVerdict(
            compared,
            size * max(1, -(-compared // size)),
            found and replace(found, **self._origin()),
            diagnosis.hints,
            diagnosis.pattern,
            tuple(dict.fromkeys(source.notes)),
            views,
        )

    def _origin(self) -> dict[str, Any]:
        target = self.target
        return {"layer": target.layer, "layer_index": target.layer_index, "stage": target.stage}

    def _note_layout(self) -> None:
        layout, (_, bits) = self._layout, self._splits["data 0"]
        names = ", ".join(printable(str(pick)) for pick in list(self._data.values())[:4])
        names += ", ..." * (len(self._data) > 4)
        lanes = f", as {layout.lanes} lanes of {bits} bits, lowest first" * (layout.lanes > 1)
        whose = self._whose("the data")
        self._source.notes.insert(0, f"{whose} is {names}{lanes}")
        if layout.padded > layout.row:
            self._source.notes.append(
                f"each {layout.row:,} values start a beat; the spare lanes are not compared"
            )

    def _align(self) -> str | None:
        """Why it failed, if it did."""
        if "valid" not in self._ports.flags and self._trim():
            return None
        got, tensor = self._got, self._tensor
        rows = {self._layout.row, tensor.shape[-1], tensor[0].size}
        layouts = [replace(self._layout, row=row) for row in sorted(rows, reverse=True)]
        tries = []
        for layout in {layout.beats: layout for layout in layouts[::-1]}.values():
            want = layout.to_beats(tensor.astype(got.values.dtype, copy=False))
            used = layout.to_beats(np.ones(tensor.shape, bool))
            for values in (got.values, got.values[:, ::-1])[: layout.lanes]:  # a known mistake
                found = alignment.align(replace(got, values=values), want, used)
                tries.append((found, layout, want, used))
                if found.share == 1:
                    break
        found, layout, want, used = max(tries, key=lambda one: (one[0].share, one[1].row))
        if cause := alignment.why_unaligned(got, found, len(want)):
            return cause
        self._start, self._layout, self._want, self._used = found.start, layout, want, used
        first = list(element_index(layout.element(found.start, 0), tensor))
        whose = self._whose("the capture")
        note = f"aligned: {whose} starts at element {first}"
        note += ", or at another that fits as well" * (found.places > 1)
        note += ", and runs on into a repeat of the tensor" * (found.start + len(got) > len(want))
        self._source.notes.append(note)
        self._is_placed = found.places == 1
        self._note_early_end(whose)
        return None

    def _note_early_end(self, whose: str | None) -> None:
        """Alone, a stream does not show whether it hangs or waits for its input."""
        cycles, beat = self._got.cycles, self._start + len(self._got)
        idle = self.cycles - 1 - int(cycles[-1])
        if beat % self._layout.beats and idle > 2 * np.diff(cycles).max(initial=1):
            missing = list(element_index(self._layout.element(beat, 0), self._tensor))
            self._source.notes.append(
                f"{whose} stops before element {missing}, and gives nothing in the last "
                f"{idle:,} cycles"
            )

    def _trim(self) -> bool:
        """Without a valid, idle cycles look like beats. Those around a whole tensor are cut off."""
        got, want = self._got, self._want
        if len(got) <= len(want):
            return False
        found = alignment.align(Beats(got.cycles[: len(want)], want), got.values, ~got.unknowns)
        start, stop = found.start, found.start + len(want)
        if found.share < 0.5 or stop > len(got):
            return False
        repeats = got.values == alignment.repeated(want, -start % len(want), len(got))
        if np.delete(repeats, slice(start, stop), 0).mean() >= 0.5:
            return False  # they are other frames, and so are compared
        self._got = got[start:stop]
        self._source.notes.append(
            f"aligned: with no valid, the {start:,} cycles before the tensor and the "
            f"{len(got) - stop:,} after it are not compared"
        )
        return True

    def _shown(self, cycle: int) -> int:
        return self._source.place(self._recording, cycle).cycle

    def _first_wrong(self, run: BeatRun) -> Mismatch | None:
        got, due = run.got, len(run.want)
        if self._unaligned:
            return Mismatch(self._unaligned)
        if not len(got):
            return Mismatch(f"no beats, so nothing was compared: {self._why_no_beats()}")
        if not len(run.wrong) and len(got) >= due:
            cause = f"{TOO_MANY} ({len(got):,} beats, and {due:,} hold the tensor)"
            return Mismatch(cause, cycle=int(got.cycles[due])) if len(got) > due else None
        beat = int(run.wrong[0]) if len(run.wrong) else len(got)
        lane = int(run.differing(got[beat : beat + 1], beat).argmax()) if len(run.wrong) else 0
        index = element_index(self._layout.element(self._start + beat, lane), self._tensor)
        found = Mismatch(TOO_FEW, index=index, expected=int(run.want[beat, lane]))
        if beat == len(got):
            return found
        found = replace(found, cycle=int(got.cycles[beat]))
        if got.unknowns[beat, lane]:
            return replace(found, cause=HAS_UNKNOWN)
        return replace(found, cause=DIFFERS, got=int(got.values[beat, lane]))

    def _why_no_beats(self) -> str:
        flags, clock = self._ports.flags, self._ports.clock
        if not self._recording.cycles:
            return f"{printable(str(clock))} never rises" if clock else "the trace has no samples"
        levels = [f"{printable(str(p))} at {int(role != 'reset')}" for role, p in flags.items()]
        return f"no cycle has {' and '.join(levels)}"

    def _scattered(self, part: Beats, rows: slice | Array) -> Difference:
        """With these beats at these places among the expected ones."""
        got, (seen, unknown) = self._want.copy(), np.zeros((2, *self._want.shape), bool)
        seen[rows] = self._used[rows]
        got[rows] = np.where(seen[rows], part.values, got[rows])
        unknown[rows] = part.unknowns & seen[rows]
        return Difference(self._tensor, *map(self._layout.to_tensor, (got, seen, unknown)))

    def shown_difference(self) -> Difference:
        """Of the pass through the tensor that the first wrong beat is in."""
        count, wrong = len(self._want), self._beat_run().wrong
        first = (self._start + int(wrong[0] if len(wrong) else 0)) // count * count - self._start
        part = self._got[max(0, first) : first + count]
        return self._scattered(part, slice(max(0, -first), max(0, -first) + len(part)))

    def received(self) -> Difference | None:
        """What the stream gave. None if beats are missing or spare, or if repeats differ."""
        got, count = self._got, len(self._want)
        if self._unaligned or not len(got) or (len(got) != count and not self._aligns):
            return None
        rows = (self._start + np.arange(len(got))) % count
        whole = self._scattered(got, rows)
        differs = (self._layout.to_beats(whole.got)[rows] != got.values) | got.unknowns
        return None if (differs & self._used[rows]).any() else whole

    def _explain(self, mismatch: Mismatch, run: BeatRun) -> tuple[Mismatch, Diagnosis]:
        target, layer = self.target, None
        stages = {**target.earlier, str(target.stage): self.shown_difference()}
        if (runs := target.runs) and mismatch.index:
            number, row = divmod(mismatch.index[0], len(self._tensor) // len(runs))
            own = replace(mismatch, index=(row, *mismatch.index[1:]), stage=target.stage)
            mismatch = replace(runs[number].explained(own), index=mismatch.index, inference=number)
            # All inferences together show more of a layer with few outputs.
            layer = LayerRun.stacked(runs) if self._tensor.size <= _MOST_STACKED else None
            if not layer:
                layer = runs[number]
                for stage, whole in stages.items():
                    rows = len(whole.got) // len(runs)
                    stages[stage] = whole[number * rows : (number + 1) * rows]
        return mismatch, diagnose(target.subject, [run], stages, layer)

    def _views(self) -> Views:
        target = self.target
        stages = {target.stage or "stream": self.shown_difference()}
        views = Views(
            layers=[LayerView(target.name, "", stages)], timeline=self.timeline({"": self})
        )
        if (cycle := self.first_wrong_cycle()) is not None:
            around = excerpts.cycles_around(cycle, self.cycles)
            columns = self.flag_cells(around) | {"data": self.data_cells(around)}
            views.waves = self.waves(around, cycle, columns)
        return views

    def first_wrong_cycle(self) -> int | None:
        found = (self._handshake.fault, self._first_wrong(self._beat_run()), self._overdue)
        first = earliest([own for own in found if own])
        return first.cycle if first else None

    def flag_cells(self, cycles: Array) -> dict[str, excerpts.Column]:
        tracks, flags = self._recording.tracks, self._ports.flags
        return {str(pick): excerpts.bit_cells(tracks[role], cycles) for role, pick in flags.items()}

    def data_cells(self, cycles: Array) -> excerpts.Column:
        run = self._beat_run()
        due = excerpts.due_in(cycles, self._got.cycles, run.want, run.used)
        return excerpts.lane_cells(self._sample(cycles), due)

    def waves(self, cycles: Array, at: int, columns: dict[str, excerpts.Column]) -> excerpts.Waves:
        return excerpts.Waves(list(map(self._shown, cycles.tolist())), self._shown(at), columns)

    def timeline(self, streams: Mapping[str, "StreamCheck"]) -> excerpts.Timeline | None:
        """Of streams with this one's cycles, by what stands before the names of their rows."""
        if not self.cycles:
            return None
        rows: dict[str, excerpts.Share] = {}
        for prefix, stream in streams.items():
            rows[f"{prefix}beats"] = excerpts.beat_share(stream._got.cycles)
            if "ready" in stream._ports.flags:
                rows[f"{prefix}stalled"] = stream._handshake.stalled
        cycles = np.concatenate([stream._got.cycles for stream in streams.values()])
        start, stop = (
            (int(cycles.min()), int(cycles.max()) + 1) if len(cycles) else (0, self.cycles)
        )
        shown = self._shown(start), self._shown(stop - 1) + 1
        return excerpts.Timeline(*shown, [], excerpts.shares(rows, start, stop))
