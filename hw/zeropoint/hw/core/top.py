"""The whole core."""

from typing import Any

from amaranth import Cat, Module, ResetInserter, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from zeropoint.hw.blocks.pipeline import probe_signature
from zeropoint.hw.bus import axi
from zeropoint.hw.bus.bursts import REGIONS, BurstPlanner
from zeropoint.hw.bus.reader import BusReader
from zeropoint.hw.bus.register_file import RegisterFile
from zeropoint.hw.bus.writer import BusWriter
from zeropoint.hw.core.activations import ActivationMemory
from zeropoint.hw.core.counters import Counters
from zeropoint.hw.core.engine import Engine
from zeropoint.hw.core.fetcher import ALIGNMENT_BITS, Fetcher
from zeropoint.hw.core.sequencer import Sequencer
from zeropoint.hw.core.supervisor import Supervisor
from zeropoint.hw.structs import EVENTS
from zeropoint.isa import registers
from zeropoint.isa.commands import IMAGE_VERSION, Buffer, Region
from zeropoint.isa.config import Config
from zeropoint.isa.registers import ErrorCode


class Core(wiring.Component):
    """The accelerator: registers on `s_axi`, memory on `m_axi`, and `irq` at the end of a run.

    `probe` shows every beat of the four stages, and `probe_events` what the performance counters
    count. Both cost nothing when they are left open.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__(
            {
                "s_axi": In(axi.lite_signature(registers.ADDRESS_BITS)),
                "m_axi": Out(axi.full_signature(config.bus_bits)),
                "irq": Out(1),
                "probe": Out(probe_signature(config.requant_lanes)),
                "probe_events": Out(EVENTS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.supervisor = supervisor = Supervisor()
        m.submodules.activations = activations = ActivationMemory(config)
        m.submodules.bus_reader = reader = BusReader(config)
        m.submodules.bus_writer = writer = BusWriter(config, ActivationMemory.read_latency)

        # These start afresh with each inference. The bus side does not: it must finish its bursts.
        def flushed(name: str, part: Any) -> Any:
            flush = Signal(name=f"{name}_flush", init=1)
            m.d.sync += flush.eq(supervisor.flush)
            m.submodules[name] = ResetInserter(flush)(part)
            return part

        fetcher = flushed("fetcher", Fetcher(config))
        sequencer = flushed("sequencer", Sequencer(config))
        loads = flushed("load_planner", BurstPlanner(config))
        stores = flushed("store_planner", BurstPlanner(config, stores=True))
        engine = flushed("engine", Engine(config))

        counters = self._add_counters(m, supervisor, sequencer, engine, reader)
        regions = self._add_registers(m, supervisor, sequencer, counters)
        for half in (reader.bus, writer.bus):
            for name, member in half.signature.members.items():
                inner, outer = getattr(half, name), getattr(self.m_axi, name)
                m.d.comb += outer.eq(inner) if member.flow == Out else inner.eq(outer)
        for source, sink in (
            (fetcher.bursts, reader.fetches),
            (fetcher.commands, sequencer.commands),
            (sequencer.loads, loads.copy),
            (sequencer.stores, stores.copy),
            (sequencer.runs, engine.runs),
            (loads.bursts, reader.loads),
            (stores.bursts, writer.stores),
            (writer.reads, activations.stores),
            (engine.reads, activations.windows),
            (engine.results, activations.results),
            (engine.probe, wiring.flipped(self.probe)),
        ):
            wiring.connect(m, source, sink)
        m.d.comb += [
            fetcher.program.eq(regions[Region.PROGRAM.value]),
            loads.regions.eq(regions),
            stores.regions.eq(regions),
            engine.read_data.eq(activations.read_data),
            writer.read_data.eq(activations.store_data),
            sequencer.finished.stores.eq(writer.done),
            sequencer.finished.runs.eq(engine.done),
            supervisor.ended.eq(sequencer.ended),
        ]
        if config.side_port:
            m.d.comb += activations.window_bytes.eq(engine.read_bytes)
            m.d.comb += writer.read_valid.eq(activations.store_valid)
        if config.residual_add:
            wiring.connect(m, engine.residuals, activations.residuals)
        m.d.sync += supervisor.bus_idle.eq(reader.idle & writer.idle)
        self._deliver_loads(m, reader.beats, activations, engine, fetcher, sequencer)

        program_misaligned = regions[Region.PROGRAM.value].base[:ALIGNMENT_BITS].any()
        m.d.sync += supervisor.fault.eq(sequencer.error)
        for happened, code in (  # A later row wins, as the likelier cause of the others.
            (fetcher.exhausted, ErrorCode.NO_END),
            (loads.misaligned | (program_misaligned & ~supervisor.flush), ErrorCode.MISALIGNED),
            (loads.out_of_range | stores.out_of_range, ErrorCode.OUT_OF_RANGE),
            (writer.failed, ErrorCode.WRITE_FAILED),
            (reader.failed, ErrorCode.READ_FAILED),
        ):
            with m.If(happened):
                m.d.sync += supervisor.fault.eq(code)
        return m

    def _add_counters(
        self,
        m: Module,
        supervisor: Supervisor,
        sequencer: Sequencer,
        engine: Engine,
        reader: BusReader,
    ) -> Counters:
        m.submodules.counters = counters = Counters(self.config.counters)
        bus = self.m_axi
        m.d.comb += [
            counters.counting.eq(supervisor.counting),
            counters.stepping.eq(engine.stepping),
            counters.paced.eq(engine.paced),
            counters.draining.eq(engine.draining),
            counters.no_command.eq(~sequencer.commands.valid & ~sequencer.loading),
            counters.storing.eq(sequencer.held_by_store),
            counters.loading.eq(sequencer.loading),
            counters.loading_activations.eq(reader.filling == Buffer.ACTIVATIONS),
            counters.read_beat.eq(bus.rvalid & bus.rready),
            counters.write_beat.eq(bus.wvalid & bus.wready),
            self.probe_events.eq(counters.events),
        ]
        return counters

    def _add_registers(
        self, m: Module, supervisor: Supervisor, sequencer: Sequencer, counters: Counters
    ) -> Any:
        """Connect the register file. Returns the bases and sizes of the regions."""
        bounds = [
            table[region]
            for region in Region
            for table in (registers.REGION_BASE, registers.REGION_SIZE)
        ]
        m.submodules.registers = file = RegisterFile(registers.REGISTERS, guarded=bounds)
        wiring.connect(m, wiring.flipped(self.s_axi), file.bus)
        m.d.comb += [
            file.busy.eq(supervisor.status.busy),
            file.port(registers.ID).eq(registers.CORE_ID),
            file.port(registers.VERSION).eq(IMAGE_VERSION),
            file.port(registers.CONFIG).eq(self.config.fingerprint),
            file.port(registers.STATUS).eq(supervisor.status),
            file.port(registers.CYCLES).eq(supervisor.cycles),
            supervisor.control.eq(file.port(registers.CONTROL)),
            supervisor.cycle_limit.eq(file.port(registers.CYCLE_LIMIT)),
            self.irq.eq(supervisor.status.done & file.port(registers.INTERRUPT_ENABLE)[0]),
        ]
        for name, register in registers.COUNTERS.items() if self.config.counters else ():
            m.d.comb += file.port(register).eq(counters.counts[name])
        with m.If(~supervisor.flush):
            m.d.sync += file.port(registers.COMMAND_INDEX).eq(sequencer.index)
        return REGIONS(Cat(file.port(register) for register in bounds))

    def _deliver_loads(
        self,
        m: Module,
        beats: Any,
        activations: ActivationMemory,
        engine: Engine,
        fetcher: Fetcher,
        sequencer: Sequencer,
    ) -> None:
        """Steer each beat from the bus to its buffer. Only the activation memory can refuse one."""
        word, place = beats.payload.data, beats.payload.place
        index = place.local_address[exact_log2(self.config.bus_bytes) :]

        def goes_to(buffer: Buffer) -> Any:
            return beats.valid & ~place.commands & (place.buffer == buffer)

        m.d.comb += [
            beats.ready.eq(activations.loads.ready | ~goes_to(Buffer.ACTIVATIONS)),
            activations.loads.valid.eq(goes_to(Buffer.ACTIVATIONS)),
            activations.loads.payload.address.eq(place.local_address),
            activations.loads.payload.data.eq(word),
            activations.loads.payload.mask.eq(place.mask),
            fetcher.words.valid.eq(beats.valid & place.commands),
            fetcher.words.payload.eq(word),
        ]
        is_entry = index[len(engine.channel_fill.word)] if self.config.channel_tables else None
        if self.config.lookup_tables:
            table, enable = engine.table, goes_to(Buffer.TABLES)
            m.d.comb += table.enable.eq(enable if is_entry is None else enable & is_entry)
            m.d.comb += [table.index.eq(index), table.value.eq(word)]
        if is_entry is not None:
            fill = engine.channel_fill
            m.d.comb += fill.enable.eq(goes_to(Buffer.TABLES) & ~is_entry)
            m.d.comb += [fill.word.eq(index), fill.data.eq(word)]
        fills = {Buffer.WEIGHTS: engine.weight_fill, Buffer.RECORDS: engine.record_fill}
        for buffer, fill in fills.items():
            m.d.comb += [fill.enable.eq(goes_to(buffer)), fill.word.eq(index), fill.data.eq(word)]
            if self.config.packed_constants:
                m.d.comb += [fill.packed.eq(place.packed), fill.last.eq(place.ends_copy)]
        m.d.sync += sequencer.finished.loads.eq(beats.valid & beats.ready & place.ends_copy)
