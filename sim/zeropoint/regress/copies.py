"""Cases of loads and stores alone, aimed at the boundaries of words, bursts and regions."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from zeropoint.hw.bus.axi import MAX_BURST_BEATS
from zeropoint.isa import registers
from zeropoint.isa.commands import NO_WAITS, Buffer, End, Load, Region, Store, Waits, buffer_bytes
from zeropoint.isa.config import Config
from zeropoint.isa.encoding import encode_command, encode_header
from zeropoint.isa.registers import ErrorCode
from zeropoint.program.memory_map import GAP
from zeropoint.regress.bus import PAGE, random_base, settle
from zeropoint.regress.case import (
    Random,
    Rig,
    expect,
    fewer,
    pick,
    plainer,
    random_timing,
    show_timing,
)
from zeropoint.regress.sampling import sample_commands
from zeropoint.sim.device import Timing
from zeropoint.sim.driver import Driver

_MOST_MOVES = 24
_CYCLE_LIMIT = 2_000_000


@dataclass(frozen=True)
class Side:
    """Where the rows of a copy lie in external memory."""

    region: Region
    offset: int
    row_stride: int
    plane_stride: int


@dataclass(frozen=True)
class Move:
    """A load of `planes` times `rows` rows of `length` bytes, and the store of them."""

    length: int
    rows: int
    planes: int
    local_address: int
    source: Side
    target: Side

    def command(self, kind: type[Load | Store], waits: Waits) -> bytes:
        copy = kind(
            **vars(self.source if kind is Load else self.target),
            last_byte=self.length - 1,
            last_row=self.rows - 1,
            last_plane=self.planes - 1,
            local_address=self.local_address,
            local_row_stride=self.length,
        )
        return encode_command(copy, waits)

    def starts(self, side: Side) -> list[int]:
        return [
            side.offset + plane * side.plane_stride + row * side.row_stride
            for plane, row in np.ndindex(self.planes, self.rows)
        ]


@dataclass(frozen=True)
class CopyCase:
    """All loads run side by side, and then all stores. `skew` moves the regions off their words."""

    config: Config
    moves: tuple[Move, ...]
    size: int  # of each region but the program's
    base: int = 0
    skew: int = 0
    timing: Timing = field(default_factory=Timing)

    @property
    def image(self) -> bytes:
        image = encode_header(self.config)
        image += b"".join(move.command(Load, NO_WAITS) for move in self.moves)
        image += b"".join(move.command(Store, replace(NO_WAITS, loads=0)) for move in self.moves)
        return image + b"".join(_last_word_loads(self.config)) + encode_command(End())

    @property
    def sizes(self) -> dict[Region, int]:
        return dict.fromkeys(Region, self.size) | {Region.PROGRAM: len(self.image)}

    def run(self, rig: Rig) -> None:
        with rig.core(self.config, self.timing) as device:
            driver = Driver(device, self.image, self.sizes, self.base)
            for region in (Region.INPUT, Region.OUTPUT, Region.SCRATCH):
                driver.bases[region] += self.skew
                driver.write(registers.REGION_BASE[region], driver.bases[region])
            before = np.frombuffer(device.read_memory(self.base, len(driver.mapped)), np.uint8)
            error, _ = settle(driver, driver.run(_CYCLE_LIMIT), rig.bins)
            expect(error == ErrorCode.NONE, f"the copies ended in {error.name}")
            after = np.frombuffer(device.read_memory(self.base, len(driver.mapped)), np.uint8)
            reached = driver.read(registers.COMMAND_INDEX)

        expected = before.copy()
        for move in self.moves:
            sources, targets = (
                np.add(move.starts(side), driver.bases[side.region] - self.base)
                for side in (move.source, move.target)
            )
            for source, target in zip(sources, targets, strict=True):
                expected[target : target + move.length] = before[source : source + move.length]
        rig.compared += len(after)
        at = int(np.argmax(after != expected))
        values = f"expected {expected[at]}, got {after[at]}"
        expect(after[at] == expected[at], f"the byte at {self.base + at:#x} is wrong ({values})")
        sample_commands(self.image, reached, self.config, rig.bins)

    def smaller(self) -> Iterator["CopyCase"]:
        for moves in fewer(self.moves):
            yield replace(self, moves=moves)
        for index, move in enumerate(self.moves):
            for name in ("planes", "rows", "length"):
                if (size := getattr(move, name)) > 1:
                    half = replace(move, **{name: (size + 1) // 2})
                    yield replace(self, moves=(*self.moves[:index], half, *self.moves[index + 1 :]))
        for timing in plainer(self.timing):
            yield replace(self, timing=timing)

    def describe(self) -> list[str]:
        moved = sum(move.length * move.rows * move.planes for move in self.moves)
        summary = f"copies {len(self.moves)}, bytes {moved:,}, {show_timing(self.timing)}"
        return [summary, f"memory at {self.base:#x}, skew {self.skew}", *map(str, self.moves)]


def _last_word_loads(config: Config) -> Iterator[bytes]:
    """The range check must let a load reach the very end of each buffer."""
    for buffer in Buffer:
        address = buffer_bytes(config, buffer) - config.bus_bytes
        load = Load(buffer=buffer, local_address=address, last_byte=config.bus_bytes - 1)
        yield encode_command(load)


def random_copies(random: Random, config: Config) -> CopyCase:
    size = int(random.integers(2 * PAGE, 5 * PAGE))
    word, burst = config.bus_bytes, config.bus_bytes * MAX_BURST_BEATS

    def side(regions: tuple[Region, ...], length: int, rows: int, planes: int) -> Side:
        gap = pick(random, (0, 0, 1, int(random.integers(40))))
        row = (length + gap) * pick(random, (1, 1, -1))
        plane = (abs(row) * rows + int(random.integers(40))) * pick(random, (1, 1, -1))
        reaches = (row * (rows - 1), plane * (planes - 1))
        first = -sum(min(reach, 0) for reach in reaches)
        last = size - length - sum(max(reach, 0) for reach in reaches)
        anywhere = int(random.integers(first, last + 1))
        return Side(pick(random, regions), pick(random, (first, last, *[anywhere] * 4)), row, plane)

    moves = []
    address = int(random.integers(config.activation_bytes - PAGE + 1))
    for _ in range(_MOST_MOVES):
        length = pick(random, (2, word, 2 * word, burst, 2 * burst, 3 * burst, 9 * burst))
        length += pick(random, (-1, 0, 1))
        rows, planes = random.integers(1, 4, 2).tolist() if length < 4 * burst else (1, 1)
        if address + length * rows * planes <= config.activation_bytes:
            shape = length, rows, planes
            source = side((Region.INPUT, Region.OUTPUT, Region.SCRATCH), *shape)
            target = side((Region.OUTPUT, Region.SCRATCH), *shape)
            moves.append(Move(*shape, address, source, target))
            address += length * rows * planes
    case = CopyCase(config, tuple(moves), size)
    base = random_base(random, case.sizes)
    skew = pick(random, (0, int(random.integers(GAP))))
    return replace(case, base=base, skew=skew, timing=random_timing(random))
