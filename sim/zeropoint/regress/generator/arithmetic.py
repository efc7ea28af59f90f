"""Networks of functions, extrema, sums, squared differences and matrix products."""

from dataclasses import replace

import numpy as np

from zeropoint.model import operators as ops
from zeropoint.model.arithmetic import MatMul, SquaredDifference, Sum
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import LISTED, Function, Term, float_constant
from zeropoint.model.movement import Broadcast
from zeropoint.model.tensor import Quantization, Tensor
from zeropoint.regress.generator import layers
from zeropoint.regress.generator.builder import Builder, Style
from zeropoint.regress.generator.networks import Network, Seed, finish, first_tensor

_MOST_MATRICES = 12


def _curve(b: Builder, x: Tensor) -> Tensor:
    others = (Formula.NEGATE, Formula.ERF, Formula.SOFTPLUS) * (b.style.format != "tflite")
    return b.add_calibrated(Function, x, x.shape, term=Term(b.pick((Formula.ABS, *others))))


def prelu(b: Builder, x: Tensor) -> Tensor:
    shape = b.pick(((1, 1, 1, x.shape[3]), (1, 1, 1, x.shape[3]), (1, x.shape[1], 1, 1)))
    term = Term(Formula.PRELU, (None, b.random_tensor(shape, 1 / 128, constant=True)))
    return b.add_calibrated(Function, x, x.shape, term=term)


def _normalization(b: Builder, x: Tensor) -> Tensor:
    """Gains of 1/2 put many results on ties, which no ramp follows under every rule."""
    if b.style.format == "tflite":
        return prelu(b, x)
    shape = (1, 1, 1, x.shape[3])
    gains = np.where(b.random.random(shape) < 0.2, 0.5, b.random.normal(0, 1, shape))
    offsets = b.random.normal(0, 30 * x.scale, shape) * b.chance(0.7)
    scaled = Term(Formula.MULTIPLY, (None, float_constant(b.name("gains"), gains)))
    term = Term(Formula.ADD, (scaled, float_constant(b.name("offsets"), offsets)))
    return b.add(Function, x, x.shape, x.quantization, term=term, activation=b.activation())


def _other(b: Builder, x: Tensor) -> Tensor:
    shape = tuple(size if b.chance(0.7) else 1 for size in x.shape)
    return b.random_tensor(shape, x.scale, constant=b.chance(0.3))


def _extremum(b: Builder, x: Tensor) -> Tensor:
    """TFLite's has one scale."""
    constant = replace(b.random_tensor(x.shape, constant=True), quantization=x.quantization)
    other = constant if b.style.format == "tflite" else _other(b, x)
    fields = {"second": other, "takes_smaller": b.chance(0.5)}
    return b.add(ops.Extremum, x, x.shape, x.quantization, None, **fields)


def _squared_difference(b: Builder, x: Tensor) -> Tensor:
    if b.style.format == "onnx":
        return _extremum(b, x)
    scale = (x.scale * 2 ** b.random.uniform(0, 4.5)) ** 2
    coding = Quantization.of(scale, x.limits[0] + b.pick((0, 0, 100)))
    return b.add(SquaredDifference, x, x.shape, coding, second=_other(b, x))


def _sum(b: Builder, x: Tensor) -> Tensor:
    axes = b.pick(((1, 2), (1,), (2,), (3,), (1, 3)))
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    return b.add_calibrated(Sum, x, shape, axes=axes)


def _matmul(b: Builder, x: Tensor) -> Tensor:
    stack = [size if size <= _MOST_MATRICES and b.chance(0.7) else 1 for size in x.shape[:2]]
    columns = layers.channel_count(b, 40)
    second = b.random_tensor((*stack, x.shape[3], columns), 0.003, constant=b.chance(0.3))
    return b.add_calibrated(MatMul, x, (*x.shape[:3], columns), second=second)


def _lookup(b: Builder, x: Tensor) -> Tensor:
    reals = b.random.normal(0, 60 * x.scale, 256).astype(np.float32)
    return b.add_calibrated(Function, x, x.shape, term=LISTED, reals=reals)


def _broadcast(b: Builder, x: Tensor) -> Tensor:
    other = _other(b, x)
    return b.add(Broadcast, other, x.shape, other.quantization)


def _computed_weights(b: Builder, x: Tensor) -> Tensor:
    window, channels = layers.random_window(b, x, 2, dilates=False), layers.channel_count(b, 20)
    weights = b.random_tensor((channels, *window.kernel, x.shape[3]), 0.003)
    shape = (x.shape[0], *window.outputs(*x.shape[1:3]), channels)
    return b.add_calibrated(ops.Conv, x, shape, window=window, groups=1, weights=weights, bias=None)


RECIPES = (_curve, prelu, _normalization, _extremum, _squared_difference, _sum, _matmul)
_WITHOUT_A_FILE = (_lookup, _broadcast, _computed_weights)  # the writers have no form for these


def arithmetic_network(seed: Seed, style: Style, depth: int = 3) -> Network:
    b = Builder(seed, style)
    x = first_tensor(b, large=False)
    for _ in range(depth):
        x = b.pick(RECIPES if style.format else RECIPES + _WITHOUT_A_FILE)(b, x)
    return finish(b, [x])
