"""Whole random networks, and layers whose accumulators lie next to rounding ties."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zeropoint.golden.host import dequantize
from zeropoint.model import operators as ops
from zeropoint.model.graph import Graph
from zeropoint.model.tensor import Array, Quantization, Tensor, code_range
from zeropoint.model.window import Window
from zeropoint.regress.generator import layers
from zeropoint.regress.generator.builder import Builder, Style

Seed = int | Sequence[int]


@dataclass(frozen=True)
class Network:
    graph: Graph
    inputs: list[Array]  # what it was calibrated on


def finish(b: Builder, outputs: Sequence[Tensor]) -> Network:
    graph = Graph(tuple(b.inputs), tuple(outputs), tuple(b.operators))
    return Network(graph, [b.values[tensor] for tensor in b.inputs])


def first_tensor(b: Builder, large: bool) -> Tensor:
    if large:
        channels = layers.channel_count(b)
        height = b.between(12, 90)
        x = b.random_tensor(
            (1, height, max(b.between(30_000, 50_000) // channels // height, 1), channels)
        )
    else:
        height = 1 if b.chance(0.1) else b.between(2, 17)
        x = b.random_tensor(
            (b.pick((1, 1, 1, 1, 2)), height, b.between(1, 17), layers.channel_count(b))
        )
    if b.chance(0.8):
        return x
    b.inputs.remove(x)
    reals = dequantize(b.values.pop(x), x) + b.random.uniform(-1, 1, x.shape) * x.scale
    edge = b.add_input(Tensor(x.name, x.shape, np.dtype(np.float32)), reals.astype(np.float32))
    return b.add(ops.Quantize, edge, x.shape, x.quantization)


def random_network(seed: Seed, style: Style, depth: range, large: bool = False) -> Network:
    """A chain of computing layers, with moves between them and branches that join again.

    The input of a `large` one does not fit the `small` config's activation memory.
    """
    b = Builder(seed, style)
    x = first_tensor(b, large)
    outputs = []
    for _ in range(b.pick(depth)):
        if b.chance(0.25):
            x = b.pick(layers.MOVING)(b, x)
        if b.operators and b.chance(0.05):
            outputs.append(x)
        x = b.pick(layers.COMPUTING)(b, x)
    if b.chance(0.2):
        x = b.add(ops.Softmax, x, x.shape, Quantization.of(1 / 256, code_range(b.dtype)[0]))
    if b.chance(0.2):
        x = b.add(ops.Dequantize, x, x.shape, None, np.float32)
    return finish(b, [tensor for tensor in (*outputs, x) if tensor not in b.inputs])


def tie_network(
    seed: Seed, style: Style, exponents: tuple[int, int], channels: int = 96, as_conv: bool = False
) -> Network:
    """Weight 1 and bias round((k + 0.5) / m), so that inputs from -8 to 7 walk across a tie.

    Multipliers lie between the two powers of two in `exponents`. One channel is one scale for all.
    """
    b = Builder(seed, style)
    lowest, highest = code_range(b.dtype)
    middle, rows = lowest + 128, 16
    whole_ratios = b.chance(0.3)  # only these put an accumulator exactly on a tie
    scale, output_scale = (0.5, 0.25) if whole_ratios else b.random.uniform(0.01, 0.1, 2)
    powers = b.random.uniform(*exponents, channels)
    multipliers = 2 ** np.round(powers) * b.pick((1, 1, 1.5, 1.25)) if whole_ratios else 2**powers
    source = Tensor(
        "input", (1, 1, rows, 1) if as_conv else (rows, 1), b.dtype, Quantization.of(scale, middle)
    )
    b.add_input(
        source, (middle - rows // 2 + np.arange(rows)).astype(b.dtype).reshape(source.shape)
    )

    count = max(channels, 96)
    shape = (count, 1, 1, 1) if as_conv else (count, 1)
    scales = Quantization.of(multipliers * output_scale / scale, middle)
    weights = Tensor("weights", shape, b.dtype, scales, np.full(shape, middle + 1, b.dtype))
    output = Quantization.of(output_scale, b.between(lowest + 20, highest - 20))
    ties = b.random.integers(lowest + 4, highest - 4, count) - output.zero_points + 0.5
    biases = np.rint(ties * output.scales / (source.scale * scales.scales))
    biases = np.clip(biases, -(2**31) + 256, 2**31 - 256).astype(np.int32)
    bias = Tensor(
        "bias", (count,), biases.dtype, Quantization.of(source.scale * scales.scales), biases
    )
    fields = {"weights": weights, "bias": bias} | ({"window": Window()} if as_conv else {})
    result = b.add(
        ops.Conv if as_conv else ops.Dense, source, (*source.shape[:-1], count), output, **fields
    )
    return finish(b, [result])
