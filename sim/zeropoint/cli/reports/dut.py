"""What `regress --dut` reports."""

from typing import Any, cast

from zeropoint.cli.display import print_table
from zeropoint.cli.reports.regress import Report
from zeropoint.regress.dut.suite import DutSuite
from zeropoint.regress.dut.units.requant import DEFAULT_MATCH
from zeropoint.regress.reports import Section


class DutReport(Report):
    @property
    def _suite(self) -> DutSuite:
        return cast(DutSuite, self.results.suite)

    def _design(self, seed: int) -> str:
        return self._suite.dut.description.sources.top

    def _notes(self) -> list[str]:
        dut, is_uncounted = self._suite.dut, self.coverage and not self._suite.counts_code
        return dut.notes + ["lines and toggles are counted only on Verilator"] * bool(is_uncounted)

    def _sections(self) -> list[Section]:
        bins, features = self.results.bins, self._suite.features.items()
        return [
            Section(feature, {"": {n: bins[n] for n in names}})
            for feature, names in features
            if names
        ]

    def _bins(self) -> dict[str, int]:
        return {
            name: self.results.bins[name]
            for names in self._suite.features.values()
            for name in names
        }

    def _json(self) -> dict[str, Any]:
        fields, bins = super()._json(), self._bins()
        missed = [name for name, hits in bins.items() if not hits]
        fields["coverage"] |= {"bins": bins, "missed": missed, "operators": {}}
        dut = self._suite.dut
        table, match = dut.description.table, dut.unit.match or dut.description.table.match
        fields |= {
            "unit": table.unit,
            "match": match or (None if dut.unit.rounding else DEFAULT_MATCH),
        }
        return fields | {
            "simulator": dut.simulator.name,
            "stimulus": table.stimulus,
            "notes": self._notes(),
        }

    def _print_coverage(self) -> None:
        dut = self._suite.dut
        wiring = dut.unit.wiring
        if self.results.passed:
            print_table(("stimulus", ">hits"), list(self._bins().items()))
            self._print_code()
            rule = dut.unit.rounding or (dut.unit.match and f"of {dut.unit.match}")
            rule = f", with the rounding {rule}" if rule else ""
            print(f"\n{self.results.compared:,} values compared on {self._design(0)}{rule}.")
        signals = (*wiring.input.data.values(), *wiring.output.data.values())
        widths = (f"{s.name} {f'{s.count} x ' * (s.count > 1)}{s.bits}" for s in signals)
        print(f"Widths in bits: {', '.join(widths)}")
