"""From the file that describes a design to its simulator and its unit."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from zeropoint.errors import SimulationError, printable, quoted
from zeropoint.files import guard
from zeropoint.progress import Say
from zeropoint.regress.dut.case import draw_beats, random_case
from zeropoint.regress.dut.description import Description
from zeropoint.regress.dut.script import Pauses
from zeropoint.regress.dut.simulator import VERILATOR, Simulator
from zeropoint.regress.dut.units.unit import OpenModel, Setup, Unit
from zeropoint.regress.dut.wiring import wire
from zeropoint.sim.builds import COUNTING_FLAGS
from zeropoint.toolchain.hdl import flat_top, runners, verilated, vhdl
from zeropoint.toolchain.hdl.ports import Module
from zeropoint.toolchain.hdl.sources import Sources, is_vhdl


@dataclass(frozen=True)
class Dut:
    description: Description
    unit: Unit
    simulator: Simulator

    @property
    def notes(self) -> list[str]:
        """All that the stimulus leaves out, which a verdict must be read with."""
        limits = [
            f"{key} = {json.dumps(own)}" for key, own in self.description.table.stimulus.items()
        ]
        stated = [printable(f"[stimulus] limits it to {', '.join(limits)}", 1000)] * bool(limits)
        return [*stated, *self.unit.notes(), *self.unit.wiring.notes()]

    def counting(self, say: Say) -> Simulator:
        """A build that counts lines and toggles."""
        sources = self.simulator.sources
        with verilated.verilate(sources, say, COUNTING_FLAGS) as own:
            return replace(self.simulator, build=own.build(f"{sources.top} for coverage", say))


def open_dut(description: Description, match: str | None, open_model: OpenModel, say: Say) -> Dut:
    """All that can be wrong with the file shows here, and before the build where it can."""
    table, sources, name = description.table, description.sources, description.simulator
    folder = Path(sources.name).parent
    unit = description.unit(Setup(table, description.stimulus, folder, match, open_model, say))
    if unit.files and not sources.is_vhdl:
        sources = replace(sources, includes=(*sources.include_folders, str(unit.files)))
    with _compiled(name, sources, say) as (module, built, build):
        _check_parameters(description, module)
        sides = (description.input, unit.inputs), (description.output, unit.outputs)
        unit.connect(wire(table, sides, module), say)
        draw_beats(unit, np.random.default_rng(0))  # which shows limits that leave no values
        simulator = Simulator(name, built, build(), unit.wiring, unit.timeout, unit.files)
    # A file that it cannot load, or a port out of reach, is bad input. All else is a seed's.
    with suppress(SimulationError):
        simulator.run(random_case(0, simulator, unit).opening(), 0, Pauses(), 0)
    return Dut(description, unit, simulator)


@contextmanager
def _compiled(
    name: str, sources: Sources, say: Say
) -> Iterator[tuple[Module, Sources, Callable[[], Path]]]:
    """The design's ports, the sources that are simulated, and what builds them."""
    from zeropoint.toolchain.hdl import verilog

    if name == VERILATOR:
        with verilated.verilate(sources, say) as own:
            module = verilog.Parsed(sources, verilated.MACROS).module(sources.top)
            yield module, sources, lambda: own.build(sources.top, say)
        return
    runners.require_simulator(name, sources.name)
    files = [sources.path(file) for file in sources.files if is_vhdl(file)]
    if len(files) < len(sources.files):
        parsed = verilog.Parsed(sources, ["__ICARUS__"] * (name == "icarus"))
        files += parsed.files
    for file in files:
        guard.add_input(file)
    module = vhdl.module(sources, sources.top) if sources.is_vhdl else parsed.module(sources.top)
    built = flat_top.with_flat_top(sources, module) if name == "ghdl" else sources
    yield module, built, lambda: runners.build(name, built, files)


def _check_parameters(description: Description, module: Module) -> None:
    table = description.table
    for name in table.parameters:
        if (name.lower() if module.ignores_case else name) not in module.parameters:
            known = printable(", ".join(module.parameters), 300) or "none"
            raise table.error(
                "parameters", f"has {quoted(name)}, and {module.name} has {known}; correct it"
            )
    for name, value in module.parameters.items():
        if value is None:
            raise table.error("parameters", f"lacks {name}, which has no default; give its value")
