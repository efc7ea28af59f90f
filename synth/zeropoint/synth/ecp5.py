"""Synthesis, placement and routing for the Lattice ECP5."""

import json
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from zeropoint.errors import InputError
from zeropoint.synth import wrapper
from zeropoint.synth.designs import Design
from zeropoint.toolchain.fpga import require_tool

GOAL_MHZ = 100
SPEED_GRADE = 8


@dataclass(frozen=True)
class Device:
    flag: str
    luts: int
    dsps: int
    brams: int


DEVICES = {
    "ecp5-25f": Device("--25k", luts=24288, dsps=28, brams=56),
    "ecp5-85f": Device("--85k", luts=83640, dsps=156, brams=208),
}


@dataclass(frozen=True)
class Report:
    """From nextpnr's report. The counts include the timing wrapper."""

    target: str
    luts: int
    ffs: int
    dsps: int
    brams: int
    fmax_mhz: float
    critical_path: tuple[str, str]
    tools: dict[str, str]


def map_to_cells(design: Design, folder: Path) -> Counter[str]:
    """Run Yosys, leaving netlist.json in `folder`. Returns the count of each type of cell."""
    (folder / f"{design.top}.v").write_text(design.verilog())
    (folder / f"{wrapper.TOP}.v").write_text(wrapper.timing_wrapper(design))
    synthesize = f"synth_ecp5 -top {wrapper.TOP} -nowidelut"
    script = [
        f"read_verilog {design.top}.v {wrapper.TOP}.v",
        f"{synthesize} -run :map_luts",
        "splitnets; opt_clean",  # Yosys 0.71's ABC9 can fail an assertion on wide aliases
        f"{synthesize} -run map_luts: -json netlist.json",
        "tee -q -o cells.json stat -json",
    ]
    require_tool("yosys").run(["-p", "; ".join(script)], folder)
    return Counter(json.loads((folder / "cells.json").read_text())["design"]["num_cells_by_type"])


def route(
    design: Design, target: str, seed: int, folder: Path, say: Callable[[str], None]
) -> Report:
    device = DEVICES[target]
    yosys, nextpnr = require_tool("yosys"), require_tool("nextpnr-ecp5")
    say(f"synthesizing {design.top} with Yosys")
    _check_fit(design, target, map_to_cells(design, folder))
    say(f"placing and routing on the {target}; the core takes several minutes")
    arguments = [device.flag, "--package", "CABGA381", "--speed", str(SPEED_GRADE)]
    arguments += ["--json", "netlist.json", "--report", "report.json", "--seed", str(seed)]
    nextpnr.run([*arguments, "--freq", str(GOAL_MHZ), "--timing-allow-fail"], folder)

    report = json.loads((folder / "report.json").read_text())
    used = {cell: counts["used"] for cell, counts in report["utilization"].items()}
    path = next(
        path["path"]
        for path in report["critical_paths"]
        if "posedge" in path["from"] and "posedge" in path["to"]
    )
    return Report(
        target=target,
        luts=used["TRELLIS_COMB"],
        ffs=used["TRELLIS_FF"],
        dsps=used["MULT18X18D"],
        brams=used["DP16KD"],
        fmax_mhz=round(min(clock["achieved"] for clock in report["fmax"].values()), 2),
        critical_path=(_own_name(path[0]["to"]["cell"]), _own_name(path[-1]["to"]["cell"])),
        tools={tool.name: tool.version() for tool in (yosys, nextpnr)},
    )


def _own_name(cell: str) -> str:
    """Yosys names a cell after a signal of ours, followed by the cells that lead to it."""
    return re.split(r"_(TRELLIS_|LUT4|CCU2C|MULT18|DP16KD)", cell.removeprefix("wrapped."))[0]


def _check_fit(design: Design, target: str, cells: Counter[str]) -> None:
    device = DEVICES[target]
    luts = cells["LUT4"] + 2 * cells["CCU2C"] + 6 * cells["TRELLIS_DPR16X4"]
    lacking = [
        f"{needed} {name} where it has {present}"
        for name, needed, present in (
            ("LUT4s", luts, device.luts),
            ("DSPs", cells["MULT18X18D"], device.dsps),
            ("block RAMs", cells["DP16KD"] + cells["PDPW16KD"], device.brams),
        )
        if needed > present
    ]
    if lacking:
        raise InputError(
            f"{design.top} ({design.config.name}) does not fit the {target}: it needs "
            f"{' and '.join(lacking)}; choose a smaller --config or a larger --target"
        )
