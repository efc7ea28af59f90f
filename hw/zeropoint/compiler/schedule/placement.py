"""The memory plan: which tensors stay on chip, and where the others lie in external memory."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from zeropoint.compiler.ir.graph import KernelGraph, read_views
from zeropoint.compiler.schedule.allocation import Blocks, Staging, first_fit, largest_first
from zeropoint.isa.commands import Region, aligned
from zeropoint.isa.config import Config
from zeropoint.model.graph import Graph
from zeropoint.model.partition import Subgraph
from zeropoint.model.tensor import Tensor, require
from zeropoint.program.memory_map import Slot
from zeropoint.program.optimizations import Optimizations

_SMALL_WINDOW = 1024  # bytes
_AMPLE_STAGING = 16384


@dataclass(frozen=True)
class Place:
    """`region` None is the activation memory. In PROGRAM, 0 is the start of the constants."""

    region: Region | None
    address: int


@dataclass(frozen=True)
class MemoryPlan:
    places: dict[Tensor, Place]
    staging: list[range]  # for each kernel, the activation memory that is free for its tiles
    sizes: dict[Region, int]
    on_chip_bytes: int


def least_staging(config: Config) -> int:
    """Activation memory that is kept free for the tiles of external tensors."""
    return config.activation_bytes // 4


class Constants:
    """The data that follows the commands in the image. Equal pieces are stored once."""

    def __init__(self) -> None:
        self.content = bytearray()
        self._offsets: dict[bytes, int] = {}

    def add(self, piece: bytes) -> int:
        if piece not in self._offsets:
            self._offsets[piece] = len(self.content)
            self.content += piece.ljust(aligned(len(piece)), b"\0")
        return self._offsets[piece]


def place_states(graph: Graph) -> tuple[dict[Tensor, Slot], int]:
    """The core's states lie at the start of the output region. Also gives where they end."""
    read, slots, end = {operator.input for operator in graph.core_operators}, {}, 0
    for state in (each for each in graph.states if each.before in read):
        slots[state.before] = slots[state.after] = Slot(Region.OUTPUT, end)
        end += aligned(state.before.nbytes)
    return slots, end


def plan_memory(
    subgraph: Subgraph,
    graph: KernelGraph,
    constants: Constants,
    config: Config,
    earlier_slots: Mapping[Tensor, Slot],
    earlier_sizes: Mapping[Region, int],
    optimizations: Optimizations,
) -> MemoryPlan:
    """What earlier core segments placed stays where it is."""
    kernels = graph.kernels
    places: dict[Tensor, Place] = {}
    for tensor in (*subgraph.inputs, *subgraph.outputs):
        if slot := earlier_slots.get(tensor):
            require(slot.region is not Region.PROGRAM, f"{tensor.label} is a reshaped constant")
            places[tensor] = Place(slot.region, slot.offset)
    lives: dict[Tensor, range] = {}
    for step, kernel in enumerate(kernels):
        for view in (*read_views(kernel), kernel.target):
            root = graph.root(view.tensor)
            lives[root] = range(lives[root].start if root in lives else step, step + 1)

    sizes = {region: earlier_sizes[region] for region in (Region.INPUT, Region.OUTPUT)}
    for region, tensors in ((Region.INPUT, subgraph.inputs), (Region.OUTPUT, subgraph.outputs)):
        for root in map(graph.root, tensors):
            if root not in places and root.data is None:
                places[root] = Place(region, aligned(sizes[region]))
                sizes[region] = places[root].address + root.nbytes
            lives.setdefault(root, range(0))

    # Only the DMA fills the weight buffer and the tables, and it reads only external memory.
    external = {kernel.loaded.tensor for kernel in kernels if kernel.loaded}
    # Two operands are read with the same strides, and staging packs a view: so both, or neither.
    for kernel in kernels:
        if kernel.second and kernel.second.size > kernel.second.channels:
            external |= {graph.root(view.tensor) for view in kernel.sources}
    for root in lives:
        if root.data is not None:
            places[root] = Place(Region.PROGRAM, constants.add(root.data.tobytes()))
    free = {root: life for root, life in lives.items() if root not in places}
    wanted = {root: life for root, life in free.items() if root not in external}
    on_chip = first_fit(wanted, config.activation_bytes - least_staging(config))
    if optimizations.pack_memory and len(on_chip) < len(wanted):
        packed = largest_first(wanted, _stagings(graph, config), config.activation_bytes)
        on_chip = max(on_chip, packed, key=lambda chosen: _saved(graph, chosen))
    scratch = first_fit({root: life for root, life in free.items() if root not in on_chip})
    for where, blocks in ((None, on_chip), (Region.SCRATCH, scratch)):
        places |= {root: Place(where, block.start) for root, block in blocks.items()}
    for alias, (root, offset) in graph.aliases.items():
        if root in places:
            places[alias] = Place(places[root].region, places[root].address + offset)

    tops = [0] * len(kernels)
    for root, block in on_chip.items():
        for step in lives[root]:
            tops[step] = max(tops[step], aligned(block.stop))
    staging = [range(top, config.activation_bytes) for top in tops]
    sizes[Region.SCRATCH] = max(earlier_sizes[Region.SCRATCH], _peak(scratch))
    return MemoryPlan(places, staging, sizes, _peak(on_chip))


def _peak(blocks: Blocks) -> int:
    return max((block.stop for block in blocks.values()), default=0)


def _stagings(graph: KernelGraph, config: Config) -> list[Staging]:
    """With small windows and no pool, less than `least_staging` gives tiles that are as large."""
    most = least_staging(config)
    return [
        Staging(
            {graph.root(view.tensor) for view in (*kernel.sources, kernel.target)},
            most
            if kernel.pool or math.prod(kernel.window.kernel) * kernel.depth > _SMALL_WINDOW
            else min(most, max(most // 2, _AMPLE_STAGING)),
        )
        for kernel in graph.kernels
    ]


def _saved(graph: KernelGraph, on_chip: Blocks) -> int:
    """The bytes that need no transfer, since their tensors are on chip."""
    views = (view for kernel in graph.kernels for view in (*kernel.sources, kernel.target))
    return sum(view.size for view in views if graph.root(view.tensor) in on_chip)
