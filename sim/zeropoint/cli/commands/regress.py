import shlex
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import click

from zeropoint.api import load_program
from zeropoint.api.config_file import load_config
from zeropoint.api.designs import open_design
from zeropoint.cli import options
from zeropoint.cli.display import showing_progress
from zeropoint.cli.main import INTERRUPTED
from zeropoint.cli.output import print_json, say
from zeropoint.cli.reports.dut import DutReport
from zeropoint.cli.reports.regress import Report
from zeropoint.cli.reports.runtime import RuntimeReport
from zeropoint.errors import InputError, SimulationError, ZeropointError
from zeropoint.model.match import Match
from zeropoint.program.zpx import is_program_file
from zeropoint.regress import KINDS, Results, Suite
from zeropoint.regress.cluster import cluster_pool
from zeropoint.regress.counting import count_code
from zeropoint.regress.dut.suite import count_design
from zeropoint.regress.model_files.plans import FORMATS
from zeropoint.regress.pools import Pool, local_pool
from zeropoint.regress.runner import run_regression
from zeropoint.regress.suite import RUNTIME

_SEEDS_IN_A_TASK = 5  # random ones take so little that sending each alone would show


def _runtime_suite(kinds: Sequence[str], match: str | None) -> Suite:
    if set(kinds) != {RUNTIME}:
        raise InputError("--kind runtime uses no RTL, unlike the other kinds; run it on its own")
    if match and match not in FORMATS:
        raise InputError(
            f"--match {match} has no runtime to draw files for; use {', '.join(FORMATS)}"
        )
    return Suite(matches=tuple(FORMATS), kinds=(RUNTIME,))


def _suite(
    models: Sequence[Path],
    config: str | None,
    match: str | None,
    kinds: Sequence[str],
    inferences: int | None,
) -> Suite:
    if models and kinds:
        raise InputError("--kind picks among the random cases, which MODEL replaces; leave one out")
    if not models:
        options.refuse_edits()
    if inferences and not models:
        raise InputError("--inferences counts those of your own models; give a MODEL")
    suite = Suite(kinds=tuple(kind for kind in KINDS if kind in kinds or not kinds))
    suite = _runtime_suite(kinds, match) if RUNTIME in kinds else suite
    suite = replace(suite, matches=(Match(match),)) if match else suite
    suite = replace(suite, configs=(load_config(config),)) if config else suite
    if not models:
        suite.kind(0)  # which refuses a config that can run none of the cases
        return suite
    if not config and (compiled := next(filter(is_program_file, models), None)):
        suite = replace(suite, configs=(load_program(compiled).config,))
    programs = {
        own: tuple(options.open_program(model, own, match, warns=not index) for model in models)
        for index, own in enumerate(suite.configs)
    }
    matches = tuple(m for m in Match if any(p.match == m for p in programs[suite.configs[0]]))
    return replace(suite, programs=programs, matches=matches, inferences=inferences or len(models))


def _case_flags(
    models: Sequence[Path], kinds: Sequence[str], **named: Path | str | int | None
) -> list[str]:
    """The arguments that, with a seed, decide a case."""
    paths = [f"./{model}" if str(model).startswith("-") else str(model) for model in models]
    pairs = [*(("kind", kind) for kind in kinds), *named.items()]
    edits = options.edits()
    pairs += [("until", name) for name in edits.until]
    pairs += [("shape", ",".join(map(str, shape))) for shape in edits.shapes]
    words = [word for name, value in pairs if value for word in (f"--{name}", str(value))]
    return paths + words + ["--integer-io"] * edits.integer_io


def _measure_speed(suite: Suite, seeds: range, pool: Pool, batch: int, as_json: bool) -> int:
    """An untimed run comes first, so that neither of the timed ones builds or imports anything."""
    seconds, outcomes = [], []
    with local_pool(suite, 1, say) as alone:
        for label, runs_on in (("warming up", pool), ("one job", alone), ("all jobs", pool)):
            results, began = Results(suite), time.perf_counter()
            with showing_progress(label) as progress:
                run_regression(results, seeds, runs_on, batch, 0, progress)
            seconds.append(time.perf_counter() - began)
            if failures := results.failures:
                raise SimulationError(f"seed {failures[0].seed} fails; run it without --speed")
            outcomes.append(results.bins)
    if outcomes[1] != outcomes[2]:
        raise SimulationError("the same seeds hit other bins with one job than with several")
    _, one, several = seconds
    if as_json:
        print_json(True, speed={"one_job": one, "all_jobs": several, "ratio": one / several})
    else:
        print(f"{len(seeds):,} seeds take {one:.1f} s with one job and {several:.1f} s with all.")
        print(f"That is {one / several:.2f} times as fast.")
    return 0


