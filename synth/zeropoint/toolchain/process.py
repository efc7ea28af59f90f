"""Running a tool, with its output in a log."""

import os
import re
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from zeropoint.errors import ToolError, printable

_ERROR = re.compile(r"ERROR|%?Error\b|\berror( at cycle \d+)?:")


def run_tool(
    name: str,
    command: Sequence[str | Path],
    folder: Path,
    log: Path,
    environment: Mapping[str, str] | None = None,
    logs_itself: bool = False,
) -> None:
    with log.open("ab") as output:
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env={**os.environ, **(environment or {})},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL if logs_itself else output,
                stderr=output,
                process_group=0,
            )
        except OSError as error:
            raise ToolError(
                f'{name} cannot be started ({error.strerror}); run "zeropoint doctor"'
            ) from None
        try:
            process.wait()
        except BaseException:
            # The whole group, so that an interrupted make leaves no compiler running.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            raise
    if process.returncode:
        raise ToolError(f"{name} failed: {first_error(log)}; its log is {log}")


def first_error(log: Path) -> str:
    lines = [line.strip() for line in log.read_text(errors="replace").splitlines() if line.strip()]
    # A line that starts as an error comes first: another may only name a signal called "error".
    errors = [line for found in (_ERROR.match, _ERROR.search) for line in lines if found(line)]
    return printable((errors or lines[-1:] or ["it printed nothing"])[0], limit=300)


def tool_output(command: Sequence[str | Path], environment: Mapping[str, str] | None = None) -> str:
    """What a quick query such as `--version` prints, or "" if the tool does not work."""
    try:
        done = subprocess.run(
            command,
            env={**os.environ, **(environment or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except OSError:
        return ""
    return (done.stdout or done.stderr).strip() if done.returncode == 0 else ""
