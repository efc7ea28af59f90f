"""What `regress` prints and writes at its end."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from zeropoint.cli.display import print_table
from zeropoint.cli.output import print_json, say
from zeropoint.errors import InputError, printable
from zeropoint.files.folders import check_replaceable, replacing_folder
from zeropoint.files.writing import write_file
from zeropoint.regress import Results
from zeropoint.regress.code_coverage import CodeCoverage
from zeropoint.regress.plan import OPERATORS
from zeropoint.regress.reports import Section, bins_hit, coverage_page, junit_xml, planned_sections
from zeropoint.regress.sampling import ENDED_WELL, MOSTLY_UNSATURATED

_LISTED_FAILURES = 10
_LISTED_BINS = 8


@dataclass
class Report:
    results: Results
    seeds: range
    command_for: Callable[[range], str]
    failures_folder: Path
    junit: Path | None
    coverage: Path | None
    _kept: dict[int, Path] = field(default_factory=dict)

    def give(self, as_json: bool, stopped: str | None = None) -> None:
        """`stopped` says why the run ended early."""
        results = self.results
        for failure in results.failures:
            if failure.seed in results.evidence:
                try:
                    self._keep(failure.seed, str(failure.cause))
                except InputError as error:  # the verdicts matter more
                    say(f"warning: the files of seed {failure.seed} are not kept: {error}")
        if self.junit:
            xml = junit_xml(results, self._design, self._details, stopped, self._notes())
            write_file(self.junit, xml)
        if self.coverage:
            command = self.command_for(self.seeds)
            write_file(
                self.coverage, coverage_page(results, command, self._sections(), self._notes())
            )
        if as_json:
            why = {"error": stopped} if stopped else {}
            print_json(not results.failures and not stopped, **self._json(), **why)
        else:
            self._print(stopped)

    def _design(self, seed: int) -> str:
        return self.results.suite.config(seed).name

    def _sections(self) -> list[Section]:
        return planned_sections(self.results)

    def _notes(self) -> list[str]:
        """What the stimulus left out."""
        return []

    def _replay(self, seed: int) -> str:
        return self.command_for(range(seed, seed + 1))

    def _keep(self, seed: int, cause: str) -> None:
        names = (f"seed-{seed}" + (f"-{n}" if n > 1 else "") for n in count(1))
        folder = next(path for n in names if _is_free(path := self.failures_folder / n))
        heading = f"Seed {seed} fails with: {cause}\nReplay: {self._replay(seed)}\n\n"
        with replacing_folder(folder, "regress") as staged:
            for name, content in self.results.evidence[seed].files.items():
                before = heading.encode(errors="backslashreplace") if name == "report.txt" else b""
                (staged / Path(name).name).write_bytes(before + content)
        self._kept[seed] = folder

    def _details(self, seed: int) -> list[str]:
        lines = [f"replay: {self._replay(seed)}"]
        if evidence := self.results.evidence.get(seed):
            lines[:0] = [f"hint: {evidence.hint}"] if evidence.hint else []
            lines.append(f"shrunk to: {evidence.shrunk}")
        if seed in self._kept:
            lines.append(f"kept in: {self._kept[seed]}")
        return lines

    def _operators(self) -> dict[str, dict[str, int]]:
        bins, matches = self.results.bins, self.results.suite.matches
        return {name: {m.value: bins[f"{name}/{m}"] for m in matches} for name in OPERATORS}

    def _failures(self) -> list[dict[str, Any]]:
        results = self.results
        return [
            {
                "seed": (seed := failure.seed),
                "replay": self._replay(seed),
                "cause": failure.cause,
                "kind": results.suite.kind(seed),
                "config": self._design(seed),
                "shrunk": results.evidence[seed].shrunk if seed in results.evidence else None,
                "hint": results.evidence[seed].hint if seed in results.evidence else None,
                "folder": str(self._kept[seed]) if seed in self._kept else None,
            }
            for failure in results.failures
        ]

    def _json(self) -> dict[str, Any]:
        results, bins, failures = self.results, self.results.planned_bins, self._failures()
        coverage = {
            "bins": bins,
            "missed": [name for name, hits in bins.items() if not hits],
            "code": [_code_json(code) for _, code in sorted(results.code.items())],
            "operators": self._operators(),
            "inferences": results.bins[ENDED_WELL],
            "mostly_unsaturated": results.bins[MOSTLY_UNSATURATED],
            "compared": results.compared,
        }
        counts = {"passed": results.passed, "failed": len(failures)}
        return counts | {"failures": failures, "coverage": coverage}

    def _print_coverage(self) -> None:
        results, bins = self.results, self.results.planned_bins
        if len(self.seeds) > 1 and not results.suite.programs:
            header = ("operator", *(f">{match}" for match in results.suite.matches))
            print_table(header, [(name, *row.values()) for name, row in self._operators().items()])
            print()
            print_table(
                ("feature", ">bins"),
                [(f.name, str(bins_hit(results, f.bins))) for f in results.plan],
            )
            missed = [name for name, hits in bins.items() if not hits]
            listed = f"; not hit: {'; '.join(missed)}" if 0 < len(missed) <= _LISTED_BINS else ""
            print(f"\nFunctional bins: {bins_hit(results, list(bins))}{listed}")
        self._print_code()
        if inferences := results.bins[ENDED_WELL]:
            print(
                f"In {results.bins[MOSTLY_UNSATURATED]:,} of {inferences:,} inferences, "
                "under half the codes are saturated."
            )
        configs = dict.fromkeys(results.suite.config(v.seed) for v in results.verdicts)
        names = ", ".join(printable(c.name) for c in results.suite.configs if c in configs)
        print(f"{results.compared:,} values compared on {names or 'no config'}.")

    def _print_code(self) -> None:
        for _, code in sorted(self.results.code.items()):
            print(f"{code.label}: lines {code.lines}, toggles {code.toggles}")

    def _print(self, stopped: str | None) -> None:
        results = self.results
        self._print_coverage()
        for failure in results.failures[:_LISTED_FAILURES]:
            seed = failure.seed
            print(f"FAIL seed {seed} ({results.suite.kind(seed)}): {failure.cause}")
            print("".join(f"  {line}\n" for line in self._details(seed)), end="")
        if (more := len(results.failures) - _LISTED_FAILURES) > 0:
            print(f"... and {more:,} more, which --json and --junit list")
        print("".join(f"Note: {note}\n" for note in self._notes()), end="")
        self._print_counts(stopped)

    def _print_counts(self, stopped: str | None) -> None:
        results = self.results
        left = len(self.seeds) - len(results.verdicts)
        early = f"; stopped early, with {left:,} not run" if stopped else ""
        print(f"{results.passed} passed, {len(results.failures)} failed{early}")


def _is_free(folder: Path) -> bool:
    """Files from an earlier run give way, unless the user has changed or added any."""
    try:
        check_replaceable(folder, "regress")
    except InputError:
        return False
    return True


def _code_json(code: CodeCoverage) -> dict[str, Any]:
    return {
        "design": code.label,
        "lines": code.lines._asdict(),
        "toggles": code.toggles._asdict(),
        "excluded": code.excluded,
        "missed": [missed._asdict() for missed in code.missed],
    }
