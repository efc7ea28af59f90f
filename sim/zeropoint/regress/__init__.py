"""The regression: seeded random cases on the RTL, and how much of it they reach."""

from zeropoint.regress.results import Results, run_seed
from zeropoint.regress.suite import KINDS, Suite

__all__ = ["KINDS", "Results", "Suite", "run_seed"]
