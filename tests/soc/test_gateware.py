"""The core in a SoC of the user's own, and the parts that join it to a DRAM."""

from contextlib import closing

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
        spilling = api.compile_model(api.load_model(corpus / "models/vww.tflite"), config=SMALL)
        assert spilling.region_sizes[Region.SCRATCH] > 4096  # so it writes long bursts
        core.load(spilling)
        assert core.run(np.load(corpus / "vectors/vww.input.npy")[:1]).ok
