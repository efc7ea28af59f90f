"""A whole regression: the seeds, then the evidence for its failures, then code coverage."""

import traceback
from collections.abc import Iterator, Sequence
from typing import TypeVar

from zeropoint.progress import Progress, Say
from zeropoint.regress.code_coverage import CodeCoverage
from zeropoint.regress.counting import count_code
from zeropoint.regress.evidence import investigate
from zeropoint.regress.model_files.trials import shrunk_files
from zeropoint.regress.pools import Pool, Task
from zeropoint.regress.results import Evidence, Results, cause_of, run_seeds
from zeropoint.regress.suite import Suite

T = TypeVar("T")
INVESTIGATED = 3  # failures; the replay of any other shrinks that one
INVESTIGATED_GROUPS = 100  # of model files, which shrink far more quickly
_COUNTED_TOGETHER = 100  # seeds


def _batches(seeds: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (seeds[start : start + size] for start in range(0, len(seeds), size))


def _investigate_file(suite: Suite, seed: int, _: Say) -> Evidence:
    try:
        return Evidence(*shrunk_files(seed, suite.match(seed), suite.config(seed)))
    except Exception as error:
        return Evidence(cause_of(error), {"report.txt": traceback.format_exc().encode()})


def run_regression(
    results: Results,
    seeds: range,
    pool: Pool,
    batch: int = 1,
    counted: int = 0,
    progress: Progress = lambda *_: None,
    count: Task[Sequence[int], list[CodeCoverage]] = count_code,
) -> None:
    """Fills `results` as it goes, so they are there however it ends.

    A task has `batch` seeds. Lines and toggles are counted for the first `counted` that pass.
    """
    for _, runs in pool(run_seeds, _batches(seeds, batch)):
        for run in runs:
            results.bins.update(run.bins)
            results.compared += run.compared
            results.verdicts.append(run.verdict)
        progress(len(results.verdicts), len(seeds))

    failed = [failure.seed for failure in results.failures[:INVESTIGATED]]
    if results.suite.of_runtimes:
        failed = [group[0].seed for group in results.groups.values()][:INVESTIGATED_GROUPS]
    task = _investigate_file if results.suite.of_runtimes else investigate
    for seed, evidence in pool(task, failed):
        results.evidence[seed] = evidence
        progress(len(results.evidence), len(failed))

    passed = sorted(verdict.seed for verdict in results.verdicts if verdict.cause is None)[:counted]
    for together, coverages in pool(count, _batches(passed, _COUNTED_TOGETHER)):
        for coverage in coverages:
            earlier = results.code.get(key := f"{coverage.label} {coverage.flags}", coverage)
            results.code[key] = earlier.merged(coverage)
        results.counted_seeds += len(together)
        progress(results.counted_seeds, len(passed))
