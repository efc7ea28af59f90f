"""From the text that names a signal to the bits of the design's ports."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from zeropoint.errors import InputError, printable, quoted
from zeropoint.files.settings import Table
from zeropoint.mistakes import Limits
from zeropoint.toolchain.hdl.ports import ArrayType, Module, Port, Type, Vector

_SIGNAL = re.compile(r"\s*([!~-]?)\s*([^\s\[(.]+)((?:\s*(?:\[[^\]]*\]|\([^)]*\)|\.\w+))*)\s*")
_SELECTION = re.compile(r"\.(\w+)|[\[(]([^\])]*)")
_INDICES = re.compile(r"\s*(-?\d{1,9})\s*(?:(?::|downto|to)\s*(-?\d{1,9})\s*)?")
_LISTED_PORTS = 40


@dataclass(frozen=True)
class Handle:
    """What a simulator drives or reads as a whole: a port, or an element of an unpacked one."""

    path: tuple[str | int, ...]
    width: int
    integer: Vector | None = None  # if it takes a number, and not bits


@dataclass(frozen=True)
class Wire:
    """The bits that hold one value."""

    handle: Handle
    low: int
    width: int
    is_signed: bool | None = None  # as declared
    inverted: bool = False
    negated: bool = False

    def overlaps(self, other: "Wire") -> bool:
        apart = self.low >= other.low + other.width or other.low >= self.low + self.width
        return self.handle == other.handle and not apart

    def holds(self, signed: bool) -> Limits:
        """`signed` is said of the port's own bits."""
        half, integer = 1 << self.width - 1, self.handle.integer
        least, most = (-half, half - 1) if signed else (0, 2 * half - 1)
        if integer and integer.limits and self.width == integer.width:
            least, most = integer.limits
        return (-most, -least) if self.negated else (least, most)


@dataclass(frozen=True)
class Signal:
    """A wire for each lane, or one for all."""

    name: str  # as in the file
    wires: tuple[Wire, ...]
    is_list: bool = False

    @property
    def count(self) -> int:
        return len(self.wires)

    @property
    def bits(self) -> int:
        return min(wire.width for wire in self.wires)

    def holds(self, like: Limits) -> Limits:
        """The values that fit, if the port has a sign only where these need one."""
        each = (wire.holds(like[1] > 0 if wire.negated else like[0] < 0) for wire in self.wires)
        lows, highs = zip(*each, strict=True)
        return max(lows), min(highs)

    def joined(self) -> "Signal":
        """The wires of one handle as one."""
        low, width = min(own.low for own in self.wires), sum(own.width for own in self.wires)
        return replace(self, wires=(replace(self.wires[0], low=low, width=width),))

    def split(self, lanes: int) -> "Signal":
        """One wire as several, the first in its lowest bits."""
        (wire,), bits = self.wires, self.bits // lanes
        wires = (replace(wire, low=wire.low + n * bits, width=bits) for n in range(lanes))
        return replace(self, wires=tuple(wires))


@dataclass(frozen=True)
class _Part:
    """What has been selected so far. It has no handle while it is still an unpacked array."""

    path: tuple[str | int, ...]
    type: Type
    handle: Handle | None = None
    low: int = 0

    @classmethod
    def whole(cls, path: tuple[str | int, ...], kind: Type) -> "_Part":
        if isinstance(kind, ArrayType) and not kind.is_packed:
            return cls(path, kind)
        integer = kind if isinstance(kind, Vector) and kind.is_integer else None
        return cls(path, kind, Handle(path, kind.width, integer))

    def element(self, index: int) -> "_Part":
        kind = self.type
        assert isinstance(kind, ArrayType)
        if not kind.is_packed:
            return _Part.whole((*self.path, index), kind.element)
        low = self.low + abs(index - kind.right) * kind.element.width
        return replace(self, type=kind.element, low=low)

    def wires(self) -> Iterator[Wire]:
        if isinstance(self.type, ArrayType):
            for index in self.type.indices:
                yield from self.element(index).wires()
        else:
            assert self.handle
            yield Wire(self.handle, self.low, self.type.width, self.type.is_signed)


