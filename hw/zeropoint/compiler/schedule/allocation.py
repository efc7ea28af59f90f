"""Addresses for tensors, so that two that are alive at one step share no byte."""

from collections.abc import Iterable, Iterator, Mapping

from zeropoint.isa.commands import aligned
from zeropoint.model.tensor import Tensor


def gaps(taken: Iterable[range], memory: int) -> Iterator[range]:
    """Between blocks that do not overlap, from the lowest up. Some may be empty."""
    address = 0
    for block in sorted(taken, key=lambda block: block.start):
        yield range(address, block.start)
        address = block.stop
    yield range(address, memory)


def first_fit(needs: Mapping[Tensor, tuple[range, int]], alignment: int) -> dict[Tensor, range]:
    """Each tensor needs some bytes, from the step of its first use to that of its last."""
    blocks: dict[Tensor, range] = {}
    alive: list[Tensor] = []
    for tensor, (life, size) in sorted(needs.items(), key=lambda need: need[1][0].start):
        alive = [other for other in alive if needs[other][0].stop > life.start]
        size = aligned(size, alignment)
        free = (gap for gap in gaps((blocks[own] for own in alive), 1 << 62) if len(gap) >= size)
        blocks[tensor] = next(free)[:size]
        alive.append(tensor)
    return blocks
