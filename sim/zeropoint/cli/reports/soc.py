"""A SoC, and a run on one."""

import shlex
from pathlib import Path
from typing import Any

import numpy as np

from zeropoint.api.remote import SocRun
from zeropoint.api.soc import Soc
from zeropoint.cli.display import print_table
from zeropoint.cli.output import count
from zeropoint.cli.reports.simulation import mismatch_json
from zeropoint.program.program import Program
from zeropoint.soc.guide import UNTRIED
from zeropoint.synth.targets import Resources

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


def soc_json(soc: Soc, program: Program | None) -> dict[str, Any]:
    system = soc.gateware.system
    return {
        "board": system.board.name,
        "device": system.device and system.device.name,
        "config": system.config.name,
        "cpu": system.cpu,
        "memory": system.memory,
        "clock_mhz": float(system.clock_mhz),
        "files": list(map(str, soc.files)),
        **(run_json(soc.run, program) if soc.run and program else {"cycles": None}),
        "cpu_cycles": soc.run and soc.run.cpu_cycles,
        "milliseconds": soc.run
        and [cycles * 1000 / system.clock_hz for cycles in soc.run.cpu_cycles or soc.run.cycles],
        "bitstream": soc.bitstream and str(soc.bitstream),
        "fmax_mhz": soc.fmax_mhz,
        **(soc.used._asdict() if soc.used else dict.fromkeys(Resources._fields)),
    }


def print_soc(soc: Soc, program: Program | None, folder: Path, serves: bool) -> None:
    system = soc.gateware.system
    print(f"{folder}: {count(len(soc.files), 'file')} of {system.label}\n")
    if soc.used and system.device:
        rows = zip(system.device.family.labels, soc.used, system.device.capacity, strict=True)
        print_table(("resource", ">used", ">available"), list(rows))
        print(f"\nRouted clock rate: {soc.fmax_mhz} MHz; the board runs it at {system.clock_mhz}\n")
    if soc.run and program:
        print_run(soc.run, program, system.clock_hz)
    elif not serves:
        if system.device:
            print(f"{UNTRIED} To try it, after cd {shlex.quote(str(folder))}\n")
        for what, commands in soc.steps:
            print(what + (":" if commands else "."), *commands, sep="\n    ")
