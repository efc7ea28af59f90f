"""A program's dataflow, worked out from its commands and its schedule."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from zeropoint.errors import InputError
from zeropoint.isa.commands import Region, Run, Store
from zeropoint.isa.config import Config
from zeropoint.isa.encoding import decode_commands
from zeropoint.isa.registers import REGION_BASE
from zeropoint.model.dataflow import Dataflow, Writes
from zeropoint.model.schedule import UNUSED, Nest
from zeropoint.model.tensor import Array
from zeropoint.program.program import Program


class _DisagreementError(Exception):
    """The commands do not give the beats of the schedule."""


@dataclass(frozen=True)
class _Tile:
    """The nests of one RUN at one stage, and the beats that they are."""

    nests: Sequence[Nest]
    beats: range


class _Stage:
    """Hands out a stage's nests, tile by tile."""

    def __init__(self, nests: Sequence[Nest], lanes: int) -> None:
        self._nests, self._lanes, self.beat = iter(nests), lanes, 0

    def take(self, values: int) -> _Tile:
        nests, start = [], self.beat
        while values > 0 and (nest := next(self._nests, None)):
            nests.append(nest)
            values -= math.prod(count for count, _ in nest.loops) * nest.width
            self.beat += nest.beats(self._lanes)
        if values:
            raise _DisagreementError
        return _Tile(nests, range(start, self.beat))


def _counts(run: Run) -> tuple[int, int]:
    """The values that a RUN gives before the pool, and after it."""
    (rows, columns), channels = run.pixels, run.last_channel + 1
    pooled = ((rows + run.pool_pad_below) // 2) * ((columns + run.pool_pad_right) // 2)
    return rows * columns * channels, (pooled if run.pool else rows * columns) * channels


def _pool_sources(before: _Tile, after: _Tile, lanes: int) -> Iterator[Array]:
    """A window is complete with its last pixel. A tile that the pool drops has no nest after it."""
    start = before.beats.start
    for whole, pooled in zip(before.nests, after.nests, strict=False):
        counts = [count for count, _ in whole.loops]
        beats = start + np.arange(whole.beats(lanes)).reshape(*counts, -1)
        for axis, (count, (kept, _)) in enumerate(zip(counts, pooled.loops, strict=True)):
            if kept < count:
                beats = beats.take(np.minimum(2 * np.arange(kept) + 1, count - 1), axis)
        yield beats.ravel()
        start += whole.beats(lanes)


class _Contents:
    """For each byte of the activation memory, the pool's lane that gave it last, and its plane."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._lanes = np.full(config.activation_bytes, UNUSED, np.int64)
        self._planes = np.full(config.activation_bytes, -1, np.int8)

    def write(self, run: Run, tile: _Tile) -> None:
        """A run's nests are its full groups and then a narrower one, over the same pixels."""
        lanes, width = self._config.requant_lanes, 1 << run.result_type.value
        first, start = tile.beats.start * lanes, run.output_address
        strides = run.output_y_stride, run.output_x_stride
        for nest in tile.nests:
            *groups, (rows, _), (columns, _) = nest.loops
            loops = *groups, *zip((rows, columns), strides, strict=True)
            places = replace(nest, start=start, loops=loops).places(lanes).ravel()
            used = np.flatnonzero(places != UNUSED)
            for plane in range(width):
                addresses = (places[used] * width + plane) % len(self._lanes)
                self._lanes[addresses] = first + used
                self._planes[addresses] = plane if width > 1 else -1
            first += len(places)
            start += math.prod(count for count, _ in groups) * nest.width

    def stored(self, store: Store) -> tuple[Array, Array, Array]:
        """Each byte's offset in its region, its pool lane and its plane."""
        planes, rows, row = np.ogrid[
            : store.last_plane + 1, : store.last_row + 1, : store.last_byte + 1
        ]
        offsets = store.offset + planes * store.plane_stride + rows * store.row_stride + row
        local = store.local_address + (planes * len(rows[0]) + rows) * store.local_row_stride + row
        if local.max() >= len(self._lanes) or (lanes := self._lanes[local.ravel()]).min() < 0:
            raise _DisagreementError
        return offsets.ravel(), lanes, self._planes[local.ravel()]


def _joined(parts: Sequence[Array]) -> Array:
    return np.concatenate([np.zeros(0, np.int64), *parts])


def _writes(
    stores: Sequence[Store], stored: Sequence[tuple[Array, Array, Array]], config: Config
) -> Writes:
    sizes = np.array([len(offsets) for offsets, _, _ in stored], np.int64)
    ends_row = [
        np.arange(1, size + 1) % (store.last_byte + 1) == 0
        for store, size in zip(stores, sizes, strict=True)
    ]
    return Writes(
        config.bus_bytes,
        base_registers={REGION_BASE[region].name: REGION_BASE[region].offset for region in Region},
        regions=np.array([list(Region).index(s.region) for s in stores], np.uint8).repeat(sizes),
        offsets=_joined([offsets for offsets, _, _ in stored]),
        lanes=_joined([sources for _, sources, _ in stored]),
        planes=_joined([planes for _, _, planes in stored]).astype(np.int8),
        ends_row=_joined(ends_row).astype(bool),
        store_starts=np.cumsum(sizes) - sizes,
        store_sources=np.array([own.max() for _, own, _ in stored], np.int64)
        // config.requant_lanes,
    )


def _follow_commands(program: Program) -> Dataflow:
    schedule, lanes = program.schedule, program.schedule.lanes
    before, after = (_Stage(schedule.stages[stage], lanes) for stage in ("relu", "pool"))
    sources: list[Array] = []
    contents, stores, stored, last_start = _Contents(program.config), [], [], 0
    for segment in program.core_segments:
        start = before.beat
        for command in decode_commands(program.image_of(segment)):
            if isinstance(command, Store):
                stores.append(command)
                stored.append(contents.stored(command))
            elif isinstance(command, Run) and not command.keep_accumulators:
                results, pooled = _counts(command)
                contents.write(command, tile := after.take(pooled))
                sources += _pool_sources(before.take(results), tile, lanes)
        last_start = start if before.beat > start else last_start
    if len(pool_sources := _joined(sources)) != schedule.beats("pool"):
        raise _DisagreementError
    return Dataflow(pool_sources, last_start, _writes(stores, stored, program.config))


def layers_of_runs(program: Program) -> Iterator[int]:
    """For each RUN that gives results."""
    stage = _Stage(program.schedule.stages["acc"], program.schedule.lanes)
    for segment in program.core_segments:
        for command in decode_commands(program.image_of(segment)):
            if isinstance(command, Run) and not command.keep_accumulators:
                yield stage.take(_counts(command)[0]).nests[0].layer


def dataflow_of(program: Program) -> Dataflow:
    try:
        return _follow_commands(program)
    except _DisagreementError:
        raise InputError(
            f"{program.model.name}: its commands do not agree with its schedule; compile it again"
        ) from None
