"""What an importer found that keeps a model from being exact, though it runs."""

from dataclasses import dataclass

from zeropoint.model.match import Match
from zeropoint.model.operators import Origin


@dataclass(frozen=True)
class Caveat:
    """A fact of the file by which a runtime's result can differ, or by which it has none."""

    origin: Origin | None  # None for the file as a whole
    reason: str
    matches: tuple[Match, ...] = ()  # those that it concerns; none stands for all

    def concerns(self, match: Match) -> bool:
        return not self.matches or match in self.matches

    def __str__(self) -> str:
        return f"{self.origin or 'the file'}: {self.reason}"
