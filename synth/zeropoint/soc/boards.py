"""The boards that `zeropoint soc` knows, and one choice of a SoC for them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from zeropoint.errors import InputError, printable, quoted
from zeropoint.files.reading import MIB
from zeropoint.isa.config import KIB, Config
from zeropoint.synth.targets import TARGETS, Resources, Target

CPUS = ("vexriscv", "none")
MEMORIES = ("bus", "dram")
_BANDWIDTHS = {"bus": 1.25, "dram": 3}  # of long reads in the simulated SoC
BAUD = 115_200  # LiteX's own, and the least that the bridge is given
FASTEST_BAUD = 3_000_000
_BAUD_TOLERANCE = 0.02
TOP = "zeropoint_soc"
_XC7_BLOCK_BYTES = 4 * KIB


@dataclass(frozen=True)
class Board:
    name: str
    clock_mhz: int  # by default
    clocks_mhz: range  # that its DRAM can follow
    dram_bytes: int
    devices: Mapping[str, Target]  # from the smallest; the last is the default
    loader: str = ""  # openFPGALoader's name for it; {size} is the device's
    port: str = ""  # its serial port, if it is the only board
    serial_hz: int = 0  # the rate that its FTDI chip divides

    def system(self, config: Config, device: Target) -> "System":
        """Its usual SoC, on any device of its family."""
        return System(self, config, device, CPUS[0], "dram", BAUD, self.clock_mhz)

    def nearest_baud(self, baud: int) -> int:
        """The chip divides by 1, by 1.5, or by any eighths from 2 up."""
        divisors = 1, 1.5, max(round(8 * self.serial_hz / baud) / 8, 2)
        return min((round(self.serial_hz / n) for n in divisors), key=lambda rate: abs(rate - baud))


def _devices(part: str, targets: Mapping[str, Target]) -> dict[str, Target]:
    return {name: replace(own, name=name, part=part.format(name)) for name, own in targets.items()}


_ECP5S = {
    "12F": replace(TARGETS["ecp5-25f"], capacity=Resources(12144, 12144, 28, 32)),
    **{f"{size}F": TARGETS[f"ecp5-{size}f"] for size in (25, 45, 85)},
}
_ARTIXES = {f"a7-{size}": TARGETS[f"xc7a{size}t"] for size in (35, 100)}
_SDRAM = 60, range(25, 67), 32 * MIB  # the ULX3S's runs at twice the clock, up to 133 MHz
SIM = Board("sim", *_SDRAM, {})
ULX3S = Board(
    "ulx3s",
    *_SDRAM,
    _devices("LFE5U-{}", _ECP5S),
    loader="ulx3s",
    port="/dev/ttyUSB0",
    serial_hz=3_000_000,
)
ARTY = Board(
    "arty",
    100,
    range(80, 101),  # its DDR3 runs at four times that, and needs 303 MHz
    256 * MIB,
    _devices("{}", _ARTIXES),
    loader="arty_a7_{size}t",
    port="/dev/ttyUSB1",
    serial_hz=12_000_000,
)
BOARDS = {board.name: board for board in (SIM, ULX3S, ARTY)}


@dataclass(frozen=True)
class System:
    """All that decides a SoC's gateware. No model does."""

    board: Board
    config: Config
    device: Target | None  # None in simulation
    cpu: str
    memory: str  # how the core reaches the main RAM
    baud: int
    clock_mhz: int

    @property
    def clock_hz(self) -> int:
        return self.clock_mhz * 1_000_000

    @property
    def has_cpu(self) -> bool:
        return self.cpu != "none"

    @property
    def has_dram(self) -> bool:
        """The Arty's DDR3 must be calibrated by a CPU."""
        if self.board is SIM:
            return self.memory == "dram"
        return self.has_cpu or self.board is ULX3S

    @property
    def bandwidth(self) -> float | None:
        """The bytes a cycle that programs are planned for. The Arty's DDR3 outruns the bus."""
        return None if self.board is ARTY and self.memory == "dram" else _BANDWIDTHS[self.memory]

    @property
    def memory_bytes(self) -> int:
        """Of the main RAM. On the chip it is a power of two, in up to half of the block RAM."""
        if self.has_dram or self.device is None:
            return self.board.dram_bytes
        return 1 << (self.device.capacity.brams * _XC7_BLOCK_BYTES // 2).bit_length() - 1

    @property
    def label(self) -> str:
        place = f"the {self.board.name} ({self.device.part})" if self.device else "simulation"
        return f"the SoC for {place}, with {printable(self.config.name)}"


def device_size(name: str) -> str:
    """The same for all of a device's names, such as 85F, LFE5U-85F-6BG381C and ecp5-85f."""
    pattern = r"(?:lfe5u|ecp5|(?:arty[-_ ]?|xc7?)?a7?)?[-_ ]?(\d+)(?:[fkt].*)?"
    found = re.fullmatch(pattern, name.strip().lower())
    return found[1] if found else ""


def _device(board: Board, name: str | None) -> Target | None:
    if board is SIM:
        if name is not None:
            raise InputError("a simulated SoC has no device; leave --device out")
        return None
    by_size = {device_size(own): device for own, device in board.devices.items()}
    if name is None:
        return list(by_size.values())[-1]
    if device_size(name) not in by_size:
        raise InputError(
            f"the {board.name} has no device {quoted(name)}; use one of {', '.join(board.devices)}"
        )
    return by_size[device_size(name)]


def check_baud(baud: int) -> None:
    if not BAUD <= baud <= FASTEST_BAUD:
        raise InputError(f"{baud:,} baud is outside {BAUD:,} to {FASTEST_BAUD:,}; use one inside")


def choose_system(
    board: str,
    config: Config,
    device: str | None = None,
    cpu: str = "vexriscv",
    memory: str | None = None,
    baud: int = BAUD,
    clock_mhz: int | None = None,
) -> System:
    """By default the core has a DRAM port of its own on a board, where it can."""
    choices = ("board", board, tuple(BOARDS)), ("cpu", cpu, CPUS)
    for what, given, known in (*choices, ("memory", memory or MEMORIES[0], MEMORIES)):
        if given not in known:
            raise InputError(f"there is no {what} {quoted(given)}; use one of {', '.join(known)}")
    check_baud(baud)
    chosen = BOARDS[board]
    if (
        chosen is not SIM
        and abs((nearest := chosen.nearest_baud(baud)) / baud - 1) > _BAUD_TOLERANCE
    ):
        raise InputError(
            f"the {board}'s serial chip cannot make {baud:,} baud; the nearest is --baud {nearest}"
        )
    if clock_mhz is not None and clock_mhz not in (clocks := chosen.clocks_mhz):
        raise InputError(
            f"the {board}'s DRAM cannot follow a clock of {clock_mhz} MHz; "
            f"give --clock a whole number from {clocks[0]} to {clocks[-1]}"
        )
    lacks_dram = chosen is ARTY and cpu == "none"
    if lacks_dram and memory == "dram":
        raise InputError(
            "the arty's DDR3 must be calibrated by a CPU; "
            "use --memory bus for RAM on the chip, or leave --cpu none out"
        )
    memory = memory or ("bus" if chosen is SIM or lacks_dram else "dram")
    baud = BAUD if chosen is SIM else baud  # it has no serial line
    return System(
        chosen,
        config,
        _device(chosen, device),
        cpu,
        memory,
        baud,
        int(clock_mhz or chosen.clock_mhz),
    )
