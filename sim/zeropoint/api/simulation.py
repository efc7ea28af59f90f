"""Simulating a program, and comparing a trace."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from zeropoint.api.inputs import Inputs, Say, prepare_inputs
from zeropoint.api.models import PathLike, quiet
from zeropoint.compiler.program import Program
from zeropoint.errors import InputError
from zeropoint.errors.files import replacing
from zeropoint.sim import simulate as engine
from zeropoint.sim.against_runtime import ask_runtime, compare_with_runtime
from zeropoint.sim.builds import TRACE_FLAGS
from zeropoint.sim.device import HARNESSES, Timing, open_device
from zeropoint.sim.simulate import Simulation
from zeropoint.trace.check import TraceVerdict, check_trace
from zeropoint.trace.probe import read_probe

Progress = Callable[[int, int], None]  # inferences done, and their total


def simulate(
    program: Program,
    inputs: Inputs = None,
    *,
    harness: str = "native",
    stalls: float = 0.0,
    latency: int = 32,
    seed: int = 0,
    trace: PathLike | None = None,
    against_runtime: bool = False,
    say: Say = quiet,
    progress: Progress = quiet,
) -> Simulation:
    """Run the emitted Verilog on Verilator, and compare every stage of every layer with golden."""
    if harness not in HARNESSES:
        raise InputError(f"there is no harness {harness!r}; use {' or '.join(HARNESSES)}")
    if trace is not None and Path(trace).suffix[1:].lower() not in TRACE_FLAGS:
        raise InputError(
            f"{trace}: the name does not say which format to write; end it in .vcd or .fst"
        )
    timing = Timing(latency, stalls)
    batch = prepare_inputs(inputs, program.model.graph.inputs, program.match, seed, say)
    answers = ask_runtime(program, batch) if against_runtime else None
    with ExitStack() as resources:
        waveform = resources.enter_context(replacing(Path(trace))) if trace else None
        with open_device(program.config, harness, seed, waveform, say) as device:
            result = engine.simulate(
                program, batch, device, timing, lambda done: progress(done, len(batch))
            )
    if answers is None:
        return result
    verdict = compare_with_runtime(program, batch, answers, result.inferences)
    return replace(
        result, runtime=verdict, first_mismatch=result.first_mismatch or verdict.first_mismatch
    )


def compare_trace(
    trace: PathLike,
    program: Program,
    inputs: Inputs = None,
    *,
    seed: int = 0,
    say: Say = quiet,
    progress: Progress = quiet,
) -> TraceVerdict:
    """Compare the probe ports in a VCD or FST waveform with golden."""
    graph = program.model.graph
    batch = prepare_inputs(inputs, graph.inputs, program.match, seed, say)
    beats = read_probe(Path(trace), program.schedule.lanes)
    return check_trace(
        beats,
        graph,
        program.schedule,
        batch,
        program.match,
        lambda done: progress(done, len(batch)),
    )
