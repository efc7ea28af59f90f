"""How a simulation's result is shown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from zeropoint.cli.display import print_table
from zeropoint.cli.output import count
from zeropoint.cli.reports.edges import print_edges
from zeropoint.errors import printable
from zeropoint.program.program import Program
from zeropoint.trace.comparator import Mismatch

if TYPE_CHECKING:  # the simulator is slow to import
    from zeropoint.sim.against_runtime import RuntimeVerdict
    from zeropoint.sim.simulate import LayerResult, Simulation

_NAME_LENGTH = 40
_NOTHING_RAN = "nothing ran on the RTL, as the model has no operator for the core"


def mismatch_json(mismatch: Mismatch | None) -> dict[str, Any] | None:
    return None if mismatch is None else asdict(mismatch)


def print_rows(rows: Sequence[tuple[str, str]]) -> None:
    width = max((len(label) for label, _ in rows), default=0)
    for label, text in rows:
        print(f"  {label:{width}}  {text}")


def short_name(name: str) -> str:
    """TFLite joins the names of all the operators that it fused; the first is enough."""
    first = name.partition(";")[0] or name
    return printable(first if len(first) <= _NAME_LENGTH else f"...{first[3 - _NAME_LENGTH :]}")


def _state(index: int, layer: LayerResult, program: Program) -> str:
    carrier = layer.runs_with
    if layer.folded:
        return "folded away" if carrier == index else "part of a later layer's table"
    gone = [own for own in program.schedule.dropped if own.layer == index and own.count]
    without = "".join(f", {own.count} of {own.channels} channels left out" for own in gone)
    fused = f", in the pass of layer {carrier}" * (carrier != index)
    return ("equal" if layer.ok else "DIFFERS") + fused + without


def simulation_json(result: Simulation, program: Program, harness: str) -> dict[str, Any]:
    return {
        "config": program.config.name,
        "match": program.match,
        "harness": harness,
        "cycles": result.cycles,
        "sim_seconds": result.seconds,
        "host_ops": result.host_ops,
        "layers": [asdict(layer) for layer in result.layers],
        "compared": result.compared,
        "exact": not program.inexact,
        "warnings": program.all_warnings + [_NOTHING_RAN] * (not result.layers),
        "runtime": asdict(result.runtime) if result.runtime else None,
        "first_mismatch": mismatch_json(result.first_mismatch),
        "hints": result.hints,
    }


def print_simulation(result: Simulation, program: Program, harness: str) -> None:
    config = program.config
    print(
        f"{program.model.name} on {config.name} ({config.peak_macs} MACs), match {program.match}, "
        f"{harness} harness\n"
    )
    rows = [
        (
            index,
            short_name(layer.name),
            " + ".join([layer.op, *layer.fused]),
            layer.macs,
            "-" if layer.cycles is None else layer.cycles,
            f"{layer.utilisation:.0%}" if layer.macs and layer.cycles else "-",
            _state(index, layer, program),
        )
        for index, layer in enumerate(result.layers)
    ]
    least, most = min(result.cycles), max(result.cycles)
    cycles = f"{least:,}" if least == most else f"{least:,} to {most:,}"
    if rows:
        titles = (">#", "layer", "op", ">MACs", ">cycles", ">utilisation", "RTL vs golden")
        print_table(titles, rows)
        print(
            f"\n{count(len(result.cycles), 'inference')}, {cycles} cycles each, "
            f"simulated in {result.seconds:.2f} s"
        )
    if result.host_ops:
        print(f"On the host: {', '.join(result.host_ops)}")
    if program.model.float_edges:
        print_edges(program.model.graph)
    if runtime := result.runtime:
        print_runtime(runtime, says_where=runtime.first_mismatch is not result.first_mismatch)


def print_runtime(runtime: RuntimeVerdict, says_where: bool = True) -> None:
    name = f"{runtime.runtime} {runtime.release}"
    if runtime.first_mismatch is None:
        but = ", but for a float's last bits" if runtime.cause else ""
        shown = count(runtime.tensors, "tensor")
        print(f"Equal to {name} at its outputs and the {shown} that it shows{but}")
    else:
        print(f"Not equal to {name}" + f" at {runtime.first_mismatch}" * says_where)
    for note in runtime.notes:
        print(f"  {note}")


def print_verdict(result: Simulation) -> None:
    if result.first_mismatch is None and not result.layers:
        print(f"NOT SIMULATED: {_NOTHING_RAN}")
    elif result.first_mismatch is None:
        print(f"PASS: {result.compared:,} values at acc, requant, relu and pool equal golden")
    else:
        print(f"FAIL: first mismatch at {result.first_mismatch}")
        print_rows([("hint", hint) for hint in result.hints])
