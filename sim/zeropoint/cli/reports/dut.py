"""What `regress --dut` reports."""

from typing import Any, cast

from zeropoint.cli.display import print_table
from zeropoint.cli.reports.regress import Report
from zeropoint.regress.dut.suite import DutSuite


class DutReport(Report):
    @property
    def _suite(self) -> DutSuite:
        return cast(DutSuite, self.results.suite)

    def _design(self, seed: int) -> str:
        return self._suite.dut.description.top

    def _notes(self) -> list[str]:
        return self._suite.dut.notes

    def _bins(self) -> dict[str, int]:
        return {name: self.results.bins[name] for name in self._suite.bins}

    def _json(self) -> dict[str, Any]:
        fields, bins = super()._json(), self._bins()
        missed = [name for name, hits in bins.items() if not hits]
        fields["coverage"] |= {"bins": bins, "missed": missed, "operators": {}}
        dut = self._suite.dut
        return fields | {"unit": dut.description.table.unit, "match": dut.match, "notes": dut.notes}

    def _print_coverage(self) -> None:
        dut = self._suite.dut
        wiring = dut.unit.wiring
        if self.results.passed:
            print_table(("stimulus", ">hits"), list(self._bins().items()))
            rule = f", with the rounding of {dut.match}" if dut.unit.rounds else ""
            print(f"\n{self.results.compared:,} values compared on {dut.description.top}{rule}.")
        signals = (*wiring.input.data.values(), *wiring.output.data.values())
        widths = (f"{s.name} {f'{s.count} x ' * (s.count > 1)}{s.bits}" for s in signals)
        print(f"Widths in bits: {', '.join(widths)}")
