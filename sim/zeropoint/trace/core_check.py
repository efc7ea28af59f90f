"""A trace of the core against golden, one inference at a time while the file is read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from zeropoint.golden.network import Inference, infer
from zeropoint.model.graph import Graph
from zeropoint.model.layers import STAGES
from zeropoint.model.match import Match
from zeropoint.model.schedule import Schedule
from zeropoint.model.tensor import Array
from zeropoint.trace import alignment, excerpts
from zeropoint.trace.comparator import (
    DIFFERS,
    LANE_TYPES,
    TOO_MANY,
    Beats,
    Comparator,
    Comparison,
    Mismatch,
    earliest,
)
from zeropoint.trace.diagnosis import Diagnosis, diagnose_layer
from zeropoint.trace.diagnosis.layer_run import LayerRun
from zeropoint.trace.diagnosis.order import MOST_LAG
from zeropoint.trace.handshake import Handshake
from zeropoint.trace.probe import CorePorts
from zeropoint.trace.readers.source import Source
from zeropoint.trace.recording import CYCLE, HIGH, Recording
from zeropoint.trace.verdict import LayerView, TraceVerdict, Views, first_failure

_MARGIN = max(MOST_LAG, excerpts.REACH) + 1  # cycles that are kept around those being compared


@dataclass(frozen=True)
class Workload:
    """What the core was asked to do. `events` labels the bits of `probe_events`."""

    graph: Graph
    schedule: Schedule
    inputs: Sequence[Sequence[Array]]
    match: Match
    events: Mapping[str, int]


class CoreCheck:
    """With `aligns`, the trace may start and end anywhere, and the inputs repeat."""

    def __init__(
        self,
        source: Source,
        ports: CorePorts,
        workload: Workload,
        aligns: bool = False,
        with_views: bool = False,
        advance: Callable[[int], None] = lambda _: None,
    ) -> None:
        self._source, self._ports, self._work = source, ports, workload
        self._aligns, self._with_views, self._advance = aligns, with_views, advance
        self._layers, self._lanes = workload.graph.layers, workload.schedule.lanes
        self._comparator = Comparator(workload.schedule, self._layers)
        self._streams: dict[str, Handshake] = {}
        self._waiting = {
            stage: [Beats(np.zeros(0, CYCLE), np.zeros((0, self._lanes), LANE_TYPES[stage]))]
            for stage in ports.stages
        }
        # For each stage, the beats from the start of inference `_number` to the first that waits.
        self._skipped: dict[str, int] | None = None if aligns else dict.fromkeys(ports.stages, 0)
        self._number = self._done = self._followed = self._begun_at = self._compared = 0
        self._stopped = False
        self._values = 0  # of one inference, at all four stages
        self._first: Mismatch | None = None
        self._diagnosis, self._views = Diagnosis(), Views()

    def run(self) -> TraceVerdict:
        source, ports = self._source, self._ports
        recording = source.record(
            ports.picks, ports.clock, lambda grown: self._take(grown, grown.cycles - _MARGIN, False)
        )
        self._take(recording, recording.cycles - recording.last_cycle_in_doubt, True)
        found = [self._first, *(stream.fault for stream in self._streams.values())]
        if not self._compared and not (self._aligns and self._first):
            found = [Mismatch(self._why_no_beats(recording))]
        self._values = self._values or self._count_values(self._infer(0))
        return TraceVerdict(
            self._compared,
            self._values * max(len(self._work.inputs), -(-self._compared // self._values)),
            first_failure(found, source, recording),
            self._diagnosis.hints,
            self._diagnosis.pattern,
            tuple(source.notes),
            self._views,
        )

    def _why_no_beats(self, recording: Recording) -> str:
        why = "no valid is ever 1 outside reset" if recording.cycles else "the clock never rises"
        return f"no beats, so nothing was compared: {why}"

    def _infer(self, number: int) -> Inference:
        work = self._work
        return infer(work.graph, work.inputs[number % len(work.inputs)], work.match)

    def _count_values(self, golden: Inference) -> int:
        return sum(self._comparator.count(stage, golden.layers) for stage in STAGES)

    def _take(self, recording: Recording, stop: int, ended: bool) -> None:
        self._recording, tracks = recording, recording.tracks
        self._streams = self._streams or self._make_streams(recording)
        faults = {name for name, stream in self._streams.items() if stream.fault}
        for name, stream in self._streams.items():
            cycles = stream.follow(self._followed, stop)
            if name in self._waiting and len(cycles):
                self._waiting[name].append(tracks[f"probe_{name}_data"].beats(cycles, self._lanes))
            elif stream.fault and name not in faults:
                self._show_fault(name)
        self._followed = max(self._followed, stop)
        while not self._stopped and self._is_due(ended):
            if self._skipped is None:
                self._align()
            else:
                self._compare_next(self._skipped)
        if self._stopped:
            self._drop_surplus()
        if not ended:
            oldest = self._followed if self._stopped else self._begun_at
            for track in tracks.values():
                track.forget_before(oldest - _MARGIN)

    def _make_streams(self, recording: Recording) -> dict[str, Handshake]:
        tracks, reset = recording.tracks, recording.tracks.get("rst")
        streams = {
            stage: Handshake(
                {}, tracks[f"probe_{stage}_valid"], None, reset, f"probe_{stage}_valid"
            )
            for stage in self._ports.stages
        }
        for stem, fields in self._ports.channels.items():
            valid, payload = f"{stem}valid", {name: tracks[name] for name in fields}
            streams[stem] = Handshake(payload, tracks[valid], tracks[f"{stem}ready"], reset, valid)
        return streams

    def _is_last(self) -> bool:
        return not self._aligns and self._number == len(self._work.inputs) - 1

    def _is_due(self, ended: bool) -> bool:
        """Whether an inference's beats are there. One stage that runs far ahead is enough."""
        counts = {stage: sum(map(len, parts)) for stage, parts in self._waiting.items()}
        if ended:
            return any(counts.values()) or not (self._aligns or self._first)
        skipped = self._skipped or {}
        inferences = [
            (count + skipped.get(stage, 0)) / self._comparator.beats[stage]
            for stage, count in counts.items()
        ]
        return max(inferences) > 2 or (min(inferences) >= 1 and not self._is_last())

    def _compare_next(self, skipped: dict[str, int]) -> None:
        beats = {}
        for stage, parts in self._waiting.items():
            waiting, count = Beats.joined(parts), self._comparator.beats[stage]
            # The last inference gets all that is left, so that surplus beats fail.
            due = len(waiting) if self._is_last() else max(0, count - skipped[stage])
            beats[stage] = replace(waiting[:due], skipped=skipped[stage] if self._aligns else None)
            self._waiting[stage], skipped[stage] = [waiting[due:]], max(0, skipped[stage] - count)
        golden = self._infer(self._number)
        comparison = self._comparator.compare(beats, golden.layers, self._number)
        self._compared += comparison.compared
        self._values = self._values or self._count_values(golden)
        end = max((int(b.cycles[-1]) for b in beats.values() if len(b)), default=self._followed - 1)
        if fails := None if self._first else comparison.first_mismatch:
            self._explain(fails, beats, golden)
        if self._with_views and (fails or not self._done):
            self._show(comparison, beats, golden, max(end, self._begun_at) + 1)
        self._stopped, self._begun_at = self._is_last(), max(self._begun_at, end + 1)
        self._done += 1
        self._number = (self._number + 1) % len(self._work.inputs)
        self._advance(min(self._done, len(self._work.inputs)))

    def _drop_surplus(self) -> None:
        for stage, parts in self._waiting.items():
            if len(waiting := Beats.joined(parts)) and not self._first:
                self._first = Mismatch(TOO_MANY, cycle=int(waiting.cycles[0]), stage=stage)
            self._waiting[stage] = [waiting[:0]]

    def _align(self) -> None:
        """The earliest stage says most about the place. The others are sought near it."""
        comparator = self._comparator
        seen = {stage: Beats.joined(parts) for stage, parts in self._waiting.items()}
        lead = next(stage for stage, beats in seen.items() if len(beats))
        best, number = alignment.Alignment(0, -1, 0), 0
        for candidate in range(len(self._work.inputs)):
            # With the next inference behind it, as the capture may run on into that.
            found = alignment.align(seen[lead], *self._expected(lead, candidate, 2))
            if found.share > best.share and found.start < comparator.beats[lead]:
                best, number = found, candidate
            if best.share == 1:
                break
        if cause := alignment.why_unaligned(seen[lead], best, comparator.beats[lead]):
            self._first, self._stopped = Mismatch(cause, stage=lead), True
            return
        starts = {}
        for stage, beats in seen.items():
            count = comparator.beats[stage]
            near = count + comparator.same_place(lead, best.start, stage)
            if stage == lead or not len(beats):
                starts[stage] = near
            else:
                want, used = self._expected(stage, number - 1, 3)
                starts[stage] = alignment.align(beats, want, used, near).start
        whole = min(start // comparator.beats[stage] for stage, start in starts.items())
        self._number = (number - 1 + whole) % len(self._work.inputs)
        self._skipped = {s: start - whole * comparator.beats[s] for s, start in starts.items()}
        self._source.notes.append(
            f"aligned: the capture starts at beat {best.start:,} of {lead} in inference {number}"
        )

    def _expected(self, stage: str, first: int, count: int) -> tuple[Array, Array]:
        inferences = (self._infer(number).layers for number in range(first, first + count))
        values, used = zip(
            *(self._comparator.expected_beats(stage, g) for g in inferences), strict=True
        )
        return np.concatenate(values), np.concatenate(used)

    def _explain(self, mismatch: Mismatch, beats: Mapping[str, Beats], golden: Inference) -> None:
        stage = str(mismatch.stage)
        track, work = self._recording.tracks[f"probe_{stage}_data"], self._work
        index = len(self._layers) - 1 if mismatch.layer_index is None else mismatch.layer_index
        layer = LayerRun.of(work.graph, golden, index, work.match)
        self._first = mismatch if mismatch.index is None else layer.explained(mismatch)
        self._diagnosis = diagnose_layer(
            self._comparator,
            beats,
            golden.layers,
            layer,
            replace(mismatch, layer_index=index),
            complete=self._is_last(),
            sample=partial(track.beats, lanes=self._lanes),
            shown=self._shown,
        )
        if (index, stage) == (0, "acc") and mismatch.cause == DIFFERS and not self._diagnosis.hints:
            self._source.notes.append("the first sums differ: were this input and model run?")

    def _shown(self, cycle: int) -> int:
        return self._source.place(self._recording, cycle).cycle

    def _is_first(self, mismatch: Mismatch) -> bool:
        found = (self._first, *(stream.fault for stream in self._streams.values()))
        return earliest([other for other in found if other]) is mismatch

    def _show_fault(self, stem: str) -> None:
        fault, tracks = self._streams[stem].fault, self._recording.tracks
        if self._with_views and fault and fault.cycle is not None and self._is_first(fault):
            cycles = excerpts.cycles_around(fault.cycle, self._recording.cycles)
            names = (self._streams[stem].name, f"{stem}ready", *self._ports.channels.get(stem, ()))
            columns = {n: excerpts.bit_cells(tracks[n], cycles) for n in names if n in tracks}
            self._show_waves(cycles, fault.cycle, columns)

    def _show_waves(self, cycles: Array, at: int, columns: dict[str, list[excerpts.Cell]]) -> None:
        shown = [self._shown(cycle) for cycle in cycles.tolist()]
        self._views.waves = excerpts.Waves(shown, self._shown(at), columns)

    def _show(
        self, found: Comparison, beats: Mapping[str, Beats], golden: Inference, stop: int
    ) -> None:
        views, comparator = self._views, self._comparator
        views.inference = self._number
        views.layers = [
            LayerView(
                layer.name,
                " + ".join(operator.origin.type for operator in layer.operators),
                {
                    stage: comparator.difference(seen, stage, index, tensor)
                    for stage, seen in beats.items()
                    if (tensor := getattr(golden.layers[index], stage)) is not None
                },
            )
            for index, layer in enumerate(self._layers)
        ]
        if self._recording.cycles:
            views.timeline = self._timeline(found.layer_ends, min(stop, self._recording.cycles))
        first = self._first
        if first and first.cycle is not None and self._is_first(first):
            cycles = excerpts.cycles_around(first.cycle, self._recording.cycles)
            dtype = golden.layers[first.layer_index or 0].relu.dtype
            columns = {
                stage: self._stage_cells(stage, seen, golden, cycles, dtype)
                for stage, seen in beats.items()
            }
            self._show_waves(cycles, first.cycle, columns)

    def _stage_cells(
        self, stage: str, seen: Beats, golden: Inference, cycles: Array, codes: np.dtype
    ) -> list[excerpts.Cell]:
        dtype, skipped = np.dtype(np.int32) if stage == "acc" else codes, seen.skipped or 0
        want, used = (a[skipped:] for a in self._comparator.expected_beats(stage, golden.layers))
        due = excerpts.due_in(cycles, seen.cycles, want.view(dtype), used)
        data = self._recording.tracks[f"probe_{stage}_data"].beats(cycles, self._lanes)
        return excerpts.lane_cells(replace(data, values=data.values.view(dtype)), due)

    def _timeline(self, ends: Sequence[int | None], stop: int) -> excerpts.Timeline:
        tracks, start = self._recording.tracks, min(self._begun_at, stop - 1)

        def high(name: str, bit: int = 0) -> excerpts.Share:
            return lambda first, last: tracks[name].levels(first, last, bit) == HIGH

        rows = {f"{stage} beats": high(f"probe_{stage}_valid") for stage in self._ports.stages[-1:]}
        if "probe_events" in tracks:
            rows |= {label: high("probe_events", bit) for label, bit in self._work.events.items()}
        for stem in self._ports.channels:
            if stem.startswith("m_axi"):
                rows[f"{stem} stalled"] = self._streams[stem].stalled
        layers, begin = [], start
        for index, end in enumerate(ends):
            if end is not None:
                layers.append((index, self._shown(begin), self._shown(end)))
                begin = min(end + 1, stop - 1)
        shares = excerpts.shares(rows, start, stop)
        return excerpts.Timeline(self._shown(start), self._shown(stop - 1) + 1, layers, shares)
