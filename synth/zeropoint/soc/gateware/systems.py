"""The SoC for each board."""

from typing import Any
from unittest.mock import patch

from litedram.modules import MT48LC16M16
from litedram.phy.model import SDRAMPHYModel
from litex.build.generic_platform import GenericPlatform, Pins, Subsignal
from litex.soc.cores.uart import RS232PHYModel, Stream2Wishbone
from litex.soc.integration.soc_core import SoCCore
from migen import ClockDomain, Module

from zeropoint.isa.config import KIB
from zeropoint.soc.boards import ARTY, SIM, ULX3S, System
from zeropoint.soc.gateware.core import add_core
from zeropoint.soc.gateware.dram import SdramStarter
from zeropoint.soc.gateware.phy import HalfRatePhy, half_rate_settings
from zeropoint.soc.memory_map import CORE_ORIGIN

_SRAM_BYTES = 8 * KIB  # for the stack
_ROM_BYTES = 64 * KIB  # LiteX cuts it down to the BIOS
_L2_BYTES = 8 * KIB
# Vivado writes a bitstream whatever its slack. LiteX formats this text, so its braces are doubled.
_REQUIRE_TIMING = """
foreach check {{-setup -hold}} {{
    set slack [get_property SLACK [get_timing_paths $check]]
    if {{$slack < 0}} {{
        error "timing is missed ($check, $slack ns), so there is no bitstream; use a smaller config"
    }}
}}"""


def _byte_streams(name: str) -> tuple[Any, ...]:
    widths = {"valid": 1, "ready": 1, "data": 8}
    pins = [(f"{way}_{pin}", bits) for way in ("source", "sink") for pin, bits in widths.items()]
    return name, 0, *(Subsignal(pin, Pins(bits)) for pin, bits in pins)


class _Clock(Module):
    def __init__(self, platform: Any) -> None:
        self.clock_domains.cd_sys = ClockDomain()
        self.comb += [
            self.cd_sys.clk.eq(platform.request("clk")),
            self.cd_sys.rst.eq(platform.request("rst")),
        ]


def _cpu_options(system: System) -> dict[str, Any]:
    if not system.has_cpu:
        return {"cpu_type": None, "integrated_sram_size": 0, "with_timer": False}
    return {"cpu_type": "vexriscv", "integrated_sram_size": _SRAM_BYTES, "timer_uptime": True}


def _simulated(system: System, dram: Any = MT48LC16M16, rate: str = "1:2", **bus: Any) -> Any:
    """Serial lines are streams of bytes. The bridge loads the firmware while `hold_cpu` is high."""
    pins = [(name, 0, Pins(1)) for name in ("clk", "rst", "hold_cpu", "started")]
    pins += [_byte_streams("serial"), _byte_streams("bridge")]
    platform = GenericPlatform("SIM", pins, name="sim")
    hertz = system.clock_hz
    soc = SoCCore(
        platform,
        hertz,
        cpu_reset_address=SoCCore.mem_map["main_ram"],
        integrated_main_ram_size=0 if system.has_dram else system.memory_bytes,
        bus_timeout=10_000,  # LiteX's million would take seconds
        with_ctrl=False,
        with_uart=False,
        **_cpu_options(system),
        **bus,
    )
    soc.crg = _Clock(platform)
    soc.add_uart(uart_name="sim")
    soc.bridge_phy = RS232PHYModel(platform.request("bridge"))
    soc.bridge = Stream2Wishbone(soc.bridge_phy, hertz)
    soc.bus.add_master("bridge", soc.bridge.wishbone)
    hold_cpu = platform.request("hold_cpu")
    if system.has_cpu:
        soc.comb += soc.cpu.reset.eq(hold_cpu)
    started = 1
    if system.has_dram:
        chip = dram(hertz, rate)
        settings = half_rate_settings() if chip.memtype == "SDR" else None
        soc.sdrphy = SDRAMPHYModel(chip, settings, data_width=16, clk_freq=hertz)
        soc.add_sdram(phy=soc.sdrphy, module=chip, l2_cache_size=0)
        if chip.memtype == "SDR":
            soc.sdram_starter = SdramStarter(soc.sdram)
            started = soc.sdram_starter.done
    soc.comb += platform.request("started").eq(started)
    return soc


def _board_options(system: System) -> dict[str, Any]:
    return _cpu_options(system) | {
        "sys_clk_freq": system.clock_hz,
        "integrated_rom_size": _ROM_BYTES,
        "integrated_main_ram_size": 0 if system.has_dram else system.memory_bytes,
        "l2_size": _L2_BYTES if system.memory == "bus" else 0,
        "with_uart": system.has_cpu,
        "with_uartbone": not system.has_cpu,
        "uart_name": "serial" if system.has_cpu else "stub",
        "uart_baudrate": system.baud,
    }


def _ulx3s(system: System) -> Any:
    from litex_boards.targets import radiona_ulx3s as target

    assert system.device
    with patch.object(target, "HalfRateGENSDRPHY", HalfRatePhy):  # it has no option for the PHY
        soc = target.BaseSoC(device=system.device.part, sdram_rate="1:2", **_board_options(system))
    # So a reboot resets only the CPU. Its way to the PLL would be a false path between the clocks,
    # behind which nextpnr's report hides the true ones.
    soc.crg.rst = None
    if not system.has_cpu:
        soc.sdram_starter = SdramStarter(soc.sdram)
    return soc


def _arty(system: System) -> Any:
    from litex_boards.targets.digilent_arty import BaseSoC

    assert system.device
    soc = BaseSoC(variant=system.device.part, **_board_options(system))
    soc.platform.toolchain.bitstream_commands.append(_REQUIRE_TIMING)
    return soc


_SOCS = {SIM.name: _simulated, ULX3S.name: _ulx3s, ARTY.name: _arty}


def make_soc(system: System, **options: Any) -> Any:
    soc = _SOCS[system.board.name](system, **options)
    add_core(soc, system.config, system.memory, CORE_ORIGIN)
    return soc
