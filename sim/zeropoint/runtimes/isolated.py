"""A runtime in a process of its own: given a model that it dislikes, one may abort or print.

It is no fork, which would inherit the caller's TensorFlow and its threads. multiprocessing's spawn
would run the caller's script again, and loky takes three times this code's CPU time to start.
"""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from zeropoint.errors import ToolError, printable
from zeropoint.model.tensor import Array
from zeropoint.runtimes.oracles import Answer, run_runtime


def run_isolated(runtime: str, source: bytes, inputs: Sequence[Sequence[Array]]) -> list[Answer]:
    with tempfile.TemporaryDirectory(prefix="zeropoint-") as folder:
        result = Path(folder, "result")
        command = [sys.executable, "-P", "-m", __name__, str(result)]
        done = subprocess.run(
            command, input=pickle.dumps((runtime, source, inputs)), capture_output=True
        )
        if done.returncode:
            last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ToolError(
                f"{runtime} crashed on this model ({printable(last_words) or 'with no message'}); "
                "try another --match"
            )
        answers: list[Answer] | ToolError = pickle.loads(result.read_bytes())
    if isinstance(answers, ToolError):
        raise answers
    return answers


if __name__ == "__main__":
    outcome: list[Answer] | ToolError
    try:
        outcome = run_runtime(*pickle.load(sys.stdin.buffer))
    except ToolError as error:
        outcome = error
    Path(sys.argv[1]).write_bytes(pickle.dumps(outcome))
