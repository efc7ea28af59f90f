"""The MAC array: the one place where codes become numbers, as (x - zx) * (w - zw)."""

from typing import Any

from amaranth import Cat, EnableInserter, Module, Mux, ShapeLike, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from zeropoint.hw.blocks.mac import lookup
from zeropoint.hw.blocks.mac.lanes import hold_largest, remember
from zeropoint.hw.blocks.mac.products import add_rows, multiply
from zeropoint.hw.blocks.mac.shape import MacShape
from zeropoint.hw.parts import (
    BeatCounter,
    SkidBuffer,
    add_output_skid,
    advancing,
    codes,
    optional,
    pack,
    select,
    unsigned_codes,
)
from zeropoint.hw.pipeline_builder import PipelineBuilder
from zeropoint.isa.modes import MacMode


class MacArray(wiring.Component):
    """A MAC array: a bias plus the sum of (x - zx) * (w - zw) up to `last`, wrapped at 32 bits.

    `windows` and `weights` are taken together. A result leaves as `last_beat + 1` beats, each
    of which takes one beat of `biases` and carries its `tag` on. With `tables` the array has
    the LOOKUP mode, and a `table` port to fill it; if it `lends` them, also a `loan` port. With
    `spacing` it has a `spaced` port, which makes each output beat stay for `output_lanes` cycles,
    and with `halving` a `halved` port, for two cycles.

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
        lends: bool = False,
        spacing: bool = False,
        halving: bool = False,
        backpressure: bool = True,
    ) -> None:
        self.shape = shape
        self._tables, self._spacing, self._halving = tables, spacing, halving
        self._backpressure = backpressure
        self._sums = data.ArrayLayout(signed(32), shape.output_lanes)
        self.latency = 8 + exact_log2(shape.columns) + 2 * shape.paired
        members = {
            "windows": In(stream.Signature(shape.window)),
            "weights": In(stream.Signature(shape.weights)),
            "biases": In(stream.Signature(data.StructLayout({"biases": self._sums, "tag": tag}))),
            "o": Out(stream.Signature(data.StructLayout({"accumulators": self._sums, "tag": tag}))),
        }
        members |= optional(spacing, spaced=In(1)) | optional(halving, halved=In(1))
        members |= optional(tables, table=In(lookup.table_write(lends)))
        members |= optional(lends, loan=In(lookup.loan_signature(shape.output_lanes)))
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        sums = stream.Signature(self._sums).create(path=("sums",))
        unbiased, advance = sums, None
        if self._backpressure:
            m.submodules.sum_skid = skid = SkidBuffer(self._sums)
            wiring.connect(m, sums, skid.i)
            unbiased, advance = skid.o, sums.ready

        stages = PipelineBuilder(m, advance, valid=self._accept(m, advance))
        first = Signal(init=1)
        with m.If(stages.valid & advancing(advance)):
            m.d.sync += first.eq(self.windows.payload.last)
        self._centre(m, stages, advance, first)
        multiply(stages, self.shape)
        self._choose_addends(m, stages, advance, first)
        self._accumulate(m, stages, advance)
        self._serialize(m, stages, advance, sums)
        assert stages.depth + 1 == self.latency
        self._add_bias(m, unbiased)
        return m

    def _beat_counter(self, m: Module, name: str, advance: Value | None) -> BeatCounter:
        spacing = self.shape.output_lanes if self._spacing or self._halving else 1
        counter = BeatCounter(self.shape.result_beats, spacing, self._halving)
        if self._halving:
            m.d.comb += counter.halved.eq(self.halved)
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

    def _centre(self, m: Module, s: PipelineBuilder, advance: Value | None, first: Value) -> None:
        rows, lanes = self.shape.rows, self.shape.lanes
        window, weights = self.windows.payload, self.weights.payload
        s.add(mode=window.mode, last=window.last, last_beat=window.last_beat)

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

        held = hold_largest(m, s, advance)
        earlier = remember(m, s, advance, self.shape, held) if self.shape.taps > 1 else []
        zw = [s.zw[n % (lanes if n < len(held + earlier) else rows)] for n in range(len(s.w))]
        s.step(w=[code - zero_point for code, zero_point in zip(s.w, zw, strict=True)])
        s.add(x=held + earlier)
        if earlier:
            s.add(valid=s.valid & ~s.lead)

    def _choose_addends(
        self, m: Module, s: PipelineBuilder, advance: Value | None, first: Value
    ) -> None:
        addends = add_rows(s, self.shape)
        if self._tables:
            window = self.windows.payload
            late = PipelineBuilder(m, advance, "lookup_", first=first)
            late.add(codes=list(window.codes)[: self.shape.rows])
            late.add(is_lookup=late.wire("is_lookup", window.mode == MacMode.LOOKUP))
            late.wait(s.depth - lookup.LATENCY)
            entries = lookup.look_up(m, late, advance, self.table, getattr(self, "loan", None))
            pairs = zip(entries, addends, strict=False)
            addends[: len(entries)] = (Mux(late.is_lookup, entry, term) for entry, term in pairs)
        s.step(addends=addends, counts=(s.mode != MacMode.MAXIMUM) | s.last)

    def _accumulate(self, m: Module, s: PipelineBuilder, advance: Value | None) -> None:
        adding, last = s.wire("adding", s.valid & s.counts & advancing(advance)), s.last
        # One clear serves `last` and the reset: a second would take a LUT for each bit.
        was_reset = Signal(init=1)
        m.d.sync += was_reset.eq(0)
        clearing = s.wire("clearing", was_reset | (adding & last))
        results = []
        for lane, addend in enumerate(s.addends):
            partial = Signal(signed(32), name=f"partial{lane}", reset_less=True)
            result = Signal(signed(32), name=f"result{lane}", reset_less=True)
            total = s.wire(f"total{lane}", (partial + addend)[:32])
            with m.If(clearing):
                m.d.sync += partial.eq(0)
            with m.Elif(adding):
                m.d.sync += partial.eq(total)
            with m.If(adding & last):
                m.d.sync += result.eq(total)
            results.append(result)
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
