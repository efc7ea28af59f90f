"""What a large model costs to compile and to simulate. It is a MobileNetV2 with random weights."""

import itertools
import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from zeropoint.bench.speed import ZEROPOINT, run_timed
from zeropoint.formats.tflite.writer import write_tflite
from zeropoint.model import operators as ops
from zeropoint.model.graph import Graph
from zeropoint.model.tensor import Quantization, Tensor
from zeropoint.model.window import Slide, Window

# Each group's expansion, channels, blocks and first stride (Sandler et al., 2018).
_GROUPS = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1)]
_GROUPS += [(6, 160, 3, 2), (6, 320, 1, 1)]
_CODES = np.dtype(np.int8)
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


class _Network:
    def __init__(self) -> None:
        self.operators: list[ops.Operator] = []
        self._random = np.random.default_rng(0)

    def _result(self, shape: tuple[int, ...]) -> tuple[ops.Origin, Tensor]:
        name = f"layer {len(self.operators)}"
        codes = Quantization.of(self._random.uniform(0.04, 0.06), -20)
        return ops.Origin(len(self.operators), "", name), Tensor(name, shape, _CODES, codes)

    def conv(
        self, x: Tensor, channels: int, taps: int = 1, stride: int = 1, groups: int = 1
    ) -> Tensor:
        shape, slide = (
            (channels, taps, taps, x.shape[3] // groups),
            Slide.same(x.shape[1], taps, stride),
        )
        side = slide.outputs(x.shape[1])
        origin, output = self._result((1, side, side, channels))
        values = self._random.integers(-127, 128, shape).astype(_CODES)
        scales = self._random.uniform(0.01, 0.02, channels) / math.sqrt(values[0].size)
        weights = Tensor(f"{origin.name} weights", shape, _CODES, Quantization.of(scales), values)
        self.operators.append(
            ops.Conv(
                origin=origin,
                input=x,
                output=output,
                weights=weights,
                window=Window(slide, slide),
                groups=groups,
                activation=ops.RELU6,
            )
        )
        return output

    def block(self, x: Tensor, expansion: int, channels: int, stride: int) -> Tensor:
        wide = x.shape[3] * expansion
        y = self.conv(x, wide) if expansion > 1 else x
        y = self.conv(self.conv(y, wide, 3, stride, wide), channels)
        self.operators[-1] = replace(self.operators[-1], activation=ops.UNBOUNDED)
        if y.shape != x.shape:
            return y
        origin, output = self._result(x.shape)
        self.operators.append(ops.Add(origin=origin, input=x, second=y, output=output))
        return output


def _mobilenet(side: int) -> Graph:
    network, picture = (
        _Network(),
        Tensor("picture", (1, side, side, 3), _CODES, Quantization.of(0.05)),
    )
    x = network.conv(picture, 32, 3, 2)
    for expansion, channels, blocks, stride in _GROUPS:
        for block in range(blocks):
            x = network.block(x, expansion, channels, 1 if block else stride)
    x = network.conv(x, 1280)
    return Graph((picture,), (x,), tuple(network.operators))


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
