"""A runtime in a process of its own: given a model that it dislikes, one may abort or print.

It is no fork, which would inherit the caller's TensorFlow and its threads. multiprocessing's spawn
would run the caller's script again, and loky takes three times this code's CPU time to start.
That process imports the runtime once and forks a worker, so a crash costs only another fork.
"""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import IO

from zeropoint.errors import ToolError, printable
from zeropoint.model.tensor import Array
from zeropoint.runtimes.oracles import Answer, ModelRejected, load_runtime, open_runtime

_RETIRED = 75  # a worker's exit status when it was asked to make way for a new one


class RuntimeProcess:
    """Runs one model after another. `seconds` limits each, unless it is 0."""

    def __init__(self, runtime: str, seconds: int = 0) -> None:
        self._runtime = runtime
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", __name__, runtime, str(seconds)]
            process = subprocess.Popen(command, stdin=theirs.fileno(), process_group=0)
        self._connection = Connection(ours.detach())
        self.close = weakref.finalize(self, _end, process, os.getpid())

    def run(
        self, source: bytes, inputs: Sequence[Sequence[Array]], shows: bool = True
    ) -> list[Answer]:
        self.ask(source, inputs, shows)
        return self.answers()

    def ask(
        self, source: bytes | None, inputs: Sequence[Sequence[Array]], shows: bool = True
    ) -> None:
        """Returns at once. Without a `source` the last model goes on, with its state."""
        with self._talking():
            self._connection.send((source, inputs, shows))

    def answers(self) -> list[Answer]:
        with self._talking():
            answers: list[Answer] | ToolError = self._connection.recv()
        if isinstance(answers, ToolError):
            raise answers
        return answers

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError):
            raise ToolError(
                f"the process of {self._runtime} ended; reinstall the runtime"
            ) from None
        except BaseException:  # its answer would be taken for the next model's
            self.close()
            raise

    def renew(self) -> None:
        """Start from clean memory: a kernel may have written outside its tensors."""
        self._connection.send(None)


def _end(process: "subprocess.Popen[bytes]", owner: int) -> None:
    if os.getpid() == owner:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _words(log: IO[bytes]) -> list[str]:
    log.seek(0)
    return [printable(line) for line in log.read().decode(errors="replace").strip().splitlines()]


def _work(runtime: str, seconds: int, connection: Connection, log: IO[bytes]) -> int:
    """Returns the worker's exit status."""
    while request := connection.recv():
        source, inputs, shows = request
        log.truncate(log.seek(0))
        outcome: list[Answer] | ToolError
        signal.alarm(seconds)
        try:
            if source is not None:
                runner = open_runtime(runtime, source, shows)
            outcome = list(map(runner, inputs))
        except ModelRejected as error:  # TFLite Micro prints its reason, and raises without it
            said = _words(log)[:1] if runtime == "tflite-micro" else []
            outcome = ModelRejected(error.cause + "".join(f" ({line})" for line in said))
        except ToolError as error:
            outcome = error
        signal.alarm(0)
        connection.send(outcome)
    return _RETIRED


def _serve(runtime: str, seconds: int) -> None:
    connection = Connection(sys.stdin.fileno())
    with tempfile.TemporaryFile(buffering=0) as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
        with suppress(ToolError):  # the worker reports it
            load_runtime(runtime)
        while True:
            if not (worker := os.fork()):
                try:
                    os._exit(_work(runtime, seconds, connection, log))
                except (EOFError, OSError):  # the caller has gone
                    os._exit(0)
            status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
            if status == 0:
                return
            if status != _RETIRED:
                ending = signal.strsignal(-status) if status < 0 else "with no message"
                last_words = [ending, *_words(log)][-1]
                connection.send(ModelRejected(f"{runtime} crashed on this model ({last_words})"))


if __name__ == "__main__":
    _serve(sys.argv[1], int(sys.argv[2]))
