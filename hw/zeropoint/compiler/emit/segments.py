"""The images of a model's core segments, one after the other, within the stated limits."""

from collections import Counter

from zeropoint.compiler.cost import Machine
from zeropoint.compiler.emit.beats import schedule_of
from zeropoint.compiler.emit.generate import Generator, TileRun
from zeropoint.compiler.emit.image import Constants, build_image, constants_offset
from zeropoint.compiler.emit.ordering import in_order
from zeropoint.compiler.ir.graph import KernelGraph
from zeropoint.compiler.ir.plan import Place, Plan
from zeropoint.compiler.link import CoreCode
from zeropoint.compiler.lowering.layers import CompileError
from zeropoint.compiler.schedule.placement import place_edges, place_inner, place_states
from zeropoint.compiler.schedule.tiles import run_count
from zeropoint.errors import InputError
from zeropoint.files.reading import MIB, past_limit
from zeropoint.isa.commands import Region
from zeropoint.model.layers import Subgraph
from zeropoint.model.model import Model
from zeropoint.model.refusal import Refusal
from zeropoint.model.schedule import Dropped, Layout
from zeropoint.model.tensor import Tensor, UnsupportedError, require
from zeropoint.program.memory_map import Slot

MEMORY_LIMIT = 1024 * MIB  # external, for all regions together
TILE_LIMIT = 500_000


class CoreBuilder:
    def __init__(self, model: Model, machine: Machine) -> None:
        self._model, self._machine = model, machine
        self._image, self._spans, self._on_chip_bytes = b"", list[range](), 0
        self._slots, state_bytes = place_states(model.graph)
        self._sizes = dict.fromkeys(Region, 0) | {Region.OUTPUT: state_bytes}
        self._runs, self._layouts = list[TileRun](), dict[Tensor, Layout]()
        self._dropped = list[Dropped]()

    def add(self, subgraph: Subgraph, graph: KernelGraph, plan: Plan) -> None:
        try:
            self._add(subgraph, graph, plan)
        except UnsupportedError as error:
            raise InputError(f"{self._model.name}: {error}; use a smaller model") from None
        self._layouts |= graph.layouts
        self._dropped += graph.dropped
        self._on_chip_bytes = max(self._on_chip_bytes, plan.on_chip_bytes)

    def finish(self) -> CoreCode:
        schedule = schedule_of(self._runs, self._layouts, self._dropped, self._machine.config)
        parts = self._image, self._spans, schedule, self._sizes, self._slots
        return CoreCode(*parts, self._on_chip_bytes)

    def _add(self, subgraph: Subgraph, graph: KernelGraph, plan: Plan) -> None:
        config, constants, start = self._machine.config, Constants(), len(self._image)
        places, self._sizes = place_edges(subgraph, graph, self._slots, self._sizes)
        inner, scratch = place_inner(graph, plan)
        self._sizes[Region.SCRATCH] = max(self._sizes[Region.SCRATCH], scratch)
        for root in (*graph.lives(), *map(graph.root, subgraph.outputs)):
            if root.data is not None:
                places[root] = Place(Region.PROGRAM, constants.add(root.data.tobytes()))
        self._check_memory(len(constants.content))
        self._check_tile_count(plan)
        generator = Generator(graph, inner | places, constants, config)
        for cascade in plan.cascades:
            generator.add(cascade)
            self._check_memory(len(constants.content))
        commands = in_order(generator.tasks, self._machine)
        self._image += build_image(commands, constants, config)
        self._spans.append(range(start, len(self._image)))
        self._runs += generator.runs
        self._sizes[Region.PROGRAM] = len(self._image)
        self._check_memory(0)
        for tensor in (*subgraph.inputs, *subgraph.outputs):
            region, address = places[graph.root(tensor)]
            assert region is not None
            base = start + constants_offset(len(commands)) if region is Region.PROGRAM else 0
            self._slots[tensor] = Slot(region, base + address)

    def _check_memory(self, more: int) -> None:
        size = sum(self._sizes.values()) + more
        cause = f"its external memory takes at least {past_limit(size, MEMORY_LIMIT)}"
        require(size <= MEMORY_LIMIT, cause)

    def _check_tile_count(self, plan: Plan) -> None:
        """Before any tile is made. The refusal names the operator that has the most."""
        counts = Counter[int]()
        for step in (step for cascade in plan.cascades for step in cascade.steps):
            counts[step.kernel.layer] += run_count(step)
        if (total := len(self._runs) + counts.total()) > TILE_LIMIT:
            reason = (
                f"the model would need {total:,} tiles in this config; the limit is {TILE_LIMIT:,}"
            )
            origin = self._model.graph.layers[counts.most_common(1)[0][0]].operator.origin
            raise CompileError(self._model, [Refusal(origin, reason)])
