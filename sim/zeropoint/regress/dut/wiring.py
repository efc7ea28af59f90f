"""Which bits of the design's ports carry what."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from zeropoint.errors import printable, quoted
from zeropoint.files.settings import Table
from zeropoint.regress.dut.description import Description, DesignFile, Frames, Side
from zeropoint.toolchain.user_verilog import Port

_SIGNAL = re.compile(r"\s*([!~]?)\s*([^\s\[]+)\s*(?:\[\s*(\d{1,9})\s*(?::\s*(\d{1,9})\s*)?\])?\s*")
_LISTED_PORTS = 40
# A port that may hold one value for all lanes: the fewest bits of a lane, and a value's usual bits.
_SHARED = {
    **dict.fromkeys(("x", "w", "x_zero_point", "w_zero_point", "zero_point", "shift"), (4, 8)),
    **{"last": (1, 1), "multiplier": (31, 32), "bias": (8, 32), "sum": (16, 32)},
}


@dataclass(frozen=True)
class Signal:
    """Some bits of a port, which hold `count` values with the first in the lowest bits."""

    name: str  # as in the file
    port: str
    low: int
    width: int
    inverted: bool
    count: int = 1

    @property
    def bits(self) -> int:
        return self.width // self.count

    @property
    def mask(self) -> int:
        return (1 << self.width) - 1 << self.low

    def pack(self, values: Sequence[int]) -> int:
        return sum(value % (1 << self.bits) << n * self.bits for n, value in enumerate(values))

    def unpack(self, word: int, signed: bool) -> list[int]:
        values = [(word >> n * self.bits) % (1 << self.bits) for n in range(self.count)]
        return [value - (value >> self.bits - 1 << self.bits) * signed for value in values]


@dataclass(frozen=True)
class Stream:
    valid: Signal
    ready: Signal | None
    data: Mapping[str, Signal]  # by the file's key
    lanes: int


@dataclass(frozen=True)
class Wiring:
    clock: Signal
    reset: Signal | None
    input: Stream
    output: Stream
    ties: tuple[tuple[Signal, int], ...]
    unnamed: tuple[str, ...]  # inputs that the file says nothing of, which are held at 0

    @property
    def stalls_output(self) -> bool:
        """A design that cannot stop its input could only lose beats in a stall."""
        return bool(self.input.ready and self.output.ready)

    def notes(self) -> list[str]:
        notes = []
        if self.unnamed:
            names = printable(", ".join(self.unnamed), 300)
            notes.append(f"held at 0, as the file does not name them: {names}")
        shared = [
            signal.name
            for stream in (self.input, self.output)
            for key, signal in stream.data.items()
            if signal.count < stream.lanes and key != "last"
        ]
        if shared:
            notes.append(
                f"by their widths, these hold one value for all lanes: {', '.join(shared)}"
            )
        if self.output.ready and not self.input.ready:
            notes.append("the input has no ready, so the output is never stalled")
        return notes


def wire(description: Description, ports: Mapping[str, Port]) -> Wiring:
    finder, table = _Finder(description, ports), description.table
    clock = finder.bit(table, "clock", driven=True)
    reset = finder.bit(table, "reset", driven=True) if table.reset is not None else None
    source = finder.stream(table.input, driven=True)
    sink = finder.stream(table.output, driven=False)
    if "bias" in source.data and sink.data["acc"].count == 1:
        data = {**source.data, "bias": replace(source.data["bias"], count=1)}
        source = replace(source, data=data)
    ties = finder.ties(table)
    named = {signal.port for signal in finder.driven.values()}
    unnamed = tuple(name for name, port in ports.items() if port.is_input and name not in named)
    if unnamed and not reset:
        raise table.error("reset", f"is missing; give one of {', '.join(unnamed)}, or tie them")
    return Wiring(clock, reset, source, sink, ties, unnamed)


class _Finder:
    def __init__(self, description: Description, ports: Mapping[str, Port]) -> None:
        self.description, self.ports = description, ports
        self.driven: dict[str, Signal] = {}  # by the label of its key

    def stream(self, table: Side, driven: bool) -> Stream:
        lanes = self.description.lanes(table)
        valid = self.bit(table, "valid", driven)
        ready = self.bit(table, "ready", not driven) if table.ready is not None else None
        keys = [*table.data, *(key for key in table.optional if getattr(table, key) is not None)]
        data = {key: self._in_lanes(table, key, driven, lanes) for key in keys}
        if isinstance(table, Frames) and table.last is not None:
            data["last"] = self.bit(table, "last", driven)
        return Stream(valid, ready, data, lanes)

    def bit(self, table: Table, key: str, driven: bool) -> Signal:
        signal = self._named(table, key, driven)
        if signal.width != 1:
            raise table.error(
                key,
                f"is {quoted(signal.name)}, which has {signal.width} bits; "
                f'give one bit, as in "{signal.port}[0]"',
            )
        return signal

    def ties(self, table: DesignFile) -> tuple[tuple[Signal, int], ...]:
        ties = []
        for name, value in table.tie.items():
            signal = self._find(table, f"tie.{name}", name, driven=True)
            if not (
                isinstance(value, int) and -(1 << signal.width - 1) <= value < 1 << signal.width
            ):
                raise table.error(f"tie.{name}", f"needs an integer of {signal.width} bits")
            ties.append((signal, int(value)))
        return tuple(ties)

    def _in_lanes(self, table: Table, key: str, driven: bool, lanes: int) -> Signal:
        signal = self._named(table, key, driven)
        if sizes := _SHARED.get("sum" if key == "acc" and not driven else key):
            fewest, usual = sizes
            if signal.width % lanes or signal.width <= usual or signal.width < fewest * lanes:
                return signal
        if signal.width % lanes:
            raise table.error(
                key,
                f"is {quoted(signal.name)}, whose {signal.width} bits are not {lanes} lanes; "
                f'check lanes, or select bits as in "{signal.port}[{8 * lanes - 1}:0]"',
            )
        return replace(signal, count=lanes)

    def _named(self, table: Table, key: str, driven: bool) -> Signal:
        if (text := getattr(table, key)) is None:
            raise table.error(key, f"is missing; give {self._choices(driven)}")
        return self._find(table, key, text, driven)

    def _choices(self, driven: bool) -> str:
        names = [name for name, port in self.ports.items() if port.is_input == driven]
        listed = ", ".join(names[:_LISTED_PORTS]) + (", ..." if names[_LISTED_PORTS:] else "")
        kind = "inputs" if driven else "outputs"
        return f"one of the {kind} of {self.description.top}: {listed or 'it has none'}"

    def _find(self, table: Table, key: str, text: str, driven: bool) -> Signal:
        parts = _SIGNAL.fullmatch(text)
        port = self.ports.get(parts[2]) if parts else None
        if not parts or not port or port.is_input != driven:
            what = "no port" if not port else "an input" if port.is_input else "an output"
            raise table.error(
                key, f"is {quoted(text)}, which is {what}; give {self._choices(driven)}"
            )
        high, low = port.high, port.low
        if parts[3]:
            high, low = int(parts[3]), int(parts[4] or parts[3])
        if not port.low <= low <= high <= port.high:
            raise table.error(
                key, f"is {quoted(text)}; select bits within [{port.high}:{port.low}], high first"
            )
        name = printable(text.strip())
        signal = Signal(name, parts[2], low - port.low, high - low + 1, bool(parts[1]))
        if driven:
            for label, other in self.driven.items():
                if other.port == signal.port and other.mask & signal.mask:
                    raise table.error(key, f"and {label} both drive {signal.port}; change one")
            self.driven[table.label(key)] = signal
        return signal
