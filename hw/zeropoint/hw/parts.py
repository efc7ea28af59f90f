"""Small pieces that the blocks and the core share: lanes, buffers and RAM."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from amaranth import Cat, Const, Format, Module, Mux, Shape, ShapeCastable, ShapeLike, Signal, Value
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2


def codes(count: int) -> data.ArrayLayout:
    """8-bit codes as raw bits; a `signed` flag beside them says how to read them."""
    return data.ArrayLayout(8, count)


@dataclass(frozen=True)
class Named(ShapeCastable):
    """The shape of a field that holds an enum, whose names the Verilog then has too."""

    enum: type[Enum]
    width: int | None = None

    def as_shape(self) -> Shape:
        return Shape.cast(self.width or self.enum)

    def const(self, init: Any) -> Const:
        return Const(Const.cast(init or 0).value, self.as_shape())

    def from_bits(self, raw: int) -> int:
        return raw

    def format(self, value: Value, _: str) -> Format.Enum:
        return Format.Enum(value, self.enum, name=self.enum.__name__)

    def __call__(self, value: Value) -> Value:
        return value


def optional(present: bool, **members: Any) -> dict[str, Any]:
    """Members of a layout that only some builds have."""
    return members if present else {}


def stream_ports(i: ShapeLike, o: ShapeLike) -> dict[str, wiring.Member]:
    """The members of a component with one stream in and one out, from their payloads."""
    return {"i": In(stream.Signature(i)), "o": Out(stream.Signature(o))}


def widen(code: Value, is_signed: Value) -> Value:
    """An int8 or uint8 code as a 9-bit signed number."""
    return Cat(code, code[7] & is_signed).as_signed()


def unsigned_codes(row: Value, is_signed: Value) -> Value:
    """int8 codes raised by 128, or uint8 codes as they are. Their differences stay the same."""
    bits = Value.cast(row)
    return bits ^ Mux(is_signed, Const(0x80, 8).replicate(len(bits) // 8), 0)


def at_least(value: Value, number: int) -> Value:
    """`value >= number` for an unsigned value, with no comparison whose answer is fixed."""
    if number <= 0 or number >= 1 << len(value):
        return Value.cast(number <= 0)
    return value >= number


def mask_from(first: Value, count: int) -> Value:
    """A mask of `count` lanes, in which `first` and those above it are set."""
    return (Const((1 << count) - 1) << first)[:count]


def mask_through(last: Value, count: int) -> Value:
    return ~(Const((1 << count) - 2, count) << last)[:count]


def wire(m: Module, name: str, value: Value) -> Signal:
    """A name for a value. Without one, the Verilog spells it out wherever it is used."""
    signal = Signal(value.shape(), name=name)
    m.d.comb += signal.eq(value)
    return signal


def rotate_down(m: Module, name: str, value: Value, amount: Value, step: int) -> Value:
    """`value`, rotated toward bit 0 by `amount` steps of `step` bits."""
    for position, bit in enumerate(amount):
        distance = step << position
        value = wire(m, f"{name}_by{distance}", Mux(bit, value.rotate_right(distance), value))
    return value


def ram(shape: ShapeLike, depth: int) -> memory.Memory:
    """A RAM that never needs a word in the cycle that writes it, so it maps without glue."""
    return memory.Memory(shape=shape, depth=depth, init=[], attrs={"no_rw_check": 1})


class SkidBuffer(wiring.Component):
    """A one-beat buffer whose `ready` is a register, so that a stall does not ripple up a stream.

    Latency: none. Throughput: 1 beat a cycle.
    """

    def __init__(self, shape: ShapeLike) -> None:
        super().__init__(stream_ports(shape, shape))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        full = Signal()
        held = Signal(len(Value.cast(self.i.payload)), reset_less=True)
        with m.If(~full):
            m.d.sync += held.eq(self.i.payload)
        m.d.sync += full.eq(self.o.valid & ~self.o.ready)
        m.d.comb += [
            self.i.ready.eq(~full),
            self.o.valid.eq(full | self.i.valid),
            self.o.payload.eq(Mux(full, held, Value.cast(self.i.payload))),
        ]
        return m


def add_queue(m: Module, name: str, shape: ShapeLike, depth: int) -> tuple[Any, Any]:
    """The input and output streams of a FIFO, for a sender that counts its own room.

    Latency: 2 cycles. Throughput: 1 beat a cycle.
    """
    # Amaranth counts the output register as an entry.
    m.submodules[name] = fifo = SyncFIFOBuffered(width=Shape.cast(shape).width, depth=depth + 1)
    i = stream.Signature(shape, always_ready=True).flip().create(path=(f"{name}_i",))
    o = stream.Signature(shape).create(path=(f"{name}_o",))
    m.d.comb += [fifo.w_en.eq(i.valid), fifo.w_data.eq(i.payload), fifo.r_en.eq(o.ready)]
    m.d.comb += [o.valid.eq(fifo.r_rdy), o.payload.eq(fifo.r_data)]
    return i, o


def add_output_skid(m: Module, output: Any, backpressure: bool) -> tuple[Any, Value | None]:
    """The stream that a block's last stage drives, and the `advance` for its `PipelineBuilder`.

    Without `backpressure` the receiver must take every beat, and no stall logic is built.
    """
    if not backpressure:
        return output, None
    m.submodules.skid = skid = SkidBuffer(output.payload.shape())
    wiring.connect(m, skid.o, wiring.flipped(output))
    return skid.i, skid.i.ready


def advancing(advance: Value | None) -> Any:
    """Whether a pipeline moves in this cycle. One with no `advance` signal never stalls."""
    return Value.cast(1) if advance is None else advance


def pack(layout: data.Layout, **fields: Any) -> Any:
    """A value of a struct layout from all of its fields; a list stands for an array."""
    if set(fields) != {name for name, _ in layout}:
        raise ValueError(f"expected the fields {[name for name, _ in layout]}, not {list(fields)}")
    return layout(Cat(_fit(fields[name], member.shape) for name, member in layout))


def _fit(value: Any, shape: ShapeLike) -> Value:
    if isinstance(value, list):
        element: Any = shape
        return Cat(_fit(item, element.elem_shape) for item in value)
    value, width = Value.cast(value), Shape.cast(shape).width
    extension = value[-1] if value.shape().signed else Value.cast(0)
    return Cat(value, extension.replicate(max(0, width - len(value))))[:width]


def select(choices: Sequence[Any], index: Value) -> Value:
    """`choices[index]`, as a tree of multiplexers. The count of choices is a power of two."""
    values = [Value.cast(choice) for choice in choices]
    for bit in index[: exact_log2(len(values))]:
        values = [Mux(bit, odd, even) for even, odd in zip(values[::2], values[1::2], strict=True)]
    return values[0]


class BeatCounter(wiring.Component):
    """A counter of one result's output beats: `last_beat + 1` cycles, from the one after `start`.

    `free` says that a `start` in this cycle would not cut the current result short. While `spaced`,
    each beat takes `spacing` cycles, and while only `halved`, two. It is `active` in the last.
    """

    def __init__(self, most_beats: int, spacing: int = 1, halving: bool = False) -> None:
        self._phase_bits, self._halving = exact_log2(spacing), halving
        index = range(max(most_beats, 2))
        inputs = {"start": In(1), "last_beat": In(index), "spaced": In(1)}
        inputs |= optional(halving, halved=In(1))
        super().__init__(inputs | {"active": Out(1), "index": Out(index), "free": Out(1, init=1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # Both count in parts of a beat. Unless `spaced`, a cycle is a whole one.
        bits = self._phase_bits
        left, done = (Signal(bits + len(self.index), name=name) for name in ("left", "done"))
        spaced = self.spaced if bits else Const(0)
        step, slow, phases = Mux(spaced, 1, 1 << bits), spaced, spaced.replicate(bits)
        at_end = ~spaced | done[:bits].all()
        if self._halving:
            step = Mux(spaced, 1, Mux(self.halved, 1 << bits - 1, 1 << bits))
            slow = wire(m, "slow", spaced | self.halved)
            phases, at_end = Cat(phases[1:], slow), at_end & (~slow | done[bits - 1])
        busy = Signal()
        m.d.sync += busy.eq(self.start | ~self.free)
        with m.If(~self.free):
            m.d.sync += [left.eq(left - step), self.free.eq(left == step), done.eq(done + step)]
        with m.Else():
            m.d.sync += [
                left.eq(Cat(phases, self.last_beat)),
                self.free.eq(~self.start | ((self.last_beat == 0) & ~slow)),
                done.eq(0),
            ]
        m.d.comb += [
            self.active.eq(busy & at_end),
            self.index.eq(done[bits:]),
        ]
        return m
