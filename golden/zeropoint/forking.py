"""Work in forked processes, where native code can abort without ending ours.

A fork imports nothing again, and needs no `__main__` guard in the user's script.
"""

import faulthandler
import multiprocessing
import os
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack
from multiprocessing.connection import Connection
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_forked(
    function: Callable[[Item], Result], items: Sequence[Item], processes: int = 1
) -> Generator[Result, None, None]:
    """`map`, with the items dealt out to processes. Raises ChildProcessError where one died."""

    def serve(share: Sequence[Item], sender: Connection) -> None:
        faulthandler.disable()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        for receiver in receivers:  # so that a send fails once the parent is gone
            receiver.close()
        try:
            for item in share:
                sender.send(function(item))
        except Exception as error:
            sender.send(error)

    with ExitStack() as stack:
        # A daemon, such as Dask's worker, may start no process lest it be left behind. Ours end.
        own, receivers = multiprocessing.current_process(), []
        for first in range(processes):
            receiver, sender = multiprocessing.Pipe(duplex=False)
            receivers.append(stack.enter_context(receiver))
            child = multiprocessing.get_context("fork").Process(
                target=serve, args=(items[first::processes], sender), daemon=True
            )
            was_daemon, own.daemon = own.daemon, False
            with sender, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                child.start()  # the child takes no lock that another thread could hold
            own.daemon = was_daemon
            stack.callback(child.join)
            stack.callback(child.kill)
        for number in range(len(items)):
            try:
                result = receivers[number % processes].recv()
            except (EOFError, OSError):
                raise ChildProcessError from None
            if isinstance(result, Exception):
                raise result
            yield result
