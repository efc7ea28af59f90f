"""What `regress --dut` does differently: its suite, and its report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from zeropoint.api.models import open_model
from zeropoint.cli.display import print_table
from zeropoint.cli.output import say
from zeropoint.cli.reports.regress import Report
from zeropoint.errors import InputError
from zeropoint.files.writing import check_writable
from zeropoint.regress.dut.description import read_description
from zeropoint.regress.dut.design import open_dut
from zeropoint.regress.dut.suite import DutSuite


def dut_suite(
    path: Path, match: str | None, junit: Path | None, others: Mapping[str, object]
) -> DutSuite:
    """`others` are the arguments that are only for our own hardware, by name."""
    if given := [name for name, value in others.items() if value]:
        raise InputError(f"{given[0]} does not apply to the design of --dut; leave one out")
    description = read_description(path)
    if junit:
        sources: Sequence[Path | None] = [path, *description.files, description.model_path]
        check_writable(junit, sources)
    return DutSuite(dut=open_dut(description, match, open_model, say))


class DutReport(Report):
    @property
    def _suite(self) -> DutSuite:
        return cast(DutSuite, self.results.suite)

    def _design(self, seed: int) -> str:
        return self._suite.dut.description.top

    def _bins(self) -> dict[str, int]:
        return {name: self.results.bins[name] for name in self._suite.bins}

    def _json(self) -> dict[str, Any]:
        fields, bins = super()._json(), self._bins()
        missed = [name for name, hits in bins.items() if not hits]
        fields["coverage"] |= {"bins": bins, "missed": missed, "operators": {}}
        dut = self._suite.dut
        return fields | {"unit": dut.description.unit, "match": dut.match}

    def _print_coverage(self) -> None:
        dut = self._suite.dut
        if self.results.passed:
            print_table(("stimulus", ">hits"), list(self._bins().items()))
            rule = f", with the rounding of {dut.match}" if dut.unit.rounds else ""
            print(f"\n{self.results.compared:,} values compared on {dut.description.top}{rule}.")
