"""From a seed to a case for the user's design."""

from dataclasses import dataclass

from zeropoint.regress.case import Case
from zeropoint.regress.dut.case import BACK_TO_BACK, INPUT_PAUSES, OUTPUT_WAITS, random_case
from zeropoint.regress.dut.design import Dut
from zeropoint.regress.suite import Suite


@dataclass(frozen=True, kw_only=True)
class DutSuite(Suite):
    dut: Dut

    @property
    def bins(self) -> list[str]:
        """All that the stimulus aims at."""
        unit = self.dut.unit
        return [*unit.bins, BACK_TO_BACK, INPUT_PAUSES, *[OUTPUT_WAITS] * unit.wiring.stalls_output]

    def kind(self, seed: int) -> str:
        return self.dut.description.table.unit

    def case(self, seed: int) -> Case:
        return random_case(seed, self.dut.simulator, self.dut.unit)
