"""The add of a second tensor to requantized codes."""

from amaranth import Cat, Module, Mux, ShapeLike
from amaranth.lib import data, wiring
from amaranth.lib.wiring import Out

from zeropoint.hw.blocks.mac import lookup
from zeropoint.hw.parts import codes, pack, stream_ports
from zeropoint.hw.pipeline_builder import PipelineBuilder
from zeropoint.isa.commands import ADD_ENTRY_BITS, ADD_FRACTION_BITS


class ResidualAdd(wiring.Component):
    """An add by two tables: `A[code] + B[residual]`, rounded down, in steps from the lowest code.

    The tables are the array's, through `loan`. A beat that does not add passes unchanged.

    Latency: 5 cycles. It never waits.
    """

    latency = 3 + lookup.LATENCY

    def __init__(self, lanes: int, *, tag: ShapeLike = 0) -> None:
        row = codes(lanes)
        beat = {"codes": row, "residuals": row, "adds": 1, "add_table": 1, "signed": 1, "tag": tag}
        result = data.StructLayout({"codes": row, "tag": tag})
        ports = stream_ports(data.StructLayout(beat), result)
        super().__init__(ports | {"loan": Out(lookup.loan_signature(lanes))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beat = self.i.payload
        s = PipelineBuilder(m, valid=self.i.valid, codes=list(beat.codes), tag=beat.tag)
        s.add(residuals=list(beat.residuals), adds=beat.adds, table=beat.add_table)
        s.add(signed=beat.signed)
        s.skip_bubbles()
        m.d.sync += self.loan.enable.eq(self.i.valid & beat.adds)
        s.wait(1)
        indices = (Cat(code, s.table) for code in (*s.codes, *s.residuals))
        m.d.comb += self.loan.indices.eq(Cat(indices))

        s.wait(lookup.LATENCY)
        terms = [entry[:ADD_ENTRY_BITS].as_signed() for entry in self.loan.entries]
        pairs = zip(terms, terms[len(s.codes) :], strict=False)
        sums = (s.wire(f"sum{lane}", first + second) for lane, (first, second) in enumerate(pairs))
        s.step(steps=[total[ADD_FRACTION_BITS:] for total in sums])
        saturated = (Mux(own[8:].any(), (~own[-1]).replicate(8), own[:8]) for own in s.steps)
        results = zip(saturated, s.codes, strict=True)
        s.step(codes=[Mux(s.adds, new ^ (s.signed << 7), old) for new, old in results])
        assert s.depth == self.latency
        m.d.comb += [
            self.i.ready.eq(1),
            self.o.valid.eq(s.valid),
            self.o.payload.eq(pack(self.o.payload.shape(), codes=s.codes, tag=s.tag)),
        ]
        return m
