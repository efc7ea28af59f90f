"""zeropoint's public Python API. With `zeropoint.hw.blocks`, it is all that is public."""

import importlib
from typing import TYPE_CHECKING, Any

from zeropoint.errors import InputError, SimulationError, ToolError, ZeropointError

if TYPE_CHECKING:
    from zeropoint.api.export import export_verilog
    from zeropoint.api.models import (
        GoldenLayer,
        GoldenRun,
        compile_model,
        load_model,
        load_program,
        run_golden,
        save_program,
    )
    from zeropoint.api.simulation import simulate
    from zeropoint.api.traces import compare_stream, compare_trace
    from zeropoint.compiler.program import Program
    from zeropoint.golden.operators import Stages
    from zeropoint.model.load import Model
    from zeropoint.sim.simulate import Simulation
    from zeropoint.trace.comparator import Mismatch
    from zeropoint.trace.verdict import TraceVerdict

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
    "compare_stream",
    "compare_trace",
    "compile_model",
    "export_verilog",
    "load_model",
    "load_program",
    "run_golden",
    "save_program",
    "simulate",
]

# Importing everything takes longer than compiling a model, so each name waits until it is used.
_MODULES = {
    "api.export": ["export_verilog"],
    "api.models": [
        *("GoldenLayer", "GoldenRun", "compile_model", "load_model"),
        *("load_program", "run_golden", "save_program"),
    ],
    "api.simulation": ["simulate"],
    "api.traces": ["compare_stream", "compare_trace"],
    "compiler.program": ["Program"],
    "golden.operators": ["Stages"],
    "model.load": ["Model"],
    "sim.simulate": ["Simulation"],
    "trace.verdict": ["TraceVerdict"],
    "trace.comparator": ["Mismatch"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"zeropoint.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
