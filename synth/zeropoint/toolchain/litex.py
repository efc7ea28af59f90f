"""LiteX's packages: whether they are installed, and what its builds need around them."""

import importlib.metadata
import importlib.util
import os
import shutil
import sys
import sysconfig
from pathlib import Path

from zeropoint.errors import ToolError
from zeropoint.toolchain import cache
from zeropoint.toolchain.riscv import find_riscv

REMEDY = 'pip install "zeropoint[soc]"'
PACKAGES = (
    "litex",
    "litedram",
    "liteeth",
    "litex-boards",
    "migen",
    "meson",
    "ninja",
    "pythondata-cpu-vexriscv",
    "pythondata-software-compiler-rt",
    "pythondata-software-picolibc",
)


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def missing_packages() -> list[str]:
    return [package for package in PACKAGES if _version(package) is None]


def require_litex(*packages: str) -> list[str]:
    """The version of each of these packages, by default of the whole extra."""
    versions = {package: _version(package) for package in packages or PACKAGES}
    if missing := [package for package, version in versions.items() if version is None]:
        raise ToolError(f"this needs LiteX, and {missing[0]} is not installed; run '{REMEDY}'")
    return list(map(str, versions.values()))


def package_folder(module: str) -> Path:
    spec = importlib.util.find_spec(module)
    assert spec
    assert spec.origin
    return Path(spec.origin).parent


def environment() -> dict[str, str]:
    """LiteX's makefiles call meson, ninja and python3 by name. They must be this Python's."""
    compiler = find_riscv()
    return {
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")]),
        "PYTHON": sys.executable,
        "PYTHONPATH": os.pathsep.join(os.path.abspath(path) for path in sys.path if path),
        "PYTHONHASHSEED": "0",  # LiteX's Verilog follows the order of its sets
        "GIT_DIR": os.devnull,  # or the BIOS names the commit of whatever repository holds LiteX
        "MAKEFLAGS": "",
        "ZEROPOINT_CACHE": str(cache.cache_root()),  # it may be relative, and LiteX runs elsewhere
        "LITEX_ENV_CC_TRIPLE": compiler.triple if compiler else "",
    }


def check_buildable(folder: Path, variable: str) -> None:
    """`variable` is the one in the environment that chooses where the folder is."""
    if not shutil.which("make"):
        raise ToolError(
            "LiteX needs make, and none is on PATH; install it "
            '(on Debian or Ubuntu, "apt install build-essential")'
        )
    if any(character.isspace() or character in "'\"#$" for character in str(folder)):
        raise ToolError(
            f"{folder}: LiteX's makefiles cannot build in a path with spaces, quotes, # or $; "
            f"set {variable} to a folder without them"
        )
