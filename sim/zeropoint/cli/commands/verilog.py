from pathlib import Path

import click

from zeropoint import api
from zeropoint.api.models import PathLike
from zeropoint.cli import design_options, options
from zeropoint.cli.output import print_json, say


@options.command("verilog")
@click.option(
    "-o",
    "--output",
    type=options.OUTPUT_FOLDER,
    required=True,
    metavar="DIR",
    help="A new or empty folder.",
)
@design_options.block
@design_options.macs
@click.option(
    "--reset-all",
    is_flag=True,
    help="No initial values: reset every register, and list the RAMs to swap for macros.",
)
@design_options.model
@options.inputs
@options.seed
@options.reset_state
@options.config
@options.match
@options.keep_channels
@options.bandwidth
@options.model_edits
@options.as_json
def command(
    output: Path,
    block: str | None,
    macs: int | None,
    reset_all: bool,
    model: Path | None,
    inputs: PathLike | None,
    seed: int,
    reset_state: bool,
    config: str | None,
    match: str | None,
    as_json: bool,
) -> int:
    """Write Verilog for the core or one block; with --model, also a testbench."""
    program = options.optional_program(model, config, match)
    files = api.export_verilog(
        output,
        config=config,
        block=block,
        macs=macs,
        program=program,
        inputs=inputs,
        seed=seed,
        reset_state=reset_state,
        reset_all=reset_all,
        say=say,
    )
    if as_json:
        print_json(True, top=files[0].stem, files=list(map(str, files)))
    else:
        print("\n".join(map(str, files)))
    return 0
