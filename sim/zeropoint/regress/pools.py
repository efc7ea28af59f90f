"""Where the work runs: in this process, in several, or on a Dask cluster."""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from itertools import islice
from typing import Any, Protocol, TypeVar

from zeropoint.errors import ToolError
from zeropoint.progress import Say
from zeropoint.regress.suite import Suite

A = TypeVar("A")
R = TypeVar("R")
Task = Callable[[Suite, A, Say], R]
_PATIENCE = 10  # seconds for a job to clean up


class Pool(Protocol):
    def __call__(self, task: Task[A, R], items: Iterable[A]) -> Iterator[tuple[A, R]]:
        """Each item with its result, once, in any order."""


def as_finished(
    submit: Callable[[A], "Future[R]"], items: Iterable[A], window: Callable[[], int]
) -> Iterator[tuple[A, R]]:
    """Only `window` items are submitted at a time, so a run can have any number of seeds."""
    waiting, running = iter(items), dict["Future[R]", A]()
    while True:
        for item in islice(waiting, max(window() - len(running), 0)):
            running[submit(item)] = item
        if not running:
            return
        for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future.result()


@contextmanager
def local_pool(suite: Suite, jobs: int, say: Say) -> Iterator[Pool]:
    """Open it before any thread starts, as it may fork. `say` must be a module's function."""
    # All temporary files lie in one folder, so that it can go even if a job could not clean up.
    with tempfile.TemporaryDirectory(prefix="zeropoint-", ignore_cleanup_errors=True) as folder:
        usual, tempfile.tempdir = tempfile.tempdir, folder
        try:
            if jobs == 1:
                yield lambda task, items: ((item, task(suite, item, say)) for item in items)
            else:
                yield from _processes(suite, jobs, say, folder)
        finally:
            tempfile.tempdir = usual


def _processes(suite: Suite, jobs: int, say: Say, folder: str) -> Iterator[Pool]:
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    others = set(multiprocessing.active_children())
    executor = ProcessPoolExecutor(jobs, context, _start_job, (suite, say, folder))

    def run(task: Task[A, R], items: Iterable[A]) -> Iterator[tuple[A, R]]:
        return as_finished(lambda item: executor.submit(_work, task, item), items, lambda: 2 * jobs)

    try:
        executor.submit(int).result()  # this starts the jobs
        yield run
    except BrokenProcessPool:
        raise ToolError(
            "one of the jobs was killed, perhaps for want of memory; use fewer --jobs"
        ) from None
    finally:
        ours = set(multiprocessing.active_children()) - others
        for job in ours:
            job.terminate()
        for job in ours:
            job.join(_PATIENCE)
            job.kill()
        executor.shutdown(cancel_futures=True)


_job: dict[str, Any] = {}


def _start_job(suite: Suite, say: Say, folder: str) -> None:
    tempfile.tempdir = folder
    _job.update(suite=suite, say=say)
    # Ctrl-C is for the parent, which ends its jobs. Their simulators inherit this.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _interrupt_once(*_: object) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # a second one would cut the clean-up short
    raise KeyboardInterrupt


def _work(task: Task[A, R], item: A) -> R:
    """If it is terminated, it first ends its simulator or its build and removes their files."""
    try:
        signal.signal(signal.SIGTERM, _interrupt_once)
        try:
            return task(_job["suite"], item, _job["say"])
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
    except KeyboardInterrupt:
        os._exit(1)
