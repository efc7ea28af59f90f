# amaranth: UnusedElaboratable=no
"""Our blocks in the user's design: the adapter, and a requantizer's constants."""

import pytest
from amaranth import Module, signed
from amaranth.lib import data, stream
from amaranth.sim import Simulator

from zeropoint import api
from zeropoint.hw.blocks import (
    MacArray,
    MacShape,
    MaxPool,
    Relu,
    Requantizer,
    Rounding,
    connect_streams,
)


@pytest.mark.parametrize(
    ("match", "codes"), [("tflite-micro", [-3, -1, 1, 3]), ("litert", [-2, 0, 0, 2])]
)
def test_a_chain_rounds_as_its_runtime_and_carries_the_tag(match, codes):
    """Lane 0 divides by 4 and lane 1 by 2. The lower bound travels in the tag."""
    m, tag = Module(), data.StructLayout({"lower": 16})
    beat = data.StructLayout({"accumulators": data.ArrayLayout(signed(32), 2), "lower": 16})
    source = stream.Signature(beat).create()
    sink = stream.Signature(data.ArrayLayout(signed(8), 2)).create()
    m.submodules.requantizer = requantizer = Requantizer(2, tag=tag)
    m.submodules.relu = relu = Relu(2)
    m.submodules.pool = pool = MaxPool(2, columns=2)
    scalings = api.requantizer_constants(0.5, [0.5, 1], 1, -5, match=match)
    connect_streams(m, source, requantizer.i, scalings=scalings, signed=1)
    connect_streams(m, requantizer.o, relu.i, upper=127, signed=1)
    connect_streams(m, relu.o, pool.i, position={"bypass": 1, "end_of_frame": 1}, signed=1)
    connect_streams(m, pool.o, sink)
    got = []

    async def send(ctx):
        for total in (-10, -2, 2, 10):
            ctx.set(source.payload, {"accumulators": [total, 4 * total], "lower": 0xF680})
            ctx.set(source.valid, 1)
            await ctx.tick().until(source.ready)
        ctx.set(source.valid, 0)

    async def receive(ctx):
        await ctx.tick().repeat(40)
        ctx.set(sink.ready, 1)
        async for _, _, valid, lanes in ctx.tick().sample(sink.valid, sink.payload):
            got.extend([list(lanes)] * valid)

    simulator = Simulator(m)
    simulator.add_clock(1e-8)
    simulator.add_testbench(send)
    simulator.add_testbench(receive, background=True)
    simulator.run_until(1e-6)
    assert got == [[code - 5, other] for code, other in zip(codes, [-10, -9, -1, 15], strict=True)]


def test_what_does_not_fit_is_named():
    m, requantizer = Module(), Requantizer(2)
    for sink, fields, cause in [
        (Relu(2), {"lower": 0, "signed": 1}, "no field upper"),
        (Relu(2), {"bound": 0}, "no field bound; it has codes, lower"),
        (Relu(4), {}, "codes has 16 bits in the source and 32 in the sink"),
        (Relu(2), {"lower": [1, 2, 3]}, "3 values for 2 lanes"),
        (Relu(2), {"lower": 256}, "lower has 8 bits"),
    ]:
        with pytest.raises(ValueError, match=cause):
            connect_streams(m, requantizer.o, sink.i, **fields)
    with pytest.raises(ValueError, match="no field scalings"):
        connect_streams(m, MacArray(MacShape(2, 2, 2, 2)).o, requantizer.i)


def test_the_constants_of_tflite_micro_are_its_own_multiplier_and_shift():
    assert api.requantizer_constants(0.5, 0.375, 4, 200, match="tflite-micro", signed=False) == [
        {"multiplier": 3 << 29, "shift": 35, "rounding": Rounding.DOUBLE, "zero_point": 200}
    ]
    with pytest.raises(api.InputError, match="zero_point holds 200"):
        api.requantizer_constants(1, 1, 1, 200)
    with pytest.raises(api.InputError, match="output_scale holds 0"):
        api.requantizer_constants(1, 1, 0)
    with pytest.warns(UserWarning, match="no constants give exact's code"):
        api.requantizer_constants(0.001, 0.0001, 0.7)
