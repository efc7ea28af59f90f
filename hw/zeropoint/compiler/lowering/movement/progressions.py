"""A list of indices as few arithmetic progressions, which the core can follow with its strides."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from zeropoint.compiler.lowering.context import KERNEL_LIMIT, check_kernel_count
from zeropoint.compiler.lowering.movement.strided import Loop
from zeropoint.model.tensor import Array

_LONGEST_PERIOD = 64
_PERIODS_TRIED = 4
_SAMPLE = 1 << 14  # of a long list, enough to find its period


class Progression(NamedTuple):
    """Pairs of a source and a target index: the first pair, and loops that lead to the others."""

    source: int
    target: int
    loops: tuple[Loop, ...]


def _turns(pairs: Array, period: int) -> Array:
    """Where the step to the pair `period` further on is not the same as the next such step."""
    steps = pairs[period:] - pairs[:-period]
    return np.flatnonzero((steps[period:] != steps[:-period]).any(1))


def _greedy(pairs: Array) -> Iterator[Progression]:
    ends, start = np.append(_turns(pairs, 1) + 1, len(pairs) - 1), 0
    while start < len(pairs):
        last = int(ends[min(int(np.searchsorted(ends, start + 1)), len(ends) - 1)])
        step = (pairs[start + (last > start)] - pairs[start]).tolist()
        source, target = pairs[start].tolist()
        yield Progression(source, target, (Loop(last - start + 1, *step),))
        start = last + 1


def splits(sources: Array, targets: Array) -> list[list[Progression]]:
    """A few ways to cover the pairs with progressions of one loop: in order, or interleaved."""
    pairs = np.stack([sources, targets], 1).astype(np.int64)
    periods = range(1, min(_LONGEST_PERIOD, len(pairs) // 2) + 1)
    likeliest = sorted(periods, key=lambda n: n + len(_turns(pairs[:_SAMPLE], n)) / 2)
    counts = {n: len(_turns(pairs, n)) // 2 for n in (1, *likeliest[:_PERIODS_TRIED])}
    check_kernel_count(min(counts.values()))
    return [
        [each for phase in range(period) for each in _greedy(pairs[phase::period])]
        for period, count in counts.items()
        if count <= KERNEL_LIMIT
    ]


def nested(progressions: list[Progression]) -> list[Progression]:
    """Neighbours that have the same loop and follow at even steps become one, with two loops."""
    return [
        outer._replace(loops=outer.loops + inner)
        for inner, alike in itertools.groupby(progressions, lambda each: each.loops)
        for outer in _greedy(np.array([each[:2] for each in alike]))
    ]
