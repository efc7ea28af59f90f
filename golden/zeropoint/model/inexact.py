"""Where a program can differ from the runtime that it matches."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Inexact:
    """An operator, or a whole model, that can differ from the chosen runtime."""

    layer: int | None  # None outside the core's layers
    reason: str
    max_codes: int | None = None  # the bound on the difference from this cause, if there is one


class Deviation(NamedTuple):
    """Where or why a result can differ from the runtime's, and by how many codes at most."""

    cause: str
    max_codes: int | None

    def of(self, subject: object, layer: int | None, match: str) -> Inexact:
        amounts = {None: "", 1: " by one code"}
        amount = amounts.get(self.max_codes, f" by up to {self.max_codes} codes")
        reason = f"{subject}: can differ from {match}{amount}, {self.cause}"
        return Inexact(layer, reason, self.max_codes)
