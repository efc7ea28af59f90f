"""A tile's weights, records and table as bytes of the image."""

from dataclasses import dataclass

import numpy as np

from zeropoint.compiler.emit import compression, packing
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.plan import PLAIN, Tile, Walk
from zeropoint.compiler.ir.records import Records
from zeropoint.compiler.numerics.pairs import goes_in_pairs, in_spans, pair_weights, zero_weights
from zeropoint.compiler.schedule.walks import inner_slide, tap_sources, taps_read
from zeropoint.isa.commands import aligned
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode
from zeropoint.model.tensor import Array


@dataclass(frozen=True)
class Piece:
    """Bytes of the image, and the `size` of buffer that they fill."""

    content: bytes
    size: int
    rows: int = 1
    row_stride: int = 0
    packed: bool = False


def tile_records(kernel: Kernel, tile: Tile, walk: Walk) -> Records:
    """One for each channel of each pixel abreast, or one for all."""
    if len(kernel.records) == 1:
        return kernel.records
    return kernel.records[np.tile(tile.channels, walk.abreast)]


def records_piece(records: Records, config: Config) -> Piece:
    """One for all channels is repeated across a row of the buffer."""
    whole_rows = records.repeated(aligned(len(records), config.depthwise_lanes))
    rows = packing.pack_records(**vars(whole_rows))
    short = compression.short_records(rows) if config.packed_constants else None
    return Piece(short or rows.tobytes(), rows.size, packed=short is not None)


def weights_piece(
    kernel: Kernel, tile: Tile, walk: Walk, spans: bool, config: Config
) -> tuple[Piece, Array | None]:
    """With paired weights, the second value is what their products add to each channel's sum."""
    records = tile_records(kernel, tile, walk)
    weights = _walked(kernel, tile, walk, records)
    if kernel.mode != MacMode.DOT:
        content = packing.pack_lane_weights(weights, config)
        words = len(content) // (config.depthwise_lanes * (walk.history + 1))
        return Piece(content, words * config.macs, words, config.macs), None
    if not goes_in_pairs(weights := in_spans(weights, spans), config):
        content = packing.pack_dot_weights(weights, config)
        return Piece(content, len(content)), None

    *halves, products = pair_weights(weights, records, config.columns)
    first, second = (packing.pack_dot_weights(half, config) for half in halves)
    if config.packed_constants:
        planes = compression.bit_planes(first, second, config.bus_bytes)
        if len(planes) < 2 * len(first):
            return Piece(planes, len(first), packed=True), products
    return Piece(first + second, len(first), 2, config.weight_bytes // 2), products


def _walked(kernel: Kernel, tile: Tile, walk: Walk, records: Records) -> Array:
    """[channel, y, x, depth] of the taps that are read. With a history, its ages are the depth."""
    assert kernel.weights is not None
    weights = kernel.weights[tuple(slice(loop.start, loop.stop) for loop in tile[2:])]
    if walk == PLAIN:
        return weights
    weights = np.tile(weights, (walk.abreast, 1, 1, 1))
    depth = len(tile.depth) * (walk.history + 1)
    spread = np.empty((len(weights), *taps_read(walk, kernel, tile.size), depth), weights.dtype)
    spread[...] = zero_weights(records, weights)[:, None, None, None]
    if walk.history:
        axis = 1 if walk.transposed else 2
        sources = tap_sources(inner_slide(walk, kernel), walk.reads, walk.history)
        for tap, (read, age) in sources.items():
            spread.swapaxes(1, axis)[:, read, :, age] = weights.swapaxes(1, axis)[:, tap, :, 0]
        return spread
    if kernel.mode != MacMode.DOT:
        return weights
    for pixel, own in enumerate(np.split(spread, walk.abreast)):
        first = pixel * kernel.window.x.stride
        own[:, :, first : first + len(tile.kernel_x)] = weights[: len(own)]
    return spread
