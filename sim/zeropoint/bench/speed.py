"""How fast the working loop is. Each figure times a whole command, as a user would run it."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zeropoint.bench.vela import vela_command
from zeropoint.errors import ToolError
from zeropoint.formats.tflite.writer import write_tflite
from zeropoint.isa.config import Config
from zeropoint.model import operators as ops
from zeropoint.model.graph import Graph
from zeropoint.model.model import Model
from zeropoint.model.tensor import Quantization, Tensor
from zeropoint.model.window import Slide, Window
from zeropoint.toolchain.process import first_error

INPUTS = 6
REPEATS = 3  # of a short command, of which the quickest counts
ZEROPOINT = [sys.executable, "-m", "zeropoint.cli"]


@dataclass(frozen=True)
class Timed:
    seconds: float
    peak_bytes: int
    output: bytes
    cpu_seconds: float

    @property
    def json(self) -> Any:
        return json.loads(self.output)

    @property
    def cycles_per_second(self) -> float:
        return float(sum(self.json["cycles"]) / self.json["sim_seconds"])


@dataclass(frozen=True)
class Speed:
    name: str
    compile_seconds: float
    vela_seconds: float | None
    golden_seconds: float  # these two for INPUTS inputs
    sim_seconds: float
    sim_over_simulator: float  # the whole command over its time in the simulator
    ten_times_inputs: float  # as a multiple of `sim_seconds`
    native_cycles_per_second: float
    cocotb_cycles_per_second: float
    peak_bytes: int


def run_timed(command: Sequence[str], folder: Path) -> Timed:
    log = folder / "command.log"
    with log.open("wb") as errors:
        start = time.perf_counter()
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=errors) as child:
            assert child.stdout is not None
            output = child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        raise ToolError(f"{' '.join(command[2:4])} failed in the benchmark: {first_error(log)}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Timed(seconds, peak_bytes, output, usage.ru_utime + usage.ru_stime)


def _quickest(command: Sequence[str], folder: Path) -> Timed:
    runs = [run_timed(command, folder) for _ in range(REPEATS)]
    return min(runs, key=lambda timed: timed.seconds)


def save_inputs(model: Model, count: int, path: Path) -> list[str]:
    random, arrays = np.random.default_rng(0), []
    stackable = all(tensor.shape[:1] == (1,) for tensor in model.graph.inputs)
    for tensor in model.graph.inputs:
        shape = (count, *tensor.shape[1:]) if stackable else tensor.shape
        if tensor.is_float:
            arrays.append(random.random(shape))
        else:
            arrays.append(random.integers(0, 256, shape).astype(tensor.dtype))
    np.savez(path, *arrays)
    return ["--input", str(path)]


def measure_speed(model: Model, config: Config, flags: Sequence[str]) -> Speed:
    """`flags` name the config on the command line."""
    with tempfile.TemporaryDirectory(prefix="zeropoint-") as name:
        folder, source = Path(name), os.path.abspath(model.name)
        one, some, many = (
            save_inputs(model, n, folder / f"{n}.npz") for n in (1, INPUTS, 10 * INPUTS)
        )
        sim = [*ZEROPOINT, "sim", source, "--json", *flags]
        compiling = [*ZEROPOINT, "compile", source, "-o", "model.zpx", *flags]
        vela = vela_command(model, config.macs, folder)
        cocotb = run_timed([*sim, *one, "--harness", "cocotb"], folder)
        native, longer = _quickest([*sim, *some], folder), run_timed([*sim, *many], folder)
        # In turns, so that a busy moment of the machine meets both.
        commands = [compiling, vela] if vela else [compiling]
        rounds = [[run_timed(each, folder).seconds for each in commands] for _ in range(REPEATS)]
        ours, *theirs = map(min, zip(*rounds, strict=True))
        return Speed(
            name=Path(model.name).stem,
            compile_seconds=ours,
            vela_seconds=theirs[0] if vela else None,
            golden_seconds=_quickest([*ZEROPOINT, "golden", source, *some], folder).seconds,
            sim_seconds=native.seconds,
            sim_over_simulator=native.seconds / native.json["sim_seconds"],
            ten_times_inputs=longer.seconds / native.seconds,
            native_cycles_per_second=native.cycles_per_second,
            cocotb_cycles_per_second=cocotb.cycles_per_second,
            peak_bytes=longer.peak_bytes,
        )


def _convolution(height: int, width: int = 100, channels: int = 16) -> Graph:
    codes, shape = np.dtype(np.int8), (1, height, width, channels)
    values = np.random.default_rng(0).integers(-127, 128, (channels, 3, 3, channels)).astype(codes)
    source = Tensor("x", shape, codes, Quantization.of(1))
    output = Tensor("y", shape, codes, Quantization.of(2000))
    weights = Tensor("w", values.shape, codes, Quantization.of(1), values)
    window = Window(Slide.same(height, 3), Slide.same(width, 3))
    conv = ops.Conv(
        origin=ops.Origin(0, "", ""), input=source, output=output, weights=weights, window=window
    )
    return Graph((source,), (output,), (conv,))


def ten_times_pixels(flags: Sequence[str]) -> float:
    """The time of `sim` for a 3x3 convolution of 1000 x 100 pixels, over that for 100 x 100."""
    sim, seconds = [*ZEROPOINT, "sim", "model.tflite", *flags], []
    with tempfile.TemporaryDirectory(prefix="zeropoint-") as name:
        for height in (100, 1000):
            Path(name, "model.tflite").write_bytes(write_tflite(_convolution(height)))
            seconds.append(_quickest(sim, Path(name)).seconds)
    return seconds[1] / seconds[0]
