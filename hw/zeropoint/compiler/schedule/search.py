"""The search for the cheapest plan, from the first kernel to the last.

After each kernel it keeps a few states, which differ in the tensors that they hold on chip. A
state follows from an earlier one by one kernel alone, or by a cascade of some layers.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial

import numpy as np

from zeropoint.compiler.cost import Machine, Work, least_byte_price
from zeropoint.compiler.ir.graph import KernelGraph
from zeropoint.compiler.ir.plan import Cascade, Plan
from zeropoint.compiler.schedule.allocation import gaps
from zeropoint.compiler.schedule.cascades import Bands
from zeropoint.compiler.schedule.chains import Chain, Shared, Sliced, chain_of
from zeropoint.compiler.schedule.frontier import Option
from zeropoint.compiler.schedule.pricing import WIDEST_RESULT, Setting
from zeropoint.compiler.schedule.tiler import Tiler
from zeropoint.isa.commands import aligned
from zeropoint.model.tensor import Array, Tensor

_CHEAPEST_SETS = 4  # of resident tensors that are followed; as many more that hold fewer bytes
_LAYOUTS = 2  # of each set
_MOST_LAYERS = 24  # in a cascade
_MOST_KERNELS = 160
_SHORT = 3  # layers in a cascade that is tried wherever it starts and ends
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


@cache
@lru_cache(maxsize=256)
def _floor(work: Work, machine: Machine) -> float:
    """A price that no cascade gets a kernel below."""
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


class _Search:
    def __init__(self, graph: KernelGraph, tiler: Tiler) -> None:
        self._graph, self._tiler, self._kernels = graph, tiler, graph.kernels
        self._memory = tiler.machine.config.activation_bytes
        self._staged = graph.always_staged(graph.kernels)
        self._lives, (_, self._writers) = graph.lives(), graph.accesses()
        self._inner = self._writers.keys() - graph.edges - graph.states - self._staged
        self._tight, self._humps = self._find_tight(), self._find_humps()
        least = [tiler.least(kernel) for kernel in graph.kernels]
        self._floors = np.cumsum([0, *(_floor(work, tiler.machine) for work in least)]).tolist()
        self._byte_price = least_byte_price(tiler.machine)
        self._ahead = _ahead(least, tiler.machine)
        self._sliced = cache(lambda step: Sliced.of(self._kernels[step], graph))

    def _bytes_alive(self, overhang: int) -> Array:
        """At each kernel, or with an `overhang` of 1, between it and the one before."""
        changes = np.zeros(len(self._kernels) + 1, np.int64)
        for root in self._inner:
            changes[self._lives[root].start + overhang] += root.nbytes
            changes[self._lives[root].stop] -= root.nbytes
        return np.cumsum(changes)

    def _find_humps(self) -> set[int]:
        """The starts of layers that far more bytes cross than a start nearby on either side."""
        layers = [kernel.layer for kernel in self._kernels]
        starts = np.flatnonzero(np.diff(layers, prepend=-1, append=-1))
        crossing = np.pad(self._bytes_alive(1)[starts], _SHORT - 1, "edge")
        nearby = np.lib.stride_tricks.sliding_window_view(crossing, 2 * _SHORT - 1)
        least = np.maximum(nearby[:, : _SHORT - 1].min(1), nearby[:, _SHORT:].min(1))
        return set(starts[nearby[:, _SHORT - 1] > 1.5 * least].tolist())

    def _find_tight(self) -> set[Tensor]:
        """The roots that may not get room on chip: the others leave half of it free."""
        crowded = np.append(0, np.cumsum(2 * self._bytes_alive(0) > self._memory))
        lives = ((root, self._lives[root]) for root in self._inner)
        return {root for root, life in lives if crowded[life.stop] > crowded[life.start]}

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
        kernel = self._kernels[step]
        staged = tuple(self._graph.root(view.tensor) not in resident for view in kernel.operands)
        setting = Setting(staged, step == 0, step == len(self._kernels) - 1, self._ahead[step])
        return self._tiler.alone(kernel, setting, room)

    def _add_cascades(
        self, found: _Found, states: dict[int, list[_State]], starts: list[int], end: int
    ) -> None:
        """Those that end here, from the shortest on."""
        sliced, failures = list[Sliced](), 0
        for start, stop in reversed(list(itertools.pairwise([*starts, end]))):
            if end - start > _MOST_KERNELS or (sliced and not self._ties_on(range(start, stop))):
                return
            if None in (more := list(map(self._sliced, range(start, stop)))):
                return
            sliced, steps, gains = [*filter(None, more), *sliced], range(start, end), found.gains
            is_short = self._kernels[end - 1].layer - self._kernels[start].layer < _SHORT
            if not is_short and end in self._humps:
                return
            if len(sliced) > 1 and (is_short or start not in self._humps):
                chain = cache(partial(chain_of, sliced, self._staged))
                choose = partial(self._in_bands, cache(partial(self._bands, chain, steps)))
                self._follow(
                    states[start],
                    steps,
                    choose,
                    found,
                    _MARGIN * (self._floors[end] - self._floors[start]),
                )
            if (failures := 0 if found.gains > gains else failures + 1) > _PATIENCE:
                return

    def _ties_on(self, layer: range) -> bool:
        """Whether a layer has a tensor that later ones need too, and that may not stay on chip."""
        views = (view for step in layer for view in self._kernels[step].operands)
        roots = {self._graph.root(view.tensor) for view in views}
        off_chip = (own for own in roots if own in self._tight or own not in self._inner)
        return any(self._lives[root].stop > layer.stop for root in off_chip)

    def _in_bands(
        self,
        bands_for: Callable[[frozenset[Tensor]], Bands | None],
        resident: frozenset[Tensor],
        room: int,
    ) -> Option | None:
        bands = bands_for(resident)
        return bands.within(room) if bands else None

    def _bands(
        self, make_chain: Callable[[], Chain | None], steps: range, resident: frozenset[Tensor]
    ) -> Bands | None:
        if not (chain := make_chain()):
            return None
        outside = [own for own in chain.shared if own.root not in resident]
        buffered = [own for own in outside if self._can_roll(own, steps)]
        if not buffered or any(own.writers and own.is_read for own in {*outside} - {*buffered}):
            return None
        written = (own.root for own in buffered if own.writers)
        stored = {root for root in written if not self._is_private(root, steps)}
        return Bands(
            chain, self._graph, buffered, stored, resident, self._tiler, self._ahead[steps[-1]]
        )

    def _can_roll(self, shared: Shared, steps: range) -> bool:
        """A buffer holds every byte of its rows, so they must all be written in the cascade."""
        if not shared.writers:
            return True
        root, writers = shared.root, self._writers[shared.root]
        targets = [self._kernels[step].target for step in writers if step in steps]
        is_covered = sum(view.size for view in targets) == len(shared.extent)
        is_own = len(targets) == len(writers) or not shared.is_read
        return (
            is_covered
            and is_own
            and all(view.dtype.itemsize == 1 for view in targets)
            and root.data is None
        )

    def _is_private(self, root: Tensor, steps: range) -> bool:
        life = self._lives[root]
        return root in self._inner and steps.start <= life.start and life.stop <= steps.stop

    def _follow(
        self, states: list[_State], steps: range, choose: Choose, found: _Found, floor: float = 0
    ) -> None:
        """Adds what follows from these states by these kernels, whose price is at least `floor`."""
        views = (view for step in steps for view in self._kernels[step].operands)
        roots = dict.fromkeys(self._graph.root(view.tensor) for view in views)
        outer = [root for root in roots if len(steps) == 1 or not self._is_private(root, steps)]
        fresh = [root for root in outer if root in self._inner and self._lives[root].start in steps]
        for state in states:
            for placed in self._placements(state.blocks, fresh):
                blocks = state.blocks | placed
                later = {r: b for r, b in blocks.items() if self._lives[r].stop > steps.stop}
                moved = sum(root.nbytes for root in outer if root not in blocks)
                least = state.price + floor + moved * self._byte_price
                if floor and least > found.least.get(frozenset(later), np.inf):
                    continue
                room = max(gaps(blocks.values(), self._memory), key=len)
                if option := choose(frozenset(roots.keys() & blocks.keys()), len(room)):
                    cascade = partial(option.place, room)
                    found.add(_State(state.price + option.price, later, state, placed, cascade))

    def _placements(self, blocks: Blocks, fresh: list[Tensor]) -> Iterator[Blocks]:
        """All of the fresh roots or one, at the memory's start or at its end; or none."""
        if self._tight.isdisjoint(fresh):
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
            if layout not in layouts and (
                0 < sets[held] < _LAYOUTS or (held not in sets and len(sets) < most)
            ):
                kept.append(state)
                layouts.add(layout)
                sets[held] += 1
                least = min(least, size)
        if not any(self._leaves_half(state.blocks) for state in kept):
            kept.append(next(state for state in states if self._leaves_half(state.blocks)))
        return kept
