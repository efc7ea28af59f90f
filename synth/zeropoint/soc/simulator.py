"""The simulated SoC: Verilator runs it, and its bridge is a link like any other."""

import os
import struct
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from zeropoint.errors import SimulationError
from zeropoint.isa import registers
from zeropoint.progress import Say
from zeropoint.soc.boards import TOP
from zeropoint.soc.generation import Gateware
from zeropoint.soc.links import BridgeLink
from zeropoint.soc.memory_map import CORE_ORIGIN
from zeropoint.toolchain.process import first_error
from zeropoint.toolchain.verilator import build_simulator, require_verilator

_HARNESS = Path(__file__).with_name("harness.cpp")
_POLL_CYCLES = 2000
_FLAGS = (
    *("--top-module", TOP, "-O3", "--timescale-override", "1ns/1ns"),
    *("--x-initial", "unique", "--x-assign", "fast", "-Wno-fatal", "-Wno-lint", "-Wno-style"),
)
_ALWAYS_SETTLE = "-fno-ico-change-detect"


def _executable(gateware: Gateware, say: Say) -> Path:
    """No firmware and no model is part of it, so one build serves them all."""
    sources = [*sorted(gateware.folder.glob("*.v")), _HARNESS]
    files = {path.name: path.read_text() for path in sources}
    flags = [*_FLAGS, *filter(require_verilator(say).knows, [_ALWAYS_SETTLE])]
    return build_simulator(files, flags, gateware.system.label, say)


class SimulatedSoc(BridgeLink):
    """Its clock runs only while it is used. Its CPU stays in reset but for `run_cpu`."""

    name = "the simulated SoC"

    def __init__(self, gateware: Gateware, say: Say) -> None:
        executable = _executable(gateware, say)
        self._log = tempfile.NamedTemporaryFile(prefix="zeropoint-")  # noqa: SIM115
        ours, theirs = os.pipe()
        self._replies = open(ours, "rb")  # noqa: SIM115
        self._process = subprocess.Popen(
            [executable, str(theirs)],
            cwd=gateware.folder,  # for $readmemh
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            pass_fds=(theirs,),
            process_group=0,  # Ctrl-C is for us, and we end it
        )
        os.close(theirs)

    def _ask(self, sent: bytes, expected: int, cycles: int, hold_cpu: bool) -> bytes:
        """The bridge's answer, then what the console got."""
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(struct.pack("<4I", len(sent), expected, cycles, hold_cpu))
            self._process.stdin.write(sent)
            self._process.stdin.flush()
        if len(printed := self._replies.read(4)) < 4:
            self._process.wait()
            raise SimulationError(f"{self.name} stopped: {first_error(Path(self._log.name))}")
        return self._replies.read(expected + int.from_bytes(printed, "little"))

    def exchange(self, sent: bytes, expected: int) -> bytes:
        return self._ask(sent, expected, 0, True)[:expected]

    def read_words(self, address: int, count: int) -> list[int]:
        if address == CORE_ORIGIN + registers.STATUS.offset:  # the host waits, so time passes
            self._ask(b"", 0, _POLL_CYCLES, True)
        return super().read_words(address, count)

    def run_cpu(self, cycles: int) -> bytes:
        """Gives what the CPU printed in these cycles."""
        return self._ask(b"", 0, cycles, False)

    def close(self) -> None:
        assert self._process.stdin
        self._process.kill()
        self._process.wait()
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        self._replies.close()
        self._log.close()
