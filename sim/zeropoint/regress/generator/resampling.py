"""Networks around a resize, a transposed convolution or a gather."""

import math

import numpy as np

from zeropoint.model.gather import Gather, Mirror, Picks, mirroring, picked_shape, repeating
from zeropoint.model.resampling import Bilinear, TransposedConv
from zeropoint.model.tensor import Tensor
from zeropoint.model.window import Slide, Window
from zeropoint.regress.generator import layers
from zeropoint.regress.generator.builder import Builder, Style
from zeropoint.regress.generator.networks import Network, Seed, finish

_MIRRORS: tuple[Mirror, ...] = ("reflect", "symmetric", "edge", "wrap")


def _new_sizes(b: Builder, x: Tensor) -> tuple[int, int]:
    factor = b.pick((2, 2, 3, 4, 0, 0))
    height, width = (size * factor or b.between(1, 3 * size) for size in x.shape[1:3])
    return height, width


def bilinear(b: Builder, x: Tensor) -> Tensor:
    sizes, mode = _new_sizes(b, x), b.between(0, 2)
    fields = {"sizes": sizes, "aligns_corners": mode == 1, "centres_pixels": mode == 2}
    return b.add(Bilinear, x, (x.shape[0], *sizes, x.shape[3]), x.quantization, **fields)


def transposed_conv(b: Builder, x: Tensor) -> Tensor:
    """TFLite has no dilation, and only SAME or VALID. No file has scales for each group."""
    is_tflite, same, depth = b.style.format == "tflite", b.chance(0.5), x.shape[3]
    slides, sizes = [], []
    for size in x.shape[1:3]:
        slide = Slide(
            b.between(1, 5), b.pick((1, 2, 2, 3)), 1 if is_tflite else b.pick((1, 1, 2, 3))
        )
        whole = (size - 1) * slide.stride + slide.extent
        if is_tflite:
            sizes.append(size * slide.stride if same else whole)
            before = max(whole - sizes[-1], 0) // 2
        else:
            before = b.between(0, (whole - 1) // 2)
            sizes.append(b.between((whole - before + 1) // 2, whole - before + slide.stride - 1))
        slides.append(Slide(slide.kernel, slide.stride, slide.dilation, before))
    groups = 1 if b.style.format else b.pick((1, 1, depth, math.gcd(depth, 6)))
    channels = groups * (layers.channel_count(b, 24) if groups == 1 else b.pick((1, 1, 3)))
    window = Window(*slides)
    fields = layers.random_weights(b, x, (channels, *window.kernel, depth // groups))
    return b.add_calibrated(
        TransposedConv,
        x,
        (x.shape[0], *sizes, channels),
        window=window,
        sizes=tuple(sizes),
        groups=groups,
        activation=b.activation(),
        **fields,
    )


def _nearest_picks(b: Builder, x: Tensor) -> Picks:
    sizes = enumerate(_new_sizes(b, x), 1)
    return {axis: np.arange(size) * x.shape[axis] // size for axis, size in sizes}


def nearest(b: Builder, x: Tensor) -> Tensor:
    picks = _nearest_picks(b, x)
    return b.add(Gather, x, picked_shape(x.shape, picks), x.quantization, picks=picks)


def _picks(b: Builder, x: Tensor) -> Picks:
    """Those of a nearest resize, a mirror padding, a tile, or any."""
    shape, kind = x.shape, b.between(0, 3)
    if kind == 0:
        return _nearest_picks(b, x)
    if kind == 1:
        margins = [(b.between(0, 3), b.between(0, 3)) for _ in shape[1:]]
        return mirroring(x, [(0, 0), *margins], b.pick(_MIRRORS))
    if kind == 2:
        return repeating(x, [size * b.pick((1, 1, 2, 3)) for size in shape])
    axis = b.between(0, 3)
    return {axis: b.random.integers(0, shape[axis], b.between(1, 2 * shape[axis]))}


def gather(b: Builder, x: Tensor) -> Tensor:
    picks = _picks(b, x)
    return b.add(Gather, x, picked_shape(x.shape, picks), x.quantization, picks=picks)


def resampling_network(seed: Seed, style: Style) -> Network:
    """With a layer before it or behind it, its tensors are on chip; else they are external."""
    b = Builder(seed, style)
    shape = (b.pick((1, 1, 1, 2)), b.between(1, 7), b.between(1, 7), layers.channel_count(b, 36))
    x = b.random_tensor(shape)
    if b.chance(0.5):
        x = layers.relu(b, x)
    x = b.pick((bilinear, transposed_conv, *[gather] * (style.format is None)))(b, x)
    if b.chance(0.5):
        x = b.pick((layers.relu, layers.conv_relu_pool))(b, x)
    return finish(b, [x])
