"""How the array walks over a tile: several pixels abreast, or sliding with a history."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.records import Records
from zeropoint.compiler.schedule.tiling import Tile, whole_size
from zeropoint.isa.commands import RECORD_BYTES
from zeropoint.isa.config import HISTORY_BEATS, Config
from zeropoint.isa.modes import MacMode
from zeropoint.model.tensor import Array
from zeropoint.model.window import Slide


@dataclass(frozen=True)
class Walk:
    """By default, one pixel at a time along each row, with every tap read for each."""

    abreast: int = 1  # neighbours in a row that are computed as the channels of one pixel
    history: int = 0  # earlier pixels of the inner loop whose taps are used again
    transposed: bool = False  # the inner loop goes down the columns
    reads: range = range(0)  # with a history, the taps along the inner loop that are read

    def inner(self, kernel: Kernel) -> Slide:
        """The window's movement in the inner loop."""
        across = kernel.window.x
        if self.transposed:
            return kernel.window.y
        return replace(across, stride=across.stride * self.abreast)

    def pixels(self, tile: Tile) -> tuple[int, int]:
        """Iterations of the outer and of the inner loop that give results."""
        rows, columns = len(tile.y), len(tile.x) // self.abreast
        return (columns, rows) if self.transposed else (rows, columns)

    def taps(self, kernel: Kernel, tile: Tile) -> tuple[int, int]:
        """Rows and columns of the window that are read for each pixel."""
        rows, columns = len(tile.kernel_y), len(tile.kernel_x)
        if self.history:
            return (len(self.reads), columns) if self.transposed else (rows, len(self.reads))
        if kernel.mode == MacMode.DOT:
            columns += (self.abreast - 1) * kernel.window.x.stride
        return rows, columns


PLAIN = Walk()


def choose_walk(kernel: Kernel, tile: Tile, config: Config) -> Walk:
    if not kernel.may_go_abreast and config.depthwise_taps == 1:
        return PLAIN
    return _fastest(kernel, Tile(*(range(len(loop)) for loop in tile)), config)


@lru_cache(maxsize=8)
def _fastest(kernel: Kernel, tile: Tile, config: Config) -> Walk:
    whole_sums = tuple(map(len, tile[3:])) == whole_size(kernel)[3:]
    if kernel.pool or kernel.second or kernel.loaded or not whole_sums:
        return PLAIN
    walks = [Walk(count) for count in _abreast_counts(kernel, tile, config)]
    if kernel.mode == MacMode.LANES and kernel.weights is not None:
        walks += [slid for walk in walks for slid in _sliding(walk, kernel, tile, config)]
    if len(walks) == 1:
        return PLAIN
    return min(walks, key=lambda walk: _cost(walk, kernel, tile, config))


