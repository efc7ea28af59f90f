import shutil
import tempfile
from dataclasses import asdict
from pathlib import Path

import click

from zeropoint.api.config_file import load_config
from zeropoint.cli import design_options, options
from zeropoint.cli.display import print_table, showing_progress
from zeropoint.cli.output import print_json, say
from zeropoint.errors import ToolError
from zeropoint.errors.folders import check_replaceable, replacing_folder
from zeropoint.synth import ecp5
from zeropoint.synth.designs import Design


@click.command("synth")
@click.option("--target", type=click.Choice(list(ecp5.DEVICES)), required=True, help="The FPGA.")
@design_options.block
@design_options.macs
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    metavar="DIR",
    help="Keep the netlist, logs and reports here.",
)
@click.option(
    "--seed", type=click.IntRange(1, 2**31 - 1), default=1, metavar="N", help="The placer's seed."
)
@options.config
@options.as_json
def command(
    target: str,
    block: str | None,
    macs: int | None,
    output: Path | None,
    seed: int,
    config: str | None,
    as_json: bool,
) -> int:
    """Synthesize, place and route, and report area and clock rate."""
    design = Design(load_config(config or "base"), block, macs)
    if output:
        check_replaceable(output)
    folder, keep = Path(tempfile.mkdtemp(prefix="zeropoint-synth-")), False
    try:
        with showing_progress("synthesis"):
            report = ecp5.route(design, target, seed, folder, say)
        if output:
            with replacing_folder(output) as staged:
                shutil.copytree(folder, staged, dirs_exist_ok=True)
    except ToolError:
        keep = any(folder.glob("*.log"))  # the message names the log
        raise
    finally:
        if not keep:
            shutil.rmtree(folder)

    if as_json:
        print_json(True, **asdict(report))
        return 0
    device = ecp5.DEVICES[target]
    print(
        f"{design.top} ({design.config.name}) on the {target}, speed {ecp5.SPEED_GRADE}, "
        "with its timing wrapper\n"
    )
    rows = [("LUT4s", report.luts, device.luts), ("flip-flops", report.ffs, device.luts)]
    rows += [("DSPs", report.dsps, device.dsps), ("block RAMs", report.brams, device.brams)]
    print_table(("resource", ">used", ">available"), rows)
    print(f"\nRouted clock rate: {report.fmax_mhz} MHz")
    print(f"Critical path: {' -> '.join(report.critical_path)}")
    print(f"Tools: {', '.join(f'{name} {version}' for name, version in report.tools.items())}")
    return 0
