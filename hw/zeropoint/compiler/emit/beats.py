"""The schedule: the order in which the tiles' results leave each stage."""

from collections.abc import Mapping, Sequence

from zeropoint.compiler.emit.runs import ends_sum, target_box
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.schedule.tiling import Tile
from zeropoint.compiler.schedule.walks import Walk, choose_walk
from zeropoint.isa.config import Config
from zeropoint.model.layers import STAGES
from zeropoint.model.schedule import Dropped, Layout, Nest, Schedule
from zeropoint.model.tensor import Tensor


def schedule_of(
    tiles: Sequence[tuple[Kernel, Tile]],
    layouts: Mapping[Tensor, Layout],
    dropped: Sequence[Dropped],
    config: Config,
) -> Schedule:
    nests: dict[str, list[Nest]] = {stage: [] for stage in STAGES}
    for kernel, tile in tiles:
        if ends_sum(kernel, tile):
            results = kernel.results.crop(tile.y, tile.x, tile.channels)
            walk = choose_walk(kernel, tile, config)
            for stage in STAGES:
                box = target_box(kernel, tile) if stage == "pool" else results
                observed, layout = stage in kernel.observed, layouts.get(box.tensor)
                nests[stage] += _nests(kernel, box, walk, observed, layout, config)
    stages = {stage: tuple(nests[stage]) for stage in STAGES}
    return Schedule(config.requant_lanes, stages, tuple(dropped))


def _nests(
    kernel: Kernel, box: View, walk: Walk, observed: bool, layout: Layout | None, config: Config
) -> list[Nest]:
    """Full groups of channels, then a narrower last one."""
    group = kernel.group_size(config)
    full, rest = divmod(box.channels * walk.abreast, group)
    down = (box.rows, box.y_stride)
    across = (box.columns // walk.abreast, box.x_stride * walk.abreast)
    pixels = (across, down) if walk.transposed else (down, across)
    nests = [
        Nest(kernel.layer, box.offset, ((full, group), *pixels), group, observed, layout),
        Nest(kernel.layer, box.offset + full * group, pixels, rest, observed, layout),
    ]
    return [nest for nest in nests if nest.beats(config.requant_lanes)]
