"""Addresses for tensors, so that two that are alive at one step share no byte."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from zeropoint.isa.commands import aligned
from zeropoint.model.tensor import Tensor

Lives = Mapping[Tensor, range]  # the steps from each tensor's first use to its last
Blocks = dict[Tensor, range]


class Staging(NamedTuple):
    """A step needs `size` free bytes at the memory's end, unless all of `tensors` are in it."""

    tensors: set[Tensor]
    size: int


def _lowest_gap(size: int, taken: Iterable[range]) -> range:
    address = 0
    for block in sorted(taken, key=lambda block: block.start):
        if address + size <= block.start:
            break
        address = max(address, aligned(block.stop))
    return range(address, address + size)


def first_fit(lives: Lives, limit: float = math.inf) -> Blocks:
    """In the order in which the lives start. A tensor that does not fit gets no block."""
    blocks: Blocks = {}
    alive: list[Tensor] = []
    for tensor, life in lives.items():
        alive = [other for other in alive if lives[other].stop > life.start]
        block = _lowest_gap(tensor.nbytes, (blocks[other] for other in alive))
        if block.stop <= limit:
            blocks[tensor] = block
            alive.append(tensor)
    return blocks


def largest_first(lives: Lives, stagings: Sequence[Staging], memory: int) -> Blocks:
    """Small tensors go round the large ones, and so leave no holes between them."""
    blocks: Blocks = {}
    taken: list[list[range]] = [[] for _ in stagings]
    for tensor in sorted(lives, key=lambda tensor: -tensor.nbytes):
        life = lives[tensor]
        block = _lowest_gap(tensor.nbytes, {other for step in life for other in taken[step]})
        blocks[tensor] = block
        needs = (stagings[step] for step in life)
        if block.stop + max(size * (not own <= blocks.keys()) for own, size in needs) > memory:
            del blocks[tensor]
        else:
            for step in life:
                taken[step].append(block)
    return blocks
