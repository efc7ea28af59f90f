from pathlib import Path

import click

from zeropoint import api
from zeropoint.api.lowering import ROUNDINGS
from zeropoint.cli import options
from zeropoint.cli.output import count, print_json, warn
from zeropoint.files.writing import write_file
from zeropoint.formats.load import load_model
from zeropoint.formats.stablehlo.writer.graph import FORMS


@options.command("lower")
@options.model
@click.option("--to", "form", type=click.Choice(list(FORMS)), required=True, help="The form.")
@click.option(
    "-o",
    "--output",
    type=options.OUTPUT_FILE,
    required=True,
    metavar="FILE.mlir",
    help="The file to write.",
)
@click.option(
    "--rounding", type=click.Choice(ROUNDINGS), help="Of each tosa.rescale; double by default."
)
@options.model_edits
@options.as_json
def command(model: Path, form: str, output: Path, rounding: str | None, as_json: bool) -> int:
    """Write MODEL as StableHLO."""
    loaded = load_model(model, options.edits())
    text = api.lower_model(loaded, form, rounding=rounding)
    dropped = [f"{check.origin}: a check is not written" for check in loaded.checks]
    warn(warnings := [*loaded.warnings, *dropped])
    write_file(output, text.encode())
    operators = len(loaded.graph.operators)
    if as_json:
        print_json(True, output=str(output), form=form, operators=operators, warnings=warnings)
    else:
        print(f"{output}: {count(operators, 'operator')} in the {form} form")
    return 0
