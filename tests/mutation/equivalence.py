"""Proving with ABC that no input sequence tells a mutant from the design."""

import re
import subprocess
import tempfile
from pathlib import Path

from support.provers import programs, run_yosys
from zeropoint.isa.config import RESET_CYCLES

SECONDS = 120
_CHANNEL = re.compile(r"(m_axis_t|[ms]_axi_(?:aw|ar|w|r|b))(?!valid|ready)")


def _observed(design):
    """The design with resets of the full length, and outputs cleared while they mean nothing."""
    declared, wired = ["input clk", "input rst"], [".clk(clk)", ".rst(resetting)"]
    body = [
        f"reg [{RESET_CYCLES - 2}:0] was_reset = 0;",
        "always @(posedge clk) was_reset <= {was_reset, rst};",
        "wire resetting = rst || was_reset;",
    ]
    for port in design.ports():
        declared.append(f"{'input' if port.is_input else 'output'} {port.bits} {port.name}")
        wired.append(f".{port.name}({port.name}{'' if port.is_input else '_raw'})")
        if not port.is_input:
            channel = _CHANNEL.match(port.name)
            counts = f"{channel[1]}valid" if channel else "!resetting"
            body.append(f"wire {port.bits} {port.name}_raw;")
            body.append(f"assign {port.name} = {counts} ? {port.name}_raw : 0;")
    body.append(f"{design.top} block({', '.join(wired)});")
    return "\n".join([f"module observed({', '.join(declared)});", *body, "endmodule", ""])


def is_proved_equivalent(design, netlist, mutant):
    """From power-up, for any inputs and resets. False also means that ABC ran out of time.

    The RAMs are cut out: both copies must give them the same signals, and get the same data.
    """
    if "-port CLK" in mutant.command:  # ABC's model has one ideal clock, so it cannot see these
        return False
    with tempfile.TemporaryDirectory(prefix="zeropoint-") as name:
        folder = Path(name)
        (folder / "observed.v").write_text(_observed(design))
        run_yosys(
            folder,
            f'read_rtlil "{netlist}"',
            "read_verilog observed.v",
            "proc",
            "design -save original",
            *_flattened("gold"),
            "design -load original",
            mutant.command,
            *_flattened("gate"),
            "design -copy-from gold gold",
            "design -copy-from gate gate",
            "miter -equiv -flatten gold gate miter",
            "hierarchy -top miter",
            "opt_merge",
            "techmap",
            "setundef -zero -undriven -init",
            "aigmap",
            "write_aiger -zinit miter.aig",
        )
        try:
            done = subprocess.run(
                [programs() / "yosys-abc", "-c", "read miter.aig; dprove"],
                cwd=folder,
                capture_output=True,
                text=True,
                timeout=SECONDS,
            )
        except subprocess.TimeoutExpired:
            return False
    return "Networks are equivalent" in done.stdout


def _flattened(name):
    return [
        "hierarchy -top observed",
        "flatten",
        "rename -enumerate -pattern ram% t:$mem_v2",
        "expose -evert t:$mem_v2",
        "opt_clean -purge",
        f"rename observed {name}",
        f"design -stash {name}",
    ]
