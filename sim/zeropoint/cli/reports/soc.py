"""What `soc` and `run` share: a flag, and how a run is shown."""

from typing import Any

import click
import numpy as np

from zeropoint.api.remote import SocRun
from zeropoint.cli.display import print_table
from zeropoint.cli.output import count
from zeropoint.cli.reports.simulation import mismatch_json
from zeropoint.program.program import Program
from zeropoint.soc.boards import BAUD

baud = click.option(
    "--baud", type=int, default=BAUD, metavar="N", help=f"Of the serial port (default {BAUD})."
)

_ROWS = 10
_VALUES = 12


def run_json(run: SocRun, program: Program) -> dict[str, Any]:
    return {
        "config": program.config.name,
        "match": program.match,
        "cycles": run.cycles,
        "host_ops": program.model.graph.host_op_types,
        "exact": not program.inexact,
        "warnings": program.all_warnings,
        "first_mismatch": mismatch_json(run.first_mismatch),
    }


def _values(values: np.ndarray[Any, Any]) -> str:
    first = " ".join(
        f"{value:.4g}" if values.dtype.kind == "f" else str(value) for value in values[:_VALUES]
    )
    return first + " ..." * (len(values) > _VALUES)


def print_run(run: SocRun, program: Program, clock_hz: int) -> None:
    counts = {">core cycles": run.cycles} | (
        {">CPU cycles": run.cpu_cycles} if run.cpu_cycles else {}
    )
    first_output = run.outputs[0].reshape(len(run.cycles), -1)
    rows = [
        (number, *cycles, f"{cycles[-1] / clock_hz * 1000:.3f}", _values(first_output[number]))
        for number, cycles in enumerate(zip(*counts.values(), strict=True))
    ]
    titles = ">inference", *counts, f">ms at {clock_hz / 1e6:g} MHz", "first output"
    print_table(titles, rows[:_ROWS])
    print(f"and {len(rows) - _ROWS:,} more\n" if len(rows) > _ROWS else "")
    if host_ops := program.model.graph.host_op_types:
        print(f"{'On the CPU' if run.cpu_cycles else 'In Python'}: {', '.join(host_ops)}")
    if run.ok:
        print(f"PASS: the outputs of {count(len(rows), 'inference')} equal golden")
    else:
        print(f"FAIL: first mismatch at {run.first_mismatch}")
