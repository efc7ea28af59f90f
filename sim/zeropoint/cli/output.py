"""Results go to standard output; notes and progress go to standard error."""

import json
import sys
from collections.abc import Sequence
from typing import Any

SCHEMA = 1
_LISTED_WARNINGS = 5


def print_json(ok: bool, **fields: Any) -> None:
    print(json.dumps({"schema": SCHEMA, "ok": ok, **fields}))


def say(message: str) -> None:
    print(f"zeropoint: {message}", file=sys.stderr, flush=True)


def warn(warnings: Sequence[str]) -> None:
    for warning in warnings[:_LISTED_WARNINGS]:
        say(f"warning: {warning}")
    if len(warnings) > _LISTED_WARNINGS:
        say(f'{len(warnings) - _LISTED_WARNINGS} more warnings; "zeropoint check" lists them all')


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
