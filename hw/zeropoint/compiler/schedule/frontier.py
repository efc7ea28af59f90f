"""Candidates that trade room in the activation memory for time."""

from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from zeropoint.compiler.ir.plan import Cascade
from zeropoint.model.tensor import Array


class Option(NamedTuple):
    """A way to run some kernels. `place` lays it out in free activation memory."""

    price: float
    place: Callable[[range], Cascade]


class Frontier:
    """The candidates that no other beats in both room and price."""

    def __init__(self, rooms: Array, prices: Array) -> None:
        order = np.lexsort((prices, rooms))
        least = np.minimum.accumulate(prices[order])
        kept = order[least < np.append(np.inf, least)[:-1]]
        self._rooms = rooms[kept].tolist()
        self._best: list[tuple[int, float]] = list(
            zip(kept.tolist(), prices[kept].tolist(), strict=True)
        )

    def within(self, room: int) -> tuple[int, float] | None:
        """The index and the price of the cheapest candidate that needs no more room."""
        count = bisect_right(self._rooms, room)
        return self._best[count - 1] if count else None
