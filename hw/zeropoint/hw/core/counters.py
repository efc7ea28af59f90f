"""Performance counters: what the array did in each cycle, and how busy the bus was."""

from amaranth import Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from zeropoint.hw.parts import optional
from zeropoint.hw.structs import EVENTS
from zeropoint.isa.registers import Activity


class Counters(wiring.Component):
    """Counters of the cycles of an inference, each under one `Activity`, and of the bus's beats.

    All counts clear when an inference starts, and hold when it ends. `events` has one bit for each
    counter, high in the cycles that it counts.
    """

    def __init__(self, has_counts: bool = True) -> None:
        """Without `has_counts` it gives only the events."""
        self._has_counts = has_counts
        counts = data.StructLayout({name: 32 for name, _ in EVENTS})
        causes = ("stepping", "paced", "draining", "no_command", "storing", "loading")
        super().__init__(
            {
                "counting": In(1),
                **dict.fromkeys((*causes, "loading_activations", "read_beat", "write_beat"), In(1)),
                "events": Out(EVENTS),
                **optional(has_counts, counts=Out(counts)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.sync += self.events.eq(0)
        with m.If(self.counting):
            m.d.sync += self.events.read_beats.eq(self.read_beat)
            m.d.sync += self.events.write_beats.eq(self.write_beat)
            reasons = (  # the first that holds
                (self.stepping, Activity.WORKING),
                (self.paced, Activity.REQUANTIZER),
                (self.draining, Activity.OUTPUT),
                (self.no_command, Activity.COMMANDS),
                (self.storing, Activity.OUTPUT),
                (self.loading & self.loading_activations, Activity.ACTIVATIONS),
                (self.loading, Activity.WEIGHTS),
                (1, Activity.COMMANDS),
            )
            for position, (holds, activity) in enumerate(reasons):
                with (m.Elif if position else m.If)(holds):
                    m.d.sync += self.events[activity].eq(1)
        if self._has_counts:
            self._count(m)
        return m

    def _count(self, m: Module) -> None:
        was_counting = Signal()
        m.d.sync += was_counting.eq(self.counting)
        for name, _ in EVENTS:
            with m.If(self.counting & ~was_counting):
                m.d.sync += self.counts[name].eq(0)
            with m.Elif(self.events[name]):
                m.d.sync += self.counts[name].eq(self.counts[name] + 1)
