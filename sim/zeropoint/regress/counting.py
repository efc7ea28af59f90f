"""Counting the lines and toggles of the emitted Verilog."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from zeropoint.errors import SimulationError
from zeropoint.isa.config import Config
from zeropoint.progress import Say
from zeropoint.regress.block_runs import BlockRun, run_block
from zeropoint.regress.blocks import BlockCase
from zeropoint.regress.case import Rig
from zeropoint.regress.code_coverage import CodeCoverage
from zeropoint.regress.suite import Suite
from zeropoint.sim.device import Device, Timing, open_device
from zeropoint.synth.designs import Design
from zeropoint.synth.ports import Fields


@dataclass(kw_only=True)
class _CountingRig(Rig):
    """Cases share a core, with a reset between them, as it takes a second to write its counts."""

    stack: ExitStack
    folder: Path
    files: list[tuple[Design, Path]] = field(default_factory=list)
    devices: dict[Config, Device] = field(default_factory=dict)

    def _file(self, design: Design) -> Path:
        self.files.append((design, self.folder / f"{len(self.files)}.dat"))
        return self.files[-1][1]

    @contextmanager
    def core(self, config: Config, timing: Timing) -> Iterator[Device]:
        if config not in self.devices:
            file = self._file(Design(config))
            opened = open_device(config, seed=self.seed, say=self.say, coverage=file)
            self.devices[config] = self.stack.enter_context(opened)
        device = self.devices[config]
        device.reset()
        device.set_timing(timing)
        device.watch_bus()
        yield device

    def block(
        self, design: Design, inputs: Mapping[str, Sequence[Fields]], stalls: tuple[float, float]
    ) -> BlockRun:
        return run_block(design, inputs, *stalls, self.seed, None, self.say, self._file(design))


def count_code(suite: Suite, seeds: Sequence[int], say: Say) -> list[CodeCoverage]:
    """Run seeds that have passed again, on builds that count."""
    with tempfile.TemporaryDirectory(prefix="zeropoint-") as name:
        with ExitStack() as stack:
            rig = _CountingRig(seeds[0], say, stack=stack, folder=Path(name))
            for rig.seed in seeds:
                case = suite.case(rig.seed)
                # The pipeline holds all four blocks, so one more build counts their stall logic.
                if isinstance(case, BlockCase) and case.design.block != "pipeline":
                    continue
                try:
                    case.run(rig)
                except SimulationError as error:
                    raise SimulationError(
                        f"seed {rig.seed} passes alone, but fails on the build that counts "
                        f"coverage, after seeds {seeds[0]} and up: {error}"
                    ) from None
        return [_read(design, file) for design, file in rig.files]


def _read(design: Design, file: Path) -> CodeCoverage:
    return CodeCoverage.read(file, design.label, lambda _: design.verilog(), design.flags)
