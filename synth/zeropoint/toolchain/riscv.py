"""The C compiler for a SoC's RISC-V. conda-forge has none for bare metal, so it is only found."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from zeropoint.errors import ToolError
from zeropoint.toolchain.process import run_tool, tool_output

REMEDY = "apt install gcc-riscv64-unknown-elf"
MACHINE = ("-march=rv32im", "-mabi=ilp32")
_TRIPLES = (
    "riscv64-unknown-elf",
    "riscv32-unknown-elf",
    "riscv64-elf",
    "riscv32-elf",
    "riscv-none-elf",
    "riscv64-none-elf",
    "riscv32-none-elf",
    "riscv-none-embed",
)


@dataclass(frozen=True)
class RiscvCompiler:
    triple: str
    version: str

    def run(self, tool: str, arguments: Sequence[str | Path], folder: Path) -> None:
        """`tool` is such as "gcc" or "objcopy"."""
        name = f"{self.triple}-{tool}"
        run_tool(name, [name, *arguments], folder, folder / "build.log")


def find_riscv() -> RiscvCompiler | None:
    for triple in _TRIPLES:
        program = shutil.which(f"{triple}-gcc")
        if program and (version := tool_output([program, "-dumpversion"])):
            return RiscvCompiler(triple, version)
    return None


def require_riscv() -> RiscvCompiler:
    if found := find_riscv():
        return found
    raise ToolError(
        f"a SoC with a CPU needs {_TRIPLES[0]}-gcc, and none is on PATH; install it "
        f'(on Debian or Ubuntu, "{REMEDY}"), or use --cpu none'
    )