def wires_of(port: Port) -> list[Wire]:
    return list(_Part.whole((port.name,), port.type).wires()) if port.type else []


class Finder:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._ports = {self._folded(port.name): port for port in module.ports}

    def _folded(self, name: str) -> str:
        return name.lower() if self._module.ignores_case else name

    def choices(self, driven: bool) -> str:
        names = [port.name for port in self._module.ports if port.serves(driven)]
        listed = ", ".join(names[:_LISTED_PORTS]) + (", ..." if names[_LISTED_PORTS:] else "")
        kind = "inputs" if driven else "outputs"
        return f"one of the {kind} of {self._module.name}: {listed or 'it has none'}"

    def find(self, table: Table, key: str, given: object, driven: bool, is_flag: bool) -> Signal:
        """`given` is a name, or a list of them."""
        is_list = isinstance(given, list | tuple)
        texts: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
        if not texts or not all(isinstance(text, str) for text in texts):
            shown = printable(str(texts if is_list else given), 60)
            raise table.error(key, f"is {shown}; give, in quotes, {self.choices(driven)}")
        wires = [wire for text in texts for wire in self._wires(table, key, text, driven, is_flag)]
        names = [printable(text.strip()) for text in texts]
        name = ", ".join(names if len(names) < 4 else [names[0], "...", names[-1]])
        return Signal(name, tuple(wires), is_list)

    def _wires(self, table: Table, key: str, text: str, driven: bool, is_flag: bool) -> list[Wire]:
        def error(cause: str) -> InputError:
            return table.error(key, f"is {quoted(text)}{cause}")

        parts = _SIGNAL.fullmatch(text)
        port = self._ports.get(self._folded(parts[2])) if parts else None
        if not parts or not port or not port.serves(driven):
            what = f"an {port.direction}" if port else "no port"
            raise error(f", which is {what}; give {self.choices(driven)}")
        if not port.type:
            raise error(", whose type is no bits, integer or array of those; give it such a port")
        if parts[1] == "-" and (is_flag or not driven):
            raise error(", and only a value of [input] can be negated; ! inverts a signal")
        part = _Part.whole((port.name,), port.type)
        for member, indices in _SELECTION.findall(parts[3]):
            try:
                part = _member(part, member) if member else _selected(part, indices, is_flag)
            except LookupError as wrong:
                raise error(f"; select {wrong.args[0]}") from None
        sign = {"inverted": parts[1] in ("!", "~"), "negated": parts[1] == "-"}
        return [replace(wire, **sign) for wire in part.wires()]  # type: ignore[arg-type]


def _member(part: _Part, name: str) -> _Part:
    members = part.type.members if isinstance(part.type, Vector) else {}
    if name not in members:
        raise LookupError(f"one of its members: {', '.join(members) or 'it has none'}")
    low, kind = members[name]
    return replace(part, type=kind, low=part.low + low)


def _selected(part: _Part, text: str, is_flag: bool) -> _Part:
    """Of a packed array, a range or a flag counts all its bits, and another index its elements."""
    kind, found = part.type, _INDICES.fullmatch(text)
    first, last = (int(found[1]), int(found[2] or found[1])) if found else (None, None)
    if isinstance(kind, ArrayType):
        is_range = bool(found and found[2])
        if not kind.is_packed or not (is_range or is_flag):
            if first is None or is_range or first not in kind.indices:
                raise LookupError(f"one element within [{kind.left}:{kind.right}], or all")
            return part.element(first)
        kind = Vector(kind.width - 1, 0)
    least, most = sorted((kind.left, kind.right))
    if first is None or last is None or not (least <= first <= most and least <= last <= most):
        raise LookupError(f"bits within [{kind.left}:{kind.right}], high first")
    if first < last and kind.left > kind.right:
        raise LookupError(f"bits within [{kind.left}:{kind.right}], high first")
    low = min(abs(first - kind.right), abs(last - kind.right))
    return replace(part, type=Vector(abs(first - last), 0), low=part.low + low)
