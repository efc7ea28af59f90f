"""An operator that cannot run, and why."""

from collections.abc import Sequence
from dataclasses import dataclass

from zeropoint.model.operators import Origin


@dataclass(frozen=True)
class Refusal:
    origin: Origin
    reason: str


def describe_refusals(refusals: Sequence[Refusal]) -> str:
    first, *others = refusals
    more = f'; "zeropoint check" lists {len(others)} more that are not' if others else ""
    return (
        f"{first.origin} is not supported: {first.reason}; "
        f"replace it with what docs/operators.md lists{more}"
    )
