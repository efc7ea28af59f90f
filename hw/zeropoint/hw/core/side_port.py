"""A second way to read the activation memory, through the banks that the array leaves alone."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from zeropoint.hw.parts import SkidBuffer, mask_from, rotate_down, wire
from zeropoint.hw.pipeline_builder import PipelineBuilder
from zeropoint.isa.config import Config

BANK_LATENCY = 3  # from `rows` to `bank_data`


def banks_of(m: Module, name: str, first: Value, length: Value | int, count: int) -> Value:
    """The mask of the banks that hold `length` bytes, from the bank `first` on."""
    end = wire(m, f"{name}_end", (first + length)[: len(first) + 1])
    started, not_ended = mask_from(first, count), ~mask_from(end[:-1], count)
    return Mux(end[-1], started | not_ended, started & not_ended)


class SidePort(wiring.Component):
    """A reader of one word at any address, which takes each byte when its bank is not `busy`.

    `served` pulses when a residual's last byte is taken. Words leave in order, each marked with
    whether it is a residual.

    Latency: 7 cycles if no bank is busy, 6 of them after `served`. Throughput: then 1 word a cycle.
    """

    answer_delay = BANK_LATENCY + 3

    def __init__(self, config: Config) -> None:
        self._config, banks = config, config.depthwise_lanes
        request = data.StructLayout({"address": config.address_bits, "is_residual": 1})
        word = data.StructLayout({"data": 8 * config.side_bytes, "is_residual": 1})
        super().__init__(
            {
                "requests": In(stream.Signature(request)),
                "busy": In(banks),
                "rows": Out(data.ArrayLayout(config.address_bits - exact_log2(banks), banks)),
                "bank_data": In(8 * banks),
                "served": Out(1),
                "words": Out(stream.Signature(word, always_ready=True)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        count, width = self._config.depthwise_lanes, self._config.side_bytes
        m.submodules.skid = skid = SkidBuffer(self.requests.payload.shape())
        wiring.connect(m, wiring.flipped(self.requests), skid.i)
        address = skid.o.payload.address
        first, row = address[: exact_log2(count)], address[exact_log2(count) :]

        waiting = Signal()
        pending, wrapped = (Signal(count, name=n, reset_less=True) for n in ("pending", "wrapped"))
        rows = [Signal(len(row), name=name, reset_less=True) for name in ("row", "next_row")]
        turn = Signal(range(width), reset_less=True)
        is_residual = Signal(reset_less=True)
        left = wire(m, "left", pending & self.busy)
        m.d.comb += skid.o.ready.eq(~waiting | ~left.any())
        m.d.sync += pending.eq(left)
        with m.If(skid.o.ready):
            m.d.sync += [
                waiting.eq(skid.o.valid),
                pending.eq(banks_of(m, "word", first, width, count)),
                wrapped.eq(~mask_from(first, count)),
                rows[0].eq(row),
                rows[1].eq(row + 1),
                turn.eq(first),
                is_residual.eq(skid.o.payload.is_residual),
            ]
        m.d.comb += self.rows.eq(Cat(Mux(bit, rows[1], rows[0]) for bit in wrapped))

        s = PipelineBuilder(m, valid=waiting & skid.o.ready, turn=turn, is_residual=is_residual)
        s.add(taken=pending & ~self.busy)
        m.d.comb += self.served.eq(s.valid & is_residual)
        s.wait(BANK_LATENCY)
        # A word has one byte in each set of banks that lie `width` apart.
        gathered = [Signal(8, name=f"gathered{n}", reset_less=True) for n in range(width)]
        for bank, is_taken in enumerate(s.taken):
            with m.If(is_taken):
                m.d.sync += gathered[bank % width].eq(self.bank_data.word_select(bank, 8))
        s.wait(1)
        s.skip_bubbles()
        s.step(word=rotate_down(m, "word", Cat(gathered), s.turn[:2], 8))
        s.step(word=rotate_down(m, "word", s.word, s.turn[2:], 32))
        assert s.depth == self.answer_delay
        m.d.comb += [
            self.words.valid.eq(s.valid),
            self.words.payload.eq(Cat(s.word, s.is_residual)),
        ]
        return m


def residual_signature(config: Config) -> wiring.Signature:
    """The side port as the residual add uses it."""
    return wiring.Signature(
        {
            "reads": Out(stream.Signature(config.address_bits)),
            "served": In(1),
            "words": In(stream.Signature(8 * config.side_bytes, always_ready=True)),
        }
    )
