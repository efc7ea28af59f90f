"""One run of the design under cocotb."""

import json
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zeropoint.errors import InputError, SimulationError, ToolError, printable, quoted
from zeropoint.regress.dut.forks import run_forked
from zeropoint.regress.dut.script import Pauses, Script
from zeropoint.regress.dut.signals import Handle, Signal, Wire
from zeropoint.regress.dut.wiring import Wiring
from zeropoint.sim import builds
from zeropoint.toolchain.hdl import flat_top, runners
from zeropoint.toolchain.hdl.sources import Sources
from zeropoint.toolchain.process import first_error

VERILATOR = "verilator"
HANG_SECONDS = 60  # for a few cycles: only a loop that never ends takes so long
_BENCH = "zeropoint.sim.benches.dut"
_MEMORY_FILE_FAULT = re.compile(r"^(?:%\w+|ERROR): (.*\$readmem.*)", re.MULTILINE)
_ENDED_ITSELF = re.compile(
    r"%(Error|Fatal).*|^- [^:\n].*Verilog \$finish"  # Verilator
    r"|^(ERROR|FATAL): .*"  # Icarus
    r"|^.*\((assertion|report) (error|failure)\).*|ghdl\S*:error: .*",
    re.MULTILINE,
)
_HUNG = re.compile(r"^Timeout \(", re.MULTILINE)
_MIRRORED_PARENTS = 2


@dataclass(frozen=True)
class Run:
    """Cycles count rising edges from the start, the reset included."""

    ends: list[int]  # the last cycle of each step
    given: list[int]  # the cycle of each output beat; without a valid, all after the reset
    outputs: list[list[str]]  # their wires' bits, the highest first
    waits: int  # cycles in which the output was valid but not taken
    fault: str | None  # the rule that it broke
    cycle: int  # in which it ended


@dataclass(frozen=True)
class Simulator:
    name: str  # as in the design file
    sources: Sources
    build: Path  # Verilator's executable, or another's folder
    wiring: Wiring
    timeout: int  # cycles without a beat
    files: Path | None  # that the design finds as if they lay in its folder

    def run(
        self,
        script: Script,
        results: int,
        stalls: Pauses,
        seed: int,
        trace: Path | None = None,
        coverage: Path | None = None,
    ) -> Run:
        """Some simulators write the trace with another suffix."""
        job = self._job(script, results) | {"stalls": stalls, "seed": seed}
        with tempfile.TemporaryDirectory(prefix="zeropoint-") as name:
            scratch, top = Path(name), self.sources.top
            (scratch / "job.json").write_text(json.dumps(job))
            environment = builds.cocotb_environment(top, "dut", scratch) | {"ZEROPOINT_BENCH": name}
            log, folder = scratch / "simulator.log", self._working_folder(scratch)
            if self.name == VERILATOR:
                arguments = builds.cocotb_arguments(seed, trace)
                arguments += [f"+verilator+coverage+file+{coverage}"] * bool(coverage)
                run_forked(self.build, arguments, folder, log, environment)
            else:
                del environment["COCOTB_TRUST_INERTIAL_WRITES"]  # the runner knows who can
                waves = trace and trace.absolute().with_suffix("")
                runners.run(
                    self.name, self.sources, self.build, _BENCH, folder, log, environment, waves
                )
            return self._outcome(scratch, log)

    def _job(self, script: Script, results: int) -> dict[str, Any]:
        wiring, driven, read = self.wiring, list(script.words), dict[Handle, int]()

        def bits(signal: Signal | None) -> list[tuple[int, int]]:
            return [
                (driven.index(wire.handle), wire.low) for wire in (signal.wires if signal else ())
            ]

        def fields(wires: Sequence[Wire]) -> list[tuple[int, int, int]]:
            return [(read.setdefault(w.handle, len(read)), w.low, w.width) for w in wires]

        def flag(signal: Signal | None) -> tuple[Any, list[bool]]:
            wires = signal.wires if signal else ()
            return fields(wires), [wire.inverted for wire in wires]

        def reached(handles: Any) -> list[Any]:
            is_flat = self.sources.top == flat_top.TOP
            return [
                (
                    [flat_top.port_name(own.path)] if is_flat else own.path,
                    None if own.integer else own.width,
                )
                for own in handles
            ]

        columns = []
        for handle, words in script.words.items():
            half = bool(handle.integer and handle.integer.is_signed) << handle.width - 1
            columns.append((((words + half) % (1 << handle.width)) - half).tolist())
        steps = zip(
            zip(*columns, strict=True), script.kinds.tolist(), script.awaited.tolist(), strict=True
        )
        return {
            "steps": list(steps),
            "clock": bits(wiring.clock),
            "output_ready": bits(wiring.output.ready),
            "input_ready": flag(wiring.input.ready),
            "output_valid": flag(wiring.output.valid),
            "data": fields([wire for own in wiring.output.data.values() for wire in own.wires]),
            "inputs": reached(driven),
            "outputs": reached(read),
            "due": results if wiring.output.valid else None,
            "counts_beats": bool(wiring.input.valid and wiring.output.valid),
            "timeout": self.timeout,
            "hang_seconds": HANG_SECONDS,
        }

    def _outcome(self, scratch: Path, log: Path) -> Run:
        name, text = self.sources.name, log.read_text(errors="replace")
        text = text.replace(f"{self.sources.folder}/", "")
        if found := _MEMORY_FILE_FAULT.search(text):
            raise InputError(
                f"{name}: the design cannot load a file ({printable(found[1], 300)}); "
                "check the memory's size, and the path, which is from this file's folder"
            )
        if (unreachable := scratch / "unreachable").exists():
            raise InputError(
                f"{name}: {self.name} does not let cocotb reach the port "
                f"{quoted(unreachable.read_text())}; use another simulator, or make it a vector"
            )
        if found := _ENDED_ITSELF.search(text):
            raise SimulationError(f"the design ended the simulation: {printable(found[0], 300)}")
        if _HUNG.search(text):
            raise ToolError(
                f"{name}: simulated time stands still; "
                "look in the design for a loop that never ends"
            )
        if (result := scratch / "result.json").exists():
            return Run(**json.loads(result.read_text()))
        if "SimFailure" in text:
            raise SimulationError("the design ended the simulation, as with $finish")
        raise ToolError(f'cocotb failed: {first_error(log)}; run "zeropoint doctor"')

    def _working_folder(self, scratch: Path) -> Path:
        """Where more files must lie beside the design's, links stand in for its folder."""
        folder = self.sources.folder.resolve()
        if self.files is None and self.name == VERILATOR:
            return folder
        originals = [folder, *folder.parents[:_MIRRORED_PARENTS]]
        mirror = scratch / "mirror" / folder.relative_to(originals[-1])
        mirror.mkdir(parents=True)
        # The user's own files come before the layer's, and keep their names.
        pairs = [(self.build, mirror)] * (self.name != VERILATOR)
        pairs += zip(originals, (mirror, *mirror.parents), strict=False)
        for original, stand_in in [*pairs, *([(self.files, mirror)] if self.files else [])]:
            for path in original.glob("*"):
                with suppress(FileExistsError):
                    (stand_in / path.name).symlink_to(path)
        return mirror
