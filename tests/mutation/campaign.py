"""A pytest plugin that runs the tests of one design once for each of its mutants."""

import os
from collections import Counter
from dataclasses import dataclass, field

import pytest
from _pytest.runner import runtestprotocol

from mutation.mutants import CHOICE
from support.native_blocks import run_block_natively
from zeropoint.errors import SimulationError
from zeropoint.sim.device import Device
from zeropoint.synth.designs import Design


@dataclass
class Campaign:
    """A mutant is caught if a test fails, or counts other cycles than it does with no mutant."""

    design: Design
    verilog: str
    numbers: list[int]
    catchers: dict[int, str | None] = field(default_factory=dict)
    broken: str | None = None  # why the tests prove nothing

    def __post_init__(self):
        self._cycles = []

    def pytest_runtestloop(self, session):
        if session.testsfailed or not session.items:
            self.broken = "its tests cannot be collected"
            return True
        with pytest.MonkeyPatch.context() as patch:
            self._substitute(patch, session.items)
            self._run_all(session.items)
        return True

    def _substitute(self, patch, items):
        await_interrupt = Device.await_interrupt

        def verilog(design):
            if design != self.design:
                raise SimulationError(f"{design.label} is not the design that has the mutants")
            return self.verilog

        def timed_interrupt(device, most_cycles):
            self._cycles.append(cycle := await_interrupt(device, most_cycles))
            return cycle

        def timed_block(*arguments, **options):
            run = run_block_natively(*arguments, **options)
            self._cycles.append(run.cycles)
            return run

        patch.setenv(CHOICE, "0")
        patch.setattr(Design, "verilog", verilog)
        patch.setattr(Device, "await_interrupt", timed_interrupt)
        for module in {item.module for item in items}:
            patch.setattr(module, "run_block", timed_block, raising=False)

    def _run(self, item):
        """The failure if there is one, the cycles, and the seconds that it took."""
        self._cycles = []
        reports = runtestprotocol(item, log=False)
        failure = next((str(report.longrepr) for report in reports if not report.passed), None)
        return failure, self._cycles, sum(report.duration for report in reports)

    def _run_all(self, items):
        expected, seconds, catches = {}, {}, Counter()
        for item in items:
            # Twice: the first run fills the caches, and the second shows that it repeats.
            for _ in range(2):
                failure, cycles, seconds[item] = self._run(item)
                if failure or expected.setdefault(item, cycles) != cycles:
                    self.broken = f"{item.name} fails or varies with no mutant: {failure}"
                    return
        for number in self.numbers:
            os.environ[CHOICE] = str(number)
            self.catchers[number] = None
            for item in sorted(items, key=lambda item: seconds[item] / (catches[item] + 0.1)):
                failure, cycles, _ = self._run(item)
                if failure or cycles != expected[item]:
                    self.catchers[number] = item.name + ("" if failure else " (cycles)")
                    catches[item] += 1
                    break
