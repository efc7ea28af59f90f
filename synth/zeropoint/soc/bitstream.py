"""From a SoC's Verilog to its cells, and for the ECP5 on to a bitstream, with open tools."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zeropoint.errors import ToolError
from zeropoint.progress import Say
from zeropoint.soc.boards import TOP, System, device_size
from zeropoint.soc.fit import check_fit
from zeropoint.soc.generation import Gateware
from zeropoint.synth.mapping import NETLIST, Mapped, map_sources, synthesis_commands
from zeropoint.synth.routing import placer_arguments, write_netlist
from zeropoint.synth.targets import Resources
from zeropoint.toolchain.cache import cached, digest
from zeropoint.toolchain.fpga import require_packer, require_tool
from zeropoint.toolchain.process import run_tool

SCRIPT = "synthesis.ys"
BITSTREAM = f"{TOP}.bit"
PACK = ("--compress", f"{TOP}.config", "--bit", BITSTREAM)
_SEEDS = (1, 2, 3)
_REPORT = "report.json"


@dataclass(frozen=True)
class Built:
    used: Resources
    fmax_mhz: float
    files: list[Path]  # in the cache: the bitstream, and the tools' logs and report


def _sources(gateware: Gateware) -> dict[str, str]:
    files = sorted(gateware.files().items())
    return {name: content.decode() for name, content in files if name.endswith((".v", ".init"))}


def synthesis_script(gateware: Gateware) -> str:
    """For a build by hand, which has no registers in its DSPs and no floorplan."""
    assert gateware.system.device
    commands = synthesis_commands(_sources(gateware), TOP, gateware.system.device.family)
    return "\n".join([*commands, f"write_json {NETLIST}", ""])


def route_arguments(system: System, seed: int = _SEEDS[0]) -> list[str]:
    assert system.device
    part = [f"--{device_size(system.device.name)}k", "--package", "CABGA381", "--speed", "6"]
    files = ["--json", NETLIST, "--lpf", f"{TOP}.lpf", "--textcfg", f"{TOP}.config"]
    return [*part, *files, "--freq", str(system.clock_mhz), "--seed", str(seed)]


def synthesize(gateware: Gateware, say: Say) -> Mapped:
    system = gateware.system
    assert system.device
    return map_sources(_sources(gateware), TOP, system.label, system.device.family, say)


def _route(gateware: Gateware, mapped: Mapped, seed: int, say: Say) -> Path:
    nextpnr, packer = require_tool("nextpnr-ecp5", say), require_packer(say)
    device = gateware.system.device
    assert device
    arguments = [*route_arguments(gateware.system, seed), "--report", _REPORT]
    arguments += placer_arguments(device, mapped.used)
    pins = gateware.folder / f"{TOP}.lpf"

    def build(folder: Path) -> None:
        say(f"placing and routing with seed {seed}; this takes ten minutes or more")
        write_netlist(device, mapped, folder)
        shutil.copy(pins, folder)
        nextpnr.run([*arguments, "--timing-allow-fail"], folder)
        run_tool("ecppack", [packer, *PACK], folder, folder / "ecppack.log")
        for large in (NETLIST, f"{TOP}.config"):
            (folder / large).unlink()

    key = digest(mapped.folder.name, pins.read_bytes(), nextpnr.version(), *arguments, *PACK)
    return cached("bitstreams", key, build)


def fastest_clock(report: dict[str, Any], mhz: int) -> float:
    """The SDRAM's clock is twice this one. nextpnr reports paths between them, and checks none."""
    rates = [mhz * clock["achieved"] / clock["constraint"] for clock in report["fmax"].values()]
    for path in report["critical_paths"]:
        ends = {path["from"], path["to"]}
        if len(ends) == 2 and "<async>" not in ends:
            rates.append(500 / sum(step["delay"] for step in path["path"]))
    return float(min(rates))


def build_bitstream(gateware: Gateware, say: Say) -> Built:
    """Only one that meets timing. A seed that misses it is followed by another."""
    system = gateware.system
    assert system.device
    require_packer(say)  # a missing tool should show before the slow work
    mapped = synthesize(gateware, say)
    check_fit(system, mapped.used)
    goal, rates = system.clock_mhz, []
    for seed in _SEEDS:
        folder = _route(gateware, mapped, seed, say)
        report = json.loads((folder / _REPORT).read_text())
        rates.append(round(fastest_clock(report, goal), 2))
        if rates[-1] >= goal:
            cells = system.device.family.placed
            used = Resources(**{name: report["utilization"][cells[name]]["used"] for name in cells})
            logs = [folder / _REPORT, folder / "nextpnr-ecp5.log", *mapped.folder.glob("*.log")]
            return Built(used, rates[-1], [folder / BITSTREAM, *logs])
    raise ToolError(
        f"{system.label} reaches {max(rates)} MHz with the best of {len(rates)} seeds, and the "
        f"board runs it at {goal}; use a slower --clock, a smaller config or a larger --device"
    )
