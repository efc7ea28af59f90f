from pathlib import Path

import click

from zeropoint.api.models import PathLike, open_model
from zeropoint.api.vectors import export_vectors
from zeropoint.cli import options
from zeropoint.cli.output import print_json, say, warn
from zeropoint.sim.vectors.files import FORMATS


@options.command("vectors")
@options.model
@click.option(
    "-o",
    "--output",
    type=options.OUTPUT_FOLDER,
    required=True,
    metavar="DIR",
    help="A new or empty folder.",
)
@click.option("--layer", type=int, default=0, metavar="N", help="Counted from 0 (the default).")
@options.inputs
@click.option(
    "--format",
    "file_format",
    type=click.Choice(list(FORMATS), case_sensitive=False),
    default="hex",
    help="For $readmemh (the default), Xilinx, Intel or C.",
)
@options.seed
@options.match
@options.model_edits
@options.as_json
def command(
    model: Path,
    output: Path,
    layer: int,
    inputs: PathLike | None,
    file_format: str,
    seed: int,
    match: str | None,
    as_json: bool,
) -> int:
    """Write one layer's input, parameters and four stages as memory files."""
    loaded, rule = open_model(model, match, options.edits())
    warn(loaded.warnings)
    files = export_vectors(
        output, loaded, inputs, layer=layer, format=file_format, match=rule, seed=seed, say=say
    )
    if as_json:
        print_json(True, layer=layer, match=rule, files=list(map(str, files)))
    else:
        print("\n".join(map(str, files)))
    return 0
