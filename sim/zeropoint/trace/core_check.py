"""A trace of the core against golden, one inference at a time while the file is read."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from zeropoint.golden.network import Inference, infer
from zeropoint.model.dataflow import Dataflow
from zeropoint.model.graph import Graph
from zeropoint.model.layers import STAGES
from zeropoint.model.match import Match
from zeropoint.model.schedule import Schedule
from zeropoint.model.tensor import Array
from zeropoint.trace import excerpts
from zeropoint.trace.bus_log import BusLog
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
from zeropoint.trace.core_views import CoreViews
from zeropoint.trace.diagnosis import Diagnosis, diagnose_layer
from zeropoint.trace.diagnosis.layer_run import LayerRun
from zeropoint.trace.diagnosis.order import MOST_LAG
from zeropoint.trace.handshake import Handshake
from zeropoint.trace.probe import CorePorts
from zeropoint.trace.read_check import ForeignWords, Image, ReadCheck
from zeropoint.trace.readers.source import Source
from zeropoint.trace.recording import CYCLE, HIGH, LOW, UNKNOWN, Recording
from zeropoint.trace.verdict import TraceVerdict, first_failure
from zeropoint.trace.window import Pipeline, Start, StartSearch, UnalignedError
from zeropoint.trace.wording import left_out
from zeropoint.trace.write_check import WRITE, DueWrites, WriteCheck

_MARGIN = max(MOST_LAG, excerpts.REACH) + 1  # cycles that are kept around those being compared

_MOST_TRIALS = 32  # starts of a capture that are tried in full


@dataclass(frozen=True)
class Workload:
    """What the core was asked to do. `events` labels the bits of `probe_events`."""

    graph: Graph
    schedule: Schedule
    dataflow: Dataflow
    inputs: Sequence[Sequence[Array]]
    match: Match
    events: Mapping[str, int]
    image: Image | None = None  # to hold against what the core reads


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
        self._pipeline = Pipeline(self._comparator.beats, workload.dataflow.pool_sources)
        self._bus = BusLog(ports.channels, workload.dataflow.writes.base_registers)
        self._writes = WriteCheck(workload.dataflow.writes, self._bus)
        self._reads = ReadCheck(ports.channels, workload.image) if workload.image else None
        self._infer = lru_cache(maxsize=3)(self._run_golden)
        self._search: StartSearch | None = None
        self._streams: dict[str, Handshake] = {}
        self._waiting = {
            stage: [Beats(np.zeros(0, CYCLE), np.zeros((0, self._lanes), LANE_TYPES[stage]))]
            for stage in ports.stages
        }
        # For each stage, the beats from the start of inference `_number` to the first that waits.
        self._skipped: dict[str, int] | None = None if aligns else dict.fromkeys(ports.stages, 0)
        self._number = self._done = self._followed = self._begun_at = self._compared = 0
        self._stopped = self._is_trial = False
        self._patience = 2  # inferences that one stage may run ahead before the others are given up
        self._values = 0  # of one inference, at all four stages
        self._first: Mismatch | None = None
        self._diagnosis = Diagnosis()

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
            (*source.notes, *self._writes.notes(), *left_out(self._work.schedule, self._layers)),
            self._page.views,
            self._writes.compared,
            dropped=self._work.schedule.dropped,
        )

    def foreign_words(self) -> ForeignWords | None:
        """Once it has run: those that the core read before the first mismatch."""
        before = self._first.cycle if self._first else None
        return self._reads.foreign_words(before) if self._reads else None

    def _why_no_beats(self, recording: Recording) -> str:
        why = "no valid is ever 1 outside reset" if recording.cycles else "the clock never rises"
        return f"no beats, so nothing was compared: {why}"

    def _run_golden(self, number: int) -> Inference:
        work = self._work
        return infer(work.graph, work.inputs[number % len(work.inputs)], work.match)

    def _count_values(self, golden: Inference) -> int:
        return sum(self._comparator.count(stage, golden.layers) for stage in STAGES)

    def _take(self, recording: Recording, stop: int, ended: bool) -> None:
        self._recording, tracks = recording, recording.tracks
        if not self._streams:
            self._streams = streams = self._make_streams(recording)
            self._page = CoreViews(
                recording, self._ports, streams, self._comparator, self._work.events, self._shown
            )
        faults = {name for name, stream in self._streams.items() if stream.fault}
        for name, stream in self._streams.items():
            cycles = stream.follow(self._followed, stop)
            if name in self._waiting and len(cycles):
                self._waiting[name].append(tracks[f"probe_{name}_data"].beats(cycles, self._lanes))
                continue
            if name in self._bus.channels and not self._stopped:
                self._bus.add(name, cycles, tracks)
            if self._reads and not self._done:
                self._reads.add(name, cycles, tracks)
            if name not in faults and (cycle := self._cycle_to_show(stream.fault)) is not None:
                self._page.show_channels([name], cycle)
        if self._reads and not self._done and "rst" in tracks:
            self._reads.follow_reset(tracks["rst"], self._followed, stop)
        self._followed = max(self._followed, stop)
        while not self._stopped and self._is_due(ended):
            if self._skipped is None:
                self._align(ended)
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
        """Whether the next inference has begun, so that all beats and writes of one are there."""
        counts = {stage: sum(map(len, parts)) for stage, parts in self._waiting.items()}
        if ended:
            return any(counts.values()) or not (self._aligns or self._first)
        skipped = self._skipped or {}
        inferences = [
            (count + skipped.get(stage, 0)) / self._comparator.beats[stage]
            for stage, count in counts.items()
        ]
        is_over = self._skipped is not None and min(inferences) > 1 and not self._is_last()
        return is_over or max(inferences) > self._patience

    def _compare_next(self, skipped: dict[str, int]) -> None:
        beats = {}
        for stage, parts in self._waiting.items():
            waiting, count = Beats.joined(parts), self._comparator.beats[stage]
            # The last inference gets all that is left, so that surplus beats fail.
            own = len(waiting) if self._is_last() else max(0, count - skipped[stage])
            beats[stage] = replace(waiting[:own], skipped=skipped[stage] if self._aligns else None)
            self._waiting[stage], skipped[stage] = [waiting[own:]], max(0, skipped[stage] - count)
        following = [int(rest.cycles[0]) for (rest,) in self._waiting.values() if len(rest)]
        end = max((int(b.cycles[-1]) for b in beats.values() if len(b)), default=self._begun_at - 1)
        must_end = not self._aligns or bool(following) or self._has_interrupted(beats, end)
        due = None if must_end else self._pipeline.due(beats, self._followed)

        golden = self._infer(self._number)
        comparison = self._comparator.compare(beats, golden.layers, self._number, due)
        self._compared += comparison.compared
        self._values = self._values or self._count_values(golden)
        writes = self._due_writes(beats, golden, must_end)
        written = self._writes.compare(writes, max(following, default=self._followed))
        fails = None if self._first else self._take_first(comparison, written, beats, golden)
        if self._with_views and (fails or not self._done):
            stop = max(end, self._begun_at, (fails and fails.cycle) or 0) + 1
            self._show(comparison, beats, golden, stop if end >= self._begun_at else self._followed)
        self._stopped, self._begun_at = self._is_last(), max(self._begun_at, end + 1)
        self._done += 1
        self._number = (self._number + 1) % len(self._work.inputs)
        self._advance(min(self._done, len(self._work.inputs)))

    def _has_interrupted(self, beats: Mapping[str, Beats], last_cycle: int) -> bool:
        """Whether `irq` says that the inference is over, and not only one of its segments."""
        if "irq" not in self._recording.tracks:
            return False
        sources = [
            self._pipeline.source(stage, (seen.skipped or 0) + len(seen) - 1)
            for stage, seen in beats.items()
            if len(seen)
        ]
        levels = self._recording.tracks["irq"].levels(last_cycle, self._followed)
        rises = bool(((levels[:-1] == LOW) & (levels[1:] == HIGH)).any())
        return rises and any(source >= self._work.dataflow.last_start for source in sources)

    def _due_writes(self, beats: Mapping[str, Beats], golden: Inference, ends: bool) -> DueWrites:
        """A store whose last value leaves the pool within the capture cannot begin before it."""
        writes, stage = self._work.dataflow.writes, self._ports.stages[-1]
        start = beats[stage].skipped or 0
        start = start if stage == "pool" else self._pipeline.made_before("pool", start)
        begun = np.searchsorted(writes.store_sources, start)
        latest = int(np.append(writes.store_starts, len(writes))[begun])
        pool = beats.get("pool")
        return DueWrites(writes, self._comparator, golden.layers, pool, latest, ends)

    def _take_first(
        self,
        comparison: Comparison,
        written: Mismatch | None,
        beats: Mapping[str, Beats],
        golden: Inference,
    ) -> Mismatch | None:
        """A stage that lacks beats comes before the writes, whose errors it may well explain."""
        staged = comparison.first_mismatch
        if written and not (
            staged and (staged.cycle is None or staged is earliest([staged, written]))
        ):
            self._first = replace(written, inference=self._number)
        elif staged and self._is_trial:
            self._first = staged
        elif staged:
            self._explain(staged, beats, golden)
        return self._first

    def _drop_surplus(self) -> None:
        for stage, parts in self._waiting.items():
            if len(waiting := Beats.joined(parts)) and not self._first:
                self._first = Mismatch(TOO_MANY, cycle=int(waiting.cycles[0]), stage=stage)
            self._waiting[stage] = [waiting[:0]]

    def _align(self, ended: bool) -> None:
        seen = {stage: Beats.joined(parts) for stage, parts in self._waiting.items()}
        first_cycle = min(int(beats.cycles[0]) for beats in seen.values() if len(beats))
        self._search = self._search or self._start_search(first_cycle)
        try:
            starts = self._search.find(seen, ended)
        except UnalignedError as error:
            self._first, self._stopped = Mismatch(error.cause, stage=error.stage), True
            return
        if not starts:
            self._patience *= 2
            return
        self._search, self._patience = None, 2
        tried = starts[:_MOST_TRIALS] if len(starts) > 1 else []
        found = next((s for s in tried if self._passes_from(s, first_cycle, ended)), starts[0])
        self._start_at(found, first_cycle)
        whole, beat = divmod(found.beats[found.lead], self._comparator.beats[found.lead])
        self._source.notes.append(
            f"aligned: the capture starts at beat {beat:,} of {found.lead} in inference "
            f"{(found.inference + whole) % len(self._work.inputs)}"
        )

    def _passes_from(self, start: Start, first_cycle: int, ended: bool) -> bool:
        """Where the values fit several starts, the writes and the interrupt may tell which."""
        trial = copy(self)
        trial._is_trial, trial._with_views, trial._advance = True, False, lambda _: None
        trial._waiting, trial._writes = dict(self._waiting), self._writes.copy()
        skipped = trial._start_at(start, first_cycle)
        while trial._done < 2 and not trial._first and trial._is_due(ended):
            trial._compare_next(skipped)
        return not trial._first

    def _start_at(self, start: Start, first_cycle: int) -> dict[str, int]:
        """Writes before an inference's first beat are those of the one before it."""
        counts = self._comparator.beats
        whole = min(beat // counts[stage] for stage, beat in start.beats.items())
        skipped = {stage: beat - whole * counts[stage] for stage, beat in start.beats.items()}
        transfers = [self._bus.first_cycle(f"m_axi_{name}") for name in ("aw", "w", "b")]
        is_writing = any(cycle is not None and cycle < first_cycle for cycle in transfers)
        if is_writing and not any(skipped.values()) and not self._was_reset(first_cycle):
            whole, skipped = whole - 1, {stage: counts[stage] for stage in skipped}
        self._number, self._skipped = (start.inference + whole) % len(self._work.inputs), skipped
        return skipped

    def _was_reset(self, before: int) -> bool:
        reset = self._recording.tracks.get("rst")
        return reset is not None and HIGH in reset.levels(0, before)

    def _start_search(self, first_cycle: int) -> StartSearch:
        def expected(stage: str, number: int) -> tuple[Array, Array]:
            return self._comparator.expected_beats(stage, self._infer(number).layers)

        # A logic analyser's export may begin with rows of X.
        valid = self._recording.tracks[f"probe_{self._ports.stages[0]}_valid"]
        opens = int(np.flatnonzero(valid.levels(-1, first_cycle) == UNKNOWN).max(initial=0))
        inputs = len(self._work.inputs)
        return StartSearch(self._pipeline, expected, inputs, opens, self._was_reset(first_cycle))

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

    def _cycle_to_show(self, mismatch: Mismatch | None) -> int | None:
        """That of a mismatch, if there is a page and no other mismatch comes first."""
        found = (self._first, *(stream.fault for stream in self._streams.values()))
        is_first = earliest([other for other in found if other]) is mismatch
        return mismatch.cycle if mismatch and is_first and self._with_views else None

    def _show(
        self, found: Comparison, beats: Mapping[str, Beats], golden: Inference, stop: int
    ) -> None:
        page, first = self._page, self._first
        page.views.inference = self._number
        page.show_layers(self._layers, beats, golden.layers)
        page.show_timeline(found.turns, self._begun_at, stop)
        if first and (cycle := self._cycle_to_show(first)) is not None:
            if first.stage == WRITE:
                page.show_channels(["m_axi_aw", "m_axi_w"], cycle)
            else:
                page.show_stages(first, cycle, beats, golden.layers)
