"""Moving the registers around each ECP5 multiplier into its DSP, which Yosys does not do.

Without that, a path runs from a register to the DSP and back, and so is twice as long as the
placer has put the two apart.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

Cell = dict[str, Any]  # as Yosys writes it in JSON
Control = tuple[Any, Any]  # the bits of a clock and of an enable


def _control(cell: Cell) -> Control | None:
    """Of a flip-flop that starts at 0 and has no reset, as a DSP's registers do."""
    if cell["type"] != "TRELLIS_FF":
        return None
    pins, settings = cell["connections"], {k: v.strip() for k, v in cell["parameters"].items()}
    usual = {"CLKMUX": "CLK", "LSRMUX": "LSR", "REGSET": "RESET"}
    is_plain = pins["LSR"] == ["0"] and all(settings.get(k, v) == v for k, v in usual.items())
    enable = {"1": ["1"], "CE": pins.get("CE")}.get(settings["CEMUX"])
    return (pins["CLK"][0], enable[0]) if is_plain and enable else None


def _shared_control(cells: Iterable[Cell | None]) -> Control | None:
    controls = {_control(cell) if cell else None for cell in cells}
    return controls.pop() if len(controls) == 1 else None


def _use(dsp: Cell, registers: Iterable[str], port: int, control: Control) -> None:
    for register in registers:
        settings = {"CLK": "CLK0", "CE": f"CE{port}", "RST": "RST0"}
        dsp["parameters"] |= {f"REG_{register}_{name}": own for name, own in settings.items()}
    for pin, bit in (("CLK0", control[0]), (f"CE{port}", control[1]), ("RST0", "0")):
        dsp["connections"][pin], dsp["port_directions"][pin] = [bit], "input"


def pack_ecp5_registers(module: dict[str, Any]) -> None:
    """Changes a flat module of one clock. An input's flip-flop stays for its other readers."""
    cells: dict[str, Cell] = module["cells"]
    drivers, readers = dict[Any, Cell](), defaultdict[Any, list[str | None]](list)
    for name, cell in cells.items():
        for pin, bits in cell["connections"].items():
            for bit in bits:
                if cell["port_directions"][pin] == "output":
                    drivers[bit] = cell
                else:
                    readers[bit].append(name if pin == "DI" else None)
    for port in module["ports"].values():
        for bit in port["bits"]:
            readers[bit].append(None)

    dsps = [cell for cell in cells.values() if cell["type"] == "MULT18X18D"]
    for dsp in dsps:
        pins = dsp["connections"]
        outputs = {f"P{n}": readers[pins[f"P{n}"][0]] for n in range(36)}
        names = {pin: own[0] if len(own) == 1 else None for pin, own in outputs.items() if own}
        if control := _shared_control(cells.get(name or "") for name in names.values()):
            _use(dsp, ["OUTPUT"], 1, control)
            for pin, register in names.items():
                pins[pin] = cells.pop(str(register))["connections"]["Q"]
                drivers[pins[pin][0]] = dsp
    for dsp in dsps:
        pins = dsp["connections"]
        operands = (f"{side}{n}" for side in "AB" for n in range(18))
        sources = {pin: drivers.get(pins[pin][0]) for pin in operands if pins[pin] != ["0"]}
        if control := _shared_control(sources.values()):
            _use(dsp, ["INPUTA", "INPUTB"], 0, control)
            pins |= {pin: cell["connections"]["DI"] for pin, cell in sources.items() if cell}
