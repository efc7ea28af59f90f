"""The four blocks in a chain."""

from typing import Any

from amaranth import Cat, Module, ShapeLike, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from zeropoint.hw.blocks.mac import TABLE_WRITE, MacArray
from zeropoint.hw.blocks.mac_shape import MacShape
from zeropoint.hw.blocks.pool import POSITION, MaxPool
from zeropoint.hw.blocks.relu import Relu
from zeropoint.hw.blocks.requant import SCALING, Requantizer
from zeropoint.hw.parts import codes, pack


def probe_signature(lanes: int) -> wiring.Signature:
    """A copy of each beat that leaves each stage. Its data is 0 when it is not valid."""
    widths = {"acc": 32, "requant": 8, "relu": 8, "pool": 8}
    return wiring.Signature(
        {
            stage: Out(wiring.Signature({"valid": Out(1), "data": Out(width * lanes)}))
            for stage, width in widths.items()
        }
    )


def wide_signature(lanes: int, tag: ShapeLike) -> wiring.Signature:
    """Taps before the ReLU. While `spaced`, each beat's payload stays for `lanes` cycles."""

    def tap(bits: int) -> wiring.Member:
        beat = data.StructLayout({"values": data.ArrayLayout(bits, lanes), "tag": tag})
        return Out(stream.Signature(beat, always_ready=True))

    return wiring.Signature({"spaced": In(1), "int16": tap(16), "int32": tap(32)})


class Pipeline(wiring.Component):
    """MAC array, requantizer, ReLU and 2x2 pool, in one pass.

    `channels` has one beat for each beat that leaves the array, with all that the later stages
    need for it. Without `backpressure` no stage ever waits: the sender must space results as
    the array would, present each `channels` beat `channel_delay` cycles after the `last` of its
    result (later beats in the cycles that follow), and take every output. Only then can it have the
    port `wide`, with results of 16 and 32 bits.

    Latency: `latency` cycles. Throughput: 1 beat a cycle.
    """

    def __init__(
        self,
        shape: MacShape,
        *,
        pool_columns: int = 256,
        tag: ShapeLike = 0,
        tables: bool = False,
        wide: bool = False,
        backpressure: bool = True,
    ) -> None:
        if wide and backpressure:
            raise ValueError("wide results cannot wait, so they need backpressure=False")
        lanes = shape.output_lanes
        # Each block's tag is the rest of the `channels` beat: what the later blocks will need.
        for_pool = {"position": POSITION, "signed": 1, "tag": tag}
        for_relu = {"lower": codes(lanes), "upper": codes(lanes)} | for_pool
        for_requant = {"scalings": data.ArrayLayout(SCALING, lanes)} | for_relu
        channels = {"biases": data.ArrayLayout(signed(32), lanes)} | for_requant

        self._tables, self._wide = tables, wide
        self._mac = MacArray(
            shape,
            tag=data.StructLayout(for_requant),
            tables=tables,
            spacing=wide,
            backpressure=backpressure,
        )
        self._requant = Requantizer(
            lanes, tag=data.StructLayout(for_relu), int16=wide, backpressure=backpressure
        )
        self._relu = Relu(lanes, tag=data.StructLayout(for_pool), backpressure=backpressure)
        self._pool = MaxPool(
            lanes,
            columns=pool_columns,
            pixel_beats=shape.result_beats,
            tag=tag,
            backpressure=backpressure,
        )
        self.channel_delay = self._mac.latency - 1
        self.latency = self._mac.latency + Requantizer.latency + Relu.latency + MaxPool.latency
        members = {
            "windows": In(stream.Signature(shape.window)),
            "weights": In(stream.Signature(shape.weights)),
            "channels": In(stream.Signature(data.StructLayout(channels))),
            "o": Out(stream.Signature(self._pool.o.payload.shape())),
            "probe": Out(probe_signature(lanes)),
        }
        members |= {"wide": Out(wide_signature(lanes, tag))} if wide else {}
        super().__init__(members | ({"table": In(TABLE_WRITE)} if tables else {}))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.mac = mac = self._mac
        m.submodules.requant = requant = self._requant
        m.submodules.relu = relu = self._relu
        m.submodules.pool = pool = self._pool

        wiring.connect(m, wiring.flipped(self.windows), mac.windows)
        wiring.connect(m, wiring.flipped(self.weights), mac.weights)
        if self._tables:
            m.d.comb += mac.table.eq(self.table)
        _connect_by_name(m, self.channels, mac.biases, self.channels.payload)
        _connect_by_name(
            m, mac.o, requant.i, mac.o.payload.tag, accumulators=mac.o.payload.accumulators
        )
        _connect_by_name(m, requant.o, relu.i, requant.o.payload.tag, codes=requant.o.payload.codes)
        _connect_by_name(
            m, relu.o, pool.i, relu.o.payload.tag, codes=relu.o.payload.codes, nested=False
        )
        wiring.connect(m, pool.o, wiring.flipped(self.o))
        if self._wide:
            m.d.comb += mac.spaced.eq(self.wide.spaced)
            for tap, output, values in (
                (self.wide.int32, mac.o, mac.o.payload.accumulators),
                (self.wide.int16, requant.o, requant.o.payload.int16),
            ):
                m.d.comb += tap.valid.eq(output.valid)
                m.d.comb += tap.payload.eq(Cat(values, output.payload.tag.tag))

        for probe, output, values in (
            (self.probe.acc, mac.o, mac.o.payload.accumulators),
            (self.probe.requant, requant.o, requant.o.payload.codes),
            (self.probe.relu, relu.o, relu.o.payload.codes),
            (self.probe.pool, pool.o, pool.o.payload.codes),
        ):
            with m.If(output.valid & output.ready):
                m.d.comb += [probe.valid.eq(1), probe.data.eq(values)]
        return m


def _connect_by_name(
    m: Module, source: Any, sink: Any, rest: Any, nested: bool = True, **own: Value
) -> None:
    """Connect two streams. The sink's fields come from `own` or, by name, from `rest`.

    If `nested`, the sink's tag is a struct whose fields come from `rest` too.
    """
    layout = sink.payload.shape()
    fields = {name: own[name] if name in own else rest[name] for name, _ in layout}
    if nested:
        tag = layout["tag"].shape
        fields["tag"] = pack(tag, **{name: rest[name] for name, _ in tag})
    m.d.comb += [
        sink.valid.eq(source.valid),
        sink.payload.eq(pack(layout, **fields)),
        source.ready.eq(sink.ready),
    ]
