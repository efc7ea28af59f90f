"""Results go to standard output; notes and progress go to standard error."""

import io
import json
import os
import sys
from collections.abc import Sequence
from typing import Any

from zeropoint.errors import ToolError

SCHEMA = 1
_LISTED_WARNINGS = 5


class _StandardOutput(io.FileIO):
    """A failed write is reported once. What follows goes nowhere, so the report cannot fail."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
            if isinstance(error, BrokenPipeError):  # the reader, such as `head`, has seen enough
                return len(content)
            raise ToolError(
                f"standard output: cannot be written ({error.strerror}); send it to another place"
            ) from None


def open_standard_output() -> io.TextIOWrapper:
    raw = _StandardOutput(sys.stdout.fileno(), "w", closefd=False)
    return io.TextIOWrapper(
        io.BufferedWriter(raw), sys.stdout.encoding, "backslashreplace", line_buffering=True
    )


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
