from pathlib import Path

import click

from zeropoint import api
from zeropoint.api.array_files import check_output_name, write_outputs
from zeropoint.api.config_file import load_config
from zeropoint.api.models import PathLike
from zeropoint.cli import options
from zeropoint.cli.display import showing_progress
from zeropoint.cli.output import say, warn
from zeropoint.cli.reports.parts import Run, report, run_file
from zeropoint.cli.reports.simulation import print_simulation, print_verdict, simulation_json
from zeropoint.formats.load import load_file
from zeropoint.model.model import Model
from zeropoint.program.program import Program
from zeropoint.program.zpx import is_program_file
from zeropoint.sim.device import HARNESSES


@options.command("sim")
@options.model
@options.inputs
@options.outputs
@click.option(
    "--harness",
    type=click.Choice(HARNESSES),
    default="native",
    help="native (the default) is the fast one.",
)
@click.option(
    "--stalls",
    type=float,
    default=0.0,
    metavar="P",
    help="Each AXI channel's chance to stall in a cycle.",
)
@options.latency
@options.seed
@click.option(
    "--trace",
    type=options.OUTPUT_FILE,
    metavar="FILE.vcd|.fst",
    help="Write a waveform of the core's ports.",
)
@options.against_runtime
@options.reset_state
@options.config
@options.match
@options.keep_channels
@options.bandwidth
@options.model_edits
@options.as_json
def command(
    model: Path,
    inputs: PathLike | None,
    output: Path | None,
    harness: str,
    stalls: float,
    latency: int,
    seed: int,
    trace: Path | None,
    against_runtime: bool,
    reset_state: bool,
    config: str | None,
    match: str | None,
    as_json: bool,
) -> int:
    """Run MODEL (or a .zpx) on the RTL, and compare every stage with golden."""

    def run(program: Program) -> Run:
        tensors = program.model.graph.outputs
        if output:
            check_output_name(output, tensors)
        with showing_progress("simulating, in estimated cycles") as progress:
            result = api.simulate(
                program,
                inputs,
                harness=harness,
                stalls=stalls,
                latency=latency,
                bandwidth=options.planning()["bandwidth"],
                seed=seed,
                trace=trace,
                against_runtime=against_runtime,
                reset_state=reset_state,
                say=say,
                cycle_progress=progress,
            )
        if output:
            write_outputs(output, tensors, result.outputs)

        def show() -> None:
            print_simulation(result, program, harness)
            print_verdict(result)

        return Run(simulation_json(result, program, harness), result.first_mismatch, show)

    wanted = load_config(config or "base")
    if is_program_file(model):
        return report(run(options.open_program(model, config, match, sets_memory=True)), as_json)

    def compile_and_run(loaded: Model) -> Run:
        program = api.compile_model(loaded, config=wanted, match=match, **options.planning())
        warn(program.all_warnings)
        return run(program)

    single = {"--input": inputs, "--output": output, "--trace": trace}
    return run_file(load_file(model, options.edits()), compile_and_run, single, as_json)
