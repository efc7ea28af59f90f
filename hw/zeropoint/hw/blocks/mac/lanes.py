"""What each lane keeps from earlier beats: its largest code, and its codes of earlier windows."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data

from zeropoint.hw.blocks.mac.shape import MacShape
from zeropoint.hw.parts import advancing, ram
from zeropoint.hw.pipeline_builder import PipelineBuilder
from zeropoint.isa.config import HISTORY_BEATS


def hold_largest(m: Module, s: PipelineBuilder, advance: Value | None) -> list[Value]:
    """A stage later: each of `s.x`, or with `s.keep_larger` the largest of the window so far."""
    held = [Signal(signed(9), name=f"held{n}", reset_less=True) for n in range(len(s.x))]
    moving = s.wire("moving", s.valid & advancing(advance))
    for largest, centred in zip(held, s.x, strict=True):
        with m.If(moving):
            with m.If(~s.keep_larger):
                m.d.sync += largest.eq(centred)
            with m.Elif(centred > largest):
                m.d.sync += largest.eq(centred)
    return list(held)


def remember(
    m: Module, s: PipelineBuilder, advance: Value | None, shape: MacShape, newest: list[Value]
) -> list[Value]:
    """The lanes of this beat in each earlier window. They, and `newest`, are a stage later."""
    lanes, moving = shape.lanes, s.valid & advancing(advance)
    beat, written = (Signal(range(HISTORY_BEATS), name=name) for name in ("beat", "written"))
    writes, last, slides = Signal(name="remembers"), s.last, s.history != 0
    with m.If(moving & slides):
        m.d.sync += beat.eq(Mux(last, 0, beat + 1))
    with m.If(advancing(advance)):
        m.d.sync += [written.eq(beat), writes.eq(s.valid & slides)]
    row = data.ArrayLayout(signed(9), lanes * (shape.taps - 1))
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
