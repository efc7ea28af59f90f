"""The write half of the DMA."""

from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from zeropoint.hw.bus import axi
from zeropoint.hw.bus.bursts import BeatWalker, burst_layout, offer_address, transfer_layout
from zeropoint.hw.parts import add_queue, optional
from zeropoint.hw.pipeline_builder import PipelineBuilder
from zeropoint.isa.config import Config

QUEUED_BEATS = 16


class BusWriter(wiring.Component):
    """An AXI write manager: up to 8 bursts at once, with data from the activation memory.

    `read_data` answers an address taken from `reads` after `read_latency` cycles, or through a
    side port, with `read_valid`. `done` pulses when the last burst of a copy is acknowledged, and
    `failed` for an error response.

    Throughput: 1 beat a cycle.
    """

    def __init__(self, config: Config, read_latency: int) -> None:
        self._config = config
        self._read_latency = read_latency
        super().__init__(
            {
                "bus": Out(axi.write_signature(config.bus_bits)),
                "stores": In(stream.Signature(burst_layout(config))),
                "reads": Out(stream.Signature(config.address_bits)),
                "read_data": In(config.bus_bits),
                **optional(config.side_port, read_valid=In(1)),
                "done": Out(1),
                "failed": Out(1),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bus, config = self.bus, self._config
        beat = data.StructLayout({"data": config.bus_bits, "mask": config.bus_bytes, "last": 1})
        m.submodules.walker = walker = BeatWalker(config)
        issued, oldest = add_queue(m, "transfers", transfer_layout(config), axi.MAX_OUTSTANDING)
        asked, unanswered = add_queue(m, "unanswered", 1, axi.MAX_OUTSTANDING)
        new_beats, beats = add_queue(m, "beats", beat, QUEUED_BEATS)
        wiring.connect(m, oldest, walker.i)

        outstanding = Signal(range(axi.MAX_OUTSTANDING + 1))
        burst = self.stores.payload
        issue = self.stores.valid & self.stores.ready
        offer_address(m, bus, "aw", config, burst, issue)
        m.d.comb += [
            self.stores.ready.eq(~bus.awvalid & ~outstanding[-1]),
            issued.valid.eq(issue),
            issued.payload.eq(burst.transfer),
            asked.valid.eq(issue),
            asked.payload.eq(burst.transfer.ends_copy),
        ]

        # A read starts only when the queue will have room for it, so reads never stall.
        reserved = Signal(range(QUEUED_BEATS + 1))
        reading = self.reads.valid & self.reads.ready
        sent = Signal()
        m.d.comb += [
            self.reads.valid.eq(walker.o.valid & ~reserved[-1]),
            self.reads.payload.eq(walker.o.payload.local_address),
            walker.o.ready.eq(self.reads.ready & ~reserved[-1]),
        ]
        m.d.sync += [sent.eq(bus.wvalid & bus.wready), reserved.eq(reserved + reading - sent)]
        s = self._with_data(m, reading, walker.o.payload)
        # Bytes outside the copy are cleared: they may be another tensor's, or never written.
        s.step(data=self.read_data & Cat(bit.replicate(8) for bit in s.mask))
        m.d.comb += [
            new_beats.valid.eq(s.valid),
            new_beats.payload.eq(Cat(s.data, s.mask, s.last)),
            bus.wvalid.eq(beats.valid),
            beats.ready.eq(bus.wready),
        ]
        with m.If(beats.valid):
            m.d.comb += Cat(bus.wdata, bus.wstrb, bus.wlast).eq(beats.payload)

        answered = Signal()
        m.d.comb += [
            bus.bready.eq(1),
            unanswered.ready.eq(answered),
            self.idle.eq(outstanding == 0),
        ]
        m.d.sync += [
            answered.eq(bus.bvalid),
            self.failed.eq(bus.bvalid & bus.bresp[1]),
            self.done.eq(answered & unanswered.payload),
            outstanding.eq(outstanding + issue - answered),
        ]
        return m

    def _with_data(self, m: Module, reading: Value, beat: Any) -> PipelineBuilder:
        """Each beat's mask and last flag, in the cycle in which its data is there."""
        valid, mask, last, latency = reading, beat.mask, beat.last, self._read_latency
        if self._config.side_port:
            asked, oldest = add_queue(m, "masks", len(mask) + 1, QUEUED_BEATS)
            m.d.comb += [asked.valid.eq(reading), asked.payload.eq(Cat(mask, last))]
            m.d.comb += oldest.ready.eq(self.read_valid)
            valid, mask, last, latency = self.read_valid, oldest.payload[:-1], oldest.payload[-1], 0
        s = PipelineBuilder(m, valid=valid, mask=mask, last=last)
        s.skip_bubbles()
        s.wait(latency)
        return s
