"""Which port is which, by the ports' names, widths and order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from zeropoint.regress.dut.keys import Operand
from zeropoint.regress.dut.port_names import (
    has_word,
    is_active_low,
    is_bit,
    is_clock,
    is_reset,
    words,
)
from zeropoint.regress.dut.signals import wires_of
from zeropoint.regress.dut.units import Max, Unit
from zeropoint.toolchain.hdl.ports import Module, Port

_VALID = r"\w*(valid|vld)\w*|val|v|dv|de"
_READY = r"\w*(ready|rdy)\w*"
_ENABLE = r"(wr)?en|ena|enable|ce|load|start|go"
_DONE = "done|finished|finish"
_SETTING = "cfg|config|conf|csr"

Ports = list[Port]


@dataclass
class Guesses:
    """Each key's ports. `spare` has those that got no job."""

    spare: Ports
    top: dict[str, Ports] = field(default_factory=dict)
    input: dict[str, Ports] = field(default_factory=dict)
    output: dict[str, Ports] = field(default_factory=dict)

    def take(self, table: dict[str, Ports], key: str, ports: Sequence[Port]) -> None:
        if ports:
            table[key] = list(ports)
            self.spare = [port for port in self.spare if port not in ports]

    def left(self, driven: bool, bits: bool) -> Ports:
        """The spare ports of one bit, or the wider ones."""
        wanted = "input" if driven else "output"
        return [p for p in self.spare if p.direction == wanted and p.type and is_bit(p) == bits]


def name_of(port: Port, key: str) -> str:
    is_low = (
        is_active_low(port) if key == "reset" else is_bit(port) and words(port.name)[-1:] == ["n"]
    )
    return "!" * is_low + port.name


def is_setting(port: Port) -> bool:
    return has_word(port, _SETTING)


def width(port: Port) -> int:
    return wires_of(port)[0].width


def guess(module: Module, unit: type[Unit]) -> Guesses:
    found = Guesses(list(module.ports))
    for key, is_usual in (("clock", is_clock), ("reset", is_reset)):
        found.take(found.top, key, list(filter(is_usual, found.left(True, bits=True))))
    sides = (found.input, True), (found.output, False)

    def flags(driven: bool, pattern: str) -> Ports:
        return [port for port in found.left(driven, bits=True) if has_word(port, pattern)]

    for operand in filter(lambda own: own.is_flag, unit.inputs):
        if not found.input.keys() & {own.key for own in unit.inputs}:
            found.take(found.input, operand.key, flags(True, operand.names))
    for (table, driven), second in zip(sides, (_ENABLE, _DONE), strict=True):
        found.take(table, "ready", flags(not driven, _READY))
        found.take(table, "valid", flags(driven, _VALID) or flags(driven, second)[:1])
    for operand in filter(lambda own: own.is_flag, unit.outputs):
        found.take(found.output, operand.key, flags(False, operand.names)[:1])
    for (table, driven), operands in zip(sides, (unit.inputs, unit.outputs), strict=True):
        _guess_values(found, table, driven, [own for own in operands if not own.is_flag], unit)
    return found


def _guess_values(
    found: Guesses, table: dict[str, Ports], driven: bool, operands: list[Operand], unit: type[Unit]
) -> None:
    """The later operands have the more telling names. What must be there takes what is left."""
    for operand in sorted(reversed(operands), key=lambda own: own.default is None):
        ports = found.left(driven, bits=False)
        if operand.default is None:
            ports = [port for port in ports if not is_setting(port)] or ports
        named = [port for port in ports if has_word(port, operand.names)]
        if driven and unit is Max and operand.default is None and ports:
            first = (named or ports)[0]
            named = [port for port in ports if port.type == first.type]
            found.take(table, operand.key, named)
        elif named:
            lanes = _lanes_of(named[0], ports)
            lacks = any(o.default is None and o.key not in table for o in operands if o != operand)
            # Two ports that differ by a number are two operands, if there is no other.
            found.take(table, operand.key, lanes[:1] if lacks and lanes == ports else lanes)
    for operand in reversed(operands):
        ports = found.left(driven, bits=False)
        ports = [port for port in ports if not is_setting(port)] or ports
        missing = [own for own in operands if own.default is None and own.key not in table]
        if operand in missing and len(ports) >= len(missing):
            found.take(
                table, operand.key, _lanes_of(ports[len(missing) - 1], ports[len(missing) - 1 :])
            )


def _lanes_of(first: Port, ports: Ports) -> Ports:
    """With those that differ from it only by a number."""

    def stem(port: Port) -> tuple[str, object]:
        return re.sub(r"\d+", "#", port.name), port.type

    lanes = [port for port in ports if stem(port) == stem(first)]
    return sorted(lanes, key=lambda port: [int(number) for number in re.findall(r"\d+", port.name)])
