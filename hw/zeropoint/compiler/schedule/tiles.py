"""The geometry of tiles: their order, and the parts of a kernel's tensors that each one touches."""

import itertools
import math
from collections.abc import Iterator

from zeropoint.compiler.cost import ceil_div
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.plan import PLAIN, Size, Step, Tile, Walk
from zeropoint.compiler.ir.view import View
from zeropoint.isa.commands import OFFSET_BITS
from zeropoint.isa.modes import MacMode
from zeropoint.model.window import Slide


def cut(whole: range, step: int) -> list[range]:
    return [whole[start : start + step] for start in range(0, len(whole), step)]


def band_of(step: Step, band: int) -> Tile:
    """What a step computes in one band. It may be empty."""
    loops = list(Tile.whole(step.kernel))
    if step.pace:
        loops[step.axis] = step.pace.part(band, loops[step.axis])
    return Tile(*loops)


def tiles(step: Step, band: int) -> Iterator[tuple[Tile, Walk]]:
    """Columns that are too few to go abreast form a tile of their own."""
    tiling = step.tiling
    ys, xs, channels, *sums = map(cut, band_of(step, band), tiling.size)
    columns = []
    for x in xs:
        count = len(x) - len(x) % tiling.walk.abreast
        columns += [own for own in ((x[:count], tiling.walk), (x[count:], PLAIN)) if own[0]]
    for outer in [[own] for own in channels] if tiling.channels_outer else [channels]:
        for y, (x, walk), own in itertools.product(ys, columns, outer):
            for piece in itertools.product(*sums):
                yield Tile(y, x, own, *piece), walk


def run_count(step: Step) -> int:
    """About the number of its RUN commands, without making a tile."""
    size = step.tiling.size._replace(y=1, x=1) if step.kernel.loaded_records else step.tiling.size
    return int(math.prod(map(ceil_div, Size.whole(step.kernel), size)))


def ends_sum(kernel: Kernel, tile: Tile) -> bool:
    return tuple(loop.stop for loop in tile[3:]) == Size.whole(kernel)[3:]


def reached(slide: Slide, outputs: range, taps: range) -> range:
    """The source positions from the first that these outputs read to the last, padding too."""
    first = outputs[0] * slide.stride + taps[0] * slide.dilation - slide.before
    return range(first, outputs[-1] * slide.stride + taps[-1] * slide.dilation - slide.before + 1)


def clip(positions: range, size: int) -> range:
    return range(min(max(positions.start, 0), size), max(min(positions.stop, size), 0))


def source_loops(kernel: Kernel, tile: Tile) -> tuple[range, range, range]:
    """The rows, columns and channels that a tile reads. It may read only padding."""
    return (
        clip(reached(kernel.window.y, tile.y, tile.kernel_y), kernel.source.rows),
        clip(reached(kernel.window.x, tile.x, tile.kernel_x), kernel.source.columns),
        tile.depth if kernel.mode == MacMode.DOT else tile.channels,
    )


def target_loops(kernel: Kernel, tile: Tile) -> tuple[range, range, range]:
    def pooled(outputs: range, size: int) -> range:
        return clip(range(outputs.start // 2, (outputs.stop + 1) // 2), size)

    if kernel.pool is None:
        return tile.y, tile.x, tile.channels
    return pooled(tile.y, kernel.target.rows), pooled(tile.x, kernel.target.columns), tile.channels


def reads_spans(kernel: Kernel, source: View | None) -> bool:
    """Whether one row of the window is consecutive bytes, which the reader takes as one span.

    `source` is the view on chip, or None for a staged one.
    """
    if kernel.loaded_records:  # its pairs were fixed when those records were made
        source = kernel.source
    adjacent = (source is None or source.x_stride == source.channels) and not kernel.loads_weights
    return kernel.mode == MacMode.DOT and adjacent and kernel.window.x.dilation == 1


def reaches_far(kernel: Kernel) -> bool:
    """Whether its padding alone takes a large part of the offsets that the reader can count."""
    whole, source = Tile.whole(kernel), kernel.source
    rows, columns, _ = source_loops(kernel, whole)
    down = len(reached(kernel.window.y, whole.y, whole.kernel_y)) - len(rows)
    across = len(reached(kernel.window.x, whole.x, whole.kernel_x)) - len(columns)
    padding = max((down + 1) * abs(source.y_stride), (across + 1) * abs(source.x_stride))
    return padding > 1 << OFFSET_BITS - 3
