"""`run_block` on a C++ bench, which starts in a millisecond and can reset in mid-run."""

import io
import subprocess
from functools import cache
from pathlib import Path

import numpy as np

from zeropoint.errors import SimulationError
from zeropoint.hw.config import RESET_CYCLES
from zeropoint.sim.block_runs import BlockRun
from zeropoint.toolchain.verilator import build_simulator

_PACKED = {}


@cache
def _streams(design):
    """The data port of each stream. The output is the last."""
    ports = sorted(design.ports(), key=lambda port: not port.is_input)
    return {port.name.removesuffix("_tdata"): port for port in ports if "_tdata" in port.name}


@cache
def _simulator(design):
    inputs = ", ".join(f"STREAM({name})" for name in list(_streams(design))[:-1])
    files = {
        "design.v": design.verilog(),
        "streams.h": f"#define INPUT_STREAMS {inputs}\n#define RESET_CYCLES {RESET_CYCLES}\n",
        "stream_bench.cpp": Path(__file__).with_name("stream_bench.cpp").read_text(),
    }
    flags = ["--top-module", design.top, "--x-initial", "unique", "-Wno-fatal"]
    return build_simulator(files, flags, design.label, lambda _: None)


def _stored_bytes(port):
    """Verilator keeps a port in the smallest integer that holds it, or in 32-bit words."""
    return next((n for n in (1, 2, 4, 8) if port.width <= 8 * n), -(-port.width // 32) * 4)


def _packed(port, beats):
    """Packing takes longer than simulating, and each mutant gets the same lists."""
    if id(beats) not in _PACKED:
        words = (port.pack(beat).to_bytes(_stored_bytes(port), "little") for beat in beats)
        _PACKED[id(beats)] = beats, len(beats).to_bytes(4, "little") + b"".join(words)
    return _PACKED[id(beats)][1]


def run_block_natively(design, inputs, input_stalls=0, output_stalls=0, seed=0, reset_cycle=0):
    """After a reset at `reset_cycle`, the beats are sent again from the first."""
    *names, output = streams = _streams(design)
    done = subprocess.run(
        [_simulator(design), *map(str, (seed, input_stalls, output_stalls, reset_cycle))],
        input=b"".join(_packed(streams[name], inputs[name]) for name in names),
        capture_output=True,
    )
    if done.returncode:
        raise SimulationError(f"the {design.block} bench failed: {done.stderr.decode().strip()}")
    reply = io.BytesIO(done.stdout)

    def receive():
        return reply.read(int.from_bytes(reply.read(4), "little"))

    cycles = {name: np.frombuffer(receive(), "<u4").tolist() for name in streams}
    data, size = receive(), _stored_bytes(streams[output])
    words = (int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size))
    return BlockRun([streams[output].unpack(word) for word in words], cycles)
