"""Layers that aim at pairs, sliding windows, packed constants and pixels abreast."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from zeropoint.isa.config import Config
from zeropoint.model import operators as ops
from zeropoint.model.tensor import Array, Quantization, Tensor, code_range
from zeropoint.model.window import Slide, Window
from zeropoint.regress.generator import layers
from zeropoint.regress.generator.builder import Builder, Style
from zeropoint.regress.generator.networks import Network, Seed, finish

_Rewrite = Callable[[Tensor], Tensor]


def _conv(b: Builder, x: Tensor, channels: int, window: Window, rewrite: _Rewrite) -> Tensor:
    fields = layers.random_weights(b, x, (channels, *window.kernel, x.shape[3]))
    assert fields["weights"] is not None
    fields["weights"] = rewrite(fields["weights"])
    shape = (1, *window.outputs(*x.shape[1:3]), channels)
    return b.add_calibrated(ops.Conv, x, shape, window=window, groups=1, **fields)


def _ends(b: Builder, like: Array, dtype: np.dtype[np.generic]) -> Array:
    return b.random.choice(code_range(dtype), like.shape).astype(dtype)


def _extreme_pairs(b: Builder, config: Config) -> Tensor:
    """Codes and zero points at opposite ends, so that a pair's factors reach 510."""
    depth = b.between(config.columns + 1, 3 * config.span_bytes)
    shape, end = (1, b.between(1, 3), b.between(1, 4), depth), b.pick(code_range(b.dtype))
    x = Tensor(b.name("input"), shape, b.dtype, Quantization.of(0.03, end))
    b.add_input(x, _ends(b, np.empty(shape), b.dtype))

    def at_the_ends(weights: Tensor) -> Tensor:
        zero_points = _ends(b, weights.codes.scales, weights.dtype)
        codes = Quantization.of(weights.codes.scales, zero_points)
        return replace(weights, quantization=codes, data=_ends(b, weights.constant, weights.dtype))

    window = Window(Slide(), Slide.same(shape[2], b.between(1, 3)))
    return _conv(b, x, b.between(1, 2 * config.rows), window, at_the_ends)


def _padded_pairs(b: Builder, config: Config) -> Tensor:
    """Rows of an odd length, with padding on one side of a pair."""
    depth, taps = b.pick((1, 3, 5, 7, config.columns - 1, config.columns + 1)), b.pick((3, 5, 7, 9))
    x = b.random_tensor((1, b.between(1, 4), b.between(1, 8), depth))
    across = Slide(taps, b.between(1, 2), 1, taps - 1, b.between(0, taps - 1))
    window = Window(Slide.same(x.shape[1], b.between(1, 3)), across)
    return layers.conv_to(b, x, b.between(1, config.rows + 1), window)


def _narrow_weights(b: Builder, config: Config) -> Tensor:
    """Blocks of every width, or all so wide that they do not pack. Some sums span tiles."""
    longest = b.pick((4, 4, 30, config.weight_words)) * config.span_bytes
    x = b.random_tensor((1, 1, b.between(1, 2), b.between(config.columns + 1, longest)))

    def narrowed(weights: Tensor) -> Tensor:
        size = (*weights.shape[:3], -(-weights.shape[3] // 4))
        shifts = b.random.integers(0, b.pick((1, 9, 9)), (1, *size[1:])).repeat(4, 3)
        values = b.codes(weights.shape, np.int8) >> shifts[..., : weights.shape[3]]
        codes = Quantization.of(weights.codes.scales, 0)
        return replace(
            weights, dtype=np.dtype(np.int8), quantization=codes, data=values.astype("i1")
        )

    return _conv(b, x, b.between(1, 3 * config.rows), Window(), narrowed)


def _sliding(b: Builder, config: Config) -> Tensor:
    """Depthwise windows over an image that is long in one direction."""
    sizes = b.random.permutation([b.between(1, 8), b.between(6, 24)]).tolist()
    x = b.random_tensor((1, *sizes, b.pick((2, 4, 8, b.between(2, 3 * config.depthwise_lanes)))))
    kernel, stride, dilation = b.pick((2, 3, 3, 5, 7)), b.pick((1, 1, 2)), b.pick((1, 1, 1, 2))
    slides = (Slide.same(size, b.pick((kernel, kernel, 1)), stride, dilation) for size in sizes)
    return layers.conv_to(b, x, x.shape[3], Window(*slides), x.shape[3])


def _thin(b: Builder, config: Config) -> Tensor:
    """Few channels on a wide image, or a tall window on few channels."""
    x = b.random_tensor((1, b.between(4, 24), 4 * b.between(2, 6), b.between(1, 3)))
    if b.chance(0.3):
        return b.pick((layers.max_pool, layers.average_pool))(b, x)
    tall = b.chance(0.5)
    kernel = (b.between(5, 10), b.between(1, 2)) if tall else (b.between(1, 3), b.between(1, 3))
    slides = (
        Slide.same(size, k, b.between(1, 2)) for size, k in zip(x.shape[1:3], kernel, strict=True)
    )
    channels = b.between(config.rows, 4 * config.rows) if tall else b.between(1, config.rows // 2)
    return layers.conv_to(b, x, channels, Window(*slides))


_RECIPES = (_extreme_pairs, _padded_pairs, _narrow_weights, _sliding, _sliding, _thin)


def options_network(seed: Seed, style: Style, config: Config) -> Network:
    b = Builder(seed, style)
    return finish(b, [b.pick(_RECIPES)(b, config)])
