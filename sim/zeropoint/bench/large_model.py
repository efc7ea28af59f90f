"""What a large model costs to compile and to simulate. It is a MobileNetV2 with random weights."""

import itertools
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zeropoint.bench.networks import Network
from zeropoint.bench.speed import ZEROPOINT, run_timed
from zeropoint.formats.tflite.writer import write_tflite
from zeropoint.model.graph import Graph

# Each group's expansion, channels, blocks and first stride (Sandler et al., 2018).
_GROUPS = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1)]
_GROUPS += [(6, 160, 3, 2), (6, 320, 1, 1)]
_SIDE_STEP = 16


@dataclass(frozen=True)
class LargeModel:
    macs: int
    side: int  # of its square input
    cycles: int
    compile_seconds: float
    compile_cpu_seconds: float
    sim_seconds: float
    sim_cpu_seconds: float
    sim_peak_bytes: int  # of the larger process: Python or the simulator


def _mobilenet(side: int) -> Graph:
    network = Network((1, side, side, 3), np.random.default_rng(0))
    x = network.conv(network.input, 32, 3, 2)
    for expansion, channels, blocks, stride in _GROUPS:
        for block in range(blocks):
            x = network.inverted_residual(x, expansion, channels, 1 if block else stride)
    return network.graph(network.conv(x, 1280))


def _macs(graph: Graph) -> int:
    return sum(operator.macs for operator in graph.operators)


def measure_large_model(least_macs: int, flags: Sequence[str]) -> LargeModel:
    """The input grows until the model has that many MACs. `sim` runs one inference."""
    graphs = map(_mobilenet, itertools.count(_SIDE_STEP, _SIDE_STEP))
    graph = next(graph for graph in graphs if _macs(graph) >= least_macs)
    with tempfile.TemporaryDirectory(prefix="zeropoint-") as name:
        folder = Path(name)
        (folder / "model.tflite").write_bytes(write_tflite(graph))
        compiled = run_timed(
            [*ZEROPOINT, "compile", "model.tflite", "-o", "model.zpx", *flags], folder
        )
        simulated = run_timed([*ZEROPOINT, "sim", "model.tflite", "--json", *flags], folder)
    return LargeModel(
        macs=_macs(graph),
        side=graph.inputs[0].shape[1],
        cycles=simulated.json["cycles"][0],
        compile_seconds=compiled.seconds,
        compile_cpu_seconds=compiled.cpu_seconds,
        sim_seconds=simulated.seconds,
        sim_cpu_seconds=simulated.cpu_seconds,
        sim_peak_bytes=simulated.peak_bytes,
    )
