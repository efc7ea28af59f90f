"""Mapping a design to an FPGA family's cells with Yosys."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from zeropoint.progress import Say
from zeropoint.synth import wrapper
from zeropoint.synth.designs import Design
from zeropoint.synth.targets import Family, Resources
from zeropoint.toolchain.cache import cached, digest
from zeropoint.toolchain.fpga import require_tool

NETLIST = "netlist.json"


@dataclass(frozen=True)
class Mapped:
    folder: Path  # in the cache: the sources, Yosys's log, and the netlist as JSON and Verilog
    top: str
    used: Resources
    yosys_version: str


def synthesis_commands(sources: Iterable[str], top: str, family: Family) -> list[str]:
    verilog = " ".join(name for name in sources if name.endswith(".v"))
    return [f"read_verilog {verilog}", *(command.format(top=top) for command in family.synthesis)]


def map_to_cells(design: Design, family: Family, say: Say, wrapped: bool = True) -> Mapped:
    """If `wrapped`, the top module is the timing wrapper, and the probe is left open."""
    sources = {f"{design.top}.v": design.verilog()}
    if wrapped:
        sources[f"{wrapper.TOP}.v"] = wrapper.timing_wrapper(design)
    return map_sources(sources, wrapper.TOP if wrapped else design.top, design.label, family, say)


def map_sources(sources: dict[str, str], top: str, label: str, family: Family, say: Say) -> Mapped:
    """`sources` are the Verilog files, and those that they read."""
    yosys, mapping = require_tool("yosys", say), synthesis_commands(sources, top, family)
    writing = ["tee -q -o cells.json stat -json", f"write_json {NETLIST}"]
    writing += ["opt_clean -purge", "write_verilog -noattr netlist.v"]
    scripts = {"synthesis.ys": mapping + writing}
    if family.pack_dsps:
        scripts = {
            "synthesis.ys": [*mapping, f"write_json {NETLIST}"],
            "packed.ys": [f"read_json {NETLIST}", f"hierarchy -top {top}", "opt_clean", *writing],
        }
    files = sources | {name: "\n".join(script) + "\n" for name, script in scripts.items()}

    def synthesize(folder: Path) -> None:
        say(f"synthesizing {label} for {family.name} with Yosys (kept for later runs)")
        for name, text in files.items():
            (folder / name).write_text(text)
        yosys.run(["-s", "synthesis.ys"], folder)
        if family.pack_dsps:
            netlist = json.loads((folder / NETLIST).read_text())
            family.pack_dsps(netlist["modules"][top])
            (folder / NETLIST).write_text(json.dumps(netlist))
            yosys.log(folder).rename(folder / "synthesis.log")
            yosys.run(["-s", "packed.ys"], folder)

    version = yosys.version()
    folder = cached("netlists", digest(version, *files.values()), synthesize)
    return Mapped(folder, top, _count_cells(folder, family), version)


def _count_cells(folder: Path, family: Family) -> Resources:
    """From the cells.json that Yosys's `stat` wrote there."""
    cells = json.loads((folder / "cells.json").read_text())["design"]["num_cells_by_type"]

    def total(resource: str) -> int:
        shares = [
            count * share
            for pattern, share in family.cells[resource].items()
            for cell, count in cells.items()
            if re.fullmatch(pattern, cell)
        ]
        return math.ceil(sum(shares))

    return Resources(*map(total, Resources._fields))
