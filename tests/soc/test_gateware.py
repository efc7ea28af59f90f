"""The core in a SoC of the user's own, and the parts that join it to a DRAM."""

from contextlib import closing
from itertools import pairwise

import numpy as np
import pytest

from zeropoint import api
from zeropoint.isa.commands import Region
from zeropoint.isa.config import SMALL
from zeropoint.soc.boards import choose_system
from zeropoint.soc.generation import Gateware
from zeropoint.soc.simulator import SimulatedSoc

pytestmark = pytest.mark.ci


def plain_soc(**options):
    from litex.build.generic_platform import GenericPlatform
    from litex.soc.integration.soc_core import SoCCore

    return SoCCore(GenericPlatform("none", [], name="none"), 50e6, with_uart=False, **options)


def test_a_soc_that_cannot_take_the_core_is_refused():
    from litex_boards.targets.radiona_ulx3s import BaseSoC

    with_ram = plain_soc(integrated_main_ram_size=0x1000)
    for soc, options, phrase in (
        (plain_soc(), {}, "no main_ram"),
        (with_ram, {"memory": "dram"}, "no LiteDRAM"),
        (with_ram, {"memory": "flash"}, "use bus or dram"),
        (with_ram, {"origin": 0xA000_0100}, "multiple of 8 KiB"),
        (with_ram, {"origin": 0x2000_0000}, "caches 0x20000000"),
        (plain_soc(bus_standard="axi-lite", bus_data_width=64), {}, "a Wishbone or a 32-bit bus"),
        (BaseSoC(), {"memory": "dram"}, "l2_size=0"),
    ):
        with pytest.raises(api.InputError, match=phrase):
            api.add_to_litex(soc, **options)
    api.add_to_litex(with_ram)
    with pytest.raises(api.InputError, match="already"):
        api.add_to_litex(with_ram)


def test_an_sdram_with_no_cpu_is_started_as_its_data_sheet_asks():
    from litedram.core import LiteDRAMCore
    from litedram.modules import MT48LC16M16
    from litedram.phy import dfi
    from litedram.phy.model import get_sdram_phy_settings
    from migen import Module, run_simulation

    from zeropoint.soc.gateware.dram import SdramStarter

    chip, phy = MT48LC16M16(50e6, "1:1"), Module()
    phy.settings, phy.dfi = get_sdram_phy_settings("SDR", 16, 50e6), dfi.Interface(13, 2, 1, 16)
    sdram = LiteDRAMCore(phy, chip.geom_settings, chip.timing_settings, 50e6)
    starter, (pins,), seen = SdramStarter(sdram), sdram.dfii.ext_dfi.phases, []
    names = {(0, 1, 0): "precharge", (0, 0, 1): "refresh", (0, 0, 0): "mode"}

    def watch():
        for cycle in range(25_000):
            if (yield starter.done):
                return
            assert (yield pins.cke)
            if not (yield pins.cs_n):
                code = (yield pins.ras_n), (yield pins.cas_n), (yield pins.we_n)
                seen.append((cycle, names[code], (yield pins.address)))
            yield
        raise AssertionError("it never ends")

    run_simulation(starter, watch())
    cycles, commands = [step[0] for step in seen], [step[1:] for step in seen]
    assert cycles[0] >= 5000  # 100 us
    assert min(later - earlier for earlier, later in pairwise(cycles)) >= 4  # tRFC is 66 ns
    all_banks, latency_2_burst_1 = 0x400, 0x20
    assert commands[-4:] == [
        ("precharge", all_banks),
        *[("refresh", 0)] * 2,
        ("mode", latency_2_burst_1),
    ]


@pytest.mark.long
@pytest.mark.parametrize("kind", ["ddr3", "axi-lite", "axi", "wide wishbone"])
def test_other_buses_and_a_wider_dram_give_the_same_bits(models, corpus, tmp_path, kind):
    from litedram.modules import MT41K128M16

    from zeropoint.soc.gateware.__main__ import make_portable, write_simulated
    from zeropoint.soc.gateware.systems import make_soc

    options = {
        "ddr3": {"dram": MT41K128M16, "rate": "1:4"},  # the Arty's: four words of `small` a cycle
        "wide wishbone": {"bus_data_width": 64, "bus_interconnect": "crossbar"},
    }.get(kind, {"bus_standard": kind})
    system = choose_system("sim", SMALL, cpu="none", memory="dram" if kind == "ddr3" else "bus")
    soc = make_soc(system, **options)
    (folder := tmp_path / "soc").mkdir()
    write_simulated(soc, folder)
    make_portable(folder)
    with closing(SimulatedSoc(Gateware(system, folder), print)) as link:
        core = api.RemoteCore(link)
        for name, expected in models.items():
            core.load(api.compile_model(api.load_model(f"{name}.tflite"), config=SMALL))
            np.testing.assert_array_equal(core.run(f"{name}.npy").outputs[0], expected)
        spilling = api.compile_model(api.load_model(corpus / "models/resnet8.tflite"), config=SMALL)
        assert spilling.region_sizes[Region.SCRATCH] > 4096  # so it writes long bursts
        core.load(spilling)
        assert core.run(np.load(corpus / "vectors/resnet8.input.npy")[:1]).ok
