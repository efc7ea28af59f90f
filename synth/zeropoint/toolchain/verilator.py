"""Verilator: finding or installing it, and building simulators with it."""

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from zeropoint.errors import ToolError
from zeropoint.progress import Say
from zeropoint.toolchain import cache, conda
from zeropoint.toolchain.process import run_tool, tool_output

OLDEST_VERSION = "5.036"  # what cocotb 2 needs
_PACKAGES = [f"verilator >={OLDEST_VERSION},<6", "lz4-c", "zlib"]  # FST needs the last two
# The package also asks for a compiler, Python and Perl; the user's own serve, or none is needed.
_NEEDED = {"verilator", "lz4-c", "zlib", "libzlib", "libstdcxx", "libgcc", "libgomp", "libcxx"}
_INSTALLED = ("tools", "verilator")
_OPTIMISE = ("OPT_FAST=-O2", "OPT_GLOBAL=-O2")
EXECUTABLE = "simulator"
OBJECTS = "objects"
# make and the shell both split and unquote paths. So a build sees our copy of Verilator through a
# link of this name, and other folders through the environment.
_LINK = "verilator"
_FATAL = Path(__file__).with_name("fatal.cpp")


@dataclass(frozen=True)
class Verilator:
    program: Path
    version: str
    prefix: Path | None = None  # set for the copy in our cache

    @property
    def environment(self) -> dict[str, str]:
        names = {"ZEROPOINT_PYTHON": sys.executable}
        if self.prefix:
            names["VERILATOR_ROOT"] = str(self.prefix / "share" / "verilator")
            names["ZEROPOINT_LIBRARIES"] = str(self.prefix / "lib")
        return names

    @property
    def library_flags(self) -> list[str]:
        """Where the copy in our cache has the libraries that FST needs."""
        if not self.prefix:
            return []
        flags = ["-CFLAGS", f"-I{_LINK}/include", "-LDFLAGS", _search("ZEROPOINT_LIBRARIES")]
        # Its preprocessor cannot read the `std` package from a path with these.
        return flags + ["--no-std"] * any(mark in str(self.prefix) for mark in '"\\$')

    def prepare_make(self, objects: Path) -> list[str]:
        """Link our copy into a build's folder. Returns the variables for make."""
        variables = [*make_variables(), "CURDIR=."]
        if not self.prefix:
            return variables
        (objects / _LINK).unlink(missing_ok=True)
        (objects / _LINK).symlink_to(self.prefix)
        return [*variables, f"VERILATOR_ROOT={_LINK}/share/verilator"]

    def knows(self, flag: str) -> bool:
        return bool(tool_output([self.program, flag, "--version"], self.environment))

    def run(self, arguments: Sequence[str | Path], folder: Path, log: Path) -> None:
        run_tool("Verilator", [self.program, *arguments], folder, log, self.environment)


def _search(variable: str) -> str:
    """Linker flags for the folder of shared libraries that this environment variable names."""
    return f'-L"$${variable}" -Xlinker -rpath -Xlinker "$${variable}"'


def cocotb_flags() -> list[str]:
    """They link cocotb's library. Its folder is in them too, so that it counts in a cache's key."""
    linking = f"{_search('ZEROPOINT_COCOTB')} -lcocotbvpi_verilator"
    return ["-LDFLAGS", linking, "-CFLAGS", f"-DCOCOTB_AT={cache.digest(_cocotb_libraries())}"]


def _cocotb_libraries() -> str:
    from cocotb_tools import config

    return str(config.libs_dir)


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


def make_variables() -> list[str]:
    """This machine's tools. Verilator's makefile names those of the machine that built it."""
    compiler = find_compiler()
    if compiler is None or not shutil.which("make"):
        missing = "a C++ compiler" if compiler is None else "make"
        raise ToolError(
            f"Verilator needs {missing}, and none is on PATH; install one "
            '(on Debian or Ubuntu, "apt install build-essential")'
        )
    return [f"CXX={compiler}", f"LINK={compiler}", "AR=ar", 'PYTHON3="$$ZEROPOINT_PYTHON"']


def cpp_flags(verilator: Verilator, objects: Path) -> list[str]:
    """They make Verilator write the C++ of an executable, and its makefile, into `objects`."""
    output = ["-Mdir", str(objects), "-o", f"../{EXECUTABLE}"]
    fatal = ["-CFLAGS", "-DVL_USER_FATAL", _FATAL.name]
    return ["--cc", "--exe", "--prefix", "Vtop", *output, *fatal, *verilator.library_flags]


def compile_cpp(verilator: Verilator, folder: Path, optimise: Sequence[str] = _OPTIMISE) -> None:
    """From the C++ in the folder's `OBJECTS` to its `EXECUTABLE`.

    Verilator's own library is most of a small design's build, so it is kept for the next design.
    """
    objects, log = folder / OBJECTS, folder / "build.log"
    jobs = f"-j{os.cpu_count() or 1}"
    variables = [*verilator.prepare_make(objects), *optimise]
    make = ["make", "-s", "-C", str(objects), "-f", "Vtop.mk", jobs, *variables]
    environment = {
        **verilator.environment,
        "ZEROPOINT_COCOTB": _cocotb_libraries(),
        "MAKEFLAGS": "",
    }
    shutil.copyfile(_FATAL, objects / _FATAL.name)
    listed = re.findall(r"^\s+(verilated\w*) ", (objects / "Vtop_classes.mk").read_text(), re.M)
    library = [f"{name}.o" for name in listed]

    def build_library(kept: Path) -> None:
        run_tool("The C++ build", [*make, *library], folder, log, environment)
        for name in library:
            shutil.copyfile(objects / name, kept / name)

    if commands := tool_output([*make, "--dry-run", "--always-make", *library], environment):
        compiler = tool_output([*str(find_compiler()).split(), "--version"])
        key = cache.digest(verilator.version, compiler, *sorted(commands.splitlines()))
        kept = cache.cached("verilator-libraries", key, build_library)
        for name in library:
            shutil.copyfile(kept / name, objects / name)
    run_tool("The C++ build", make, folder, log, environment)
    shutil.rmtree(objects)


def build_key(verilator: Verilator, *parts: str | bytes) -> str:
    """An executable finds its libraries by their paths, so a moved cache builds it again."""
    return cache.digest(verilator.version, str(verilator.prefix), _FATAL.read_bytes(), *parts)


def build_simulator(
    files: Mapping[str, str],
    arguments: Sequence[str],
    description: str,
    say: Say,
) -> Path:
    """Build an executable from Verilog, C++ and control files, or take it from the cache."""
    verilator = require_verilator(say)
    key = build_key(verilator, *_OPTIMISE, *arguments, *files, *files.values())

    def build(folder: Path) -> None:
        make_variables()
        say(f"building {description} with Verilator {verilator.version} (kept for later runs)")
        for name, text in files.items():
            (folder / name).write_text(text)
        sources = [name for name in files if not name.endswith(".h")]
        flags = cpp_flags(verilator, Path(OBJECTS))
        verilator.run([*flags, *arguments, *sources], folder, folder / "build.log")
        compile_cpp(verilator, folder)

    return cache.cached("simulators", key, build) / EXECUTABLE
