"""Where a program's regions and tensors lie in its one block of memory."""

from collections.abc import Mapping
from dataclasses import dataclass

from zeropoint.isa.commands import Region, aligned

# Where the benches put their memory.
# Just below a 4 KiB boundary and in the upper half of the address space, as faults hide at 0.
MEMORY_BASE = 0x8000_0F40
GAP = 64  # unused bytes around each region there


@dataclass(frozen=True)
class Slot:
    """Where the host puts one of the core's inputs, or finds one of its outputs."""

    region: Region
    offset: int

    def address(self, bases: Mapping[Region, int]) -> int:
        return bases[self.region] + self.offset


def _in_turn(sizes: Mapping[Region, int], start: int, gap: int) -> tuple[dict[Region, int], int]:
    addresses, end = {}, start
    for region, size in sizes.items():
        addresses[region] = end + gap
        end = aligned(end + gap + size)
    return addresses, end


def region_offsets(sizes: Mapping[Region, int]) -> tuple[dict[Region, int], int]:
    """The regions follow each other from the block's start. Also gives where they end."""
    return _in_turn({region: sizes[region] for region in Region}, 0, 0)


def lay_out(sizes: Mapping[Region, int], base: int) -> tuple[dict[Region, int], range]:
    """Each region's address in a bench, and all the memory that they take with their gaps.

    Addresses decide where bursts end, so benches count the same cycles only with the same ones.
    """
    bases, end = _in_turn(sizes, base, GAP)
    return bases, range(base, end + GAP)
