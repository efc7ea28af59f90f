"""One stream of any design against a tensor."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zeropoint.errors import InputError, printable
from zeropoint.model.tensor import Array
from zeropoint.trace import alignment, excerpts
from zeropoint.trace.comparator import (
    DIFFERS,
    HAS_UNKNOWN,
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
from zeropoint.trace.readers.source import Pick, Source
from zeropoint.trace.stream_ports import StreamPorts
from zeropoint.trace.verdict import LayerView, TraceVerdict, Views, first_failure


@dataclass(frozen=True)
class Target:
    """The expected tensor, and what is known of where it comes from.

    `runs` hold its layer for each of the inferences that are stacked in it.
    """

    tensor: Array
    name: str
    layer: str | None = None
    layer_index: int | None = None
    stage: str | None = None
    runs: tuple[LayerRun, ...] = ()


class StreamCheck:
    """With `aligns`, the trace may start and end anywhere, and the tensor repeats."""

    def __init__(
        self, source: Source, ports: StreamPorts, target: Target, lanes: int | None, aligns: bool
    ) -> None:
        self._source, self._ports, self._target, self._aligns = source, ports, target, aligns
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
        self._want = self._layout.to_beats(tensor.astype(self._got.values.dtype, copy=False))
        self._used = self._layout.to_beats(np.ones(tensor.shape, bool))
        self._start = 0  # the expected beat that the trace's first is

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

    def run(self, with_views: bool = False) -> TraceVerdict:
        unaligned = self._align() if self._aligns and len(self._got) else None
        source, got = self._source, self._got
        whole = not self._aligns or unaligned is not None
        want, used = self._want, self._used
        if not whole:
            want, used = (alignment.repeated(a, self._start, len(got)) for a in (want, used))
        sample = self._sample if "valid" in self._ports.flags else None  # for a lag against it
        run = BeatRun(got, want, used, whole, sample, self._shown)
        mismatch = Mismatch(unaligned) if unaligned else self._first_wrong(run)
        diagnosis, views = Diagnosis(), Views()
        if (mismatch and len(got)) or with_views:
            difference = self._difference(int(run.wrong[0]) if len(run.wrong) else 0)
            if mismatch and len(got):
                mismatch, diagnosis = self._explain(mismatch, run, difference)
            if with_views:
                views = self._views(run, difference, mismatch)
        self._note_layout()
        compared, size = int(used[: len(got)].sum()), self._tensor.size
        found = first_failure([self._handshake.fault, mismatch], source, self._recording)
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
        target = self._target
        return {"layer": target.layer, "layer_index": target.layer_index, "stage": target.stage}

    def _note_layout(self) -> None:
        layout, (_, bits) = self._layout, self._splits["data 0"]
        names = ", ".join(printable(str(pick)) for pick in list(self._data.values())[:4])
        names += ", ..." * (len(self._data) > 4)
        lanes = f", as {layout.lanes} lanes of {bits} bits, lowest first" * (layout.lanes > 1)
        self._source.notes.insert(0, f"the data is {names}{lanes}")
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
        note = f"aligned: the capture starts at element {first}"
        note += ", or at another that fits as well" * (found.places > 1)
        note += ", and runs on into a repeat of the tensor" * (found.start + len(got) > len(want))
        self._source.notes.append(note)
        return None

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

    def _difference(self, beat: int) -> Difference:
        """Of the pass through the tensor that this beat of the trace is in."""
        count = len(self._want)
        first = (self._start + beat) // count * count - self._start
        part = self._got[max(0, first) : first + count]
        rows = slice(max(0, -first), max(0, -first) + len(part))
        got, (seen, unknown) = self._want.copy(), np.zeros((2, *self._want.shape), bool)
        got[rows], seen[rows], unknown[rows] = part.values, True, part.unknowns
        return Difference(self._tensor, *map(self._layout.to_tensor, (got, seen, unknown)))

    def _explain(
        self, mismatch: Mismatch, run: BeatRun, difference: Difference
    ) -> tuple[Mismatch, Diagnosis]:
        target, layer = self._target, None
        if target.runs and mismatch.index:
            rows = len(self._tensor) // len(target.runs)
            number, row = divmod(mismatch.index[0], rows)
            layer, own = target.runs[number], replace(mismatch, index=(row, *mismatch.index[1:]))
            explained = layer.explained(replace(own, stage=target.stage))
            mismatch = replace(explained, index=mismatch.index, inference=number)
            difference = difference[number * rows : (number + 1) * rows]
        return mismatch, diagnose("the stream", [run], {str(target.stage): difference}, layer)

    def _views(self, run: BeatRun, difference: Difference, mismatch: Mismatch | None) -> Views:
        target, recording, cycles = self._target, self._recording, self._got.cycles
        views = Views(layers=[LayerView(target.name, "", {target.stage or "stream": difference})])
        if not recording.cycles:
            return views
        start, stop = (
            (int(cycles[0]), int(cycles[-1]) + 1) if len(cycles) else (0, recording.cycles)
        )

        def has_beat(first: int, last: int) -> Array:
            return np.arange(last - first) < np.diff(np.searchsorted(cycles, [first, last]))

        rows: dict[str, excerpts.Share] = {"beats": has_beat}
        rows |= {"stalled": self._handshake.stalled} if "ready" in self._ports.flags else {}
        shown = self._shown(start), self._shown(stop - 1) + 1
        views.timeline = excerpts.Timeline(*shown, [], excerpts.shares(rows, start, stop))
        first = earliest([found for found in (self._handshake.fault, mismatch) if found])
        if first and first.cycle is not None:
            around = excerpts.cycles_around(first.cycle, recording.cycles)
            columns = {
                str(pick): excerpts.bit_cells(recording.tracks[role], around)
                for role, pick in self._ports.flags.items()
            }
            due = excerpts.due_in(around, cycles, run.want, run.used)
            columns["data, by lane"] = excerpts.lane_cells(self._sample(around), due)
            shown_cycles = [self._shown(cycle) for cycle in around.tolist()]
            views.waves = excerpts.Waves(shown_cycles, self._shown(first.cycle), columns)
        return views
