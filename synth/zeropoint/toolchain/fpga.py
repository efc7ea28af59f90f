"""Yosys and nextpnr, from the YoWASP packages or from PATH."""

import os
import re
import shutil
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from zeropoint.errors import ToolError
from zeropoint.toolchain.process import run_tool, tool_output


@dataclass(frozen=True)
class FpgaTool:
    name: str
    program: Path

    def version(self) -> str:
        found = re.search(r"\d+\.\d+(\.\d+)?", tool_output([self.program, "--version"]))
        return found[0] if found else "unknown"

    def run(self, arguments: Sequence[str], folder: Path) -> None:
        """Name files relative to `folder`: a YoWASP tool sees little else."""
        # The tool writes its own log: YoWASP's Yosys loses its standard output once it runs ABC.
        log = f"{self.name}.log"
        run_tool(
            self.name,
            [self.program, "-q", "-l", log, *arguments],
            folder,
            folder / log,
            logs_itself=True,
        )


def find_tool(name: str) -> FpgaTool | None:
    # The packaged build comes first because the published figures are measured with it.
    places = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    program = shutil.which(f"yowasp-{name}", path=places) or shutil.which(name)
    return FpgaTool(name, Path(program)) if program else None


def require_tool(name: str) -> FpgaTool:
    if tool := find_tool(name):
        return tool
    raise ToolError(f'{name} is not installed; run "pip install yowasp-{name}", or put it on PATH')
