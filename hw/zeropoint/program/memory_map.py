"""Where a program's regions and tensors lie in its one block of memory."""

from collections.abc import Mapping
from dataclasses import dataclass

from zeropoint.isa.commands import Region, aligned

# Where the benches put their memory.
# Just below a 4 KiB boundary and in the upper half of the address space, as faults hide at 0.
MEMORY_BASE = 0x8000_0F40


@dataclass(frozen=True)
class Slot:
    """Where the host puts one of the core's inputs, or finds one of its outputs."""

    region: Region
    offset: int


def region_offsets(sizes: Mapping[Region, int]) -> tuple[dict[Region, int], int]:
    """The regions follow each other from the block's start. Also gives where they end."""
    offsets, end = {}, 0
    for region in Region:
        offsets[region] = end
        end += aligned(sizes[region])
    return offsets, end
