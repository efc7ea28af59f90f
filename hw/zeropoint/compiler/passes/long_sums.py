"""Sums that outgrow the weight buffer, in parts that each use their weights for many pixels.

A part leaves its sums as int32. Those are copied into the biases of whole records in external
memory, one record for each result, from which the next part goes on.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from zeropoint.compiler.cost import ceil_div
from zeropoint.compiler.emit.packing import pack_records
from zeropoint.compiler.ir.graph import KernelGraph
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.parts import part_of
from zeropoint.compiler.ir.plan import PLAIN, Size, Tile
from zeropoint.compiler.ir.records import UNSCALED, Records
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.numerics.pairs import goes_in_pairs, in_spans, pair_weights
from zeropoint.compiler.schedule.tiler import Tiler
from zeropoint.compiler.schedule.tiles import cut, reads_spans
from zeropoint.compiler.schedule.walks import sum_beats
from zeropoint.isa.commands import RECORD_BYTES, aligned
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode
from zeropoint.model.tensor import Array, Tensor

_MOST_PARTS = 64


def split_long_sums(graph: KernelGraph, tiler: Tiler) -> KernelGraph:
    config = tiler.machine.config
    if not config.wide_results:
        return graph

    def cheapest(kernel: Kernel) -> list[Kernel]:
        if kernel.mode != MacMode.DOT or kernel.weights is None or kernel.pool:
            return [kernel]
        cuts = [tiles for tiles in _cuts(kernel, config) if 1 < len(tiles) <= _MOST_PARTS]
        ways = [
            way
            for tiles in cuts
            if all(map(tiler.always_fits, way := _in_parts(kernel, tiles, config)))
        ]
        return min([kernel], *ways, key=lambda way: tiler.price(way, graph)) if ways else [kernel]

    return replace(graph, kernels=[part for own in graph.kernels for part in cheapest(own)])


def _cuts(kernel: Kernel, config: Config) -> Iterator[list[Tile]]:
    """Into parts that fill the buffer, or half of it, so that the next weights can load."""
    whole, size = Tile.whole(kernel), Size.whole(kernel)
    beats = sum_beats(PLAIN, kernel, size, reads_spans(kernel, kernel.source), config)
    row_beats = size.kernel_x * ceil_div(size.depth, config.span_bytes)
    for words in (config.weight_words, config.weight_words // 2):
        if beats <= words or size.y * size.x == 1:
            continue
        if chunks := words // (size.kernel_y * size.kernel_x):
            steps = size.kernel_y, size.kernel_x, chunks * config.span_bytes
        elif row_beats <= words:
            steps = words // row_beats, size.kernel_x, size.depth
        else:
            depth = min(size.depth, words * config.span_bytes)
            steps = 1, words * config.span_bytes // aligned(depth, config.span_bytes), depth
        yield [Tile(*whole[:3], *own) for own in itertools.product(*map(cut, whole[3:], steps))]


def _in_parts(kernel: Kernel, tiles: list[Tile], config: Config) -> list[Kernel]:
    name, (rows, columns, channels, *_) = kernel.results.tensor.name, Size.whole(kernel)
    pixels, length = rows * columns, aligned(channels, config.rows) * RECORD_BYTES
    sums = Tensor(name, (pixels, channels), np.dtype(np.int32))
    records = Tensor(name, (pixels, length), np.dtype(np.int8))
    own = pack_records(**vars(kernel.records.repeated(length // RECORD_BYTES))).view(np.int8)
    pattern = Tensor(name, own.shape, own.dtype, data=own)
    fill = Kernel.copy(
        kernel.layer,
        View(pattern, 0, 1, pixels, length, 0, 0),
        View.packed(records, 1, pixels, length),
    )
    hand_on = Kernel.copy(
        kernel.layer,
        View(sums, 0, pixels, channels, 4, 4 * channels, 4, as_bytes=True),
        View(records, 0, pixels, channels, 4, length, RECORD_BYTES),
    )
    first, *later = (part_of(kernel, tile) for tile in tiles)
    loaded = View.packed(records, rows, columns, length)
    *middle, last = later = [replace(part, loaded_records=loaded) for part in later]
    # The later parts cannot change their biases, so the first takes off all their pairs.
    biases = kernel.records.bias - sum(_pair_products(part, config) for part in later)
    start = Records.of(UNSCALED, 0, (0, 0), biases, kernel.records.weight_zero_point)
    partial = View.packed(sums, rows, columns, channels)
    kernels = [fill]
    for part in (replace(first, records=start), *middle):
        kernels += [replace(part, results=partial, target=partial, observed=()), hand_on]
    return [*kernels, last]


def _pair_products(part: Kernel, config: Config) -> Array | int:
    assert part.weights is not None
    if not goes_in_pairs(weights := in_spans(part.weights, reads_spans(part, None)), config):
        return 0
    return pair_weights(weights, part.records, config.columns).products
