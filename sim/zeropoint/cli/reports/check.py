"""What `check` says of a model."""

from collections import Counter
from pathlib import Path
from typing import Any

from zeropoint.api.check import Checked
from zeropoint.cli.display import print_table
from zeropoint.cli.output import count
from zeropoint.cli.reports import host as host_report
from zeropoint.cli.reports.edges import edges_json, print_edges
from zeropoint.cli.reports.simulation import short_name
from zeropoint.compiler.estimate import Estimate, estimate
from zeropoint.compiler.host.cycles import estimate_host
from zeropoint.formats.load import until_flags
from zeropoint.golden.rules import scope_of
from zeropoint.model.warnings import said_once
from zeropoint.program.program import Program


def _memory(program: Program) -> dict[str, int]:
    external = {region.name.lower(): size for region, size in program.region_sizes.items()}
    return external | {"on_chip": program.on_chip_bytes}


def _macs(program: Program) -> tuple[int, int]:
    """In the core, and on the host."""
    graph = program.model.graph
    return sum(op.macs for op in graph.core_operators), sum(op.macs for op in graph.host_operators)


def _state_bytes(program: Program) -> int:
    return sum(state.before.nbytes for state in program.model.graph.states)


def _layers(program: Program, estimated: Estimate) -> list[dict[str, Any]]:
    layers = zip(program.model.graph.layers, estimated.layer_cycles, strict=True)
    return [
        {"name": layer.name, "macs": layer.operator.macs, "estimated_cycles": cycles}
        for layer, cycles in layers
    ]


def _print_layers(program: Program, estimated: Estimate) -> None:
    rows = [
        (number, short_name(layer.name), layer.operator.origin.type, layer.operator.macs, cycles)
        for number, (layer, cycles) in enumerate(
            zip(program.model.graph.layers, estimated.layer_cycles, strict=True)
        )
    ]
    if rows:
        print_table((">#", "layer", "op", ">MACs", ">estimated cycles"), rows)
        print()


def check_json(model: Path, checked: Checked) -> dict[str, Any]:
    programs = checked.programs
    fields = {
        "unsupported": [
            {
                "name": entry.origin.name,
                "op": entry.origin.type,
                "reason": entry.reason,
                "index": entry.origin.index,
            }
            for entry in checked.unsupported
        ],
        "warnings": checked.warnings,
    }
    if not programs:
        error = f"{model}: {count(len(checked.unsupported), 'operator')} cannot run"
        return fields | {"host_ops": [], "exact": False, "until": checked.until, "error": error}
    scopes = [scope_of(program.model, program.match) for program in programs]
    memories, estimates = list(map(_memory, programs)), list(map(estimate, programs))
    cycles, hosts = (
        sum(own.cycles for own in estimates),
        list(filter(None, map(estimate_host, programs))),
    )
    host_cycles = sum(host.cycles for host in hosts) if len(hosts) == len(programs) else None
    return fields | {
        "host_ops": [op for each in programs for op in each.model.graph.host_op_types],
        "exact": not any(program.inexact for program in programs),
        "inexact": [vars(entry) for program in programs for entry in program.inexact],
        "platform": scopes[0].platform,
        "excluded_inputs": [inputs for scope in scopes for inputs in scope.excluded_inputs],
        "macs": sum(map(sum, map(_macs, programs))),
        "host_macs": sum(_macs(program)[1] for program in programs),
        "estimated_cycles": cycles,
        "estimated_host_cycles": host_cycles,
        "estimated_milliseconds": host_cycles and host_report.milliseconds(cycles + host_cycles),
        "host_steps": [step for host in hosts for step in host_report.steps_json(host)],
        "estimated_bus_bytes": sum(own.bus_bytes for own in estimates),
        "layers": [
            layer for pair in zip(programs, estimates, strict=True) for layer in _layers(*pair)
        ],
        "inputs": [edge for each in programs for edge in edges_json(each.model.graph.inputs)],
        "outputs": [edge for each in programs for edge in edges_json(each.model.graph.outputs)],
        "state_bytes": sum(map(_state_bytes, programs)),
        "config": programs[0].config.name,
        "match": programs[0].match,
        "memory": {region: max(each[region] for each in memories) for region in memories[0]},
    }


def print_checked(model: Path, checked: Checked) -> None:
    for program in checked.programs:
        _print_program(program)
    if checked.unsupported:
        print(
            f"{model}: {count(len(checked.unsupported), 'operator')} cannot run; "
            "docs/operators.md lists what can\n"
        )
        rows = [
            (e.origin.index, e.origin.type, e.origin.name, e.reason) for e in checked.unsupported
        ]
        print_table((">#", "op", "name", "reason"), rows)
    if checked.until:
        print(f"\nThe part before runs: add {until_flags(checked.until)}")
    for warning in checked.warnings:
        print(f"Warning: {warning}")


def _print_program(program: Program) -> None:
    graph, memory = program.model.graph, _memory(program)
    layers, (core_macs, host_macs) = graph.layers, _macs(program)
    _print_layers(program, estimated := estimate(program))
    if host := estimate_host(program):
        host_report.print_steps(host)
    print(
        f"{program.model.name} runs on {program.config.name}: {count(len(layers), 'layer')}, "
        f"{core_macs + host_macs:,} MACs, an estimated {estimated.cycles:,} cycles"
    )
    hosted = [op + f" ({n} times)" * (n > 1) for op, n in Counter(graph.host_op_types).items()]
    share = f", with {host_macs / (core_macs + host_macs):.1%} of the MACs" if host_macs else ""
    print(f"On the host: {', '.join(hosted) or 'nothing'}{share}")
    host_report.print_total(program, host, estimated.cycles)
    print_edges(graph)
    if graph.states:
        print(f"State that lasts between inferences: {_state_bytes(program):,} bytes")
    on_chip = memory.pop("on_chip")
    print(
        "External memory, in bytes: "
        f"{', '.join(f'{name} {size:,}' for name, size in memory.items())}"
    )
    rate = program.options.bandwidth or program.config.bus_bytes
    print(f"On the bus: an estimated {estimated.bus_bytes:,} bytes, at {rate:g} a cycle")
    print(f"Tensors kept on chip: {on_chip:,} of {program.config.activation_bytes:,} bytes")
    for reason in dict.fromkeys(entry.reason for entry in program.inexact):
        print(f"Not exact: {reason}")
    scope = scope_of(program.model, program.match)
    if not program.inexact:
        inputs = "input that it has a result for" if scope.excluded_inputs else "possible input"
        print(f"Exact: every requantizer, add and table equals {program.match} for every {inputs}")
    for excluded in said_once(scope.excluded_inputs):
        print(f"Not for every input: {excluded}")
    if scope.platform:
        print(f"This holds for {scope.platform}")
