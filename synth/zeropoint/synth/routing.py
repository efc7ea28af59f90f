"""Placing and routing with nextpnr, and reading its reports."""

import json
import re
import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zeropoint.errors import ToolError
from zeropoint.progress import Say
from zeropoint.synth.mapping import NETLIST, Mapped
from zeropoint.synth.targets import Resources, Target
from zeropoint.toolchain.cache import cached, digest
from zeropoint.toolchain.fpga import require_tool

_REPORT = "report.json"
_CROWDED = 0.6  # of the DSPs
_UTILISATION = re.compile(r"^Info:\s+(\w+):\s+(\d+)/\s*\d+\s+\d+%$", re.MULTILINE)
# Yosys names its own wires after a signal of ours and the cells between.
_MADE_UP = re.compile(r"\$|(^|\.)unused$|_(TRELLIS_|SB_|LUT4|CCU2C|MULT18|DP16KD|PDPW16KD|PFUMX)")


@dataclass(frozen=True)
class Routed:
    folder: Path  # in the cache: nextpnr's log and report
    used: Resources
    fmax_mhz: float | None  # None if the packed design is too large to place
    critical_path: list[str]
    tools: dict[str, str]


def needs_floorplan(target: Target, used: Resources) -> bool:
    return bool(target.sites) and used.dsps > _CROWDED * target.capacity.dsps


def placer_arguments(target: Target, used: Resources) -> list[str]:
    """Around a floorplan the electrostatic placer is slower, with wires a seventh shorter."""
    return ["--placer", "static"] if needs_floorplan(target, used) else []


def write_netlist(target: Target, mapped: Mapped, folder: Path) -> None:
    """For nextpnr to read."""

    def plan(planned: Path) -> None:
        from zeropoint.synth.floorplan import fix_blocks  # SciPy is slow to import

        netlist = json.loads((mapped.folder / NETLIST).read_text())
        fix_blocks(netlist["modules"][mapped.top], target.sites)
        (planned / NETLIST).write_text(json.dumps(netlist))

    source = mapped.folder
    if needs_floorplan(target, mapped.used):
        source = cached("floorplans", digest(source.name, repr(target.sites)), plan)
    shutil.copy(source / NETLIST, folder)


def place_and_route(target: Target, mapped: Mapped, seed: int, say: Say) -> Routed:
    nextpnr = require_tool(f"nextpnr-{target.family.name}", say)
    arguments = [*target.nextpnr, "--json", NETLIST, "--report", _REPORT, "--seed", str(seed)]
    arguments += ["--freq", str(target.goal_mhz), "--timing-allow-fail"]
    arguments += placer_arguments(target, mapped.used)
    tools = {nextpnr.name: nextpnr.version()}

    def packed(folder: Path) -> Resources:
        counts = dict(_UTILISATION.findall(nextpnr.log(folder).read_text(errors="replace")))
        placed = target.family.placed.items()
        used = {name: int(counts[cell]) for name, cell in placed if cell in counts}
        return mapped.used._replace(**used)

    def route(folder: Path) -> None:
        say(f"placing and routing on the {target.name}; a core takes several minutes")
        write_netlist(target, mapped, folder)
        try:
            nextpnr.run(arguments, folder)
        except ToolError:
            if not target.shortages(packed(folder)):
                raise
        (folder / NETLIST).unlink()

    folder = cached("routes", digest(mapped.folder.name, *tools.values(), *arguments), route)
    if not (folder / _REPORT).exists():
        return Routed(folder, packed(folder), None, [], tools)
    report = json.loads((folder / _REPORT).read_text())
    clock = min(report["fmax"], key=lambda name: report["fmax"][name]["achieved"])
    edge = f"posedge {clock}"
    path = next(one["path"] for one in report["critical_paths"] if one["from"] == one["to"] == edge)
    netlist = json.loads((mapped.folder / NETLIST).read_text())["modules"][mapped.top]
    fmax = round(report["fmax"][clock]["achieved"], 2)
    return Routed(folder, packed(folder), fmax, _own_names(path, netlist), tools)


def _own_names(path: Sequence[Any], netlist: Any) -> list[str]:
    """The signals of ours along a path, from the register that starts it to the one it ends at."""
    bits: dict[str, Any] = {}
    names = defaultdict(list)
    for name, net in netlist["netnames"].items():
        for index, bit in enumerate(net["bits"], net.get("offset", 0)):
            indexed = f"{name}[{index}]" if len(net["bits"]) > 1 else name
            bits[indexed] = bits[f"{name}[{index}]"] = bit  # nextpnr may index a single bit too
            if not _MADE_UP.search(name):
                names[bit].append(indexed)

    along = [bits.get(step["net"]) for step in path if "net" in step]
    along += _register_output(path[-1]["to"]["cell"], netlist["cells"])
    own = [min(names[bit], key=lambda name: (len(name), name)) for bit in along if bit in names]
    return list(dict.fromkeys(name.removeprefix("wrapped.") for name in own))


def _register_output(end: str, cells: Any) -> list[Any]:
    """A bit that the path's last cell drives. On the iCE40 it is a LUT packed with its register."""
    cell = cells.get(re.sub(r"_(DFFLC|LC|DSP|RAM)$", "", end))
    if cell is None:
        return []
    if cell["type"] == "SB_LUT4":
        output = cell["connections"]["O"]
        cell = next((one for one in cells.values() if one["connections"].get("D") == output), cell)
    ports = cell["port_directions"].items()
    return [cell["connections"][port][0] for port, way in ports if way == "output"][:1]
