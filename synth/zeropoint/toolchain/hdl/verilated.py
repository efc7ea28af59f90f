"""The user's own Verilog through Verilator: a simulator for cocotb."""

import ast
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from zeropoint.errors import InputError, ToolError
from zeropoint.files import guard
from zeropoint.progress import Say
from zeropoint.toolchain import cache
from zeropoint.toolchain.hdl.sources import Sources
from zeropoint.toolchain.process import first_error
from zeropoint.toolchain.verilator import (
    EXECUTABLE,
    OBJECTS,
    Verilator,
    build_key,
    cocotb_flags,
    compile_cpp,
    cpp_flags,
    make_variables,
    require_verilator,
)

_FLAGS = (
    *("--vpi", "--trace", "--assert", "--no-timing", "--no-MMD", "-Wno-fatal"),
    *("--timescale-override", "1ns/1ns", "--x-initial", "unique", "--x-assign", "unique"),
)
_OPTIMISE = ("OPT_FAST=-Og", "OPT_GLOBAL=-O0")  # Python sets the pace, so a quick build is best
_MAIN = Path(__file__).with_name("forking_main.cpp")
MACROS = ("VERILATOR", "verilator", "SYSTEMVERILOG")  # that it defines
_USER_FOLDERS = re.compile(rb"^VM_USER_DIR = .*?\n\n", re.MULTILINE | re.DOTALL)
_SOURCE = re.compile(rb'^S [^"]*(?:"[^"]*" )?"(.*)"$', re.MULTILINE)
_STRING = re.compile(rb'"(?:[^"\\\n]|\\.)*"')


@dataclass(frozen=True)
class Verilated:
    """A design as C++, in a scratch folder."""

    verilator: Verilator
    objects: Path

    def build(self, description: str, say: Say) -> Path:
        """The executable. The cache's key is the C++, so an edit to any included file counts."""
        texts = [path.read_bytes() for path in sorted(self.objects.iterdir())]
        key = build_key(self.verilator, *_OPTIMISE, *texts)

        def build(folder: Path) -> None:
            make_variables()
            version = self.verilator.version
            say(f"building {description} with Verilator {version} (kept for later runs)")
            shutil.copytree(self.objects, folder / OBJECTS)
            compile_cpp(self.verilator, folder, _OPTIMISE)

        return cache.cached("simulators", key, build) / EXECUTABLE


@contextmanager
def verilate(sources: Sources, say: Say, more_flags: Sequence[str] = ()) -> Iterator[Verilated]:
    """Verilator runs in the sources' folder, and writes nothing there."""
    from cocotb_tools import config

    verilator, name, folder = require_verilator(say), sources.name, sources.folder
    arguments = (
        *("--public-flat-rw", "--top-module", sources.top, *more_flags),
        *(f"-I{own}" for own in sources.include_folders),
        *(f"-D{macro}={value}" for macro, value in sources.defines.items()),
        *(f"-G{parameter}={value}" for parameter, value in sources.literals.items()),
        *(f"./{file}" if file[0] in "+-" else file for file in sources.files),
    )
    with tempfile.TemporaryDirectory(prefix="zeropoint-") as scratch:
        objects, log = Path(scratch, OBJECTS), Path(scratch, "verilator.log")
        flags = [*cpp_flags(verilator, objects), *_FLAGS, *cocotb_flags(), _MAIN.name]
        flags += ["-LDFLAGS", "-ldl"]
        try:
            verilator.run([*flags, *arguments], folder, log)
        except ToolError:
            if "%Error" not in log.read_text(errors="replace"):
                raise
            raise InputError(
                f"{name}: Verilator cannot compile the design: {first_error(log)}; "
                "correct that, or the file's sources, top or parameters"
            ) from None
        main = config.share_dir / "lib" / "verilator" / "verilator.cpp"
        shutil.copyfile(main, objects / "cocotb_main.h")
        shutil.copyfile(_MAIN, objects / _MAIN.name)
        # The user's folder is no part of the cache's key, and make must not look there.
        makefile = objects / "Vtop.mk"
        makefile.write_bytes(_USER_FOLDERS.sub(b"", makefile.read_bytes()))
        for path in _files_read(objects):
            guard.add_input(folder / path)
        for listing in objects.glob("*.dat"):  # of times and scratch paths
            listing.unlink()
        yield Verilated(verilator, objects)


def _files_read(objects: Path) -> Iterator[str]:
    """The sources with all that they include, and each string that the design may open."""
    names = _SOURCE.findall((objects / "Vtop__verFiles.dat").read_bytes())
    for text in (path.read_bytes() for path in objects.glob("Vtop*.cpp")):
        if b"VL_READMEM" in text or b"VL_FOPEN" in text:
            names += [ast.literal_eval(f"b{own.decode()}") for own in _STRING.findall(text)]
    return (os.fsdecode(name) for name in names if name and b"\0" not in name)
