"""Packed weights and records, unpacked on their way from the bus into their buffers.

docs/formats.md describes both forms.
"""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from zeropoint.hw.parts import optional
from zeropoint.isa.commands import OFFSET_BITS
from zeropoint.isa.config import Config

_STREAMS = 8  # one for each byte of the bus


def _write_layout(config: Config) -> data.StructLayout:
    return data.StructLayout({"enable": 1, "word": OFFSET_BITS, "data": config.bus_bits})


def fill_layout(config: Config) -> data.StructLayout:
    """One bus word on its way into a buffer; `word` counts bus words from the buffer's start."""
    flags = optional(config.packed_constants, packed=1, last=1)
    return data.StructLayout({**_write_layout(config).members, **flags})


def _ports(config: Config, writes: int) -> dict[str, wiring.Member]:
    return {"i": In(fill_layout(config)), "o": Out(_write_layout(config)).array(writes)}


def _starts_load(m: Module, fill: Any) -> Signal:
    first = Signal(init=1)
    with m.If(fill.enable):
        m.d.sync += first.eq(fill.last)
    return first


class WeightUnpacker(wiring.Component):
    """A decoder of bit planes. Each byte of the bus is a stream, for every eighth bus word.

    A stream's byte is one bit of eight weights, so nothing is ever shifted. Words that are not
    packed pass through. Latency: 1 cycle. It never waits.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(_ports(config, _STREAMS))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        first = _starts_load(m, self.i)
        for index in range(_STREAMS):
            m.submodules[f"stream{index}"] = stream = PlaneDecoder(self._config)
            m.d.comb += [stream.index.eq(index), stream.first.eq(first), stream.i.eq(self.i)]
            m.d.comb += stream.planes.eq(self.i.data.word_select(index, 8))
            m.d.comb += self.o[index].eq(stream.o)
        return m


class PlaneDecoder(wiring.Component):
    """One stream of the weight unpacker. `planes` is its byte of the bus, at `index`."""

    def __init__(self, config: Config) -> None:
        self._word_bits = exact_log2(config.weight_bytes // config.bus_bytes)
        inputs = {"index": In(range(_STREAMS)), "first": In(1), "planes": In(8)}
        super().__init__(inputs | {"i": In(fill_layout(config)), "o": Out(_write_layout(config))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        fill, write, byte, first = self.i, self.o, self.planes, self.first
        index, stream_bits = self.index, len(self.index)
        block = Signal(self._word_bits - stream_bits - 1, reset_less=True)
        half = Signal()
        next_half = Signal()
        left = Signal(4)  # planes of this block
        next_left = Signal(4)  # and of its partner
        # A plane also fills the bits above its own, so the last one extends the sign.
        open_bits = Signal(8, init=0xFF)
        weights = [Signal(8, name=f"weight{n}", reset_less=True) for n in range(8)]
        m.d.comb += [
            write.word.eq(Cat(index, block, half)),
            write.data.eq(Cat(weights)),
        ]
        for bit in range(8):
            with m.If(fill.enable & open_bits[bit]):
                for n, weight in enumerate(weights):
                    m.d.sync += weight[bit].eq(Mux(fill.packed, byte[n], fill.data[8 * n + bit]))

        m.d.sync += write.enable.eq(0)
        with m.If(fill.enable):
            m.d.sync += open_bits.eq(0xFF)
            with m.If(~fill.packed):
                m.d.sync += [
                    Cat(block, half).eq(fill.word[stream_bits:]),
                    write.enable.eq(fill.word[:stream_bits] == index),
                ]
            with m.Elif(left == 0):
                m.d.sync += [Cat(left, next_left).eq(byte), next_half.eq(0)]
                m.d.sync += block.eq(Mux(first, fill.word[stream_bits:], block + 1))
            with m.Elif(left == 1):
                m.d.sync += [left.eq(next_left), next_left.eq(0), next_half.eq(1)]
                m.d.sync += [half.eq(next_half), write.enable.eq(1)]
            with m.Else():
                m.d.sync += [left.eq(left - 1), open_bits.eq(open_bits << 1)]
            with m.If(fill.last):
                m.d.sync += [left.eq(0), open_bits.eq(0xFF)]
        return m


class RecordUnpacker(wiring.Component):
    """A decoder of short records: one whole record, and then two biases in each word.

    `o` has the two words of an even record and the two of the next. Words that are not packed
    pass through. Latency: 1 cycle. It never waits.
    """

    def __init__(self, config: Config) -> None:
        self._pair_bits = exact_log2(config.channel_records // 2)
        super().__init__(_ports(config, 4))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        fill = self.i
        first = _starts_load(m, fill)
        second = Signal()
        third = Signal()
        pair = Signal(self._pair_bits, reset_less=True)
        biases = [Signal(32, name=f"bias{n}", reset_less=True) for n in range(2)]
        multiplier = Signal(32, reset_less=True)
        rest = Signal(64, reset_less=True)
        with m.If(fill.enable):
            m.d.sync += [
                second.eq(first & ~fill.last),
                third.eq(second & ~fill.last),
                biases[0].eq(fill.data[:32]),
                biases[1].eq(Mux(fill.packed, fill.data[32:], fill.data[:32])),
            ]
            with m.If(first | ~fill.packed):
                m.d.sync += [multiplier.eq(fill.data[32:]), pair.eq(fill.word[2:])]
            with m.Elif(~second & ~third):
                m.d.sync += pair.eq(pair + 1)
            with m.If(second | ~fill.packed):
                m.d.sync += rest.eq(fill.data)
        for index, write in enumerate(self.o):
            record, word = divmod(index, 2)
            writes = Mux(fill.packed, ~first & ~second, fill.word[:2] == index)
            m.d.sync += write.enable.eq(fill.enable & writes)
            m.d.comb += [
                write.word.eq(Cat(Const(index, 2), pair)),
                write.data.eq(rest if word else Cat(biases[record], multiplier)),
            ]
        return m
