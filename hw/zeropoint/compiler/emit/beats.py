"""The schedule: the order in which the tiles' results leave each stage."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from zeropoint.compiler.emit.generate import TileRun
from zeropoint.compiler.ir.kernel import Fused, Kernel
from zeropoint.compiler.ir.plan import Tile, Walk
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
    fused: dict[int, int] = {}
    for kernel, tile, walk in runs:
        for own in kernel.fused:
            fused |= {
                layer: kernel.layer for layer in (*own.parts, own.layer) if layer != kernel.layer
            }
        made: dict[_Shown, list[Nest]] = {}  # stages that are alike share their nests
        for stage, shown in _shown(kernel, tile).items():
            if shown not in made:
                made[shown] = _nests(kernel, shown, walk, layouts.get(shown.box.tensor), config)
            nests[stage] += made[shown]
    stages = {stage: tuple(nests[stage]) for stage in STAGES}
    return Schedule(config.requant_lanes, stages, tuple(dropped), tuple(fused.items()))


class _Shown(NamedTuple):
    layer: int
    box: View
    observed: bool


def _shown(kernel: Kernel, tile: Tile) -> dict[str, _Shown]:
    """An add lies before the ReLU, and a function before the pool."""
    owners: dict[str, Kernel | Fused] = dict.fromkeys(STAGES, kernel)
    owners["relu"] = kernel.add or kernel
    owners["pool"] = kernel.function or owners["relu"]
    boxes = {own: own.results.crop(*tile[:3]) for own in set(owners.values())}
    shown = {s: _Shown(own.layer, boxes[own], s in own.observed) for s, own in owners.items()}
    target = kernel.target.crop(*target_loops(kernel, tile))
    return shown | {"pool": shown["pool"]._replace(box=target)}


def _nests(
    kernel: Kernel, shown: _Shown, walk: Walk, layout: Layout | None, config: Config
) -> list[Nest]:
    """Full groups of channels, then a narrower last one."""
    (layer, box, observed), group = shown, kernel.group_size(config)
    full, rest = divmod(box.channels * walk.abreast, group)
    down = (box.rows, box.y_stride)
    across = (box.columns // walk.abreast, box.x_stride * walk.abreast)
    pixels = (across, down) if walk.transposed else (down, across)
    nests = [
        Nest(layer, box.offset, ((full, group), *pixels), group, observed, layout),
        Nest(layer, box.offset + full * group, pixels, rest, observed, layout),
    ]
    return [nest for nest in nests if nest.beats(config.requant_lanes)]
