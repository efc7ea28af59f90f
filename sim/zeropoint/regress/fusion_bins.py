"""The bins of fused layers and overlapped commands, in a program that has equalled golden."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from zeropoint.golden.network import infer
from zeropoint.isa.commands import Run, Store
from zeropoint.isa.config import Config
from zeropoint.isa.encoding import decode_with_waits
from zeropoint.isa.modes import MacMode
from zeropoint.model.operators import Add
from zeropoint.model.tensor import Array, code_range
from zeropoint.program.program import Program

_ENDS = ("lowest", "highest")
_CORNERS = [f"{first} and {second}" for first in _ENDS for second in _ENDS]
_MODES = (MacMode.DOT, MacMode.LANES, MacMode.LOOKUP)
_FUNCTIONS = ("one table", "a table for each channel", "after an add", "of several layers")


def groups(configs: Sequence[Config]) -> dict[str, Iterable[str]]:
    found: dict[str, Iterable[str]] = {}
    if any(config.has_two_cycles for config in configs):
        found["requantizer"] = ("one cycle", "two cycles")
    if any(config.overlapped_runs for config in configs):
        pairs = [f"{a.name} then {b.name}" for a in _MODES for b in _MODES if a != b]
        found["back to back"] = (*pairs, "other cycles", "waits for the one before")
    if any(config.side_port for config in configs):
        found["side port"] = ("a store beside a read of the same bytes",)
    if any(config.residual_add for config in configs):
        found["fused add"] = ("after DOT", "after LANES", "second table", *_CORNERS)
    if any(config.channel_tables for config in configs):
        adds = any(config.channel_tables and config.residual_add for config in configs)
        found["fused function"] = [own for own in _FUNCTIONS if adds or "add" not in own]
    return found


def sample(program: Program, inputs: Sequence[Array]) -> Iterator[str]:
    for segment in program.core_segments:
        yield from _of_commands(program.image_of(segment), program.config)
    schedule, graph = program.schedule, program.model.graph
    fused = [layer for layer, _ in schedule.fused]
    yield from ["fused function/of several layers"] * (not all(map(schedule.shows, fused)))
    operators = (graph.layers[n].operator for n in fused if schedule.shows_stage(n, "relu"))
    if adds := [own for own in operators if isinstance(own, Add)]:
        values = infer(graph, inputs, program.match).values
        for add in (own for own in adds if all(t in values for t in own.operands)):
            operands = np.broadcast_arrays(*(values[tensor] for tensor in add.operands))
            first, second = (np.equal.outer(code_range(own.dtype), own.ravel()) for own in operands)
            met = (first[:, None] & second).any(2).ravel()
            yield from (
                f"fused add/{own}" for own, is_met in zip(_CORNERS, met, strict=True) if is_met
            )


def _of_commands(image: bytes, config: Config) -> Iterator[str]:
    before, latest_store = None, None
    for command, waits in decode_with_waits(image):
        if isinstance(command, Store):
            latest_store = command
        if not isinstance(command, Run):
            continue
        if config.has_two_cycles:
            yield f"requantizer/{'two cycles' if command.two_cycles else 'one cycle'}"
        if command.adds:
            yield f"fused add/after {command.mode.name}"
            yield from ["fused add/second table"] * command.add_table
        if command.maps:
            yield f"fused function/{_FUNCTIONS[not command.shared_slot]}"
            yield from ["fused function/after an add"] * command.adds
        if config.overlapped_runs and before and not waits.runs:
            yield "back to back/waits for the one before"
        elif config.overlapped_runs and before:
            yield f"back to back/{before.mode.name} then {command.mode.name}"
            yield from ["back to back/other cycles"] * (before.two_cycles != command.two_cycles)
        if config.side_port and latest_store and waits.stores:
            first = command.input_address - latest_store.local_address
            if 0 <= first <= latest_store.last_byte:
                yield "side port/a store beside a read of the same bytes"
        before, latest_store = command, None
