"""The MAC array: the one place where codes become numbers, as (x - zx) * (w - zw)."""

from typing import Any

from amaranth import Cat, EnableInserter, Module, Mux, ShapeLike, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from zeropoint.hw.blocks.mac_shape import MacShape
from zeropoint.hw.parts import (
    BeatCounter,
    SkidBuffer,
    add_output_skid,
    advancing,
    codes,
    pack,
    ram,
    select,
    unsigned_codes,
)
from zeropoint.hw.pipeline_builder import PipelineBuilder
from zeropoint.isa.commands import TABLE_ENTRIES
from zeropoint.isa.config import HISTORY_BEATS
from zeropoint.isa.modes import MacMode

PRODUCT_BITS = 17  # 255 * 255, with a sign
PAIRED_PRODUCT_BITS = 19  # 510 * 510
TABLE_WRITE = data.StructLayout({"enable": 1, "index": range(TABLE_ENTRIES), "value": 32})


def _flip_top_bit(value: Value) -> Value:
    """From two's complement to an unsigned number that is raised by half its range, or back."""
    return value.as_unsigned() ^ 1 << len(value) - 1


def _only_if(condition: Value, value: Value) -> Value:
    return Mux(condition, value, 0).as_signed()


def _add_each(firsts: list[Value], seconds: list[Value]) -> list[Value]:
    return [first + second for first, second in zip(firsts, seconds, strict=True)]


