"""Cutting a kernel into tiles that fit the on-chip memories."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.schedule.placement import least_staging
from zeropoint.isa.commands import COUNT_BITS, aligned
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode
from zeropoint.model.window import Slide

MOST_COUNT = 1 << COUNT_BITS
# Small enough that the array starts soon, large enough to hide the cycles between two tiles.
PREFERRED_STAGING = 8192
WEIGHT_TILES = 3  # one in use, one arriving, one being asked for
RECORD_TILES = 4


class Size(NamedTuple):
    """A tile's length along each loop, outermost first. The last three cut the sum itself."""

    y: int
    x: int
    channels: int
    kernel_y: int
    kernel_x: int
    depth: int


class Tile(NamedTuple):
    y: range
    x: range
    channels: range
    kernel_y: range
    kernel_x: range
    depth: range


def whole_size(kernel: Kernel) -> Size:
    results = kernel.results
    return Size(
        results.rows, results.columns, results.channels, *kernel.window.kernel, kernel.depth
    )


def tile_count(kernel: Kernel, size: Size) -> int:
    lengths = zip(whole_size(kernel), size, strict=True)
    return math.prod(-(-length // step) for length, step in lengths)


def tiles(kernel: Kernel, size: Size) -> Iterator[Tile]:
    pieces = [
        [range(start, min(start + step, length)) for start in range(0, length, step)]
        for length, step in zip(whole_size(kernel), size, strict=True)
    ]
    return itertools.starmap(Tile, itertools.product(*pieces))


def reached(slide: Slide, outputs: range, taps: range) -> range:
    """The source positions from the first that these outputs read to the last, padding too."""
    first = outputs[0] * slide.stride + taps[0] * slide.dilation - slide.before
    return range(first, outputs[-1] * slide.stride + taps[-1] * slide.dilation - slide.before + 1)


def clip(positions: range, size: int) -> range:
    return range(min(max(positions.start, 0), size), max(min(positions.stop, size), 0))


def reads_spans(kernel: Kernel, source: View) -> bool:
    """Whether one row of the window is consecutive bytes, which the reader takes as one span."""
    adjacent = source.x_stride == source.channels and kernel.window.x.dilation == 1
    return kernel.mode == MacMode.DOT and adjacent and not kernel.loads_weights


def beat_bytes(kernel: Kernel, config: Config) -> int:
    """The most of a span that one beat takes. Pairs need weights that the compiler knows."""
    return config.columns if kernel.weights is None else config.span_bytes


@dataclass(frozen=True)
class Tiler:
    """`staged` says, for each source and then the target, whether it is in external memory."""

    kernel: Kernel
    config: Config
    staged: tuple[bool, ...]
    staging_bytes: int

    def footprints(self, size: Size) -> list[int]:
        """Bytes of staging that a tile needs for each source and the target."""
        kernel = self.kernel
        rows = len(reached(kernel.window.y, range(size.y), range(size.kernel_y)))
        columns = len(reached(kernel.window.x, range(size.x), range(size.kernel_x)))
        source = min(rows, kernel.source.rows) * min(columns, kernel.source.columns)
        source *= size.depth if kernel.mode == MacMode.DOT else size.channels
        shrink = 2 if kernel.pool else 1
        target = -(-size.y // shrink) * -(-size.x // shrink) * size.channels
        # The target's space follows the sources', and must be aligned to its elements.
        width = kernel.result_bytes
        needs = [aligned(source, width)] * len(kernel.sources) + [target * width]
        return [need if staged else 0 for need, staged in zip(needs, self.staged, strict=True)]

    def weight_words(self, size: Size) -> int:
        kernel, config = self.kernel, self.config
        if kernel.weights is None and not kernel.loads_weights:
            return 0
        groups = -(-size.channels // kernel.group_size(config))
        source, beat = replace(kernel.source, channels=size.depth), beat_bytes(kernel, config)
        if reads_spans(kernel, replace(source, x_stride=size.depth) if self.staged[0] else source):
            return groups * size.kernel_y * -(-size.kernel_x * size.depth // beat)
        return groups * size.kernel_y * size.kernel_x * -(-size.depth // beat)

    def smallest(self) -> Size:
        """One group of one pixel (or pool window), with its whole sum."""
        whole, side = whole_size(self.kernel), 2 if self.kernel.pool else 1
        channels = min(whole.channels, self.kernel.group_size(self.config))
        return whole._replace(y=min(whole.y, side), x=min(whole.x, side), channels=channels)

    def fits(self, size: Size, staging_bytes: int, weight_words: int) -> bool:
        pairs = self.config.paired_products and self.kernel.weights is not None
        own_records = len(self.kernel.records) > 1 or pairs  # pairs change each channel's bias
        return (
            sum(self.footprints(size)) <= staging_bytes
            and self.weight_words(size) <= weight_words
            and max(*size, size.kernel_x * size.depth) <= MOST_COUNT
            and not (self.kernel.pool and size.x > self.config.pool_columns)
            and not (own_records and size.channels > self.config.channel_records // RECORD_TILES)
        )

    def choose(self) -> Size:
        kernel, config = self.kernel, self.config
        size, whole = self.smallest(), whole_size(kernel)
        words = config.weight_words // WEIGHT_TILES
        # A single pixel loses nothing when its sum is cut, and its weights then stream.
        allowed = words if whole.y * whole.x == 1 and not kernel.pool else config.weight_words
        if not self.fits(size, self.staging_bytes, allowed):
            beat = beat_bytes(kernel, config)
            size = size._replace(kernel_y=1, kernel_x=1, depth=min(whole.depth, beat))
            steps = {"depth": beat, "kernel_x": 1, "kernel_y": 1}
            return self._grow(size, steps, self.staging_bytes // 2, words)

        need = sum(self.footprints(size))
        staging = min(max(PREFERRED_STAGING, 8 * need), self.staging_bytes // 2)
        side = 2 if kernel.pool else 1
        steps = {"channels": kernel.group_size(config), "x": side, "y": side}
        return self._grow(size, steps, max(staging, need), max(words, self.weight_words(size)))

    def _grow(self, size: Size, steps: dict[str, int], staging: int, words: int) -> Size:
        """Lengthen each loop in turn, in multiples of its step, as far as the tile fits."""
        for loop, step in steps.items():
            length = getattr(whole_size(self.kernel), loop)
            fitting, too_many = 1, -(-length // step) + 1
            while too_many - fitting > 1:
                middle = (fitting + too_many) // 2
                if self.fits(size._replace(**{loop: min(middle * step, length)}), staging, words):
                    fitting = middle
                else:
                    too_many = middle
            size = size._replace(**{loop: min(fitting * step, length)})
        return size


def can_pool_in_one_pass(kernel: Kernel, config: Config) -> bool:
    """The pool needs whole sums for a 2x2 window in one tile, wherever the tensors are placed."""
    tilers = [
        Tiler(kernel, config, (staged, True), least_staging(config)) for staged in (False, True)
    ]
    return all(t.fits(t.smallest(), t.staging_bytes, config.weight_words) for t in tilers)
