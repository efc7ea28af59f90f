import shlex
from pathlib import Path

import click

from zeropoint.api.designs import draft_design
from zeropoint.cli import options
from zeropoint.cli.output import print_json
from zeropoint.regress.dut.keys import UNFILLED
from zeropoint.regress.dut.units import UNITS


@options.command("draft")
@click.argument("sources", nargs=-1, required=True, type=options.PATH, metavar="SOURCE...")
@click.option(
    "--unit",
    type=click.Choice(list(UNITS), case_sensitive=False),
    required=True,
    help="What the design is.",
)
@click.option("--top", metavar="NAME", help="By default the one module that no other uses.")
@click.option(
    "-o",
    "--output",
    type=options.OUTPUT_FILE,
    required=True,
    metavar="FILE.toml",
    help="A new file.",
)
@options.as_json
def command(
    sources: tuple[Path, ...], unit: str, top: str | None, output: Path, as_json: bool
) -> int:
    """Write a design file for regress --dut, from the ports of your Verilog or VHDL."""
    unfilled = draft_design(output, sources, unit, top)
    if as_json:
        print_json(True, file=str(output), unfilled=unfilled)
        return 0
    todo = f'replace "{UNFILLED}" for {", ".join(unfilled)}, ' * bool(unfilled)
    print(f"Wrote {output}. Check its guesses, {todo}and run:")
    print(f"  {shlex.join(['zeropoint', 'regress', '--dut', str(output)])}")
    return 0
