"""The 2x2 max pool with stride 2, on codes in raster order."""

from amaranth import Cat, Module, Mux, ShapeLike, Signal, Value
from amaranth.lib import data, wiring

from zeropoint.hw.parts import add_output_skid, advancing, codes, pack, ram, stream_ports, widen
from zeropoint.hw.pipeline_builder import PipelineBuilder

POSITION = data.StructLayout(
    {
        # Each is set on one beat: the last of its pixel, row or frame. Each implies those above.
        "end_of_pixel": 1,
        "end_of_row": 1,
        "end_of_frame": 1,
        # Set on every beat of a last column or row that is followed by padding.
        "pad_right": 1,
        "pad_below": 1,
        "bypass": 1,  # pass the beat through unpooled
    }
)


class MaxPool(wiring.Component):
    """A max pool: the largest code of each 2x2 block of pixels.

    A pixel is up to `pixel_beats` beats, and a row up to `columns` pixels. An odd last column
    or row is dropped, unless its `pad_*` flag is set; padding never wins. A result carries the
    `tag` of the beat that completed it.

    Latency: 6 cycles. Throughput: 1 beat a cycle.
    """

    latency = 6

    def __init__(
        self,
        lanes: int,
        *,
        columns: int = 256,
        pixel_beats: int = 4,
        tag: ShapeLike = 0,
        backpressure: bool = True,
    ) -> None:
        for name, value in (("lanes", lanes), ("columns", columns), ("pixel_beats", pixel_beats)):
            if value < 1:
                raise ValueError(f"{name} must be at least 1, not {value}")
        self._pixel_beats = pixel_beats
        self._line_beats = (columns + 1) // 2 * pixel_beats
        self._backpressure = backpressure
        beat = {"codes": codes(lanes), "position": POSITION, "signed": 1, "tag": tag}
        result = {"codes": codes(lanes), "tag": tag}
        super().__init__(stream_ports(data.StructLayout(beat), data.StructLayout(result)))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        output, advance = add_output_skid(m, self.o, self._backpressure)
        beat, at = self.i.payload, self.i.payload.position
        s = PipelineBuilder(
            m, advance, valid=self.i.valid, codes=beat.codes.as_value(), kept=Value.cast(1)
        )
        s.add(signed=beat.signed, tag=beat.tag, end_of_frame=at.end_of_frame)
        s.add(end_of_row=at.end_of_row | at.end_of_frame, no_row_below=at.pad_below | at.bypass)
        s.skip_bubbles()

        end_of_pixel = at.end_of_pixel | s.end_of_row
        alone = at.pad_right | at.bypass
        _max_of_pairs(m, "across", s, advance, self._pixel_beats, end_of_pixel, s.end_of_row, alone)
        _max_of_pairs(
            m, "down", s, advance, self._line_beats, s.end_of_row, s.end_of_frame, s.no_row_below
        )
        assert s.depth == self.latency

        m.d.comb += [
            self.i.ready.eq(advancing(advance)),
            output.valid.eq(s.valid & s.kept),
            output.payload.eq(pack(self.o.payload.shape(), codes=s.codes, tag=s.tag)),
        ]
        return m


def _max_of_pairs(
    m: Module,
    way: str,
    s: PipelineBuilder,
    advance: Value | None,
    depth: int,
    end_of_item: Value,
    end_of_line: Value,
    alone: Value,
) -> None:
    """Store each first item (pixel or row), and merge the second with it.

    Beats that yield nothing stay in the pipeline with `kept` low, because they carry end flags.
    """
    second = Signal(name=f"{way}_second")
    index = Signal(range(max(depth, 2)), name=f"{way}_index")
    moving, kept = s.valid & advancing(advance), s.kept
    with m.If(moving):
        m.d.sync += index.eq(Mux(end_of_item, 0, index + kept))
        with m.If(end_of_item):
            m.d.sync += second.eq(~second & ~end_of_line & ~alone)

    m.submodules[f"{way}_buffer"] = buffer = ram(len(s.codes), 1 << len(index))
    write, read = buffer.write_port(), buffer.read_port()
    m.d.comb += [
        write.en.eq(moving & kept & ~second),
        write.addr.eq(index),
        write.data.eq(s.codes),
        read.en.eq(advancing(advance)),
        read.addr.eq(index),
    ]
    s.add_next(stored=read.data)
    # A beat that is not kept has no stored partner, and would compare with an unwritten word.
    s.step(kept=kept & (second | alone), paired=second & kept)
    s.wait(1)
    larger = []
    for bit in range(0, len(s.codes), 8):
        code, stored = s.codes[bit : bit + 8], s.stored[bit : bit + 8]
        stored_wins = s.paired & (widen(stored, s.signed) > widen(code, s.signed))
        larger.append(Mux(stored_wins, stored, code))
    s.step(codes=Cat(larger))
