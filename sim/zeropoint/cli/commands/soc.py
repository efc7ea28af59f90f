import socket
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import click

from zeropoint import api
from zeropoint.api.array_files import check_output_name, write_outputs
from zeropoint.api.config_file import load_config
from zeropoint.api.soc import Soc
from zeropoint.cli import design_options, options
from zeropoint.cli.display import showing_progress
from zeropoint.cli.output import print_json, say
from zeropoint.cli.reports.soc import print_soc, soc_json
from zeropoint.errors import InputError
from zeropoint.soc import server
from zeropoint.soc.boards import ARTY, BOARDS, CPUS, MEMORIES, SIM, choose_system
from zeropoint.soc.simulator import SimulatedSoc


def _start(soc: Soc, listener: socket.socket, resources: ExitStack) -> tuple[SimulatedSoc, str]:
    link = resources.enter_context(closing(SimulatedSoc(soc.gateware, say)))
    return link, server.listen(listener)


@options.command("soc")
@click.option("--board", type=click.Choice(list(BOARDS)), required=True, help="sim is Verilator.")
@click.option(
    "-o",
    "folder",
    type=options.OUTPUT_FOLDER,
    required=True,
    metavar="DIR",
    help="A new or empty folder.",
)
@design_options.model
@options.inputs
@options.outputs
@click.option("--device", metavar="NAME", help="The board's FPGA; by default its largest.")
@click.option(
    "--cpu", type=click.Choice(CPUS), default=CPUS[0], help='With none, use "zeropoint run".'
)
@click.option(
    "--memory",
    type=click.Choice(MEMORIES),
    help="The core's way to memory: the main bus (sim's default), or a DRAM port (a board's).",
)
@click.option(
    "--clock",
    "clock_mhz",
    type=int,
    metavar="MHZ",
    help=f"The SoC's clock (default {SIM.clock_mhz}, and {ARTY.clock_mhz} on the arty).",
)
@click.option("--build", is_flag=True, help="For the ulx3s, go on to a bitstream.")
@click.option(
    "--serve",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help='Keep the simulation going for "zeropoint run", on loopback. 0 is any free port.',
)
@design_options.baud
@options.seed
@options.reset_state
@options.config
@options.match
@options.keep_channels
@options.model_edits
@options.as_json
def command(
    board: str,
    folder: Path,
    model: Path | None,
    output: Path | None,
    serve: int | None,
    config: str | None,
    match: str | None,
    as_json: bool,
    **choices: Any,
) -> int:
    """Write a LiteX SoC with firmware for a model; simulate it, or build its bitstream."""
    for flag, is_given in (("--output", output), ("--serve", serve is not None)):
        if is_given and board != SIM.name:
            raise InputError(f'{flag} is for --board sim; for a board, see "zeropoint run"')
    if output and not model:
        raise InputError("an output is a model's; add --model, or leave --output out")
    place = [choices[name] for name in ("device", "cpu", "memory", "baud", "clock_mhz")]
    system = choose_system(board, load_config(config or "base"), *place)
    program = options.optional_program(model, config, match, system.bandwidth)
    if output and program:
        check_output_name(output, tensors := program.model.graph.outputs)

    with ExitStack() as resources:
        listener = None if serve is None else resources.enter_context(server.reserving(serve))
        with showing_progress("inferences" if board == SIM.name else "building") as progress:
            soc = api.build_soc(
                folder,
                board=board,
                program=program,
                config=config,
                say=say,
                progress=progress,
                **choices,
            )
        if output and soc.run:
            write_outputs(output, tensors, soc.run.outputs)
        ok = soc.run is None or soc.run.ok
        link, address = _start(soc, listener, resources) if listener and ok else (None, None)
        if as_json:
            print_json(ok, **soc_json(soc, program), port=address)
        else:
            print_soc(soc, program, folder, bool(link))
        if listener and link:
            sys.stdout.flush()
            say(f"serving the simulated SoC on {address}, until it is interrupted")
            server.serve(listener, link)
    return int(not ok)
