"""One run of the design under cocotb."""

import json
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from zeropoint.errors import InputError, SimulationError, ToolError, printable
from zeropoint.regress.dut.units import Beat
from zeropoint.regress.dut.wiring import Stream, Wiring
from zeropoint.sim import builds
from zeropoint.toolchain.process import first_error, run_tool

HANG_SECONDS = 60  # for a few cycles: only a loop that never ends takes so long
_MEMORY_FILE_FAULT = re.compile(r"^%\w+: (.*\$readmem.*)", re.MULTILINE)
_ENDED_ITSELF = re.compile(r"%(Error|Fatal).*|^- [^:\n].*Verilog \$finish", re.MULTILINE)
_HUNG = re.compile(r"^Timeout \(", re.MULTILINE)
_MIRRORED_PARENTS = 2


class Pauses(NamedTuple):
    """In each cycle a pause begins with `chance`, and lasts up to `longest` cycles."""

    chance: float = 0.0
    longest: int = 1

    def __str__(self) -> str:
        return f"{self.chance:g}" + (f" of up to {self.longest} cycles" if self.longest > 1 else "")


@dataclass(frozen=True)
class Run:
    """Cycles count rising edges from the start, the reset included."""

    taken: list[int]  # the cycle of each input beat
    given: list[int]  # and of each output beat
    outputs: list[list[str]]  # each beat's words, in hexadecimal
    waits: int  # cycles in which the output was valid but not taken
    fault: str | None  # timeout, extra, changed or dropped
    cycle: int  # in which it ended


@dataclass(frozen=True)
class Simulator:
    name: str  # the file that describes the design
    top: str
    executable: Path
    wiring: Wiring
    timeout: int  # cycles without a beat
    folder: Path  # from which the design opens files
    vectors: Path | None  # files that it also finds there

    def run(
        self,
        beats: Sequence[Beat],
        outputs: int,
        stalls: tuple[Pauses, Pauses],
        seed: int,
        trace: Path | None = None,
    ) -> Run:
        job = self._ports() | {
            "beats": [
                [f"{signal.pack(beat[key]):x}" for key, signal in self.wiring.input.data.items()]
                for beat in beats
            ],
            "outputs": outputs,
            "stalls": {"input": stalls[0], "output": stalls[1]},
            "timeout": self.timeout,
            "hang_seconds": HANG_SECONDS,
            "seed": seed,
        }
        with tempfile.TemporaryDirectory(prefix="zeropoint-") as name:
            scratch = Path(name)
            (scratch / "job.json").write_text(json.dumps(job))
            environment = builds.cocotb_environment(self.top, "dut", scratch)
            environment["ZEROPOINT_BENCH"] = name
            command: list[str | Path] = [self.executable, *builds.cocotb_arguments(seed, trace)]
            log, result = scratch / "simulator.log", scratch / "result.json"
            with suppress(ToolError):  # the log tells the design's failure from the tool's
                run_tool("cocotb", command, self._working_folder(scratch), log, environment)
            self._check_log(log.read_text(errors="replace"))
            if not result.exists():
                raise ToolError(f'cocotb failed: {first_error(log)}; run "zeropoint doctor"')
            return Run(**json.loads(result.read_text()))

    def _ports(self) -> dict[str, Any]:
        def stream(own: Stream) -> dict[str, Any]:
            return asdict(own) | {"data": [asdict(signal) for signal in own.data.values()]}

        wiring = self.wiring
        return asdict(wiring) | {"input": stream(wiring.input), "output": stream(wiring.output)}

    def _check_log(self, log: str) -> None:
        if found := _MEMORY_FILE_FAULT.search(log):
            raise InputError(
                f"{self.name}: the design cannot load a file ({printable(found[1], 300)}); "
                "check the memory's size, and the path, which is from this file's folder"
            )
        if found := _ENDED_ITSELF.search(log):
            raise SimulationError(f"the design ended the simulation: {printable(found[0], 300)}")
        if _HUNG.search(log):
            raise ToolError(
                f"{self.name}: simulated time stands still; "
                "look in the design for a loop that never ends"
            )

    def _working_folder(self, scratch: Path) -> Path:
        """With vectors, links that stand in for the file's folder, so none is written there."""
        if self.vectors is None:
            return self.folder
        originals = [self.folder, *self.folder.parents[:_MIRRORED_PARENTS]]
        mirror = scratch / "mirror" / self.folder.relative_to(originals[-1])
        mirror.mkdir(parents=True)
        # The user's own files come first, and keep their names.
        pairs = [*zip(originals, (mirror, *mirror.parents), strict=False), (self.vectors, mirror)]
        for original, stand_in in pairs:
            for path in original.glob("*"):
                with suppress(FileExistsError):
                    (stand_in / path.name).symlink_to(path)
        return mirror
