"""A capture of the core that starts and ends anywhere: where it starts, and what is due in it.

The stages are one pipeline that never waits. So a beat at one stage makes a beat due at the others.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from zeropoint.model.tensor import Array
from zeropoint.trace import alignment
from zeropoint.trace.comparator import Beats

MOST_LATENCY = 48  # cycles from the first stage to the last, with room to spare
_MOST_TIES = 256  # places that are tried where the values do not tell them apart
_ENOUGH = 32  # right values of one stage, with which the next is not asked for the place

Expected = Callable[[str, int], tuple[Array, Array]]  # `expected_beats` of a stage and an inference


@dataclass(frozen=True)
class Pipeline:
    """Beats are counted through inferences that follow each other."""

    beats: Mapping[str, int]  # of one inference
    pool_sources: Array

    def source(self, stage: str, beat: Array | int) -> Array:
        """The beat of the first stage that completes this one."""
        if stage != "pool":
            return np.asarray(beat)
        inference, own = np.divmod(beat, self.beats[stage])
        return np.asarray(inference * self.beats["acc"] + self.pool_sources[own])

    def made_before(self, stage: str, source: int) -> int:
        """The count of a stage's beats that those of the first stage before `source` give."""
        if stage != "pool":
            return source
        inference, own = divmod(source, self.beats["acc"])
        return inference * self.beats[stage] + int(np.searchsorted(self.pool_sources, own))

    def latencies(self, first: Beats, start: int, stage: str, later: Beats, own: int) -> Array:
        """Of each later beat whose source is in `first`. They begin at beats `start` and `own`."""
        sources = self.source(stage, own + np.arange(len(later))) - start
        held = (sources >= 0) & (sources < len(first))
        return np.asarray(later.cycles[held] - first.cycles[sources[held]])

    def due(self, seen: Mapping[str, Beats], cycles: int) -> dict[str, int]:
        """The beat that each stage must have reached, in a capture that is `cycles` long."""
        due = dict.fromkeys(seen, 0)
        for (stage, first), (other, later) in combinations(seen.items(), 2):
            start, own = first.skipped or 0, later.skipped or 0
            latency = _typical(self.latencies(first, start, other, later, own))
            if passed := int(np.searchsorted(first.cycles, cycles - latency)):
                due[other] = max(due[other], self.made_before(other, start + passed))
            if len(later):
                due[stage] = max(due[stage], int(self.source(other, own + len(later) - 1)) + 1)
        return due


def _typical(latencies: Array) -> int:
    return min(int(np.median(latencies)), MOST_LATENCY) if len(latencies) else MOST_LATENCY


def _uneven(latencies: Array) -> int:
    return int(np.count_nonzero((latencies != _typical(latencies)) | (latencies < 1)))


def _best(fits: dict[tuple[int, int], alignment.Fit]) -> dict[tuple[int, int], alignment.Fit]:
    """Places without a wrong value differ only in how many of the lanes matter there."""
    most = max(fits.values()).score
    flawless = {at: fit for at, fit in fits.items() if fit.score > 0 and not fit.wrong}
    if any(2 * fit.score >= most for fit in flawless.values()):
        return flawless
    return {at: fit for at, fit in fits.items() if fit.score == most}


def _strength(fit: alignment.Fit) -> tuple[bool, int]:
    return fit.share == 1, fit.score


class Start(NamedTuple):
    """The capture's first beat at each stage, counted from the start of `inference`."""

    inference: int
    beats: dict[str, int]
    lead: str  # the stage whose values gave the place


class UnalignedError(Exception):
    def __init__(self, cause: str, stage: str) -> None:
        self.cause, self.stage = cause, stage


