"""A program's dataflow, worked out from its commands and its schedule."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from zeropoint.errors import InputError
from zeropoint.isa.commands import Region, Run, Store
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
    result_bytes: int = 1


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


def _stored(store: Store, tile: _Tile, lanes: int) -> tuple[Array, Array, Array]:
    """Each byte's offset, pool lane and plane. A STORE copies the tile that ran before it."""
    planes, rows, row = np.ogrid[
        : store.last_plane + 1, : store.last_row + 1, : store.last_byte + 1
    ]
    offsets = (store.offset + planes * store.plane_stride + rows * store.row_stride + row).ravel()
    elements = _joined([nest.places(lanes).ravel() for nest in tile.nests])
    used = np.flatnonzero(elements != UNUSED)
    by_element, by_offset = used[np.argsort(elements[used])], np.argsort(offsets)
    width = tile.result_bytes
    by_element, plane = by_element.repeat(width), np.tile(np.arange(width), len(used))
    places = elements[by_element] * width + plane
    if len(places) != len(offsets) or np.ptp(offsets[by_offset] - places):
        raise _DisagreementError
    sources, result_planes = np.empty_like(offsets), np.empty(len(offsets), np.int8)
    result_planes[by_offset] = plane if width > 1 else -1
    sources[by_offset] = tile.beats.start * lanes + by_element
    return offsets, sources, result_planes


def _joined(parts: Sequence[Array]) -> Array:
    return np.concatenate([np.zeros(0, np.int64), *parts])


def _writes(stores: Sequence[tuple[Store, _Tile]], lanes: int, bus_bytes: int) -> Writes:
    stored = [_stored(store, tile, lanes) for store, tile in stores]
    sizes = np.array([len(offsets) for offsets, _, _ in stored], np.int64)
    ends_row = [
        np.arange(1, size + 1) % (store.last_byte + 1) == 0
        for (store, _), size in zip(stores, sizes, strict=True)
    ]
    return Writes(
        bus_bytes,
        base_registers={REGION_BASE[region].name: REGION_BASE[region].offset for region in Region},
        regions=np.array([list(Region).index(s.region) for s, _ in stores], np.uint8).repeat(sizes),
        offsets=_joined([offsets for offsets, _, _ in stored]),
        lanes=_joined([sources for _, sources, _ in stored]),
        planes=_joined([planes for _, _, planes in stored]).astype(np.int8),
        ends_row=_joined(ends_row).astype(bool),
        store_starts=np.cumsum(sizes) - sizes,
        store_sources=np.array([tile.beats[-1] for _, tile in stores], np.int64),
    )


def _follow_commands(program: Program) -> Dataflow:
    schedule, lanes = program.schedule, program.schedule.lanes
    before, after = (_Stage(schedule.stages[stage], lanes) for stage in ("relu", "pool"))
    sources: list[Array] = []
    stores: list[tuple[Store, _Tile]] = []
    last_start, tile = 0, _Tile((), range(0))
    for segment in program.core_segments:
        start = before.beat
        for command in decode_commands(program.image[segment.image.start : segment.image.stop]):
            if isinstance(command, Store):
                stores.append((command, tile))
            elif isinstance(command, Run) and not command.keep_accumulators:
                results, pooled = _counts(command)
                tile = replace(after.take(pooled), result_bytes=1 << command.result_type.value)
                sources += _pool_sources(before.take(results), tile, lanes)
        last_start = start if before.beat > start else last_start
    if len(pool_sources := _joined(sources)) != schedule.beats("pool"):
        raise _DisagreementError
    return Dataflow(pool_sources, last_start, _writes(stores, lanes, program.config.bus_bytes))


def dataflow_of(program: Program) -> Dataflow:
    try:
        return _follow_commands(program)
    except _DisagreementError:
        raise InputError(
            f"{program.model.name}: its commands do not agree with its schedule; compile it again"
        ) from None
