from pathlib import Path

import click

from zeropoint import api
from zeropoint.api.config_file import load_config
from zeropoint.cli import design_options, options
from zeropoint.cli.display import showing_progress
from zeropoint.cli.output import print_json, say
from zeropoint.cli.reports.synth import print_report
from zeropoint.errors import InputError, SimulationError
from zeropoint.files.folders import write_folder
from zeropoint.program.program import Program
from zeropoint.synth.designs import Design
from zeropoint.synth.flow import run_flow
from zeropoint.synth.targets import SHORT_NAMES, TARGETS


def _count_cycles(program: Program) -> int:
    simulation = api.simulate(program, say=say)
    if not simulation.ok:
        raise SimulationError(
            f'{program.model.name}: the RTL differs from golden; run "zeropoint sim"'
        )
    return simulation.cycles[0]


@options.command("synth")
@click.option(
    "--target", type=click.Choice([*TARGETS, *SHORT_NAMES]), required=True, help="The FPGA."
)
@design_options.block
@design_options.macs
@design_options.model
@click.option(
    "-o",
    "--output",
    type=options.OUTPUT_FOLDER,
    metavar="DIR",
    help="Keep the netlist, logs and reports here.",
)
@click.option(
    "--seed", type=click.IntRange(1, 2**31 - 1), default=1, metavar="N", help="The placer's seed."
)
@options.config
@options.match
@options.model_edits
@options.as_json
def command(
    target: str,
    block: str | None,
    macs: int | None,
    model: Path | None,
    output: Path | None,
    seed: int,
    config: str | None,
    match: str | None,
    as_json: bool,
) -> int:
    """Synthesize, place and route, and report area and clock rate."""
    if model and block:
        raise InputError("a whole model runs only on the core; leave out --block or --model")
    program = options.optional_program(model, config, match)
    design = Design(program.config if program else load_config(config or "base"), block, macs)
    cycles = _count_cycles(program) if program else None
    fpga = TARGETS[SHORT_NAMES.get(target, target)]
    with showing_progress("synthesis"):
        report = run_flow(design, fpga, seed, say)
    if output:
        write_folder(output, "synth", {path.name: path.read_bytes() for path in report.files})
    milliseconds = cycles / report.fmax_mhz / 1000 if cycles and report.fmax_mhz else None

    if as_json:
        print_json(
            True,
            target=target,
            **report.used._asdict(),
            fmax_mhz=report.fmax_mhz,
            critical_path=report.critical_path,
            cycles=cycles,
            milliseconds=milliseconds,
            tools=report.tools,
        )
        return 0
    print_report(design, fpga, report)
    if cycles:
        time = f", or {milliseconds:.3g} ms at that rate" if milliseconds else ""
        print(f"One inference: {cycles:,} cycles{time}")
    return 0
