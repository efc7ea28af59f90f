"""The read half of the DMA."""

from amaranth import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from zeropoint.hw.bus import axi
from zeropoint.hw.bus.bursts import BeatWalker, burst_layout, offer_address, transfer_layout
from zeropoint.hw.parts import SkidBuffer, add_queue
from zeropoint.isa.commands import Buffer
from zeropoint.isa.config import Config


class BusReader(wiring.Component):
    """An AXI read manager: up to 8 bursts at once, and each beat paired with its place on chip.

    `fetches` go before `loads`. `failed` pulses for a beat with an error response.

    Throughput: 1 beat a cycle.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._walker = BeatWalker(config)
        beat = data.StructLayout({"data": config.bus_bits, "place": self._walker.o.payload.shape()})
        super().__init__(
            {
                "bus": Out(axi.read_signature(config.bus_bits)),
                "fetches": In(stream.Signature(burst_layout(config))),
                "loads": In(stream.Signature(burst_layout(config))),
                "beats": Out(stream.Signature(beat)),
                "filling": Out(Buffer),  # by the oldest load that is under way
                "failed": Out(1),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bus, config = self.bus, self._config
        m.submodules.walker = walker = self._walker
        issued, oldest = add_queue(m, "transfers", transfer_layout(config), axi.MAX_OUTSTANDING)
        m.submodules.returned = returned = SkidBuffer(config.bus_bits)
        m.submodules.paired = paired = SkidBuffer(self.beats.payload.shape())
        wiring.connect(m, oldest, walker.i)

        outstanding = Signal(range(axi.MAX_OUTSTANDING + 1))
        has_room = ~bus.arvalid & ~outstanding[-1]
        issue = has_room & (self.fetches.valid | self.loads.valid)
        burst = Signal(burst_layout(config))
        with m.If(self.fetches.valid):
            m.d.comb += [burst.eq(self.fetches.payload), self.fetches.ready.eq(has_room)]
        with m.Else():
            m.d.comb += [burst.eq(self.loads.payload), self.loads.ready.eq(has_room)]
        offer_address(m, bus, "ar", config, burst, issue)
        m.d.comb += [issued.valid.eq(issue), issued.payload.eq(burst.transfer)]

        moving = returned.o.valid & walker.o.valid & paired.i.ready
        m.d.comb += [
            returned.i.valid.eq(bus.rvalid),
            returned.i.payload.eq(bus.rdata),
            bus.rready.eq(returned.i.ready),
            returned.o.ready.eq(walker.o.valid & paired.i.ready),
            walker.o.ready.eq(returned.o.valid & paired.i.ready),
            paired.i.valid.eq(returned.o.valid & walker.o.valid),
            paired.i.payload.data.eq(returned.o.payload),
            paired.i.payload.place.eq(walker.o.payload),
            paired.o.ready.eq(self.beats.ready | ~self.beats.valid),
        ]
        with m.If(paired.o.ready):
            m.d.sync += self.beats.valid.eq(paired.o.valid)
            m.d.sync += self.beats.payload.eq(paired.o.payload)

        with m.If(walker.o.valid & ~walker.o.payload.commands):
            m.d.sync += self.filling.eq(walker.o.payload.buffer)

        finished = Signal()
        m.d.sync += [
            finished.eq(moving & walker.o.payload.last),
            outstanding.eq(outstanding + issue - finished),
            self.failed.eq(bus.rvalid & bus.rready & bus.rresp[1]),
        ]
        m.d.comb += self.idle.eq((outstanding == 0) & ~paired.o.valid & ~self.beats.valid)
        return m
