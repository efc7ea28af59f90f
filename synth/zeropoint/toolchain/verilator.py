"""Verilator: finding or installing it, and building simulators with it."""

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from zeropoint.errors import Say, ToolError
from zeropoint.toolchain import cache, conda
from zeropoint.toolchain.process import run_tool, tool_output

OLDEST_VERSION = "5.036"  # what cocotb 2 needs
_PACKAGES = [f"verilator >={OLDEST_VERSION},<6", "lz4-c", "zlib"]  # FST needs the last two
# The package also asks for a compiler, Python and Perl; the user's own serve, or none is needed.
_NEEDED = {"verilator", "lz4-c", "zlib", "libzlib", "libstdcxx", "libgcc", "libgomp", "libcxx"}
_INSTALLED = ("tools", "verilator")
_OPTIMISE = ("OPT_FAST=-O2", "OPT_GLOBAL=-O2")
EXECUTABLE = "simulator"


@dataclass(frozen=True)
class Verilator:
    program: Path
    version: str
    prefix: Path | None = None  # set for the copy in our cache

    @property
    def environment(self) -> dict[str, str]:
        return {"VERILATOR_ROOT": str(self.prefix / "share" / "verilator")} if self.prefix else {}

    def knows(self, flag: str) -> bool:
        return bool(tool_output([self.program, flag, "--version"], self.environment))

    def run(self, arguments: Sequence[str | Path], folder: Path, log: Path) -> None:
        run_tool("Verilator", [self.program, *arguments], folder, log, self.environment)


def _probe(program: Path, prefix: Path | None = None) -> Verilator | None:
    found = re.match(r"Verilator (\d+\.\d+)", tool_output([program, "--version"]))
    return Verilator(program, found[1], prefix) if found else None


def _on_path() -> Verilator | None:
    program = shutil.which("verilator")
    return _probe(Path(program)) if program else None


def find_verilator() -> Verilator | None:
    """One that is new enough, from PATH or from our cache."""
    found = _on_path()
    if found and float(found.version) >= float(OLDEST_VERSION):
        return found
    prefix = cache.finished(*_INSTALLED)
    return _probe(prefix / "bin" / "verilator_bin", prefix) if prefix else None


def why_missing() -> str:
    found = _on_path()
    if found:
        return f"the Verilator on PATH is {found.version}, older than {OLDEST_VERSION}"
    return "Verilator is not on PATH"


def require_verilator(say: Say) -> Verilator:
    """Find Verilator, or say so and install conda-forge's into the cache."""
    if found := find_verilator():
        return found

    def install(prefix: Path) -> None:
        say(f"{why_missing()}; installing conda-forge's into {prefix}")
        conda.install(prefix, _PACKAGES, _NEEDED)

    try:
        if conda.is_offline():
            raise conda.DownloadError("ZEROPOINT_OFFLINE forbids a download")
        prefix = cache.cached(*_INSTALLED, install)
        if found := find_verilator():
            return found
        raise conda.DownloadError(f"the copy in {prefix} does not run (delete it to try again)")
    except conda.DownloadError as error:
        raise ToolError(
            f"{why_missing()}, and {error}; put Verilator {OLDEST_VERSION} or newer on PATH "
            '("conda install -c conda-forge verilator", or see https://verilator.org), '
            "or run again with network access and without ZEROPOINT_OFFLINE"
        ) from None


def find_compiler() -> str | None:
    names = [os.environ["CXX"]] if os.environ.get("CXX") else ["g++", "c++", "clang++"]
    return next((name for name in names if shutil.which(name.split()[0])), None)


def _require_build_tools() -> str:
    compiler = find_compiler()
    if compiler is None or not shutil.which("make"):
        missing = "a C++ compiler" if compiler is None else "make"
        raise ToolError(
            f"Verilator needs {missing}, and none is on PATH; install one "
            '(on Debian or Ubuntu, "apt install build-essential")'
        )
    return compiler


def build_simulator(
    files: Mapping[str, str],
    arguments: Sequence[str],
    description: str,
    say: Say,
) -> Path:
    """Build an executable from Verilog, C++ and control files, or take it from the cache."""
    verilator = require_verilator(say)
    key = cache.digest(verilator.version, *_OPTIMISE, *arguments, *files, *files.values())

    def build(folder: Path) -> None:
        compiler = _require_build_tools()
        if any(character.isspace() for character in f"{folder}{verilator.prefix}"):
            raise ToolError(
                f"{cache.cache_root()}: make cannot build in a path with spaces; "
                "set ZEROPOINT_CACHE to a folder without them"
            )
        say(f"building {description} with Verilator {verilator.version} (kept for later runs)")
        for name, text in files.items():
            (folder / name).write_text(text)
        sources = [folder / name for name in files if not name.endswith(".h")]
        flags = ["--cc", "--exe", "--prefix", "Vtop", "-Mdir", "objects", "-o", f"../{EXECUTABLE}"]
        if verilator.prefix:
            libraries = verilator.prefix / "lib"
            flags += ["-CFLAGS", f"-I{verilator.prefix / 'include'}"]
            flags += ["-LDFLAGS", f"-L{libraries} -Wl,-rpath,{libraries}"]
        log = folder / "build.log"
        verilator.run([*flags, *arguments, *sources], folder, log)
        # Verilator's makefile names the tools of the machine that built Verilator.
        tools = [f"CXX={compiler}", f"LINK={compiler}", "AR=ar", f"PYTHON3='{sys.executable}'"]
        make = [
            "make",
            "-C",
            "objects",
            "-f",
            "Vtop.mk",
            f"-j{os.cpu_count() or 1}",
            *tools,
            *_OPTIMISE,
        ]
        run_tool("The C++ build", make, folder, log, {**verilator.environment, "MAKEFLAGS": ""})
        shutil.rmtree(folder / "objects")

    return cache.cached("simulators", key, build) / EXECUTABLE
