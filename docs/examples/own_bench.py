"""zeropoint's golden model as the scoreboard of another cocotb bench.

Usage: python own_bench.py MODEL, where the first layer of MODEL has a ReLU and int8 codes.
"""

import os
import sys
from pathlib import Path

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge
from cocotb_tools.runner import get_results

from zeropoint import api

LANES = 4


async def send(dut, codes, lower, upper):
    """The fields of a beat are in the ports.md beside the Verilog."""
    for beat in codes.reshape(-1, LANES):
        fields = np.array([*beat, *[lower] * LANES, *[upper] * LANES, 1], np.int8)
        dut.s_axis_tdata.value = int.from_bytes(fields.tobytes(), "little")
        dut.s_axis_tvalid.value = 1
        await RisingEdge(dut.clk)
        while not dut.s_axis_tready.value:
            await RisingEdge(dut.clk)
    dut.s_axis_tvalid.value = 0


@cocotb.test(timeout_time=100, timeout_unit="ms")
async def relu_equals_golden(dut):
    stages = api.run_golden(api.load_model(os.environ["MODEL"])).layers[0].stages
    Clock(dut.clk, 10, "ns").start()
    dut.rst.value, dut.s_axis_tvalid.value, dut.m_axis_tready.value = 1, 0, 1
    await ClockCycles(dut.clk, 4)
    dut.rst.value = 0

    cocotb.start_soon(send(dut, stages.requant, stages.relu.min(), stages.relu.max()))
    for expected in stages.relu.reshape(-1, LANES):
        await RisingEdge(dut.clk)
        while not dut.m_axis_tvalid.value:
            await RisingEdge(dut.clk)
        assert int(dut.m_axis_tdata.value).to_bytes(LANES, "little") == expected.tobytes()


if __name__ == "__main__":
    verilog, *_ = api.export_verilog("relu", block="relu")  # put your own RTL here
    runner = api.cocotb_runner(say=print)
    runner.build(sources=[verilog], hdl_toplevel="zeropoint_relu", timescale=("1ns", "1ns"))
    model = {"MODEL": str(Path(sys.argv[1]).absolute())}
    results = runner.test(Path(__file__).stem, "zeropoint_relu", extra_env=model)
    sys.exit(get_results(results)[1])