class MacArray(wiring.Component):
    """A MAC array: a bias plus the sum of (x - zx) * (w - zw) up to `last`, wrapped at 32 bits.

    `windows` and `weights` are taken together. A result leaves as `last_beat + 1` beats, each
    of which takes one beat of `biases` and carries its `tag` on. With `tables` the array has
    the LOOKUP mode, and a `table` port to fill it. With `spacing` it has a `spaced` port, which
    makes each output beat stay for `output_lanes` cycles.

    A `paired` beat of DOT has 2 * `columns` codes, and code n pairs with code n + `columns`. With
    centred values, a multiplier makes (x0 + w1) * (x1 + w0), and the array takes off x0 * x1. That
    leaves x0 * w0 + x1 * w1 + w0 * w1, so the sender takes each w0 * w1 off the bias.

    With a `history` of n, a beat of LANES also multiplies the same beat of the n windows before
    it, as taps 1 to n. Those windows have 2 to 16 beats. A `lead` window is only remembered.

    Latency: `latency` cycles from `last`. Throughput: 1 beat a cycle in, and 1 out; a `last`
    waits only while the result before it would still be leaving.
    """

    def __init__(
        self,
        shape: MacShape,
        *,
        tag: ShapeLike = 0,
        tables: bool = False,
        spacing: bool = False,
        backpressure: bool = True,
    ) -> None:
        self.shape = shape
        self._tables, self._spacing = tables, spacing
        self._backpressure = backpressure
        self._sums = data.ArrayLayout(signed(32), shape.output_lanes)
        self.latency = 8 + exact_log2(shape.columns) + 2 * shape.paired
        members = {
            "windows": In(stream.Signature(shape.window)),
            "weights": In(stream.Signature(shape.weights)),
            "biases": In(stream.Signature(data.StructLayout({"biases": self._sums, "tag": tag}))),
            "o": Out(stream.Signature(data.StructLayout({"accumulators": self._sums, "tag": tag}))),
        }
        members |= {"spaced": In(1)} if spacing else {}
        super().__init__(members | ({"table": In(TABLE_WRITE)} if tables else {}))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        sums = stream.Signature(self._sums).create(path=("sums",))
        unbiased, advance = sums, None
        if self._backpressure:
            m.submodules.sum_skid = skid = SkidBuffer(self._sums)
            wiring.connect(m, sums, skid.i)
            unbiased, advance = skid.o, sums.ready

        stages = PipelineBuilder(m, advance, valid=self._accept(m, advance))
        self._centre(m, stages, advance)
        self._multiply(m, stages, advance)
        self._reduce(m, stages, advance)
        self._accumulate(m, stages, advance)
        self._serialize(m, stages, advance, sums)
        assert stages.depth + 1 == self.latency
        self._add_bias(m, unbiased)
        return m

    def _beat_counter(self, m: Module, name: str, advance: Value | None) -> BeatCounter:
        counter = BeatCounter(
            self.shape.result_beats, self.shape.output_lanes if self._spacing else 1
        )
        if self._spacing:
            m.d.comb += counter.spaced.eq(self.spaced)
        m.submodules[name] = counter if advance is None else EnableInserter(advance)(counter)
        return counter

    def _accept(self, m: Module, advance: Value | None) -> Value:
        if advance is None:
            m.d.comb += [self.windows.ready.eq(1), self.weights.ready.eq(1)]
            return self.windows.valid
        window = self.windows.payload
        pacer = self._beat_counter(m, "pacer", advance)
        accepted = self.windows.valid & self.weights.valid & (pacer.free | ~window.last)
        m.d.comb += [
            pacer.start.eq(accepted & window.last),
            pacer.last_beat.eq(window.last_beat),
            self.windows.ready.eq(accepted & advance),
            self.weights.ready.eq(accepted & advance),
        ]
        return accepted

    def _centre(self, m: Module, s: PipelineBuilder, advance: Value | None) -> None:
        rows, lanes = self.shape.rows, self.shape.lanes
        window, weights = self.windows.payload, self.weights.payload
        first = Signal(init=1)
        with m.If(s.valid & advancing(advance)):
            m.d.sync += first.eq(window.last)
        s.add(mode=window.mode, first=first, last=window.last, last_beat=window.last_beat)
        s.add(raw_codes=window.codes.as_value()[: 8 * rows])

        dot = s.wire("dot", window.mode == MacMode.DOT)
        s.add(dot=dot)
        if self.shape.paired:
            s.add(paired=window.paired & dot)
        if self.shape.taps > 1:
            s.add(history=window.history, lead=window.lead)
        zx = s.wire("zx", unsigned_codes(window.zero_point, window.signed))
        x = codes(lanes)(s.wire("x", unsigned_codes(window.codes, window.signed)))
        zw = weights.zero_points.as_value()
        zw = Mux(dot, zw[: 8 * rows].replicate(lanes // rows), zw)
        s.step(
            x=[code - zx for code in x],
            w=codes(len(weights.codes))(unsigned_codes(weights.codes, weights.signed)),
            zw=codes(lanes)(unsigned_codes(zw, weights.signed)),
            keep_larger=(window.mode == MacMode.MAXIMUM) & ~first,
        )

        held = [Signal(signed(9), name=f"held{n}", reset_less=True) for n in range(lanes)]
        moving = s.wire("moving", s.valid & advancing(advance))
        for largest, centred in zip(held, s.x, strict=True):
            with m.If(moving):
                with m.If(~s.keep_larger):
                    m.d.sync += largest.eq(centred)
                with m.Elif(centred > largest):
                    m.d.sync += largest.eq(centred)
        earlier = self._remember(m, s, advance, held) if self.shape.taps > 1 else []
        zw = [s.zw[n % (lanes if n < len(held + earlier) else rows)] for n in range(len(s.w))]
        s.step(w=[code - zero_point for code, zero_point in zip(s.w, zw, strict=True)])
        s.add(x=held + earlier)
        if earlier:
            s.add(valid=s.valid & ~s.lead)

    def _remember(
        self, m: Module, s: PipelineBuilder, advance: Value | None, newest: list[Value]
    ) -> list[Value]:
        """The lanes of this beat in each earlier window. They, and `newest`, are a stage later."""
        lanes, moving = self.shape.lanes, s.valid & advancing(advance)
        beat, written = (Signal(range(HISTORY_BEATS), name=name) for name in ("beat", "written"))
        writes, last, slides = Signal(name="remembers"), s.last, s.history != 0
        with m.If(moving & slides):
            m.d.sync += beat.eq(Mux(last, 0, beat + 1))
        with m.If(advancing(advance)):
            m.d.sync += [written.eq(beat), writes.eq(s.valid & slides)]
        row = data.ArrayLayout(signed(9), lanes * (self.shape.taps - 1))
        m.submodules.history = history = ram(row.size, HISTORY_BEATS)
        write, read = history.write_port(), history.read_port()
        m.d.comb += [
            read.en.eq(advancing(advance)),
            read.addr.eq(beat),
            write.en.eq(writes),
            write.addr.eq(written),
            write.data.eq(Cat(*newest, read.data)),
        ]
        return list(row(read.data))

    def _multiply(self, m: Module, s: PipelineBuilder, advance: Value | None) -> None:
        rows, columns, lanes = self.shape.rows, self.shape.columns, self.shape.lanes
        used = {tap: s.wire(f"tap{tap}", s.history >= tap) for tap in range(1, self.shape.taps)}
        x, w = [], []
        for index, weight in enumerate(s.w[: rows * columns]):
            shared = s.x[index // rows]
            if (tap := index // lanes) in used:
                x.append(Mux(s.dot, shared, _only_if(used[tap], s.x[index])))
                w.append(_only_if(s.dot | used[tap], weight))
            else:
                x.append(Mux(s.dot, shared, s.x[index]) if index < lanes else shared)
                w.append(weight if index < lanes else _only_if(s.dot, weight))
        if self.shape.paired:
            self._pair(s, x, w)
        else:
            s.step(x=x, w=w)
            self._read_tables_if(columns == 2, m, s, advance)
            s.step(terms=[(x * w)[:PRODUCT_BITS] for x, w in zip(s.x, s.w, strict=True)])
        s.add(terms=[_flip_top_bit(term) for term in s.terms])

    def _pair(self, s: PipelineBuilder, x: list[Value], w: list[Value]) -> None:
        """An unpaired beat is a paired one whose x1 and w1 are zero."""
        rows, columns = self.shape.rows, self.shape.columns
        s.step(
            x=x,
            w=w,
            x0=s.x[:columns],
            x1=[_only_if(s.paired, code) for code in s.x[columns : 2 * columns]],
            w1=[_only_if(s.paired, code) for code in s.w[rows * columns :]],
        )
        x1 = [code for code in s.x1 for _ in range(rows)]
        s.step(left=_add_each(s.x, s.w1), right=_add_each(x1, s.w))
        s.step(
            terms=[(a * b)[:PAIRED_PRODUCT_BITS] for a, b in zip(s.left, s.right, strict=True)],
            shared=[(a * b)[:PRODUCT_BITS].as_signed() for a, b in zip(s.x0, s.x1, strict=True)],
        )

    def _reduce(self, m: Module, s: PipelineBuilder, advance: Value | None) -> None:
        """Add each row's columns. Those that are lanes of their own join last, and only in DOT.

        Each term is raised by half its range, so that the sums need no sign extension.
        """
        rows, lanes, paired = self.shape.rows, self.shape.lanes, self.shape.paired
        s.add(own_lanes=[])
        while len(s.terms) > rows:
            half = len(s.terms) // 2
            lower, upper = s.terms[:half], s.terms[half:]
            if 2 * half == lanes:
                s.add(own_lanes=s.terms[rows:])
            if 2 * half <= lanes:
                upper = [Mux(s.dot, term, 1 << len(term) - 1) for term in upper]
            self._read_tables_if(half == (rows if paired else 2 * rows), m, s, advance)
            sums = {"terms": _add_each(lower, upper)}
            if paired:
                sums["shared"] = _add_each(s.shared[::2], s.shared[1::2])
            s.step(**sums)
        if paired:
            shared = s.shared[0]
            s.step(terms=[(term - shared)[: len(term)] for term in s.terms])

        addends, own_lanes = (
            [_flip_top_bit(term).as_signed() for term in terms] for terms in (s.terms, s.own_lanes)
        )
        if self._tables:
            lookup = s.mode == MacMode.LOOKUP
            addends = [Mux(lookup, e, term) for e, term in zip(s.entries, addends, strict=True)]
        s.step(
            addends=addends + own_lanes,
            counts=(s.mode != MacMode.MAXIMUM) | s.last,
        )

    def _read_tables_if(
        self, now: bool, m: Module, s: PipelineBuilder, advance: Value | None
    ) -> None:
        """Start the table reads two stages before their `entries` are needed."""
        if not (now and self._tables):
            return
        entries = []
        for row in range(self.shape.rows):
            m.submodules[f"table{row}"] = table = ram(32, TABLE_ENTRIES)
            write, read = table.write_port(), table.read_port()
            m.d.comb += [
                write.en.eq(self.table.enable),
                write.addr.eq(self.table.index),
                write.data.eq(self.table.value),
                read.en.eq(advancing(advance) & (s.mode == MacMode.LOOKUP)),
                read.addr.eq(Cat(s.raw_codes.word_select(row, 8), ~s.first)),
            ]
            entries.append(read.data.as_signed())
        s.add_next(entries=entries)

    def _accumulate(self, m: Module, s: PipelineBuilder, advance: Value | None) -> None:
        partials, results = [], []
        adding, last = s.wire("adding", s.valid & s.counts & advancing(advance)), s.last
        # A second reset beside `last` takes a LUT for each bit, which a paired array cannot spare.
        clears_once = self.shape.paired
        for lane, addend in enumerate(s.addends):
            partial = Signal(signed(32), name=f"partial{lane}", reset_less=clears_once)
            result = Signal(signed(32), name=f"result{lane}", reset_less=True)
            total = s.wire(f"total{lane}", (partial + addend)[:32])
            with m.If(adding):
                with m.If(last):
                    m.d.sync += [partial.eq(total if clears_once else 0), result.eq(total)]
                with m.Else():
                    m.d.sync += partial.eq(total)
            results.append(result)
            partials.append(partial)
        if clears_once:
            was_reset = Signal(init=1)
            m.d.sync += was_reset.eq(0)
            with m.If(s.wire("clearing", was_reset | (adding & last))):
                m.d.sync += [partial.eq(0) for partial in partials]
        s.add_next(results=results)

    def _serialize(self, m: Module, s: PipelineBuilder, advance: Value | None, sums: Any) -> None:
        beats = self._beat_counter(m, "beats", advance)
        m.d.comb += [beats.start.eq(s.valid & s.last), beats.last_beat.eq(s.last_beat)]
        s.wait(1)
        s.add(valid=beats.active)
        s.skip_bubbles()
        width = self.shape.output_lanes
        by_beat = [Cat(s.results[n : n + width]) for n in range(0, self.shape.lanes, width)]
        s.step(sums=select(by_beat, beats.index))
        m.d.comb += [sums.valid.eq(s.valid), sums.payload.eq(s.sums)]

    def _add_bias(self, m: Module, sums: Any) -> None:
        output, advance = add_output_skid(m, self.o, self._backpressure)
        valid = sums.valid if advance is None else sums.valid & self.biases.valid
        m.d.comb += [
            sums.ready.eq(valid & advancing(advance)),
            self.biases.ready.eq(valid & advancing(advance)),
        ]
        s = PipelineBuilder(m, advance, "biased_", valid=valid, tag=self.biases.payload.tag)
        s.skip_bubbles()
        pairs = zip(sums.payload, self.biases.payload.biases, strict=True)
        s.step(accumulators=[(total + bias)[:32] for total, bias in pairs])
        m.d.comb += [
            output.valid.eq(s.valid),
            output.payload.eq(pack(self.o.payload.shape(), accumulators=s.accumulators, tag=s.tag)),
        ]
