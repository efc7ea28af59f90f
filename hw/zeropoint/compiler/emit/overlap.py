"""Which runs must wait for an earlier one to drain, in a core that can overlap them."""

import itertools
from collections import deque
from collections.abc import Sequence

from zeropoint.compiler.cost import ceil_div, drain_cycles, gap_cycles, run_work
from zeropoint.compiler.emit.tasks import Task
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.plan import Tile, Walk
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.schedule.tiles import source_loops, target_loops
from zeropoint.isa.commands import Run, group_size
from zeropoint.isa.config import Config


def head_and_tail(
    kernel: Kernel, tile: Tile, walk: Walk, operands: Sequence[View], run: Run, config: Config
) -> tuple[tuple[range, ...], range]:
    """What a tile reads while an earlier one may drain, and what it writes as it drains itself."""
    if kernel.result_bytes > 1:  # the core drains around wide results, whatever they touch
        return (range(config.activation_bytes),), range(config.activation_bytes)
    *inputs, target = operands
    head, tail = (_end(kernel, tile, walk, run, config, is_last) for is_last in (False, True))
    boxes = [source_loops(kernel, head)] * len(kernel.sources) + [head[:3]]
    reads = tuple(view.crop(*box).extent for view, box in zip(inputs, boxes, strict=False))
    return reads, target.crop(*target_loops(kernel, tail)).extent


def _end(kernel: Kernel, tile: Tile, walk: Walk, run: Run, config: Config, is_last: bool) -> Tile:
    """A part of a tile that has all of its first steps, or its last, for as long as a drain."""

    def part(loop: range, count: int) -> range:
        return loop[-count:] if is_last else loop[:count]

    group, channels = kernel.group_size(config), run.last_channel + 1
    own = (channels - 1) % group + 1 if is_last else min(channels, group)
    steps = int(run_work(config, run.mode, own, run.beats(config), 1).steps)
    pixels = ceil_div(drain_cycles(config) - gap_cycles(config), steps)
    inner = len(tile.y) if walk.transposed else len(tile.x) // walk.abreast
    if pixels > inner * (run.last_y + 1):  # so there are other groups in it
        groups = ceil_div(pixels, inner * (run.last_y + 1)) + 1
        some = part(tile.channels, groups * group)
        return tile._replace(channels=some if walk.abreast == 1 else tile.channels)
    lines = ceil_div(pixels, inner)
    rows, columns = (pixels, lines) if walk.transposed else (lines, pixels)
    some = part(tile.channels, own) if walk.abreast == 1 else tile.channels
    return tile._replace(
        y=part(tile.y, rows), x=part(tile.x, columns * walk.abreast), channels=some
    )


class Draining:
    """The runs whose last results may still be in the pipeline when the next one starts."""

    def __init__(self, config: Config) -> None:
        self._config, self._runs, self._steps = config, 0, 0
        self._tails = deque[tuple[int, int, range]]()

    def add(self, task: Task, run: Run) -> int:
        """How many runs must have finished before this one."""
        config, tails = self._config, self._tails
        self._steps += gap_cycles(config)
        while tails and tails[0][0] + drain_cycles(config) <= self._steps:
            tails.popleft()
        met = (
            number
            for (_, number, tail), head in itertools.product(tails, task.head)
            if max(tail.start, head.start) < min(tail.stop, head.stop)
        )
        needed, self._runs = max(met, default=0), self._runs + 1
        groups = run.last_channel // group_size(run.mode, config) + 1
        self._steps += run.beats(config) * (run.last_y + 1) * (run.last_x + 1) * groups
        tails.append((self._steps, self._runs, task.tail))
        return needed
