"""Two of zeropoint's blocks inside another Amaranth design."""

from amaranth import Module, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator

from zeropoint import api
from zeropoint.hw.blocks import Relu, Requantizer, connect_streams

ZERO_POINT = -20
SCALINGS = api.requantizer_constants(
    input_scale=0.5, weight_scale=0.125, output_scale=0.25, zero_point=ZERO_POINT
)


class Activate(wiring.Component):
    """Divide each sum by 4 and apply ReLU, giving int8 codes."""

    sums: In(stream.Signature(signed(32)))
    codes: Out(stream.Signature(signed(8)))

    def elaborate(self, platform):
        m = Module()
        m.submodules.requantizer = requantizer = Requantizer(lanes=1)
        m.submodules.relu = relu = Relu(lanes=1)
        connect_streams(m, self.sums, requantizer.i, scalings=SCALINGS, signed=1)
        connect_streams(m, requantizer.o, relu.i, lower=ZERO_POINT, upper=127, signed=1)
        connect_streams(m, relu.o, self.codes)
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
