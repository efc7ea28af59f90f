"""Which bits of the design's ports carry what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from zeropoint.errors import printable, quoted
from zeropoint.files.settings import Table, lowercase_keys
from zeropoint.regress.dut.keys import MOST_LANES, DesignFile, Operand, Side
from zeropoint.regress.dut.port_names import is_clock, is_reset
from zeropoint.regress.dut.signals import Finder, Signal, Wire, wires_of
from zeropoint.toolchain.hdl.ports import Module, Port


@dataclass(frozen=True)
class Stream:
    table: Side
    valid: Signal | None
    ready: Signal | None
    data: Mapping[str, Signal]  # by the file's key
    constants: Mapping[str, int]  # those that the file gives in place of a signal
    lanes: int

    def has(self, key: str) -> bool:
        return key in self.data or key in self.constants


@dataclass(frozen=True)
class Wiring:
    clock: Signal | None
    reset: Signal | None
    input: Stream
    output: Stream
    latency: int | None  # if the output has no valid
    ties: tuple[tuple[Signal, int], ...]
    unnamed: tuple[Port, ...]  # inputs that the file says nothing of, which are held at 0
    held: tuple[Wire, ...]  # all of the inputs, as what is not driven must be 0 too
    guesses: tuple[str, ...]  # signals that by their widths hold one value for all lanes

    @property
    def stalls_output(self) -> bool:
        """A design that cannot stop its input could only lose beats in a stall."""
        return bool(self.input.ready and self.output.ready)

    @property
    def unnamed_names(self) -> str:
        return printable(", ".join(port.name for port in self.unnamed), 300)

    def notes(self) -> list[str]:
        notes = []
        if self.unnamed:
            notes.append(f"held at 0, as the file does not name them: {self.unnamed_names}")
        if self.guesses:
            shared = ", ".join(self.guesses)
            notes.append(f"by their widths, these hold one value for all lanes: {shared}")
        if self.output.ready and not self.input.ready:
            notes.append("the input has no ready, so the output is never stalled")
        return notes


Sides = Sequence[tuple[Side, Sequence[Operand]]]  # the input's, and the output's


def wire(table: DesignFile, sides: Sides, module: Module) -> Wiring:
    joiner = _Joiner(table, module)
    clock, reset = (joiner.flag(table, key, driven=True) for key in ("clock", "reset"))
    source, sink = joiner.streams(sides)
    ties = tuple(joiner.tie(name, value) for name, value in table.tie.items())
    named = {wire.handle.path[0] for _, wire in joiner.driven} | joiner.read
    inputs = [port for port in module.ports if port.serves(True) and port.name not in joiner.read]
    unnamed = tuple(port for port in inputs if port.name not in named and port.type)
    for key, signal, is_usual in (("clock", clock, is_clock), ("reset", reset, is_reset)):
        if not signal and (likely := [port.name for port in unnamed if is_usual(port)]):
            raise table.error(key, f"is missing; give {' or '.join(likely)}, or tie it")
    latency = _latency(table, sink, has_clock=bool(clock))
    held = tuple(wire for port in inputs for wire in wires_of(port))
    return Wiring(clock, reset, source, sink, latency, ties, unnamed, held, tuple(joiner.guesses))


def _latency(table: DesignFile, sink: Stream, has_clock: bool) -> int | None:
    if table.latency and not has_clock:
        raise table.error("latency", "counts the edges of a clock; name the clock, or leave it out")
    if sink.valid:
        if table.latency is not None:
            raise table.error("latency", "and output.valid both say when a result comes; keep one")
        return None
    if sink.ready:
        raise sink.table.error("ready", "needs output.valid; name that too, or leave it out")
    if table.latency is None and has_clock:
        raise sink.table.error(
            "valid", "is missing; name it, or above the first [table] give latency = N, in cycles"
        )
    return table.latency or 0


class _Joiner:
    def __init__(self, table: DesignFile, module: Module) -> None:
        self.table, self.finder = table, Finder(module)
        self.driven: list[tuple[str, Wire]] = []  # each with the label of its key
        self.read: set[str | int] = set()
        self.guesses: list[str] = []

    def flag(self, table: Table, key: str, driven: bool, given: Any = None) -> Signal | None:
        if (given := getattr(table, key, None) if given is None else given) is None:
            return None
        signal = self._find(table, key, given, driven, is_flag=True)
        if wide := next((wire for wire in signal.wires if wire.width > 1), None):
            raise table.error(
                key,
                f"is {quoted(signal.name)}, which has {wide.width} bits; "
                f'give one bit, as in "{wide.handle.path[0]}[0]", or a list of such',
            )
        return signal

    def tie(self, name: str, value: object) -> tuple[Signal, int]:
        """The value of an unpacked array is that of each element."""
        signal = self._find(self.table, f"tie.{name}", name, driven=True, is_flag=True)
        if len({wire.handle for wire in signal.wires}) == 1:
            signal = signal.joined()
        if not (isinstance(value, int) and -(1 << signal.bits - 1) <= value < 1 << signal.bits):
            raise self.table.error(f"tie.{name}", f"needs an integer of {signal.bits} bits")
        return signal, int(value)

    def streams(self, sides: Sides) -> list[Stream]:
        found = [
            self._stream(table, operands, driven)
            for (table, operands), driven in zip(sides, (True, False), strict=True)
        ]
        # Each side of a frame has its own lanes, and takes the other's only if it says nothing.
        apart = hasattr(sides[0][0], "lanes")
        stated = [self._stated_lanes([own] if apart else found) for own in found]
        return [
            self._in_lanes(
                stream, operands, lanes or self.table.lanes or self._usual(stream, stated)
            )
            for stream, (_, operands), lanes in zip(found, sides, stated, strict=True)
        ]

    def _usual(self, stream: Stream, stated: list[int | None]) -> int:
        other, bits = max(lanes or 1 for lanes in stated), self.table.code_type().bits
        return other if any(own.bits >= other * bits for own in stream.data.values()) else 1

    def _stream(self, table: Side, operands: Sequence[Operand], driven: bool) -> Stream:
        given = lowercase_keys(getattr(self.table, table.prefix[:-1]), table.source)
        valid, ready = self.flag(table, "valid", driven), self.flag(table, "ready", not driven)
        data, constants = dict[str, Signal](), dict[str, int]()
        for operand in operands:
            key, value = operand.key, given.get(operand.key)
            if value is None and operand.default is None:
                raise table.error(key, f"is missing; give {self.finder.choices(driven)}")
            if type(value) is int and driven:
                constants[key] = value
            elif value is not None and operand.is_flag and not operand.shared:
                data[key] = self.flag(table, key, driven, value)  # type: ignore[assignment]
            elif value is not None:
                data[key] = self._find(table, key, value, driven, operand.is_flag)
        flags = {operand.key for operand in operands if operand.is_flag}
        lanes = max((own.count for key, own in data.items() if key not in flags), default=1)
        return Stream(table, valid, ready, data, constants, lanes)

    def _stated_lanes(self, streams: Sequence[Stream]) -> int | None:
        """By lists, arrays or a side's own key."""
        lanes, whose = getattr(streams[0].table, "lanes", None), streams[0].table.label("lanes")
        if not hasattr(streams[0].table, "lanes"):
            lanes, whose = self.table.lanes, "lanes"
        for stream in streams:
            for key, signal in stream.data.items() if stream.lanes > 1 else ():
                if signal.count == 1 or signal.bits == 1:
                    continue
                if signal.count > MOST_LANES:
                    cause = f"has {signal.count:,} lanes, and the limit is {MOST_LANES:,}"
                    raise stream.table.error(key, f"{cause}; make the design smaller")
                if lanes not in (None, signal.count):
                    cause = f"has {signal.count} lanes, and {whose} has {lanes}"
                    raise stream.table.error(key, f"{cause}; make them agree")
                lanes, whose = signal.count, stream.table.label(key)
        return lanes

    def _in_lanes(self, stream: Stream, operands: Sequence[Operand], lanes: int) -> Stream:
        data = dict(stream.data)
        # Only where the file gives a count are there ports whose lanes their width must tell.
        by_width = self.table.lanes and not any(
            own.is_list for own in data.values() if own.bits > 1
        )
        for operand in operands:
            key, signal = operand.key, data.get(operand.key)
            if not signal or signal.count > 1 or (operand.is_flag and not operand.shared):
                continue
            width = signal.bits
            if operand.shared:
                fewest, usual = operand.shared
                usual = max(usual, self.table.code_type().bits * bool(usual == 8))
                if not by_width or width % lanes or width <= usual or width < fewest * lanes:
                    is_guess = by_width and lanes > 1 and not operand.is_flag
                    self.guesses += [signal.name] * bool(is_guess)
                    continue
            if width % lanes:
                port = signal.wires[0].handle.path[0]
                raise stream.table.error(
                    key,
                    f"is {quoted(signal.name)}, whose {width} bits are not {lanes} lanes; check "
                    f'lanes, or select bits as in "{port}[{8 * lanes - 1}:0]"',
                )
            data[key] = signal.split(lanes)
        return replace(stream, data=data, lanes=lanes)

    def _find(self, table: Table, key: str, given: object, driven: bool, is_flag: bool) -> Signal:
        signal, label = self.finder.find(table, key, given, driven, is_flag), table.label(key)
        if not driven:
            self.read |= {wire.handle.path[0] for wire in signal.wires}
            return signal
        # A clear may need the enable too, and then lists it beside its own signal.
        shares = "input.valid" if key == "clear" and signal.count > 1 else None
        handles = {wire.handle for wire in signal.wires}
        earlier = [own for own in self.driven if own[1].handle in handles]
        for wire in signal.wires:
            for other, taken in earlier:
                if taken.overlaps(wire) and other != shares:
                    raise table.error(
                        key, f"and {other} both drive {wire.handle.path[0]}; change one"
                    )
            earlier += [(label, wire)] * signal.is_list
        self.driven += [(label, wire) for wire in signal.wires]
        return signal
