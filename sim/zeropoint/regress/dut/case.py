"""A case for the user's design: its beats, and how they are offered."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from zeropoint.model.tensor import Array
from zeropoint.regress.case import Rig, fewer
from zeropoint.regress.dut.dice import Dice, Values, in_beats
from zeropoint.regress.dut.hints import Findings, other_latency
from zeropoint.regress.dut.keys import Groups
from zeropoint.regress.dut.observation import WRONG_VALUE, Observation
from zeropoint.regress.dut.script import Manner, Pauses, Script, write_script
from zeropoint.regress.dut.simulator import Simulator
from zeropoint.regress.dut.units.unit import LAST, Unit, show_beat
from zeropoint.sim.benches.steps import RESET

BACK_TO_BACK, INPUT_PAUSES, OUTPUT_WAITS = "back to back", "input pauses", "output waits"
HINT = ", and "  # in a cause, between the count of wrong values and what would fit
_NONE = Pauses()
_STALLS = (_NONE, Pauses(0.3), Pauses(0.7), Pauses(0.05, 40))
_FEWEST_BEATS = 300
_ENOUGH_BEATS = 20_000  # for three sums or more, though a unit asks for many
_STEADY_BEATS = (1, 40)  # between two chances for the steady inputs to change
_LISTED_BEATS = 2000


@dataclass(frozen=True)
class DutCase:
    """A smaller case has some `rows` of the beats that were drawn."""

    simulator: Simulator
    unit: Unit
    drawn: Values
    groups: Array  # each drawn beat's sum or frame
    idles: Array  # cycles before each
    rows: Array
    stalls: tuple[Pauses, Pauses]  # of the input, and of the output
    manner: Manner
    gives_hints: bool = True

    @cached_property
    def values(self) -> Values:
        ends = np.append(np.diff(self.groups[self.rows]) > 0, True)[:, None]
        return {key: own[self.rows] for key, own in self.drawn.items()} | {LAST: ends * 1}

    @cached_property
    def expected(self) -> Array:
        return self.unit.reference(self.values)

    def observe(self, rig: Rig) -> Observation:
        idles = self.idles[self.rows] * (self.stalls[0] != _NONE)
        script = write_script(self.unit, self.values, idles, self.manner, rig.seed)
        run = self.simulator.run(
            script, len(self.expected), self.stalls[1], rig.seed, rig.trace, rig.coverage
        )
        return Observation(self.unit, self.values, script, run, self.expected)

    def opening(self) -> Script:
        """Only the first step."""
        script = write_script(self.unit, self.values, self.idles, self.manner, 0)
        words = {handle: own[:1] for handle, own in script.words.items()}
        return replace(script, kinds=np.array([RESET]), awaited=script.awaited[:1], words=words)

    def run(self, rig: Rig) -> None:
        seen = self.observe(rig)
        if failure := seen.failure(self.groups[self.rows]):
            if self.gives_hints and failure.way[0] == WRONG_VALUE and (hint := _sure_hint(seen)):
                failure.args = (f"{failure}{HINT}{hint}",)
            raise failure
        rig.compared += int(self.unit.used(self.expected).sum())
        bins = self.unit.bins(self.values, self.expected)
        rig.bins.update({name: int(np.sum(hits)) for name, hits in bins.items()})
        gaps = np.diff(seen.taken)
        rig.bins[BACK_TO_BACK] += int((gaps == 1).sum())
        rig.bins[INPUT_PAUSES] += int((gaps > 1).sum())
        rig.bins[OUTPUT_WAITS] += seen.run.waits

    def smaller(self) -> Iterator["DutCase"]:
        case, groups = replace(self, gives_hints=False), self.groups[self.rows]
        for kept in fewer(tuple(np.unique(groups))):
            yield replace(case, rows=self.rows[np.isin(groups, kept)])
        for stalls in ((_NONE, self.stalls[1]), (self.stalls[0], _NONE)):
            if stalls != self.stalls:
                yield replace(case, stalls=stalls)
        for group in np.unique(groups):
            rows = self.rows[groups == group]
            for beats in self.unit.smaller(replace(self, rows=rows).values):
                yield replace(case, rows=np.union1d(self.rows[groups != group], rows[beats]))

    def describe(self) -> list[str]:
        summary = (
            f"{self.unit.table.top.strip()}, input beats {len(self.rows):,}, "
            "input stalls {}, output stalls {}".format(*self.stalls)
        )
        beats = self._beats()
        lines = list(islice(beats, _LISTED_BEATS))
        return [summary, *lines, *["..."] * (next(beats, None) is not None)]

    def _beats(self) -> Iterator[str]:
        keys = [key for key in self.unit.wiring.input.data if key in self.values]
        causes = self.unit.causes(self.values)
        for beat in range(len(self.rows)):
            yield f"in  {show_beat({key: self.values[key][beat] for key in keys})}"
            for results in self.expected[causes == beat]:
                yield f"out {show_beat({self.unit.result: results})}"


def _sure_hint(seen: Observation) -> str | None:
    """One that takes no further run."""
    if latency := other_latency(seen):
        return latency
    findings = Findings.of([seen])
    fitting = findings.fitting() if findings.is_enough and not seen.has_unknowns else []
    return f"all fit {fitting[0]}" if len(fitting) == 1 else None


def draw_beats(unit: Unit, random: np.random.Generator) -> tuple[Values, Array]:
    """With each beat's sum or frame."""
    dice, has_groups = (
        Dice(random, unit.counts, unit.ranges, unit.steady),
        issubclass(unit.stimulus, Groups),
    )
    parts, sizes = list[Values](), list[int]()
    while sum(sizes) < _FEWEST_BEATS or len(parts) < (
        unit.fewest_groups if sum(sizes) < _ENOUGH_BEATS else 3
    ):
        if unit.may_idle and dice.chance(0.6):
            dice.held.clear()
        part = unit.draw(
            dice, int(dice.between(_STEADY_BEATS, ())) if unit.steady else _FEWEST_BEATS
        )
        sizes.append(max(map(len, part.values())))
        parts.append(in_beats(part, sizes[-1]))
    drawn = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    return drawn, np.arange(len(sizes)).repeat(sizes) if has_groups else np.arange(sum(sizes))


def random_case(seed: int, simulator: Simulator, unit: Unit, turn: int = 0) -> DutCase:
    """The kinds of stall take turns, so 16 seeds in a row hold every pair.

    Another `turn` gives other values under the same stalls.
    """
    random, kinds, wiring = np.random.default_rng([seed, 1, turn]), len(_STALLS), unit.wiring
    drawn, groups = draw_beats(unit, random)
    stalls = (
        _STALLS[seed % kinds] if wiring.input.valid else _NONE,
        _STALLS[(seed + seed // kinds + 1) % kinds] if wiring.stalls_output else _NONE,
    )
    idles, limits = stalls[0].before_beats(random, len(groups)), unit.limits
    manner = Manner(unit.steady, limits.gap, getattr(limits, "pause", None), limits.idle)
    return DutCase(simulator, unit, drawn, groups, idles, np.arange(len(groups)), stalls, manner)
