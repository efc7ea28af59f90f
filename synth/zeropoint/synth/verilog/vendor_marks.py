"""Attributes on the top module's ports, from which vendors' tools make their interfaces."""

import re
from collections.abc import Sequence

_BUS = re.compile(r"[sm]_axi(?=_)|[sm]_axis\w*(?=_t)")


def _bus(port: str) -> str:
    found = _BUS.match(port)
    return found[0] if found else ""


def before_port(ports: Sequence[str], index: int) -> list[str]:
    """Vivado would otherwise guess the clock's buses, and take `rst` for active low."""
    buses, name = ":".join(dict.fromkeys(filter(None, map(_bus, ports)))), ports[index]
    marks = {
        "clk": ("clock", "CLK", f"ASSOCIATED_BUSIF {buses}, ASSOCIATED_RESET rst"),
        "rst": ("reset", "RST", "POLARITY ACTIVE_HIGH"),
        "irq": ("interrupt", "INTERRUPT", "SENSITIVITY LEVEL_HIGH"),
    }
    lines = [""] * (index > 0 and _bus(name) != _bus(ports[index - 1]))
    if name in marks:
        kind, role, parameters = marks[name]
        lines.append(f'(* X_INTERFACE_INFO = "xilinx.com:signal:{kind}:1.0 {name} {role}" *)')
        lines.append(f'(* X_INTERFACE_PARAMETER = "{parameters}" *)')
    return lines
