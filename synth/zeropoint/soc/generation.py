"""A SoC's Verilog, constraints and address map, from LiteX or from the cache."""

import json
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from zeropoint.progress import Say
from zeropoint.soc.boards import SIM, System
from zeropoint.soc.c_library import c_library
from zeropoint.synth.designs import Design
from zeropoint.toolchain import litex
from zeropoint.toolchain.cache import cached, digest
from zeropoint.toolchain.process import run_tool

_HERE = Path(__file__).parent
_FILES = "files"


@dataclass(frozen=True)
class Gateware:
    system: System
    folder: Path  # in the cache

    def files(self) -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in sorted(self.folder.iterdir())}

    @cached_property
    def address_map(self) -> Any:
        """LiteX's csr.json."""
        return json.loads((self.folder / "csr.json").read_text())

    @property
    def memory_origin(self) -> int:
        return int(self.address_map["memories"]["main_ram"]["base"])


def generate(system: System, say: Say) -> Gateware:
    has_bios = system.has_cpu and system.board is not SIM
    library = c_library(say) if has_bios else None
    options = {"board": system.board.name, "device": system.device and system.device.name}
    same = {name: getattr(system, name) for name in ("cpu", "memory", "baud", "clock_mhz")}
    request = json.dumps(
        {
            "sizes": system.config.sizes(),
            "options": options | same,
            "library": library and str(library),
            "files": _FILES,
        }
    )
    sources = [_HERE / "boards.py", _HERE / "memory_map.py", *sorted(_HERE.glob("gateware/*.py"))]
    parts = [*litex.require_litex(), Design(system.config).verilog(), *map(Path.read_text, sources)]

    def build(folder: Path) -> None:
        if has_bios:
            litex.check_buildable(folder, "ZEROPOINT_CACHE")
        say(f"generating {system.label} (kept for later runs)")
        command = [sys.executable, "-m", "zeropoint.soc.gateware", request]
        run_tool("LiteX", command, folder, folder / "litex.log", litex.environment())

    return Gateware(system, cached("socs", digest(request, *parts), build) / _FILES)
