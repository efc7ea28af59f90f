"""What the host adds to an inference."""

from collections import Counter
from typing import Any

from zeropoint.cli.display import print_table
from zeropoint.cli.reports.simulation import short_name
from zeropoint.compiler.host.cycles import HostEstimate
from zeropoint.model.movement import Reshape
from zeropoint.model.operators import Dequantize, Operator, Origin, Quantize
from zeropoint.program.program import Program
from zeropoint.soc.boards import SIM

_ROWS = 12


def milliseconds(cycles: int) -> float:
    return cycles / SIM.clock_mhz / 1000


def _by_origin(host: HostEstimate) -> Counter[Origin]:
    """As the model names its operators."""
    cycles = Counter[Origin]()
    for operator, own in host.operators.items():
        cycles[operator.origin] += own
    return cycles


def steps_json(host: HostEstimate) -> list[dict[str, Any]]:
    return [
        {"name": origin.name, "op": origin.type, "estimated_cycles": cycles}
        for origin, cycles in _by_origin(host).items()
    ]


def print_steps(host: HostEstimate) -> None:
    steps = _by_origin(host)
    if rows := [(short_name(at.name), at.type, own) for at, own in steps.most_common(_ROWS)]:
        print_table(("on the host", "op", ">estimated cycles"), rows)
        print(f"and {len(steps) - _ROWS:,} shorter ones\n" if len(steps) > _ROWS else "")


def _remedy(program: Program, host: HostEstimate) -> str:
    graph = program.model.graph
    reshaped = {each.output: each.input for each in graph.operators if isinstance(each, Reshape)}
    edges = {*graph.inputs, *graph.outputs, *(reshaped.get(each) for each in graph.outputs)}

    def is_at_edge(operator: Operator) -> bool:
        if isinstance(operator, Dequantize):
            return operator.output in edges
        return isinstance(operator, Quantize) and operator.input in edges

    at_edges = sum(own for operator, own in host.operators.items() if is_at_edge(operator))
    if 4 * at_edges > host.cycles:
        return f"--integer-io would spare it {at_edges:,} cycles"
    worst = max(host.operators, key=host.operators.__getitem__)
    has_floats = worst.input.is_float or worst.output.is_float
    first = "quantize it too" if has_floats else "use a faster CPU"
    return f"most goes to {worst.origin}; {first}, or end before it with --until"


def print_total(program: Program, host: HostEstimate | None, core_cycles: int) -> None:
    if host is None:
        print('The C driver cannot run its host operators; "compile --format c" says why')
        return
    print(
        f"With an estimated {host.cycles:,} cycles on the CPU of zeropoint soc: "
        f"{milliseconds(core_cycles + host.cycles):,.2f} ms at {SIM.clock_mhz} MHz"
    )
    if sum(host.operators.values()) > core_cycles:
        print(f"The host takes longer than the core: {_remedy(program, host)}")
