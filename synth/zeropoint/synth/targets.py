"""The FPGAs that `zeropoint synth` knows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from zeropoint.synth.dsp_registers import pack_ecp5_registers
from zeropoint.synth.ram_cells import RamCell, block_shapes


class Resources(NamedTuple):
    luts: int
    ffs: int
    dsps: int
    brams: int

    def plus(self, other: "Resources") -> "Resources":
        return Resources(*map(sum, zip(self, other, strict=True)))


class Site(NamedTuple):
    """A place for one DSP or block RAM, by Yosys's name of the cell and nextpnr's of the place."""

    cell: str
    x: int
    y: int
    name: str


@dataclass(frozen=True, eq=False)
class Family:
    """`cells` gives for each resource how much of it a cell of Yosys takes, by a name's pattern."""

    name: str
    synthesis: tuple[str, ...]  # Yosys commands; {top} is the top module
    labels: tuple[str, str, str, str]
    cells: Mapping[str, Mapping[str, float]]
    placed: Mapping[str, str]  # nextpnr's names for the resources that it packs anew
    pack_dsps: Callable[[dict[str, Any]], None] | None = None  # where Yosys leaves that undone
    rams: tuple[RamCell, ...] = ()  # in Yosys's order; only with them can a core's area be told
    selected_bit_luts: float = 0  # for each of `RamUse.selected_bits`


@dataclass(frozen=True)
class Target:
    name: str
    part: str
    family: Family
    capacity: Resources
    nextpnr: tuple[str, ...] = ()  # its arguments; without them there is no place and route
    goal_mhz: int = 100
    sites: tuple[Site, ...] = ()  # of a part so large that it needs a floorplan once it is full

    def shortages(self, used: Resources) -> list[str]:
        return [
            f"{needed:,} {label} where it has {present:,} ({needed - present:,} too many)"
            for label, needed, present in zip(self.family.labels, used, self.capacity, strict=True)
            if needed > present
        ]


_SYNTH_ECP5 = "synth_ecp5 -top {top} -nowidelut"
ECP5 = Family(
    "ecp5",
    (
        f"{_SYNTH_ECP5} -run :map_luts",
        "splitnets; opt_clean",  # Yosys 0.71's ABC9 can fail an assertion on wide aliases
        f"{_SYNTH_ECP5} -run map_luts:",
    ),
    ("LUT4s", "flip-flops", "DSPs", "block RAMs"),
    {
        "luts": {"LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6},
        "ffs": {"TRELLIS_FF": 1},
        "dsps": {"MULT18X18D": 1},
        "brams": {"DP16KD|PDPW16KD": 1},
    },
    {"luts": "TRELLIS_COMB", "ffs": "TRELLIS_FF", "dsps": "MULT18X18D", "brams": "DP16KD"},
    pack_ecp5_registers,
    (RamCell(16, 4, 4, luts=6), *block_shapes(16384, 36, 128, 1)),
    selected_bit_luts=1.1,
)
ICE40 = Family(
    "ice40",
    ("synth_ice40 -top {top} -dsp -device u",),
    ("logic cells", "flip-flops", "DSPs", "block RAMs"),
    {
        "luts": {"SB_LUT4": 1},
        "ffs": {"SB_DFF.*": 1},
        "dsps": {"SB_MAC16": 1},
        "brams": {"SB_RAM40_4K.*": 1},
    },
    {"luts": "ICESTORM_LC", "dsps": "ICESTORM_DSP", "brams": "ICESTORM_RAM"},
)
XC7 = Family(
    "xc7",
    ("synth_xilinx -family xc7 -top {top} -flatten",),
    ("LUT6s", "flip-flops", "DSPs", "36-kbit block RAMs"),
    {
        "luts": {
            r"LUT\d|INV|SRL.*|RAM(32|64)X1S": 1,
            "RAM(32|64)X1D|RAM128X1S": 2,
            "RAM(32|64)M|RAM128X1D|RAM256X1S": 4,
        },
        "ffs": {"FD.*": 1},
        "dsps": {"DSP48E1": 1},
        "brams": {"RAMB36E1": 1, "RAMB18E1": 0.5},
    },
    {},
    rams=(
        RamCell(128, 1, 8, luts=4, scaled=8),
        RamCell(32, 6, 8, luts=4, scaled=7),
        RamCell(64, 3, 8, luts=4, scaled=7),
        *block_shapes(16384, 36, 129, 0.5),
        *block_shapes(32768, 72, 257, 1),
        RamCell(65536, 1, 513, 2),
    ),
    selected_bit_luts=0.5,
)


_GROUPS_OF_85F = (
    *range(4, 59, 9),
    *range(69, 115, 9),
)  # the first columns of four blocks
_SITES_OF_85F = (
    *(
        Site("MULT18X18D", x + n, y, f"MULT18_{n}")
        for y, x, n in product((10, 34, 58), _GROUPS_OF_85F, (0, 1, 4, 5))
    ),
    *(
        Site("DP16KD", x + 2 * n, y, f"EBR{n}")
        for y, x, n in product((22, 46, 70, 82), _GROUPS_OF_85F, range(4))
    ),
)


def _ecp5(size: int, capacity: Resources, sites: tuple[Site, ...] = ()) -> Target:
    nextpnr = (f"--{size}k", "--package", "CABGA381", "--speed", "8")
    return Target(f"ecp5-{size}f", f"ECP5-{size}F, speed 8", ECP5, capacity, nextpnr, sites=sites)


TARGETS = {
    target.name: target
    for target in (
        Target(
            "ice40-up5k",
            "iCE40 UP5K",
            ICE40,
            Resources(5280, 5280, 8, 30),
            ("--up5k", "--package", "sg48"),
            goal_mhz=24,
        ),
        _ecp5(25, Resources(24288, 24288, 28, 56)),
        _ecp5(45, Resources(43848, 43848, 72, 108)),
        _ecp5(85, Resources(83640, 83640, 156, 208), _SITES_OF_85F),
        Target("xc7a35t", "Artix-7 35T", XC7, Resources(20800, 41600, 90, 50)),
        Target("xc7a100t", "Artix-7 100T", XC7, Resources(63400, 126800, 240, 135)),
        Target("xc7a200t", "Artix-7 200T", XC7, Resources(134600, 269200, 740, 365)),
    )
}
SHORT_NAMES = {"xc7": "xc7a200t"}
