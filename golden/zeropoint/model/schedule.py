"""The schedule: which element of which layer each lane of each beat is, as plain loop nests."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

UNUSED = -1


@dataclass(frozen=True)
class Nest:
    """At each point of `loops`, `width` consecutive elements leave in as few beats as hold them.

    Elements are numbered in the row-major order of the layer's tensor at that stage.
    """

    layer: int
    start: int
    loops: tuple[tuple[int, int], ...]  # (count, stride), outermost first
    width: int
    observed: bool = True  # False for beats that are a helper pass's, not this stage's

    def beats(self, lanes: int) -> int:
        return math.prod(count for count, _ in self.loops) * -(-self.width // lanes)

    def elements(self, lanes: int) -> NDArray[np.int64]:
        """[beat, lane] of element numbers, with UNUSED where a lane carries nothing."""
        points = np.array([self.start], np.int64)
        for count, stride in self.loops:
            points = (points[:, None] + np.arange(count) * stride).ravel()
        offsets = np.arange(-(-self.width // lanes) * lanes)
        used = (offsets < self.width) & self.observed
        return np.where(used, points[:, None] + offsets, UNUSED).reshape(-1, lanes)


@dataclass(frozen=True)
class Schedule:
    """For each stage, the nests of one inference in the order in which their beats appear."""

    lanes: int
    stages: Mapping[str, tuple[Nest, ...]]

    def beats(self, stage: str) -> int:
        return sum(nest.beats(self.lanes) for nest in self.stages[stage])
