"""Arguments that choose the hardware that a command works on."""

import click

from zeropoint.cli import options
from zeropoint.soc.boards import BAUD
from zeropoint.synth.designs import BLOCK_NAMES

block = click.option(
    "--block", type=click.Choice(BLOCK_NAMES), help="One block in place of the core."
)
model = click.option(
    "--model", type=options.PATH, metavar="MODEL", help="A model or a .zpx to run on the design."
)
macs = click.option(
    "--macs", type=int, metavar="N", help="The block's multipliers: a power of two from 4."
)
baud = click.option(
    "--baud", type=int, default=BAUD, metavar="N", help=f"Of the serial port (default {BAUD})."
)
