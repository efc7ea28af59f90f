"""The host's side of an inference: memory layout, registers and the interrupt."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from zeropoint.isa import registers
from zeropoint.isa.commands import Region
from zeropoint.isa.registers import CONTROL_FIELDS, STATUS_FIELDS, ErrorCode
from zeropoint.program.memory_map import MEMORY_BASE, lay_out
from zeropoint.sim.device import Device

WAIT_SLICE = 20_000  # cycles between two looks at the progress

START = CONTROL_FIELDS.pack({"start": 1})
ABORT = CONTROL_FIELDS.pack({"abort": 1})
ACKNOWLEDGE = CONTROL_FIELDS.pack({"acknowledge": 1})


@dataclass(frozen=True)
class Outcome:
    start_cycle: int
    cycles: int  # from the write that started it to the interrupt, as the harness counted
    error: ErrorCode
    busy: bool


class Driver:
    """Gives the core one image and the regions that it needs, in memory from `base` up."""

    def __init__(
        self, device: Device, image: bytes, sizes: Mapping[Region, int], base: int = MEMORY_BASE
    ) -> None:
        self.device, self.sizes = device, sizes
        self.bases, self.mapped = lay_out(sizes, base)
        device.map_memory(self.mapped.start, len(self.mapped))
        device.write_memory(self.bases[Region.PROGRAM], image)
        for region, size in sizes.items():
            self.write(registers.REGION_BASE[region], self.bases[region])
            self.write(registers.REGION_SIZE[region], size)

    def select(self, image: range) -> None:
        """Make this part of the image the one that the core runs."""
        self.write(registers.REGION_BASE[Region.PROGRAM], self.bases[Region.PROGRAM] + image.start)
        self.write(registers.REGION_SIZE[Region.PROGRAM], len(image))

    def write(self, register: registers.Register, value: int) -> int:
        """Returns the cycle of the write."""
        return self.device.write_register(register.offset, value).cycle

    def read(self, register: registers.Register) -> int:
        return self.device.read_register(register.offset).value

    def run(
        self, cycle_limit: int, waiting: Callable[[int], None] = lambda _: None
    ) -> Outcome | None:
        """One inference. None means that even the core's own time-out raised no interrupt."""
        self.write(registers.CYCLE_LIMIT, cycle_limit)
        return self.finish(self.write(registers.CONTROL, START), cycle_limit, waiting)

    def finish(
        self, start: int, cycle_limit: int, waiting: Callable[[int], None] = lambda _: None
    ) -> Outcome | None:
        for slices in range(1, cycle_limit // WAIT_SLICE + 3):
            if (end := self.device.await_interrupt(WAIT_SLICE)) is not None:
                status = STATUS_FIELDS.unpack(self.read(registers.STATUS))
                self.write(registers.CONTROL, ACKNOWLEDGE)
                return Outcome(start, end - start, ErrorCode(status["error"]), bool(status["busy"]))
            waiting(slices * WAIT_SLICE)
        return None
