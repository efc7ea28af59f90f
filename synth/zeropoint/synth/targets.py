"""The FPGAs that `zeropoint synth` knows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from zeropoint.synth.dsp_registers import pack_ecp5_registers


class Resources(NamedTuple):
    luts: int
    ffs: int
    dsps: int
    brams: int


@dataclass(frozen=True)
class Family:
    """`cells` gives for each resource how much of it a cell of Yosys takes, by a name's pattern."""

    name: str
    synthesis: tuple[str, ...]  # Yosys commands; {top} is the top module
    labels: tuple[str, str, str, str]
    cells: Mapping[str, Mapping[str, float]]
    placed: Mapping[str, str]  # nextpnr's names for the resources that it packs anew
    pack_dsps: Callable[[dict[str, Any]], None] | None = None  # where Yosys leaves that undone


@dataclass(frozen=True)
class Target:
    name: str
    part: str
    family: Family
    capacity: Resources
    nextpnr: tuple[str, ...] = ()  # its arguments; without them there is no place and route
    goal_mhz: int = 100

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
)


def _ecp5(size: int, capacity: Resources) -> Target:
    nextpnr = (f"--{size}k", "--package", "CABGA381", "--speed", "8")
    return Target(f"ecp5-{size}f", f"ECP5-{size}F, speed 8", ECP5, capacity, nextpnr)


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
        _ecp5(85, Resources(83640, 83640, 156, 208)),
        Target("xc7", "Artix-7 200T", XC7, Resources(134600, 269200, 740, 365)),
    )
}
