"""What a config must fit into and how fast it must be, and the candidates to show."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from zeropoint.isa.config import Config
from zeropoint.soc.boards import ARTY, ULX3S, Board
from zeropoint.soc.fit import beside_core
from zeropoint.synth.area import estimate_area, usable
from zeropoint.synth.targets import XC7, Resources, Target


@dataclass(frozen=True)
class Candidate:
    config: Config
    cycles: tuple[int, ...]  # the compiler's estimate, for each model
    used: Resources  # by the core alone


def board_of(target: Target) -> Board:
    """Whose SoC stands for that on the target."""
    return ARTY if target.family is XC7 else ULX3S


@dataclass(frozen=True)
class Goal:
    """The fastest config that fits, or with `milliseconds` the smallest that meets them."""

    target: Target
    with_cpu: bool
    clock_mhz: float
    milliseconds: float | None  # for each model
    host_cycles: tuple[int, ...]  # of each model, which count toward them

    def shortages(self, config: Config) -> list[str]:
        used = estimate_area(config, self.target.family)
        if self.with_cpu:
            used = used.plus(beside_core(board_of(self.target).system(config, self.target)))
        return usable(self.target).shortages(used)

    def share(self, used: Resources) -> float:
        """One figure for area: the mean of the shares of the LUTs, the DSPs and the block RAMs."""
        room = self.target.capacity
        return fmean((used.luts / room.luts, used.dsps / room.dsps, used.brams / room.brams))

    def times(self, candidate: Candidate) -> list[float]:
        """Each model's milliseconds."""
        pairs = zip(candidate.cycles, self.host_cycles, strict=True)
        return [(core + host) / self.clock_mhz / 1000 for core, host in pairs]

    def is_met(self, candidate: Candidate) -> bool:
        return self.milliseconds is None or max(self.times(candidate)) <= self.milliseconds

    def front(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Fastest first. Each has a smaller share than all before it, and fewer LUTs."""
        kept: list[Candidate] = []
        for own in sorted(candidates, key=lambda own: (sum(own.cycles), self.share(own.used))):
            last = kept[-1].used if kept else None
            if not last or (self.share(own.used) < self.share(last) and own.used.luts < last.luts):
                kept.append(own)
        return kept

    def best(self, front: Sequence[Candidate]) -> Candidate:
        """If none is fast enough, the one that comes nearest."""
        if self.milliseconds is None:
            return front[0]
        met = [own for own in front if self.is_met(own)]
        return met[-1] if met else min(front, key=lambda own: max(self.times(own)))
