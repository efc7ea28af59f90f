"""The supervisor: starts an inference, and ends it by END, an error or the cycle limit."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from zeropoint.hw.structs import CONTROL_FIELDS, STATUS_FIELDS
from zeropoint.isa.registers import ErrorCode

# Cycles between the register write and the counter's first count, and after its last.
UNCOUNTED_CYCLES = 2
# Long enough for `flush` to reach every part, and for a last bus error to come back.
QUIET_CYCLES = 4


class Supervisor(wiring.Component):
    """The run control, which keeps the core in `flush` unless an inference is under way.

    On a `fault` nothing new starts, the bus finishes what was begun, and then `done` rises; the
    first fault is the one reported. At `cycle_limit`, `done` rises even if the bus is stuck,
    and `busy` stays high until it answers. A start while `busy` is ignored. If `done` is set
    and acknowledged in one cycle, it is set.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "control": In(CONTROL_FIELDS),
                "cycle_limit": In(32),
                "ended": In(1),
                "fault": In(ErrorCode),
                "bus_idle": In(1),
                "flush": Out(1, init=1),
                "status": Out(STATUS_FIELDS),
                "counting": Out(1),
                "cycles": Out(32),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        status, counting = self.status, self.counting
        expired = Signal()
        quiet = Signal(QUIET_CYCLES)
        m.d.sync += [
            expired.eq(counting & (self.cycles >= self.cycle_limit)),
            quiet.eq(Mux(self.flush & self.bus_idle, Cat(1, quiet), 0)),
        ]
        with m.If(counting):
            m.d.sync += self.cycles.eq(self.cycles + 1)
        with m.If(self.control.acknowledge):
            m.d.sync += status.done.eq(0)

        with m.If(counting & (status.error == ErrorCode.NONE)):
            with m.If(self.fault != ErrorCode.NONE):
                m.d.sync += status.error.eq(self.fault)
            with m.Elif(expired):
                m.d.sync += status.error.eq(ErrorCode.TIMEOUT)
            with m.Elif(self.control.abort):
                m.d.sync += status.error.eq(ErrorCode.ABORTED)
        with m.If(counting & expired):
            m.d.sync += [counting.eq(0), status.done.eq(1)]

        with m.If(self.control.start & ~status.busy):
            m.d.sync += [status.busy.eq(1), status.done.eq(0), status.error.eq(ErrorCode.NONE)]
            m.d.sync += [self.flush.eq(0), counting.eq(1), quiet.eq(0)]
            m.d.sync += self.cycles.eq(UNCOUNTED_CYCLES)
        with m.Elif(quiet[-1]):
            m.d.sync += [status.busy.eq(0), counting.eq(0)]
            with m.If(counting):
                m.d.sync += status.done.eq(1)
        with m.Elif(self.ended | (status.error != ErrorCode.NONE)):
            m.d.sync += self.flush.eq(1)
        return m
