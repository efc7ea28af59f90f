"""The datapath of a RUN command: loops, window reader, the four blocks, and the write back."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from zeropoint.hw.blocks.mac import TABLE_WRITE
from zeropoint.hw.blocks.mac_shape import MacShape
from zeropoint.hw.blocks.pipeline import Pipeline, probe_signature
from zeropoint.hw.blocks.requant import SCALING
from zeropoint.hw.core import buffers
from zeropoint.hw.core.activations import write_layout
from zeropoint.hw.core.loops import RunLoops
from zeropoint.hw.core.result_placer import ResultPlacer, destination_layout
from zeropoint.hw.core.result_writer import ResultWriter
from zeropoint.hw.core.unpacking import fill_layout
from zeropoint.hw.core.window_reader import WindowReader
from zeropoint.hw.parts import pack
from zeropoint.hw.pipeline_builder import PipelineBuilder
from zeropoint.hw.structs import run_layout
from zeropoint.isa.commands import ResultType
from zeropoint.isa.config import Config


class Engine(wiring.Component):
    """The unit that runs one tile at a time. `done` pulses as its last result goes to memory.

    Nothing after the loop counters ever stalls, so no `ready` wire crosses the array: every
    value meets its partner by a fixed delay. The pipeline drains between tiles, which lets all
    of it read one copy of the command.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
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
                "table": In(TABLE_WRITE),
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
            tables=True,
            wide=True,
            backpressure=False,
        )

        run, start = self._control(m, loops, reader.latency + pipeline.latency)
        for part in (loops, reader, placer):
            m.d.comb += [part.run.eq(run), part.start.eq(start)]
        wiring.connect(m, reader.reads, wiring.flipped(self.reads))
        wiring.connect(m, pipeline.probe, wiring.flipped(self.probe))
        wiring.connect(m, pipeline.o, writer.pooled)
        wiring.connect(m, pipeline.wide, writer.wide)
        wiring.connect(m, writer.writes, wiring.flipped(self.results))
        m.d.comb += [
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
            writer.run.eq(run),
        ]
        m.d.sync += pipeline.table.eq(self.table)

        s = PipelineBuilder(
            m, valid=placer.valid, record_row=placer.record_row, position=placer.position
        )
        s.add(destination=placer.destination)
        s.skip_bubbles()
        s.wait(reader.latency + pipeline.channel_delay - placer.latency - buffers.READ_LATENCY)
        m.d.comb += records.row.eq(s.record_row)
        s.wait(buffers.READ_LATENCY)
        channels = pack(
            pipeline.channels.payload.shape(),
            biases=[record.bias for record in records.records],
            scalings=[Cat(record[name] for name, _ in SCALING) for record in records.records],
            lower=[record.lower for record in records.records],
            upper=[record.upper for record in records.records],
            position=s.position,
            signed=run.output_signed,
            tag=s.destination,
        )
        m.d.comb += [pipeline.channels.valid.eq(s.valid), pipeline.channels.payload.eq(channels)]
        return m

    def _control(self, m: Module, loops: RunLoops, latency: int) -> tuple[Signal, Signal]:
        """Hold the command, and count the cycles in which its last step drains."""
        run = Signal(run_layout(self._config), reset_less=True)
        start = Signal()
        idle = Signal(init=1)
        m.d.comb += self.runs.ready.eq(idle)
        m.d.sync += start.eq(self.runs.valid & idle)
        with m.If(idle):
            m.d.sync += [run.eq(self.runs.payload), idle.eq(~self.runs.valid)]

        drain = latency + MacShape.of(self._config).result_beats
        # Wide results leave one lane a cycle: out of the array, and then into the memory.
        wide_drain = latency + self._config.depthwise_lanes + self._config.requant_lanes
        left = Signal(range(wide_drain + 1))
        with m.If(loops.step.moves.group & loops.step.at_last.group):
            m.d.sync += left.eq(Mux(run.result_type == ResultType.CODES, drain, wide_drain))
        with m.Elif(left != 0):
            m.d.sync += left.eq(left - 1)
        m.d.sync += self.done.eq(left == 1)
        m.d.comb += self.draining.eq(left != 0)
        with m.If(self.done):
            m.d.sync += idle.eq(1)
        return run, start
