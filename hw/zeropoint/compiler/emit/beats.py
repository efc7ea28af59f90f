"""The schedule: the order in which the tiles' results leave each stage."""

from collections.abc import Iterable, Mapping, Sequence

from zeropoint.compiler.emit.generate import TileRun
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.plan import Walk
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.schedule.tiles import target_loops
from zeropoint.isa.config import Config
from zeropoint.model.layers import STAGES
from zeropoint.model.schedule import Dropped, Layout, Nest, Schedule
from zeropoint.model.tensor import Tensor


def schedule_of(
    runs: Iterable[TileRun],
    layouts: Mapping[Tensor, Layout],
    dropped: Sequence[Dropped],
    config: Config,
) -> Schedule:
    nests: dict[str, list[Nest]] = {stage: [] for stage in STAGES}
    for kernel, tile, walk in runs:
        results = kernel.results.crop(tile.y, tile.x, tile.channels)
        boxes = dict.fromkeys(STAGES, results)
        boxes["pool"] = kernel.target.crop(*target_loops(kernel, tile))
        made: dict[tuple[View, bool], list[Nest]] = {}  # stages that are alike share their nests
        for stage, box in boxes.items():
            if (key := (box, stage in kernel.observed)) not in made:
                made[key] = _nests(kernel, box, walk, key[1], layouts.get(box.tensor), config)
            nests[stage] += made[key]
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
