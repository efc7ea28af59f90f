"""The core's cocotb bench. It serves the same requests as the native harness."""

import logging
import os
import random
import warnings
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, Event, FallingEdge, First, RisingEdge, Timer, with_timeout
from cocotbext.axi import AxiLiteBus, AxiLiteMaster

from zeropoint.isa.config import RESET_CYCLES
from zeropoint.model.layers import STAGES
from zeropoint.sim import protocol
from zeropoint.sim.benches.memory import TimedMemory, set_stalls
from zeropoint.sim.protocol import CLOCK_PERIOD_NS, TRANSFER, Channel, Request

Reply = tuple[int, int, int, bytes]  # cycle, value, AXI response, payload
NOTHING: Reply = (0, 0, 0, b"")


class CoreBench:
    def __init__(self, dut: Any, seed: int) -> None:
        self._dut = dut
        self._random = random.Random(seed)
        dut.rst.value = 1
        self.memory = TimedMemory(dut, self._random)
        self._host = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi"), dut.clk, dut.rst)
        self._beats = [bytearray() for _ in STAGES]
        self._events, self._transfers = bytearray(), bytearray()
        self._watches_bus = False
        self._waiting: set[Channel] = set()
        self._cycle = self._write_cycle = self._interrupt_cycle = 0
        self._interrupt = Event()
        Clock(dut.clk, CLOCK_PERIOD_NS, "ns").start(start_high=False)
        cocotb.start_soon(self._monitor())

    async def _monitor(self) -> None:
        dut, edge = self._dut, RisingEdge(self._dut.clk)
        probes = [
            (getattr(dut, f"probe_{stage}_valid"), getattr(dut, f"probe_{stage}_data"), beats)
            for stage, beats in zip(STAGES, self._beats, strict=True)
        ]
        events = 0
        while True:
            await edge
            if not dut.rst.value:
                self.memory.sample(self._cycle)
                for valid, data, beats in probes:
                    if valid.value:
                        beats += self._cycle.to_bytes(8, "little")
                        beats += int(data.value).to_bytes(len(data) // 8, "little")
                if events != (events := int(dut.probe_events.value)):
                    self._events += self._cycle.to_bytes(8, "little") + bytes([events])
                if self._watches_bus:
                    self._watch_bus()
                if dut.s_axi_wvalid.value and dut.s_axi_wready.value:
                    self._write_cycle = self._cycle
            if not dut.irq.value:
                self._interrupt.clear()
            elif not self._interrupt.is_set():
                self._interrupt_cycle = self._cycle
                self._interrupt.set()
            self._cycle += 1

    def _watch_bus(self) -> None:
        for channel, field in zip(Channel, ("len", "resp", "len", "strb", "resp"), strict=True):

            def port(name: str, stem: str = channel.name.lower()) -> int:
                return int(getattr(self._dut, f"m_axi_{stem}{name}").value)

            waited = channel in self._waiting
            self._waiting.discard(channel)
            if port("valid") and not port("ready"):
                self._waiting.add(channel)
            elif port("valid"):
                address = port("addr") if field == "len" else 0
                value = port(field) | (port("last") << 2 if channel == Channel.R else 0)
                self._transfers += TRANSFER.pack(self._cycle, address, value, channel, waited)

    async def reset(self) -> None:
        self._dut.rst.value = 1
        await ClockCycles(self._dut.clk, RESET_CYCLES)
        self.memory.reset()
        self._dut.rst.value = 0
        for records in (*self._beats, self._events, self._transfers):
            records.clear()
        self._waiting.clear()

    def set_timing(self, latency: int, stall_chance: float) -> None:
        self.memory.set_timing(latency, stall_chance)
        writes, reads = self._host.write_if, self._host.read_if
        channels = (writes.aw_channel, writes.w_channel, writes.b_channel)
        set_stalls((*channels, reads.ar_channel, reads.r_channel), stall_chance, self._random)

    async def _answered(self, access: Any) -> Any:
        result = await with_timeout(access, protocol.REGISTER_PATIENCE * CLOCK_PERIOD_NS, "ns")
        await FallingEdge(self._dut.clk)  # the monitor has then seen the last edge
        return result

    async def write_register(self, offset: int, value: int, size: int = 4) -> Reply:
        result = await self._answered(self._host.write(offset, value.to_bytes(size, "little")))
        return self._write_cycle, 0, int(result.resp), b""

    async def read_register(self, offset: int) -> Reply:
        result = await self._answered(self._host.read(offset, 4))
        return self._cycle, int.from_bytes(result.data, "little"), int(result.resp), b""

    async def await_interrupt(self, most_cycles: int) -> Reply:
        if not self._interrupt.is_set():
            await First(self._interrupt.wait(), Timer(most_cycles * CLOCK_PERIOD_NS, "ns"))
        raised = self._interrupt.is_set()
        return self._interrupt_cycle if raised else self._cycle, raised, 0, b""

    async def serve(self, kind: Request, first: int, second: int, payload: bytes) -> Reply:
        match kind:
            case Request.RESET:
                await self.reset()
            case Request.MAP_MEMORY:
                self.memory.map(first, second)
            case Request.SET_TIMING:
                self.set_timing(first, second / protocol.STALL_SCALE)
            case Request.SET_WORD_TIME:
                self.memory.word_time = first
            case Request.SET_FAULT:
                self.memory.faulty = range(first, first + second)
            case Request.WRITE_MEMORY:
                self.memory.at(first, second)[:] = payload
            case Request.READ_MEMORY:
                return 0, 0, 0, bytes(self.memory.at(first, second))
            case Request.WRITE_REGISTER:
                return await self.write_register(first, second)
            case Request.WRITE_REGISTER_BYTE:
                return await self.write_register(first, second, size=1)
            case Request.WATCH_BUS:
                self._watches_bus = bool(first)
            case Request.READ_REGISTER:
                return await self.read_register(first)
            case Request.AWAIT_INTERRUPT:
                return await self.await_interrupt(first)
            case Request.TAKE_BEATS | Request.TAKE_EVENTS | Request.TAKE_TRANSFERS:
                others = {
                    Request.TAKE_EVENTS: self._events,
                    Request.TAKE_TRANSFERS: self._transfers,
                }
                records = others.get(kind, self._beats[first])
                taken = bytes(records)
                records.clear()
                return 0, 0, 0, taken
        return NOTHING


@cocotb.test()
async def serve_requests(dut: Any) -> None:
    warnings.simplefilter("ignore", DeprecationWarning)  # cocotbext-axi also serves cocotb 1
    logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)
    request_pipe, reply_pipe, seed = map(int, os.environ["ZEROPOINT_BENCH"].split())
    bench = CoreBench(dut, seed)
    with open(request_pipe, "rb") as requests, open(reply_pipe, "wb") as replies:
        while header := requests.read(protocol.REQUEST.size):
            kind, first, second = protocol.REQUEST.unpack(header)
            payload = requests.read(second) if kind == Request.WRITE_MEMORY else b""
            *fields, answer = await bench.serve(Request(kind), first, second, payload)
            replies.write(protocol.REPLY.pack(*fields, len(answer)) + answer)
            replies.flush()
