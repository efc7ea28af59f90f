"""The AXI4-Lite subordinate that holds the registers."""

from collections.abc import Sequence

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from zeropoint.hw.bus import axi
from zeropoint.hw.parts import wire
from zeropoint.isa.registers import ADDRESS_BITS, Register


class RegisterFile(wiring.Component):
    """A register file, with a 32-bit port for each register under its name in lower case.

    A "r" register is an input. A "w" register shows what was written for one cycle, and 0
    otherwise. A "rw" register holds its value. A write to one of `guarded` while `busy`, and
    any access that no register allows, changes nothing and is answered with SLVERR.
    """

    def __init__(self, registers: Sequence[Register], guarded: Sequence[Register]) -> None:
        self._registers = registers
        self._guarded = guarded
        ports = {
            register.name.lower(): In(32)
            if register.access == "r"
            else Out(32, init=register.reset)
            for register in registers
        }
        super().__init__({"bus": In(axi.lite_signature(ADDRESS_BITS)), "busy": In(1)} | ports)

    def port(self, register: Register) -> Signal:
        return getattr(self, register.name.lower())

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._write(m)
        self._read(m)
        return m

    def _write(self, m: Module) -> None:
        bus = self.bus
        # Address and data are decoded while they wait, and taken together in the next cycle.
        offered = wire(m, "offered", bus.awvalid & bus.wvalid & ~bus.bvalid & ~bus.awready)
        m.d.sync += bus.awready.eq(offered)
        m.d.comb += bus.wready.eq(bus.awready)
        with m.If(bus.bready):
            m.d.sync += bus.bvalid.eq(0)
        with m.If(bus.awready):
            m.d.sync += [bus.bvalid.eq(1), bus.bresp.eq(axi.RESPONSE_SLVERR)]

        for register in self._registers:
            if "w" not in register.access:
                continue
            port = self.port(register)
            selected = Signal(name=f"write_{register.name.lower()}")
            allowed = ~self.busy if register in self._guarded else 1
            m.d.sync += selected.eq(
                Mux(offered, allowed & (bus.awaddr[2:] == register.offset >> 2), 0)
            )
            if register.access == "w":
                m.d.sync += port.eq(0)
            with m.If(selected):
                m.d.sync += bus.bresp.eq(axi.RESPONSE_OKAY)
                for byte, strobe in enumerate(bus.wstrb):
                    with m.If(strobe):
                        m.d.sync += port.word_select(byte, 8).eq(bus.wdata.word_select(byte, 8))

    def _read(self, m: Module) -> None:
        bus = self.bus
        m.d.sync += bus.arready.eq(bus.arvalid & ~bus.rvalid & ~bus.arready)
        value = known = 0
        for register in self._registers:
            if "r" in register.access:
                selected = Signal(name=f"read_{register.name.lower()}")
                with m.If(bus.arvalid):
                    m.d.sync += selected.eq(bus.araddr[2:] == register.offset >> 2)
                value |= Mux(selected, self.port(register), 0)
                known |= selected
        with m.If(bus.rready):
            m.d.sync += bus.rvalid.eq(0)
        with m.If(bus.arready):
            m.d.sync += [
                bus.rvalid.eq(1),
                bus.rdata.eq(value),
                bus.rresp.eq(Mux(known, axi.RESPONSE_OKAY, axi.RESPONSE_SLVERR)),
            ]
