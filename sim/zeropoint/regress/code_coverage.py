"""Verilator's line and toggle coverage of our Verilog, or of the user's."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from zeropoint.errors import ToolError

# Lines that are not counted, by a pattern for their text.
EXCLUSIONS = {
    r"initial ": "a register's initial value runs in every simulation, so it could never be missed",
}
_POINT = re.compile(
    r"\x01f\x02([^\x01]*)\x01l\x02(\d+)\x01(?:n\x02(\d+))?"
    r".*?page\x02v_(\w+)/([^\x01]*)\x01o\x02([^\x01']*).*' (\d+)$"
)


class Point(NamedTuple):
    """A block, one way through a condition, or one bit's change in one direction."""

    module: str
    file: str
    line: int
    column: str
    name: str
    is_toggle: bool


class Share(NamedTuple):
    hit: int
    total: int

    def __str__(self) -> str:
        # Rounded down, so that a miss never shows as 100%.
        percent = f" ({1000 * self.hit // self.total / 10}%)" if self.total else ""
        return f"{self.hit:,} of {self.total:,}{percent}"


class MissedLine(NamedTuple):
    module: str
    file: str
    line: int
    ways: str
    text: str


@dataclass(frozen=True)
class CodeCoverage:
    """A line is hit only if all of its points are: for an `if`, both ways."""

    label: str
    points: Mapping[Point, bool]
    texts: Mapping[str, Sequence[str]]  # each file's lines
    flags: str | None = None  # with which `verilog` writes it, if it is ours

    @classmethod
    def read(
        cls, path: Path, label: str, text_of: Callable[[str], str], flags: str | None = None
    ) -> "CodeCoverage":
        lines = path.read_text(errors="replace").split("\n") if path.exists() else []
        found = [match.groups() for line in lines if (match := _POINT.search(line))]
        if not found:
            raise ToolError(
                f"Verilator's coverage file for {label} is in no form that zeropoint knows; "
                'take that Verilator off PATH, and "zeropoint regress" installs one that works'
            )
        points: dict[Point, bool] = {}
        for file, line, column, kind, module, name, count in found:
            if kind == "toggle" and name.startswith("unused"):  # a mark for linters, not logic
                continue
            point = Point(module, file, int(line), column, name, kind == "toggle")
            points[point] = points.get(point, False) or count != "0"
        texts = {file: text_of(file).split("\n") for file in {point.file for point in points}}
        return cls(label, points, texts, flags)

    def merged(self, other: "CodeCoverage") -> "CodeCoverage":
        return replace(self, points={p: hit or other.points[p] for p, hit in self.points.items()})

    @cached_property
    def _missed_ways(self) -> dict[tuple[str, str, int], list[str]]:
        """For each line that has a point, with the excluded ones."""
        lines: dict[tuple[str, str, int], list[str]] = {}
        for point, hit in self.points.items():
            if not point.is_toggle:
                lines.setdefault(point[:3], []).extend([] if hit else [point.name])
        return dict(sorted(lines.items(), key=lambda entry: entry[0][1:]))

    def _text(self, file: str, line: int) -> str:
        return "".join(self.texts[file][line - 1 : line]).strip()

    def _excuse(self, file: str, line: int) -> str | None:
        text = self._text(file, line)
        return next((why for pattern, why in EXCLUSIONS.items() if re.match(pattern, text)), None)

    @property
    def excluded(self) -> dict[str, int]:
        """How many lines, by reason."""
        return Counter(filter(None, (self._excuse(*place[1:]) for place in self._missed_ways)))

    @property
    def missed(self) -> list[MissedLine]:
        return [
            MissedLine(module, file, line, ", ".join(ways), self._text(file, line))
            for (module, file, line), ways in self._missed_ways.items()
            if ways and not self._excuse(file, line)
        ]

    @property
    def still_bits(self) -> dict[str, list[str]]:
        """By module, the bits that did not change in both directions."""
        found: dict[str, dict[str, None]] = {}
        for point, hit in self.points.items():
            if point.is_toggle and not hit:
                found.setdefault(point.module, {})[re.sub(r":\d->\d", "", point.name)] = None
        return {module: list(names) for module, names in found.items()}

    @cached_property
    def modules(self) -> dict[str, tuple[Share, Share]]:
        """Each module's lines and toggles."""
        lines = Counter(
            (module, not ways)
            for (module, file, line), ways in self._missed_ways.items()
            if not self._excuse(file, line)
        )
        toggles = Counter((p.module, hit) for p, hit in self.points.items() if p.is_toggle)

        def share(counts: Counter[tuple[str, bool]], module: str) -> Share:
            return Share(counts[module, True], counts[module, True] + counts[module, False])

        names = sorted({module for module, _ in lines + toggles})
        return {name: (share(lines, name), share(toggles, name)) for name in names}

    @property
    def lines(self) -> Share:
        return Share(*map(sum, zip(*(own for own, _ in self.modules.values()), strict=True)))

    @property
    def toggles(self) -> Share:
        return Share(*map(sum, zip(*(own for _, own in self.modules.values()), strict=True)))
