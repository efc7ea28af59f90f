"""Running native code that may abort. A fork spares the child the import of that code."""

import faulthandler
import os
import pickle
import signal
import warnings
from collections.abc import Callable, Iterable
from typing import IO, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def _serve(function: Callable[[Item], Result], items: Iterable[Item], pipe: IO[bytes]) -> None:
    faulthandler.disable()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    try:
        for item in items:
            pipe.write(pickle.dumps(function(item)))
            pipe.flush()
    except Exception as error:
        pipe.write(pickle.dumps(error))
        pipe.flush()


def in_child(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Each item's result, up to the item on which the child died. Its exceptions arrive here."""
    reading, writing = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()  # the child takes no lock that another thread could hold
    if not child:
        try:
            with open(writing, "wb") as pipe:
                _serve(function, items, pipe)
        finally:
            os._exit(0)
    os.close(writing)
    results = []
    try:
        with open(reading, "rb") as pipe:
            while True:
                if isinstance(result := pickle.load(pipe), Exception):
                    raise result
                results.append(result)
    except (EOFError, pickle.UnpicklingError):
        return results
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
