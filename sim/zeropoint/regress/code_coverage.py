"""Verilator's line and toggle coverage of the emitted Verilog."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from zeropoint.errors import SimulationError, ToolError
from zeropoint.isa.config import Config
from zeropoint.progress import Say
from zeropoint.regress.block_runs import BlockRun, run_block
from zeropoint.regress.blocks import BlockCase
from zeropoint.regress.case import Rig
from zeropoint.regress.suite import Suite
from zeropoint.sim.device import Device, Timing, open_device
from zeropoint.synth.designs import Design
from zeropoint.synth.ports import Fields

# Lines that are not counted, by a pattern for their text.
EXCLUSIONS = {
    r"initial ": "a register's initial value runs in every simulation, so it could never be missed",
}
_POINT = re.compile(
    r"\x01l\x02(\d+)\x01(?:n\x02(\d+))?.*?page\x02v_(\w+)/([^\x01]*)\x01o\x02([^\x01']*).*' (\d+)$"
)


class Point(NamedTuple):
    """A block, one way through a condition, or one bit's change in one direction."""

    module: str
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
    line: int
    ways: str
    text: str


@dataclass(frozen=True)
class CodeCoverage:
    """A line is hit only if all of its points are: for an `if`, both ways."""

    design: Design
    points: Mapping[Point, bool]

    @classmethod
    def read(cls, design: Design, path: Path) -> "CodeCoverage":
        with path.open(errors="replace") as file:
            found = [match.groups() for line in file if (match := _POINT.search(line))]
        if not found:
            raise ToolError(
                f"Verilator's coverage file for {design.label} is in no form that zeropoint knows; "
                'take that Verilator off PATH, and "zeropoint regress" installs one that works'
            )
        points = {
            Point(module, int(line), column, name, kind == "toggle"): count != "0"
            for line, column, kind, module, name, count in found
        }
        return cls(design, points)

    def merged(self, other: "CodeCoverage") -> "CodeCoverage":
        return replace(self, points={p: hit or other.points[p] for p, hit in self.points.items()})

    @cached_property
    def _source(self) -> list[str]:
        return ["", *map(str.strip, self.design.verilog().splitlines())]

    @cached_property
    def _missed_ways(self) -> dict[tuple[str, int], list[str]]:
        """For each line that has a point, with the excluded ones."""
        lines: dict[tuple[str, int], list[str]] = {}
        for point, hit in self.points.items():
            if not point.is_toggle:
                lines.setdefault(point[:2], []).extend([] if hit else [point.name])
        return dict(sorted(lines.items(), key=lambda entry: entry[0][1]))

    def _excuse(self, line: int) -> str | None:
        text = self._source[line]
        return next((why for pattern, why in EXCLUSIONS.items() if re.match(pattern, text)), None)

    @property
    def excluded(self) -> dict[str, int]:
        """How many lines, by reason."""
        return Counter(filter(None, (self._excuse(line) for _, line in self._missed_ways)))

    @property
    def missed(self) -> list[MissedLine]:
        return [
            MissedLine(module, line, ", ".join(ways), self._source[line])
            for (module, line), ways in self._missed_ways.items()
            if ways and not self._excuse(line)
        ]

    @cached_property
    def modules(self) -> dict[str, tuple[Share, Share]]:
        """Each module's lines and toggles."""
        lines = Counter(
            (module, not ways)
            for (module, line), ways in self._missed_ways.items()
            if not self._excuse(line)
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


@dataclass(kw_only=True)
class _CountingRig(Rig):
    """Cases share a core, with a reset between them, as it takes a second to write its counts."""

    stack: ExitStack
    folder: Path
    files: list[tuple[Design, Path]] = field(default_factory=list)
    devices: dict[Config, Device] = field(default_factory=dict)

    def _file(self, design: Design) -> Path:
        self.files.append((design, self.folder / f"{len(self.files)}.dat"))
        return self.files[-1][1]

    @contextmanager
    def core(self, config: Config, timing: Timing) -> Iterator[Device]:
        if config not in self.devices:
            file = self._file(Design(config))
            opened = open_device(config, seed=self.seed, say=self.say, coverage=file)
            self.devices[config] = self.stack.enter_context(opened)
        device = self.devices[config]
        device.reset()
        device.set_timing(timing)
        device.watch_bus()
        yield device

    def block(
        self, design: Design, inputs: Mapping[str, Sequence[Fields]], stalls: tuple[float, float]
    ) -> BlockRun:
        return run_block(design, inputs, *stalls, self.seed, None, self.say, self._file(design))


def count_code(suite: Suite, seeds: Sequence[int], say: Say) -> list[CodeCoverage]:
    """Run seeds that have passed again, on builds that count."""
    with tempfile.TemporaryDirectory(prefix="zeropoint-") as name:
        with ExitStack() as stack:
            rig = _CountingRig(seeds[0], say, stack=stack, folder=Path(name))
            for rig.seed in seeds:
                case = suite.case(rig.seed)
                # The pipeline holds all four blocks, so one more build counts their stall logic.
                if isinstance(case, BlockCase) and case.design.block != "pipeline":
                    continue
                try:
                    case.run(rig)
                except SimulationError as error:
                    raise SimulationError(
                        f"seed {rig.seed} passes alone, but fails on the build that counts "
                        f"coverage, after seeds {seeds[0]} and up: {error}"
                    ) from None
        return [CodeCoverage.read(design, file) for design, file in rig.files]
