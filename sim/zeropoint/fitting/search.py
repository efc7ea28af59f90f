"""The search. A rough count ranks every array, the compiler prices some, and a climb ends it."""

import os
from collections.abc import Iterable, Iterator
from functools import cache

from zeropoint.errors import InputError
from zeropoint.fitting import space
from zeropoint.fitting.goal import Candidate, Goal
from zeropoint.fitting.workload import Workload
from zeropoint.forking import map_forked
from zeropoint.isa.config import CONFIGS, Config
from zeropoint.progress import Progress
from zeropoint.synth.area import estimate_area

BUDGET = 160  # configs that are compiled for
_STEP = 1.3  # in rough cycles, between the arrays that are priced first
_RIVALS = 12  # arrays that are tried with the best one's memories and options
_MOST_PROCESSES = 8


def search(workload: Workload, goal: Goal, progress: Progress) -> list[Candidate]:
    """The front of all that it tried, fastest first. Every preset that fits is among those."""
    return _Search(workload, goal, progress).run()


class _Search:
    def __init__(self, workload: Workload, goal: Goal, progress: Progress) -> None:
        self._workload, self._goal, self._progress = workload, goal, progress
        self._needs = workload.needs()
        self._tried: dict[Config, Candidate | None] = {}
        self._rough = cache(workload.rough_cycles)

    def run(self) -> list[Candidate]:
        self._progress(0, BUDGET)
        every = space.datapaths(self._needs, self._goal.target.capacity.dsps)
        arrays = [own for own in every if self._fits(own)]
        if not arrays:
            least = min(every, key=self._share)
            raise InputError(
                f"no config fits the {self._goal.target.name}: the smallest needs "
                f"{' and '.join(self._goal.shortages(least))}; choose a larger --target "
                f"(that config has {space.describe(least)})"
            )
        presets = [own for own in CONFIGS.values() if self._fits(own)]
        self._try(presets)
        self._try(space.nearest(space.settings_of(own) | self._needs) for own in presets)
        self._try(own for array in self._spread(arrays) for own in (array, self._ample(array)))
        if not any(self._tried.values()):
            raise InputError(
                f"the models cannot be compiled for any config that fits the "
                f"{self._goal.target.name}; choose a larger --target"
            )
        self._try(self._rivals(arrays, self._best()))
        best = None
        while best != (best := self._best()) and len(self._tried) < BUDGET:
            steps = space.neighbours(best.config)
            self._try(space.shrunk(own, self._fits, changed) for changed, own in steps)
            self._try(self._joined_steps(best))
        self._progress(BUDGET, BUDGET)
        return self._goal.front(filter(None, self._tried.values()))

    def _fits(self, config: Config) -> bool:
        return not self._goal.shortages(config)

    def _share(self, config: Config) -> float:
        return self._goal.share(estimate_area(config, self._goal.target.family))

    def _best(self) -> Candidate:
        return self._goal.best(self._goal.front(filter(None, self._tried.values())))

    def _try(self, configs: Iterable[Config | None]) -> None:
        new = [own for own in dict.fromkeys(configs) if own and own not in self._tried]
        new = [own for own in new if self._fits(own)]
        processes = min(os.cpu_count() or 1, _MOST_PROCESSES, len(new))
        results = map_forked(self._workload.cycles, new, processes)
        for config, cycles in zip(new, results, strict=True):
            used = estimate_area(config, self._goal.target.family)
            self._tried[config] = None if cycles is None else Candidate(config, cycles, used)
            self._progress(min(len(self._tried), BUDGET), BUDGET)

    def _spread(self, arrays: list[Config]) -> Iterator[Config]:
        """From the smallest, each next one that is a step faster; and the fastest."""
        ordered, slowest = sorted(arrays, key=self._share), float("inf")
        for array in ordered:
            if self._rough(array) * _STEP < slowest:
                slowest = self._rough(array)
                yield array
        yield min(ordered, key=self._rough)

    def _ample(self, array: Config) -> Config | None:
        """With large memories and the options that save cycles, as far as they fit."""
        own = space.settings_of(array) | {"overlapped_runs": True}
        own |= {name: 4 * own[name] for name in ("weight_bytes", "channel_records")}
        own["activation_bytes"] = self._workload.ample_activation_bytes()
        fused = {"side_port": True, "residual_add": True}
        ways = (space.shrunk(space.nearest(way), self._fits) for way in (own | fused, own))
        return next(filter(None, ways), None)

    def _rivals(self, arrays: list[Config], best: Candidate) -> Iterator[Config | None]:
        """The arrays that the rough count, scaled to the best one's cycles, would choose."""
        goal, ranked = self._goal, sorted(arrays, key=lambda a: (self._rough(a), self._share(a)))
        if goal.milliseconds and goal.is_met(best):
            most = self._rough(best.config) * goal.milliseconds / max(goal.times(best))
            ranked = sorted((own for own in ranked if self._rough(own) <= most), key=self._share)
        # One for each count: the others only have more of what these models cannot use.
        different = {self._rough(own): own for own in reversed(ranked)}
        for array in [own for own in ranked if different[self._rough(own)] is own][:_RIVALS]:
            own = {name: getattr(array, name) for name in space.DATAPATH}
            yield space.shrunk(space.nearest(space.settings_of(best.config) | own), self._fits)

    def _joined_steps(self, start: Candidate) -> Iterator[Config | None]:
        """The steps that helped, taken together: the best two, the best three, and so on."""
        goal = self._goal

        def rank(own: Candidate) -> tuple[float, ...]:
            cycles, share = sum(own.cycles), goal.share(own.used)
            return (
                (0, share, cycles) if goal.milliseconds and goal.is_met(own) else (1, cycles, share)
            )

        tried = (self._tried.get(own) for _, own in space.neighbours(start.config) if own)
        own = before = space.settings_of(start.config)
        for step in sorted((one for one in tried if one and rank(one) < rank(start)), key=rank):
            own = own | {k: v for k, v in space.settings_of(step.config).items() if v != before[k]}
            yield space.shrunk(space.nearest(own), self._fits)
