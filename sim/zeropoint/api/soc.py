"""The core in a LiteX SoC: the user's own, or ours for a board."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zeropoint.api.config_file import load_config
from zeropoint.api.export import config_for
from zeropoint.api.inputs import Inputs
from zeropoint.api.models import ConfigLike, PathLike
from zeropoint.api.remote import GoldenSequence, RemoteCore, SocRun, judge, prepare_batch
from zeropoint.errors import InputError
from zeropoint.files.folders import check_replaceable, write_folder
from zeropoint.files.guard import guarded
from zeropoint.program.program import Program
from zeropoint.progress import Progress, Say, quiet
from zeropoint.soc import bitstream, guide
from zeropoint.soc.boards import ARTY, BAUD, SIM, ULX3S, System, choose_system
from zeropoint.soc.firmware.build import IMAGE, Job, build_firmware, firmware_bytes, model_source
from zeropoint.soc.firmware.console import run_firmware
from zeropoint.soc.fit import check_fit
from zeropoint.soc.generation import Gateware, generate
from zeropoint.soc.memory_map import CORE_ORIGIN
from zeropoint.soc.remote import core_bytes
from zeropoint.soc.simulator import SimulatedSoc
from zeropoint.synth.targets import Resources
from zeropoint.toolchain.fpga import require_packer, require_tool
from zeropoint.toolchain.litex import require_litex
from zeropoint.toolchain.riscv import require_riscv
from zeropoint.toolchain.verilator import make_variables, require_verilator


def add_to_litex(
    soc: Any, *, config: ConfigLike = "base", memory: str = "bus", origin: int = CORE_ORIGIN
) -> None:
    """Add the core to a LiteX SoC that has its main RAM: registers at `origin`, and an interrupt.

    The core reaches that RAM through the main bus, or with "dram" by a LiteDRAM port of its own.
    """
    require_litex("litex", "litedram")
    from zeropoint.soc.gateware.core import add_core

    add_core(soc, load_config(config), memory, origin)


@dataclass(frozen=True)
class Soc:
    files: list[Path]
    gateware: Gateware
    steps: list[guide.Step]
    run: SocRun | None  # of the model, in simulation
    bitstream: Path | None = None
    fmax_mhz: float | None = None
    used: Resources | None = None


def _check_request(system: System, program: Program | None, inputs: Inputs, build: bool) -> None:
    if inputs is not None and program is None:
        raise InputError("an input is for a model; add --model, or leave --input out")
    if inputs is not None and not system.has_cpu and system.board is not SIM:
        raise InputError('without a CPU nothing holds an input; give it to "zeropoint run"')
    if build and system.board is SIM:
        raise InputError("a simulated SoC has no bitstream; leave --build out, or choose a board")
    check_fit(system)


def _check_memory(system: System, program: Program, inferences: int) -> None:
    def needs(count: int) -> int:
        return firmware_bytes(program, count) if system.has_cpu else core_bytes(program)

    if needs(inferences) <= system.memory_bytes:
        return
    remedy = "use a smaller model, or end it early with --until"
    if needs(1) <= system.memory_bytes:
        most = (system.memory_bytes - needs(0)) // (needs(1) - needs(0))
        remedy = f"the firmware holds its inputs, so give at most {most:,}"
    elif firmware_bytes(program, 1) <= ARTY.dram_bytes:
        remedy += "; the arty with a CPU has room"
    raise InputError(
        f"{program.model.name}: needs {needs(inferences):,} bytes of memory, and {system.label}, "
        f"has {system.memory_bytes:,}; {remedy}"
    )


def _require_tools(system: System, has_model: bool, build: bool, say: Say) -> None:
    """A missing one should show before the slow work."""
    require_litex()
    if system.has_cpu and (has_model or system.board is not SIM):
        require_riscv()
    if system.board is SIM and has_model:
        require_verilator(say)
        make_variables()
    if build and system.board is ULX3S:
        require_tool("yosys", say)
        require_packer(say)


def _simulate(
    gateware: Gateware, job: Job, image: bytes | None, say: Say, progress: Callable[..., None]
) -> SocRun:
    program, total = job.program, len(job.inputs)
    with closing(SimulatedSoc(gateware, say)) as soc:
        if image is None:
            core = RemoteCore(soc)
            core.load(program)
            return core.run_batch(job.inputs, job.reset_state, progress)
        printed = run_firmware(
            soc, gateware.memory_origin, image, program, lambda done: progress(done, total)
        )
    return judge(program, printed.inferences, job.expected, printed.cycles, printed.cpu_cycles)


@guarded()
def build_soc(
    folder: PathLike,
    *,
    board: str,
    program: Program | None = None,
    inputs: Inputs = None,
    config: ConfigLike | None = None,
    device: str | None = None,
    cpu: str = "vexriscv",
    memory: str | None = None,
    baud: int = BAUD,
    clock_mhz: int | None = None,
    build: bool = False,
    seed: int = 0,
    reset_state: bool = False,
    say: Say = quiet,
    progress: Progress = quiet,
) -> Soc:
    """Write a SoC, and firmware for `program`, into a new folder or one that only we wrote to.

    The board "sim" runs the program. For "ulx3s", `build` goes on to a bitstream.
    """
    system = choose_system(board, config_for(program, config), device, cpu, memory, baud, clock_mhz)
    _check_request(system, program, inputs, build)
    check_replaceable(target := Path(folder), "soc")
    if program:
        _check_memory(system, program, 1)
    _require_tools(system, program is not None, build, say)
    job = None
    if program and (system.has_cpu or system.board is SIM):
        batch = prepare_batch(program, inputs, seed, say)
        _check_memory(system, program, len(batch))
        job = Job(program, batch, GoldenSequence(program).outputs(batch, reset_state), reset_state)
    # The C driver may refuse the model, and that too should show before the slow work.
    source = model_source(job.program) if job and system.has_cpu else None

    gateware = generate(system, say)
    files, run, built = gateware.files(), None, None
    if job and source:
        files |= build_firmware(gateware, job, source, say)
    if job and system.board is SIM:
        run = _simulate(gateware, job, files.get(IMAGE), say, progress)
    if system.device:
        files[bitstream.SCRIPT] = bitstream.synthesis_script(gateware).encode()
    if build and system.board is ULX3S:
        built = bitstream.build_bitstream(gateware, say)
        files |= {path.name: path.read_bytes() for path in built.files}
    files["README.md"] = guide.readme(system, files).encode()
    paths, steps = write_folder(target, "soc", files), guide.next_steps(system, files)
    if built is None:
        return Soc(paths, gateware, steps, run)
    return Soc(
        paths, gateware, steps, run, target / bitstream.BITSTREAM, built.fmax_mhz, built.used
    )
