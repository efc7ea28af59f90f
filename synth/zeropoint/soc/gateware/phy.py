"""A PHY for an SDRAM at twice the SoC's clock.

LiteDRAM's own has logic between the two clocks, which misses timing in a full FPGA, and a CAS
latency that the chip allows only up to 100 MHz. Here each crossing goes from register to register.
"""

from typing import Any

from litedram.common import PhySettings
from litedram.phy import GENSDRPHY, dfi
from litex.gen import LiteXModule
from migen import Cat, ClockDomainsRenamer, Mux, Signal

_CAS_LATENCY = 3
_READ_LATENCY = 5  # in the SoC's cycles, with all the registers
_DATA_BITS = 16
_SENT = ("cs_n", "ras_n", "cas_n", "we_n", "cke", "address", "bank", "wrdata", "wrdata_mask")


def half_rate_settings() -> Any:
    return PhySettings(
        phytype="HalfRateGENSDRPHY",
        memtype="SDR",
        databits=_DATA_BITS,
        dfi_databits=_DATA_BITS,
        nphases=2,
        rdphase=0,
        wrphase=0,
        cl=_CAS_LATENCY,
        read_latency=_READ_LATENCY,
        write_latency=0,
    )


class HalfRatePhy(LiteXModule):
    def __init__(self, pads: Any, hertz: int) -> None:
        self.settings = half_rate_settings()
        self.dfi = dfi.Interface(len(pads.a), len(pads.ba), 1, _DATA_BITS, 2)
        self.full_rate = ClockDomainsRenamer("sys2x")(GENSDRPHY(pads, 2 * hertz, _CAS_LATENCY))
        phases, fast = self.dfi.phases, self.full_rate.dfi.p0

        toggle, toggle_before, in_second_half = Signal(), Signal(), Signal()
        self.sync += toggle.eq(~toggle)
        self.sync.sys2x += [toggle_before.eq(toggle), in_second_half.eq(toggle != toggle_before)]
        for name in _SENT:
            first, second = (Signal.like(getattr(fast, name)) for _ in phases)
            self.sync += [first.eq(getattr(phases[0], name)), second.eq(getattr(phases[1], name))]
            self.sync.sys2x += getattr(fast, name).eq(Mux(in_second_half, second, first))

        # The pins' enable is no I/O register, and could be late for a write. So they are driven
        # at all times but around a read.
        reads = Signal(_READ_LATENCY)
        self.sync += reads.eq(Cat(phases[0].rddata_en, reads))
        self.sync.sys2x += fast.wrdata_en.eq(reads[:-1] == 0)
        earlier_word = Signal(_DATA_BITS)
        self.sync.sys2x += earlier_word.eq(fast.rddata)
        self.sync += [phases[0].rddata.eq(earlier_word), phases[1].rddata.eq(fast.rddata)]
        self.comb += [phase.rddata_valid.eq(reads[-1]) for phase in phases]
