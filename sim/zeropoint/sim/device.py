"""A simulated core with its external memory, behind either harness."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from zeropoint.compiler.cost import Machine
from zeropoint.errors import InputError, SimulationError, ToolError
from zeropoint.isa.config import Config
from zeropoint.model.layers import STAGES
from zeropoint.model.tensor import Array
from zeropoint.progress import Say
from zeropoint.sim import builds, protocol
from zeropoint.sim.protocol import Request
from zeropoint.synth.designs import Design
from zeropoint.toolchain.process import first_error
from zeropoint.trace.comparator import LANE_TYPES, Beats

HARNESSES = ("native", "cocotb")
LATENCIES = (2, 1_000_000)
MOST_STALLS = 0.95
_TRANSFER = np.dtype(
    [("cycle", "<i8"), ("address", "<u4"), ("value", "<u2"), ("channel", "u1"), ("waited", "?")],
    align=True,
)


@dataclass(frozen=True)
class Timing:
    """Cycles until the memory answers, and each AXI channel's chance to stall in a cycle.

    Reads and writes share a `bandwidth`, in bytes a cycle, that is less than a bus word.
    """

    latency: int = 32
    stalls: float = 0.0
    bandwidth: float | None = None

    def __post_init__(self) -> None:
        if not LATENCIES[0] <= self.latency <= LATENCIES[1]:
            raise InputError(
                f"a latency of {self.latency} is outside {LATENCIES[0]} to {LATENCIES[1]:,} "
                "cycles; use one inside"
            )
        if not 0 <= self.stalls <= MOST_STALLS:
            raise InputError(
                f"stalls of {self.stalls} is no chance from 0 to {MOST_STALLS}; use one such as 0.3"
            )


class Reply(NamedTuple):
    cycle: int
    value: int
    response: int
    payload: bytes


class Device:
    """Cycles count the clock's rising edges from the start of the simulation."""

    def __init__(self, config: Config, requests: BinaryIO, replies: BinaryIO) -> None:
        self.config = config
        self._requests, self._replies = requests, replies

    def _ask(self, kind: Request, first: int = 0, second: int = 0, payload: bytes = b"") -> Reply:
        with suppress(BrokenPipeError):
            self._requests.write(protocol.REQUEST.pack(kind, first, second) + payload)
            self._requests.flush()
        header = self._replies.read(protocol.REPLY.size)
        if len(header) < protocol.REPLY.size:
            raise _Stopped
        cycle, value, response, size = protocol.REPLY.unpack(header)
        return Reply(cycle, value, response, self._replies.read(size))

    def reset(self) -> None:
        self._ask(Request.RESET)

    def map_memory(self, address: int, size: int) -> None:
        self._ask(Request.MAP_MEMORY, address, size)

    def set_timing(self, timing: Timing) -> None:
        self._ask(Request.SET_TIMING, timing.latency, round(timing.stalls * protocol.STALL_SCALE))
        cycles = Machine(self.config, timing.bandwidth).word_cycles
        self._ask(Request.SET_WORD_TIME, round(cycles * protocol.STALL_SCALE) * (cycles > 1))

    def set_fault(self, address: int, size: int) -> None:
        self._ask(Request.SET_FAULT, address, size)

    def write_memory(self, address: int, content: bytes) -> None:
        self._ask(Request.WRITE_MEMORY, address, len(content), content)

    def read_memory(self, address: int, size: int) -> bytes:
        return self._ask(Request.READ_MEMORY, address, size).payload

    def write_register(self, offset: int, value: int) -> Reply:
        return self._ask(Request.WRITE_REGISTER, offset, value)

    def write_register_byte(self, offset: int, value: int) -> Reply:
        return self._ask(Request.WRITE_REGISTER_BYTE, offset, value)

    def read_register(self, offset: int) -> Reply:
        return self._ask(Request.READ_REGISTER, offset)

    def await_interrupt(self, most_cycles: int) -> int | None:
        """The cycle at which `irq` was first high, or None if it is still low."""
        reply = self._ask(Request.AWAIT_INTERRUPT, most_cycles)
        return reply.cycle if reply.value else None

    def take_beats(self) -> dict[str, Beats]:
        """What has left each stage since the last call."""
        taken, lanes = {}, (self.config.requant_lanes,)
        for index, stage in enumerate(STAGES):
            beat = np.dtype([("cycle", "<i8"), ("lanes", LANE_TYPES[stage], lanes)])
            records = np.frombuffer(self._ask(Request.TAKE_BEATS, index).payload, beat)
            taken[stage] = Beats(records["cycle"].copy(), records["lanes"].copy())
        return taken

    def take_events(self) -> Beats:
        """Each new value of `probe_events` since the last call."""
        change = np.dtype([("cycle", "<i8"), ("value", "u1")])
        records = np.frombuffer(self._ask(Request.TAKE_EVENTS).payload, change)
        return Beats(records["cycle"], records["value"])

    def watch_bus(self) -> None:
        self._ask(Request.WATCH_BUS, 1)

    def take_transfers(self) -> Array:
        """Each handshake on `m_axi` since the last call, once `watch_bus` has been called."""
        return np.frombuffer(self._ask(Request.TAKE_TRANSFERS).payload, _TRANSFER)


class _Stopped(Exception):
    """The simulator ended before it had answered."""


@contextmanager
def open_device(
    config: Config,
    harness: str = "native",
    seed: int = 0,
    trace: Path | None = None,
    say: Say = lambda _: None,
    coverage: Path | None = None,
) -> Iterator[Device]:
    """Build the simulator if need be, start it and reset the core. `seed` fills the RAMs.

    Verilator's line and toggle counts go to the file `coverage`, in place of any trace.
    """
    design = Design(config)
    simulator = builds.simulator(design, harness, builds.recording(trace, coverage), say)

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="zeropoint-")))
        (their_requests, our_requests), (our_replies, their_replies) = os.pipe(), os.pipe()
        requests, replies = open(our_requests, "wb"), stack.enter_context(open(our_replies, "rb"))  # noqa: SIM115
        arguments = [str(their_requests), str(their_replies), str(seed % 2**32)]
        environment = None
        if harness == "native":
            arguments += [str(trace.absolute())] if trace else []
        else:
            environment = builds.cocotb_environment(design.top, "core", folder)
            environment["ZEROPOINT_BENCH"] = " ".join(arguments)
            arguments = builds.cocotb_arguments(seed, trace)
        log = folder / "simulator.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [simulator, *arguments],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                pass_fds=(their_requests, their_replies),
            )
        os.close(their_requests)
        os.close(their_replies)
        started = False
        try:
            device = Device(config, requests, replies)
            device.reset()
            started = True
            yield device
            requests.close()
            if process.wait():  # it finishes the trace as it ends
                raise _Stopped
            if coverage:
                shutil.move(folder / builds.COVERAGE_FILE, coverage)
        except _Stopped:
            process.wait()
            why = first_error(log)
            if started:
                raise SimulationError(f"the {harness} harness stopped: {why}") from None
            raise ToolError(
                f'the {harness} harness did not start: {why}; run "zeropoint doctor"'
            ) from None
        finally:
            process.kill()
            process.wait()
            with suppress(BrokenPipeError):
                requests.close()
