"""External memory for the cocotb bench: cocotbext-axi's subordinate, with latency and stalls."""

import random
from collections.abc import Iterable, Iterator
from typing import Any

from cocotb.queue import Queue
from cocotb.simtime import get_sim_time
from cocotb.triggers import Timer
from cocotbext.axi import AxiBus, AxiSlave

from zeropoint.sim.protocol import CLOCK_PERIOD_NS, STALL_SCALE


def random_pauses(chance: float, generator: random.Random) -> Iterator[bool]:
    while True:
        yield generator.random() < chance


def set_stalls(channels: Iterable[Any], chance: float, generator: random.Random) -> None:
    for channel in channels:
        channel.set_pause_generator(random_pauses(chance, generator) if chance else None)
        channel.pause = False


class TimedMemory:
    """Holds each beat back until it is due. An access that raises is answered with SLVERR."""

    def __init__(self, dut: Any, generator: random.Random) -> None:
        self._dut, self._random = dut, generator
        self._base, self._bytes = 0, bytearray()
        self._word_bytes = len(dut.m_axi_wstrb)
        self._reads_due: Queue[int] = Queue()
        self._writes_due: Queue[int] = Queue()
        self._latency = 32
        self.word_time = self._busy_until = 0
        self.faulty = range(0)
        port = AxiSlave(AxiBus.from_prefix(dut, "m_axi"), dut.clk, dut.rst, target=self)
        reads, writes = port.read_if, port.write_if
        self._channels = [reads.ar_channel, reads.r_channel]
        self._channels += [writes.aw_channel, writes.w_channel, writes.b_channel]
        for channel in self._channels:
            channel.queue_occupancy_limit = -1  # the core keeps to 8 bursts by itself

    def map(self, address: int, size: int) -> None:
        self._base, self._bytes = address, bytearray(self._random.randbytes(size))

    def at(self, address: int, size: int) -> memoryview:
        start = address - self._base
        if start < 0 or start + size > len(self._bytes):
            raise IndexError(f"{address:#x} is not mapped")
        return memoryview(self._bytes)[start : start + size]

    def set_timing(self, latency: int, stall_chance: float) -> None:
        self._latency = latency
        set_stalls(self._channels, stall_chance, self._random)

    def reset(self) -> None:
        self._reads_due, self._writes_due = Queue(), Queue()

    def sample(self, cycle: int) -> None:
        """Call at each rising edge, to note when the beats that it asks for are due."""
        dut = self._dut
        if dut.m_axi_arvalid.value and dut.m_axi_arready.value:
            for _ in range(int(dut.m_axi_arlen.value) + 1):
                self._reads_due.put_nowait(self._reserve(cycle))
        if dut.m_axi_wvalid.value and dut.m_axi_wready.value:
            self._writes_due.put_nowait(self._reserve(cycle))

    def _reserve(self, cycle: int) -> int:
        """The cycle at which a word that is asked for now is done. Reads and writes take turns."""
        earliest = (cycle + self._latency) * STALL_SCALE
        self._busy_until = (
            max(self._busy_until + self.word_time, earliest) if self.word_time else earliest
        )
        return -(-self._busy_until // STALL_SCALE)

    async def read(self, address: int, size: int) -> bytes:
        return bytes(await self._when_due(self._reads_due, address, size))

    async def write(self, address: int, data: bytes) -> None:
        (await self._when_due(self._writes_due, address, len(data)))[:] = data

    async def _when_due(self, due: Queue[int], address: int, size: int) -> memoryview:
        # Queued in the half cycle before edge n - 1, a beat is driven at it and taken at edge n.
        delay = (await due.get() - 1) * CLOCK_PERIOD_NS - round(get_sim_time("ns"))
        if delay > 0:
            await Timer(delay, "ns")
        if address - address % self._word_bytes in self.faulty:
            raise IndexError(f"{address:#x} is set to fail")
        return self.at(address, size)
