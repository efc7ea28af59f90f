"""ReLU on codes."""

from amaranth import Module, Mux, ShapeLike
from amaranth.lib import data, wiring

from zeropoint.hw.parts import add_output_skid, advancing, codes, pack, stream_ports, widen
from zeropoint.hw.pipeline_builder import PipelineBuilder


class Relu(wiring.Component):
    """A clamp: `min(max(code, lower), upper)` in each lane.

    Real zero is the code of the output zero point, so ReLU has that as `lower`, not 0. `upper`
    is the code of 6.0 for ReLU6, else the largest code. `tag` travels with the beat.

    Latency: 2 cycles. Throughput: 1 beat a cycle.
    """

    latency = 2

    def __init__(self, lanes: int, *, tag: ShapeLike = 0, backpressure: bool = True) -> None:
        if lanes < 1:
            raise ValueError(f"lanes must be at least 1, not {lanes}")
        self._backpressure = backpressure
        row = codes(lanes)
        beat = {"codes": row, "lower": row, "upper": row, "signed": 1, "tag": tag}
        result = {"codes": row, "tag": tag}
        super().__init__(stream_ports(data.StructLayout(beat), data.StructLayout(result)))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        output, advance = add_output_skid(m, self.o, self._backpressure)
        beat = self.i.payload
        s = PipelineBuilder(m, advance, valid=self.i.valid, signed=beat.signed, tag=beat.tag)
        s.add(upper=beat.upper)
        s.skip_bubbles()
        s.step(
            codes=[
                Mux(widen(code, s.signed) < widen(lower, s.signed), lower, code)
                for code, lower in zip(beat.codes, beat.lower, strict=True)
            ]
        )
        s.step(
            codes=[
                Mux(widen(code, s.signed) > widen(upper, s.signed), upper, code)
                for code, upper in zip(s.codes, s.upper, strict=True)
            ]
        )
        m.d.comb += [
            self.i.ready.eq(advancing(advance)),
            output.valid.eq(s.valid),
            output.payload.eq(pack(self.o.payload.shape(), codes=s.codes, tag=s.tag)),
        ]
        return m
