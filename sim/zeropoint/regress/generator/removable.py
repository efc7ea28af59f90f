"""Networks with work that the compiler can remove, next to work that it only nearly can."""

from dataclasses import replace
from functools import partial

import numpy as np

from zeropoint.golden import rules
from zeropoint.model import movement
from zeropoint.model import operators as ops
from zeropoint.model.formulas import Formula
from zeropoint.model.match import Match
from zeropoint.model.tensor import Array, Tensor, code_range
from zeropoint.model.window import Window
from zeropoint.regress.generator import layers
from zeropoint.regress.generator.builder import Builder, Style
from zeropoint.regress.generator.networks import Network, Seed, finish

_FAR = 1 << 24  # a bias that no sum of these layers outweighs
_MOST_ELEMENTS = 20_000


def _revise(b: Builder, weights: Array, biases: Array, **fields: ops.Bounds) -> Tensor:
    """The last operator again, with these values."""
    last = b.operators.pop()
    assert isinstance(last, ops.Conv)
    assert last.bias
    del b.values[last.output]
    return b.add(
        ops.Conv,
        last.input,
        last.output.shape,
        last.output.quantization,
        window=last.window,
        groups=last.groups,
        weights=replace(last.weights, data=weights),
        bias=replace(last.bias, data=biases.astype(np.int32)),
        **{"activation": last.activation} | fields,
    )


def _last_conv(b: Builder) -> tuple[ops.Conv, Array, Array]:
    """With a copy of its weights, and the code of real zero in each of them."""
    last = b.operators[-1]
    assert isinstance(last, ops.Conv)
    weights = last.weights.constant.copy()
    zeros = np.broadcast_to(last.weights.codes.spread(4)[1], weights.shape)
    return last, weights, zeros.astype(weights.dtype)


def _pruned(b: Builder, x: Tensor, convolve: layers.Recipe = layers.conv) -> Tensor:
    """Some outputs have no weights or always saturate, and some inputs have no weights, or one."""
    convolve(b, x)
    last, weights, zeros = _last_conv(b)
    (channels, *_, depth), share = weights.shape, b.pick((0.1, 0.3, 0.6))
    empty = b.random.random((channels, 1, 1, 1)) < share
    empty = empty | (b.random.random(depth) < share * (depth > 1))
    stray = b.random.random(weights.shape) < 1 / weights.size
    far = b.random.choice((0, -_FAR, _FAR), channels, p=(1 - share / 2, share / 4, share / 4))
    return _revise(b, np.where(empty & ~stray, zeros, weights), last.biases() + far)


def _almost_constant(b: Builder, x: Tensor, match: Match) -> Tensor:
    """At its greatest sum, a channel rises one code above the ReLU's bound, or just fails to.

    Each such channel has a pixel of the input that gives that sum.
    """
    layers.conv_to(b, x, b.between(2, 40), Window())
    last, weights, zeros = _last_conv(b)
    rule, (lowest, highest) = rules.rescale(last, match), code_range(x.dtype)
    sums = np.arange(1 << 12)[:, None] + np.zeros(last.channels, np.int64)
    first_step = (rule(sums, last.output.zero_point) > last.output.zero_point).argmax(0)
    pixels, biases = b.values[x].reshape(-1, x.shape[3]), last.biases()
    chosen = np.flatnonzero(b.random.random(last.channels) < 0.5)[: len(pixels)]
    pixels[: len(chosen)] = np.where(weights > zeros, highest, lowest)[chosen, 0, 0]
    biases[chosen] += (first_step - last.reach()[1])[chosen] - b.random.integers(0, 2, len(chosen))
    return _revise(b, weights, biases, activation=ops.RELU)


def _depthwise(b: Builder, x: Tensor) -> Tensor:
    return layers.conv_to(b, x, x.shape[3], layers.random_window(b, x, 3, True), x.shape[3])


def _residual(b: Builder, x: Tensor) -> Tensor:
    branch = _pruned(b, x, lambda b, x: layers.conv_to(b, x, x.shape[3], Window()))
    if not 1 / 16 < branch.scale / x.scale < 16:
        return branch
    return b.add_calibrated(b.pick((ops.Add, ops.Multiply)), x, x.shape, second=branch)


def _pad_pixels(b: Builder, x: Tensor) -> Tensor:
    return layers.pad(b, x, axes=(1, 2))


def _small_input(b: Builder) -> Tensor:
    shape = (b.pick((1, 1, 1, 2)), b.between(3, 12), b.between(3, 12), b.between(1, 20))
    return b.random_tensor(shape)


