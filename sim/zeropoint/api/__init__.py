"""zeropoint's public Python API. With `zeropoint.hw.blocks`, it is all that is public."""

from zeropoint.api.calls import (
    GoldenLayer,
    GoldenRun,
    compare_trace,
    compile_model,
    load_model,
    load_program,
    run_golden,
    save_program,
    simulate,
)
from zeropoint.api.export import export_verilog
from zeropoint.compiler.program import Program
from zeropoint.errors import InputError, SimulationError, ToolError, ZeropointError
from zeropoint.golden.operators import Stages
from zeropoint.model.load import Model
from zeropoint.sim.simulate import Simulation
from zeropoint.trace.check import TraceVerdict
from zeropoint.trace.comparator import Mismatch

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
