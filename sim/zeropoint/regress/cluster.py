"""The pool on a Dask cluster. Dask runs again whatever a lost worker had not handed over."""

import importlib.util
import logging
import pickle
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import cast

import numpy as np

import zeropoint
from zeropoint.errors import InputError, ToolError, printable, quoted
from zeropoint.progress import Say
from zeropoint.regress.pools import A, Pool, R, Task, as_finished
from zeropoint.regress.suite import Suite
from zeropoint.toolchain.cache import digest

_CONNECT_SECONDS = 10
_TASKS_PER_THREAD = 4
_SOURCES = (".py", ".cpp", ".h")


@cache
def _version() -> str:
    """Of all that decides a seed's case: our sources, and NumPy's random generators."""
    sources = {
        path.relative_to(root).as_posix(): path.read_bytes().replace(b"\r\n", b"\n")
        for root in map(Path, zeropoint.__path__)
        for path in root.rglob("*")
        if path.suffix in _SOURCES
    }
    names = sorted(sources)
    ours = digest(*names, *(sources[name] for name in names))
    return f"zeropoint {ours[:8]} with NumPy {'.'.join(np.__version__.split('.')[:2])}"


def _work(version: str, suite: bytes, job: bytes) -> bytes:
    if version != _version():
        raise ToolError(
            f"a worker has {_version()}, and this machine has {version}, so a seed would not be "
            "the same case on both; install the same versions on every worker"
        )
    task, item = pickle.loads(job)
    say = logging.getLogger("distributed.worker").info
    return pickle.dumps(task(pickle.loads(suite), item, say))


@contextmanager
def cluster_pool(suite: Suite, address: str, say: Say) -> Iterator[Pool]:
    if importlib.util.find_spec("distributed") is None:
        raise ToolError(
            '--scheduler needs Dask; run "pip install distributed", the extra "cluster"'
        )
    import distributed

    for name in ("distributed", "distributed.client"):  # we say what went wrong, once
        logging.getLogger(name).setLevel(logging.CRITICAL)
    where = printable(address)
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except ValueError:
        raise InputError(
            f"--scheduler {quoted(address)} is no address; use one such as tcp://127.0.0.1:8786"
        ) from None
    except (OSError, RuntimeError, TypeError):
        raise ToolError(
            f'{where}: no Dask scheduler answers there; start one with "dask scheduler", '
            "and give the address that it prints"
        ) from None

    had_workers = True

    def window() -> int:
        nonlocal had_workers
        threads = sum(client.nthreads().values())
        if had_workers and not threads:
            say(f'{where} has no worker; waiting for one ("dask worker {where}")')
        had_workers = threads > 0
        return _TASKS_PER_THREAD * max(threads, 1)

    def run(task: Task[A, R], items: Iterable[A]) -> Iterator[tuple[A, R]]:
        def submit(item: A) -> "Future[bytes]":
            job = pickle.dumps((task, item))
            return cast("Future[bytes]", executor.submit(_work, _version(), shared, job))

        for item, result in as_finished(submit, items, window):
            yield item, pickle.loads(result)

    try:
        # A task and not scattered data, which would be lost with its worker.
        shared = client.submit(bytes, pickle.dumps(suite), pure=False)
        executor = client.get_executor(pure=False)
        yield run
    except distributed.KilledWorker:
        raise ToolError(
            f"{where}: the same seeds were on several workers as these died; read the workers' logs"
        ) from None
    except ImportError as error:
        raise ToolError(
            f"{where}: the cluster cannot run zeropoint ({error}); install it there"
        ) from None
    except (CancelledError, OSError, distributed.client.ClosedClientError):
        raise ToolError(f"{where}: the scheduler went away; start it again") from None
    finally:
        with suppress(OSError):
            client.close()  # which also cancels what has not started
