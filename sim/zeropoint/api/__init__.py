"""zeropoint's public Python API. Beside it only `golden` and `hw.blocks` are public."""

import importlib
from typing import TYPE_CHECKING, Any

from zeropoint.errors import InputError, SimulationError, ToolError, ZeropointError

if TYPE_CHECKING:
    from zeropoint.api.export import export_verilog
    from zeropoint.api.golden_runs import GoldenLayer, GoldenRun, run_golden
    from zeropoint.api.lowering import lower_model
    from zeropoint.api.models import compile_model, load_model, load_program, save_program
    from zeropoint.api.simulation import simulate
    from zeropoint.api.traces import compare_stream, compare_trace
    from zeropoint.api.uniform_add import simulate_uniform_quantized_add
    from zeropoint.golden.operators import Stages
    from zeropoint.model.model import Model
    from zeropoint.program.program import Program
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
    "lower_model",
    "run_golden",
    "save_program",
    "simulate",
    "simulate_uniform_quantized_add",
]

# Importing everything takes longer than compiling a model, so each name waits until it is used.
_MODULES = {
    "api.export": ["export_verilog"],
    "api.lowering": ["lower_model"],
    "api.uniform_add": ["simulate_uniform_quantized_add"],
    "api.golden_runs": ["GoldenLayer", "GoldenRun", "run_golden"],
    "api.models": ["compile_model", "load_model", "load_program", "save_program"],
    "api.simulation": ["simulate"],
    "api.traces": ["compare_stream", "compare_trace"],
    "program.program": ["Program"],
    "golden.operators": ["Stages"],
    "model.model": ["Model"],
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
