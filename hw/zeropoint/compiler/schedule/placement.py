"""Where the tensors that a plan does not keep on chip lie in external memory."""

from collections.abc import Mapping

from zeropoint.compiler.ir.graph import KernelGraph
from zeropoint.compiler.ir.plan import Place, Plan
from zeropoint.compiler.schedule.allocation import first_fit
from zeropoint.isa.commands import COMMAND_BYTES, Region, aligned
from zeropoint.model.graph import Graph
from zeropoint.model.layers import Subgraph
from zeropoint.model.tensor import Tensor, require
from zeropoint.program.memory_map import Slot


def place_states(graph: Graph) -> tuple[dict[Tensor, Slot], int]:
    """The core's states lie at the start of the output region. Also gives where they end."""
    read, slots, end = {operator.input for operator in graph.core_operators}, {}, 0
    for state in (each for each in graph.states if each.before in read):
        slots[state.before] = slots[state.after] = Slot(Region.OUTPUT, end)
        end += aligned(state.before.nbytes)
    return slots, end


def place_edges(
    subgraph: Subgraph,
    graph: KernelGraph,
    earlier_slots: Mapping[Tensor, Slot],
    earlier_sizes: Mapping[Region, int],
) -> tuple[dict[Tensor, Place], dict[Region, int]]:
    """The places of the inputs and outputs, and the sizes of the regions with them.

    What earlier core segments placed stays where it is.
    """
    places, sizes = dict[Tensor, Place](), dict(earlier_sizes)
    for tensor in (*subgraph.inputs, *subgraph.outputs):
        if slot := earlier_slots.get(tensor):
            require(slot.region is not Region.PROGRAM, f"{tensor.label} is a reshaped constant")
            places[graph.root(tensor)] = Place(slot.region, slot.offset)
    for region, tensors in ((Region.INPUT, subgraph.inputs), (Region.OUTPUT, subgraph.outputs)):
        for root in map(graph.root, tensors):
            if root not in places and root.data is None:
                places[root] = Place(region, aligned(sizes[region]))
                sizes[region] = places[root].address + root.nbytes
    return places, sizes


def place_inner(graph: KernelGraph, plan: Plan) -> tuple[dict[Tensor, Place], int]:
    """The places of the other tensors that are not constants, and the size of the scratch region.

    One that only passes through a rolling buffer has no place.
    """
    lives: dict[Tensor, range] = {}
    for number, cascade in enumerate(plan.cascades):
        passing = {own.root for own in cascade.buffers if not (own.is_loaded or own.is_stored)}
        views = (
            view for step in cascade.steps for view in (*step.kernel.reads, step.kernel.target)
        )
        for root in (graph.root(view.tensor) for view in views):
            if root.data is None and not (root in passing or root in graph.edges):
                lives[root] = range(lives[root].start if root in lives else number, number + 1)
    needs = {root: (life, root.nbytes) for root, life in lives.items() if root not in plan.resident}
    scratch = first_fit(needs, COMMAND_BYTES)
    places = {root: Place(Region.SCRATCH, block.start) for root, block in scratch.items()}
    places |= {root: Place(None, block.start) for root, block in plan.resident.items()}
    return places, max((block.start + root.nbytes for root, block in scratch.items()), default=0)
