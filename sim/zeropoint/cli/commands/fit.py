import math
from pathlib import Path

import click

from zeropoint.api.config_file import config_text
from zeropoint.api.models import open_model, options_for
from zeropoint.cli import options
from zeropoint.cli.display import showing_progress
from zeropoint.cli.output import print_json, say, warn
from zeropoint.cli.reports import fit as report
from zeropoint.errors import InputError
from zeropoint.files.writing import write_file
from zeropoint.fitting.goal import Goal, board_of
from zeropoint.fitting.search import search
from zeropoint.fitting.workload import Workload
from zeropoint.isa.config import BASE_X4
from zeropoint.synth.targets import TARGETS


def _positive(_: click.Context, __: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise click.BadParameter(f"{value:g} is not a number above 0")
    return value


def _host_cycles(workload: Workload) -> tuple[int, ...]:
    for program, host in zip(workload.programs, workload.hosts, strict=True):
        if host is None:
            raise InputError(
                f"{program.model.name}: the SoC's C driver cannot run its host operators; "
                '"compile --format c" says why, or leave --with-cpu out'
            )
    return tuple(host.cycles for host in workload.hosts if host)


@options.command("fit")
@click.argument("models", nargs=-1, required=True, type=options.PATH, metavar="MODEL...")
@click.option(
    "--target",
    type=click.Choice([name for name, own in TARGETS.items() if own.family.rams], False),
    required=True,
    help="The FPGA.",
)
@click.option(
    "--milliseconds",
    type=float,
    callback=_positive,
    metavar="T",
    help="Choose the smallest config that runs each model in this time, not the fastest.",
)
@click.option(
    "--with-cpu", is_flag=True, help="Leave room for the SoC, and count the host's time on its CPU."
)
@click.option(
    "--clock",
    type=float,
    callback=_positive,
    metavar="MHZ",
    help="The rate that times are given for. By default 100, or with --with-cpu the SoC's.",
)
@click.option(
    "-o", "--output", type=options.OUTPUT_FILE, metavar="CONFIG.toml", help="Write the choice."
)
@click.option("--chart", type=options.OUTPUT_FILE, metavar="FILE.svg", help="Draw time and area.")
@options.match
@options.keep_channels
@options.bandwidth
@options.model_edits
@options.as_json
def command(
    models: tuple[Path, ...],
    target: str,
    milliseconds: float | None,
    with_cpu: bool,
    clock: float | None,
    output: Path | None,
    chart: Path | None,
    match: str | None,
    as_json: bool,
) -> int:
    """Find the configs that run these models best on an FPGA."""
    if output and output.suffix.lower() != ".toml":
        raise InputError(f"{output}: --config takes only a .toml file; give -o such a name")
    planning = options_for(BASE_X4, **options.planning())  # no bus is wider
    fpga = TARGETS[target]
    workload = Workload([open_model(path, match, options.edits()) for path in models], planning)
    warn([warning for program in workload.programs for warning in program.all_warnings])
    clock = clock or (board_of(fpga).clock_mhz if with_cpu else fpga.goal_mhz)
    hosts = _host_cycles(workload) if with_cpu else (0,) * len(models)
    goal = Goal(fpga, with_cpu, clock, milliseconds, hosts)
    with showing_progress("configs") as progress:
        front = search(workload, goal, progress)
    best, names = goal.best(front), [path.stem for path in models]
    error = None if goal.is_met(best) else report.too_slow(goal, best, names)

    if not error and chart:
        from zeropoint.fitting.chart import chart_svg  # Matplotlib is slow to import

        write_file(chart, chart_svg(goal, front, best, report.title(goal, names)).encode())
    if not error and output:
        write_file(output, config_text(best.config, report.title(goal, names)).encode())
    if as_json:
        failure = {"error": error} if error else {}
        print_json(not error, **failure, **report.fit_json(goal, front, best))
    else:
        report.print_front(goal, front, best, names, planning.bandwidth)
        print(f"Wrote {output}; give it to --config\n" if output and not error else "", end="")
    if error:
        say(f"error: {error}")
    return InputError.exit_status if error else 0
