from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from zeropoint import api
from zeropoint.api.models import PathLike
from zeropoint.cli import options
from zeropoint.cli.display import showing_progress
from zeropoint.cli.output import print_json, say
from zeropoint.cli.reports.compare import print_verdict, verdict_json
from zeropoint.errors import quoted
from zeropoint.formats.load import load_model
from zeropoint.program.zpx import is_program_file
from zeropoint.trace.readers.source import Radix

_Command = Callable[..., int]
_STREAM_ONLY = ("data", "valid", "ready", "reset", "lanes")


def _signal(name: str, meaning: str) -> Callable[[_Command], _Command]:
    return click.option(f"--{name}", metavar="SIGNAL", help=meaning)


def _flag(name: str, meaning: str) -> Callable[[_Command], _Command]:
    return click.option(f"--{name}", metavar="[STAGE=]SIGNAL", multiple=True, help=meaning)


def _check_flags(model: Path | None, expected: Path | None, given: dict[str, Any]) -> None:
    if given["stage"]:
        if not model:
            raise click.UsageError("--stage needs --model")
        needs = dict.fromkeys(("expected", "data", "scope"), "does not go with --stage")
    else:
        if not model and not expected:
            raise click.UsageError(
                "give --model for a trace of the core, or --expected for one stream"
            )
        needs = {"layer": "needs --stage"}
        needs |= dict.fromkeys(() if expected else _STREAM_ONLY, "needs --expected, or --stage")
        of_model = ("input", "config", "match", "keep-channels", "bandwidth")
        needs |= dict.fromkeys(() if model else of_model, "needs --model")
        if expected:
            needs["scope"] = "picks a core; with --expected, put the path in --data"
    for flag, why in needs.items():
        if given[flag] not in (None, ()):
            raise click.UsageError(f"--{flag} {why}")


def _by_stage(flag: str, values: Sequence[str], stages: Iterable[str] = ()) -> dict[str, str]:
    """From `STAGE=SIGNAL`. A signal alone is that of each of `stages` that has no other."""
    signals, shared = {}, {}
    for value in values:
        stage, equals, signal = (part.strip() for part in value.partition("="))
        if not equals and stages:
            shared = dict.fromkeys(stages, stage)
        elif not signal:
            raise click.UsageError(f"--{flag} {quoted(value)} is not STAGE=SIGNAL, as in acc=sum")
        elif stage.lower() in signals:
            raise click.UsageError(f"--{flag} names {quoted(stage)} twice; give each stage once")
        else:
            signals[stage.lower()] = signal
    return shared | signals


def _compare_stages(
    trace: Path, model: Path, inputs: PathLike | None, match: str | None, flags: dict[str, Any]
) -> api.TraceVerdict:
    """A model is not compiled, as the design is not our core."""
    stages = _by_stage("stage", flags["stage"])
    own = {name: value for name, value in flags.items() if name not in ("stage", "data")}
    own |= {name: _by_stage(name, flags[name], stages) for name in ("valid", "ready")}
    own |= {"layer": flags["layer"] or 0, "match": match, "stages": stages}
    if is_program_file(model):
        program = options.open_program(model, None, match)
        return api.compare_stages(trace, program, inputs, say=say, **own)
    return api.compare_stages(trace, load_model(model, options.edits()), inputs, say=say, **own)


def _compare(
    trace: Path,
    program: api.Program | None,
    inputs: PathLike | None,
    expected: Path | None,
    scope: str | None,
    flags: dict[str, Any],
) -> api.TraceVerdict:
    if expected:
        return api.compare_stream(trace, expected, program=program, inputs=inputs, say=say, **flags)
    assert program
    own = {name: value for name, value in flags.items() if name not in _STREAM_ONLY}
    with showing_progress("comparing") as progress:
        return api.compare_trace(
            trace, program, inputs, scope=scope, say=say, progress=progress, **own
        )


@options.command("compare")
@click.argument("trace", type=options.PATH)
@click.option("--model", type=options.PATH, metavar="MODEL", help="The model or .zpx that was run.")
@options.inputs
@click.option(
    "--expected", type=options.PATH, metavar="Y.npy", help="Compare one stream with this tensor."
)
@click.option("--layer", type=int, metavar="N", help="The layer of --stage, from 0 (the default).")
@click.option(
    "--stage",
    metavar="STAGE=SIGNAL",
    multiple=True,
    help="Your design's signal for acc, requant, relu or pool. Give it once for each.",
)
@_signal("data", "The stream's values: name, name[7:0], or several with commas between.")
@_flag("valid", 'By default the one beside the data. "!name" inverts; "none" leaves it out.')
@_flag("ready", "Likewise.")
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
@click.option(
    "--html", type=options.OUTPUT_FILE, metavar="FILE", help="Write the result as a page."
)
@options.seed
@options.reset_state
@options.config
@options.match
@options.keep_channels
@options.bandwidth
@options.model_edits
@options.as_json
def command(
    trace: Path,
    model: Path | None,
    inputs: PathLike | None,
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
    given = {
        "expected": expected,
        "input": inputs,
        "scope": scope,
        "config": config,
        "match": match,
        "keep-channels": options.planning()["keep_channels"] or None,
        "bandwidth": options.planning()["bandwidth"],
    }
    _check_flags(model, expected, flags | given)
    if model and flags["stage"]:
        verdict = _compare_stages(trace, model, inputs, match, flags)
    else:
        del flags["stage"], flags["layer"]
        flags |= {name: flags[name][-1] if flags[name] else None for name in ("valid", "ready")}
        program = options.optional_program(model, config, match)
        verdict = _compare(trace, program, inputs, expected, scope, flags)
    if as_json:
        print_json(verdict.ok, **verdict_json(verdict))
    else:
        print_verdict(verdict)
    return int(not verdict.ok)
