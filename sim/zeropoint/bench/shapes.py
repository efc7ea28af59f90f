"""Random layers and short chains, in the shapes of real networks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from zeropoint.bench.networks import Network
from zeropoint.model.graph import Graph
from zeropoint.model.tensor import Tensor, UnsupportedError

T = TypeVar("T")

_SIDES = (4, 5, 7, 8, 10, 13, 14, 16, 19, 20, 26, 28, 32, 33, 40, 48, 56, 64, 75, 80, 96, 112)
_WIDTHS = [16, 24, 32, 40, 48, 64, 72, 96, 112, 128, 144, 160, 192, 240, 256, 320, 384, 480, 512]
_WIDTHS += [576, 672, 768, 960, 1024, 1280]
_KERNELS = ((1, 1),) * 5 + ((3, 3),) * 6 + ((5, 5), (5, 5), (7, 7), (1, 7), (7, 1), (1, 3), (1, 15))
_DILATIONS = (2, 2, 3, 4, 6, 8, 12, 18)
_LONGEST_SUM = 10_000
# So that one takes about a second to simulate.
_MOST_MACS, _MOST_VALUES = 60_000_000, 2_000_000


class Drawn(NamedTuple):
    kind: str
    text: str
    graph: Graph


class _Draw:
    def __init__(self, random: np.random.Generator) -> None:
        self._random = random

    def pick(self, choices: Sequence[T]) -> T:
        return choices[int(self._random.integers(len(choices)))]

    def chance(self, probability: float) -> bool:
        return bool(self._random.random() < probability)

    def channels(self, few: float = 0.0) -> int:
        if self.chance(few):
            return self.pick((1, 2, 3, 3, 4, 8, 12))
        return min(self.pick(_WIDTHS) + self.chance(0.15) * self.pick(range(16)), _WIDTHS[-1])

    def network(self, *shape: int) -> Network:
        return Network(shape, self._random)

    def image(self, channels: int, one_row: bool = False) -> Network:
        if one_row:
            return self.network(1, 1, self.pick((100, 256, 500, 1024, 4000, 16_000)), channels)
        height = self.pick(_SIDES)
        return self.network(1, height, self.pick(_SIDES) if self.chance(0.2) else height, channels)

    def conv(self, depth: int, channels: int, groups: int) -> tuple[Network, Tensor, str]:
        one_row = self.chance(0.12)
        network = self.image(depth, one_row)
        kernel = (1, self.pick((3, 5, 7, 9, 15))) if one_row else self.pick(_KERNELS)
        if groups == depth > 1 and kernel == (1, 1):
            kernel = 3, 3
        stride = self.pick((1, 1, 1, 2))
        dilates = stride == 1 and kernel != (1, 1) and self.chance(0.25)
        dilation = self.pick(_DILATIONS) if dilates else 1
        words = [f"{kernel[0]}x{kernel[1]}"]
        for name, value in (("stride", stride), ("dilation", dilation), ("groups", groups % depth)):
            words += [f"{name} {value}"] * (value > 1)
        output = network.conv(network.input, channels, kernel, stride, groups, dilation)
        return network, output, ", ".join(words)


Made = tuple[Network, Tensor, str]


def _conv(draw: _Draw) -> Made:
    return draw.conv(draw.channels(few=0.08), draw.channels(few=0.04), 1)


def _depthwise(draw: _Draw) -> Made:
    return draw.conv(channels := draw.channels(few=0.04), channels, channels)


def _grouped(draw: _Draw) -> Made:
    groups = draw.pick((2, 3, 4, 8, 32))
    depth, width = (draw.pick((4, 8, 16, 20, 32, 64)) for _ in range(2))
    return draw.conv(groups * depth, groups * width, groups)


def _dense(draw: _Draw) -> Made:
    depth = (
        draw.pick((2048, 3136, 4096, 6272, 9216, 10_000)) if draw.chance(0.4) else draw.channels()
    )
    network = draw.network(draw.pick((1, 1, 2, 4, 8, 16, 50, 128, 197, 512, 2000)), depth)
    return network, network.dense(network.input, draw.channels(few=0.05)), "dense"


def _chain(draw: _Draw) -> Made:
    network = draw.image(draw.pick(_WIDTHS[:10]))
    x, stride, way = network.input, draw.pick((1, 1, 2)), draw.pick(("inverted", "basic", "apart"))
    for own in (stride, 1)[: draw.pick((1, 2))]:
        channels = x.shape[3] * own
        if way == "inverted":
            x = network.inverted_residual(x, draw.pick((3, 4, 6)), channels, own)
        elif way == "basic":
            x = network.basic_block(x, channels, own)
        else:
            x = network.conv(network.conv(x, x.shape[3], 3, own, x.shape[3]), channels)
    names = {"inverted": "inverted residual", "basic": "basic residual", "apart": "separable"}
    return network, x, f"{names[way]} blocks, stride {stride}"


def _resize(draw: _Draw) -> Made:
    network, factor = draw.image(draw.channels(few=0.25)), draw.pick((2, 2, 2, 3, 4, 8))
    way = draw.pick(("nearest", "nearest", "bilinear", "bilinear", "bilinear, corners aligned"))
    if way == "nearest":
        return network, network.nearest(network.input, factor), way
    return network, network.bilinear(network.input, factor, way != "bilinear"), way


def _transposed(draw: _Draw) -> Made:
    network, (taps, stride) = (
        draw.image(draw.channels()),
        draw.pick(((2, 2), (3, 2), (4, 2), (8, 4))),
    )
    output = network.transposed_conv(network.input, draw.channels(few=0.25), taps, stride)
    return network, output, f"{taps}x{taps}, stride {stride}"


# Each kind's share, in percent, and what makes one.
KINDS: dict[str, tuple[int, Callable[[_Draw], Made]]] = {
    "conv": (38, _conv),
    "depthwise": (22, _depthwise),
    "dense": (16, _dense),
    "grouped": (5, _grouped),
    "chain": (8, _chain),
    "resize": (6, _resize),
    "transposed": (5, _transposed),
}


def _is_in_bounds(graph: Graph) -> bool:
    sums = (own.macs // own.output.size for own in graph.operators)
    tensors = (tensor for own in graph.operators for tensor in (own.input, own.output))
    return (
        sum(own.macs for own in graph.operators) <= _MOST_MACS
        and max(sums) <= _LONGEST_SUM
        and max(tensor.size for tensor in tensors) <= _MOST_VALUES
    )


def drawn(seed: int, number: int, is_worthwhile: Callable[[Graph], bool]) -> Drawn:
    """The same for every config."""
    random = np.random.default_rng([seed, number])
    shares = np.array([share for share, _ in KINDS.values()])
    kind = list(KINDS)[random.choice(len(KINDS), p=shares / shares.sum())]
    while True:
        try:
            network, output, text = KINDS[kind][1](_Draw(random))
        except UnsupportedError:  # a tensor is far too large
            continue
        if _is_in_bounds(graph := network.graph(output)) and is_worthwhile(graph):
            sizes = (
                "x".join(map(str, own.shape[len(own.shape) > 2 :]))
                for own in (network.input, output)
            )
            return Drawn(kind, f"{' to '.join(sizes)}, {text}", graph)
