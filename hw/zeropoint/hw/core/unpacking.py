"""Packed weights and records, unpacked on their way from the bus into their buffers.

docs/formats.md describes both forms.
"""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from zeropoint.hw.parts import optional
from zeropoint.isa.commands import OFFSET_BITS, RECORD_BYTES
from zeropoint.isa.config import PACKED_BLOCK, Config

_ROUND_BITS = exact_log2(PACKED_BLOCK)  # of the bus words that hold one block of each stream
_RECORD_WRITES = RECORD_BYTES // 4  # words of the records whose biases fill one word


def _write_layout(bits: int) -> data.StructLayout:
    return data.StructLayout({"enable": 1, "word": OFFSET_BITS, "data": bits})


def fill_layout(config: Config) -> data.StructLayout:
    """One bus word on its way into a buffer; `word` counts bus words from the buffer's start."""
    flags = optional(config.packed_constants, packed=1, last=1)
    return data.StructLayout({**_write_layout(config.bus_bits).members, **flags})


def _ports(config: Config, writes: int, bits: int) -> dict[str, wiring.Member]:
    return {"i": In(fill_layout(config)), "o": Out(_write_layout(bits)).array(writes)}


def _starts_load(m: Module, fill: Any) -> Signal:
    first = Signal(init=1)
    with m.If(fill.enable):
        m.d.sync += first.eq(fill.last)
    return first


class WeightUnpacker(wiring.Component):
    """A decoder of bit planes. Each byte of the bus is a stream, and they take blocks in turn.

    A stream's byte is one bit of eight weights, so nothing is ever shifted. Words that are not
    packed pass through. Latency: 1 cycle. It never waits.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(_ports(config, config.bus_bytes, 8 * PACKED_BLOCK))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        first = _starts_load(m, self.i)
        for index in range(len(self.o)):
            m.submodules[f"stream{index}"] = stream = PlaneDecoder(self._config)
            m.d.comb += [stream.index.eq(index), stream.first.eq(first), stream.i.eq(self.i)]
            m.d.comb += stream.planes.eq(self.i.data.word_select(index, 8))
            block = index % (len(self.o) // PACKED_BLOCK)
            m.d.comb += stream.plain.eq(self.i.data.word_select(block, len(stream.plain)))
            m.d.comb += self.o[index].eq(stream.o)
        return m


class PlaneDecoder(wiring.Component):
    """One stream of the weight unpacker. `planes` is its byte of the bus, at `index`.

    `plain` is where its block lies in a word that is not packed.
    """

    def __init__(self, config: Config) -> None:
        self._word_bits = exact_log2(config.weight_bytes // config.bus_bytes)
        inputs = {"index": In(range(config.bus_bytes)), "first": In(1), "planes": In(8)}
        inputs |= {"plain": In(8 * PACKED_BLOCK), "i": In(fill_layout(config))}
        super().__init__(inputs | {"o": Out(_write_layout(8 * PACKED_BLOCK))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        fill, write, byte, first = self.i, self.o, self.planes, self.first
        index, round_number = self.index, fill.word[_ROUND_BITS:]
        block = Signal(self._word_bits - _ROUND_BITS - 1, reset_less=True)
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
                    m.d.sync += weight[bit].eq(Mux(fill.packed, byte[n], self.plain[8 * n + bit]))

        m.d.sync += write.enable.eq(0)
        with m.If(fill.enable):
            m.d.sync += open_bits.eq(0xFF)
            with m.If(~fill.packed):
                m.d.sync += [
                    Cat(block, half).eq(round_number),
                    write.enable.eq(fill.word[:_ROUND_BITS] == index[-_ROUND_BITS:]),
                ]
            with m.Elif(left == 0):
                m.d.sync += [Cat(left, next_left).eq(byte), next_half.eq(0)]
                m.d.sync += block.eq(Mux(first, round_number, block + 1))
            with m.Elif(left == 1):
                m.d.sync += [left.eq(next_left), next_left.eq(0), next_half.eq(1)]
                m.d.sync += [half.eq(next_half), write.enable.eq(1)]
            with m.Else():
                m.d.sync += [left.eq(left - 1), open_bits.eq(open_bits << 1)]
            with m.If(fill.last):
                m.d.sync += [left.eq(0), open_bits.eq(0xFF)]
        return m


class RecordUnpacker(wiring.Component):
    """A decoder of short records: one whole record, and then words that are full of biases.

    `o` has the words of the records whose biases come together. Words that are not packed pass
    through. Latency: 1 cycle. It never waits.
    """

    def __init__(self, config: Config) -> None:
        self._words = RECORD_BYTES // config.bus_bytes
        self._row_bits = exact_log2(config.channel_records * self._words // _RECORD_WRITES)
        super().__init__(_ports(config, _RECORD_WRITES, config.bus_bits))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        fill, words = self.i, self._words
        # Which word of its load this is, up to the first with biases.
        place = Cat(first := _starts_load(m, fill), later := Signal(words, name="later"))
        row = Signal(self._row_bits, reset_less=True)
        count = _RECORD_WRITES // words
        biases = [Signal(32, name=f"bias{n}", reset_less=True) for n in range(count)]
        shared = [Signal(len(fill.data), name=f"shared{n}", reset_less=True) for n in range(words)]
        with m.If(fill.enable):
            m.d.sync += later.eq(Mux(fill.last, 0, place))
            for n, bias in enumerate(biases):
                m.d.sync += bias.eq(Mux(fill.packed, fill.data.word_select(n, 32), fill.data[:32]))
            for is_own, word in zip(place, shared, strict=False):
                with m.If(is_own | ~fill.packed):
                    m.d.sync += word.eq(fill.data)
            with m.If(first | ~fill.packed):
                m.d.sync += row.eq(fill.word[2:])
            with m.Elif(~later.any()):
                m.d.sync += row.eq(row + 1)
        for index, write in enumerate(self.o):
            record, word = divmod(index, words)
            writes = Mux(fill.packed, ~place[:words].any(), fill.word[:2] == index)
            m.d.sync += write.enable.eq(fill.enable & writes)
            m.d.comb += [
                write.word.eq(Cat(Const(index, 2), row)),
                write.data.eq(shared[word] if word else Cat(biases[record], shared[0][32:])),
            ]
        return m
