"""Cases of random accesses to the registers, against a model of the register map."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from zeropoint.hw.bus.axi import RESPONSE_OKAY, RESPONSE_SLVERR
from zeropoint.isa import registers
from zeropoint.isa.commands import IMAGE_VERSION, End, Region
from zeropoint.isa.config import Config
from zeropoint.isa.encoding import encode_command, encode_header
from zeropoint.isa.registers import STATUS_FIELDS, Register
from zeropoint.regress.case import Random, Rig, expect, fewer, pick
from zeropoint.sim.device import LATENCIES, Device, Timing
from zeropoint.sim.driver import START, Driver

_BY_OFFSET = {register.offset: register for register in registers.REGISTERS}
_GUARDED = {*registers.REGION_BASE.values(), *registers.REGION_SIZE.values()}
_ACCESSES = 200


@dataclass(frozen=True)
class Access:
    kind: str  # "read", "write" or "byte write"
    offset: int
    value: int


@dataclass(frozen=True)
class RegisterCase:
    """If `busy`, the core waits all the while for a memory that does not answer."""

    config: Config
    accesses: tuple[Access, ...]
    busy: bool
    stalls: float

    def run(self, rig: Rig) -> None:
        known = {r: r.reset for r in registers.REGISTERS if r.access == "rw" or not self.busy}
        known[registers.ID], known[registers.VERSION] = registers.CORE_ID, IMAGE_VERSION
        known[registers.CONFIG] = self.config.fingerprint
        with rig.core(self.config, Timing(LATENCIES[1], self.stalls)) as device:
            if self.busy:
                known |= _occupy(device)
            for access in self.accesses:
                rig.bins[f"registers/{self._check(device, access, known)}"] += 1
                rig.compared += 1
            status = STATUS_FIELDS.unpack(device.read_register(registers.STATUS.offset).value)
            expect(status["busy"] == self.busy, f"STATUS.busy has become {status['busy']}")

    def _check(self, device: Device, access: Access, known: dict[Register, int]) -> str:
        """Returns what the core did."""
        register = _BY_OFFSET.get(access.offset & ~3)
        allowed = register and ("r" if access.kind == "read" else "w") in register.access
        guarded = self.busy and access.kind != "read" and register in _GUARDED
        is_byte = access.kind == "byte write"
        shift, mask = (access.offset % 4 * 8, 0xFF) if is_byte else (0, 2**32 - 1)
        if access.kind == "read":
            reply = device.read_register(access.offset)
        elif access.kind == "write":
            reply = device.write_register(access.offset, access.value)
        else:
            reply = device.write_register_byte(access.offset, access.value)
        response = RESPONSE_OKAY if allowed and not guarded else RESPONSE_SLVERR
        expect(reply.response == response, f"{access} was answered with {reply.response}")
        if reply.response == RESPONSE_SLVERR:
            return "refused while busy" if guarded else f"refused {access.kind}"
        if register in known and access.kind == "read":
            got, wanted = reply.value, known[register]
            expect(got == wanted, f"{register.name} reads {got:#x}, not {wanted:#x}")
        elif register in known:
            known[register] = known[register] & ~(mask << shift) | access.value << shift
        return access.kind

    def smaller(self) -> Iterator["RegisterCase"]:
        for accesses in fewer(self.accesses):
            yield replace(self, accesses=accesses)
        if self.stalls:
            yield replace(self, stalls=0.0)

    def describe(self) -> list[str]:
        state = "busy" if self.busy else "idle"
        summary = f"register accesses {len(self.accesses)}, {state}, stalls {self.stalls:g}"
        return [summary, *map(str, self.accesses)]


def _occupy(device: Device) -> dict[Register, int]:
    """Start a program. Returns the registers that this has set."""
    image = encode_header(device.config) + encode_command(End())
    driver = Driver(device, image, {Region.PROGRAM: len(image)})
    driver.write(registers.CONTROL, START)
    device.await_interrupt(100)  # by then the first read is under way
    return {
        registers.REGION_BASE[Region.PROGRAM]: driver.bases[Region.PROGRAM],
        registers.REGION_SIZE[Region.PROGRAM]: len(image),
    }


def random_accesses(random: Random, config: Config) -> RegisterCase:
    busy, accesses = bool(random.random() < 0.4), []
    for _ in range(_ACCESSES):
        kind = pick(random, ("read", "read", "write", "byte write"))
        offset = pick(random, [*_BY_OFFSET])
        if random.random() < 0.2:  # an address that a decoder short of one bit would mistake
            offset ^= 1 << int(random.integers(2, registers.ADDRESS_BITS))
        value = int(random.integers(2**32))
        if kind == "byte write":
            offset, value = offset + int(random.integers(4)), value & 0xFF
        if offset == registers.CONTROL.offset and not busy:
            value &= ~START
        accesses.append(Access(kind, offset, value))
    return RegisterCase(config, tuple(accesses), busy, pick(random, (0.0, 0.5)))
