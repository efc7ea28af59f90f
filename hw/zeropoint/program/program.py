"""A compiled model."""

from collections.abc import Mapping
from dataclasses import dataclass

from zeropoint.compiler.lowering.context import Inexact
from zeropoint.formats.load import Model
from zeropoint.isa.commands import Region
from zeropoint.isa.config import Config
from zeropoint.model.layers import STAGES, fuse_layers
from zeropoint.model.match import Match
from zeropoint.model.schedule import Schedule


@dataclass(frozen=True)
class Slot:
    """Where the host puts one of the core's inputs, or finds one of its outputs."""

    region: Region
    offset: int


@dataclass(frozen=True)
class Program:
    model: Model
    config: Config
    match: Match
    image: bytes
    schedule: Schedule
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]
    region_sizes: Mapping[Region, int]
    on_chip_bytes: int  # of the tensors that stay in the activation memory
    warnings: tuple[str, ...]
    inexact: tuple[Inexact, ...]

    @property
    def all_warnings(self) -> list[str]:
        """The warnings, then the reason for each operator that is not exact."""
        return [*self.warnings, *(entry.reason for entry in self.inexact)]

    def cycle_limit(self, latency: int = 32, stalls: float = 0.0) -> int:
        """Far more than a correct run needs: a cycle for each product, a bus trip for each byte."""
        work = sum(layer.operator.work for layer in fuse_layers(self.model.graph))
        work += self.schedule.beats(STAGES[0]) * self.schedule.lanes  # with the helper passes
        traffic = len(self.image) + sum(self.region_sizes.values())
        slowdown = (latency + 64) / (1 - stalls) / 8
        return min(int((work + traffic) * slowdown) + 100_000, 2**32 - 1)
