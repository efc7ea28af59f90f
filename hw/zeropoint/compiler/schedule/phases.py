"""A window with gaps as several without: each reads a grid of its source, and so only its taps."""

import itertools
import math
from collections.abc import Iterator

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.parts import part_of
from zeropoint.compiler.ir.plan import Tile
from zeropoint.isa.modes import MacMode
from zeropoint.model.window import Slide

_MOST_PHASES = 2048


def phase_splits(kernel: Kernel) -> Iterator[list[Kernel]]:
    """Other ways to compute a kernel: along its rows, its columns, or both."""
    if kernel.pool or kernel.second or kernel.residual or kernel.loaded:
        return
    whole, window, source = Tile.whole(kernel), kernel.window, kernel.source
    skips_padding = kernel.mode in (MacMode.DOT, MacMode.LANES) and kernel.fill == kernel.zero_point
    for grid in itertools.product(_grids(window.y), _grids(window.x)):
        ys, xs = _phases(window.y, whole.y, grid[0]), _phases(window.x, whole.x, grid[1])
        if len(ys) * len(xs) > _MOST_PHASES:
            continue
        tiles = [whole._replace(y=y, x=x) for y, x in itertools.product(ys, xs)]
        if skips_padding and not kernel.loaded_records:
            tiles = [
                tile._replace(
                    kernel_y=_taps_inside(window.y, tile.y, source.rows),
                    kernel_x=_taps_inside(window.x, tile.x, source.columns),
                )
                for tile in tiles
            ]
        if grid != (1, 1) or tiles != [whole]:
            yield [part_of(kernel, tile, grid) for tile in tiles]


def _grids(slide: Slide) -> list[int]:
    return sorted({1, slide.dilation if slide.kernel > 1 else slide.stride})


def _phases(slide: Slide, outputs: range, grid: int) -> list[range]:
    period = grid // math.gcd(slide.stride, grid)
    return [outputs[first::period] for first in range(min(period, len(outputs)))]


def _taps_inside(slide: Slide, outputs: range, size: int) -> range:
    """From the first tap that any output has inside the source to the last, or else just one."""
    first = max(-((outputs[-1] * slide.stride - slide.before) // slide.dilation), 0)
    last = (size - 1 + slide.before - outputs[0] * slide.stride) // slide.dilation
    return range(first, min(last + 1, slide.kernel)) or range(1)
