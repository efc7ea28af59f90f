"""Simulators other than Verilator, through cocotb's runner."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from zeropoint.errors import InputError, ToolError
from zeropoint.toolchain import cache
from zeropoint.toolchain.hdl.sources import Sources, is_vhdl
from zeropoint.toolchain.process import first_error, tool_output

# Each open one's program, the flag that prints its version, and how to get it.
PROGRAMS = {
    "icarus": ("iverilog", "-V", "apt install iverilog"),
    "ghdl": ("ghdl", "--version", "apt install ghdl"),
}
_LIBRARY = "work"
_TIMESCALE = ("1ns", "1ps")


def languages(simulator: str | None = None) -> Any:
    """Those that a simulator takes. Without one, each of the runner's simulators with its own."""
    from cocotb_tools.runner import SUPPORTED_RUNNERS

    every = {name: list(kind.supported_gpi_interfaces) for name, kind in SUPPORTED_RUNNERS.items()}
    return every[simulator] if simulator else every


def version(simulator: str) -> str:
    return tool_output(PROGRAMS[simulator][:2]).partition("\n")[0] if simulator in PROGRAMS else ""


def require_simulator(simulator: str, needed_by: str) -> Any:
    from cocotb_tools.runner import get_runner

    try:
        runner = get_runner(simulator)
    except SystemExit:
        how = f' (on Debian or Ubuntu, "{PROGRAMS[simulator][2]}")' if simulator in PROGRAMS else ""
        raise ToolError(
            f"{needed_by}: needs the simulator {simulator}, which is not on PATH; install it{how}"
        ) from None
    runner.log.setLevel(logging.CRITICAL)
    return runner


def ghdl_flags(sources: Sources) -> list[str]:
    """They admit what vendors' tools do, such as std_logic_unsigned."""
    return [f"--std={sources.vhdl_standard % 100:02}", "-fsynopsys", "-frelaxed"]


def build(simulator: str, sources: Sources, files: Sequence[Path]) -> Path:
    """The build's folder. `files` are all that it reads."""
    from cocotb_tools.runner import VHDL, Verilog

    runner = require_simulator(simulator, sources.name)
    paths = [sources.path(file) for file in sources.files]
    verilog: dict[str, Any] = {
        "includes": [sources.path(folder) for folder in sources.include_folders],
        "defines": sources.defines,
    }

    def compile_into(folder: Path) -> None:
        log = folder / "build.log"
        try:
            runner.build(
                _LIBRARY,
                sources=[(VHDL if is_vhdl(path.name) else Verilog)(path) for path in paths],
                parameters=sources.literals,
                build_args=ghdl_flags(sources) if simulator == "ghdl" else [],
                hdl_toplevel=_top(sources),
                build_dir=folder,
                timescale=_TIMESCALE,
                waves=True,
                log_file=log,
                **({} if all(map(is_vhdl, sources.files)) else verilog),
            )
        except RuntimeError:
            cause = first_error(log).replace(f"{sources.path('.')}/", "")
            raise InputError(
                f"{sources.name}: {simulator} cannot compile the design: {cause}; "
                "correct that, or the file's sources, top, parameters or simulator"
            ) from None
        log.unlink()

    contents = (path.read_bytes() for path in files)
    key = cache.digest(simulator, version(simulator), repr(sources), *map(str, files), *contents)
    return cache.cached("simulators", key, compile_into)


def _top(sources: Sources) -> str:
    return sources.top.lower() if sources.is_vhdl else sources.top


def run(
    simulator: str,
    sources: Sources,
    built: Path,
    bench: str,
    folder: Path,
    log: Path,
    environment: Mapping[str, str],
    waves: Path | None,
) -> None:
    """The log tells how it ended. `folder` has links to the build, and `waves` no suffix yet."""
    runner, flags, plusargs = require_simulator(simulator, sources.name), [], []
    if simulator == "ghdl":
        flags = ghdl_flags(sources)
        plusargs = ["--assert-level=error", "--ieee-asserts=disable"]
        plusargs += [f"--vcd={waves}.vcd"] if waves else []
    elif waves:
        plusargs = [f"+dumpfile_path={waves}.fst"]
    with suppress(RuntimeError, SystemExit):
        runner.test(
            bench,
            _top(sources),
            _LIBRARY,
            "vhdl" if sources.is_vhdl else "verilog",
            test_args=flags,
            plusargs=plusargs,
            extra_env=environment,
            waves=bool(waves) and simulator == "icarus",
            parameters=sources.literals,
            build_dir=built,
            test_dir=folder,
            results_xml=str(log.with_suffix(".xml")),
            log_file=log,
        )
