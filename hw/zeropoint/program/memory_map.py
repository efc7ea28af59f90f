"""One block of memory that holds all of a program's regions."""

from dataclasses import dataclass

from zeropoint.compiler.placement import aligned
from zeropoint.isa.commands import Region
from zeropoint.model.partition import partition
from zeropoint.model.tensor import Tensor
from zeropoint.program.program import Program

# Where the benches put their memory.
# Just below a 4 KiB boundary and in the upper half of the address space, as faults hide at 0.
MEMORY_BASE = 0x8000_0F40


@dataclass(frozen=True)
class MemoryMap:
    """Offsets from the block's start, where the image lies."""

    regions: dict[Region, int]
    inputs: dict[Tensor, int]  # the core's own, which host operators may precede or follow
    outputs: dict[Tensor, int]
    size: int

    @classmethod
    def of(cls, program: Program) -> "MemoryMap":
        regions, size = {}, 0
        for region in Region:
            regions[region] = size
            size += aligned(program.region_sizes[region])
        parts = partition(program.model.graph)
        inputs, outputs = (
            {t: regions[slot.region] + slot.offset for t, slot in zip(tensors, slots, strict=True)}
            for tensors, slots in (
                (parts.core_inputs, program.inputs),
                (parts.core_outputs, program.outputs),
            )
        )
        return cls(regions, inputs, outputs, size)
