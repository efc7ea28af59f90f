from pathlib import Path

import click

from zeropoint import api
from zeropoint.api.array_files import check_output_name, write_outputs
from zeropoint.api.models import PathLike
from zeropoint.api.remote import prepare_batch
from zeropoint.cli import design_options, options
from zeropoint.cli.display import showing_progress
from zeropoint.cli.output import print_json, say
from zeropoint.cli.reports.soc import print_run, run_json


@options.command("run")
@options.model
@click.option(
    "--port",
    required=True,
    metavar="DEVICE|tcp://HOST:PORT",
    help="A board's serial port, or LiteX's server.",
)
@options.inputs
@options.outputs
@design_options.baud
@options.seed
@options.reset_state
@options.config
@options.match
@options.keep_channels
@options.bandwidth
@options.model_edits
@options.as_json
def command(
    model: Path,
    port: str,
    inputs: PathLike | None,
    output: Path | None,
    baud: int,
    seed: int,
    reset_state: bool,
    config: str | None,
    match: str | None,
    as_json: bool,
) -> int:
    """Run MODEL (or a .zpx) on a SoC over its bridge, and compare the outputs with golden."""
    program = options.open_program(model, config, match)
    graph = program.model.graph
    if output:
        check_output_name(output, graph.outputs)
    batch = prepare_batch(program, inputs, seed, say)  # a bad one should show before the slow load
    with api.RemoteCore(port, baud=baud) as core:
        with showing_progress("loading, in bytes") as progress:
            core.load(program, progress=progress)
        with showing_progress("inferences") as progress:
            run = core.run_batch(batch, reset_state, progress)
    if output:
        write_outputs(output, graph.outputs, run.outputs)
    if as_json:
        print_json(run.ok, **run_json(run, program))
    else:
        print_run(run, program, core.clock_hz)
    return int(not run.ok)
