"""`make mutate`: draw mutants of each design, run its tests on each, and judge the survivors."""

import contextlib
import io
import os
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

import click
import pytest

from mutation.campaign import Campaign
from mutation.equivalence import is_proved_equivalent
from mutation.mutants import Netlist
from zeropoint.errors import ToolError, ZeropointError
from zeropoint.isa.config import BASE, BASE_X2, BASE_X4, SMALL
from zeropoint.synth.designs import Design

HERE = Path(__file__).parent
TESTS = HERE.parent / "hw"


@dataclass(frozen=True)
class Subject:
    design: Design
    tests: str  # for pytest's -k
    count: int
    group: str
    beyond: Design | None = None  # whose logic gets no mutants


WITHOUT_OPTIONS = replace(BASE_X2, paired_products=False, depthwise_taps=1, packed_constants=False)
WITHOUT_FUSION = replace(
    BASE_X4,
    requant_dsps=4,
    overlapped_runs=False,
    side_port=False,
    residual_add=False,
    channel_tables=0,
)

SUBJECTS = {
    **{
        name: Subject(Design(BASE, name), f"test_{name}", 60, "blocks")
        for name in ("mac", "requant", "relu", "pool")
    },
    "pipeline": Subject(Design(BASE, "pipeline", macs=4), "pipeline", 60, "blocks"),
    "core": Subject(Design(SMALL), "small", 300, "core"),
    "options": Subject(Design(BASE_X2), "base-x2", 300, "options", Design(WITHOUT_OPTIONS)),
    "fusion": Subject(Design(BASE_X4), "base-x4", 300, "fusion", Design(WITHOUT_FUSION)),
}
TARGETS = {"blocks": 0.95, "core": 0.9, "options": 0.9, "fusion": 0.9}
EXPLANATIONS = ("survivors.toml", "gaps.toml")
OUTCOMES = ("caught", "proved equivalent", "equivalent by reason", "known gap", "unexplained")


def recorded_keys(name):
    return (HERE / "sample" / f"{name}.txt").read_text().splitlines()


def explanations(file, name):
    return tomllib.loads((HERE / file).read_text()).get(name, {})


def sample(name, seed=None):
    """The netlist and its mutants: a seed's draw, or else the recorded ones as far as they last."""
    subject = SUBJECTS[name]
    beyond = subject.beyond and Netlist(subject.beyond.verilog(), subject.beyond.top)
    netlist = Netlist(subject.design.verilog(), subject.design.top, beyond)
    return netlist, netlist.renewed([] if seed else recorded_keys(name), subject.count, seed or 1)


def catchers(name, verilog, mutants, jobs):
    """The test that catches each of `mutants`, which are by number, or None."""

    def progress(number, catcher):
        verdict = f"caught by {catcher}" if catcher else "survived"
        click.echo(f"{name} {mutants[number].key}: {verdict}", err=True)

    subject = SUBJECTS[name]
    campaign = Campaign(subject.design, verilog, list(mutants), jobs, progress)
    options = ["-m", "", "-k", subject.tests, "--tb=line", "--assert=plain", "--capture=no"]
    with contextlib.redirect_stdout(io.StringIO()):
        status = pytest.main([str(TESTS), *options, "-p", "no:cacheprovider"], plugins=[campaign])
    if campaign.broken or len(campaign.catchers) < len(mutants):
        why = campaign.broken or f"pytest stopped ({status.name})"
        raise ToolError(f'{name}: {why}; see that "pytest tests/hw" passes, and run this again')
    return campaign.catchers


def judge(name, seed, only, new_only, records, proves, jobs):
    """Each mutant's outcome."""
    netlist, mutants = sample(name, seed)
    recorded = recorded_keys(name)
    chosen = {
        number: mutant
        for number, mutant in enumerate(mutants, 1)
        if (not only or any(text in mutant.key for text in only))
        and not (new_only and mutant.key in recorded)
    }
    caught = catchers(name, netlist.verilog_with(mutants), chosen, jobs) if chosen else {}
    reasons, gaps = (explanations(file, name) for file in EXPLANATIONS)
    for number, mutant in chosen.items():
        if detail := caught[number]:
            outcome = "caught"
        elif mutant.changes_nothing:
            outcome, detail = "proved equivalent", "The bit is that constant already."
        elif detail := reasons.get(mutant.key):
            outcome = "equivalent by reason"
        elif detail := gaps.get(mutant.key):
            outcome = "known gap"
        elif proves and is_proved_equivalent(SUBJECTS[name].design, netlist.path, mutant):
            outcome, detail = "proved equivalent", mutant.source
        else:
            outcome, detail = "unexplained", mutant.source
        if outcome != "caught":
            click.echo(f"{name} {mutant.key}\n    {outcome}: {detail[:400]}")
        yield outcome
    if records:
        (HERE / "sample" / f"{name}.txt").write_text("".join(f"{own.key}\n" for own in mutants))


def report(name, outcomes):
    """Print one row, and return the share that is caught of those not proved equivalent."""
    counts = [outcomes.count(outcome) for outcome in OUTCOMES]
    caught, total = counts[0], len(outcomes)
    parts = ", ".join(f"{n} {outcome}" for n, outcome in zip(counts, OUTCOMES, strict=True))
    share = caught / max(total - outcomes.count("proved equivalent"), 1)
    click.echo(
        f"{name}: {total} mutants: {parts}; {caught / total:.1%} of all are caught, "
        f"{share:.1%} without those proved equivalent"
    )
    return share


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(SUBJECTS)))
@click.option("--seed", type=click.IntRange(1, 2**31 - 1), help="Draws a fresh sample.")
@click.option("--only", multiple=True, help="A part of a mutant's key; may be repeated.")
@click.option("--new", "new_only", is_flag=True, help="Only the mutants that are not recorded.")
@click.option("--record", "records", is_flag=True, help="Keep this sample for later runs.")
@click.option("--prove/--no-prove", "proves", default=True, help="Whether ABC sees the survivors.")
@click.option("--jobs", default=os.cpu_count(), type=click.IntRange(1), help="Mutants at once.")
def main(names, seed, only, new_only, records, proves, jobs):
    """Fails if a survivor is unexplained, or a whole group misses its target."""
    try:
        results = {
            name: outcomes
            for name in names or SUBJECTS
            if (outcomes := list(judge(name, seed, only, new_only, records, proves, jobs)))
        }
    except ZeropointError as error:
        raise click.ClickException(str(error)) from None
    if only and not results:
        raise click.BadParameter("no mutant's key has this in it", param_hint="--only")
    passed = not any("unexplained" in outcomes for outcomes in results.values())
    for name, outcomes in results.items():
        report(name, outcomes)
    for group, target in TARGETS.items():
        members = [name for name, subject in SUBJECTS.items() if subject.group == group]
        if not only and not new_only and all(name in results for name in members):
            outcomes = [outcome for name in members for outcome in results[name]]
            passed &= report(f"{group} (target {target:.0%})", outcomes) >= target
    raise SystemExit(not passed)


if __name__ == "__main__":
    main(prog_name="make mutate")
