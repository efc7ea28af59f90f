"""Any function of one code, with a table of its own for each channel."""

from typing import NamedTuple

from amaranth import Cat, Module, Mux, ShapeLike
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In
from amaranth.utils import exact_log2

from zeropoint.hw.parts import codes, pack, ram, select, stream_ports
from zeropoint.hw.pipeline_builder import PipelineBuilder
from zeropoint.isa.commands import CODES


class TableShape(NamedTuple):
    """Each of `slots` has a table for each lane. They are filled `word_bytes` at a time."""

    slots: int
    word_bytes: int

    def fill(self, lanes: int) -> data.StructLayout:
        words = self.slots * CODES * lanes // self.word_bytes
        return data.StructLayout({"enable": 1, "word": range(words), "data": 8 * self.word_bytes})


class ChannelTables(wiring.Component):
    """A look-up of each lane's code in that lane's table of the beat's `slot`, if the beat `maps`.

    `fill` sees the tables as bytes, in the order slot, code, lane.

    Latency: 3 cycles. It never waits.
    """

    latency = 3

    def __init__(self, lanes: int, shape: TableShape, *, tag: ShapeLike = 0) -> None:
        self._shape = shape
        beat = {"codes": codes(lanes), "maps": 1, "slot": range(shape.slots), "tag": tag}
        result = data.StructLayout({"codes": codes(lanes), "tag": tag})
        ports = stream_ports(data.StructLayout(beat), result)
        super().__init__(ports | {"fill": In(shape.fill(lanes))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beat, (slots, word_bytes) = self.i.payload, self._shape
        lanes = len(beat.codes)
        # A row of the RAMs is one word with several codes, or one code in several words.
        row_codes, row_words = max(word_bytes // lanes, 1), max(lanes // word_bytes, 1)
        code_bits, word_bits = exact_log2(row_codes), exact_log2(row_words)
        fill, rows = self.fill, []
        for lane, code in enumerate(beat.codes):
            m.submodules[f"lane{lane}"] = table = ram(8 * row_codes, slots * CODES // row_codes)
            write, read = table.write_port(), table.read_port()
            own = range(lane % word_bytes, word_bytes, lanes)
            is_own = fill.word[:word_bits] == lane // word_bytes if word_bits else 1
            m.d.comb += [
                write.en.eq(fill.enable & is_own),
                write.addr.eq(fill.word[word_bits:]),
                write.data.eq(Cat(fill.data.word_select(byte, 8) for byte in own)),
                read.en.eq(beat.maps),
                read.addr.eq(Cat(code[code_bits:], beat.slot)),
            ]
            rows.append(read.data)

        s = PipelineBuilder(m, valid=self.i.valid, codes=list(beat.codes), maps=beat.maps)
        s.add(tag=beat.tag)
        s.skip_bubbles()
        s.add_next(rows=rows)
        s.wait(2)
        results = zip(s.rows, s.codes, strict=True)
        s.step(codes=[Mux(s.maps, select(codes(row_codes)(row), old), old) for row, old in results])
        assert s.depth == self.latency
        m.d.comb += [
            self.i.ready.eq(1),
            self.o.valid.eq(s.valid),
            self.o.payload.eq(pack(self.o.payload.shape(), codes=s.codes, tag=s.tag)),
        ]
        return m
