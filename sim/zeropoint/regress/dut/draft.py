"""A first design file, from a design's ports."""

import json
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from zeropoint.errors import printable
from zeropoint.model.fixed_point import ShiftRounding
from zeropoint.regress.dut.guesses import Guesses, Ports, guess, is_setting, name_of, width
from zeropoint.regress.dut.keys import CODE_TYPES, UNFILLED, VERSION, CodeType, Operand
from zeropoint.regress.dut.port_names import has_word, is_bit
from zeropoint.regress.dut.signals import wires_of
from zeropoint.regress.dut.units import UNITS
from zeropoint.toolchain.hdl.ports import Module, Port
from zeropoint.toolchain.hdl.sources import Sources

_WIDTH = 100
_ROUNDINGS = ", ".join(ShiftRounding)
_ASKED = {
    "pool": {"shape": "[height, width, channels] of a frame"},
    "layer": {"model": "the model, or the layer file, whose first layer the design is"},
}


@dataclass(frozen=True)
class Draft:
    text: str
    unfilled: list[str]  # the keys that it could not guess


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        keys = {key: key if key.isidentifier() and key.isascii() else _toml(key) for key in value}
        return "{ " + ", ".join(f"{keys[key]} = {_toml(own)}" for key, own in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


def _comment(text: str) -> list[str]:
    return textwrap.wrap(printable(text, 4000), _WIDTH, initial_indent="# ", subsequent_indent="# ")


def _described(port: Port) -> str:
    if not (wires := wires_of(port)):
        return port.name
    return f"{port.name} ({f'{len(wires)} x ' * (len(wires) > 1)}{wires[0].width})"


class _Writer:
    def __init__(self, sources: Sources, module: Module, unit: str) -> None:
        self.sources, self.module, self.name, self.unit = sources, module, unit, UNITS[unit]
        self.found: Guesses = guess(module, self.unit)
        self.unfilled: list[str] = []
        self.table = ""
        self._settle()

    def _settle(self) -> None:
        """Where two guesses rule each other out."""
        found = self.found
        for key in ("valid", "ready") if found.input.keys() & {"first", "clear"} else ():
            found.spare += found.output.pop(key, [])
        shift, multiplier = found.input.get("right_shift"), found.input.get("multiplier")
        is_signed = shift and wires_of(shift[0])[0].is_signed
        if shift and multiplier and width(multiplier[0]) in (31, 32) and is_signed:
            found.input["shift"] = found.input.pop("right_shift")

    def line(self, key: str, value: object, comment: str = "") -> str:
        if value == UNFILLED or (isinstance(value, Mapping) and UNFILLED in value.values()):
            self.unfilled.append(self.table + key)
        return f"{key} = {_toml(value)}" + f"  # {printable(comment, 1000)}" * bool(comment)

    def signal(self, key: str, ports: Ports, comment: str = "") -> str:
        names = [name_of(port, key) for port in ports]
        return self.line(key, names if len(names) > 1 else names[0], comment)

    def lines(self) -> Iterator[str]:
        found, module = self.found, self.module
        yield from _comment(
            f'The keys are guesses from the ports of {module.name}: check them, and replace each "'
            f'{UNFILLED}". Then give this file to "zeropoint regress --dut".'
        )
        yield from (self.line("version", VERSION), self.line("unit", self.name))
        yield from (self.line("sources", list(self.sources.files)), self.line("top", module.name))
        if unset := {name: UNFILLED for name, value in module.parameters.items() if value is None}:
            yield self.line("parameters", unset, "these have no default")
        if defaults := [f"{name} = {value}" for name, value in module.parameters.items() if value]:
            yield from _comment(f"Its parameters stay as they are: {', '.join(defaults)}")
        for key, ports in found.top.items():
            yield self.signal(key, ports, "! is for active low" * (key == "reset"))
        yield from self._arithmetic()
        if "clock" in found.top and "valid" not in found.output:
            comment = "rising edges from a beat to its result; a failure names the one that fits"
            yield self.line("latency", UNFILLED, comment)
        yield from self._ties()
        yield from self._side("input", found.input, self.unit.inputs)
        yield from self._side("output", found.output, self.unit.outputs)
        yield from self._stimulus()

    def _code_type(self, ports: Ports | None) -> CodeType | None:
        """A port without a sign says little, as signed values often have such ports."""
        wire = wires_of(ports[0])[0] if ports else None
        if not wire or wire.width > 16:
            return None
        return CODE_TYPES.get(f"{'u' * (wire.is_signed is False)}int{wire.width}")

    def _arithmetic(self) -> Iterator[str]:
        found = self.found
        for key, comment in _ASKED.get(self.name, {}).items():
            yield self.line(key, UNFILLED, comment)
        codes = found.input.get("x") or found.input.get("code") or found.output.get("code")
        own = self._code_type(codes)
        if self.name != "layer":
            yield self.line("type", str(own or CodeType()), "of the codes; or unsigned, as uint8")
        if (weights := self._code_type(found.input.get("w"))) not in (None, own):
            yield self.line("weight_type", str(weights))
        is_sized = None not in self.module.parameters.values()
        if is_sized and self.name != "layer" and codes and (lanes := self._packed_lanes(codes)) > 1:
            yield self.line("lanes", lanes, "by the ports' widths")
        if "shift" in found.input:
            yield self.line("match", "tflite-micro", "the runtime whose rounding it follows")
        elif self.name == "requant":
            yield self.line(
                "rounding", UNFILLED, f"{_ROUNDINGS}; a failure names the one that fits"
            )
        if "relu" in self.unit.file.__struct_fields__:
            has_relu = has_word(Port(self.module.name, "input", None), r"\w*relu\w*")
            has_relu |= self.name != "requant" and "zero_point" in found.input
            yield self.line("relu", has_relu, "whether results below the zero point become it")

    def _packed_lanes(self, codes: Ports) -> int:
        """A vector that is too wide for one code is taken for bytes."""
        widest = max((codes, self.found.input.get("w", codes)), key=lambda own: width(own[0]))
        is_one, bits = len(widest) == len(wires_of(widest[0])) == 1, width(widest[0])
        return bits // 8 if is_one and bits > 16 and not bits % 8 else 1

    def _ties(self) -> Iterator[str]:
        spare = [port for port in self.found.spare if port.direction == "input" and port.type]
        ties = {p.name: int(is_bit(p) and has_word(p, "en|ena|enable|ce")) for p in spare}
        if ties:
            yield self.line("tie", ties, "the inputs that have no other job here")

    def _side(
        self, wanted: str, ports: dict[str, Ports], operands: tuple[Operand, ...]
    ) -> Iterator[str]:
        self.table, driven = f"{wanted}.", wanted == "input"
        yield from ("", f"[{wanted}]")
        yield from (self.signal(key, ports[key]) for key in ("valid", "ready") if key in ports)
        choices = ", ".join(_described(p) for p in self.module.ports if p.direction == wanted)
        needed = {own.key for own in operands if own.default is None}
        if driven and self.name == "requant" and "shift" not in ports:
            needed.add("right_shift")
        if driven and self.name == "mac" and not ports.keys() & {"last", "first", "clear"}:
            needed.add("last")
        for own in operands:
            if own.key in ports:
                yield self.signal(own.key, ports[own.key], own.about)
            elif own.key in needed:
                constant = ", or a number that is built in" * (own.default is not None)
                constant *= not own.is_flag
                yield from _comment(f"One of {choices}{constant}:")
                yield self.line(own.key, UNFILLED, own.about)
            elif own.key.endswith("zero_point") and (self.name in ("mac", "requant", "relu")):
                yield f"# {own.key} = 0  # {own.about}: a port, or the number that is built in"

    def _stimulus(self) -> Iterator[str]:
        self.table = "stimulus."
        keys = [own.key for own in self.unit.inputs if own.default is not None and not own.is_flag]
        steady = [key for key in keys if any(map(is_setting, self.found.input.get(key, [])))]
        yield from ("", "# What the design is not meant to take.", "[stimulus]")
        if steady:
            yield self.line("steady", steady, "they change only while it is empty")
        yield f"# {self.unit.inputs[0].key} = [-100, 100]  # the range of any input"
        yield f"# gap = [1, 20]  # idle cycles between {self.unit.groups}"


def write_draft(sources: Sources, module: Module, unit: str) -> Draft:
    """The paths of `sources` are those from the draft's folder."""
    writer = _Writer(sources, module, unit)
    return Draft("\n".join(writer.lines()) + "\n", writer.unfilled)
