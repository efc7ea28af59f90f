"""The verdict on a trace."""

from dataclasses import asdict
from typing import Any

from zeropoint import api
from zeropoint.cli.reports.simulation import mismatch_json, print_rows
from zeropoint.trace import wording


def print_verdict(verdict: api.TraceVerdict) -> None:
    rows = [*wording.stage_states(verdict), *(("note", note) for note in verdict.notes)]
    if verdict.ok:
        print(f"PASS: {wording.counted(verdict)}, and all equal golden")
        print_rows(rows)
        return
    print(f"FAIL: {wording.headline(verdict)}")
    for number, fault in enumerate(wording.faults(verdict)):
        assert fault.first_mismatch
        if number:
            cause = fault.first_mismatch.cause
            print(f"A further fault is in {fault.first_mismatch.stage}, for what it got: {cause}")
        found = [*wording.facts(fault.first_mismatch).items(), *wording.findings(fault)]
        print_rows(found if verdict.stages else found + rows)
    print(wording.counted(verdict))
    print_rows(rows if verdict.stages else [])


def verdict_json(verdict: api.TraceVerdict) -> dict[str, Any]:
    return {
        "compared": verdict.compared,
        "expected": verdict.expected,
        "written": verdict.written,
        "first_mismatch": mismatch_json(verdict.first_mismatch),
        "hints": verdict.hints,
        "pattern": verdict.pattern,
        "notes": verdict.notes,
        "dropped": [
            {"layer_index": own.layer, "constant": own.constant, "unread": own.unread}
            for own in verdict.dropped
            if own.count
        ],
        "stages": [asdict(stage) for stage in verdict.stages],
    }
