"""Layers whose sizes lie at, just below or just above a limit of one config."""

import math
from collections.abc import Callable

from zeropoint.isa.config import Config
from zeropoint.model.tensor import Tensor
from zeropoint.model.window import Slide, Window
from zeropoint.regress.generator import layers
from zeropoint.regress.generator.builder import Builder, Style
from zeropoint.regress.generator.networks import Network, Seed, finish


def _near(b: Builder, *limits: int) -> int:
    return max(b.pick(limits) + b.pick((-1, 0, 1)), 1)


def _same(x: Tensor, kernel: int, stride: int = 1) -> Window:
    return Window(*(Slide.same(size, kernel, stride) for size in x.shape[1:3]))


def _array_edges(b: Builder, config: Config) -> Tensor:
    def width() -> int:
        unit = b.pick((config.rows, config.columns, config.depthwise_lanes, config.requant_lanes))
        return _near(b, unit, 2 * unit)

    x = b.random_tensor((1, b.between(1, 5), b.between(1, 5), width()))
    if b.chance(0.5):
        return b.pick(layers.COMPUTING)(b, x)
    return layers.conv_to(b, x, width(), _same(x, b.between(1, 3)))


def _record_buffer(b: Builder, config: Config) -> Tensor:
    channels = _near(b, config.channel_records // 2, config.channel_records)
    depthwise = b.chance(0.4)
    x = b.random_tensor((1, b.between(1, 2), 2, channels if depthwise else b.between(1, 4)))
    return layers.conv_to(b, x, channels, _same(x, 2), channels if depthwise else 1)


def _one_sum(b: Builder, config: Config) -> Tensor:
    """A sum that fills the weight buffer, or the half of it that a tile gets."""
    depth = config.weight_words * config.columns
    x = b.random_tensor((1, 1, b.between(1, 2), _near(b, depth // 2, depth)))
    y = layers.conv_to(b, x, b.between(1, config.rows + 1), Window())
    return layers.pool_2x2(b, y) if b.chance(0.3) else y


def _weight_buffer(b: Builder, config: Config) -> Tensor:
    channels = 4 * config.rows
    depth = _near(b, *(config.weight_bytes // channels // parts for parts in (1, 2, 4)))
    x = b.random_tensor((1, 1, b.between(1, 3), depth))
    return layers.conv_to(b, x, _near(b, channels), Window())


def _pool_row(b: Builder, config: Config) -> Tensor:
    width = _near(b, config.pool_columns, 2 * config.pool_columns)
    x = b.random_tensor((1, b.between(1, 4), width, b.between(1, 3)))
    if b.chance(0.7):
        x = layers.conv_to(b, x, b.between(1, config.rows + 1), _same(x, b.pick((1, 3))))
    return layers.pool_2x2(b, x)


def _activation_memory(b: Builder, config: Config) -> Tensor:
    """The compiler keeps tensors in three quarters of it, and passes tiles through the rest."""
    size = config.activation_bytes * b.pick((3, 6)) // 8
    channels = b.pick((8, 16, 32))
    height = 1 << b.between(0, int(math.log2(size // channels)) // 2)
    x = b.random_tensor((1, height, _near(b, size // channels // height), channels))
    if b.chance(0.4):  # the layer's input is then one that the core has written
        x = layers.relu(b, x)
    y = layers.conv_to(b, x, b.between(1, 4), _same(x, b.pick((1, 3)), b.between(1, 2)))
    return layers.pool_2x2(b, y) if b.chance(0.5) else y


_LIMITS: list[Callable[[Builder, Config], Tensor]] = [
    *[_array_edges] * 8,
    *[_one_sum, _weight_buffer, _pool_row] * 2,
    _record_buffer,
    _activation_memory,
]


def boundary_network(seed: Seed, style: Style, config: Config) -> Network:
    b = Builder(seed, style)
    return finish(b, [b.pick(_LIMITS)(b, config)])
