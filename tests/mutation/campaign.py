"""A pytest plugin that runs the tests of one design once for each of its mutants."""

import multiprocessing
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import pytest
from _pytest.runner import runtestprotocol

from mutation.mutants import CHOICE
from support.native_blocks import run_block_natively
from zeropoint.errors import SimulationError
from zeropoint.sim.device import Device
from zeropoint.synth.designs import Design

_forked = None  # the campaign that a worker inherits; pytest's items cannot be pickled


@dataclass
class Campaign:
    """A mutant is caught if a test fails, or counts other cycles than it does with no mutant."""

    design: Design
    verilog: str
    numbers: list[int]
    jobs: int
    progress: Callable[[int, str | None], None]
    catchers: dict[int, str | None] = field(default_factory=dict)
    broken: str | None = None  # why the tests prove nothing

    def __post_init__(self):
        self._cycles, self._expected, self._seconds, self._catches = [], {}, {}, Counter()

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
        """The failure if there is one, and the cycles."""
        self._cycles = []
        reports = runtestprotocol(item, log=False)
        self._seconds[item] = sum(report.duration for report in reports)
        return next((str(one.longrepr) for one in reports if not one.passed), None), self._cycles

    def _run_all(self, items):
        global _forked
        for item in items:
            failure, self._expected[item] = self._run(item)
            if failure:
                self.broken = f"{item.name} fails with no mutant: {failure}"
                return
        _forked = self
        with multiprocessing.get_context("fork").Pool(self.jobs) as pool:
            # Number 0 is no mutant. If it is caught, the tests do not repeat.
            for number, catcher in pool.imap_unordered(_try_in_worker, [0, *self.numbers]):
                if number:
                    self.catchers[number] = catcher
                    self.progress(number, catcher)
                elif catcher:
                    self.broken = f"{catcher} varies from run to run with no mutant"
                    return

    def catcher_of(self, number):
        """The tests that have caught the most in the least time go first."""
        os.environ[CHOICE] = str(number)
        for item in sorted(
            self._expected, key=lambda i: self._seconds[i] / (self._catches[i] + 0.1)
        ):
            failure, cycles = self._run(item)
            if failure or cycles != self._expected[item]:
                self._catches[item] += 1
                return item.name + ("" if failure else " (cycles)")
        return None


def _try_in_worker(number):
    return number, _forked.catcher_of(number)