_BY_LANE: list[layers.Recipe] = [
    *(_depthwise, partial(_pruned, convolve=_depthwise), _residual, _pad_pixels) * 2,
    *(layers.pool_2x2, layers.max_pool, layers.average_pool, layers.mean, layers.relu),
    partial(layers.table, Formula.LEAKY_RELU),
]


def pruned_network(seed: Seed, style: Style, match: Match) -> Network:
    """Convolutions with channels to drop, and between them layers that work lane by lane."""
    b = Builder(seed, style)
    x = _small_input(b)
    x = _almost_constant(b, x, match) if b.chance(0.5) else _pruned(b, x)
    outputs = []
    for _ in range(b.between(1, 3)):
        for _ in range(b.between(0, 3)):
            x = b.pick(_BY_LANE)(b, x)
        if b.chance(0.1):
            outputs.append(x)
        x = b.pick((_pruned, _pruned, layers.conv_relu_pool, layers.dense))(b, x)
    return finish(b, [*outputs, x])


def _crop(b: Builder, x: Tensor) -> Tensor:
    axis = b.between(1, 3)
    start = b.between(0, x.shape[axis] // 2)
    indices = movement.along_axis(x.shape, axis, range(start, b.between(start + 1, x.shape[axis])))
    return b.add(movement.Slice, x, tuple(map(len, indices)), x.quantization, indices=indices)


def _swap_rows_and_columns(b: Builder, x: Tensor) -> Tensor:
    batch, height, width, channels = x.shape
    shape = (batch, width, height, channels)
    return b.add(movement.Transpose, x, shape, x.quantization, axes=(0, 2, 1, 3))


def _joined_branches(b: Builder, x: Tensor) -> Tensor:
    """The tensor, and convolutions of it with the same codes, one of which may be there twice."""
    axis, parts = b.between(0, 3), [x]
    for _ in range(b.between(1, 2)):
        channels = b.between(1, 12) if axis == 3 else x.shape[3]
        fields = layers.random_weights(b, x, (channels, 1, 1, x.shape[3]))
        shape = (*x.shape[:3], channels)
        parts.append(b.add(ops.Conv, x, shape, x.quantization, window=Window(), **fields))
    parts = [b.pick(parts) if b.chance(0.2) else parts[n] for n in b.random.permutation(len(parts))]
    shape = (*x.shape[:axis], sum(part.shape[axis] for part in parts), *x.shape[axis + 1 :])
    others = tuple(parts[1:])
    return b.add(movement.Concatenate, parts[0], shape, x.quantization, others=others, axis=axis)


def _planes_to_pixels(b: Builder) -> Tensor:
    """An NCHW picture, as PyTorch has it."""
    shape = (b.pick((1, 1, 2)), b.between(2, 5), b.between(2, 24), b.between(2, 24))
    x, axes = b.random_tensor(shape), (0, 2, 3, 1)
    return b.add(movement.Transpose, x, tuple(shape[n] for n in axes), x.quantization, axes=axes)


def _by_a_vector(b: Builder, x: Tensor) -> Tensor:
    other = b.random_tensor(x.shape[b.pick((2, 3, 3, 4)) :], x.scale, constant=b.chance(0.6))
    first, second = (other, x) if b.chance(0.3) else (x, other)
    return b.add_calibrated(b.pick((ops.Add, ops.Multiply)), first, x.shape, second=second)


_MOVES: list[layers.Recipe] = [
    *(_pad_pixels, _crop, _joined_branches) * 3,
    *(_swap_rows_and_columns, _by_a_vector, *layers.MOVING),
]
_READERS: list[layers.Recipe] = [
    *(layers.conv, layers.conv_relu_pool, _depthwise, _pruned, _residual, layers.dense),
    *(layers.grouped, layers.pool_2x2, layers.max_pool, layers.average_pool, layers.mean),
]


def folded_network(seed: Seed, style: Style) -> Network:
    """Chains of pads, slices, transposes and concatenations, with one reader or several."""
    b = Builder(seed, style)
    x = _planes_to_pixels(b) if b.chance(0.2) else _small_input(b)
    outputs = []
    for _ in range(b.between(1, 3)):
        for _ in range(b.between(1, 3)):
            if x.size < _MOST_ELEMENTS:
                x = b.pick(_MOVES)(b, x)
            if b.chance(0.15):
                outputs.append(b.pick(_READERS)(b, x) if b.chance(0.7) else x)
        x = b.pick(_READERS)(b, x)
    return finish(b, [tensor for tensor in dict.fromkeys([*outputs, x]) if tensor not in b.inputs])
