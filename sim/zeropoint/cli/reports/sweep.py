"""The tables of `bench --sweep`."""

from dataclasses import asdict
from typing import Any

from zeropoint.bench.sweep import LEAST_CHANNELS, Case, groups
from zeropoint.cli.display import print_table

_LISTED = 10  # of the ordinary layers, and of the others


def print_sweep(cases: list[Case], title: str) -> None:
    print(
        f"{title}, over the limit of the busiest resource. An ordinary layer has no groups, "
        f"and {LEAST_CHANNELS} channels or more.\n"
    )
    header = "layers", ">count", ">geometric mean", ">worst", ">estimate's error"
    rows = (
        (
            own.name,
            own.count,
            f"{own.geometric_mean:.2f}",
            f"{own.worst:.2f}",
            f"{own.estimate_error:.1%}",
        )
        for own in groups(cases)
    )
    print_table(header, rows)
    for name, is_ordinary in (("ordinary layers", True), ("others", False)):
        if worst := [case for case in cases if case.is_ordinary == is_ordinary][:_LISTED]:
            print(f"\nThe worst {name}:\n")
            print_table((">#", "kind", "shape", ">cycles", ">limit", ">times"), map(_row, worst))
    for case in (own for own in cases if own.mismatch):
        print(
            f"\nFAIL: {case.number} ({case.kind}, {case.shape}): first mismatch at {case.mismatch}"
        )


def _row(case: Case) -> tuple[object, ...]:
    limit = f"{case.limit_cycles:,} {case.limit}"
    return case.number, case.kind, case.shape, case.cycles, limit, f"{case.ratio:.2f}"


def sweep_json(cases: list[Case], seed: int) -> dict[str, Any]:
    return {
        "seed": seed,
        "groups": list(map(asdict, groups(cases))),
        "cases": [asdict(case) | {"ratio": case.ratio} for case in cases],
    }
