"""When a RUN starts and ends, and which one each stage of the pipeline is working for."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from zeropoint.hw.parts import wire
from zeropoint.hw.pipeline_builder import PipelineBuilder
from zeropoint.hw.structs import run_layout
from zeropoint.isa.commands import NO_WAIT, ResultType
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode

HELD_STAGES = 3  # for which `run` is still that of the beats, where runs overlap


class RunFields:
    """The command's fields for later stages. Where runs overlap they are delayed copies."""

    def __init__(self, m: Module, config: Config, run: Any) -> None:
        self._overlaps = config.overlapped_runs
        fields = {name: run[name] for name, _ in run.shape()}
        self._delays = PipelineBuilder(m, None, "run_", **fields)

    def at(self, stage: int) -> Any:
        """Stages count from the loops' steps, and must be asked for in order."""
        self._delays.wait(max(stage - HELD_STAGES, 0) * self._overlaps - self._delays.depth)
        return self._delays


class RunControl(wiring.Component):
    """The holder of the current command. `done` pulses as a tile's last result goes to memory.

    `ends` is a tile's last step, and `free` says that its last beat of results is paced. A result
    takes `latency` cycles from its step to the end of the pipeline.
    """

    def __init__(self, config: Config, latency: int) -> None:
        self._config, self._latency = config, latency
        super().__init__(
            {
                "runs": In(stream.Signature(run_layout(config))),
                "ends": In(1),
                "free": In(1),
                "run": Out(run_layout(config)),
                "start": Out(1),
                "done": Out(1),
                "draining": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.sync += self.start.eq(self.runs.valid & self.runs.ready)
        command = Signal(self.run.shape(), reset_less=True)
        with m.If(self.runs.ready):
            m.d.sync += command.eq(self.runs.payload)
        m.d.comb += self.run.eq(command)
        if self._config.overlapped_runs:
            self._overlap(m)
        else:
            self._drain(m)
        return m

    def _drain(self, m: Module) -> None:
        """One tile at a time, so that the whole pipeline can read one copy of the command."""
        config, idle = self._config, Signal(init=1)
        m.d.comb += self.runs.ready.eq(idle)
        with m.If(idle):
            m.d.sync += idle.eq(~self.runs.valid)
        beats = config.depthwise_lanes // config.requant_lanes * (1 + config.has_two_cycles)
        # Wide results leave one lane a cycle: out of the array, and then into the memory.
        wide_drain = self._latency + config.depthwise_lanes + config.requant_lanes
        left = Signal(range(wide_drain + 1))
        with m.If(self.ends):
            is_codes = self.run.result_type == ResultType.CODES
            m.d.sync += left.eq(Mux(is_codes, self._latency + beats, wide_drain))
        with m.Elif(left != 0):
            m.d.sync += left.eq(left - 1)
        m.d.sync += self.done.eq(left == 1)
        m.d.comb += self.draining.eq(left != 0)
        with m.If(self.done):
            m.d.sync += idle.eq(1)

    def _overlap(self, m: Module) -> None:
        """A tile starts once the one before has left the first stages."""
        stepping, leaving, is_wide = (Signal(name=n) for n in ("stepping", "leaving", "is_wide"))
        m.d.sync += leaving.eq((self.ends | leaving) & ~self.free)
        # A token follows the last beat. Wide results take longer, one lane at a time.
        token = Signal(self._latency + 1)
        wide_token = Signal(self._config.requant_lanes)
        m.d.sync += [
            token.eq(Cat((self.ends | leaving) & self.free, token)),
            wide_token.eq(Cat(token[-1] & is_wide, wide_token)),
            self.done.eq(Mux(is_wide, wide_token[-1], token[-1])),
        ]
        unfinished, taken = Signal(range(NO_WAIT + 1)), self.runs.ready
        drained = wire(m, "drained", unfinished == 0)
        m.d.sync += unfinished.eq(unfinished + taken - self.done)
        m.d.comb += self.draining.eq(~drained & ~stepping)
        with m.If(taken | self.ends):
            m.d.sync += stepping.eq(taken)

        # Wide results would overtake codes, and the residual add borrows the tables of LOOKUP.
        new, clashes = self.runs.payload, Signal()
        wants_wide = new.result_type != ResultType.CODES
        m.d.sync += clashes.eq(is_wide | wants_wide)
        if self._config.residual_add:
            adding = Signal()
            m.d.sync += adding.eq((adding & ~drained) | (taken & new.adds))
            with m.If(adding & (new.mode == MacMode.LOOKUP)):
                m.d.sync += clashes.eq(1)
        held = Signal()
        with m.If(taken):
            m.d.sync += [is_wide.eq(wants_wide), held.eq(1)]
        with m.Elif(token[0]):  # so the next command is taken `HELD_STAGES` after the last beat
            m.d.sync += held.eq(0)
        m.d.sync += taken.eq(self.runs.valid & ~taken & ~held & (drained | ~clashes))
