"""The datapath of a RUN command: loops, window reader, the four blocks, and the write back."""

from typing import Any

from amaranth import Cat, Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from zeropoint.hw.blocks.channel_tables import TableShape
from zeropoint.hw.blocks.mac.lookup import table_write
from zeropoint.hw.blocks.mac.shape import MacShape
from zeropoint.hw.blocks.pipeline import Pipeline, probe_signature
from zeropoint.hw.blocks.requant import SCALING
from zeropoint.hw.core import buffers
from zeropoint.hw.core.activations import write_layout
from zeropoint.hw.core.loops import RunLoops
from zeropoint.hw.core.residual_reader import ResidualReader
from zeropoint.hw.core.result_placer import ResultPlacer, destination_layout
from zeropoint.hw.core.result_writer import ResultWriter
from zeropoint.hw.core.run_control import RunControl, RunFields
from zeropoint.hw.core.side_port import residual_signature
from zeropoint.hw.core.unpacking import fill_layout
from zeropoint.hw.core.window_reader import WindowReader
from zeropoint.hw.parts import optional, pack
from zeropoint.hw.pipeline_builder import PipelineBuilder
from zeropoint.hw.structs import run_layout
from zeropoint.isa.config import Config


class Engine(wiring.Component):
    """The unit that runs tiles, in order. `done` pulses as one's last result goes to memory.

    Nothing after the loop counters ever stalls, so no `ready` wire crosses the array: every
    value meets its partner by a fixed delay.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._table_shape = TableShape(config.table_slots, config.bus_bytes)
        super().__init__(
            {
                "runs": In(stream.Signature(run_layout(config))),
                "done": Out(1),
                "stepping": Out(1),
                "paced": Out(1),
                "draining": Out(1),
                "reads": Out(stream.Signature(config.address_bits, always_ready=True)),
                "read_data": In(8 * config.depthwise_lanes),
                "results": Out(stream.Signature(write_layout(config), always_ready=True)),
                "weight_fill": In(fill_layout(config)),
                "record_fill": In(fill_layout(config)),
                **optional(config.lookup_tables, table=In(table_write(config.residual_add))),
                **optional(config.side_port, read_bytes=Out(range(config.depthwise_lanes + 1))),
                **optional(config.residual_add, residuals=Out(residual_signature(config))),
                **optional(
                    config.channel_tables > 0,
                    channel_fill=In(self._table_shape.fill(config.requant_lanes)),
                ),
                "probe": Out(probe_signature(config.requant_lanes)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self._config
        m.submodules.loops = loops = RunLoops(config)
        m.submodules.reader = reader = WindowReader(config)
        m.submodules.placer = placer = ResultPlacer(config)
        m.submodules.writer = writer = ResultWriter(config)
        m.submodules.weight_buffer = weights = buffers.WeightBuffer(config)
        m.submodules.record_buffer = records = buffers.RecordBuffer(config)
        m.submodules.pipeline = pipeline = Pipeline(
            MacShape.of(config),
            pool_columns=config.pool_columns,
            tag=destination_layout(config),
            tables=config.lookup_tables,
            wide=config.wide_results,
            roundings=config.rounding_modes,
            halving=config.has_two_cycles,
            adds=config.residual_add,
            maps=self._table_shape if config.channel_tables else None,
            backpressure=False,
        )
        m.submodules.control = control = RunControl(config, reader.latency + pipeline.latency)

        run = control.run
        for part in (loops, reader, placer):
            m.d.comb += [part.run.eq(run), part.start.eq(control.start)]
        wiring.connect(m, wiring.flipped(self.runs), control.runs)
        wiring.connect(m, reader.reads, wiring.flipped(self.reads))
        wiring.connect(m, pipeline.probe, wiring.flipped(self.probe))
        wiring.connect(m, pipeline.o, writer.pooled)
        if config.wide_results:
            wiring.connect(m, pipeline.wide, writer.wide)
            m.d.comb += writer.run.eq(run)
        wiring.connect(m, writer.writes, wiring.flipped(self.results))
        m.d.comb += [
            control.ends.eq(loops.step.moves.group & loops.step.at_last.group),
            control.free.eq(loops.free),
            self.done.eq(control.done),
            self.draining.eq(control.draining),
            self.stepping.eq(loops.step.valid),
            self.paced.eq(loops.paced),
            reader.step.eq(loops.step),
            placer.step.eq(loops.step),
            reader.record.eq(placer.record),
            reader.read_data.eq(self.read_data),
            weights.fill.eq(self.weight_fill),
            weights.word.eq(reader.weight_word),
            reader.weight_data.eq(weights.weights),
            records.fill.eq(self.record_fill),
            records.zero_point_row.eq(reader.zero_point_row),
            reader.zero_point_data.eq(records.weight_zero_points),
            pipeline.windows.valid.eq(reader.valid),
            pipeline.windows.payload.eq(reader.window),
            pipeline.weights.valid.eq(reader.valid),
            pipeline.weights.payload.eq(reader.weights),
        ]
        if config.lookup_tables:
            m.d.sync += pipeline.table.eq(self.table)
        if config.side_port:
            m.d.comb += self.read_bytes.eq(reader.read_bytes)
        if config.channel_tables:
            m.d.sync += pipeline.channel_fill.eq(self.channel_fill)

        fields = RunFields(m, config, run)
        s = PipelineBuilder(
            m, valid=placer.valid, record_row=placer.record_row, position=placer.position
        )
        s.add(destination=placer.destination)
        s.add(**{name: getattr(placer, name, None) for name in ("slot", "residual")})
        s.skip_bubbles()
        due = reader.latency + pipeline.channel_delay  # from a step to its first beat of channels
        if config.residual_add:
            asks = due + pipeline.residual_delay - ResidualReader.latency
            s.wait(asks - placer.latency)
            residuals = self._read_residuals(m, s, fields.at(asks))
            m.d.comb += [
                loops.pause.eq(residuals.pause),
                pipeline.residuals.eq(residuals.residuals),
            ]
        s.wait(due - placer.latency - buffers.READ_LATENCY - s.depth)
        m.d.comb += records.row.eq(s.record_row)
        s.wait(buffers.READ_LATENCY)
        self._offer_channels(m, pipeline, s, fields.at(due), records.records)
        return m

    def _read_residuals(self, m: Module, s: PipelineBuilder, run: Any) -> ResidualReader:
        m.submodules.residual_reader = reader = ResidualReader(self._config)
        wiring.connect(m, reader.memory, wiring.flipped(self.residuals))
        beat = Cat(s.residual, s.destination.part, s.destination.ends_word)
        m.d.comb += [reader.beats.valid.eq(s.valid & run.adds), reader.beats.payload.eq(beat)]
        return reader

    def _offer_channels(
        self, m: Module, pipeline: Pipeline, s: PipelineBuilder, run: Any, records: Any
    ) -> None:
        layout = pipeline.channels.payload.shape()
        flags = (
            name for name in ("two_cycles", "adds", "add_table", "maps") if name in layout.members
        )
        channels = pack(
            layout,
            biases=[record.bias for record in records],
            scalings=[Cat(record[name] for name, _ in SCALING) for record in records],
            lower=[record.lower for record in records],
            upper=[record.upper for record in records],
            position=s.position,
            signed=run.output_signed,
            tag=s.destination,
            **{name: getattr(run, name) for name in flags},
            **({"slot": s.slot} if self._config.channel_tables else {}),
        )
        m.d.comb += [pipeline.channels.valid.eq(s.valid), pipeline.channels.payload.eq(channels)]
        if self._config.has_two_cycles:
            m.d.comb += pipeline.halved.eq(run.two_cycles)
