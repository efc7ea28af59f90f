"""zeropoint's public Python API. Beside it only `golden` and `hw.blocks` are public."""

from typing import TYPE_CHECKING

import lazy_loader

from zeropoint.errors import InputError, SimulationError, ToolError, ZeropointError

if TYPE_CHECKING:
    from zeropoint.api.accuracy.evaluation import Evaluation, evaluate
    from zeropoint.api.export import export_verilog
    from zeropoint.api.golden_runs import GoldenLayer, GoldenRun, run_golden
    from zeropoint.api.layers import make_layer
    from zeropoint.api.lowering import lower_model
    from zeropoint.api.models import compile_model, load_model, load_program, save_program
    from zeropoint.api.pictures import Picture
    from zeropoint.api.quantizing import Quantized, quantize_model
    from zeropoint.api.remote import RemoteCore, SocRun
    from zeropoint.api.requantizer import requantizer_constants
    from zeropoint.api.runner import cocotb_runner
    from zeropoint.api.simulation import simulate
    from zeropoint.api.soc import Soc, add_to_litex, build_soc
    from zeropoint.api.traces import compare_stages, compare_stream, compare_trace
    from zeropoint.api.uniform_add import simulate_uniform_quantized_add
    from zeropoint.api.vectors import export_vectors
    from zeropoint.golden.operators import Stages
    from zeropoint.model.model import Model
    from zeropoint.program.program import Program
    from zeropoint.sim.simulate import Simulation
    from zeropoint.trace.comparator import Mismatch
    from zeropoint.trace.verdict import TraceVerdict

__all__ = [
    "Evaluation",
    "GoldenLayer",
    "GoldenRun",
    "InputError",
    "Mismatch",
    "Model",
    "Picture",
    "Program",
    "Quantized",
    "RemoteCore",
    "Simulation",
    "SimulationError",
    "Soc",
    "SocRun",
    "Stages",
    "ToolError",
    "TraceVerdict",
    "ZeropointError",
    "add_to_litex",
    "build_soc",
    "cocotb_runner",
    "compare_stages",
    "compare_stream",
    "compare_trace",
    "compile_model",
    "evaluate",
    "export_vectors",
    "export_verilog",
    "load_model",
    "load_program",
    "lower_model",
    "make_layer",
    "quantize_model",
    "requantizer_constants",
    "run_golden",
    "save_program",
    "simulate",
    "simulate_uniform_quantized_add",
]

# Importing everything takes longer than compiling a model, so each name waits until it is used.
_MODULES = {
    "accuracy.evaluation": ["Evaluation", "evaluate"],
    "quantizing": ["Quantized", "quantize_model"],
    "export": ["export_verilog"],
    "pictures": ["Picture"],
    "layers": ["make_layer"],
    "requantizer": ["requantizer_constants"],
    "remote": ["RemoteCore", "SocRun"],
    "soc": ["Soc", "add_to_litex", "build_soc"],
    "runner": ["cocotb_runner"],
    "vectors": ["export_vectors"],
    "lowering": ["lower_model"],
    "uniform_add": ["simulate_uniform_quantized_add"],
    "golden_runs": ["GoldenLayer", "GoldenRun", "Stages", "run_golden"],
    "models": ["Model", "Program", "compile_model", "load_model", "load_program", "save_program"],
    "simulation": ["Simulation", "simulate"],
    "self_checks": ["Mismatch"],
    "traces": ["TraceVerdict", "compare_stages", "compare_stream", "compare_trace"],
}
__getattr__ = lazy_loader.attach(__name__, submod_attrs=_MODULES)[0]


def __dir__() -> list[str]:
    return __all__
