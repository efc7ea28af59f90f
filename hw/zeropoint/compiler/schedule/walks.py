"""How the array can walk over a tile: several pixels abreast, or sliding with a history."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache

from zeropoint.compiler.cost import Number, ceil_div, run_work
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.plan import PLAIN, Size, Walk
from zeropoint.isa.config import HISTORY_BEATS, Config
from zeropoint.isa.modes import MacMode
from zeropoint.model.window import Slide

_KEPT = 4  # of the quickest walks, which are then priced with their constants and tiles


def inner_slide(walk: Walk, kernel: Kernel) -> Slide:
    """The window's movement in the inner loop."""
    if walk.transposed:
        return kernel.window.y
    return replace(kernel.window.x, stride=kernel.window.x.stride * walk.abreast)


def taps_read(walk: Walk, kernel: Kernel, size: Size) -> tuple[Number, Number]:
    """Rows and columns of the window that are read for each pixel."""
    rows, columns = size.kernel_y, size.kernel_x
    if walk.history:
        return (len(walk.reads), columns) if walk.transposed else (rows, len(walk.reads))
    if kernel.mode == MacMode.DOT:
        return rows, columns + (walk.abreast - 1) * kernel.window.x.stride
    return rows, columns


def beat_bytes(kernel: Kernel, config: Config) -> int:
    """The most of a span that one beat takes. Pairs need weights that the compiler knows."""
    return config.columns if kernel.weights is None else config.span_bytes


def sum_beats(walk: Walk, kernel: Kernel, size: Size, spans: bool, config: Config) -> Number:
    """For one group of one pixel. Each beat has a word of weights, if the kernel has any."""
    rows, columns = taps_read(walk, kernel, size)
    if kernel.mode != MacMode.DOT:
        return rows * columns * len(kernel.sources)
    if spans:
        return rows * ceil_div(columns * size.depth, beat_bytes(kernel, config))
    return rows * columns * ceil_div(size.depth, beat_bytes(kernel, config))


def walk_steps(walk: Walk, kernel: Kernel, config: Config, two_cycles: bool = False) -> Number:
    """Of the whole kernel as one tile."""
    whole = Size.whole(kernel)
    columns, rest = divmod(whole.x, walk.abreast)
    pixels = whole.y * columns + walk.history * (columns if walk.transposed else whole.y)
    beats, channels = sum_beats(walk, kernel, whole, True, config), whole.channels * walk.abreast
    own = run_work(config, kernel.mode, channels, beats, pixels, two_cycles=two_cycles).steps
    return own + (walk_steps(PLAIN, kernel, config, two_cycles) * rest / whole.x if rest else 0)


def likely_walks(kernel: Kernel, config: Config) -> list[Walk]:
    """The plain one first. The others need whole sums, and pixels abreast need whole pixels."""
    if kernel.pool or kernel.second or kernel.loaded or kernel.loaded_records:
        return [PLAIN]
    walks = [Walk(count) for count in _abreast_counts(kernel, config)]
    if kernel.mode == MacMode.LANES and kernel.weights is not None:
        walks += [slid for walk in walks for slid in _sliding(walk, kernel, config)]
    if len(walks) == 1:
        return walks
    steps = cache(lambda walk: walk_steps(walk, kernel, config))
    plain = steps(PLAIN)
    quicker = sorted((walk for walk in walks if steps(walk) < plain), key=steps)
    # Of those that differ only in their history, the first is the quickest.
    kinds = {(walk.abreast, walk.transposed): walk for walk in reversed(quicker)}
    kept = [walk for walk in quicker if walk in kinds.values()]
    return [PLAIN, *kept[:_KEPT], *(walk for walk in kept[_KEPT:] if walk.abreast <= 2)]


def _abreast_counts(kernel: Kernel, config: Config) -> list[int]:
    """Pixels can share a group if they follow each other in every tensor."""
    across, channels = kernel.window.x, kernel.results.channels
    is_dot, group = kernel.mode == MacMode.DOT, kernel.group_size(config)
    views = (kernel.source, kernel.results, kernel.target, *(own.results for own in kernel.fused))
    if any(view.x_stride != view.channels for view in views):
        return [1]
    if (across.dilation if is_dot else across.stride) > 1:
        return [1]
    filling = group // math.gcd(group, channels)  # pixels whose channels fill whole groups
    counts = {1, *range(2, group // channels + 1), filling, min(filling, 2)}
    return sorted(count for count in counts if count <= kernel.results.columns)


def _sliding(walk: Walk, kernel: Kernel, config: Config) -> Iterator[Walk]:
    for transposed in (False, True):
        for history in range(1, config.depthwise_taps):
            slid = replace(walk, history=history, transposed=transposed)
            slide = inner_slide(slid, kernel)
            if slide.kernel <= HISTORY_BEATS * config.depthwise_taps:
                slid = replace(slid, reads=_fewest_reads(slide, history))
                if 2 <= sum_beats(slid, kernel, Size.whole(kernel), False, config) <= HISTORY_BEATS:
                    yield slid


def tap_sources(slide: Slide, reads: range, history: int) -> dict[int, tuple[int, int]]:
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
    return next(reads for reads in spaced if len(tap_sources(slide, reads, history)) == size)
