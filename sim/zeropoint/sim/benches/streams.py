"""The cocotb bench of a block: feeds its input streams, and records its output stream."""

import json
import os
import random
from pathlib import Path
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi.stream import define_stream

from zeropoint.isa.config import RESET_CYCLES
from zeropoint.sim.benches.memory import random_pauses
from zeropoint.sim.protocol import CLOCK_PERIOD_NS

Bus, Beat, Source, Sink, _ = define_stream("Block", signals=["tdata", "tvalid", "tready"])
QUIET_CYCLES = 500  # with no beat taken or given, the block is taken to be done


@cocotb.test()
async def stream_beats(dut: Any) -> None:
    folder = Path(os.environ["ZEROPOINT_BENCH"])
    job = json.loads((folder / "job.json").read_text())
    generator = random.Random(job["seed"])
    dut.rst.value = 1
    Clock(dut.clk, CLOCK_PERIOD_NS, "ns").start(start_high=False)
    sources = {name: Source(Bus.from_prefix(dut, name), dut.clk, dut.rst) for name in job["inputs"]}
    sink = Sink(Bus.from_prefix(dut, "m_axis"), dut.clk, dut.rst)
    await ClockCycles(dut.clk, RESET_CYCLES)
    dut.rst.value = 0
    await ClockCycles(dut.clk, 2)

    sink.set_pause_generator(random_pauses(job["output_stalls"], generator))
    for name, source in sources.items():
        source.set_pause_generator(random_pauses(job["input_stalls"], generator))
        for payload in job["inputs"][name]:
            source.send_nowait(Beat(tdata=int(payload, 16)))

    ports = {name: end.bus for name, end in (sources | {"m_axis": sink}).items()}
    cycles: dict[str, list[int]] = {name: [] for name in ports}
    offered = None
    cycle = last_beat = waits = 0
    while cycle - last_beat < QUIET_CYCLES:
        await RisingEdge(dut.clk)
        cycle += 1
        for name, port in ports.items():
            if port.tvalid.value and port.tready.value:
                cycles[name].append(last_beat := cycle)
        now = int(sink.bus.tdata.value) if sink.bus.tvalid.value else None
        assert offered in (None, now), f"error: the output changed while stalled, at cycle {cycle}"
        offered = None if sink.bus.tready.value else now
        waits += offered is not None
        assert len(cycles["m_axis"]) <= job["most_outputs"], "error: more beats than inputs allow"

    outputs = [f"{int(sink.recv_nowait().tdata):x}" for _ in range(sink.count())]
    result = {"outputs": outputs, "cycles": cycles, "output_waits": waits}
    (folder / "result.json").write_text(json.dumps(result))
