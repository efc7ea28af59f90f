"""How the beats of one inference lead to the pool's, and those to writes, as plain arrays."""

from collections.abc import Mapping
from dataclasses import dataclass

from zeropoint.model.tensor import Array


@dataclass(frozen=True, eq=False)
class Writes:
    """Each byte that the core writes to external memory, in the order of the bus."""

    bus_bytes: int
    base_registers: Mapping[str, int]  # the address of each, by its name
    regions: Array  # [byte]: an index into `base_registers`
    offsets: Array  # [byte]: from the region's base
    lanes: Array  # [byte]: the pool's lane that gave it, counted through all beats
    planes: Array  # [byte]: which byte of a wide result it is, or -1 for an 8-bit code
    ends_row: Array  # [byte]: the next one starts a new burst
    store_starts: Array  # [store]: its first byte
    store_sources: Array  # [store]: the last of the pool's beats that it waits for

    def __len__(self) -> int:
        return len(self.offsets)


@dataclass(frozen=True, eq=False)
class Dataflow:
    """The three stages before the pool have the same beats, so one number names a beat of each."""

    pool_sources: Array  # [pool beat]: the beat before the pool that completes it
    last_start: int  # the first beat after the inference's last start of the core
    writes: Writes
