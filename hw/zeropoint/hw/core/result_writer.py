"""The write port for results: codes from the pool, or wide results from before the ReLU."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from zeropoint.hw.blocks.pipeline import wide_signature
from zeropoint.hw.core.activations import write_layout
from zeropoint.hw.core.result_placer import destination_layout, word_parts
from zeropoint.hw.parts import codes, optional, select, wire
from zeropoint.hw.pipeline_builder import PipelineBuilder
from zeropoint.hw.structs import run_layout
from zeropoint.isa.commands import ResultType
from zeropoint.isa.config import Config


class ResultWriter(wiring.Component):
    """A serializer that turns each beat of results into writes to the activation memory.

    A beat of codes is one write, or with a side port a part of one, which leaves cycles for the
    loads. A wide beat is one write for each lane, so that the port need not be wider than the
    bus. `run` must hold still from two cycles before the first beat.

    Latency: 1 cycle for codes; 3 to a wide beat's first write. It never waits.
    """

    def __init__(self, config: Config) -> None:
        self._lanes = lanes = config.requant_lanes
        self._parts, self._has_wide = word_parts(config), config.wide_results
        destination = destination_layout(config)
        pooled = data.StructLayout({"codes": codes(lanes), "tag": destination})
        super().__init__(
            {
                **optional(self._has_wide, run=In(run_layout(config))),
                "pooled": In(stream.Signature(pooled)),
                **optional(self._has_wide, wide=In(wide_signature(lanes, destination))),
                "writes": Out(stream.Signature(write_layout(config), always_ready=True)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        if self._has_wide:
            self._write_any(m)
        else:
            self._write_codes(m)
        return m

    def _write_codes(self, m: Module) -> None:
        pooled, write = self.pooled.payload, self.writes.payload
        m.d.comb += self.pooled.ready.eq(1)
        tag, lanes = pooled.tag, self._lanes
        if self._parts == 1:
            m.d.sync += [self.writes.valid.eq(self.pooled.valid), write.address.eq(tag.address)]
            m.d.sync += [write.mask.eq(tag.mask), write.data.eq(pooled.codes)]
        else:
            m.d.sync += self.writes.valid.eq(self.pooled.valid & tag.ends_word)
            for part in range(self._parts):
                with m.If(self.pooled.valid & (tag.part == part)):
                    if part == 0:
                        m.d.sync += [write.address.eq(tag.address), write.mask.eq(0)]
                    m.d.sync += write.mask.word_select(part, lanes).eq(tag.mask)
                    m.d.sync += write.data.word_select(part, 8 * lanes).eq(pooled.codes)

    def _write_any(self, m: Module) -> None:
        is_wide, is_int32 = self.wide.spaced, Signal()
        m.d.sync += [
            is_wide.eq(self.run.result_type != ResultType.CODES),
            is_int32.eq(self.run.result_type == ResultType.INT32),
        ]
        wide, write = self._one_lane(m, is_int32), self.writes.payload
        self._write_codes(m)
        one_lane = [
            self.writes.valid.eq(wide.valid & wide.used),
            write.address.eq(wide.address),
            write.mask.eq(Mux(is_int32, 0b1111, 0b0011)),
            write.data[:32].eq(wide.value),
        ]
        with m.If(is_wide):
            m.d.sync += one_lane

    def _one_lane(self, m: Module, is_int32: Signal) -> Any:
        """Each lane's value and byte address in turn, while the beat stays at its tap."""
        int16, int32 = self.wide.int16, self.wide.int32
        lane = Signal(range(max(self._lanes, 2)))
        arrives = self.wide.spaced & Mux(is_int32, int32.valid, int16.valid)
        s = PipelineBuilder(m, valid=wire(m, "serializing", arrives | (lane != 0)))
        s.skip_bubbles()
        with m.If(s.valid):
            m.d.sync += lane.eq((lane + 1)[: exact_log2(self._lanes)])
        tag = int32.payload.tag.shape()(Mux(is_int32, int32.payload.tag, int16.payload.tag))
        s.step(
            short=select(list(int16.payload.values), lane),
            long=select(list(int32.payload.values), lane),
            used=select(list(tag.mask), lane),
            index=(tag.address + lane)[: len(tag.address)],
        )
        s.step(
            value=Cat(Mux(is_int32, s.long[:16], s.short), s.long[16:]),
            address=Cat(Const(0, 1), Mux(is_int32, s.index << 1, s.index))[: len(s.index)],
        )
        return s
