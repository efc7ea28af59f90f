"""The weight and channel-record buffers, which the DMA fills while the array reads them."""

from typing import Any

from amaranth import Cat, Module, Shape, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from zeropoint.hw.core.unpacking import RecordUnpacker, WeightUnpacker, fill_layout
from zeropoint.hw.parts import codes, ram
from zeropoint.hw.pipeline_builder import PipelineBuilder
from zeropoint.hw.structs import RECORD
from zeropoint.isa.commands import RECORD_BYTES
from zeropoint.isa.config import PACKED_BLOCK, Config

READ_LATENCY = 2


def _unpacked(m: Module, config: Config, fill: Any, unpacker: Any) -> list[Any]:
    """The writes of one cycle. Of n, the k-th is to a word whose number is k modulo n."""
    if not config.packed_constants:
        return [fill]
    m.submodules.unpacker = unpacking = unpacker(config)
    m.d.comb += unpacking.i.eq(fill)
    return list(unpacking.o)


def _bank(
    m: Module,
    name: str,
    depth: int,
    fills: list[Any],
    place: tuple[int, int],
    bits: slice,
    row: Value,
) -> Value:
    """A RAM for `bits` of one bus word in each row: `place` is which, and of how many."""
    position, words_per_row = place
    fill = fills[position % len(fills)]
    column_bits = exact_log2(words_per_row)
    m.submodules[name] = bank = ram(len(fill.data[bits]), depth)
    write, read = bank.write_port(), bank.read_port()
    m.d.comb += [
        write.en.eq(fill.enable & (fill.word[:column_bits] == position)),
        write.addr.eq(fill.word[column_bits:]),
        write.data.eq(fill.data[bits]),
        read.addr.eq(row),
    ]
    return read.data


class WeightBuffer(wiring.Component):
    """A RAM whose word is all the weights of one cycle. Latency: `READ_LATENCY` cycles."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._bank_bytes = PACKED_BLOCK if config.packed_constants else config.bus_bytes
        super().__init__(
            {
                "fill": In(fill_layout(config)),
                "word": In(range(config.weight_words)),
                "weights": Out(8 * config.peak_macs),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self._config
        count = config.macs // self._bank_bytes
        s = PipelineBuilder(m)
        s.step(fill=self.fill)
        fills = _unpacked(m, config, s.fill, WeightUnpacker)
        banks: list[Value] = []
        for half in self._halves(m, fills) if config.paired_products else [fills]:
            for n in range(count):
                name, depth = f"bank{len(banks)}", config.weight_words
                banks.append(_bank(m, name, depth, half, (n, count), slice(None), self.word))
        s.step(weights=Cat(banks))
        m.d.comb += self.weights.eq(s.weights)
        return m

    def _halves(self, m: Module, fills: list[Any]) -> list[list[Any]]:
        """The writes to the first weights of the pairs, and those to the second."""
        top = exact_log2(self._config.weight_bytes // self._bank_bytes) - 1
        halves = [
            [Signal(fill.shape(), name=f"half{n}_fill{k}") for k, fill in enumerate(fills)]
            for n in range(2)
        ]
        for n, half in enumerate(halves):
            for own, fill in zip(half, fills, strict=True):
                m.d.comb += [own.eq(fill), own.enable.eq(fill.enable & (fill.word[top] == n))]
        return halves


class RecordBuffer(wiring.Component):
    """A RAM of channel records, read at two points of the pipeline.

    The array needs the weight zero points of `depthwise_lanes` channels at its input, and the
    later stages need the rest for `requant_lanes` channels. Latency: `READ_LATENCY` cycles.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "fill": In(fill_layout(config)),
                "zero_point_row": In(range(config.channel_records // config.depthwise_lanes)),
                "weight_zero_points": Out(codes(config.depthwise_lanes)),
                "row": In(range(config.channel_records // config.requant_lanes)),
                "records": Out(data.ArrayLayout(RECORD, config.requant_lanes)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self._config
        words = RECORD_BYTES // config.bus_bytes
        record_bits = Shape.cast(RECORD).width
        s = PipelineBuilder(m)
        s.step(fill=self.fill)
        fills = _unpacked(m, config, s.fill, RecordUnpacker)

        def bank(name: str, lane: int, lanes: int, word: int, bits: slice, row: Value) -> Value:
            place = (lane * words + word, lanes * words)
            return _bank(m, name, config.channel_records // lanes, fills, place, bits, row)

        lanes, width = config.requant_lanes, config.bus_bits
        used = [slice(min(width, record_bits - word * width)) for word in range(words)]
        records = [
            bank(f"lane{lane}_word{word}", lane, lanes, word, bits, self.row)
            for lane in range(lanes)
            for word, bits in enumerate(used)
        ]

        lanes = config.depthwise_lanes
        word, bit = divmod(RECORD["weight_zero_point"].offset, width)
        if config.packed_constants:
            zero_points = [self._zero_point_rows(m, fills[word::words], word, bit)]
        else:
            own = word, slice(bit, bit + 8), self.zero_point_row
            zero_points = [bank(f"zero_point{lane}", lane, lanes, *own) for lane in range(lanes)]
        s.step(records=Cat(records), weight_zero_points=Cat(zero_points))
        m.d.comb += [self.records.eq(s.records), self.weight_zero_points.eq(s.weight_zero_points)]
        return m

    def _zero_point_rows(self, m: Module, fills: list[Any], word: int, bit: int) -> Value:
        """One RAM with byte enables: it maps to block RAM, which leaves LUTs for the unpackers."""
        config = self._config
        lanes, words = config.depthwise_lanes, RECORD_BYTES // config.bus_bytes
        column_bits = exact_log2(lanes * words)
        m.submodules.zero_points = rows = ram(8 * lanes, config.channel_records // lanes)
        write, read = rows.write_port(granularity=8), rows.read_port()
        for lane in range(lanes):
            fill = fills[lane % len(fills)]
            is_own = fill.word[:column_bits] == lane * words + word
            m.d.comb += write.en[lane].eq(fill.enable & is_own)
            m.d.comb += write.data.word_select(lane, 8).eq(fill.data[bit : bit + 8])
        m.d.comb += [write.addr.eq(fills[0].word[column_bits:]), read.addr.eq(self.zero_point_row)]
        return read.data
