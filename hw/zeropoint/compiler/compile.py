"""The compiler's passes, in order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from zeropoint.compiler.emit.beats import schedule_of
from zeropoint.compiler.emit.constants import ConstantLoader
from zeropoint.compiler.emit.generate import tile_kernel, tile_tasks
from zeropoint.compiler.emit.image import build_image, constants_offset
from zeropoint.compiler.emit.ordering import overlap_loads
from zeropoint.compiler.ir.graph import KernelGraph
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.link import CoreCode, link
from zeropoint.compiler.lowering import lower
from zeropoint.compiler.lowering.context import Findings, Lowering, copy_records
from zeropoint.compiler.passes.broadcasts import fold_broadcasts
from zeropoint.compiler.passes.channels import drop_channels
from zeropoint.compiler.passes.copies import read_through_copies, write_through_copies
from zeropoint.compiler.passes.selection import select_with_weights
from zeropoint.compiler.passes.strips import gather_strips
from zeropoint.compiler.schedule.placement import Constants, place_states, plan_memory
from zeropoint.compiler.schedule.tiling import Size, Tile, can_pool_in_one_pass, tile_count, tiles
from zeropoint.errors import InputError
from zeropoint.files.reading import MIB, past_limit
from zeropoint.golden.rules import inexact_reasons, missing_rules
from zeropoint.isa.commands import Region
from zeropoint.isa.config import BASE, Config
from zeropoint.model.layers import STAGES, Layer
from zeropoint.model.match import DEFAULT_MATCH, Match
from zeropoint.model.model import Model
from zeropoint.model.refusal import Refusal, describe_refusals
from zeropoint.model.schedule import Dropped, Layout
from zeropoint.model.tensor import Tensor, UnsupportedError
from zeropoint.program.memory_map import Slot
from zeropoint.program.optimizations import ALL_OPTIMIZATIONS, Optimizations
from zeropoint.program.program import Program

MEMORY_LIMIT = 1024 * MIB  # external, for all regions together
TILE_LIMIT = 500_000


class CompileError(InputError):
    """Operators that the importer accepted, but that the core's commands cannot express."""

    def __init__(self, model: Model, refusals: Sequence[Refusal]) -> None:
        super().__init__(f"{model.name}: {describe_refusals(refusals)}")
        self.refusals = tuple(refusals)


def compile_model(
    model: Model,
    config: Config = BASE,
    match: Match | None = None,
    optimizations: Optimizations = ALL_OPTIMIZATIONS,
) -> Program:
    match = match or DEFAULT_MATCH[model.format]
    findings = Findings(list(model.warnings))
    kernels = _lower_layers(model, config, match, findings)
    try:
        core = _generate(model, kernels, config, optimizations)
    except UnsupportedError as error:
        raise InputError(f"{model.name}: {error}; use a smaller model") from None
    return link(model, config, match, core, findings.warnings, findings.inexact)


def _lower_layers(
    model: Model, config: Config, match: Match, findings: Findings
) -> dict[Layer, list[Kernel]]:
    kernels: dict[Layer, list[Kernel]] = {layer: [] for layer in model.graph.layers}
    refusals = missing_rules(model, match)
    without_rule = {refusal.origin for refusal in refusals}
    for index, layer in enumerate(model.graph.layers):
        if layer.operator.origin in without_rule:
            continue
        context = Lowering(index, layer, config, match, findings)
        try:
            for kernel in lower(layer.operator, context):
                kernels[layer] += _pool_apart_if_needed(kernel, context)
        except UnsupportedError as error:
            refusals.append(Refusal(layer.operator.origin, str(error)))
    if refusals:
        raise CompileError(model, refusals)
    findings.inexact += dict.fromkeys(inexact_reasons(model, match))
    findings.inexact.sort(key=lambda entry: (entry.layer is None, entry.layer))
    return kernels


def _optimize(graph: KernelGraph, config: Config, optimizations: Optimizations) -> KernelGraph:
    if optimizations.fold_copies:
        graph = read_through_copies(graph, config)
    if optimizations.fold_broadcasts:
        graph = fold_broadcasts(graph, config)
    if optimizations.drop_channels:
        graph = drop_channels(graph)
    if optimizations.select_with_weights:
        graph = select_with_weights(graph, config)
    if optimizations.fold_copies:
        graph = write_through_copies(graph, config)
    if optimizations.gather_strips:
        graph = gather_strips(graph, config)
    if optimizations.pixels_abreast:
        graph = replace(graph, kernels=[replace(k, may_go_abreast=True) for k in graph.kernels])
    return graph


