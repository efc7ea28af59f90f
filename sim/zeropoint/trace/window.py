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
        self._places: list[tuple[int, int]] = []  # inference and beat
        self._contents: list[int] = []  # a hash of each inference's beats

    def find(self, seen: Mapping[str, Beats], ended: bool) -> Start | None:
        """None if only more beats can tell which of several like inputs came first."""
        lead = self._lead(seen)
        got, count = seen[lead], self._pipeline.beats[lead]
        self._places = self._places or self._likely_places(lead, got[:count])
        fits = [alignment.fit(got, *self._span(lead, *at, len(got))) for at in self._places]
        best = max(fits)
        places = [at for at, fit in zip(self._places, fits, strict=True) if fit == best]
        found = alignment.Alignment(places[0][1], best.share, len(places))
        if cause := alignment.why_unaligned(got, found, count):
            raise UnalignedError(cause, lead)
        if len(places) > 1 and not ended and len(got) <= (self._inputs + 1) * count:
            return None
        tries = (self._with_other_stages(seen, lead, *at) for at in places)
        return min(tries, key=lambda tried: tried[0])[1]

    def _lead(self, seen: Mapping[str, Beats]) -> str:
        """The earliest stage says most about the place, unless it stays silent for too long."""
        settled = self._opens + MOST_LATENCY
        later = [beats.cycles[beats.cycles >= settled][:1] for beats in seen.values()]
        due = min(np.concatenate(later).tolist(), default=np.inf)
        return next(s for s, beats in seen.items() if len(beats) and beats.cycles[0] <= due)

    def _likely_places(self, stage: str, got: Beats) -> list[tuple[int, int]]:
        fits, following = {}, self._expected_once(stage, 0)
        for number in range(self._inputs):
            # With the next inference behind it, as the capture may run on into that.
            own, following = following, self._expected_once(stage, (number + 1) % self._inputs)
            want, used = map(np.concatenate, zip(own, following, strict=True))
            self._contents.append(hash(own[0].tobytes()))
            starts = [0]
            if not self._after_reset:
                starts = alignment.likely_starts(got, want, used, len(own[0]), _MOST_TIES)
            for start in starts:
                rows = slice(start, start + len(got))
                fits[number, start] = alignment.fit(got, want[rows], used[rows])
        best, contents = max(fits.values()), self._contents
        places: dict[object, tuple[int, int]] = {}
        for (number, start), fit in fits.items():
            if fit == best:  # of places that the same beats follow for ever, one is enough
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
        early = int(np.searchsorted(seen[lead].cycles, self._opens + MOST_LATENCY))
        for stage in stages[: stages.index(lead)]:
            starts[stage] = int(self._pipeline.source(lead, start + max(0, early - 1))) + bool(
                early
            )
        for stage in stages[stages.index(lead) + 1 :]:
            worst, starts[stage], source = self._follower(seen, lead, stage, inference, start)
            starts[lead], misfit = min(starts[lead], source), misfit + worst
        return misfit.tolist(), Start(inference, starts, lead)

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
            uneven = np.count_nonzero(latencies != _typical(latencies))
            misfit = alignment.fit(got, want[rows], used[rows]).wrong, int(uneven), len(lost)
            tries.append((misfit, own - early, source))
        return min(tries, key=lambda tried: tried[0])
