"""A compiled model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from zeropoint.isa.commands import Region
from zeropoint.isa.config import Config
from zeropoint.model.inexact import Inexact
from zeropoint.model.layers import STAGES
from zeropoint.model.match import Match
from zeropoint.model.model import Model
from zeropoint.model.schedule import Schedule
from zeropoint.model.tensor import Tensor
from zeropoint.program.memory_map import Slot, region_offsets
from zeropoint.program.segments import CoreSegment, Segment


@dataclass(frozen=True)
class Options:
    """What a program was compiled with, besides its config and match. None changes a result."""

    keep_channels: bool = False  # compute even those that are constant, or that nothing reads
    bandwidth: float | None = None  # bytes a cycle of the memory; None for a bus word each way

    def for_bus(self, config: Config) -> "Options":
        """A memory that is as fast as the bus, or faster, is the default one."""
        is_slower = self.bandwidth is not None and self.bandwidth < config.bus_bytes
        return self if is_slower else replace(self, bandwidth=None)


@dataclass(frozen=True)
class Program:
    """Segments that run in order over one block of memory."""

    model: Model
    config: Config
    match: Match
    image: bytes  # of each core segment, one after the other
    segments: tuple[Segment, ...]
    schedule: Schedule
    region_sizes: Mapping[Region, int]
    slots: Mapping[Tensor, Slot]  # of the core segments' inputs and outputs
    on_chip_bytes: int  # of the tensors that stay in the activation memory
    warnings: tuple[str, ...]
    inexact: tuple[Inexact, ...]
    options: Options = Options()

    @cached_property
    def offsets(self) -> Mapping[Tensor, int]:
        """Of the slots, in the block."""
        regions, _ = region_offsets(self.region_sizes)
        return {tensor: slot.address(regions) for tensor, slot in self.slots.items()}

    @property
    def core_segments(self) -> list[CoreSegment]:
        return [segment for segment in self.segments if isinstance(segment, CoreSegment)]

    def image_of(self, segment: CoreSegment) -> bytes:
        return self.image[segment.image.start : segment.image.stop]

    def host_inputs(self, segment: CoreSegment) -> list[Tensor]:
        """The inputs that the host writes. The core itself has left the others."""
        left = {tensor for each in self.core_segments for tensor in each.subgraph.outputs}
        left |= {state.before for state in self.model.graph.states}
        return [tensor for tensor in segment.subgraph.inputs if tensor not in left]

    @property
    def all_warnings(self) -> list[str]:
        """The warnings, then the reason for each operator that is not exact."""
        return [*self.warnings, *dict.fromkeys(entry.reason for entry in self.inexact)]

    def cycle_limit(
        self, latency: int = 32, stalls: float = 0.0, bandwidth: float | None = None
    ) -> int:
        """Far more than a correct run needs: a cycle for each product, a bus trip for each byte."""
        work = sum(layer.operator.work for layer in self.model.graph.layers)
        work += self.schedule.beats(STAGES[0]) * self.schedule.lanes  # with the helper passes
        traffic = len(self.image) + sum(self.region_sizes.values())
        slowdown = (latency + 64) / (1 - stalls) / 8 + 1 / (bandwidth or 8)
        return min(int((work + traffic) * slowdown) + 100_000, 2**32 - 1)
