"""The errors that users see. Each kind has its own exit status."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

__all__ = [
    "ArgumentError",
    "InputError",
    "OperandError",
    "SimulationError",
    "ToolError",
    "ZeropointError",
    "naming_model",
    "printable",
    "quoted",
]


class ZeropointError(Exception):
    """A failure whose message is complete: what, where, why, and the remedy."""

    exit_status: ClassVar[int]


class SimulationError(ZeropointError):
    """The simulated hardware stopped with an error, broke a protocol or did not finish."""

    exit_status = 1


class InputError(ZeropointError):
    """A file or an argument is bad or unsupported."""

    exit_status = 2


class ArgumentError(InputError, ValueError):
    """An argument of one of `zeropoint.golden`'s functions is bad."""


class OperandError(InputError):
    """An operator has no result for this input. `naming_model` adds which model it is of."""


class ToolError(ZeropointError):
    """An external tool is missing or failed."""

    exit_status = 3


@contextmanager
def naming_model(name: str) -> Iterator[None]:
    try:
        yield
    except OperandError as error:
        raise InputError(f"{name}: {error}") from None


def printable(text: str, limit: int = 100) -> str:
    """Text from a user's file as one bounded line that cannot steer a terminal."""
    if len(text) > limit:
        text = text[: limit - 3] + "..."
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def quoted(text: str) -> str:
    return f'"{printable(text)}"'
