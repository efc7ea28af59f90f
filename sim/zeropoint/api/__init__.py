"""zeropoint's public Python API. With `zeropoint.hw.blocks`, it is all that is public."""

import importlib
from typing import TYPE_CHECKING, Any

from zeropoint.api.models import (
    GoldenLayer,
    GoldenRun,
    compile_model,
    load_model,
    load_program,
    run_golden,
    save_program,
)
from zeropoint.compiler.program import Program
from zeropoint.errors import InputError, SimulationError, ToolError, ZeropointError
from zeropoint.golden.operators import Stages
from zeropoint.model.load import Model
from zeropoint.trace.comparator import Mismatch

if TYPE_CHECKING:
    from zeropoint.api.export import export_verilog
    from zeropoint.api.simulation import compare_trace, simulate
    from zeropoint.sim.simulate import Simulation
    from zeropoint.trace.check import TraceVerdict

__all__ = [
    "GoldenLayer",
    "GoldenRun",
    "InputError",
    "Mismatch",
    "Model",
    "Program",
    "Simulation",
    "SimulationError",
    "Stages",
    "ToolError",
    "TraceVerdict",
    "ZeropointError",
    "compare_trace",
    "compile_model",
    "export_verilog",
    "load_model",
    "load_program",
    "run_golden",
    "save_program",
    "simulate",
]

# Importing the simulator and the RTL takes longer than compiling a model, so these wait until used.
_LATE = {
    "Simulation": "zeropoint.sim.simulate",
    "TraceVerdict": "zeropoint.trace.check",
    "compare_trace": "zeropoint.api.simulation",
    "export_verilog": "zeropoint.api.export",
    "simulate": "zeropoint.api.simulation",
}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LATE[name]), name)
