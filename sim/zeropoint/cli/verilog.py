from pathlib import Path

import click

from zeropoint import api
from zeropoint.cli import design_options, options
from zeropoint.cli.output import print_json


@click.command("verilog")
@click.option(
    "-o", "--output", type=options.PATH, required=True, metavar="DIR", help="A new or empty folder."
)
@design_options.block
@design_options.macs
@options.config
@options.as_json
def command(
    output: Path, block: str | None, macs: int | None, config: str | None, as_json: bool
) -> int:
    """Write Verilog for the core, or for one block."""
    files = api.export_verilog(output, config=config or "base", block=block, macs=macs)
    if as_json:
        print_json(True, top=files[0].stem, files=list(map(str, files)))
    else:
        print("\n".join(map(str, files)))
    return 0
