"""Which lanes of one stage, counted through all its beats, hold which elements of which layer."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from zeropoint.model.schedule import UNUSED, Nest
from zeropoint.model.tensor import Array

_KEPT_LANES = 1 << 22  # each takes 16 bytes; beyond this, a layer's are worked out at each use


class LaneMap:
    def __init__(self, nests: Sequence[Nest], lanes: int) -> None:
        self._lanes, self._room = lanes, _KEPT_LANES
        self._kept: dict[int, tuple[Array, Array]] = {}
        self._nests: dict[int, list[tuple[int, Nest]]] = defaultdict(list)  # with their first beats
        self.turns: list[tuple[int, int]] = []  # each stretch of one layer's beats, and its end
        beat = 0
        for nest in nests:
            if nest.observed:
                self._nests[nest.layer].append((beat, nest))
            beat += nest.beats(lanes)
            if self.turns and self.turns[-1][0] == nest.layer:
                self.turns.pop()
            self.turns.append((nest.layer, beat))

    def beats_of(self, layer: int) -> range:
        """From the first beat that shows one of a layer's elements to the last."""
        if not (nests := self._nests[layer]):
            return range(0)
        return range(nests[0][0], nests[-1][0] + nests[-1][1].beats(self._lanes))

    def of_layer(self, layer: int) -> tuple[Array, Array]:
        """The lanes that show a layer's elements, in rising order, and those elements."""
        if layer in self._kept:
            return self._kept[layer]
        lanes, elements = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
        for beat, nest in self._nests[layer]:
            numbers = nest.elements(self._lanes).ravel()
            used = np.flatnonzero(numbers != UNUSED)
            lanes.append(beat * self._lanes + used)
            elements.append(numbers[used])
        found = np.concatenate(lanes), np.concatenate(elements)
        if len(found[0]) <= self._room:
            self._kept[layer], self._room = found, self._room - len(found[0])
        return found
