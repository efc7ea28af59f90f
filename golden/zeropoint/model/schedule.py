"""The schedule: which element of which layer each lane of each beat is, as plain loop nests."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

UNUSED = -1


@dataclass(frozen=True)
class Layout:
    """A tensor that is stored otherwise than in the model: its pixels lie `pitch` elements apart.

    Of each pixel's `channels`, memory holds those in `kept`, or all.
    """

    channels: int
    pitch: int
    kept: tuple[int, ...] | None = None

    def elements(self, places: NDArray[np.int64]) -> NDArray[np.int64]:
        pixels, lanes = np.divmod(places, self.pitch)
        return np.asarray(
            pixels * self.channels + (lanes if self.kept is None else np.take(self.kept, lanes))
        )


@dataclass(frozen=True)
class Dropped:
    """Those of a layer's output channels that the core does not compute."""

    layer: int
    channels: int  # that the layer has
    constant: tuple[int, ...]  # proved to have one code for every input
    unread: tuple[int, ...]  # no result depends on them
    work_left: float  # as a share, which dropped input channels lower too

    @property
    def count(self) -> int:
        return len(self.constant) + len(self.unread)


@dataclass(frozen=True)
class Nest:
    """At each point of `loops`, `width` consecutive elements leave in as few beats as hold them.

    The loops count places in the layer's tensor at that stage, as it is stored. Without a `layout`
    those are its elements in row-major order.
    """

    layer: int
    start: int
    loops: tuple[tuple[int, int], ...]  # (count, stride), outermost first
    width: int
    observed: bool = True  # False for beats that are a helper pass's, not this stage's
    layout: Layout | None = None

    def beats(self, lanes: int) -> int:
        return math.prod(count for count, _ in self.loops) * -(-self.width // lanes)

    def places(self, lanes: int) -> NDArray[np.int64]:
        """[beat, lane], with UNUSED where a lane carries nothing."""
        points = np.array([self.start], np.int64)
        for count, stride in self.loops:
            points = (points[:, None] + np.arange(count) * stride).ravel()
        offsets = np.arange(-(-self.width // lanes) * lanes)
        return np.where(offsets < self.width, points[:, None] + offsets, UNUSED).reshape(-1, lanes)

    def elements(self, lanes: int) -> NDArray[np.int64]:
        """[beat, lane] of element numbers, with UNUSED where a lane shows none."""
        places = self.places(lanes)
        if not self.observed:
            return np.full_like(places, UNUSED)
        if self.layout:
            used = places != UNUSED
            places[used] = self.layout.elements(places[used])
        return places


@dataclass(frozen=True)
class Schedule:
    """For each stage, the nests of one inference in the order in which their beats appear."""

    lanes: int
    stages: Mapping[str, tuple[Nest, ...]]
    dropped: tuple[Dropped, ...] = ()
    fused: tuple[tuple[int, int], ...] = ()  # a layer, and the one behind whose requantizer it runs

    def beats(self, stage: str) -> int:
        return sum(nest.beats(self.lanes) for nest in self.stages[stage])

    def shows(self, layer: int) -> bool:
        """False for a copy that was folded into addresses, and for a part of a fused function."""
        return layer in self._layers

    def shows_stage(self, layer: int, stage: str) -> bool:
        return any(nest.layer == layer and nest.observed for nest in self.stages[stage])

    def carrier(self, layer: int) -> int:
        """The layer in whose pass it runs: itself, unless it is fused."""
        return self._carriers.get(layer, layer)

    @cached_property
    def _carriers(self) -> dict[int, int]:
        return dict(self.fused)

    def work_left(self, layer: int) -> float:
        """The share of a layer's products that the core computes."""
        return next((own.work_left for own in self.dropped if own.layer == layer), 1.0)

    @cached_property
    def _layers(self) -> set[int]:
        return {nest.layer for nests in self.stages.values() for nest in nests}
