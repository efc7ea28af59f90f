"""The module that users instantiate: the ports in order, marked for vendor tools."""

import re
from collections.abc import Sequence
from itertools import groupby

from zeropoint.synth.ports import Port

_BUS = re.compile(r"[sm]_axi(?=_)|[sm]_axis\w*(?=_t)")


def logic_name(top: str) -> str:
    return f"{top}_logic"


def _bus(port: Port) -> str:
    found = _BUS.match(port.name)
    return found[0] if found else ""


def _marked(kind: str, name: str, role: str, parameters: str) -> str:
    """Vivado would otherwise guess the clock's buses, and take `rst` for active low."""
    return (
        f'  (* X_INTERFACE_INFO = "xilinx.com:signal:{kind}:1.0 {name} {role}" *)\n'
        f'  (* X_INTERFACE_PARAMETER = "{parameters}" *)\n'
    )


def _declaration(port: Port) -> str:
    mark = ""
    if port.name == "irq":
        mark = _marked("interrupt", "irq", "INTERRUPT", "SENSITIVITY LEVEL_HIGH")
    return f"{mark}  {'input ' if port.is_input else 'output'} wire {port.bits:8} {port.name}"


def top_module(name: str, ports: Sequence[Port]) -> str:
    buses = ":".join(dict.fromkeys(filter(None, map(_bus, ports))))
    groups = [
        [
            _marked("clock", "clk", "CLK", f"ASSOCIATED_BUSIF {buses}, ASSOCIATED_RESET rst")
            + _declaration(Port("clk", "clk", 1, True, ())),
            _marked("reset", "rst", "RST", "POLARITY ACTIVE_HIGH")
            + _declaration(Port("rst", "rst", 1, True, ())),
        ],
        *([_declaration(port) for port in group] for _, group in groupby(ports, _bus)),
    ]
    connections, padding = [".clk(clk)", ".rst(rst)"], ""
    for port in ports:
        padded = port.width > port.used_width
        used = f"[{port.used_width - 1}:0]" if padded else ""
        connections.append(f".{port.inner_name}({port.name}{used})")
        if padded and not port.is_input:
            padding += f"  assign {port.name}[{port.width - 1}:{port.used_width}] = 0;\n"
    declarations = ",\n\n".join(",\n".join(group) for group in groups)
    instance = f"  {logic_name(name)} inner (\n    " + ",\n    ".join(connections) + "\n  );\n"
    return f"module {name} (\n{declarations}\n);\n{padding}{instance}endmodule"
