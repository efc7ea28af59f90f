"""The loop nest of a RUN command."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from zeropoint.hw.parts import BeatCounter, optional, wire
from zeropoint.hw.structs import run_layout
from zeropoint.isa.commands import COUNT_BITS, ResultType
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode

LEVELS = ("chunk", "kernel_x", "kernel_y", "x", "y", "group")  # innermost first
_FLAGS = data.StructLayout(dict.fromkeys(LEVELS, 1))


def is_lanewise(run: Any) -> Value:
    """Whether a group of channels is `depthwise_lanes` wide, rather than `rows`."""
    return (run.mode == MacMode.LANES) | (run.mode == MacMode.MAXIMUM)


def result_beats(m: Module, config: Config, run: Any) -> BeatCounter:
    """A counter that keeps step with the array's output. Wide results leave one lane a cycle."""
    lanes = config.requant_lanes
    counter = BeatCounter(config.depthwise_lanes // lanes, lanes, config.has_two_cycles)
    if config.has_two_cycles:
        m.d.sync += counter.halved.eq(run.two_cycles)
    if config.wide_results:
        m.d.sync += counter.spaced.eq(run.result_type != ResultType.CODES)
    return counter


def step_layout(config: Config) -> data.StructLayout:
    return data.StructLayout(
        {
            "valid": 1,
            "at_last": _FLAGS,  # this loop is in its last iteration
            "moves": _FLAGS,  # after this step the loop advances, or starts again
            "last_lane": range(config.depthwise_lanes),  # of this group
            **optional(config.depthwise_taps > 1, lead=1),  # a pixel that only fills the history
        }
    )


class RunLoops(wiring.Component):
    """The counters of a RUN's six loops: one step a cycle, from a few cycles after `start`.

    The step that ends a window waits while the result before it would still be leaving the
    array, and any step during `pause`. The core's datapath waits nowhere else. `run` must hold
    still.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "run": In(run_layout(config)),
                "start": In(1),
                "step": Out(step_layout(config)),
                "paced": Out(1),
                "free": Out(1),  # no result is leaving
                **optional(config.residual_add, pause=In(1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, run = self._config, self.run
        row_bits, lane_bits = exact_log2(config.rows), exact_log2(config.depthwise_lanes)
        beat_bits = exact_log2(config.requant_lanes)

        lanewise = wire(m, "lanewise", is_lanewise(run))
        last_group = Signal(COUNT_BITS, reset_less=True)
        full_lane = Signal(lane_bits)
        tail_lane = Signal(lane_bits)
        m.d.sync += [
            last_group.eq(Mux(lanewise, run.last_channel[lane_bits:], run.last_channel[row_bits:])),
            full_lane.eq(Mux(lanewise, config.depthwise_lanes - 1, config.rows - 1)),
            tail_lane.eq(Mux(lanewise, run.last_channel[:lane_bits], run.last_channel[:row_bits])),
        ]
        last_chunk = run.last_span_byte[exact_log2(config.columns) :]
        if config.paired_products:
            halved = Signal.like(last_chunk, name="last_chunk", reset_less=True)
            m.d.sync += halved.eq(Mux(run.paired, last_chunk[1:], last_chunk))
            last_chunk = halved
        limits = (last_chunk, run.last_kernel_x, run.last_kernel_y, run.last_x, run.last_y)

        # `start` takes three cycles to reach the counters, in which their limits settle.
        starting = Signal(3)
        running = Signal()
        m.d.sync += starting.eq(Cat(self.start, starting))
        at_last = Signal(_FLAGS)
        m.submodules.pacer = pacer = result_beats(m, config, run)
        ends_window = wire(m, "ends_window", at_last.chunk & at_last.kernel_x & at_last.kernel_y)
        last_lane = Mux(at_last.group, tail_lane, full_lane)
        willing = running & ~self.pause if config.residual_add else running
        advance = wire(m, "advance", willing & (pacer.free | ~ends_window))
        m.d.comb += [
            self.free.eq(pacer.free),
            pacer.start.eq(willing & ends_window),
            pacer.last_beat.eq(last_lane[beat_bits:]),
        ]

        moves = advance
        for level, limit in zip(LEVELS, (*limits, last_group), strict=True):
            single = Signal(name=f"single_{level}")
            following = Signal(len(limit), name=f"next_{level}", reset_less=True)
            m.d.sync += [single.eq(limit == 0), self.step.moves[level].eq(moves)]
            with m.If(~running | (moves & at_last[level])):
                m.d.sync += [following.eq(1), at_last[level].eq(single)]
            with m.Elif(moves):
                m.d.sync += [following.eq(following + 1), at_last[level].eq(following == limit)]
            if level == "x" and config.depthwise_taps > 1:
                self._mark_lead(m, ~running | (moves & at_last.x), moves)
            moves = wire(m, f"{level}_wraps", moves & at_last[level])

        with m.If(starting[-1] | moves):
            m.d.sync += running.eq(starting[-1])
        m.d.sync += [
            self.step.valid.eq(advance),
            self.paced.eq(running & ~advance),
            self.step.at_last.eq(at_last),
            self.step.last_lane.eq(last_lane),
        ]
        return m

    def _mark_lead(self, m: Module, starts_row: Value, moves: Value) -> None:
        leading = Signal(self._config.depthwise_taps - 1)
        with m.If(starts_row):
            m.d.sync += leading.eq(Cat(self.run.history > n for n in range(len(leading))))
        with m.Elif(moves):
            m.d.sync += leading.eq(leading >> 1)
        m.d.sync += self.step.lead.eq(leading[0])


def loop_offset(
    m: Module, step: Any, level: str, stride: Any, bits: int, name: str, only: Any = 1
) -> Value:
    """A loop's index times `stride`, in step with `step`. It moves on `only` some iterations."""
    total = Signal(bits, name=name)
    with m.If(step.moves[level] & step.at_last[level]):
        m.d.sync += total.eq(0)
    with m.Elif(step.moves[level] & only):
        m.d.sync += total.eq(total + stride)
    return total
