"""The second operand of a residual add, read through the side port in time for its beat."""

from amaranth import Cat, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from zeropoint.hw.core.side_port import SidePort, residual_signature
from zeropoint.hw.core.window_reader import ADDRESS_STAGES
from zeropoint.hw.parts import add_queue, codes, select
from zeropoint.hw.pipeline_builder import PipelineBuilder
from zeropoint.isa.config import Config

_QUEUE_LATENCY = 2
_EARLIEST = _QUEUE_LATENCY + 1  # cycles from a beat until its word is served, with free banks
_PATIENCE = 7  # the same until it is late
_PAUSE_DELAY = ADDRESS_STAGES + 4  # from then until the array leaves all banks free
_STORES_AHEAD = 2
_DEPTH = 16  # of both queues


class ResidualReader(wiring.Component):
    """A prefetcher that gives each beat its residuals after a fixed delay, whatever the banks do.

    One word serves the beats from part 0 to the one that ends it. When a word is late, `pause`
    stops the loops, and so frees the banks before that word is needed.

    Latency: `latency` cycles from `beats` to `residuals`.
    """

    latency = _PATIENCE + _PAUSE_DELAY + _STORES_AHEAD + SidePort.answer_delay + _QUEUE_LATENCY + 1

    def __init__(self, config: Config) -> None:
        self._config = config
        parts = range(max(config.side_bytes // config.requant_lanes, 2))
        beat = data.StructLayout({"address": config.address_bits, "part": parts, "ends_word": 1})
        super().__init__(
            {
                "beats": In(stream.Signature(beat, always_ready=True)),
                "memory": Out(residual_signature(config)),
                "pause": Out(1),
                "residuals": Out(codes(config.requant_lanes)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, beat, memory = self._config, self.beats.payload, self.memory
        assert self.latency - 1 - _EARLIEST - SidePort.answer_delay <= _DEPTH
        asked, reads = add_queue(m, "addresses", config.address_bits, _DEPTH)
        arrived, words = add_queue(m, "words", 8 * config.side_bytes, _DEPTH)
        wiring.connect(m, reads, wiring.flipped(memory.reads))
        # Words that an aborted inference asked for may still arrive after the flush.
        has_asked = Signal()
        with m.If(asked.valid):
            m.d.sync += has_asked.eq(1)
        m.d.comb += [
            asked.valid.eq(self.beats.valid & (beat.part == 0)),
            asked.payload.eq(beat.address),
            arrived.valid.eq(memory.words.valid & has_asked),
            arrived.payload.eq(memory.words.payload),
        ]

        s = PipelineBuilder(m, valid=self.beats.valid, part=beat.part, ends_word=beat.ends_word)
        s.skip_bubbles()
        s.wait(_PATIENCE)
        ahead = Signal(range(-_DEPTH, _DEPTH))  # words served, less those that are due
        due = s.wire("due", s.valid & (s.part == 0))
        m.d.sync += [ahead.eq(ahead + (memory.served & has_asked) - due), self.pause.eq(ahead[-1])]

        s.wait(self.latency - 1 - s.depth)
        parts = data.ArrayLayout(self.residuals.shape(), config.side_bytes // config.requant_lanes)
        m.d.comb += words.ready.eq(s.valid & s.ends_word)
        s.step(residuals=select(list(parts(words.payload)), s.part))
        m.d.comb += self.residuals.eq(Cat(s.residuals))
        return m
