"""The core as a LiteX peripheral."""

from pathlib import Path
from typing import Any

from litex.gen import LiteXModule
from litex.soc.integration.soc import SoCRegion
from litex.soc.interconnect import axi, wishbone
from litex.soc.interconnect.csr_eventmanager import EventManager, EventSourceLevel
from migen import ClockSignal, Instance, Signal

from zeropoint.errors import InputError
from zeropoint.isa.config import RESET_CYCLES, Config
from zeropoint.soc.boards import MEMORIES
from zeropoint.soc.gateware.dram import DramPort
from zeropoint.soc.memory_map import INFO_OFFSET, INFO_VERSION, SocInfo
from zeropoint.synth.designs import Design
from zeropoint.toolchain.cache import cached, digest

NAME = "zeropoint"


class LitexCore(LiteXModule):
    """`registers` is AXI-Lite, `memory` an AXI manager, and `ev.done` follows the core's `irq`."""

    def __init__(self, platform: Any, config: Config) -> None:
        design = Design(config)
        self.registers = axi.AXILiteInterface(data_width=32, address_width=32)
        self.memory = axi.AXIInterface(data_width=config.bus_bits, address_width=32)
        self.ev = EventManager()
        self.ev.done = EventSourceLevel(description="The core has stopped; CONTROL clears it.")
        self.ev.finalize()

        # A SoC's own reset can be as short as one cycle.
        resetting = Signal(RESET_CYCLES, reset=2**RESET_CYCLES - 1)
        self.sync += resetting.eq(resetting >> 1)

        ports = {"i_clk": ClockSignal(), "i_rst": resetting[0], "o_irq": self.ev.done.trigger}
        buses = {"s": self.registers, "m": self.memory}
        for port in design.ports():
            side, is_axi, name = port.name.partition("_axi_")
            if is_axi:
                length = 2 if name.startswith("a") else 1  # of the channel's name: aw, ar, w, b, r
                signal = getattr(getattr(buses[side], name[:length]), name[length:])
                whole = len(signal) == port.width
                ports[f"{'i' if port.is_input else 'o'}_{port.name}"] = (
                    signal if whole else signal[: port.width]
                )
        self.specials += Instance(design.top, **ports)
        platform.add_source(str(_verilog_file(design)), copy=True)


def _verilog_file(design: Design) -> Path:
    name, text = f"{design.top}.v", design.verilog()

    def write(folder: Path) -> None:
        (folder / name).write_text(text)

    return cached("litex-cores", digest(text), write) / name


def _check(soc: Any, memory: str, origin: int) -> None:
    if memory not in MEMORIES:
        raise InputError(f"there is no memory {memory!r}; use {' or '.join(MEMORIES)}")
    if origin % (2 * INFO_OFFSET) or not 0 <= origin < 2**32:
        raise InputError(f"the origin {origin:#x} is no 32-bit multiple of 8 KiB; choose one")
    if soc.bus.io_regions_check and not soc.bus.check_region_is_io(SoCRegion(origin, INFO_OFFSET)):
        raise InputError(f"this SoC's CPU caches {origin:#x}; give an origin in its IO region")
    if soc.bus.data_width > 32 and soc.bus.standard != "wishbone":
        raise InputError(
            f"a {soc.bus.data_width}-bit {soc.bus.standard} bus reads several of the core's "
            "registers at once, which the core refuses; give the SoC a Wishbone or a 32-bit bus"
        )
    if hasattr(soc, NAME):
        raise InputError("this SoC has a zeropoint core already; add only one")
    if "main_ram" not in soc.bus.regions:
        raise InputError(
            "this SoC has no main_ram for the core to use; "
            "call add_sdram first, or give it an integrated_main_ram_size"
        )
    if memory == "dram" and not hasattr(soc, "sdram"):
        raise InputError('this SoC has no LiteDRAM; call add_sdram first, or use memory="bus"')
    if memory == "dram" and hasattr(soc, "l2_cache"):
        raise InputError(
            "this SoC's L2 cache would hide the CPU's writes from a DRAM port of the core's own; "
            'give the SoC l2_size=0, or use memory="bus"'
        )


def add_core(soc: Any, config: Config, memory: str, origin: int) -> LitexCore:
    _check(soc, memory, origin)
    core = LitexCore(soc.platform, config)
    soc.add_module(NAME, core)
    registers = core.registers
    if soc.bus.data_width > 32:  # LiteX narrows Wishbone without touching a register's neighbours
        registers = wishbone.Interface(32, address_width=32, addressing="word")
        core.register_bridge = axi.Wishbone2AXILite(registers, core.registers)
    soc.bus.add_slave(NAME, registers, SoCRegion(origin, INFO_OFFSET, cached=False))
    if soc.irq.enabled:
        soc.irq.add(NAME, use_loc_if_exists=True)

    ram = soc.bus.regions["main_ram"]
    if memory == "dram":
        core.dram = DramPort(core.memory, soc.sdram.crossbar, ram.origin)
    else:
        # LiteX narrows Wishbone in fewer cycles than it narrows AXI.
        wide = wishbone.Interface(config.bus_bits, address_width=32, addressing="word")
        core.bridge = axi.AXI2Wishbone(core.memory, wide)
        getattr(soc, "dma_bus", soc.bus).add_master(NAME, wide)  # some CPUs have a coherent one

    words = list(SocInfo(INFO_VERSION, ram.origin, ram.size, int(soc.sys_clk_freq)))
    core.info = wishbone.SRAM(4 * len(words), read_only=True, init=words, name=f"{NAME}_info")
    region = SoCRegion(origin + INFO_OFFSET, 4 * len(words), mode="r", cached=False)
    soc.bus.add_slave(f"{NAME}_info", core.info.bus, region)
    return core
