"""Running a file whose programs check themselves, or that has several."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from zeropoint.cli.display import print_table
from zeropoint.cli.output import count, print_json, say
from zeropoint.errors import InputError
from zeropoint.formats.imported import Part
from zeropoint.formats.load import ModelFile
from zeropoint.model.model import Model
from zeropoint.trace.comparator import Mismatch

_SUMMED = ("inferences", "sim_seconds", "compared")


@dataclass(frozen=True)
class Run:
    """One program's result: its JSON keys, and what prints it for a reader."""

    fields: Mapping[str, Any]
    first_mismatch: Mismatch | None
    show: Callable[[], None]


@dataclass(frozen=True)
class _Outcome:
    part: Part
    status: str
    detail: str
    run: Run | None = None


def report(run: Run, as_json: bool) -> int:
    if as_json:
        print_json(run.first_mismatch is None, **run.fields)
    else:
        run.show()
    return int(run.first_mismatch is not None)


def _outcome(file: ModelFile, part: Part, run_model: Callable[[Model], Run]) -> _Outcome:
    if part.imported is None:
        return _Outcome(part, "not run", "it has no quantized types")
    try:
        run = run_model(file.model(part.imported))
    except InputError as error:
        return _Outcome(part, "refused", str(error))
    if run.first_mismatch:
        return _Outcome(part, "failed", str(run.first_mismatch), run)
    layers, host_ops = len(run.fields["layers"]), run.fields["host_ops"]
    work = count(layers, "layer") if layers else f"only {count(len(host_ops), 'host operation')}"
    return _Outcome(part, "passed", f"{count(len(part.imported.checks), 'check')}, {work}", run)


def _joined(runs: Sequence[Run]) -> dict[str, Any]:
    """The keys of one run, for all of them."""
    fields: dict[str, Any] = {}
    for key in runs[0].fields if runs else ():
        first, *_ = values = [run.fields[key] for run in runs]
        if isinstance(first, list):
            fields[key] = [entry for value in values for entry in value]
        elif isinstance(first, bool):
            fields[key] = all(values)
        else:
            fields[key] = sum(values) if key in _SUMMED else first
    mismatches = [asdict(run.first_mismatch) for run in runs if run.first_mismatch]
    return fields | {"first_mismatch": mismatches[0] if mismatches else None}


def _print_outcomes(outcomes: Sequence[_Outcome]) -> None:
    rows = [(o.part.origin.index, o.part.origin.name, o.status, o.detail) for o in outcomes]
    print_table((">line", "function", "result", ""), rows)
    counts = Counter(outcome.status for outcome in outcomes)
    verdict = "FAIL" if counts["failed"] else "PASS"
    if not counts["failed"] and (counts["refused"] or not counts["passed"]):
        verdict = "INCOMPLETE"
    print(f"\n{verdict}: {', '.join(f'{n} {status}' for status, n in (+counts).items())}")


def run_file(
    file: ModelFile,
    run_model: Callable[[Model], Run],
    single_flags: Mapping[str, object],
    as_json: bool,
    show_all: bool = False,
) -> int:
    """`single_flags` are those that make sense only for one program. Gives the exit status."""
    if len(file.parts) == 1 and not file.parts[0].has_checks:
        return report(run_model(file.model()), as_json)
    for flag, value in single_flags.items():
        if value and len(file.quantized) > 1:
            raise InputError(
                f"{file.name}: holds {len(file.quantized)} quantized programs, and {flag} is for "
                "one; put that one in a file of its own"
            )
    outcomes = [_outcome(file, part, run_model) for part in file.parts]
    runs = [outcome.run for outcome in outcomes if outcome.run]
    error = next((outcome.detail for outcome in outcomes if outcome.status == "refused"), None)
    error = error or (None if file.quantized else str(file.nothing_to_run()))
    failed = any(run.first_mismatch for run in runs)
    if as_json:
        parts = [
            {
                "line": o.part.origin.index,
                "name": o.part.origin.name,
                "status": o.status,
                "detail": o.detail,
            }
            for o in outcomes
        ]
        refusal = {"error": error} if error else {}
        print_json(not (failed or error), **_joined(runs), parts=parts, **refusal)
    elif runs or len(outcomes) > 1:
        for run in runs if show_all or len(runs) == 1 else ():
            run.show()
            print()
        _print_outcomes(outcomes)
    if error:
        say(f"error: {error}")
    return 1 if failed else InputError.exit_status if error else 0
