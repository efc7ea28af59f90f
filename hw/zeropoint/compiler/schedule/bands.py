"""A chain in bands: its rolling buffers, and the room and the price of each length of band."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from zeropoint.compiler.cost import LATENCY, Number, Work, ceil_div, copy_work, run_work
from zeropoint.compiler.ir.graph import KernelGraph
from zeropoint.compiler.ir.plan import Cascade, Pace, RollingBuffer, Size, Step
from zeropoint.compiler.schedule.allocation import first_fit
from zeropoint.compiler.schedule.chains import Chain, Link, Shared
from zeropoint.compiler.schedule.frontier import Frontier
from zeropoint.compiler.schedule.pricing import MOST_COUNT, ConstantLoads, Setting, footprints
from zeropoint.compiler.schedule.tiler import BAND_COUNTS, Tiler
from zeropoint.isa.modes import MacMode
from zeropoint.model.tensor import Array, Tensor

# Arrays below are [variant, band count]. A variant has room for so many bands in a buffer that
# carries rows, which then move to its start less often, and for so many that load or store.
_DEPTHS, _COPIES = np.array([(1, 1), (1, 2), (2, 1), (2, 2), (4, 2), (8, 2)]).T[..., None]


class Bands:
    """The candidates for a chain whose `buffered` roots roll, and whose `resident` ones stay."""

    def __init__(
        self,
        chain: Chain,
        graph: KernelGraph,
        buffered: Sequence[Shared],
        stored: Collection[Tensor],
        resident: Collection[Tensor],
        tiler: Tiler,
        ahead: int,
    ) -> None:
        self._chain, self._buffered, self._stored = chain, buffered, stored
        self._machine = tiler.machine
        on_chip = {*resident, *(own.root for own in buffered)}
        self._staged = [
            tuple(graph.root(view.tensor) not in on_chip for view in link.sliced.kernel.operands)
            for link in chain.links
        ]
        self._banded = [
            tiler.banded(link.sliced.kernel, link.sliced.axis, Setting(staged))
            for link, staged in zip(chain.links, self._staged, strict=True)
        ]
        self._units = ceil_div(len(chain.units), BAND_COUNTS)  # in a band
        # What no band carries over shares its room with others, as tensors do.
        passing = [own for own in buffered if own.writers and not own.carry]
        passing = [own for own in passing if own.root not in stored]
        self._passing = first_fit({own.root: (own.links, own.advance) for own in passing}, 1)
        self._rings, self._spaces = self._sizes()
        lengths = (*(own for rings in self._rings for own in rings), *self._spaces.values())
        peak = max((block.stop for block in self._passing.values()), default=0)
        self._work = self._total_work()
        prices = self._work.price(self._machine, ahead)
        prices = np.where(len(chain.units) >= BAND_COUNTS, prices, np.inf)
        rooms, prices = np.broadcast_arrays(sum(lengths, peak * self._units), prices + 0 * _COPIES)
        self.frontier = Frontier(rooms.ravel(), prices.ravel())

    def _band_size(self, link: Link, units: Number) -> Size:
        sliced, lengths = link.sliced, list(Size.whole(link.sliced.kernel))
        lengths[sliced.axis] = np.minimum(units * link.rate * sliced.scale, lengths[sliced.axis])
        return Size(*lengths)

    def _sizes(self) -> tuple[list[list[Number]], dict[Tensor, Array]]:
        """Of each kernel's staging, and of the buffers that have room of their own."""
        rings: list[list[Number]] = []
        for link, staged in zip(self._chain.links, self._staged, strict=True):
            rings.append([])
            if any(staged):
                needs = footprints(link.sliced.kernel, self._band_size(link, self._units))
                rings[-1] = [need * _COPIES * own for need, own in zip(needs, staged, strict=True)]
        spaces = {}
        for own in (own for own in self._buffered if own.root not in self._passing):
            band = own.advance * self._units
            if not own.writers:
                spaces[own.root] = _COPIES * np.minimum(own.carry + band, len(own.extent))
            else:
                bands = _DEPTHS if own.carry else _COPIES
                spaces[own.root] = np.minimum(own.carry + bands * band, len(own.extent))
        return rings, spaces

    def _total_work(self) -> Work:
        machine, banded = self._machine, self._banded
        work = Work(*np.sum([own.work for own in banded], 0))
        kernels = [Work(*own.work) for own in banded]
        busy = np.cumsum([0 * BAND_COUNTS, *(own.array_cycles(machine) for own in kernels)], 0)

        def exposed(copies: Work, links: range) -> Work:
            """With room for one band, a copy hides only behind the kernels that do not use it."""
            others = busy[-1] - busy[links.stop] + busy[links.start] - LATENCY * BAND_COUNTS
            early, late = (
                (_COPIES == 1) * np.clip(cycles - others, 0, cycles - first)
                for cycles, first in (
                    (copies.load_cycles, copies.early),
                    (copies.store_cycles, copies.late),
                )
            )
            return Work(early=early, late=late)

        for number, own in enumerate(kernels):
            if any(self._staged[number]):
                work = work.plus(exposed(own, range(number, number + 1)))
        for shared in self._buffered:
            if not shared.writers or shared.root in self._stored:
                copies = self._copying(shared)
                work = work.plus(copies).plus(exposed(copies, shared.links))
            if shared.writers and shared.carry:
                moves = (BAND_COUNTS - 1) // _DEPTHS
                run = run_work(machine.config, MacMode.LANES, shared.carry, 1, moves)
                work = work.plus(Work(*run, runs=moves, commands=moves))
        return work.plus(self._reloading())

    def _copying(self, shared: Shared) -> Work:
        """A band loads again what it carries over, as a load takes no time from the array."""
        size = len(shared.extent) / BAND_COUNTS
        size += (not shared.writers) * shared.carry * (1 - 1 / BAND_COUNTS)
        cycles, words = copy_work(self._machine, 1, size)
        work = Work(commands=BAND_COUNTS, latency=LATENCY)
        cycles, words, first = cycles * BAND_COUNTS, words * BAND_COUNTS, cycles
        if shared.writers:
            return work._replace(store_cycles=cycles, store_words=words, late=first)
        return work._replace(load_cycles=cycles, load_words=words, early=first)

    def _reloading(self) -> Work:
        """Constants that do not all fit their buffer come again for each band."""
        overflows = np.sum([own.shares for own in self._banded], 0) > 1
        reloads = np.sum([own.reloads for own in self._banded], 0) * overflows[:, None]
        work = ConstantLoads(*reloads.sum(0)).work(BAND_COUNTS - 1)
        # There is one table, so it cannot load while another is in use.
        tables = [ConstantLoads(*own.reloads[2]).cycles for own in self._banded]
        waits = (
            own * (before > 0) for own, before in zip(tables, np.roll(tables, 1, 0), strict=True)
        )
        return work._replace(waiting=sum(waits) * overflows[2] * BAND_COUNTS)

    def placed(self, index: int, room: range) -> Cascade:
        """A candidate of the frontier, laid out in free activation memory."""
        chain, shape = self._chain, (len(_COPIES), len(BAND_COUNTS))
        chosen = np.unravel_index(index, shape)
        units, end = int(self._units[chosen[1]]), room.start

        def picked(values: Number) -> Number:
            return np.broadcast_to(values, shape)[chosen]

        def take(sizes: Number) -> range:
            nonlocal end
            return range(end, end := end + int(picked(sizes)))

        steps = []
        for link, staged, rings, banded in zip(
            chain.links, self._staged, self._rings, self._banded, strict=True
        ):
            sliced, tiling = link.sliced, banded.tiling(int(chosen[1]))
            lengths = list(tiling.size)
            lengths[sliced.axis] = int(
                min(self._band_size(link, units)[sliced.axis], MOST_COUNT // 2)
            )
            staging = tuple(take(rings[n]) if own else None for n, own in enumerate(staged))
            first = link.lead + link.rate * chain.units.start
            pace = Pace(first * sliced.scale, link.rate * units * sliced.scale)
            tiling = replace(tiling, size=Size(*lengths))
            steps.append(Step(sliced.kernel, tiling, staging, sliced.axis, pace))
        spaces = {root: take(sizes) for root, sizes in self._spaces.items()}
        for root, block in self._passing.items():
            spaces[root] = range(end + block.start * units, end + block.stop * units)
        buffers = [
            RollingBuffer(
                own.root,
                spaces[own.root],
                own.extent,
                Pace(own.front + own.advance * chain.units.start, own.advance * units),
                own.carry,
                is_loaded=not own.writers,
                is_stored=own.root in self._stored,
            )
            for own in self._buffered
        ]
        machine, bands = self._machine, ceil_div(len(chain.units), units)
        bus_bytes = picked(self._work.bus_words(machine)) * machine.config.bus_bytes
        return Cascade(steps, float(picked(self._work.cycles(machine))), bus_bytes, bands, buffers)
