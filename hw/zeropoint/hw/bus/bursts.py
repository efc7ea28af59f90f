"""From a strided copy to AXI bursts."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from zeropoint.hw.bus import axi
from zeropoint.hw.parts import Named, mask_from, mask_through, optional, select, stream_ports
from zeropoint.hw.structs import copy_layout
from zeropoint.isa.commands import OFFSET_BITS, Buffer, Region, buffer_bytes
from zeropoint.isa.config import Config

REGIONS = data.ArrayLayout(data.StructLayout({"base": 32, "size": 32}), len(Region))
BEAT_BITS = exact_log2(axi.MAX_BURST_BEATS)


def transfer_layout(config: Config) -> data.StructLayout:
    """The layout of a transfer: what the data side of a burst needs to know."""
    byte = range(config.bus_bytes)
    return data.StructLayout(
        {
            "last_beat": BEAT_BITS,
            "first_byte": byte,  # of the first beat; those before it are not part of the copy
            "last_byte": byte,  # of the last beat
            "local_address": OFFSET_BITS,  # where byte 0 of the first beat would be on chip
            "buffer": Named(Buffer),
            "commands": 1,  # goes to the command queue, not to `buffer`
            "ends_copy": 1,
            **optional(config.packed_constants, packed=1),
        }
    )


def burst_layout(config: Config) -> data.StructLayout:
    return data.StructLayout({"address": 32, "transfer": transfer_layout(config)})


def offer_address(m: Module, bus: Any, channel: str, config: Config, burst: Any, go: Value) -> None:
    """Put a burst on the AR or AW channel when `go`, and hold it there until it is taken."""

    def signal(name: str) -> Any:
        return getattr(bus, channel + name)

    m.d.comb += [
        signal("id").eq(0),
        signal("lock").eq(0),
        signal("size").eq(exact_log2(config.bus_bytes)),
        signal("burst").eq(axi.BURST_INCR),
        signal("cache").eq(axi.CACHE_NORMAL_BUFFERABLE),
        signal("prot").eq(axi.PROT_DATA_NONSECURE),
    ]
    with m.If(signal("ready")):
        m.d.sync += signal("valid").eq(0)
    with m.If(go):
        m.d.sync += [
            signal("valid").eq(1),
            signal("addr").eq(burst.address),
            signal("len").eq(burst.transfer.last_beat),
        ]


def _is_below(value: Value, limit: int) -> Value:
    """For a power of two it needs no carry chain."""
    return value < limit if limit & limit - 1 else ~value[exact_log2(limit) :].any()


class BeatWalker(wiring.Component):
    """An address generator: the on-chip address and byte mask of each beat of each transfer.

    Latency: 1 cycle. Throughput: 1 beat a cycle, also from one transfer to the next.
    """

    def __init__(self, config: Config) -> None:
        self._bus_bytes, self._packed = config.bus_bytes, config.packed_constants
        beat = {
            "local_address": OFFSET_BITS,
            "mask": config.bus_bytes,
            "buffer": Named(Buffer),
            "commands": 1,
            "last": 1,
            "ends_copy": 1,
            **optional(self._packed, packed=1),
        }
        super().__init__(stream_ports(transfer_layout(config), data.StructLayout(beat)))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        current = Signal(self.i.payload.shape(), reset_less=True)
        beat = self.o.payload
        lanes = self._bus_bytes
        not_ended = Mux(beat.last, mask_through(current.last_byte, lanes), (1 << lanes) - 1)
        m.d.comb += [
            self.i.ready.eq(~self.o.valid | (self.o.ready & beat.last)),
            beat.local_address.eq(current.local_address),
            beat.mask.eq(mask_from(current.first_byte, lanes) & not_ended),
            beat.buffer.eq(current.buffer),
            beat.commands.eq(current.commands),
            beat.ends_copy.eq(current.ends_copy & beat.last),
        ]
        if self._packed:
            m.d.comb += beat.packed.eq(current.packed)
        last = Signal()
        m.d.comb += beat.last.eq(last)
        with m.If(self.i.ready):
            m.d.sync += [
                self.o.valid.eq(self.i.valid),
                current.eq(self.i.payload),
                last.eq(self.i.payload.last_beat == 0),
            ]
        with m.Elif(self.o.ready):
            m.d.sync += [
                current.local_address.eq(current.local_address + self._bus_bytes),
                current.first_byte.eq(0),
                current.last_beat.eq(current.last_beat - 1),
                last.eq(current.last_beat == 1),
            ]
        return m


class BurstPlanner(wiring.Component):
    """A DMA front end: checks each row of a copy against its bounds, then cuts it into bursts.

    A burst never crosses a multiple of 16 bus words, so it never crosses 4 KiB. A row that
    fails its check raises `out_of_range` or `misaligned`, and nothing more comes out. One for
    `stores` takes only what a STORE may name: the activations, and a region that can be written.

    Throughput: 1 row in 4 cycles; 1 burst in 2.
    """

    def __init__(self, config: Config, stores: bool = False) -> None:
        self._config, self._stores = config, stores
        buffers = [Buffer.ACTIVATIONS] if stores else Buffer
        # A row that has passed its check lies within a buffer.
        self._local_bits = ceil_log2(max(buffer_bytes(config, buffer) for buffer in buffers))
        super().__init__(
            {
                "copy": In(stream.Signature(copy_layout(config))),
                "regions": In(REGIONS),
                "bursts": Out(stream.Signature(burst_layout(config))),
                "out_of_range": Out(1),
                "misaligned": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        row = {
            "address": 32,
            "last_byte": self._local_bits,
            "local_address": self._local_bits,
            "buffer": Named(Buffer),
            "ends_copy": 1,
            **optional(self._config.packed_constants, packed=1),
        }
        rows = stream.Signature(data.StructLayout(row)).create(path=("rows",))
        self._walk_rows(m, rows)
        self._cut_rows(m, rows)
        return m

    def _walk_rows(self, m: Module, rows: Any) -> None:
        config = self._config
        # Its `offset` and `local_address` move with the row.
        copy = Signal(copy_layout(config), name="current", reset_less=True)
        base, size, next_plane, address = (
            Signal(32, name=name, reset_less=True)
            for name in ("base", "size", "next_plane", "address")
        )
        end = Signal(33, name="row_end", reset_less=True)
        local_end = Signal(OFFSET_BITS + 1, reset_less=True)
        row = Signal.like(copy.last_row, reset_less=True)
        ends_plane, ends_copy, inside, aligned = (
            Signal(name=name) for name in ("ends_plane", "ends_copy", "in_range", "aligned")
        )
        buffer = Value.cast(Buffer.ACTIVATIONS) if self._stores else copy.buffer
        fits = [_is_below(local_end, buffer_bytes(config, own)) for own in Buffer]
        byte_bits = exact_log2(config.bus_bytes)
        whole_words = Cat(address[:byte_bits], copy.local_address[:byte_bits]) == 0
        m.d.comb += [
            rows.payload.address.eq(address),
            rows.payload.last_byte.eq(copy.last_byte),
            rows.payload.local_address.eq(copy.local_address),
            rows.payload.buffer.eq(buffer),
            rows.payload.ends_copy.eq(ends_copy),
        ]
        if config.packed_constants:
            m.d.comb += rows.payload.packed.eq(copy.packed)

        with m.FSM(name="rows"):
            with m.State("idle"):
                regions = list(self.regions)[Region.OUTPUT.value if self._stores else 0 :]
                region = REGIONS.elem_shape(select(regions, self.copy.payload.region))
                m.d.comb += self.copy.ready.eq(1)
                with m.If(self.copy.valid):
                    m.d.sync += [copy.eq(self.copy.payload), row.eq(0)]
                    m.d.sync += [base.eq(region.base), size.eq(region.size)]
                    m.next = "add"
            with m.State("add"):
                m.d.sync += [
                    end.eq(copy.offset + copy.last_byte),
                    address.eq(base + copy.offset),
                    local_end.eq(copy.local_address + copy.last_byte),
                    ends_plane.eq(row == copy.last_row),
                ]
                with m.If(row == 0):
                    m.d.sync += next_plane.eq(copy.offset + copy.plane_stride)
                m.next = "compare"
            with m.State("compare"):
                m.d.sync += [
                    ends_copy.eq(ends_plane & (copy.last_plane == 0)),
                    inside.eq((end < size) & select(fits, buffer)),
                    aligned.eq(
                        (buffer == Buffer.ACTIVATIONS)
                        | (whole_words & copy.last_byte[:byte_bits].all())
                    ),
                ]
                m.next = "decide"
            with m.State("decide"):
                m.d.sync += [self.out_of_range.eq(~inside), self.misaligned.eq(~aligned)]
                with m.If(inside & aligned):
                    m.next = "offer"
            with m.State("offer"):
                m.d.comb += rows.valid.eq(1)
                with m.If(rows.ready):
                    m.d.sync += copy.local_address.eq(copy.local_address + copy.local_row_stride)
                    with m.If(ends_plane):
                        m.d.sync += [row.eq(0), copy.offset.eq(next_plane)]
                        m.d.sync += copy.last_plane.eq(copy.last_plane - 1)
                    with m.Else():
                        m.d.sync += [row.eq(row + 1), copy.offset.eq(copy.offset + copy.row_stride)]
                    with m.If(ends_copy):
                        m.next = "idle"
                    with m.Else():
                        m.next = "add"

    def _cut_rows(self, m: Module, rows: Any) -> None:
        byte_bits = exact_log2(self._config.bus_bytes)
        block_bits = byte_bits + BEAT_BITS
        row = rows.payload
        # Blocks are the aligned ranges of 16 words. A row is one burst for each that it touches.
        start = Signal(32, reset_less=True)
        end = Signal(self._local_bits + 1, name="end_from_block", reset_less=True)
        local_block = Signal(self._local_bits, reset_less=True)
        buffer = Signal(Buffer, reset_less=True)
        ends_copy = Signal(name="row_ends_copy")
        final = Signal(name="ends_row")
        first_word = start[byte_bits:block_bits]
        burst = Signal(self.bursts.payload.shape(), reset_less=True)
        m.d.comb += self.bursts.payload.eq(burst)

        with m.FSM(name="bursts"):
            with m.State("idle"):
                m.d.comb += rows.ready.eq(1)
                with m.If(rows.valid):
                    m.d.sync += [
                        start.eq(row.address),
                        end.eq(row.address[:block_bits] + row.last_byte),
                        local_block.eq(row.local_address - row.address[:block_bits]),
                        buffer.eq(row.buffer),
                        ends_copy.eq(row.ends_copy),
                    ]
                    if self._config.packed_constants:
                        m.d.sync += burst.transfer.packed.eq(row.packed)
                    m.next = "cut"
            with m.State("cut"):
                ends_row = end[block_bits:] == 0
                last = Mux(ends_row, end[:block_bits], (1 << block_bits) - 1)
                transfer = burst.transfer
                m.d.sync += [
                    burst.address.eq(Cat(Const(0, byte_bits), start[byte_bits:])),
                    transfer.last_beat.eq(last[byte_bits:] - first_word),
                    transfer.first_byte.eq(start[:byte_bits]),
                    transfer.last_byte.eq(last[:byte_bits]),
                    transfer.local_address.eq(local_block + Cat(Const(0, byte_bits), first_word)),
                    transfer.buffer.eq(buffer),
                    transfer.commands.eq(0),
                    transfer.ends_copy.eq(ends_copy & ends_row),
                    final.eq(ends_row),
                    start.eq(Cat(Const(0, block_bits), start[block_bits:] + 1)),
                    end[block_bits:].eq(end[block_bits:] - 1),
                    local_block[block_bits:].eq(local_block[block_bits:] + 1),
                ]
                m.next = "offer"
            with m.State("offer"):
                m.d.comb += self.bursts.valid.eq(1)
                with m.If(self.bursts.ready & final):
                    m.next = "idle"
                with m.Elif(self.bursts.ready):
                    m.next = "cut"
