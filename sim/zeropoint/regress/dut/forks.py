"""A running Verilator build of the design, which forks for each case."""

import atexit
import json
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from zeropoint.errors import ToolError

_SERVE = "from zeropoint.sim.benches.forks import serve; serve()"


class _Server:
    """It ends when its requests do, so also if this process is killed."""

    def __init__(self, executable: Path, environment: Mapping[str, str], log: Path) -> None:
        self.owner, (replies, theirs) = (os.getpid(), executable), os.pipe()
        self._replies = os.fdopen(replies, "rb")
        try:
            with log.open("ab") as output:
                self._process = subprocess.Popen(
                    [executable],
                    env={
                        **environment,
                        "ZEROPOINT_SERVE": _SERVE,
                        "ZEROPOINT_REPLIES": str(theirs),
                    },
                    cwd=executable.parent,
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    bufsize=0,
                    pass_fds=[theirs],
                    process_group=0,
                )
        except OSError as error:
            raise ToolError(
                f'cocotb cannot be started ({error.strerror}); run "zeropoint doctor"'
            ) from None
        finally:
            os.close(theirs)

    def answers(self, request: object) -> bool:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
        return bool(self._replies.readline())

    def end(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        self._replies.close()
        if self.owner[0] == os.getpid():  # and not a job that was forked with it
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


_running: list[_Server] = []  # one at most


@atexit.register
def _end() -> None:
    while _running:
        _running.pop().end()


def run_forked(
    executable: Path,
    arguments: Sequence[str],
    folder: Path,
    log: Path,
    environment: Mapping[str, str],
) -> None:
    """The log tells how it ended."""
    if not _running or _running[0].owner != (os.getpid(), executable):
        _end()
        _running.append(_Server(executable, environment, log))
    own = {**environment, "ZEROPOINT_ARGUMENTS": "\x1f".join(arguments)}
    try:
        if not _running[0].answers({"environment": own, "folder": str(folder), "log": str(log)}):
            _end()
    except BaseException:
        _end()
        raise
