"""cocotb's runner for Verilator, on the Verilator that we find or install."""

from pathlib import Path

from cocotb_tools import runner

from zeropoint.progress import Say
from zeropoint.toolchain.verilator import Verilator, require_verilator


class _Runner(runner.Verilator):
    """cocotb looks only on PATH, and trusts the tools that Verilator's makefile names."""

    def __init__(self, verilator: Verilator) -> None:
        super().__init__()
        self._verilator = verilator

    def _simulator_in_path_build_only(self) -> None:
        self.executable = str(self._verilator.program)

    def _build_command(self) -> list[list[str]]:
        self.env |= self._verilator.environment
        verilate, make = super()._build_command()
        variables = self._verilator.prepare_make(Path(self.build_dir))
        return [[*verilate, *self._verilator.library_flags], [*make, *variables]]


def cocotb_runner(*, say: Say = lambda _: None) -> runner.Runner:
    """In place of cocotb's `get_runner("verilator")`. It needs no Verilator on PATH."""
    return _Runner(require_verilator(say))
