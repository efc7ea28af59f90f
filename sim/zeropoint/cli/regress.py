import shlex

import click

from zeropoint.api.config_file import load_config
from zeropoint.cli import options
from zeropoint.cli.display import print_table, showing_progress
from zeropoint.cli.output import print_json, say
from zeropoint.golden.match import Match
from zeropoint.sim.regress import run_regression

_LISTED_FAILURES = 10


@click.command("regress")
@click.option(
    "--seeds",
    type=click.IntRange(1),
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
@options.config
@options.as_json
def command(seeds: int, first: int, config: str | None, as_json: bool) -> int:
    """Run seeded random layers on the RTL, in every rounding rule."""
    hardware = load_config(config or "base")
    with showing_progress("regression") as progress:
        result = run_regression(
            range(first, first + seeds), hardware, say, lambda done: progress(done, seeds)
        )

    def replay(seed: int) -> str:
        return shlex.join(
            [
                "zeropoint",
                "regress",
                "--seeds",
                "1",
                "--seed",
                str(seed),
                *(["--config", config] if config else []),
            ]
        )

    names = sorted({name for name, _ in result.counts}, key=str.lower)
    counts = {name: {match.value: result.counts[name, match] for match in Match} for name in names}
    if as_json:
        print_json(
            not result.failures,
            passed=result.passed,
            failed=len(result.failures),
            failures=[
                {"seed": f.seed, "replay": replay(f.seed), "cause": f.cause}
                for f in result.failures
            ],
            coverage={
                "operators": counts,
                "mostly_unsaturated": result.mostly_unsaturated,
                "compared": result.compared,
            },
        )
    else:
        print_table(
            ("operator", *(f">{match}" for match in Match)),
            [(name, *row.values()) for name, row in counts.items()],
        )
        print(
            f"\nIn {result.mostly_unsaturated:,} of {seeds:,} cases, "
            "under half the codes are saturated."
        )
        print(f"{result.compared:,} values compared on {hardware.name}.")
        for failure in result.failures[:_LISTED_FAILURES]:
            print(f"FAIL seed {failure.seed}: {failure.cause}\n  replay: {replay(failure.seed)}")
        print(f"{result.passed} passed, {len(result.failures)} failed")
    return int(bool(result.failures))
