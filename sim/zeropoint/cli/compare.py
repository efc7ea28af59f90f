from pathlib import Path

import click

from zeropoint import api
from zeropoint.cli import options
from zeropoint.cli.display import showing_progress
from zeropoint.cli.output import print_json, say
from zeropoint.cli.reports import mismatch_json


@click.command("compare")
@click.argument("trace", type=options.PATH)
@click.option(
    "--model",
    type=options.PATH,
    required=True,
    metavar="MODEL",
    help="The model or .zpx that was run.",
)
@options.inputs
@options.seed
@options.config
@options.match
@options.as_json
def command(
    trace: Path,
    model: Path,
    inputs: Path | None,
    seed: int,
    config: str | None,
    match: str | None,
    as_json: bool,
) -> int:
    """Compare the four stages in a waveform with golden."""
    program = options.open_program(model, config, match)
    with showing_progress("comparing") as progress:
        verdict = api.compare_trace(trace, program, inputs, seed=seed, say=say, progress=progress)
    counted = f"{verdict.compared:,} of {verdict.expected:,} values compared"
    if as_json:
        mismatch = mismatch_json(verdict.first_mismatch)
        print_json(
            verdict.ok,
            compared=verdict.compared,
            expected=verdict.expected,
            first_mismatch=mismatch,
            hints=verdict.hints,
        )
    elif verdict.ok:
        print(f"PASS: {counted}, and all equal golden")
    else:
        print(f"FAIL: {verdict.first_mismatch}\n{counted}")
    return int(not verdict.ok)