def _abreast_counts(kernel: Kernel, tile: Tile, config: Config) -> Iterator[int]:
    """Pixels can share a group if they follow each other in every tensor."""
    yield 1
    across, channels = kernel.window.x, len(tile.channels)
    views = (kernel.source, kernel.results, kernel.target)
    if not kernel.may_go_abreast or any(view.x_stride != view.channels for view in views):
        return
    if channels < kernel.results.channels or kernel.mode == MacMode.LOOKUP:
        return
    if (across.dilation if kernel.mode == MacMode.DOT else across.stride) > 1:
        return
    for count in range(2, kernel.group_size(config) // channels + 1):
        fits = 4 * _beats(Walk(count), kernel, tile, config) <= config.weight_words
        if len(tile.x) % count == 0 and fits:
            yield count


def _sliding(walk: Walk, kernel: Kernel, tile: Tile, config: Config) -> Iterator[Walk]:
    for transposed in (False, True):
        for history in range(1, config.depthwise_taps):
            slid = replace(walk, history=history, transposed=transposed)
            slide = slid.inner(kernel)
            if slide.kernel <= HISTORY_BEATS * config.depthwise_taps:
                slid = replace(slid, reads=_fewest_reads(slide, history))
                if 2 <= _beats(slid, kernel, tile, config) <= HISTORY_BEATS:
                    yield slid


def _sources(slide: Slide, reads: range, history: int) -> dict[int, tuple[int, int]]:
    """For each tap within reach, which read gives it, and how many pixels ago."""
    found: dict[int, tuple[int, int]] = {}
    for age in range(history, -1, -1):
        back, between = divmod(age * slide.stride, slide.dilation)
        if not between:
            found |= {tap - back: (n, age) for n, tap in enumerate(reads) if tap >= back}
    return found


@lru_cache
def _fewest_reads(slide: Slide, history: int) -> range:
    """Evenly spaced taps, the last among them, which reach all others through the history."""
    size = slide.kernel
    spaced = (
        range(size - 1 - (count - 1) * step, size, step)
        for count in range(1, size + 1)
        for step in range(1, (size - 1) // (count - 1) + 1 if count > 1 else 2)
    )
    return next(reads for reads in spaced if len(_sources(slide, reads, history)) == size)


def _beats(walk: Walk, kernel: Kernel, tile: Tile, config: Config) -> int:
    """Of one sum. A dot product's are counted as if each row of its window were one span."""
    rows, columns = walk.taps(kernel, tile)
    if _is_dot(kernel):
        return rows * -(-columns * len(tile.depth) // config.span_bytes)
    return rows * columns


def _is_dot(kernel: Kernel) -> bool:
    return kernel.mode == MacMode.DOT


def run_cycles(walk: Walk, kernel: Kernel, tile: Tile, config: Config) -> int:
    """A pixel takes its sum's beats, or as long as its results need to leave."""
    beats, (outer, inner) = _beats(walk, kernel, tile, config), walk.pixels(tile)
    group = kernel.group_size(config)
    full, rest = divmod(len(tile.channels) * walk.abreast, group)
    pace = config.requant_lanes if kernel.result_bytes == 1 else 1
    pixel = full * max(beats, group // pace) + (max(beats, -(-rest // pace)) if rest else 0)
    return outer * (inner + walk.history) * pixel


def _cost(walk: Walk, kernel: Kernel, tile: Tile, config: Config) -> int:
    """Pixels abreast also load more records and weights."""
    loaded = (walk.abreast - 1) * len(tile.channels) * RECORD_BYTES
    if _is_dot(kernel):
        loaded += _beats(walk, kernel, tile, config) * config.peak_macs
    return run_cycles(walk, kernel, tile, config) + loaded // config.bus_bytes


def tile_records(walk: Walk, kernel: Kernel, tile: Tile) -> Records:
    """One for each channel of each pixel abreast, or one for all."""
    if len(kernel.records) == 1:
        return kernel.records
    return kernel.records[np.tile(tile.channels, walk.abreast)]


def zero_weights(records: Records, weights: Array) -> Array:
    """For each channel of `weights`, the code that stands for zero."""
    codes = records.weight_zero_point.astype(weights.dtype)
    return np.broadcast_to(codes, len(weights))


def tile_weights(walk: Walk, kernel: Kernel, tile: Tile) -> Array:
    """[channel, y, x, depth] of the taps that are read. With a history, its ages are the depth."""
    assert kernel.weights is not None
    weights = kernel.weights[tuple(slice(loop.start, loop.stop) for loop in tile[2:])]
    if walk == PLAIN:
        return weights
    weights = np.tile(weights, (walk.abreast, 1, 1, 1))
    depth = len(tile.depth) * (walk.history + 1)
    spread = np.empty((len(weights), *walk.taps(kernel, tile), depth), weights.dtype)
    spread[...] = zero_weights(tile_records(walk, kernel, tile), weights)[:, None, None, None]
    if walk.history:
        axis = 1 if walk.transposed else 2
        for tap, (read, age) in _sources(walk.inner(kernel), walk.reads, walk.history).items():
            spread.swapaxes(1, axis)[:, read, :, age] = weights.swapaxes(1, axis)[:, tap, :, 0]
        return spread
    if not _is_dot(kernel):
        return weights
    for pixel, own in enumerate(np.split(spread, walk.abreast)):
        first = pixel * kernel.window.x.stride
        own[:, :, first : first + len(tile.kernel_x)] = weights[: len(own)]
    return spread
