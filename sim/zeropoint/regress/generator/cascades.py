"""Networks whose tensors do not fit on chip, so that their layers run in bands or in parts."""

import math

from zeropoint.isa.config import Config
from zeropoint.model import movement
from zeropoint.model import operators as ops
from zeropoint.model.graph import Graph
from zeropoint.model.state import Variable
from zeropoint.model.tensor import Array, Tensor
from zeropoint.model.window import Slide, Window
from zeropoint.regress.generator import layers, resampling
from zeropoint.regress.generator.builder import Builder, Style
from zeropoint.regress.generator.networks import Network, Seed, finish
from zeropoint.regress.generator.states import finish_with_state, with_earlier_rows

_MOST_CHANNELS = 24  # which keeps the MACs few, for tensors of this size


def _window(b: Builder, x: Tensor, keeps_size: bool = False) -> Window:
    slides = []
    for size in x.shape[1:3]:
        kernel, dilation = b.pick((1, 2, 3, 3, 3, 5)), b.pick((1, 1, 1, 1, 2, 3, 7))
        stride = 1 if keeps_size else b.pick((1, 1, 1, 2, 3))
        valid = Slide(kernel, stride, dilation)
        is_valid = not keeps_size and b.chance(0.3) and valid.extent <= size
        slides.append(valid if is_valid else Slide.same(size, kernel, stride, dilation))
    return Window(*slides)


def _depthwise(b: Builder, x: Tensor, keeps_size: bool = False) -> Tensor:
    return layers.conv_to(b, x, x.shape[3], _window(b, x, keeps_size), x.shape[3])


def _pointwise(b: Builder, x: Tensor, channels: int = 0) -> Tensor:
    return layers.conv_to(b, x, channels or b.between(1, _MOST_CHANNELS), Window())


def _conv(b: Builder, x: Tensor) -> Tensor:
    return layers.conv_to(b, x, b.between(1, 12), _window(b, x))


def _pooled(b: Builder, x: Tensor) -> Tensor:
    return layers.pool_2x2(b, b.pick((_pointwise, _depthwise, layers.relu))(b, x))


def _residual(b: Builder, x: Tensor) -> Tensor:
    y = _depthwise(b, _pointwise(b, x) if b.chance(0.5) else x, keeps_size=True)
    first, second = b.pick(((x, y := _pointwise(b, y, x.shape[3])), (y, x)))
    kind = ops.Add if 1 / 16 < first.scale / second.scale < 16 and b.chance(0.8) else ops.Multiply
    return b.add_calibrated(kind, first, x.shape, second=second)


def _branches(b: Builder, x: Tensor) -> Tensor:
    """Joined along the channels, as in a fire or an inception module."""
    first = _pointwise(b, x)
    second = b.add(
        ops.Requantize, y := _depthwise(b, x, keeps_size=True), y.shape, first.quantization
    )
    shape = (*x.shape[:3], first.shape[3] + second.shape[3])
    return b.add(movement.Concatenate, first, shape, first.quantization, others=(second,), axis=3)


def _enlarged(b: Builder, x: Tensor) -> Tensor:
    if min(x.shape[1:3]) > 6:
        x = layers.pool_2x2(b, layers.pool_2x2(b, x))
    return b.pick((resampling.transposed_conv, resampling.nearest))(b, x)


_RECIPES: list[layers.Recipe] = [
    *[_residual, _depthwise, _pointwise] * 3,
    *[_conv, _pooled, _branches] * 2,
    *(layers.max_pool, layers.relu, layers.pad, layers.strided_slice, _enlarged),
]


def _large_tensor(b: Builder, config: Config) -> Tensor:
    size = config.activation_bytes * b.random.uniform(0.35, 1.3)
    batch, channels = b.pick((1, 1, 1, 1, 2)), b.between(1, _MOST_CHANNELS)
    pixels = size / batch / channels
    height = 1 if b.chance(0.1) else max(round(math.sqrt(pixels) * b.random.uniform(0.5, 3)), 2)
    return b.random_tensor((batch, height, max(round(pixels / height), 1), channels))


def _chain(b: Builder, x: Tensor, config: Config) -> list[Tensor]:
    """Its outputs. It ends early where its tensors have grown."""
    outputs = []
    for _ in range(b.between(2, 5)):
        x = b.pick(_RECIPES)(b, x)
        outputs += [x] * b.chance(0.12)
        if x.size > 2 * config.activation_bytes:
            break
    return list(dict.fromkeys([*outputs, x]))


def cascade_network(seed: Seed, style: Style, config: Config) -> Network:
    b = Builder(seed, style)
    return finish(b, _chain(b, _large_tensor(b, config), config))


def cascade_with_state(seed: Seed, style: Style, config: Config) -> tuple[Graph, list[list[Array]]]:
    """A chain behind the last rows of earlier inferences, and the inputs of some."""
    b, variables = Builder(seed, style), list[Variable]()
    x = _large_tensor(b, config)
    x = with_earlier_rows(b, _pointwise(b, x) if b.chance(0.5) else x, variables)
    return finish_with_state(b, _chain(b, x, config), variables, frames=2)


def long_sum_network(seed: Seed, style: Style, config: Config) -> Network:
    """A few pixels, whose sums outgrow the weight buffer up to three times."""
    b = Builder(seed, style)
    height, width = b.between(1, 6), b.between(3, 7)
    kernel = b.pick(((1, 1), (3, 3), (1, 5), (2, 3)))
    stride, dilation = b.pick((1, 1, 2)), b.pick((1, 1, 2))
    length = config.weight_words * config.span_bytes * b.random.uniform(0.6, 3.2)
    x = b.random_tensor((1, height, width, math.ceil(length / math.prod(kernel))))
    window = Window(
        *(
            Slide.same(n, own, stride, dilation)
            for n, own in zip((height, width), kernel, strict=True)
        )
    )
    y = layers.conv_to(
        b, layers.relu(b, x) if b.chance(0.5) else x, b.between(1, 2 * config.rows + 3), window
    )
    return finish(b, [layers.pool_2x2(b, y) if b.chance(0.2) else y])
