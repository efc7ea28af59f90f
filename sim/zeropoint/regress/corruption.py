"""Cases that damage a program. However it then ends, it must end, and keep to its memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from zeropoint.isa import commands
from zeropoint.isa.commands import COMMAND_BYTES, Opcode, Region
from zeropoint.isa.registers import ErrorCode
from zeropoint.program.program import Program
from zeropoint.regress.bus import settle
from zeropoint.regress.case import Random, Rig, expect, fewer, pick, plainer, show_timing
from zeropoint.regress.inferences import Job
from zeropoint.sim.device import Timing
from zeropoint.sim.driver import Driver

_CYCLE_LIMIT = 4000
_COMMAND_BITS = 8 * COMMAND_BYTES
_HEADER_ERRORS = {
    "magic": ErrorCode.BAD_IMAGE,
    "version": ErrorCode.WRONG_VERSION,
    "config": ErrorCode.WRONG_CONFIG,
}


@dataclass(frozen=True)
class Damage:
    """Bits of the image to flip, and a length to cut it to.

    `error` is set where only that one, or a time-out before it, can be right. Other damage may
    leave a valid program that computes something else, as the core checks no checksum.
    """

    flips: tuple[int, ...] = ()
    length: int | None = None
    error: ErrorCode | None = None

    def applied(self, image: bytes) -> bytes:
        damaged = bytearray(image)
        for bit in self.flips:
            damaged[bit // 8] ^= 1 << bit % 8
        return bytes(damaged[: self.length])


@dataclass(frozen=True)
class CorruptCase:
    """After all the damaged programs, the whole one must be right."""

    job: Job
    damages: tuple[Damage, ...]
    timing: Timing

    def run(self, rig: Rig) -> None:
        program = self.job.program
        with rig.core(program.config, self.timing) as device:
            for damage in self.damages:
                image = damage.applied(program.image)
                sizes = {**program.region_sizes, Region.PROGRAM: len(image)}
                driver = Driver(device, image, sizes, self.job.base)
                error, _ = settle(driver, driver.run(_CYCLE_LIMIT), rig.bins)
                if damage.error:
                    allowed = (damage.error, ErrorCode.TIMEOUT)
                    expect(error in allowed, f"{damage} ended in {error.name}")
                if damage.length is not None:
                    expect(error != ErrorCode.NONE, "a program without its END ended well")
                rig.bins[f"corrupt programs/{_KINDS.get(error, 'an error')}"] += 1
            self.job.run(device, self.timing, rig)
            rig.bins["an inference after/a corrupt program"] += 1

    def smaller(self) -> Iterator["CorruptCase"]:
        if self.damages:
            yield replace(self, damages=())
        for damages in fewer(self.damages):
            yield replace(self, damages=damages)
        for timing in plainer(self.timing):
            yield replace(self, timing=timing)
        if not self.damages:
            for job in self.job.smaller():
                yield replace(self, job=job)
        elif len(self.damages) == 1:
            for flips in fewer(self.damages[0].flips):
                yield replace(self, damages=(replace(self.damages[0], flips=flips),))

    def describe(self) -> list[str]:
        flips = sum(len(damage.flips) for damage in self.damages)
        summary = f"corrupt programs {len(self.damages)}, flipped bits {flips}"
        details = [*self.job.describe(), *map(str, self.damages)]
        return [f"{summary}, {show_timing(self.timing)}", *details]


_KINDS = {ErrorCode.NONE: "still a program", ErrorCode.TIMEOUT: "a time-out"}


def random_damage(random: Random, program: Program) -> Damage:
    opcodes = program.image[::COMMAND_BYTES]
    end = opcodes.index(Opcode.END.value, 1)
    index = int(random.integers(1, end + 1))
    start = index * _COMMAND_BITS

    def some_bits(first: int, width: int, chance: float) -> tuple[int, ...]:
        """At least one."""
        chosen = random.random(width) < chance
        chosen[random.integers(width)] = True
        return tuple((first + chosen.nonzero()[0]).tolist())

    match pick(random, ("header", "reserved", "cut", "noise", "body", *["field"] * 5)):
        case "header":
            name = pick(random, list(_HEADER_ERRORS))
            offset, width, _ = commands.HEADER.fields[name]
            return Damage(some_bits(offset, width, 0), error=_HEADER_ERRORS[name])
        case "reserved":
            offset, width, _ = commands.COMMAND.fields["reserved"]
            return Damage(some_bits(start + offset, width, 0), error=ErrorCode.BAD_COMMAND)
        case "cut":
            return Damage(length=int(random.integers((end + 1) * COMMAND_BYTES)))
        case "noise":
            return Damage(some_bits(_COMMAND_BITS, end * _COMMAND_BITS, 4 / end / _COMMAND_BITS))
        case "body":
            offset, width, _ = commands.COMMAND.fields["body"]
            return Damage(some_bits(start + offset, width, 0.5))
    layout = commands.RUN if opcodes[index] == Opcode.RUN.value else commands.COPY
    offset, width, _ = pick(random, list(layout.fields.values()))
    offset += start + commands.COMMAND.fields["body"].offset
    return Damage(some_bits(offset, width, pick(random, (0, 0.5))))
