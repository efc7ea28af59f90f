"""From a plan to its tasks: band by band, step by step, and tile by tile."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from zeropoint.compiler.emit import runs
from zeropoint.compiler.emit.constants import ConstantLoader
from zeropoint.compiler.emit.image import Constants
from zeropoint.compiler.emit.tasks import Task
from zeropoint.compiler.emit.transfers import Ring, copy_view
from zeropoint.compiler.ir.graph import KernelGraph
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.plan import Cascade, Place, RollingBuffer, Size, Step, Tile, Tiling, Walk
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.schedule.pricing import MOST_COUNT, WIDEST_RESULT
from zeropoint.compiler.schedule.tiles import (
    ends_sum,
    reads_spans,
    source_loops,
    target_loops,
    tiles,
)
from zeropoint.isa.commands import Load, Region, Store, aligned
from zeropoint.isa.config import Config
from zeropoint.model.tensor import Tensor


class TileRun(NamedTuple):
    """A RUN that gives results."""

    kernel: Kernel
    tile: Tile
    walk: Walk


class Generator:
    """`tasks` and `runs` grow in an order in which one command at a time could do them."""

    def __init__(
        self,
        graph: KernelGraph,
        places: Mapping[Tensor, Place],
        constants: Constants,
        config: Config,
    ) -> None:
        self._graph, self._places, self._config = graph, places, config
        self.tasks, self.runs = list[Task](), list[TileRun]()
        self._loader = ConstantLoader(self.tasks, constants, self._locate, config)
        self._memory = Tensor("activation memory", (config.activation_bytes,), np.dtype(np.uint8))
        # The address on chip of a root's first byte. In a rolling buffer it moves.
        self._bases = {root: own.address for root, own in places.items() if own.region is None}
        self._bases[self._memory] = 0

    def add(self, cascade: Cascade) -> None:
        rings = {
            id(s.staging): [None if own is None else Ring(own) for own in s.staging]
            for s in cascade.steps
        }
        opening, closing = (defaultdict[Step, list[RollingBuffer]](list) for _ in range(2))
        loading = {own.root: Ring(own.space) for own in cascade.buffers if own.is_loaded}
        for buffer in cascade.buffers:
            users = [s for s in cascade.steps if buffer.root in self._roots(*s.kernel.operands)]
            opening[users[0]].append(buffer)
            if buffer.is_stored:
                writers = [s for s in users if buffer.root in self._roots(s.kernel.target)]
                closing[writers[-1]].append(buffer)
            self._bases.pop(buffer.root, None)
        for band, step in itertools.product(range(cascade.bands), cascade.steps):
            for buffer in opening[step]:
                self._roll(buffer, band, loading.get(buffer.root), step.kernel.layer)
            for tile, walk in tiles(step, band):
                self._add_tile(step.kernel, tile, walk, rings[id(step.staging)])
            for buffer in closing[step]:
                self._copy_span(Store, buffer.root, buffer.pace.part(band, buffer.extent))

    def _roots(self, *views: View) -> list[Tensor]:
        return [self._graph.root(view.tensor) for view in views if view.size]

    def _locate(self, view: View) -> tuple[Region, View]:
        own = self._graph.bytes_of(view)
        region, address = self._places[own.tensor]
        assert region is not None
        return region, replace(own, offset=own.offset + address)

    def _roll(self, buffer: RollingBuffer, band: int, loading: Ring | None, layer: int) -> None:
        """Makes room for a band. When the buffer is full, what it carries moves to its start."""
        root, new = buffer.root, buffer.pace.part(band, buffer.extent)
        held, before = buffer.pace.part(band, buffer.extent, buffer.carry), self._bases.get(root)
        if loading and held and (new or before is None):
            self._bases[root] = loading.claim(len(held))[0] - held.start
            self._copy_span(Load, root, held)
        elif not loading and new and (before is None or before + new.stop > buffer.space.stop):
            self._bases[root] = buffer.space.start - held.start
            if before is not None and held.start < new.start:
                self._move(before + held.start, buffer.space.start, new.start - held.start, layer)

    def _copy_span(self, kind: type[Load | Store], root: Tensor, span: range) -> None:
        if span:
            view = View(root, span.start, 1, 1, len(span), 0, 0, as_bytes=True)
            self.tasks.append(copy_view(kind, *self._locate(view), self._bases[root] + span.start))

    def _move(self, start: int, to: int, length: int, layer: int) -> None:
        """Through the array, downward. Each byte is read before its place is written."""
        source, target = (View(self._memory, own, 1, 1, length, 0, 0) for own in (start, to))
        kernel = Kernel.copy(layer, source, target)
        tiling = Tiling(Size.whole(kernel)._replace(channels=MOST_COUNT))
        for tile, walk in tiles(Step(kernel, tiling, ()), 0):
            self._add_tile(kernel, tile, walk, [None, None])

    def _add_tile(self, kernel: Kernel, tile: Tile, walk: Walk, rings: list[Ring | None]) -> None:
        stores, loops = list[Task](), source_loops(kernel, tile)
        operands = [
            self._on_chip(Load, view, loops, ring, self.tasks)
            for view, ring in zip(kernel.sources, rings, strict=False)
        ]
        constants = self._loader.load(
            kernel, tile, walk, reads_spans(kernel, operands[0].crop(*loops))
        )
        if is_final := ends_sum(kernel, tile):
            loops = target_loops(kernel, tile)
            if kernel.residual:
                operands.append(self._on_chip(Load, kernel.residual, loops, rings[-2], self.tasks))
            operands.append(self._on_chip(Store, kernel.target, loops, rings[-1], stores))
        else:
            operands += kernel.operands[len(operands) :]
        parts = [tile]
        if kernel.loaded_records:  # a record belongs to a channel, so each pixel takes a RUN
            pixels = itertools.product(tile.y, tile.x)
            parts = [tile._replace(y=range(y, y + 1), x=range(x, x + 1)) for y, x in pixels]
        for number, part in enumerate(parts):
            first = constants.first_record + number * aligned(len(tile.channels), self._config.rows)
            own = replace(constants, first_record=first) if number else constants
            self.tasks.append(runs.run_task(kernel, part, walk, operands, own, self._config))
            self.runs += [TileRun(kernel, part, walk)] * is_final
        self.tasks += stores

    def _on_chip(
        self,
        kind: type[Load | Store],
        view: View,
        loops: tuple[range, range, range],
        ring: Ring | None,
        copies: list[Task],
    ) -> View:
        """The view at the addresses at which a tile finds its part. Staging adds a copy."""
        width = view.dtype.itemsize
        if ring is None:
            own = self._graph.bytes_of(view)
            return replace(view, offset=(own.offset + self._bases.get(own.tensor, 0)) // width)
        box = view.crop(*loops)
        size = aligned(box.size * width, WIDEST_RESULT)
        address, present = ring.claim(size, box if kind is Load else None)
        if box.size and not present:
            copies.append(copy_view(kind, *self._locate(box), address))
        row = box.columns * box.channels
        first = loops[0].start * row + loops[1].start * box.channels + loops[2].start
        return replace(view, offset=address // width - first, y_stride=row, x_stride=box.channels)