def _generate(
    model: Model,
    lowered: Mapping[Layer, list[Kernel]],
    config: Config,
    optimizations: Optimizations,
) -> CoreCode:
    """Place, tile, order and encode each core subgraph."""
    image, spans, on_chip_bytes = b"", [], 0
    slots, state_bytes = place_states(model.graph)
    sizes = dict.fromkeys(Region, 0) | {Region.OUTPUT: state_bytes}
    all_tiles: list[tuple[Kernel, Tile]] = []
    layouts, dropped = dict[Tensor, Layout](), list[Dropped]()
    for subgraph in (each for each in model.graph.subgraphs if not each.on_host):
        kernels = [kernel for layer in subgraph.layers for kernel in lowered[layer]]
        graph = KernelGraph.of(subgraph, kernels, model.graph.states)
        graph = _optimize(graph, config, optimizations)
        layouts |= graph.layouts
        dropped += graph.dropped
        constants = Constants()
        plan = plan_memory(subgraph, graph, constants, config, slots, sizes, optimizations)
        outside = len(image) + sum(plan.sizes.values())
        _check_memory(outside + len(constants.content))
        kernels_staging = zip(graph.kernels, plan.staging, strict=True)
        cuts = [(k, *tile_kernel(k, staging, plan, config)) for k, staging in kernels_staging]
        _check_tile_count(model, cuts, len(all_tiles))
        loader, tasks = ConstantLoader(plan, constants, config), []
        for kernel, size, rings in cuts:
            for tile in tiles(kernel, size):
                try:
                    tasks.append(tile_tasks(kernel, tile, rings, loader, plan, config))
                except UnsupportedError as error:
                    raise _refusal(model, kernel, str(error)) from None
                all_tiles.append((kernel, tile))
                _check_memory(outside + len(constants.content))
        commands, start = overlap_loads(tasks), len(image)
        image += build_image(commands, bytes(constants.content), config)
        spans.append(range(start, len(image)))
        for tensor in (*subgraph.inputs, *subgraph.outputs):
            place = plan.places[tensor]
            assert place.region is not None
            base = start + constants_offset(commands) if place.region is Region.PROGRAM else 0
            slots[tensor] = Slot(place.region, base + place.address)
        sizes = {Region.PROGRAM: len(image)} | plan.sizes
        _check_memory(sum(sizes.values()))
        on_chip_bytes = max(on_chip_bytes, plan.on_chip_bytes)
    schedule = schedule_of(all_tiles, layouts, dropped, config)
    return CoreCode(image, spans, schedule, sizes, slots, on_chip_bytes, optimizations)


def _refusal(model: Model, kernel: Kernel, reason: str) -> CompileError:
    return CompileError(model, [Refusal(model.graph.layers[kernel.layer].operator.origin, reason)])


def _check_memory(size: int) -> None:
    if size > MEMORY_LIMIT:
        raise UnsupportedError(
            f"its external memory takes at least {past_limit(size, MEMORY_LIMIT)}"
        )


def _check_tile_count(
    model: Model, cuts: Sequence[tuple[Kernel, Size, object]], earlier: int
) -> None:
    """Before any tile is made. The refusal names the operator that has the most."""
    counts = {kernel: tile_count(kernel, size) for kernel, size, _ in cuts}
    if (total := earlier + sum(counts.values())) > TILE_LIMIT:
        reason = f"the model would need {total:,} tiles in this config; the limit is {TILE_LIMIT:,}"
        raise _refusal(model, max(counts, key=counts.__getitem__), reason)


def _pool_apart_if_needed(kernel: Kernel, context: Lowering) -> list[Kernel]:
    """A sum that is cut across tiles cannot feed the pool, which then gets a pass of its own."""
    if kernel.pool is None or can_pool_in_one_pass(kernel, context.config):
        return [kernel]
    results = kernel.results
    shape = (results.rows, results.columns, results.channels)
    between = View.packed(replace(results.tensor, shape=shape), *shape)
    pooling = context.kernel(
        between,
        results,
        zero_point=between.tensor.zero_point,
        records=copy_records(between.tensor),
        pool=kernel.pool,
        target=kernel.target,
        observed=STAGES[3:],
    )
    return [replace(kernel, pool=None, target=between, observed=STAGES[:3]), pooling]