@options.command("regress")
@click.argument("models", nargs=-1, type=options.PATH, metavar="[MODEL]...")
@click.option(
    "--dut", type=options.PATH, metavar="FILE.toml", help="Test your own RTL, described there."
)
@click.option(
    "--seeds",
    type=click.IntRange(1, 10**9),
    default=100,
    metavar="N",
    help="How many cases (default 100).",
)
@click.option(
    "--seed",
    "first",
    type=click.IntRange(0),
    default=0,
    metavar="FIRST",
    help="The first case's seed.",
)
@click.option(
    "--kind",
    "kinds",
    type=click.Choice([*KINDS, RUNTIME]),
    multiple=True,
    help="Only these kinds of case. runtime holds golden and check against the real runtimes.",
)
@click.option(
    "--inferences",
    type=click.IntRange(1, 10**6),
    metavar="N",
    help="Of the MODELs in each seed, without a reset. By default one of each.",
)
@click.option("--config", metavar="NAME|FILE.toml", help="By default each named config in turn.")
@click.option(
    "--match",
    type=click.Choice([match.value for match in Match]),
    help="By default every rule in turn; for a MODEL, that of its format.",
)
@click.option(
    "--jobs", type=click.IntRange(1, 1024), metavar="J", help="Processes on this machine."
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
@click.option("--junit", type=options.OUTPUT_FILE, metavar="FILE", help="Also write JUnit XML.")
@click.option(
    "--failures",
    type=options.PATH,
    default="regress-failures",
    metavar="DIR",
    help="Where to keep shrunk cases (default regress-failures).",
)
@click.option(
    "--coverage",
    type=options.OUTPUT_FILE,
    metavar="FILE.html",
    help="Write bins, lines and toggles as a page.",
)
@click.option(
    "--coverage-seeds",
    type=click.IntRange(0),
    default=300,
    metavar="N",
    help="In how many seeds --coverage counts lines and toggles, which is slow (default 300).",
)
@click.option("--speed", is_flag=True, help="Time --jobs or --scheduler against one job.")
@options.model_edits
@options.as_json
def command(
    models: tuple[Path, ...],
    dut: Path | None,
    seeds: int,
    first: int,
    kinds: tuple[str, ...],
    inferences: int | None,
    config: str | None,
    match: str | None,
    jobs: int | None,
    scheduler: str | None,
    junit: Path | None,
    failures: Path,
    coverage: Path | None,
    coverage_seeds: int,
    speed: bool,
    as_json: bool,
) -> int:
    """Run seeded random cases on the RTL, each MODEL under random conditions, or a --dut."""
    if jobs and scheduler is not None:
        raise InputError("--jobs is for this machine, and --scheduler for a cluster; give only one")
    if speed and (junit or coverage or not (jobs or scheduler)):
        raise InputError("--speed only measures; give it --jobs or --scheduler, and no output file")
    if coverage and RUNTIME in kinds:
        raise InputError(
            "--coverage is of the RTL, which --kind runtime does not run; leave one out"
        )
    if failures.exists() and not failures.is_dir():
        raise InputError(f"{failures}: is a file; give --failures a folder")

    suite: Suite
    if dut:
        others: dict[str, object] = {
            "MODEL": models,
            "--kind": kinds,
            "--inferences": inferences,
            "--config": config,
            "--scheduler": scheduler,
        }
        if given := [name for name, value in others.items() if value]:
            raise InputError(f"{given[0]} does not apply to the design of --dut; leave one out")
        suite = open_design(dut, match, options.edits(), say)
        coverage_seeds *= suite.counts_code
    else:
        suite = _suite(models, config, match, kinds, inferences)
    chosen = range(first, first + seeds)
    flags = _case_flags(models, kinds, dut=dut, inferences=inferences, config=config, match=match)

    def command_for(seeds: range) -> str:
        numbers = ["--seeds", str(len(seeds)), "--seed", str(seeds.start)]
        return shlex.join(["zeropoint", "regress", *flags, *numbers])

    opening: AbstractContextManager[Pool] = (
        local_pool(suite, min(jobs or 1, seeds), say)
        if scheduler is None
        else cluster_pool(suite, scheduler, say)
    )
    batch = 1 if models or dut or seeds < 100 or not (scheduler or jobs) else _SEEDS_IN_A_TASK
    if speed:
        with opening as pool:
            return _measure_speed(suite, chosen, pool, batch, as_json)

    results = Results(suite)
    reporting = DutReport if dut else RuntimeReport if suite.of_runtimes else Report
    report = reporting(results, chosen, command_for, failures, junit, coverage)
    try:
        with opening as pool, showing_progress("regression") as progress:
            counted = coverage_seeds if coverage else 0
            count = count_design if dut else count_code
            run_regression(results, chosen, pool, batch, counted, progress, count)
    except KeyboardInterrupt:
        report.give(as_json, "interrupted")
        return INTERRUPTED
    except ZeropointError as error:
        if not results.verdicts:
            raise
        report.give(as_json, str(error))
        say(f"error: {error}")
        return error.exit_status
    report.give(as_json)
    return int(bool(results.failures))
