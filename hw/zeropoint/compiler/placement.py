"""The memory plan: which tensors stay on chip, and where the others lie in external memory."""

from collections.abc import Mapping
from dataclasses import dataclass

from zeropoint.compiler.kernel_graph import KernelGraph, read_views
from zeropoint.isa.commands import Region, aligned
from zeropoint.isa.config import Config
from zeropoint.model.graph import Graph
from zeropoint.model.partition import Subgraph
from zeropoint.model.tensor import Tensor, require
from zeropoint.program.memory_map import Slot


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


class _Arena:
    """First fit, among blocks whose lifetimes overlap. Lifetimes arrive in order of their start."""

    def __init__(self) -> None:
        self._live: list[tuple[range, range]] = []
        self.blocks: list[tuple[range, range]] = []

    def allocate(self, size: int, life: range, limit: int | None = None) -> int | None:
        self._live = [(block, other) for block, other in self._live if other.stop > life.start]
        address = 0
        for block, _ in sorted(self._live, key=lambda entry: entry[0].start):
            if address + size <= block.start:
                break
            address = aligned(block.stop)
        if limit is not None and address + size > limit:
            return None
        self._live.append((range(address, address + size), life))
        self.blocks.append(self._live[-1])
        return address

    @property
    def peak(self) -> int:
        return max((block.stop for block, _ in self.blocks), default=0)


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
    on_chip, scratch = _Arena(), _Arena()
    limit = config.activation_bytes - least_staging(config)
    for root, life in lives.items():
        if root.data is not None:
            places[root] = Place(Region.PROGRAM, constants.add(root.data.tobytes()))
        elif root in places:
            continue
        elif (
            root not in external
            and (address := on_chip.allocate(root.nbytes, life, limit)) is not None
        ):
            places[root] = Place(None, address)
        else:
            places[root] = Place(Region.SCRATCH, scratch.allocate(root.nbytes, life) or 0)
    for alias, (root, offset) in graph.aliases.items():
        if root in places:
            places[alias] = Place(places[root].region, places[root].address + offset)

    tops = [0] * len(kernels)
    for block, life in on_chip.blocks:
        for step in life:
            tops[step] = max(tops[step], aligned(block.stop))
    staging = [range(top, config.activation_bytes) for top in tops]
    sizes[Region.SCRATCH] = max(earlier_sizes[Region.SCRATCH], scratch.peak)
    return MemoryPlan(places, staging, sizes, on_chip.peak)
