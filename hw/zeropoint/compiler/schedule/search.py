"""The search for the cheapest plan, from the first kernel to the last.

After each kernel it keeps a few states, which differ in the tensors that they hold on chip. A
state follows from an earlier one by one kernel alone, or by a cascade of some layers.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from zeropoint.compiler.cost import least_byte_price
from zeropoint.compiler.ir.graph import KernelGraph
from zeropoint.compiler.ir.plan import Cascade, Plan
from zeropoint.compiler.schedule.allocation import gaps
from zeropoint.compiler.schedule.chains import Sliced
from zeropoint.compiler.schedule.frontier import Option
from zeropoint.compiler.schedule.pricing import WIDEST_RESULT, Setting
from zeropoint.compiler.schedule.stretches import Frontiers, Stretch
from zeropoint.compiler.schedule.survey import NEARBY, Survey
from zeropoint.compiler.schedule.tiler import Tiler
from zeropoint.isa.commands import aligned
from zeropoint.model.tensor import Tensor

_CHEAPEST_SETS = 4  # of resident tensors that are followed; as many more that hold fewer bytes
_LAYOUTS = 2  # of each set
_MOST_LAYERS = 24  # in a cascade
_MOST_KERNELS = 160
_MOST_ENDS = 6  # tensors that a cascade shares with other layers
_MARGIN = 1.01  # about what a cascade's bands add to its kernels' least price
_PATIENCE = 7  # layers by which a cascade may grow without getting any better

Blocks = dict[Tensor, range]
Choose = Callable[[frozenset[Tensor], int], Option | None]  # for the resident roots, and the room


@dataclass(frozen=True, eq=False)
class _State:
    price: float
    blocks: Blocks  # of the resident roots that later kernels need
    before: "_State | None" = None
    placed: Blocks = field(default_factory=dict)  # on the way from there
    cascade: Callable[[], Cascade] | None = None


@dataclass
class _Found:
    """The states after one kernel, with the least price for each set of resident roots."""

    states: list[_State] = field(default_factory=list)
    least: dict[frozenset[Tensor], float] = field(default_factory=dict)
    gains: int = 0  # how often one of those has fallen

    def add(self, state: _State) -> None:
        self.states.append(state)
        if state.price < self.least.get(held := frozenset(state.blocks), np.inf):
            self.least[held], self.gains = state.price, self.gains + 1


def search(graph: KernelGraph, tiler: Tiler) -> Plan:
    if not graph.kernels:
        return Plan([], {}, 0)
    state: _State | None = _Search(graph, tiler).run()
    cascades, resident, peak = [], Blocks(), 0
    while state and state.before and state.cascade:
        cascades.append(state.cascade())
        resident |= state.placed
        held = *state.before.blocks.values(), *state.placed.values()
        peak = max(peak, sum(map(len, held)) + _span(cascades[-1]))
        state = state.before
    return Plan(cascades[::-1], resident, peak)


def _span(cascade: Cascade) -> int:
    spaces = [own.space for own in cascade.buffers] or [range(0)]
    return max(own.stop for own in spaces) - min(own.start for own in spaces)


class _Search:
    def __init__(self, graph: KernelGraph, tiler: Tiler) -> None:
        self._survey, self._tiler, self._kernels = Survey(graph, tiler), tiler, graph.kernels
        self._memory = tiler.machine.config.activation_bytes
        self._sliced = cache(lambda step: Sliced.of(self._kernels[step], graph))
        self._frontiers: Frontiers = {}

    def run(self) -> _State:
        kernels, states, starts = self._kernels, {0: [_State(0, {})]}, [0]
        for end in range(1, len(kernels) + 1):
            found = _Found()
            self._follow(states[end - 1], range(end - 1, end), partial(self._alone, end - 1), found)
            if end == len(kernels) or kernels[end].layer != kernels[end - 1].layer:
                self._add_cascades(found, states, starts[-_MOST_LAYERS:], end)
                starts.append(end)
            states[end] = self._fittest(found.states)
        return states[len(kernels)][0]

    def _alone(self, step: int, resident: frozenset[Tensor], room: int) -> Option | None:
        staged = tuple(root not in resident for root in self._survey.roots(range(step, step + 1)))
        setting = Setting(
            staged, step == 0, step == len(self._kernels) - 1, self._survey.ahead[step]
        )
        return self._tiler.alone(self._kernels[step], setting, room)

    def _add_cascades(
        self, found: _Found, states: dict[int, list[_State]], starts: list[int], end: int
    ) -> None:
        """Those that end here, from the shortest on. A long one starts and ends at no hump."""
        survey, sliced, failures = self._survey, list[Sliced](), 0
        layers = reversed(list(itertools.pairwise([*starts, end])))
        for more, (start, stop) in enumerate(layers):
            is_long, steps, gains = more > NEARBY, range(start, end), found.gains
            if len(steps) > _MOST_KERNELS or (is_long and end in survey.humps):
                return
            own = list(map(self._sliced, range(start, stop)))
            if None in own or (sliced and not survey.ties_on(range(start, stop))):
                return
            sliced = [*filter(None, own), *sliced]
            if len(sliced) > 1 and not (is_long and start in survey.humps):
                stretch = Stretch(steps, sliced, survey, self._tiler, self._frontiers)
                self._follow(states[start], steps, stretch.best, found)
            if (failures := 0 if found.gains > gains else failures + 1) > _PATIENCE:
                return

    def _follow(self, states: list[_State], steps: range, choose: Choose, found: _Found) -> None:
        """Adds what follows from these states by these kernels."""
        survey, is_cascade = self._survey, len(steps) > 1
        roots = dict.fromkeys(survey.roots(steps))
        ends = [root for root in roots if not (is_cascade and survey.is_private(root, steps))]
        if len(ends) > _MOST_ENDS:
            return
        fresh = [
            root for root in ends if root in survey.inner and survey.lives[root].start in steps
        ]
        floor, byte_price = _MARGIN * survey.floor(steps), least_byte_price(self._tiler.machine)
        for state in states:
            for placed in self._placements(state.blocks, fresh):
                blocks = state.blocks | placed
                later = {r: b for r, b in blocks.items() if survey.lives[r].stop > steps.stop}
                if is_cascade:  # pricing one takes long, so first see whether it could win
                    moved = sum(root.nbytes for root in ends if root not in blocks)
                    if state.price + floor + moved * byte_price > found.least.get(
                        frozenset(later), np.inf
                    ):
                        continue
                room = max(gaps(blocks.values(), self._memory), key=len)
                if option := choose(frozenset(roots.keys() & blocks.keys()), len(room)):
                    cascade = partial(option.place, room)
                    found.add(_State(state.price + option.price, later, state, placed, cascade))

    def _placements(self, blocks: Blocks, fresh: list[Tensor]) -> Iterator[Blocks]:
        """All of the fresh roots or one, at the memory's start or at its end; or none."""
        if self._survey.tight.isdisjoint(fresh):
            placed = self._fitted(blocks, fresh, at_end=False)
            if placed is not None and self._leaves_half(placed):
                yield placed
                return
        yield {}
        for roots in [fresh, *([root] for root in fresh if len(fresh) > 1)]:
            yield from filter(
                None, (self._fitted(blocks, roots, at_end) for at_end in (False, True))
            )

    def _fitted(self, blocks: Blocks, roots: list[Tensor], at_end: bool) -> Blocks | None:
        placed = Blocks()
        for root in roots:
            size = aligned(root.nbytes, WIDEST_RESULT)
            free = gaps((blocks | placed).values(), self._memory)
            if not (fitting := [gap for gap in free if len(gap) >= size]):
                return None
            placed[root] = fitting[-1][-size:] if at_end else fitting[0][:size]
        return placed

    def _leaves_half(self, blocks: Blocks) -> bool:
        """Any kernel can run in half of the memory, so such a state always has a next."""
        return all(2 * block.stop <= self._memory for block in blocks.values())

    def _fittest(self, states: list[_State]) -> list[_State]:
        """The cheapest, and some that have paid more to leave more room."""
        if len(states) == 1:
            return states

        def rank(state: _State) -> tuple[int, int]:
            return round(state.price), -max(map(len, gaps(state.blocks.values(), self._memory)))

        kept, layouts, sets, least = list[_State](), set(), Counter[frozenset[Tensor]](), np.inf
        states.sort(key=rank)
        for state in states:
            held, size = frozenset(state.blocks), sum(map(len, state.blocks.values()))
            most = _CHEAPEST_SETS * (2 if size < least else 1)
            layout = frozenset(state.blocks.items())
            is_wanted = sets[held] < _LAYOUTS if held in sets else len(sets) < most
            if is_wanted and layout not in layouts:
                kept.append(state)
                layouts.add(layout)
                sets[held] += 1
                least = min(least, size)
        if not any(self._leaves_half(state.blocks) for state in kept):
            kept.append(next(state for state in states if self._leaves_half(state.blocks)))
        return kept
