"""The four blocks in a chain."""

import itertools
from collections.abc import Collection
from typing import Any

from amaranth import Cat, Module, ShapeLike, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from zeropoint.hw.blocks.channel_tables import ChannelTables, TableShape
from zeropoint.hw.blocks.mac.array import MacArray
from zeropoint.hw.blocks.mac.lookup import table_write
from zeropoint.hw.blocks.mac.shape import MacShape
from zeropoint.hw.blocks.pool import POSITION, MaxPool
from zeropoint.hw.blocks.relu import Relu
from zeropoint.hw.blocks.requant import SCALING, Requantizer
from zeropoint.hw.blocks.residual_add import ResidualAdd
from zeropoint.hw.parts import codes, optional, pack
from zeropoint.isa.modes import Rounding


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
    port `wide`, with results of 16 and 32 bits, and with it these:

    - `halving`, for the requantizer. `halved` holds while beats with `two_cycles` leave the array.
    - `adds`, before the ReLU. Its `residuals` come `residual_delay` cycles after their `channels`.
    - `maps`: channel tables, after the ReLU.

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
        halving: bool = False,
        adds: bool = False,
        maps: TableShape | None = None,
        roundings: Collection[Rounding] = tuple(Rounding),
        backpressure: bool = True,
    ) -> None:
        if (wide or halving or adds or maps) and backpressure:
            raise ValueError("wide, halving, adds and maps cannot wait: give backpressure=False")
        if adds and not tables:
            raise ValueError("adds borrow the array's tables, so they need tables=True")
        lanes, self._wide = shape.output_lanes, wide
        waits = {"backpressure": backpressure}
        blocks: dict[str, Any] = {}
        # From the last block on. Each one's tag is what the later ones will need of `channels`.
        blocks["pool"] = MaxPool(
            lanes, columns=pool_columns, pixel_beats=shape.result_beats, tag=tag, **waits
        )
        later: dict[str, Any] = {"position": POSITION, "signed": 1, "tag": tag}
        if maps:
            blocks["channel_tables"] = ChannelTables(lanes, maps, tag=data.StructLayout(later))
            later = {"maps": 1, "slot": range(maps.slots)} | later
        blocks["relu"] = Relu(lanes, tag=data.StructLayout(later), **waits)
        later = {"lower": codes(lanes), "upper": codes(lanes)} | later
        if adds:
            blocks["add"] = ResidualAdd(lanes, tag=data.StructLayout(later))
            later = {"adds": 1, "add_table": 1} | later
        blocks["requant"] = requant = Requantizer(
            lanes,
            tag=data.StructLayout(later),
            int16=wide,
            halving=halving,
            roundings=roundings,
            **waits,
        )
        later = optional(halving, two_cycles=1) | later
        later = {"scalings": data.ArrayLayout(SCALING, lanes)} | later
        options = {"tables": tables, "lends": adds, "spacing": wide, "halving": halving}
        blocks["mac"] = mac = MacArray(shape, tag=data.StructLayout(later), **options, **waits)
        channels = {"biases": data.ArrayLayout(signed(32), lanes)} | later

        self._blocks = dict(reversed(blocks.items()))
        self.channel_delay = mac.latency - 1
        self.residual_delay = 1 + requant.latency
        self.latency = sum(block.latency for block in blocks.values())
        members = {
            "windows": In(stream.Signature(shape.window)),
            "weights": In(stream.Signature(shape.weights)),
            "channels": In(stream.Signature(data.StructLayout(channels))),
            "o": Out(stream.Signature(blocks["pool"].o.payload.shape())),
            "probe": Out(probe_signature(lanes)),
            **optional(wide, wide=Out(wide_signature(lanes, tag))),
            **optional(tables, table=In(table_write(adds))),
            **optional(halving, halved=In(1)),
            **optional(adds, residuals=In(codes(lanes))),
        }
        super().__init__(members | ({"channel_fill": In(maps.fill(lanes))} if maps else {}))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        blocks = self._blocks
        for name, block in blocks.items():
            m.submodules[name] = block
        mac, requant, relu, pool = (blocks[name] for name in ("mac", "requant", "relu", "pool"))

        wiring.connect(m, wiring.flipped(self.windows), mac.windows)
        wiring.connect(m, wiring.flipped(self.weights), mac.weights)
        for name in (own for own in ("table", "halved") if own in self.signature.members):
            m.d.comb += getattr(mac, name).eq(getattr(self, name))
        if "add" in blocks:
            wiring.connect(m, blocks["add"].loan, mac.loan)
        if "channel_tables" in blocks:
            m.d.comb += blocks["channel_tables"].fill.eq(self.channel_fill)
        _connect_by_name(m, self.channels, mac.biases, self.channels.payload)
        for source, sink in itertools.pairwise(blocks.values()):
            beat, name = source.o.payload, "accumulators" if source is mac else "codes"
            own = {name: beat[name], "residuals": getattr(self, "residuals", None)}
            _connect_by_name(m, source.o, sink.i, beat.tag, nested=sink is not pool, **own)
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
    m: Module, source: Any, sink: Any, rest: Any, nested: bool = True, **own: Any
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
