"""From a placed kernel to its tiles, and from each tile to its commands."""

from dataclasses import replace

from zeropoint.compiler.emit import runs
from zeropoint.compiler.emit.constants import ConstantLoader
from zeropoint.compiler.emit.tasks import Task, TileTasks
from zeropoint.compiler.emit.transfers import Ring, copy_view
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.schedule.placement import MemoryPlan
from zeropoint.compiler.schedule.tiling import Size, Tile, Tiler
from zeropoint.isa.commands import Load, Store
from zeropoint.isa.config import Config


def tile_kernel(
    kernel: Kernel, staging: range, plan: MemoryPlan, config: Config
) -> tuple[Size, list[Ring]]:
    """The size of its tiles, and the staging space of each source and the target."""
    views = (*kernel.sources, kernel.target)
    staged = tuple(plan.places[view.tensor].region is not None for view in views)
    tiler = Tiler(kernel, config, staged, len(staging))
    size = tiler.choose()
    # Room for up to three tiles of each operand lets the DMA work beside the array.
    footprints = tiler.footprints(size)
    copies = min(3, len(staging) // max(1, sum(footprints)))
    rings, start = [], staging.start
    for footprint in footprints:
        rings.append(Ring(range(start, start + copies * footprint)))
        start += copies * footprint
    return size, rings


def tile_tasks(
    kernel: Kernel,
    tile: Tile,
    rings: list[Ring],
    loader: ConstantLoader,
    plan: MemoryPlan,
    config: Config,
) -> TileTasks:
    def on_chip(box: View, ring: Ring, kind: type[Load | Store], copies: list[Task]) -> View:
        """Where a box is in the activation memory. For an external one, that adds a copy."""
        place = plan.places[box.tensor]
        box = replace(box, offset=box.offset + place.address)
        if place.region is None:
            return box
        address, present = ring.claim(box.size, box if kind is Load else None)
        if box.size and not present:
            copies.append(copy_view(kind, place.region, box, address, config))
        return replace(View.packed(box.tensor, box.rows, box.columns, box.channels), offset=address)

    inputs = list[Task]()
    sources = [
        on_chip(runs.source_box(kernel, source, tile), ring, Load, inputs)
        for source, ring in zip(kernel.sources, rings, strict=False)
    ]
    constants = loader.load(kernel, tile, sources[0], inputs)
    target, stores = runs.target_box(kernel, tile), list[Task]()
    if runs.ends_sum(kernel, tile):
        target = on_chip(target.in_bytes(), rings[-1], Store, stores)
    operands = runs.Operands(sources, target, constants)
    return TileTasks(loader.loads, runs.run_task(kernel, tile, operands, config), stores)
