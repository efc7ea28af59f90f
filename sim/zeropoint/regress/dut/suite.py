"""From a seed to a case for the user's design."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from pathlib import Path

from zeropoint.progress import Say
from zeropoint.regress.case import Rig
from zeropoint.regress.code_coverage import CodeCoverage
from zeropoint.regress.dut.case import (
    BACK_TO_BACK,
    HINT,
    INPUT_PAUSES,
    OUTPUT_WAITS,
    DutCase,
    random_case,
)
from zeropoint.regress.dut.design import Dut
from zeropoint.regress.dut.experiments import explain
from zeropoint.regress.dut.keys import Groups
from zeropoint.regress.dut.simulator import VERILATOR
from zeropoint.regress.results import attempt
from zeropoint.regress.suite import Suite


@dataclass(frozen=True, kw_only=True)
class DutSuite(Suite):
    dut: Dut

    @cached_property
    def features(self) -> dict[str, list[str]]:
        """All that the stimulus aims at."""
        unit, case = self.dut.unit, self.case(0)
        gap, pause = case.manner.gap or (0, 1), case.manner.pause or (0, 1)
        spans = [gap, pause] if issubclass(unit.stimulus, Groups) else [gap]
        timing = [BACK_TO_BACK] * any(not least for least, _ in spans)
        timing += [INPUT_PAUSES] * bool(unit.wiring.input.valid and any(most for _, most in spans))
        timing += [OUTPUT_WAITS] * unit.wiring.stalls_output
        return {"Values": list(unit.bins(case.values, case.expected)), "Timing": timing}

    @property
    def counts_code(self) -> bool:
        return self.dut.simulator.name == VERILATOR

    def kind(self, seed: int) -> str:
        return self.dut.description.table.unit

    def case(self, seed: int, turn: int = 0) -> DutCase:
        return random_case(seed, self.dut.simulator, self.dut.unit, turn)

    def hint(self, seed: int, cause: str, say: Say) -> str | None:
        if f"{HINT}all fit" in cause:
            return None
        return explain(partial(self.case, seed), Rig(seed, say))


def count_design(suite: Suite, seeds: Sequence[int], say: Say) -> list[CodeCoverage]:
    """Run seeds that have passed again, on a build that counts."""
    assert isinstance(suite, DutSuite)
    simulator, found = suite.dut.counting(say), list[CodeCoverage]()
    sources = simulator.sources
    with tempfile.TemporaryDirectory(prefix="zeropoint-") as folder:
        for seed in seeds:
            file = Path(folder, "coverage.dat")
            attempt(replace(suite.case(seed), simulator=simulator), Rig(seed, say, coverage=file))
            own = CodeCoverage.read(
                file, sources.top, lambda name: sources.path(name).read_text(errors="replace")
            )
            found = [reduce(CodeCoverage.merged, found, own)]
    return found
