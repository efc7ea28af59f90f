"""A program's cycles and bytes from its commands, with no simulation."""

from dataclasses import dataclass

from zeropoint.compiler.cost import Machine
from zeropoint.compiler.timeline import ENGINES, Timeline
from zeropoint.isa.commands import Run
from zeropoint.isa.encoding import decode_with_waits
from zeropoint.program.dataflow import layers_of_runs
from zeropoint.program.program import Program


@dataclass(frozen=True)
class Estimate:
    """A layer's cycles are those from the end of the run before to the end of each of its own."""

    cycles: int
    bus_bytes: int
    layer_cycles: list[int]


def estimate(program: Program) -> Estimate:
    """With the memory that it was planned for."""
    machine = Machine(program.config, program.options.bandwidth)
    cycles, words, layer_cycles = 0.0, 0.0, [0.0] * len(program.model.graph.layers)
    layers = layers_of_runs(program)
    for segment in program.core_segments:
        timeline, gives_results = Timeline(machine), []
        for command, waits in decode_with_waits(program.image_of(segment)):
            unfinished = zip(ENGINES, vars(waits).values(), strict=True)
            finished = {kind: max(timeline.issued[kind] - count, 0) for kind, count in unfinished}
            timeline.wait_for(type(command), finished)
            timeline.issue(command)
            gives_results += [not command.keep_accumulators] if isinstance(command, Run) else []
        end, start = timeline.end(), 0.0
        finishes = [
            at for at, own in zip(timeline.finishes[Run], gives_results, strict=True) if own
        ]
        for finish in [*finishes[:-1], end][: len(finishes)]:
            layer_cycles[next(layers)] += finish - start
            start = finish
        cycles, words = cycles + end, words + timeline.bus_words
    bus_bytes = round(words * program.config.bus_bytes)
    return Estimate(round(cycles), bus_bytes, list(map(round, layer_cycles)))


def estimate_cycles(program: Program) -> int:
    return estimate(program).cycles
