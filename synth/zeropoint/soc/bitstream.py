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
from zeropoint.synth.mapping import NETLIST, count_cells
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


def synthesis_script(gateware: Gateware) -> str:
    assert gateware.system.device
    lines = [
        f"read_verilog {' '.join(sorted(path.name for path in gateware.folder.glob('*.v')))}",
        *(command.format(top=TOP) for command in gateware.system.device.family.synthesis),
        "tee -q -o cells.json stat -json",
        f"write_json {NETLIST}",
    ]
    return "\n".join(lines) + "\n"


def route_arguments(system: System, seed: int = _SEEDS[0]) -> list[str]:
    assert system.device
    part = [f"--{device_size(system.device.name)}k", "--package", "CABGA381", "--speed", "6"]
    files = ["--json", NETLIST, "--lpf", f"{TOP}.lpf", "--textcfg", f"{TOP}.config"]
    return [*part, *files, "--freq", str(system.clock_mhz), "--seed", str(seed)]


def synthesize(gateware: Gateware, say: Say) -> tuple[Path, Resources]:
    """The folder in the cache with the netlist, and what that uses."""
    assert gateware.system.device
    yosys, family = require_tool("yosys", say), gateware.system.device.family
    files = {n: text for n, text in gateware.files().items() if n.endswith((".v", ".init"))}
    files[SCRIPT] = synthesis_script(gateware).encode()

    def build(folder: Path) -> None:
        say(f"synthesizing {gateware.system.label} with Yosys (kept for later runs)")
        for name, content in files.items():
            (folder / name).write_bytes(content)
        yosys.run(["-s", SCRIPT], folder)

    folder = cached("netlists", digest(yosys.version(), *files, *files.values()), build)
    return folder, count_cells(folder, family)


def _route(gateware: Gateware, netlist: Path, seed: int, say: Say) -> Path:
    nextpnr, packer = require_tool("nextpnr-ecp5", say), require_packer(say)
    arguments = [*route_arguments(gateware.system, seed), "--report", _REPORT]
    pins = gateware.folder / f"{TOP}.lpf"

    def build(folder: Path) -> None:
        say(f"placing and routing with seed {seed}; this takes ten minutes or more")
        for source in (netlist / NETLIST, pins):
            shutil.copy(source, folder)
        nextpnr.run([*arguments, "--timing-allow-fail"], folder)
        run_tool("ecppack", [packer, *PACK], folder, folder / "ecppack.log")
        for large in (NETLIST, f"{TOP}.config"):
            (folder / large).unlink()

    key = digest(netlist.name, pins.read_bytes(), nextpnr.version(), *arguments, *PACK)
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
    netlist, mapped = synthesize(gateware, say)
    check_fit(system, mapped)
    goal, rates = system.clock_mhz, []
    for seed in _SEEDS:
        folder = _route(gateware, netlist, seed, say)
        report = json.loads((folder / _REPORT).read_text())
        rates.append(round(fastest_clock(report, goal), 2))
        if rates[-1] >= goal:
            cells = system.device.family.placed
            used = Resources(**{name: report["utilization"][cells[name]]["used"] for name in cells})
            logs = [folder / _REPORT, folder / "nextpnr-ecp5.log", netlist / "yosys.log"]
            return Built(used, rates[-1], [folder / BITSTREAM, *logs])
    raise ToolError(
        f"{system.label} reaches {max(rates)} MHz with the best of {len(rates)} seeds, and the "
        f"board runs it at {goal}; use a slower --clock, a smaller config or a larger --device"
    )
