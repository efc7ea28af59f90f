"""What the search needs to know of a graph before it starts: its lives, crowds and least prices."""

import itertools
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from zeropoint.compiler.cost import Machine, Work
from zeropoint.compiler.ir.graph import KernelGraph
from zeropoint.compiler.schedule.tiler import Tiler
from zeropoint.model.tensor import Array, Tensor

NEARBY = 2  # layers on either side, against which a hump is measured


class Survey:
    """A step is a kernel's number. The `inner` roots are those that could stay on chip."""

    def __init__(self, graph: KernelGraph, tiler: Tiler) -> None:
        self.graph, machine = graph, tiler.machine
        self.staged = graph.always_staged(graph.kernels)
        self.lives, (_, self.writers) = graph.lives(), graph.accesses()
        self.inner = self.writers.keys() - graph.edges - graph.states - self.staged
        self.tight = self._find_tight(machine.config.activation_bytes)
        self.humps = self._find_humps()
        least = [tiler.least(kernel) for kernel in graph.kernels]
        self.ahead = _ahead(least, machine)
        self._floors = np.cumsum([0, *(_floor(work, machine) for work in least)]).tolist()
        self._roots = [[graph.root(view.tensor) for view in k.operands] for k in graph.kernels]

    def roots(self, steps: range) -> list[Tensor]:
        """Of each operand of each kernel."""
        return [root for step in steps for root in self._roots[step]]

    def floor(self, steps: range) -> float:
        """A price that these kernels do not get below."""
        return float(self._floors[steps.stop] - self._floors[steps.start])

    def is_private(self, root: Tensor, steps: range) -> bool:
        life = self.lives[root]
        return root in self.inner and steps.start <= life.start and life.stop <= steps.stop

    def ties_on(self, layer: range) -> bool:
        """Whether a layer has a tensor that later ones need too, and that may not stay on chip."""
        off_chip = (own for own in self.roots(layer) if own in self.tight or own not in self.inner)
        return any(self.lives[root].stop > layer.stop for root in off_chip)

    def _bytes_alive(self, overhang: int) -> Array:
        """At each kernel, or with an `overhang` of 1, between it and the one before."""
        changes = np.zeros(len(self.graph.kernels) + 1, np.int64)
        for root in self.inner:
            changes[self.lives[root].start + overhang] += root.nbytes
            changes[self.lives[root].stop] -= root.nbytes
        return np.cumsum(changes)

    def _find_humps(self) -> set[int]:
        """The starts of layers that far more bytes cross than a start nearby on either side."""
        layers = [kernel.layer for kernel in self.graph.kernels]
        starts = np.flatnonzero(np.diff(layers, prepend=-1, append=-1))
        crossing = np.pad(self._bytes_alive(1)[starts], NEARBY, "edge")
        nearby = np.lib.stride_tricks.sliding_window_view(crossing, 2 * NEARBY + 1)
        least = np.maximum(nearby[:, :NEARBY].min(1), nearby[:, NEARBY + 1 :].min(1))
        return set(starts[nearby[:, NEARBY] > 1.5 * least].tolist())

    def _find_tight(self, memory: int) -> set[Tensor]:
        """The roots that may not get room on chip: the others leave half of it free."""
        crowded = np.append(0, np.cumsum(2 * self._bytes_alive(0) > memory))
        lives = ((root, self.lives[root]) for root in self.inner)
        return {root for root, life in lives if crowded[life.stop] > crowded[life.start]}


@lru_cache(maxsize=256)
def _floor(work: Work, machine: Machine) -> float:
    return float(work._replace(waiting=0, alone=0, constant_cycles=0).price(machine))


def _ahead(works: Sequence[Work], machine: Machine) -> list[int]:
    """For each kernel, the bus cycles that later ones lack, less those that earlier ones spare it.

    Constants load only as far ahead as the weight buffer reaches.
    """
    most = machine.config.weight_bytes // machine.config.bus_bytes * machine.word_cycles
    spare = [
        own.array_cycles(machine) - own.bus_words(machine) * machine.word_cycles for own in works
    ]

    def carried(amounts: list[float]) -> list[float]:
        sums = itertools.accumulate(
            amounts, lambda so_far, own: min(max(so_far + own, 0), most), initial=0.0
        )
        return list(sums)[:-1]

    lacking = carried([-own for own in reversed(spare)])[::-1]
    ahead = (
        int(later - earlier * (own < 0))
        for later, earlier, own in zip(lacking, carried(spare), spare, strict=True)
    )
    # Kernels of one shape share their prices if they also agree in this, so it is rounded.
    return [own >> (drop := max(own.bit_length() - 2, 6)) << drop for own in ahead]
