"""Running a user's own commands in a folder that `zeropoint verilog` wrote."""

import os
import subprocess
import sys
from pathlib import Path

from zeropoint.toolchain.verilator import require_verilator


def shell(command, folder, timeout=1200):
    """With Verilator and this Python's programs on PATH. Returns the status and all output."""
    verilator = require_verilator(print)
    folders = [verilator.program.parent, Path(sys.executable).parent, os.environ["PATH"]]
    # conda-forge's makefile names the tools of the machine that built it.
    tools = "CXX=g++ LINK=g++ AR=ar PYTHON3=python OPT_FAST=-O0 OPT_GLOBAL=-O0"
    environment = {"PATH": os.pathsep.join(map(str, folders)), "MAKEFLAGS": tools}
    done = subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=os.environ | environment | {"XDG_CACHE_HOME": str(Path(folder, "cache").absolute())},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=timeout,
    )
    return done.returncode, done.stdout


def passing(command, folder):
    status, output = shell(command, folder)
    assert status == 0, output[-3000:]
    return output


def documented(folder, *words):
    """The one command in the folder's own page that has all of these words."""
    lines = Path(folder, "ports.md").read_text().partition("```sh\n")[2].partition("```")[0]
    (command,) = [line for line in lines.splitlines() if all(word in line for word in words)]
    return command
