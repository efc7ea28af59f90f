"""The window reader: from loop steps to the array's beats of activations and weights."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from zeropoint.hw.blocks.mac.shape import MacShape
from zeropoint.hw.core import buffers
from zeropoint.hw.core.activations import ActivationMemory
from zeropoint.hw.core.loops import loop_offset, step_layout
from zeropoint.hw.core.run_control import RunFields
from zeropoint.hw.parts import codes, mask_from, mask_through, optional, pack, select
from zeropoint.hw.pipeline_builder import PipelineBuilder
from zeropoint.hw.structs import run_layout
from zeropoint.isa.commands import OFFSET_BITS, WeightSource
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode

ADDRESS_STAGES = 4


class WindowReader(wiring.Component):
    """An address generator that reads each step's bytes, with `fill` for those outside the input.

    Padding is decided byte by byte, so a kernel's row can be one unaligned span of width times
    channels. `record` is the current group's first channel record.

    Latency: `latency` cycles from `step`. It never waits.
    """

    latency = ADDRESS_STAGES + ActivationMemory.read_latency + 1

    def __init__(self, config: Config) -> None:
        self._config = config
        self._shape = shape = MacShape.of(config)
        super().__init__(
            {
                "run": In(run_layout(config)),
                "start": In(1),
                "step": In(step_layout(config)),
                "record": In(range(config.channel_records)),
                "reads": Out(stream.Signature(config.address_bits, always_ready=True)),
                **optional(config.side_port, read_bytes=Out(range(config.depthwise_lanes + 1))),
                "read_data": In(8 * config.depthwise_lanes),
                "weight_word": Out(range(config.weight_words)),
                "weight_data": In(8 * config.peak_macs),
                "zero_point_row": Out(range(config.channel_records // config.depthwise_lanes)),
                "zero_point_data": In(codes(config.depthwise_lanes)),
                "valid": Out(1),
                "window": Out(shape.window),
                "weights": Out(shape.weights),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        step = self.step
        s = PipelineBuilder(m, valid=step.valid, last=step.moves.x, last_chunk=step.at_last.chunk)
        s.add(last_lane=step.last_lane, record=self.record, weight_word=self._count_weights(m))
        if self._config.depthwise_taps > 1:
            s.add(lead=step.lead)
        self._find_address(m, s)
        assert s.depth == ADDRESS_STAGES
        m.d.comb += [self.reads.valid.eq(s.valid), self.reads.payload.eq(s.address)]
        fields = RunFields(m, self._config, self.run)
        self._find_padding(s, fields)

        s.wait(self.latency - 1 - buffers.READ_LATENCY - s.depth)
        lane_bits = exact_log2(self._config.depthwise_lanes)
        m.d.comb += [
            self.weight_word.eq(s.weight_word),
            self.zero_point_row.eq(s.record[lane_bits:]),
        ]
        s.add(record_lane=s.record[:lane_bits])
        s.wait(buffers.READ_LATENCY)
        self._assemble(m, s, fields)
        assert s.depth == self.latency
        return m

    def _count_weights(self, m: Module) -> Value:
        """Weights are read in order, and again for each pixel of a group."""
        word = Signal.like(self.weight_word, name="word", reset_less=True)
        first_of_group = Signal.like(word, reset_less=True)
        moves = self.step.moves
        with m.If(self.start):
            m.d.sync += [
                register.eq(self.run.first_weight_word) for register in (word, first_of_group)
            ]
        with m.Elif(moves.group):
            m.d.sync += [register.eq(word + 1) for register in (word, first_of_group)]
        with m.Elif(moves.x):
            m.d.sync += word.eq(first_of_group)
        with m.Elif(moves.chunk):
            m.d.sync += word.eq(word + 1)
        return word

    def _transposed(self, m: Module) -> Any:
        """The step, with its x and y loops swapped if the command says so."""
        step = Signal(self.step.shape(), name="axes")
        m.d.comb += step.eq(self.step)
        with m.If(self.run.transposed):
            for flags, own in ((step.moves, self.step.moves), (step.at_last, self.step.at_last)):
                m.d.comb += [flags.x.eq(own.y), flags.y.eq(own.x)]
        return step

    def _find_address(self, m: Module, s: PipelineBuilder) -> None:
        config, run = self._config, self.run
        step = self._transposed(m) if config.depthwise_taps > 1 else self.step
        chunk: Any = config.columns
        if config.paired_products:
            chunk = Mux(run.paired, config.span_bytes, config.columns)

        def along(level: str, stride: Value) -> Value:
            return loop_offset(m, step, level, stride, OFFSET_BITS, f"{level}_offset")

        def add(first: Value, second: Value) -> Value:
            return (first + second)[:OFFSET_BITS].as_signed()

        s.step(
            row=add(along("y", run.y_stride), along("kernel_y", run.kernel_y_stride)),
            pixel=add(along("group", run.group_stride), along("x", run.x_stride)),
            tap=add(along("kernel_x", run.kernel_x_stride), along("chunk", chunk)),
        )
        s.step(row=add(s.row, run.row_start), column=add(s.pixel, s.tap))
        bits = self._config.address_bits
        s.step(
            row_address=(s.row + run.input_address)[:bits],
            row_inside=~s.row[-1] & (s.row < run.row_limit),
            column=add(s.column, run.column_start),
        )
        if config.side_port:
            m.d.sync += self.read_bytes.eq(Mux(run.mode == MacMode.DOT, chunk, s.last_lane + 1))
        s.step(
            address=(s.row_address + s.column)[:bits],
            to_limit=run.column_limit - s.column,
        )

    def _find_padding(self, s: PipelineBuilder, fields: RunFields) -> None:
        """Lane n is inside if 0 <= column + n < column_limit, and it is within the span."""
        config, run = self._config, fields.at(s.depth + 1)
        lanes = config.depthwise_lanes
        bits, every = exact_log2(lanes), Const((1 << lanes) - 1)
        s.step(
            starts_inside=~s.column[-1],
            starts_near=s.column[bits:].all(),
            start=s.column[:bits],
            ends_far=~s.to_limit[-1] & s.to_limit[bits:].any(),
            ends_near=~s.to_limit[bits:].any(),
            end=s.to_limit[:bits],
            cut_short=s.last_chunk & (run.mode == MacMode.DOT),
        )
        last_byte = run.last_span_byte[: exact_log2(config.columns)]
        if config.paired_products:
            last_byte = Cat(last_byte, run.last_span_byte[len(last_byte)] & run.paired)
        started = Mux(s.starts_inside, every, Mux(s.starts_near, ~(every >> s.start), 0))
        not_ended = Mux(s.ends_far, every, Mux(s.ends_near, ~mask_from(s.end, lanes), 0))
        in_span = Mux(s.cut_short, mask_through(last_byte, lanes), every)
        s.step(inside=Mux(s.row_inside, started & not_ended & in_span, 0))

    def _assemble(self, m: Module, s: PipelineBuilder, fields: RunFields) -> None:
        config, run = self._config, fields.at(s.depth + 1)
        lanes, rows = config.depthwise_lanes, config.rows
        from_window = Signal()
        ones = Signal()
        m.d.sync += [
            from_window.eq(run.weight_source == WeightSource.WINDOW),
            ones.eq(run.weight_source == WeightSource.ONES),
        ]
        # A group narrower than a row of zero points starts at a multiple of `rows` within it.
        zero_points = self.zero_point_data.as_value()
        parts = [zero_points.word_select(n, 8 * rows) for n in range(lanes // rows)]
        own_part = select(parts, s.record_lane[exact_log2(rows) :])

        previous = Signal(8 * lanes, reset_less=True)
        lane_weights = Mux(
            ones,
            Const(1, 8).replicate(lanes),
            Mux(from_window, previous, self.weight_data[: 8 * lanes]),
        )
        window = Cat(
            Mux(inside, self.read_data.word_select(lane, 8), run.fill)
            for lane, inside in enumerate(s.inside)
        )
        with m.If(s.valid):
            m.d.sync += previous.eq(window)
        s.step(
            valid=s.valid & (s.last | ~from_window),
            last=s.last & ~run.keep_accumulators,
            weights=Cat(lane_weights, self.weight_data[8 * lanes :]),
            zero_points=Cat(own_part, zero_points[8 * rows :]),
        )
        options = {"paired": run.paired} if config.paired_products else {}
        if config.depthwise_taps > 1:
            options |= {"history": run.history, "lead": s.lead}
        m.d.comb += [
            self.valid.eq(s.valid),
            self.window.eq(
                pack(
                    self._shape.window,
                    codes=previous,
                    zero_point=run.input_zero_point,
                    signed=run.input_signed,
                    mode=run.mode,
                    last=s.last,
                    last_beat=s.last_lane[exact_log2(config.requant_lanes) :],
                    **options,
                )
            ),
            self.weights.eq(
                pack(
                    self._shape.weights,
                    codes=s.weights,
                    zero_points=s.zero_points,
                    signed=run.weights_signed,
                )
            ),
        ]
