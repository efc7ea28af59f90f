"""Where a program can differ from the runtime that it matches."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Inexact:
    """An operator that can differ from the chosen runtime. `layer` is None on the host."""

    layer: int | None
    reason: str