class StartSearch:
    """`opens` is the capture's first cycle. After a reset, it can start only with an inference."""

    def __init__(
        self, pipeline: Pipeline, expected: Expected, inputs: int, opens: int, after_reset: bool
    ) -> None:
        self._pipeline, self._inputs = pipeline, inputs
        self._opens, self._after_reset = opens, after_reset
        self._expected_once, self._expected = expected, cache(expected)
        self._places: dict[str, list[tuple[int, int]]] = {}  # inference and beat, by stage

    def find(self, seen: Mapping[str, Beats], ended: bool) -> list[Start]:
        """The starts that fit the values, likeliest first.

        There is none if only more beats can tell which of several like inputs came first.
        """
        tries = []
        for stage in self._leads(seen):
            tries.append((self._fits(stage, seen[stage]), stage))
            if max(tries[-1][0].values()).score >= _ENOUGH:
                break
        fits, lead = max(tries, key=lambda tried: _strength(max(tried[0].values())))
        got, count, best = seen[lead], self._pipeline.beats[lead], max(fits.values())
        found = alignment.Alignment(0, best.share, len(fits))
        if cause := alignment.why_unaligned(got, found, count):
            raise UnalignedError(cause, lead)
        if len(fits) > 1 and not ended and len(got) <= (self._inputs + 1) * count:
            return []
        starts = [self._with_other_stages(seen, lead, *place) for place in fits]
        return [start for _, start in sorted(starts, key=lambda tried: tried[0])]

    def _leads(self, seen: Mapping[str, Beats]) -> list[str]:
        """An earlier stage says more about the place, unless it stays silent for too long."""
        settled = self._opens + MOST_LATENCY
        later = [beats.cycles[beats.cycles >= settled][:1] for beats in seen.values()]
        due = min(np.concatenate(later).tolist(), default=np.inf) + MOST_LATENCY
        first, *others = (s for s, beats in seen.items() if len(beats) and beats.cycles[0] <= due)
        return [first, *(stage for stage in others if stage != "pool")]

    def _fits(self, stage: str, got: Beats) -> dict[tuple[int, int], alignment.Fit]:
        if stage not in self._places:
            self._places[stage] = self._likely_places(stage, got[: self._pipeline.beats[stage]])
        places = self._places[stage]
        return _best({at: alignment.fit(got, *self._span(stage, *at, len(got))) for at in places})

    def _likely_places(self, stage: str, got: Beats) -> list[tuple[int, int]]:
        count, fits, contents = self._pipeline.beats[stage], {}, []
        following = self._expected_once(stage, 0)
        for number in range(self._inputs):
            # With the next inference behind it, as the capture may run on into that.
            own, following = following, self._expected_once(stage, (number + 1) % self._inputs)
            want, used = map(np.concatenate, zip(own, following, strict=True))
            contents.append(hash(own[0].tobytes()))
            starts = [0]
            if not self._after_reset:
                starts.append(count - len(got))
                starts += alignment.likely_starts(got, want, used, count, _MOST_TIES)
            for start in starts:
                rows = slice(start, start + len(got))
                fits[number, start] = alignment.fit(got, want[rows], used[rows])
        places: dict[object, tuple[int, int]] = {}
        for number, start in _best(fits):  # of those that the same beats follow, one is enough
            places.setdefault((start, *contents[number:], *contents[:number]), (number, start))
        return list(places.values())

    def _span(self, stage: str, inference: int, start: int, count: int) -> tuple[Array, Array]:
        """`count` expected beats, and which of their lanes matter."""
        beats = self._pipeline.beats[stage]
        whole, start = divmod(start, beats)
        numbers = inference + whole + np.arange((start + count) // beats + 1)
        parts = [self._expected(stage, number) for number in (numbers % self._inputs).tolist()]
        want, used = (np.concatenate(a)[start : start + count] for a in zip(*parts, strict=True))
        return want, used

    def _with_other_stages(
        self, seen: Mapping[str, Beats], lead: str, inference: int, start: int
    ) -> tuple[list[int], Start]:
        """How badly they fit this place of the lead, and where each then starts."""
        stages, starts, misfit = list(seen), {lead: start}, np.zeros(3, np.int64)
        for stage in stages[: stages.index(lead)]:
            if len(seen[stage]):
                worst, starts[stage] = self._forerunner(seen, lead, stage, inference, start)
                misfit += worst
        for stage in stages[stages.index(lead) + 1 :]:
            worst, starts[stage], source = self._follower(seen, lead, stage, inference, start)
            starts[lead], misfit = min(starts[lead], source), misfit + worst
        early = {own: count for own in starts if (count := self._early(seen[own]))}
        passed = max(self._passed(own, starts[own], early.get(own, 0)) for own in {lead, *early})
        starts = dict.fromkeys(stages, passed) | starts  # a silent stage owes all later beats
        return misfit.tolist(), Start(inference, starts, lead)

    def _early(self, got: Beats) -> int:
        """The count of beats that may have been on their way when the capture began."""
        return 0 if self._after_reset else int(np.sum(got.cycles < self._opens + MOST_LATENCY))

    def _passed(self, stage: str, start: int, early: int) -> int:
        """Where the stages before this one start, if so many of its beats had passed them."""
        return int(self._pipeline.source(stage, start + max(0, early - 1))) + bool(early)

    def _forerunner(
        self, seen: Mapping[str, Beats], lead: str, stage: str, inference: int, start: int
    ) -> tuple[tuple[int, int, int], int]:
        """An earlier stage's misfit and start. The lead's first beats may have passed it before."""
        got, pipeline, tries = seen[stage], self._pipeline, []
        for early in range(self._early(seen[lead]) + 1):
            own = self._passed(lead, start, early)
            latencies = pipeline.latencies(got, own, lead, seen[lead], start)
            wrong = alignment.fit(got, *self._span(stage, inference, own, len(got))).wrong
            lacks = self._passed(lead, start, len(seen[lead])) > own + len(got)
            tries.append(((wrong, _uneven(latencies), int(lacks)), own))
        return min(tries, key=lambda tried: tried[0])

    def _follower(
        self, seen: Mapping[str, Beats], lead: str, stage: str, inference: int, start: int
    ) -> tuple[tuple[int, int, int], int, int]:
        """A later stage's misfit and start, and the lead's start that goes with them.

        Its first beats may have been on their way when the capture began.
        """
        got, pipeline = seen[stage], self._pipeline
        own = pipeline.made_before(stage, start)
        most = 0 if self._after_reset else min(len(got), MOST_LATENCY)
        want, used = self._span(stage, inference, own - most, most + len(got))
        tries = []
        for early in range(most + 1):
            rows = slice(most - early, most - early + len(got))
            latencies = pipeline.latencies(seen[lead], start, stage, got, own - early)
            # A beat whose source should be in the capture shows that the lead has lost it.
            lost = np.flatnonzero(got.cycles[:early] - _typical(latencies) >= self._opens)
            source = int(pipeline.source(stage, own - early + lost[0])) if len(lost) else start
            misfit = alignment.fit(got, want[rows], used[rows]).wrong, _uneven(latencies), len(lost)
            tries.append((misfit, own - early, source))
        return min(tries, key=lambda tried: tried[0])
