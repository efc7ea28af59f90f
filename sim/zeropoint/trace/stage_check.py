"""The stages of one layer in any design, each against golden and against what it really got."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from zeropoint.golden import tensors
from zeropoint.model.layers import STAGES
from zeropoint.model.tensor import stack
from zeropoint.trace import excerpts
from zeropoint.trace.comparator import Difference
from zeropoint.trace.diagnosis import MOST_HINTS
from zeropoint.trace.diagnosis.layer_run import LayerRun
from zeropoint.trace.latency import missing_beat
from zeropoint.trace.stream_check import StreamCheck, Target
from zeropoint.trace.verdict import LayerView, StageState, StageVerdict, TraceVerdict, Views


def stage_target(runs: Sequence[LayerRun], index: int, stage: str) -> Target:
    """`runs` are layer `index` in each inference."""
    tensor, name = stack([getattr(run.golden, stage) for run in runs]), runs[0].layer.name
    return Target(tensor, name, name, index, stage, tuple(runs), subject=stage)


class StageCheck:
    """`checks` are in the order of the stages, and have golden's tensors as their targets."""

    def __init__(self, checks: Mapping[str, StreamCheck], runs: Sequence[LayerRun]) -> None:
        self._checks, self._runs = checks, list(runs)
        self._own: dict[str, Difference] = {}  # of each stage that was judged on what it got

    def run(self, with_views: bool = False) -> TraceVerdict:
        self._find_missing_beats()
        verdicts: dict[str, StageVerdict] = {}
        notes: list[str] = []
        right: dict[str, Difference] = {}  # the last stage, if it equals golden
        fed: tuple[str, Difference] | None = None  # else what it gave, if that can be followed
        for stage, check in self._checks.items():
            is_first = bool(right) or not verdicts
            check.target = replace(check.target, earlier=right)
            plain = check.run(explains=is_first)
            notes += plain.notes
            if plain.ok or is_first:
                state = StageState.EQUAL if plain.ok else StageState.WRONG
                verdicts[stage] = _verdict(stage, state, plain, plain)
            else:
                verdicts[stage] = self._judge(stage, check, plain, fed, list(verdicts.values()))
            received = check.received()
            right = {stage: received} if plain.ok and received else {}
            fed = (stage, received) if received else None
        return self._summary(list(verdicts.values()), notes, with_views)

    def _find_missing_beats(self) -> None:
        """Only an aligned capture can lack beats and still be right."""
        checks, pooling = self._checks.values(), self._runs[0].layer.pooling
        placed = [(check, own) for check in checks if (own := check.placed())]
        for (earlier, given), (later, taken) in pairwise(placed):
            if not later.shares_cycles(earlier):
                continue
            beats = earlier.beat_numbers()
            if later.target.stage == "pool" and pooling:
                beats = tensors.max_pool(beats, pooling.window)
            if missing := missing_beat(given, taken, later.last_needed(beats), later.cycles):
                (later if missing.is_later else earlier).lacks(missing.beat, missing.cycle)

    def _judge(
        self,
        stage: str,
        check: StreamCheck,
        plain: TraceVerdict,
        fed: tuple[str, Difference] | None,
        before: list[StageVerdict],
    ) -> StageVerdict:
        """A stage that differs from golden, after one that does."""
        target = fed and self._fed_with(*fed, check.target)
        if not target:
            return _verdict(stage, StageState.NOT_JUDGED, plain)
        judged = check.against(target)
        own = judged.run()
        self._own[stage] = judged.shown_difference()
        if own.ok:
            return _verdict(stage, StageState.FOLLOWS, plain)
        # A design that has its channels in another order also has their constants in that order.
        earlier = {_without_subject(hint) for verdict in before for hint in verdict.hints}
        if earlier & set(map(_without_subject, check.run().hints)):
            del self._own[stage]
            return _verdict(stage, StageState.FOLLOWS, plain)
        return _verdict(stage, StageState.WRONG, plain, own)

    def _fed_with(self, source: str, given: Difference, target: Target) -> Target | None:
        """What a stage should give, if the one before it in the trace gave these values."""
        if not np.array_equal(values := given.got.astype(given.expected.dtype), given.got):
            return None
        runs = []
        for run, own in zip(self._runs, np.split(values, len(self._runs)), strict=True):
            if not (stages := run.continued(source, own)):
                return None
            runs.append(replace(run, golden=stages))
        self._runs = runs
        known, pooling, stage = given.seen, runs[0].layer.pooling, str(target.stage)
        if stage == "pool" and pooling:
            known = tensors.max_pool((~known).view(np.uint8), pooling.window) == 0
        return replace(
            stage_target(runs, target.layer_index or 0, stage),
            subject=f"{stage}, on the values that it got,",
            earlier={source: replace(given, expected=values)},
            known=known,
        )

    def _summary(
        self, stages: list[StageVerdict], notes: list[str], with_views: bool
    ) -> TraceVerdict:
        wrong = [stage for stage in stages if stage.state is StageState.WRONG]
        hints = [hint for stage in wrong for hint in stage.hints[:1]]
        hints += [hint for stage in wrong for hint in stage.hints[1:]]
        return TraceVerdict(
            sum(stage.compared for stage in stages),
            sum(stage.expected for stage in stages),
            wrong[0].first_mismatch if wrong else None,
            tuple(hints[:MOST_HINTS]),
            wrong[0].pattern if wrong else None,
            tuple(sorted(dict.fromkeys(notes), key=lambda note: not note.startswith(STAGES))),
            self._views(wrong[0].stage if wrong else None) if with_views else Views(),
            stages=tuple(stages),
        )

    def _views(self, wrong: str | None) -> Views:
        layer, checks = self._runs[0].layer, self._checks
        against_golden = {stage: check.shown_difference() for stage, check in checks.items()}
        views = Views(layers=[LayerView(layer.name, "against golden", against_golden)])
        views.layers += [LayerView("", "on what it got", self._own)] if self._own else []
        lead = checks[wrong] if wrong else next(iter(checks.values()))
        # A log with lines of its own for each stage gives them no cycles in common.
        checks = {stage: check for stage, check in checks.items() if check.shares_cycles(lead)}
        views.timeline = lead.timeline({f"{stage} ": check for stage, check in checks.items()})
        if (cycle := lead.first_wrong_cycle()) is not None:
            around = excerpts.cycles_around(cycle, lead.cycles)
            columns = {stage: check.data_cells(around) for stage, check in checks.items()}
            views.waves = lead.waves(around, cycle, lead.flag_cells(around) | columns)
        return views


def _without_subject(hint: str) -> str:
    return hint.partition(" ")[2]


def _verdict(
    stage: str, state: StageState, plain: TraceVerdict, own: TraceVerdict | None = None
) -> StageVerdict:
    fault = (own.first_mismatch, own.hints, own.pattern) if own else ()
    return StageVerdict(stage, state, plain.compared, plain.expected, *fault)
