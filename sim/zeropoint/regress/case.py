"""What every kind of case offers, and the simulators that it runs on."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from zeropoint.errors import SimulationError
from zeropoint.isa.config import Config
from zeropoint.progress import Say
from zeropoint.regress.block_runs import BlockRun, run_block
from zeropoint.sim.device import Device, Timing, open_device
from zeropoint.synth.designs import Design
from zeropoint.synth.ports import Fields

T = TypeVar("T")
Random = np.random.Generator
Bins = Counter[str]
_PARTICULARS = re.compile(r'0x[0-9a-f]+|-?\d[\d,.]*|"[^"]*"|\([^)]*\)|\[[^]]*\]')


class Failure(SimulationError):
    """Two cases fail in the same `way` if theirs are equal. By default it is the cause's words."""

    def __init__(self, cause: str, way: tuple[Hashable, ...] = ()) -> None:
        super().__init__(cause)
        self.way = way or (_PARTICULARS.sub("", cause),)


@dataclass
class Rig:
    """Where one case runs and leaves what was seen. `seed` fills the RAMs and draws the stalls."""

    seed: int
    say: Say = lambda _: None
    trace: Path | None = None
    coverage: Path | None = None  # of a user's design
    bins: Bins = field(default_factory=Counter)
    compared: int = 0

    @contextmanager
    def core(self, config: Config, timing: Timing) -> Iterator[Device]:
        """A simulator of the case's own, so that a failure replays alone."""
        failure = None
        with open_device(config, "native", self.seed, self.trace, self.say) as device:
            device.set_timing(timing)
            device.watch_bus()
            try:
                yield device
            except SimulationError as error:  # the simulator must end in order to finish the trace
                failure = error
        if failure:
            raise failure

    def block(
        self, design: Design, inputs: Mapping[str, Sequence[Fields]], stalls: tuple[float, float]
    ) -> BlockRun:
        return run_block(design, inputs, *stalls, self.seed, self.trace, self.say)


class Case(Protocol):
    def run(self, rig: Rig) -> None:
        """Raises SimulationError if the RTL does not do what is expected of it."""

    def smaller(self) -> Iterator["Case"]:
        """Simpler cases that might fail as well, the boldest first."""

    def describe(self) -> list[str]:
        """A summary, then lines with the details."""


def expect(condition: object, cause: str, way: tuple[Hashable, ...] = ()) -> None:
    if not condition:
        raise Failure(cause, way)


def pick(random: Random, choices: Sequence[T]) -> T:
    return choices[int(random.integers(len(choices)))]


def random_timing(random: Random) -> Timing:
    latency = pick(random, (2, 8, 32, 100, int(random.integers(2, 64))))
    stalls = pick(random, (0.0, 0.0, 0.0, 0.1, 0.1, 0.5, 0.5, 0.8))
    return Timing(latency, stalls, pick(random, (None,) * 7 + (2.5,)))


def plainer(timing: Timing) -> Iterator[Timing]:
    if timing.stalls or timing.bandwidth:
        yield Timing(timing.latency)
    if timing.latency > 2:
        yield Timing(2, timing.stalls, timing.bandwidth)


def show_timing(timing: Timing) -> str:
    rate = f", bandwidth {timing.bandwidth:g}" if timing.bandwidth else ""
    return f"latency {timing.latency}, stalls {timing.stalls:g}{rate}"


def fewer(items: tuple[T, ...]) -> Iterator[tuple[T, ...]]:
    """The items without one half, then without one quarter, and so on. Never none at all."""
    size = len(items)
    while size > 1:
        size = (size + 1) // 2
        for start in reversed(range(0, len(items), size)):
            yield items[:start] + items[start + size :]
