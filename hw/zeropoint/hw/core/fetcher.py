"""The command prefetcher."""

from amaranth import Cat, Const, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from zeropoint.hw.bus.bursts import REGIONS, burst_layout
from zeropoint.hw.parts import add_queue
from zeropoint.isa.commands import COMMAND_BYTES
from zeropoint.isa.config import Config

QUEUED_COMMANDS = 8
ALIGNMENT_BITS = exact_log2(COMMAND_BYTES)


class Fetcher(wiring.Component):
    """A queue of the program region's next 64-byte commands, filled from the end of its reset.

    It never reads past the region; `exhausted` says that every command in it has been taken.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "program": In(REGIONS.elem_shape),
                "bursts": Out(stream.Signature(burst_layout(config))),
                "words": In(stream.Signature(config.bus_bits, always_ready=True)),
                "commands": Out(stream.Signature(8 * COMMAND_BYTES)),
                "exhausted": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self._config
        command_words = COMMAND_BYTES // config.bus_bytes

        fetched = Signal(32 - ALIGNMENT_BITS)
        pending = Signal(range(QUEUED_COMMANDS + 1))
        address = Signal.like(fetched, reset_less=True)
        at_end = Signal()
        settled = Signal()
        issued = self.bursts.valid & self.bursts.ready
        taken = self.commands.valid & self.commands.ready
        m.d.sync += [
            fetched.eq(fetched + issued),
            pending.eq(pending + issued - taken),
            address.eq(self.program.base[ALIGNMENT_BITS:] + fetched),
            at_end.eq(fetched == self.program.size[ALIGNMENT_BITS:]),
            settled.eq(~issued),
            self.bursts.valid.eq(settled & ~issued & ~at_end & ~pending[-1]),
            self.exhausted.eq(settled & at_end & (pending == 0)),
        ]
        burst = self.bursts.payload
        m.d.comb += [
            burst.address.eq(Cat(Const(0, ALIGNMENT_BITS), address)),
            burst.transfer.last_beat.eq(command_words - 1),
            burst.transfer.commands.eq(1),
        ]

        new_words, queued = add_queue(m, "queue", config.bus_bits, QUEUED_COMMANDS * command_words)
        wiring.connect(m, wiring.flipped(self.words), new_words)

        command = Signal.like(self.commands.payload, reset_less=True)
        count = Signal(range(command_words + 1))
        m.d.comb += [
            self.commands.valid.eq(count[-1]),
            self.commands.payload.eq(command),
            queued.ready.eq(~count[-1]),
        ]
        with m.If(taken):
            m.d.sync += count.eq(0)
        with m.If(queued.valid & queued.ready):
            m.d.sync += command.eq(Cat(command[config.bus_bits :], queued.payload))
            m.d.sync += count.eq(count + 1)
        return m
