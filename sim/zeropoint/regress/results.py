"""Running seeds, and what comes of them."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from zeropoint.errors import InputError, SimulationError, ToolError
from zeropoint.progress import Say
from zeropoint.regress.case import Bins, Case, Failure, Rig
from zeropoint.regress.code_coverage import CodeCoverage
from zeropoint.regress.model_files.judging import Claim, Fault
from zeropoint.regress.model_files.trials import Trial, run_trial
from zeropoint.regress.plan import Feature, features
from zeropoint.regress.suite import Suite


@dataclass(frozen=True)
class Verdict:
    seed: int
    cause: str | None  # of its failure
    seconds: float = field(compare=False)
    group: str | None = None  # what it shares with other failures, where that is known


@dataclass(frozen=True)
class Evidence:
    """A failure after shrinking. The files come as bytes, so a worker needs no shared folder."""

    shrunk: str
    files: dict[str, bytes]
    hint: str | None = None  # where the cause has none


@dataclass
class Results:
    """On the RTL only seeds that pass add to `bins`. Every model file adds to them."""

    suite: Suite
    verdicts: list[Verdict] = field(default_factory=list)
    bins: Bins = field(default_factory=Counter)
    compared: int = 0
    evidence: dict[int, Evidence] = field(default_factory=dict)
    code: dict[str, CodeCoverage] = field(default_factory=dict)  # by the design
    counted_seeds: int = 0

    @property
    def failures(self) -> list[Verdict]:
        return sorted((v for v in self.verdicts if v.cause is not None), key=lambda v: v.seed)

    @property
    def groups(self) -> dict[str, list[Verdict]]:
        """The failures that have a group, the largest group first."""
        groups: dict[str, list[Verdict]] = {}
        for failure in self.failures:
            if failure.group:
                groups.setdefault(failure.group, []).append(failure)
        return dict(sorted(groups.items(), key=lambda item: -len(item[1])))

    @property
    def passed(self) -> int:
        return len(self.verdicts) - len(self.failures)

    @property
    def plan(self) -> list[Feature]:
        """Without the features of kinds that the run was told to leave out."""
        suite = self.suite
        every = features(suite.configs, suite.matches)
        return [own for own in every if suite.programs or set(own.kinds) & set(suite.kinds)]

    @property
    def planned_bins(self) -> dict[str, int]:
        return {name: self.bins[name] for feature in self.plan for name in feature.bins}


@dataclass(frozen=True)
class SeedRun:
    verdict: Verdict
    bins: Bins
    compared: int


def cause_of(error: Exception) -> str:
    """A crash in the compiler or the checker is that seed's failure, and not the whole run's."""
    if isinstance(error, ToolError):
        raise error
    if isinstance(error, OSError | MemoryError):
        raise ToolError(
            f"a machine could not run a case ({error!r}); check its memory and its disk's space"
        ) from None
    known = isinstance(error, SimulationError | InputError)
    return str(error) if known else f"zeropoint itself failed: {error!r}"


def attempt(case: Case, rig: Rig) -> Failure | None:
    """Why the case fails, or None."""
    try:
        case.run(rig)
    except Exception as error:
        return error if isinstance(error, Failure) else Failure(cause_of(error))
    return None


def _run_model_file(suite: Suite, seed: int) -> SeedRun:
    """Its bins are what `check` said and the file's operators, each as "NAME/runtime"."""
    began, runtime = time.perf_counter(), suite.match(seed)
    try:
        trial = run_trial(seed, runtime, suite.config(seed))
    except Exception as error:  # in drawing the file
        trial = Trial(Claim.REFUSED, frozenset(), 0, cause_of(error), f"{runtime}: {Fault.CRASH}")
    verdict = Verdict(seed, trial.cause, time.perf_counter() - began, trial.group)
    bins = Counter(f"{name}/{runtime}" for name in (trial.claim, *trial.operators))
    return SeedRun(verdict, bins, trial.compared)


def run_seed(suite: Suite, seed: int, say: Say = lambda _: None) -> SeedRun:
    if suite.of_runtimes:
        return _run_model_file(suite, seed)
    began, rig = time.perf_counter(), Rig(seed, say)
    try:
        cause = str(failure) if (failure := attempt(suite.case(seed), rig)) else None
    except Exception as error:
        cause = cause_of(error)
    verdict = Verdict(seed, cause, time.perf_counter() - began)
    return SeedRun(verdict, +rig.bins if cause is None else Counter(), rig.compared)


def run_seeds(suite: Suite, seeds: Sequence[int], say: Say) -> list[SeedRun]:
    return [run_seed(suite, seed, say) for seed in seeds]
