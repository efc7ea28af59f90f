"""Picolibc, built once by LiteX's own recipe, for its BIOS and for firmware that needs maths."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from zeropoint.progress import Say
from zeropoint.toolchain import litex
from zeropoint.toolchain.cache import cached, digest
from zeropoint.toolchain.process import run_tool
from zeropoint.toolchain.riscv import require_riscv

_ARCHIVE = "__libc.a"  # the recipe's name for it, before it adds LiteX's console
_KEPT = ("cross.txt", "picolibc.h", _ARCHIVE)  # each made from those before it


def _sources() -> Path:
    return litex.package_folder("pythondata_software_picolibc") / "data"


def c_library(say: Say) -> Path:
    versions, compiler = litex.require_litex(), require_riscv()
    soc = litex.package_folder("litex") / "soc"

    def build(folder: Path) -> None:
        with TemporaryDirectory(prefix="zeropoint-") as work:  # the cache's path may trouble make
            build_in(Path(work), folder)

    def build_in(work: Path, folder: Path) -> None:
        litex.check_buildable(work, "TMPDIR")
        say("building picolibc for the RISC-V (kept for later runs)")
        variables = {
            "TRIPLE": compiler.triple,
            "CPU": "vexriscv",
            "CPUFAMILY": "riscv",
            "CPUFLAGS": "-march=rv32im -mabi=ilp32",
            "CPUENDIANNESS": "little",
            "SOC_DIRECTORY": soc,
            "PICOLIBC_DIRECTORY": _sources(),
            "PICOLIBC_FORMAT": "integer",
            "LIBC_DIRECTORY": soc / "software" / "libc",
            **dict.fromkeys(("LIBBASE_DIRECTORY", "BUILDINC_DIRECTORY", "CPU_DIRECTORY"), work),
        }
        for part in ("libc", "include/generated"):
            (work / part).mkdir(parents=True)
        lines = (f"{name}={value}\n" for name, value in variables.items())
        (work / "include/generated/variables.mak").write_text("".join(lines))
        make: list[str | Path] = ["make", "-f", soc / "software/libc/Makefile", _ARCHIVE]
        run_tool("picolibc's build", make, work / "libc", folder / "build.log", litex.environment())
        for name in _KEPT:
            shutil.copyfile(work / "libc" / name, folder / name)

    return cached("picolibc", digest(*versions, compiler.triple, compiler.version), build)


def flags(library: Path) -> list[str]:
    """For a compiler that also links, behind its sources."""
    return [f"-I{library}", f"-I{_sources() / 'newlib/libc/include'}", str(library / _ARCHIVE)]


def lend_to_bios(library: Path, software: Path) -> None:
    """With these files in LiteX's software folder, make does not build them again."""
    (software / "libc").mkdir(parents=True)
    for name in _KEPT:
        shutil.copyfile(library / name, software / "libc" / name)
