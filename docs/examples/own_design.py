"""Two of zeropoint's blocks inside another Amaranth design."""

from amaranth import Module, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator

from zeropoint.hw.blocks import Relu, Requantizer, Rounding

ZERO_POINT = -20


class Activate(wiring.Component):
    """Divide each sum by 4 and apply ReLU, giving int8 codes."""

    sums: In(stream.Signature(signed(32)))
    codes: Out(stream.Signature(signed(8)))

    def elaborate(self, platform):
        m = Module()
        m.submodules.requantizer = requantizer = Requantizer(lanes=1)
        m.submodules.relu = relu = Relu(lanes=1)
        scaling = requantizer.i.payload.scalings[0]
        m.d.comb += [
            requantizer.i.valid.eq(self.sums.valid),
            self.sums.ready.eq(requantizer.i.ready),
            requantizer.i.payload.accumulators[0].eq(self.sums.payload),
            requantizer.i.payload.signed.eq(1),
            scaling.multiplier.eq(1),
            scaling.shift.eq(2),
            scaling.rounding.eq(Rounding.SINGLE_EVEN),
            scaling.zero_point.eq(ZERO_POINT),
            relu.i.valid.eq(requantizer.o.valid),
            requantizer.o.ready.eq(relu.i.ready),
            relu.i.payload.codes.eq(requantizer.o.payload.codes),
            relu.i.payload.lower[0].eq(ZERO_POINT),
            relu.i.payload.upper[0].eq(127),
            relu.i.payload.signed.eq(1),
            self.codes.valid.eq(relu.o.valid),
            relu.o.ready.eq(self.codes.ready),
            self.codes.payload.eq(relu.o.payload.codes[0]),
        ]
        return m


design = Activate()


async def bench(ctx):
    ctx.set(design.codes.ready, 1)
    for total in (-40, 10, 14, 4000):
        ctx.set(design.sums.payload, total)
        ctx.set(design.sums.valid, 1)
        await ctx.tick().until(design.sums.ready)
        ctx.set(design.sums.valid, 0)
        (code,) = await ctx.tick().sample(design.codes.payload).until(design.codes.valid)
        print(f"{total} -> {code}")


simulator = Simulator(design)
simulator.add_clock(1e-8)
simulator.add_testbench(bench)
simulator.run_until(1e-5)
