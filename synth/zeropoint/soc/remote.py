"""The driver in Python: it walks a program's segments on a core that a link reaches."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from zeropoint.errors import InputError, SimulationError, printable
from zeropoint.golden.network import run_host_part
from zeropoint.isa import registers
from zeropoint.isa.commands import Region
from zeropoint.isa.config import CONFIGS
from zeropoint.isa.registers import CONTROL_FIELDS, ERROR_MEANINGS, STATUS_FIELDS, ErrorCode
from zeropoint.model.tensor import Array, Tensor
from zeropoint.program.memory_map import region_offsets
from zeropoint.program.program import Program
from zeropoint.program.segments import CoreSegment, HostSegment
from zeropoint.soc.links import Link, LinkError
from zeropoint.soc.memory_map import INFO_OFFSET, INFO_VERSION, SocInfo

_ABORT_POLLS = 100


def core_bytes(program: Program) -> int:
    """Of the SoC's memory. The host's own tensors stay in Python."""
    return region_offsets(program.region_sizes)[1]


class RemoteDriver:
    """It takes the SoC's main RAM from its start."""

    def __init__(self, link: Link, origin: int) -> None:
        self.link, self.origin = link, origin
        self.info = self._identify()
        self._values: dict[Tensor, Array] = {}

    def _read(self, register: registers.Register) -> int:
        return self.link.read_words(self.origin + register.offset, 1)[0]

    def _write(self, register: registers.Register, value: int) -> None:
        self.link.write_words(self.origin + register.offset, [value])

    def _status(self) -> Mapping[str, int]:
        return STATUS_FIELDS.unpack(self._read(registers.STATUS))

    def _identify(self) -> SocInfo:
        remedy = (
            'load the bitstream of "zeropoint soc --cpu none", and check the port and its baud rate'
        )
        try:
            found = self._read(registers.ID)
        except LinkError as error:
            raise InputError(
                f"{self.link.name}: no bridge answers there ({error.cause}); {remedy}, "
                "and that no other program is connected"
            ) from None
        if found != registers.CORE_ID:
            raise InputError(
                f"{self.link.name}: has no zeropoint core at {self.origin:#x} "
                f"(its ID reads {found:#010x}); {remedy}"
            )
        info = SocInfo(*self.link.read_words(self.origin + INFO_OFFSET, len(SocInfo._fields)))
        if info.version != INFO_VERSION:
            raise InputError(
                f"{self.link.name}: its SoC has version {info.version}, and this zeropoint knows "
                f"version {INFO_VERSION}; build the SoC again, or upgrade zeropoint"
            )
        return info

    def check(self, program: Program) -> None:
        name, wanted = program.model.name, program.config
        if (found := self._read(registers.CONFIG)) != wanted.fingerprint:
            known = [own for own, config in CONFIGS.items() if config.fingerprint == found]
            raise InputError(
                f"{self.link.name}: its core has "
                + (f"the config {known[0]}" if known else f"a config of its own ({found:#010x})")
                + f", and {name} is compiled for {printable(wanted.name)}; use the model with "
                f"--config {known[0] if known else 'FILE.toml, as the SoC was built'}"
            )
        if (needed := core_bytes(program)) > self.info.memory_bytes:
            raise InputError(
                f"{name}: needs {needed:,} bytes, and the SoC at {self.link.name} has "
                f"{self.info.memory_bytes:,}; use a smaller model, or a SoC with more memory"
            )

    def _stop(self) -> None:
        """An earlier host may have left the core running."""
        for _ in range(_ABORT_POLLS):
            if not self._status()["busy"]:
                return
            self._write(registers.CONTROL, CONTROL_FIELDS.pack({"abort": 1}))
        raise SimulationError(f"{self.link.name}: the core waits for its memory; reset the SoC")

    def load(self, program: Program, advance: Callable[[int], None]) -> None:
        """`check` it first. `advance` hears how many bytes are sent."""
        self._stop()
        self._program = program
        offsets, _ = region_offsets(program.region_sizes)
        self._bases = {region: self.info.memory_origin + at for region, at in offsets.items()}
        self.link.write(self._bases[Region.PROGRAM], program.image, advance)
        for region, size in program.region_sizes.items():
            self._write(registers.REGION_BASE[region], self._bases[region])
            self._write(registers.REGION_SIZE[region], size)
        self._write(registers.CYCLE_LIMIT, program.cycle_limit())
        self.reset_state()

    def _address(self, tensor: Tensor) -> int:
        slot = self._program.slots[tensor]
        return self._bases[slot.region] + slot.offset

    def reset_state(self) -> None:
        for state in self._program.model.graph.states:
            self._values[state.after] = state.initial
            if state.before in self._program.slots:
                self.link.write(self._address(state.before), state.initial.tobytes())

    def infer(self, inputs: Sequence[Array]) -> tuple[list[Array], int]:
        """The model's outputs, and the core's cycles."""
        program, values, cycles = self._program, self._values, 0
        graph = program.model.graph
        values |= dict(zip(graph.inputs, inputs, strict=True))
        values |= {state.before: values[state.after] for state in graph.states}
        for segment in program.segments:
            if isinstance(segment, HostSegment):
                run_host_part(segment.subgraph.operators, values, program.match)
            else:
                cycles += self._run(segment)
        return [values[output] for output in graph.outputs], cycles

    def _run(self, segment: CoreSegment) -> int:
        for tensor in self._program.host_inputs(segment):
            self.link.write(self._address(tensor), self._values[tensor].tobytes())
        start = self._bases[Region.PROGRAM] + segment.image.start
        self._write(registers.REGION_BASE[Region.PROGRAM], start)
        self._write(registers.REGION_SIZE[Region.PROGRAM], len(segment.image))
        self._write(registers.CONTROL, CONTROL_FIELDS.pack({"start": 1}))
        status = self._status()
        while status["busy"] and not status["done"]:  # CYCLE_LIMIT ends this
            status = self._status()
        if not status["done"]:
            raise LinkError(self.link.name, "the SoC was reset during an inference")
        self._write(registers.CONTROL, CONTROL_FIELDS.pack({"acknowledge": 1}))
        if (error := ErrorCode(status["error"])) != ErrorCode.NONE:
            raise SimulationError(
                f"{self._program.model.name}: the core stopped at command "
                f"{self._read(registers.COMMAND_INDEX)} with {error.name}: {ERROR_MEANINGS[error]}"
            )
        for tensor in segment.subgraph.outputs:
            content = self.link.read(self._address(tensor), tensor.nbytes)
            self._values[tensor] = np.frombuffer(content, tensor.dtype).reshape(tensor.shape)
        return self._read(registers.CYCLES)
