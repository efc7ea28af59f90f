"""The sequencer: checks each command, and hands it to its engine when its waits allow."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from zeropoint.hw.structs import HEADER, WAITS, command_layout, copy_layout, run_layout
from zeropoint.isa.commands import (
    COMMAND_BYTES,
    IMAGE_MAGIC,
    IMAGE_VERSION,
    NO_WAIT,
    WIDE_IMAGE_VERSION,
    Buffer,
    Opcode,
    Region,
    ResultType,
    WeightSource,
)
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode
from zeropoint.isa.registers import ErrorCode

ENGINES = {"loads": Opcode.LOAD, "stores": Opcode.STORE, "runs": Opcode.RUN}


class Sequencer(wiring.Component):
    """An in-order issue unit, which works from the end of its reset until END or an `error`.

    Each engine finishes its commands in order and pulses its bit of `finished`. A command can
    wait only for earlier ones, so no program can deadlock. END waits for all of them.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "commands": In(stream.Signature(8 * COMMAND_BYTES)),
                "loads": Out(stream.Signature(copy_layout(config))),
                "stores": Out(stream.Signature(copy_layout(config))),
                "runs": Out(stream.Signature(run_layout(config))),
                "finished": In(data.StructLayout(dict.fromkeys(ENGINES, 1))),
                "index": Out(32),
                "loading": Out(1),
                "held_by_store": Out(1),
                "ended": Out(1),
                "error": Out(ErrorCode),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        layout = command_layout(self._config)
        command, header = Signal(layout, name="command"), Signal(HEADER, name="header")
        copy, run = self.loads.payload, self.runs.payload
        m.d.comb += [
            command.eq(self.commands.payload),
            header.eq(self.commands.payload),
            copy.eq(command.body.copy),
            self.stores.payload.eq(copy),
            run.eq(command.body.run),
        ]

        may_start, all_idle, issued = Value.cast(1), Value.cast(1), Value.cast(0)
        counts = {}
        for name, _ in WAITS:
            port = getattr(self, name)
            counts[name] = unfinished = Signal(range(NO_WAIT + 2), name=f"unfinished_{name}")
            accepted = port.valid & port.ready
            m.d.sync += unfinished.eq(unfinished + accepted - self.finished[name])
            may_start &= unfinished <= command.waits[name]
            all_idle &= unfinished == 0
            issued |= accepted
        needs_all_stores = (command.opcode == Opcode.END) | self.stores.valid
        m.d.sync += [
            self.loading.eq(counts["loads"] != 0),
            self.held_by_store.eq(
                counts["stores"] > Mux(needs_all_stores, 0, command.waits.stores)
            ),
        ]

        magic_ok, version_ok, config_ok, allows_wide, legal, cleared = (
            Signal(name=name)
            for name in ("magic_ok", "version_ok", "config_ok", "allows_wide", "legal", "cleared")
        )
        m.d.sync += cleared.eq(may_start & (all_idle | (command.opcode != Opcode.END)))

        with m.FSM(name="sequencer"):
            with m.State("await_header"):
                m.d.sync += [
                    magic_ok.eq(header.magic == IMAGE_MAGIC),
                    version_ok.eq(header.version.matches(IMAGE_VERSION, WIDE_IMAGE_VERSION)),
                    allows_wide.eq(header.version[:2] == WIDE_IMAGE_VERSION),
                    config_ok.eq(header.config == self._config.fingerprint),
                ]
                with m.If(self.commands.valid):
                    m.next = "check_header"
            with m.State("check_header"):
                with m.If(~magic_ok):
                    m.d.sync += self.error.eq(ErrorCode.BAD_IMAGE)
                with m.Elif(~version_ok):
                    m.d.sync += self.error.eq(ErrorCode.WRONG_VERSION)
                with m.Elif(~config_ok):
                    m.d.sync += self.error.eq(ErrorCode.WRONG_CONFIG)
                with m.Else():
                    m.next = "take"
            with m.State("take"):
                m.d.comb += self.commands.ready.eq(1)
                m.d.sync += self.index.eq(self.index + 1)
                m.next = "await_command"
            with m.State("await_command"):
                m.d.sync += legal.eq(self._is_legal(command, allows_wide))
                with m.If(self.commands.valid):
                    m.next = "wait"
            with m.State("wait"):
                with m.If(~legal):
                    m.d.sync += self.error.eq(ErrorCode.BAD_COMMAND)
                with m.Elif(cleared):
                    m.d.sync += self.ended.eq(command.opcode == Opcode.END)
                    for name, opcode in ENGINES.items():
                        m.d.sync += getattr(self, name).valid.eq(command.opcode == opcode)
                    m.next = "issue"
            with m.State("issue"):
                with m.If(issued):
                    m.d.sync += [getattr(self, name).valid.eq(0) for name in ENGINES]
                    m.next = "take"
        return m

    def _is_legal(self, command: Value, allows_wide: Value) -> Value:
        copy, run = self.loads.payload, self.runs.payload
        writable = (copy.region == Region.OUTPUT) | (copy.region == Region.SCRATCH)
        weights_exist = (run.weight_source == WeightSource.BUFFER) | (
            (run.mode != MacMode.DOT)
            & (
                (run.weight_source == WeightSource.ONES)
                | (run.weight_source == WeightSource.WINDOW)
            )
        )
        is_wide = (run.result_type == ResultType.INT16) | (run.result_type == ResultType.INT32)
        results_exist = run.result_type == ResultType.CODES
        if self._config.wide_results:
            results_exist |= is_wide & allows_wide & ~run.pool
        if not self._config.lookup_tables:
            weights_exist &= run.mode != MacMode.LOOKUP
        legal = (command.reserved == 0) & (
            (command.opcode == Opcode.LOAD)
            | ((command.opcode == Opcode.STORE) & writable & (copy.buffer == Buffer.ACTIVATIONS))
            | ((command.opcode == Opcode.RUN) & weights_exist & results_exist)
            | (command.opcode == Opcode.END)
        )
        if not self._config.option_groups:
            return legal
        return legal & self._has_options(command, allows_wide)

    def _has_options(self, command: Value, is_version_2: Value) -> Value:
        """Whether this core has the options that a command asks for, and they go together."""
        config, copy, run = self._config, self.loads.payload, self.runs.payload
        is_constant = (copy.buffer == Buffer.WEIGHTS) | (copy.buffer == Buffer.RECORDS)
        unpacks = is_constant & is_version_2 & config.packed_constants
        pairs = (run.mode == MacMode.DOT) & is_version_2 & config.paired_products
        slides = (run.mode == MacMode.LANES) & (run.weight_source == WeightSource.BUFFER)
        slides &= ~run.pool & ~run.keep_accumulators & is_version_2
        slides &= run.history < config.depthwise_taps
        runs = (~run.paired | pairs) & (((run.history == 0) & ~run.transposed) | slides)
        if config.option_groups > 1:
            is_codes = (run.result_type == ResultType.CODES) & is_version_2
            adds = is_codes & (run.mode != MacMode.LOOKUP) & ~run.pool & config.residual_add
            runs &= (~run.adds | adds) & (~run.maps | (is_codes & (config.channel_tables > 0)))
            runs &= ~run.two_cycles | (is_version_2 & config.has_two_cycles)
        copies = ~copy.packed | unpacks | (command.opcode == Opcode.END)
        return Mux(command.opcode == Opcode.RUN, runs, copies)
