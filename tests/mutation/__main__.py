"""`make mutate`: draw mutants of each design, run its tests on each, and judge the survivors."""

import contextlib
import io
import os
import tomllib
from dataclasses import dataclass
from pathlib import Path

import click
import pytest

from mutation.campaign import Campaign
from mutation.equivalence import is_proved_equivalent
from mutation.mutants import draw
from zeropoint.errors import ToolError, ZeropointError
from zeropoint.isa.config import BASE, SMALL
from zeropoint.synth.designs import Design

SEED = 1  # survivors.toml describes this seed's mutants
TESTS = Path(__file__).parents[1] / "hw"


@dataclass(frozen=True)
class Subject:
    design: Design
    tests: str  # for pytest's -k
    count: int
    group: str


SUBJECTS = {
    **{
        name: Subject(Design(BASE, name), f"test_{name}", 60, "blocks")
        for name in ("mac", "requant", "relu", "pool")
    },
    "pipeline": Subject(Design(BASE, "pipeline", macs=4), "pipeline", 60, "blocks"),
    "core": Subject(Design(SMALL), "small or test_commands", 300, "core"),
}
TARGETS = {"blocks": 0.95, "core": 0.85}
OUTCOMES = ("caught", "proved equivalent", "equivalent by reason", "unexplained")


def catchers(name, drawn, numbers, jobs):
    def progress(number, catcher):
        click.echo(
            f"{name} {number}: {f'caught by {catcher}' if catcher else 'survived'}", err=True
        )

    subject = SUBJECTS[name]
    campaign = Campaign(subject.design, drawn.verilog, numbers, jobs, progress)
    options = ["-m", "", "-k", subject.tests, "--tb=line", "--assert=plain", "--capture=no"]
    with contextlib.redirect_stdout(io.StringIO()):
        status = pytest.main([str(TESTS), *options, "-p", "no:cacheprovider"], plugins=[campaign])
    if campaign.broken or len(campaign.catchers) < len(numbers):
        why = campaign.broken or f"pytest stopped ({status.name})"
        raise ToolError(f'{name}: {why}; see that "pytest tests/hw" passes, and run this again')
    return campaign.catchers


def judge(name, seed, only, proves, jobs):
    """Each mutant's outcome."""
    subject = SUBJECTS[name]
    drawn = draw(subject.design, subject.count, seed)
    mutants = [mutant for mutant in drawn.mutants if not only or mutant.number in only]
    caught = catchers(name, drawn, [mutant.number for mutant in mutants], jobs)
    reasons = tomllib.loads(Path(__file__).with_name("survivors.toml").read_text()).get(name, {})
    for mutant in mutants:
        label = f"{mutant.number} {mutant.place}"
        if detail := caught[mutant.number]:
            outcome = "caught"
        elif seed == SEED and (detail := reasons.get(label)):
            outcome = "equivalent by reason"
        elif proves and is_proved_equivalent(subject.design, drawn.netlist, mutant):
            outcome, detail = "proved equivalent", mutant.source
        else:
            outcome, detail = "unexplained", mutant.source
        if outcome != "caught":
            click.echo(f"{name} {label}\n    {outcome}: {detail[:400]}")
        yield outcome


def report(name, outcomes):
    """Print one row, and return the share that is caught of all the mutants."""
    counts = [outcomes.count(outcome) for outcome in OUTCOMES]
    caught, total = counts[0], len(outcomes)
    parts = ", ".join(f"{n} {outcome}" for n, outcome in zip(counts, OUTCOMES, strict=True))
    click.echo(
        f"{name}: {total} mutants: {parts}; {caught / total:.1%} of all are caught, "
        f"{caught / max(caught + counts[-1], 1):.1%} without the equivalent ones"
    )
    return caught / total


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(SUBJECTS)))
@click.option("--seed", default=SEED, type=click.IntRange(1, 2**31 - 1), help="Draws the mutants.")
@click.option("--only", multiple=True, type=int, help="A mutant's number; may be repeated.")
@click.option("--prove/--no-prove", "proves", default=True, help="Whether ABC sees the survivors.")
@click.option("--jobs", default=os.cpu_count(), type=click.IntRange(1), help="Mutants at once.")
def main(names, seed, only, proves, jobs):
    """Fails if a survivor is unexplained, or a whole group misses its target."""
    try:
        results = {name: list(judge(name, seed, only, proves, jobs)) for name in names or SUBJECTS}
    except ZeropointError as error:
        raise click.ClickException(str(error)) from None
    if not all(results.values()):
        raise click.BadParameter("no mutant has such a number", param_hint="--only")
    passed = not any("unexplained" in outcomes for outcomes in results.values())
    for name, outcomes in results.items():
        report(name, outcomes)
    for group, target in TARGETS.items():
        members = [name for name, subject in SUBJECTS.items() if subject.group == group]
        if not only and all(name in results for name in members):
            outcomes = [outcome for name in members for outcome in results[name]]
            passed &= report(f"{group} (target {target:.0%})", outcomes) >= target
    raise SystemExit(not passed)


if __name__ == "__main__":
    main(prog_name="make mutate")
