"""What `regress --kind runtime` prints at its end."""

from typing import Any

from zeropoint.cli.display import print_table
from zeropoint.cli.output import count
from zeropoint.cli.reports.regress import Report
from zeropoint.model.match import Match
from zeropoint.regress.model_files.judging import Claim
from zeropoint.regress.model_files.plans import FORMATS
from zeropoint.regress.runner import INVESTIGATED_GROUPS
from zeropoint.runtimes.oracles import release

_LISTED_SEEDS = 6
_LISTED_MISSING = 12


class RuntimeReport(Report):
    @property
    def _runtimes(self) -> list[Match]:
        """Those that have had a file."""
        suite = self.results.suite
        return [match for match in suite.matches if sum(self._claims(match).values())]

    def _claims(self, runtime: Match) -> dict[str, int]:
        return {claim.value: self.results.bins[f"{claim}/{runtime}"] for claim in Claim}

    def _totals(self) -> dict[str, int]:
        return {c.value: sum(self._claims(each)[c] for each in self._runtimes) for c in Claim}

    def _operators(self) -> dict[str, dict[str, int]]:
        """The count of files with each operator, for each runtime whose format has it."""
        counts: dict[str, dict[str, int]] = {}
        for runtime in self.results.suite.matches:
            for name in FORMATS[runtime].operators:
                counts.setdefault(name, {})[runtime.value] = self.results.bins[f"{name}/{runtime}"]
        return counts

    def _json(self) -> dict[str, Any]:
        results, operators = self.results, self._operators()
        bins = {f"{name}/{key}": n for name, row in operators.items() for key, n in row.items()}
        failures = [
            entry | {"match": results.suite.match(verdict.seed), "group": verdict.group}
            for entry, verdict in zip(self._failures(), results.failures, strict=True)
        ]
        return {
            "passed": results.passed,
            "failed": len(failures),
            **self._totals(),
            "runtimes": {
                runtime.value: {"release": release(runtime), **self._claims(runtime)}
                for runtime in self._runtimes
            },
            "failures": failures,
            "coverage": {
                "bins": bins,
                "missed": [name for name, files in bins.items() if not files],
                "operators": operators,
                "compared": results.compared,
            },
        }

    def _print(self, stopped: str | None) -> None:
        self._print_groups()
        rows, missing = [], []
        for runtime in self._runtimes:
            names = FORMATS[runtime].operators
            absent = [name for name in names if not self.results.bins[f"{name}/{runtime}"]]
            drawn = f"{len(names) - len(absent)} of {len(names)}"
            rows.append((runtime, release(runtime), *self._claims(runtime).values(), drawn))
            missing += [f"{name} for {runtime}" for name in absent]
        print_table(("runtime", "release", *(f">{c}" for c in Claim), ">operators drawn"), rows)
        if 0 < len(missing) <= _LISTED_MISSING:
            print(f"Not drawn: {', '.join(missing)}")
        totals = ", ".join(f"{files:,} {claim}" for claim, files in self._totals().items())
        print(f"\n{totals}; {self.results.compared:,} values compared. No RTL ran.")
        self._print_counts(stopped)

    def _print_groups(self) -> None:
        groups = self.results.groups
        for group in sorted(list(groups)[:INVESTIGATED_GROUPS]):
            first, *others = groups[group]
            print(f"FAIL {count(len(groups[group]), 'seed')}: {group}")
            lines = [f"seed {first.seed}{str(first.cause).removeprefix(group)}"]
            if others:
                seeds = " ".join(str(other.seed) for other in others[:_LISTED_SEEDS])
                lines.append(f"also: {seeds}{' ...' * (len(others) > _LISTED_SEEDS)}")
            print("".join(f"  {line}\n" for line in [*lines, *self._details(first.seed)]))
        if (more := len(groups) - INVESTIGATED_GROUPS) > 0:
            print(f"... and {count(more, 'smaller group')}, which --json and --junit list\n")
