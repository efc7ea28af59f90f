"""Simulating a program."""

from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path

from zeropoint.api.inputs import Inputs, prepare_sequence
from zeropoint.api.models import PathLike, options_for
from zeropoint.api.self_checks import failed_check
from zeropoint.compiler.compile import compile_model
from zeropoint.compiler.estimate import estimate_cycles
from zeropoint.errors import InputError, ZeropointError, naming_model
from zeropoint.files.guard import guarded
from zeropoint.files.writing import written_by_tool
from zeropoint.formats.load import parse_model
from zeropoint.program.program import Program
from zeropoint.progress import Progress, Say, quiet
from zeropoint.sim import simulate as engine
from zeropoint.sim.against_runtime import ask_runtime, compare_with_runtime
from zeropoint.sim.builds import TRACE_FLAGS
from zeropoint.sim.device import HARNESSES, Timing, open_device
from zeropoint.sim.protocol import CLOCK_PERIOD_NS
from zeropoint.sim.simulate import Simulation

_COMPILE_AGAIN = (
    "this program is from an earlier zeropoint, whose rule for it may since have been corrected; "
    "compile it again from its model"
)


def timing_for(program: Program, latency: int, stalls: float, bandwidth: float | None) -> Timing:
    asked = options_for(program.config, False, bandwidth).bandwidth
    return Timing(latency, stalls, program.options.bandwidth if bandwidth is None else asked)


@guarded()
def simulate(
    program: Program,
    inputs: Inputs = None,
    *,
    harness: str = "native",
    stalls: float = 0.0,
    latency: int = 32,
    bandwidth: float | None = None,
    seed: int = 0,
    trace: PathLike | None = None,
    against_runtime: bool = False,
    reset_state: bool = False,
    say: Say = quiet,
    progress: Progress = quiet,
    cycle_progress: Progress | None = None,
) -> Simulation:
    """Run the emitted Verilog on Verilator, and compare every stage of every layer with golden.

    The memory gives `bandwidth` bytes a cycle; by default, what the program was planned for.
    """
    if harness not in HARNESSES:
        raise InputError(f"there is no harness {harness!r}; use {' or '.join(HARNESSES)}")
    if trace is not None and Path(trace).suffix[1:].lower() not in TRACE_FLAGS:
        raise InputError(
            f"{trace}: the name does not say which format to write; end it in .vcd or .fst"
        )
    timing = timing_for(program, latency, stalls, bandwidth)
    with naming_model(program.model.name):
        batch = prepare_sequence(inputs, program.model, program.match, seed, say, reset_state)
    answers = ask_runtime(program, batch) if against_runtime else None
    total = cache(lambda: len(batch) * estimate_cycles(program))

    def tick(cycles: int) -> None:
        if cycle_progress:
            cycle_progress(min(cycles, total()), total())

    with ExitStack() as resources, naming_model(program.model.name):
        waveform = resources.enter_context(written_by_tool(Path(trace))) if trace else None
        with open_device(program.config, harness, seed, waveform, say) as device:
            result = engine.simulate(
                program, batch, device, timing, lambda done: progress(done, len(batch)), tick=tick
            )
    if result.first_mismatch and _is_outdated(program):
        result.hints = (_COMPILE_AGAIN, *result.hints)
    result.first_mismatch = result.first_mismatch or failed_check(program.model, result.inferences)
    if trace:
        _group_signals(Path(trace), result, say)
    if answers is None:
        return result
    wrong_layer = result.first_mismatch.layer_index if result.first_mismatch else None
    verdict = compare_with_runtime(program, batch, answers, result.inferences, wrong_layer)
    return replace(
        result, runtime=verdict, first_mismatch=result.first_mismatch or verdict.first_mismatch
    )


def _is_outdated(program: Program) -> bool:
    """Whether it is a stored program whose model now compiles to another image."""
    model = program.model
    if model.graph.stored_subgraphs is None:
        return False
    try:
        again = parse_model(model.source, model.name)
        fresh = compile_model(again, program.config, program.match, program.options)
    except ZeropointError:
        return True
    return fresh.image != program.image


def _group_signals(trace: Path, result: Simulation, say: Say) -> None:
    from zeropoint.trace.gtkwave import write_save_file

    cycle = result.first_mismatch.cycle if result.first_mismatch else None
    marker_ns = None if cycle is None else cycle * CLOCK_PERIOD_NS + CLOCK_PERIOD_NS // 2
    if write_save_file(trace, marker_ns) is None:
        say(f"{trace.with_suffix('.gtkw')} is yours, and was left as it is")
