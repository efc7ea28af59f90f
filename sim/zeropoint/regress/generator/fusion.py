"""Networks that aim at fused adds and functions, overlapped tiles and the second cycle."""

from dataclasses import replace

import numpy as np

from zeropoint.isa.config import Config
from zeropoint.model import operators as ops
from zeropoint.model.formulas import Formula
from zeropoint.model.tensor import Quantization, Tensor, code_range
from zeropoint.model.window import Slide, Window
from zeropoint.regress.generator import arithmetic, layers
from zeropoint.regress.generator.builder import Builder, Style
from zeropoint.regress.generator.networks import Network, Seed, finish


def _same_size(b: Builder, x: Tensor) -> Tensor:
    """Sums of one beat need residuals as fast as they can come. Long ones keep the banks busy."""
    if b.chance(0.5):
        return layers.conv_to(b, x, x.shape[3], Window())
    window = Window(*(Slide.same(size, b.pick((1, 3, 3, 5))) for size in x.shape[1:3]))
    return layers.conv_to(b, x, x.shape[3], window, b.pick((1, x.shape[3], x.shape[3])))


def _add(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    if not 1 / 64 < x.scale / y.scale < 64:
        return y
    first, second = b.pick(((x, y), (y, x)))
    fields = {"second": second, "activation": b.activation(), "subtracts": b.chance(0.2)}
    return b.add_calibrated(ops.Add, first, x.shape, **fields)


def _residual(b: Builder, x: Tensor) -> Tensor:
    return _add(b, x, _same_size(b, x))


def _extremes(b: Builder, x: Tensor) -> Tensor:
    """Both operands are mostly at one end or the other."""
    y = layers.conv_to(b, x, x.shape[3], Window())
    conv = b.operators.pop()
    assert isinstance(conv, ops.Conv)
    fields = {"weights": conv.weights, "bias": conv.bias, "window": conv.window}
    y = b.add(ops.Conv, x, y.shape, Quantization.of(y.scale / 16, y.zero_point), **fields)
    other = b.random_tensor(x.shape, y.scale)
    b.values[other] = b.random.choice(code_range(b.dtype), x.shape).astype(b.dtype)
    return _add(b, other, y)


def _maximum_of_product(b: Builder, x: Tensor) -> Tensor:
    """A PReLU, as some converters write it."""
    slopes = b.random_tensor((1, 1, 1, x.shape[3]), 1 / 256, constant=True)
    scaled = b.add(ops.Multiply, x, x.shape, x.quantization, second=slopes)
    return b.add(ops.Extremum, scaled, x.shape, x.quantization, None, second=x, takes_smaller=False)


def _gated(b: Builder, x: Tensor) -> Tensor:
    """A SiLU."""
    return b.add_calibrated(ops.Multiply, x, x.shape, second=layers.table(Formula.LOGISTIC, b, x))


def _function(b: Builder, x: Tensor) -> Tensor:
    if b.chance(0.3):
        return layers.table(b.pick((Formula.TANH, Formula.HARD_SWISH, Formula.LEAKY_RELU)), b, x)
    return b.pick((_maximum_of_product, _gated, arithmetic.prelu, layers.requantize))(b, x)


def _long_sums(b: Builder, x: Tensor) -> Tensor:
    """Large biases make short sums too long for one cycle."""
    fields = layers.random_weights(b, x, (x.shape[3], 1, 1, x.shape[3]))
    if bias := fields["bias"]:
        most = 1 << b.between(17, 24)
        fields["bias"] = replace(bias, data=b.random.integers(-most, most, bias.shape, np.int32))
    return b.add_calibrated(ops.Conv, x, x.shape, window=Window(), groups=1, **fields)


def fusion_network(seed: Seed, style: Style, config: Config) -> Network:
    b = Builder(seed, style)
    unit = b.pick((config.requant_lanes, config.rows, config.depthwise_lanes))
    channels = b.pick((unit, 2 * unit, 3 * unit, b.between(1, 3 * unit), b.between(1, 4)))
    x = b.random_tensor((1, b.between(1, 20), b.between(1, 20), channels))
    outputs = []
    for _ in range(b.between(1, 3)):
        x = b.pick((_residual, _residual, _extremes, _same_size, _long_sums, layers.max_pool))(b, x)
        outputs += [x] * b.chance(0.15)  # which is stored while the next layer reads it
        x = _function(b, x) if b.chance(0.6) else x
    return finish(b, list(dict.fromkeys([*outputs, x])))
