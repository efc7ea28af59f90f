from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from zeropoint import api
from zeropoint.cli import options
from zeropoint.cli.display import showing_progress
from zeropoint.cli.output import print_json, say
from zeropoint.cli.reports import mismatch_json, print_rows
from zeropoint.errors.files import check_writable
from zeropoint.trace import wording
from zeropoint.trace.readers.source import Radix

_Command = Callable[..., int]
_STREAM_ONLY = ("data", "valid", "ready", "reset", "lanes")


def _signal(name: str, meaning: str) -> Callable[[_Command], _Command]:
    return click.option(f"--{name}", metavar="SIGNAL", help=meaning)


def _check_flags(model: Path | None, expected: Path | None, given: dict[str, Any]) -> None:
    if not model and not expected:
        raise click.UsageError("give --model for a trace of the core, or --expected for one stream")
    needs = dict.fromkeys(() if expected else _STREAM_ONLY, "needs --expected")
    needs |= dict.fromkeys(() if model else ("input", "config", "match"), "needs --model")
    needs |= {"scope": "picks a core; with --expected, put the path in --data"} if expected else {}
    for flag, why in needs.items():
        if given[flag] is not None:
            raise click.UsageError(f"--{flag} {why}")


def _print(verdict: api.TraceVerdict) -> None:
    rows = [("note", note) for note in verdict.notes]
    if mismatch := verdict.first_mismatch:
        print(f"FAIL: {mismatch.cause}")
        print_rows([*wording.facts(mismatch).items(), *wording.findings(verdict), *rows])
        print(wording.counted(verdict))
    else:
        print(f"PASS: {wording.counted(verdict)}, and all equal golden")
        print_rows(rows)


@click.command("compare")
@click.argument("trace", type=options.PATH)
@click.option("--model", type=options.PATH, metavar="MODEL", help="The model or .zpx that was run.")
@options.inputs
@click.option(
    "--expected", type=options.PATH, metavar="Y.npy", help="Compare one stream with this tensor."
)
@_signal("data", "The stream's values: name, name[7:0], or several with commas between.")
@_signal("valid", 'By default the one beside the data. "!name" inverts; "none" leaves it out.')
@_signal("ready", "Likewise.")
@_signal("clock", "Likewise. Without one, each sample is a cycle.")
@_signal("reset", "Likewise. No cycle in reset is a beat.")
@click.option("--scope", metavar="PATH", help="Which core, if the trace has several.")
@click.option(
    "--radix",
    type=click.Choice([radix.value for radix in Radix]),
    help="Of the numbers in a text file that does not say.",
)
@click.option(
    "--lanes", type=click.IntRange(1, 4096), metavar="N", help="Values in a word, lowest first."
)
@click.option("--align", is_flag=True, help="The capture may start and end inside a tensor.")
@click.option("--html", type=options.PATH, metavar="FILE", help="Write the result as a page.")
@options.seed
@options.reset_state
@options.config
@options.match
@options.model_edits
@options.as_json
def command(
    trace: Path,
    model: Path | None,
    inputs: Path | None,
    expected: Path | None,
    scope: str | None,
    config: str | None,
    match: str | None,
    as_json: bool,
    **flags: Any,
) -> int:
    """Find the first wrong value in a waveform or a capture, and its likely cause.

    TRACE is VCD, FST, a Vivado ILA or SignalTap CSV, a memory dump, or plain CSV or text.
    """
    given = {"input": inputs, "scope": scope, "config": config, "match": match}
    _check_flags(model, expected, flags | given)
    if flags["html"]:
        check_writable(flags["html"], [model, options.config_path(config)])
    program = options.open_program(model, config, match) if model else None
    with showing_progress("comparing") as progress:
        if expected:
            verdict = api.compare_stream(
                trace, expected, program=program, inputs=inputs, say=say, **flags
            )
        else:
            assert program
            shared = {name: value for name, value in flags.items() if name not in _STREAM_ONLY}
            verdict = api.compare_trace(
                trace, program, inputs, scope=scope, say=say, progress=progress, **shared
            )
    if as_json:
        print_json(
            verdict.ok,
            compared=verdict.compared,
            expected=verdict.expected,
            written=verdict.written,
            first_mismatch=mismatch_json(verdict.first_mismatch),
            hints=verdict.hints,
            pattern=verdict.pattern,
            notes=verdict.notes,
        )
    else:
        _print(verdict)
    return int(not verdict.ok)
