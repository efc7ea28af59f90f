"""The regression: seeded random cases on the RTL, and how much of it they reach."""

from zeropoint.sim.regress.results import Results, run_seed
from zeropoint.sim.regress.suite import KINDS, Suite

__all__ = ["KINDS", "Results", "Suite", "run_seed"]
