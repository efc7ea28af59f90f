"""A part of a kernel as a kernel of its own: some of its results, or some terms of their sums."""

from dataclasses import replace

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.plan import Size, Tile
from zeropoint.isa.modes import MacMode
from zeropoint.model.window import Slide, Window


def part_of(kernel: Kernel, tile: Tile, grid: tuple[int, int] = (1, 1)) -> Kernel:
    """The tile has all channels, no pool and no residual. Its rows and columns may have steps.

    The part's source has every `grid`-th row and column, which must be all that it reads.
    """
    source, window = kernel.source, kernel.window
    rows, y = _along(window.y, tile.y, tile.kernel_y, source.rows, grid[0])
    columns, x = _along(window.x, tile.x, tile.kernel_x, source.columns, grid[1])
    weights = kernel.weights
    if weights is not None and tile.size[3:] != Size.whole(kernel)[3:]:
        weights = weights[:, *(slice(loop.start, loop.stop) for loop in tile[3:])]
    return replace(
        kernel,
        source=source.crop(rows, columns, tile.depth if kernel.mode == MacMode.DOT else None),
        window=Window(y, x),
        weights=weights,
        loaded_records=kernel.loaded_records and kernel.loaded_records.crop(tile.y, tile.x),
        results=kernel.results.crop(tile.y, tile.x),
        target=kernel.target.crop(tile.y, tile.x),
        function=kernel.function
        and replace(kernel.function, results=kernel.function.results.crop(tile.y, tile.x)),
    )


def _along(slide: Slide, outputs: range, taps: range, size: int, grid: int) -> tuple[range, Slide]:
    first = outputs[0] * slide.stride + taps[0] * slide.dilation - slide.before
    before = max(-(first // grid), 0)
    stride = outputs.step * slide.stride // grid if len(outputs) > 1 else 1
    dilation = slide.dilation // grid if len(taps) > 1 else 1
    start = min(first + before * grid, size)
    return range(start, size, grid), Slide(len(taps), stride, dilation, before)
