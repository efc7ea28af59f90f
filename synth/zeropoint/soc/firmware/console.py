"""Running firmware on the simulated SoC, and reading what it prints."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from zeropoint.compiler.host.cycles import estimate_host
from zeropoint.errors import InputError, SimulationError, printable
from zeropoint.model.tensor import Array, Tensor
from zeropoint.program.program import Program
from zeropoint.soc.simulator import SimulatedSoc

_SLICE = 5000  # cycles between two looks at the console
_HOST_MARGIN = 1000  # times the estimate: for a slow memory, and inputs that are all ties
_INFERENCE = re.compile(r"inference \d+: (\d+) cycles in the core, (\d+) for the CPU")


@dataclass(frozen=True)
class Printed:
    text: str
    inferences: list[list[Array]]
    cycles: list[int]
    cpu_cycles: list[int]


def _tensor(line: str, tensor: Tensor) -> Array:
    numbers = [int(word, 0) for word in line.partition(":")[2].split()]
    stored = np.array(numbers, np.uint32 if tensor.is_float else tensor.dtype)
    return stored.view(tensor.dtype).reshape(tensor.shape)


def _parse(text: str, program: Program) -> Printed:
    lines, outputs = text.splitlines(), program.model.graph.outputs
    printed = Printed(text, [], [], [])
    for number, line in enumerate(lines, 1):
        if found := _INFERENCE.fullmatch(line):
            printed.cycles.append(int(found[1]))
            printed.cpu_cycles.append(int(found[2]))
            printed.inferences.append(list(map(_tensor, lines[number:][: len(outputs)], outputs)))
    if lines[-1].startswith("ERROR: "):
        cause = printable(lines[-1].removeprefix("ERROR: "), 200)
        where = f"{program.model.name}: inference {len(printed.cycles)} of the firmware stopped"
        if cause.startswith("a host operator"):
            raise InputError(f"{where}: {cause}; give another input")
        raise SimulationError(f"{where}: {cause}")
    return printed


def run_firmware(
    soc: SimulatedSoc, origin: int, image: bytes, program: Program, advance: Callable[[int], None]
) -> Printed:
    """`advance` hears how many inferences are finished."""
    soc.write(origin, image)
    host = estimate_host(program)
    assert host, "it has firmware"
    patience = program.cycle_limit() + _HOST_MARGIN * host.cycles
    lines, line, silent, finished = list[str](), "", 0, 0
    while not (lines and lines[-1].startswith(("PASS", "FAIL", "ERROR"))):
        new = soc.run_cpu(_SLICE).decode("latin-1")
        silent = 0 if new else silent + _SLICE
        if silent > patience:
            raise SimulationError(
                f"{program.model.name}: the firmware printed nothing for {silent:,} cycles"
            )
        *whole, line = (line + new).split("\r\n")
        lines += whole
        finished += sum(each.startswith("inference") for each in whole)
        advance(finished)
    return _parse("\n".join(lines) + "\n", program)
