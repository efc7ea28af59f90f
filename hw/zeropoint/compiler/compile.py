"""The compiler's passes, in order."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from zeropoint.compiler.cost import Machine
from zeropoint.compiler.emit.segments import CoreBuilder
from zeropoint.compiler.ir.graph import KernelGraph
from zeropoint.compiler.ir.plan import Plan
from zeropoint.compiler.ir.verifier import verify_graph, verify_plan
from zeropoint.compiler.link import link
from zeropoint.compiler.lowering.layers import lower_layers
from zeropoint.compiler.needs import require_options
from zeropoint.compiler.passes.broadcasts import fold_broadcasts
from zeropoint.compiler.passes.channels import drop_channels
from zeropoint.compiler.passes.copies import read_through_copies, write_through_copies
from zeropoint.compiler.passes.fusion import fuse_layers
from zeropoint.compiler.passes.long_sums import split_long_sums
from zeropoint.compiler.passes.pools import separate_pools
from zeropoint.compiler.passes.selection import select_with_weights
from zeropoint.compiler.passes.strips import gather_strips
from zeropoint.compiler.passes.two_cycles import mark_two_cycles
from zeropoint.compiler.schedule.search import search
from zeropoint.compiler.schedule.tiler import Tiler
from zeropoint.isa.config import BASE, Config
from zeropoint.model.match import DEFAULT_MATCH, Match
from zeropoint.model.model import Model
from zeropoint.program.program import Options, Program

Pass = Callable[[KernelGraph, Tiler], KernelGraph]

PASSES: tuple[Pass, ...] = (
    read_through_copies,
    fold_broadcasts,
    drop_channels,
    select_with_weights,
    write_through_copies,
    gather_strips,
    separate_pools,
    split_long_sums,
    fuse_layers,
)


class Compiled(NamedTuple):
    program: Program
    plans: list[Plan]  # one for each core segment


def compile_with_plans(
    model: Model,
    config: Config = BASE,
    match: Match | None = None,
    options: Options = Options(),  # noqa: B008
    passes: Sequence[Pass] = PASSES,
) -> Compiled:
    match = match or DEFAULT_MATCH[model.format]
    kernels, findings = lower_layers(model, config, match)
    tiler = Tiler(Machine(config, options.bandwidth))
    graphs = []
    for subgraph in (each for each in model.graph.subgraphs if not each.on_host):
        own = [kernel for layer in subgraph.layers for kernel in kernels[layer]]
        graph = KernelGraph.of(subgraph, own, model.graph.states)
        for rewrite in passes:
            if not (options.keep_channels and rewrite is drop_channels):
                graph = rewrite(graph, tiler)
        graphs.append((subgraph, mark_two_cycles(graph, config)))
    require_options(model, (kernel for _, graph in graphs for kernel in graph.kernels), config)
    builder, plans = CoreBuilder(model, tiler.machine), []
    for subgraph, graph in graphs:
        verify_graph(graph)
        plans.append(search(graph, tiler))
        verify_plan(plans[-1], graph, config)
        builder.add(subgraph, graph, plans[-1])
    code = builder.finish()
    program = link(model, config, match, code, findings.warnings, findings.inexact, options)
    return Compiled(program, plans)


def compile_model(
    model: Model,
    config: Config = BASE,
    match: Match | None = None,
    options: Options = Options(),  # noqa: B008
    passes: Sequence[Pass] = PASSES,
) -> Program:
    return compile_with_plans(model, config, match, options, passes).program
