"""Yosys and ABC as native programs, for mutation and proofs. YoWASP's build has no ABC to call."""

from functools import cache

from zeropoint.errors import ToolError
from zeropoint.toolchain import conda
from zeropoint.toolchain.cache import cached, finished
from zeropoint.toolchain.process import run_tool

# Pinned, because the mutants that a seed draws depend on how Yosys reads the Verilog.
YOSYS_VERSION = "0.69"
_INSTALLED = ("tools", f"native-yosys-{YOSYS_VERSION}")
_NEEDED = {"yosys", "libffi", "libgcc", "libstdcxx", "libzlib", "ncurses", "readline", "tk"}


@cache
def programs():
    """The folder with yosys, yosys-abc, yosys-smtbmc and yosys-witness."""
    try:
        if conda.is_offline() and not finished(*_INSTALLED):
            raise conda.DownloadError("ZEROPOINT_OFFLINE forbids a download")
        wanted = [f"yosys {YOSYS_VERSION}.*"]
        return cached(*_INSTALLED, lambda prefix: conda.install(prefix, wanted, _NEEDED)) / "bin"
    except conda.DownloadError as error:
        raise ToolError(
            f"conda-forge's Yosys {YOSYS_VERSION} is not in the cache, and {error}; "
            "run again with network access and without ZEROPOINT_OFFLINE"
        ) from None


def run_yosys(folder, *commands):
    (folder / "script.ys").write_text("\n".join(commands) + "\n")
    run_tool("Yosys", [programs() / "yosys", "-q", "script.ys"], folder, folder / "yosys.log")
