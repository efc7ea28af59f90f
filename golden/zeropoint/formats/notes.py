"""What an importer has to say about a file, gathered while it reads."""

from dataclasses import dataclass, field

from zeropoint.model.caveat import Caveat
from zeropoint.model.match import Match
from zeropoint.model.operators import Origin
from zeropoint.model.refusal import Refusal


class _WholeFile(Origin):
    def __str__(self) -> str:
        return "the file"


WHOLE_FILE: Origin = _WholeFile(0, "model", "")


@dataclass
class Notes:
    """Warnings, caveats, and the first reason for each refused operator."""

    warnings: list[str] = field(default_factory=list)
    caveats: list[Caveat] = field(default_factory=list)
    reasons: dict[Origin, str] = field(default_factory=dict)
    has_gaps: bool = False  # an operator is missing from the graph

    @property
    def refusals(self) -> tuple[Refusal, ...]:
        entries = sorted(self.reasons.items(), key=lambda entry: entry[0].index)
        return tuple(Refusal(*entry) for entry in entries)

    def flag(self, origin: Origin | None, reason: str, *matches: Match) -> None:
        """The model runs, but is not exact under these matches (by default, under any)."""
        self.caveats.append(Caveat(origin, reason, matches))

    def refuse(self, origin: Origin, reason: str) -> None:
        """Refuse an operator that is in the graph: a .zpx of version 1 may need it there."""
        self.reasons.setdefault(origin, reason)

    def leave_out(self, origin: Origin, reason: str) -> None:
        """Refuse an operator that could not be converted."""
        self.refuse(origin, reason)
        self.has_gaps = True
