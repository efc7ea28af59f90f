"""The address generator for results."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from zeropoint.hw.blocks.pool import POSITION
from zeropoint.hw.core.loops import is_lanewise, loop_offset, result_beats, step_layout
from zeropoint.hw.parts import at_least, optional, pack
from zeropoint.hw.pipeline_builder import PipelineBuilder
from zeropoint.hw.structs import run_layout
from zeropoint.isa.config import Config


def word_parts(config: Config) -> int:
    """The beats of a pixel that share one write, and one read of residuals."""
    return config.side_bytes // config.requant_lanes if config.side_port else 1


def destination_layout(config: Config) -> data.StructLayout:
    parts = optional(config.side_port, part=range(max(word_parts(config), 2)), ends_word=1)
    return data.StructLayout(
        {"address": config.address_bits, "mask": config.requant_lanes, **parts}
    )


class ResultPlacer(wiring.Component):
    """An address generator: the records, pool position and destination of each output beat.

    `record`, in step with `step`, is the group's first channel record.

    Latency: `latency` cycles to a result's first beat. It never waits.
    """

    latency = 4

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "run": In(run_layout(config)),
                "start": In(1),
                "step": In(step_layout(config)),
                "record": Out(range(config.channel_records)),
                "valid": Out(1),
                "record_row": Out(range(config.channel_records // config.requant_lanes)),
                "position": Out(POSITION),
                "destination": Out(destination_layout(config)),
                **optional(config.channel_tables > 0, slot=Out(range(config.table_slots))),
                **optional(config.residual_add, residual=Out(config.address_bits)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, run, step = self._config, self.run, self.step
        bits, lanes = config.address_bits, config.requant_lanes
        beat_bits = exact_log2(lanes)

        group_lanes = Signal(range(config.depthwise_lanes + 1))
        m.d.sync += group_lanes.eq(Mux(is_lanewise(run), config.depthwise_lanes, config.rows))
        with m.If(self.start):
            m.d.sync += self.record.eq(run.first_record)
        with m.Elif(step.moves.group & ~run.shared_records):
            m.d.sync += self.record.eq(self.record + group_lanes)

        # Pooled, two rows and two columns share one output position.
        along = {}
        for level, stride in (("x", run.output_x_stride), ("y", run.output_y_stride)):
            odd = loop_offset(m, step, level, 1, 1, f"odd_{level}")
            moves = odd | ~run.pool
            if level == "x" and config.depthwise_taps > 1:
                moves &= ~step.lead
            along[level] = loop_offset(m, step, level, stride, bits, f"{level}_offset", moves)
        channel = loop_offset(m, step, "group", group_lanes, bits, "channel")

        has_result = step.moves.x & ~run.keep_accumulators
        if config.depthwise_taps > 1:
            has_result &= ~step.lead
        s = PipelineBuilder(m, valid=has_result, record=self.record)
        s.add(last_lane=step.last_lane, last_x=step.at_last.x, last_y=step.at_last.y)
        s.add(channel=channel)
        s.skip_bubbles()
        s.step(pixel=(along["x"] + along["y"])[:bits], group=(channel + run.output_address)[:bits])
        s.step(address=(s.pixel + s.group)[:bits])

        m.submodules.beats = beats = result_beats(m, config, run)
        m.d.comb += [beats.start.eq(s.valid), beats.last_beat.eq(s.last_lane[beat_bits:])]
        held = PipelineBuilder(
            m, beats.free, "held_", address=s.address, record=s.record, last_lane=s.last_lane
        )
        held.add(last_x=s.last_x, last_y=s.last_y)
        if config.channel_tables:
            own = s.channel[beat_bits:][: len(self.slot)]
            held.add(slot=(run.first_slot + Mux(run.shared_slot, 0, own))[: len(self.slot)])
        if config.residual_add:
            held.add(residual=(s.address + run.residual_distance)[:bits])
        held.wait(1)
        s.wait(1)
        s.add(valid=beats.active)

        ends_pixel, offset = beats.free, beats.index.shift_left(beat_bits)
        part = beats.index[: exact_log2(word_parts(config))]
        parts = optional(config.side_port, part=part, ends_word=ends_pixel | part.all())
        if config.channel_tables:
            m.d.sync += self.slot.eq(held.slot + Mux(run.shared_slot, 0, beats.index))
        if config.residual_add:
            m.d.sync += self.residual.eq(held.residual + offset)
        s.step(
            record_row=held.record[beat_bits:] + beats.index,
            position=pack(
                POSITION,
                end_of_pixel=ends_pixel,
                end_of_row=ends_pixel & held.last_x,
                end_of_frame=ends_pixel & held.last_x & held.last_y,
                pad_right=held.last_x & run.pool_pad_right,
                pad_below=held.last_y & run.pool_pad_below,
                bypass=~run.pool,
            ),
            destination=pack(
                destination_layout(config),
                address=held.address + offset,
                mask=Cat(
                    ~ends_pixel | at_least(held.last_lane[:beat_bits], n) for n in range(lanes)
                ),
                **parts,
            ),
        )
        assert s.depth == self.latency
        m.d.comb += [
            self.valid.eq(s.valid),
            self.record_row.eq(s.record_row),
            self.position.eq(s.position),
            self.destination.eq(s.destination),
        ]
        return m
