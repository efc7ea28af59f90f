"""One recipe for each kind of layer: from a builder and a 4-axis tensor to a new 4-axis tensor."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from zeropoint.model import movement
from zeropoint.model import operators as ops
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import CURVES, Function, curve_term
from zeropoint.model.tensor import Quantization, Shape, Tensor, code_range
from zeropoint.model.window import Slide, Window
from zeropoint.regress.generator.builder import Builder

MOST_CHANNELS = 130
_MOST_ELEMENTS = 60_000
_MOST_MACS = 3_000_000


def channel_count(b: Builder, most: int = MOST_CHANNELS) -> int:
    return min(b.between(1, b.pick((4, 12, 20, 40, MOST_CHANNELS))), max(most, 1))


def random_window(b: Builder, x: Tensor, most_kernel: int, dilates: bool) -> Window:
    same, slides = b.chance(0.6), []
    for size in x.shape[1:3]:
        kernel, stride = b.between(1, most_kernel), b.pick((1, 1, 1, 2, 2, 3))
        dilation = b.pick((1, 1, 1, 2, 3)) if dilates else 1
        if same and b.style.format != "tflite" and b.chance(0.4):
            slide = Slide(
                kernel, stride, dilation, b.between(0, kernel - 1), b.between(0, kernel - 1)
            )
        else:
            slide = (
                Slide.same(size, kernel, stride, dilation)
                if same
                else Slide(kernel, stride, dilation)
            )
        slides.append(
            slide
            if slide.outputs(size) > 0 and slide.extent <= size + slide.before + slide.after
            else Slide(1, stride)
        )
    return Window(*slides)


def random_weights(b: Builder, x: Tensor, shape: Shape) -> dict[str, Tensor | None]:
    """Weights whose products with `x` stay near its own size, and a bias to match."""
    count = shape[0] if b.chance(0.7) and (b.style.format != "tflite" or x.is_signed) else 1
    depth = math.prod(shape[1:])
    scales = 2 ** b.random.uniform(-1, 1, count) / 74 / math.sqrt(depth)
    dtype = b.dtype if b.style.format else np.dtype(b.pick((np.int8, np.uint8)))
    values, middle = b.codes(shape, dtype), code_range(dtype)[0] + 128
    zero_points = np.full(count, middle)
    if b.style.format is None or dtype == np.uint8:
        zero_points += b.random.integers(-20, 21, 1 if b.style.format else count)
    else:
        values = np.maximum(values, -127)
    weights = Tensor(b.name("weights"), shape, dtype, Quantization.of(scales, zero_points), values)
    biases = (b.random.normal(0, 2000 * math.sqrt(depth), shape[0]) * b.chance(0.9)).astype(
        np.int32
    )
    if b.style.saturates and b.chance(0.3):  # the sum then wraps, one way or the other
        biases[b.between(0, shape[0] - 1)] = b.pick(code_range(biases.dtype))
    bias_scales = Quantization.of(x.scale * weights.codes.scales)
    return {
        "weights": weights,
        "bias": Tensor(b.name("bias"), biases.shape, biases.dtype, bias_scales, biases),
    }


def _convolve(b: Builder, x: Tensor, window: Window, groups: int, most_width: int) -> Tensor:
    pixels, depth = x.shape[0] * math.prod(window.outputs(*x.shape[1:3])), x.shape[3] // groups
    room = min(_MOST_ELEMENTS, _MOST_MACS // (depth * math.prod(window.kernel))) // pixels // groups
    channels = groups * channel_count(b, min(most_width, room, MOST_CHANNELS // groups))
    return conv_to(b, x, channels, window, groups)


def conv_to(b: Builder, x: Tensor, channels: int, window: Window, groups: int = 1) -> Tensor:
    shape = (x.shape[0], *window.outputs(*x.shape[1:3]), channels)
    fields = random_weights(b, x, (channels, *window.kernel, x.shape[3] // groups))
    return b.add_calibrated(
        ops.Conv, x, shape, window=window, groups=groups, activation=b.activation(), **fields
    )


def conv(b: Builder, x: Tensor) -> Tensor:
    return _convolve(
        b, x, random_window(b, x, b.pick((1, 3, 3, 5)), dilates=True), 1, MOST_CHANNELS
    )


def depthwise(b: Builder, x: Tensor) -> Tensor:
    return _convolve(b, x, random_window(b, x, 4, dilates=True), x.shape[3], b.pick((1, 1, 3, 9)))


def grouped(b: Builder, x: Tensor) -> Tensor:
    groups = b.pick([n for n in range(2, x.shape[3]) if x.shape[3] % n == 0] or [1])
    return _convolve(b, x, random_window(b, x, 3, dilates=True), groups, MOST_CHANNELS)


def pool_2x2(b: Builder, x: Tensor) -> Tensor:
    same = b.chance(0.5) or 1 in x.shape[1:3]
    window = Window(*(Slide.same(size, 2, 2) if same else Slide(2, 2) for size in x.shape[1:3]))
    shape = (x.shape[0], *window.outputs(*x.shape[1:3]), x.shape[3])
    return b.add(ops.MaxPool, x, shape, x.quantization, window=window)


def conv_relu_pool(b: Builder, x: Tensor) -> Tensor:
    x = b.pick((conv, conv, depthwise))(b, x)
    if b.chance(0.3):
        x = b.add(
            ops.Requantize, x, x.shape, x.quantization, activation=b.pick((ops.RELU, ops.RELU6))
        )
    return pool_2x2(b, x)


def dense(b: Builder, x: Tensor) -> Tensor:
    depth = b.pick((x.shape[3], x.size // x.shape[0]))
    rows = x.size // depth
    channels = channel_count(
        b, min(_MOST_ELEMENTS // rows, _MOST_MACS // 8 // x.size * min(rows, 8))
    )
    flat = b.add(movement.Reshape, x, (rows, depth), x.quantization)
    fields = random_weights(b, flat, (channels, depth))
    y = b.add_calibrated(ops.Dense, flat, (rows, channels), activation=b.activation(), **fields)
    leading = x.shape[:3] if depth == x.shape[3] else (rows, 1, 1)
    return b.add(movement.Reshape, y, (*leading, channels), y.quantization)


def max_pool(b: Builder, x: Tensor) -> Tensor:
    window = random_window(b, x, 4, dilates=False)
    shape = (x.shape[0], *window.outputs(*x.shape[1:3]), x.shape[3])
    return b.add(ops.MaxPool, x, shape, x.quantization, window=window, activation=b.activation())


def average_pool(b: Builder, x: Tensor) -> Tensor:
    window = random_window(b, x, 4, dilates=False)
    if not b.style.float_averages:
        window = Window(Slide(x.shape[1]), Slide(x.shape[2]))
    shape = (x.shape[0], *window.outputs(*x.shape[1:3]), x.shape[3])
    if b.style.format == "tflite" or b.chance(0.5):
        return b.add(
            ops.AveragePool, x, shape, x.quantization, window=window, activation=b.activation()
        )
    return b.add_calibrated(ops.AveragePool, x, shape, window=window, counts_padding=b.chance(0.3))


def mean(b: Builder, x: Tensor) -> Tensor:
    axes = b.pick(((1, 2), (1, 2), (1,), (2,), (3,), (1, 3)))
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    return b.add_calibrated(ops.Mean, x, shape, axes=axes)


def _binary(kind: type[ops.Binary], b: Builder, x: Tensor, **fields: bool) -> Tensor:
    """The other operand is a branch of the network if one fits; else a constant or a new input."""
    branches = [
        tensor
        for tensor in b.values
        if tensor is not x
        and tensor.dtype == x.dtype
        and len(tensor.shape) == 4
        and all(own in (1, size) for own, size in zip(tensor.shape, x.shape, strict=True))
        and 1 / 16 < tensor.scale / x.scale < 16
    ]
    if branches and b.chance(0.7):
        other = b.pick(branches)
    else:
        shape = tuple(size if b.chance(0.7) else 1 for size in x.shape)
        other = b.random_tensor(shape, x.scale, constant=b.chance(0.6))
    first, second = (other, x) if b.chance(0.3) else (x, other)
    return b.add_calibrated(
        kind, first, x.shape, second=second, activation=b.activation(), **fields
    )


def table(curve: Formula, b: Builder, x: Tensor) -> Tensor:
    lowest = code_range(b.dtype)[0]
    fixed = {
        Formula.LOGISTIC: Quantization.of(1 / 256, lowest),
        Formula.TANH: Quantization.of(1 / 128, lowest + 128),
    }
    if curve in fixed:
        return b.add(Function, x, x.shape, fixed[curve], term=curve_term(curve))
    # Without positive values the output's scale would be far finer, which TFLite refuses.
    if curve == Formula.HARD_SWISH and int(b.values[x].max()) < x.zero_point + 8:
        return b.add(Function, x, x.shape, x.quantization, term=curve_term(curve))
    slope = float(np.float32(b.random.uniform(0.01, 0.6))) if curve == Formula.LEAKY_RELU else 0.0
    return b.add_calibrated(Function, x, x.shape, term=curve_term(curve, slope))


def requantize(b: Builder, x: Tensor) -> Tensor:
    if b.style.format == "onnx":  # ONNX Runtime merges two quantizations with nothing between
        return relu(b, x)
    return b.add_calibrated(ops.Requantize, x, x.shape)


def relu(b: Builder, x: Tensor) -> Tensor:
    return b.add_calibrated(ops.Requantize, x, x.shape, activation=b.pick((ops.RELU, ops.RELU6)))


def pad(b: Builder, x: Tensor, axes: tuple[int, ...] = (1, 2, 3)) -> Tensor:
    margins = tuple(
        (b.between(0, 2), b.between(0, 2)) if axis in axes and b.chance(0.6) else (0, 0)
        for axis in range(4)
    )
    shape = tuple(size + sum(margin) for size, margin in zip(x.shape, margins, strict=True))
    value = x.zero_point if b.chance(0.7) else b.between(*code_range(b.dtype))
    return b.add(movement.Pad, x, shape, x.quantization, margins=margins, value=value)


def strided_slice(b: Builder, x: Tensor) -> Tensor:
    indices = [range(x.shape[0])]
    for size in x.shape[1:]:
        kept = range(
            b.between(0, size // 3), size - b.between(0, (size - 1) // 3), b.pick((1, 1, 2, 3))
        )
        backward = range(kept[-1], max(kept[0] - 1, -1), -kept.step)
        indices.append(backward if b.chance(0.15) else kept)
    return b.add(
        movement.Slice, x, tuple(map(len, indices)), x.quantization, indices=tuple(indices)
    )


def concatenate(b: Builder, x: Tensor) -> Tensor:
    axis = b.between(1, 3)
    shape = (*x.shape[:axis], b.between(1, min(x.shape[axis], 5)), *x.shape[axis + 1 :])
    constant = Tensor(b.name("constant"), shape, x.dtype, x.quantization, b.codes(shape))
    branch = (
        b.add(ops.Requantize, x, x.shape, x.quantization, activation=ops.RELU)
        if x.size < _MOST_ELEMENTS // 2
        else None
    )
    parts = [x, *filter(None, [branch, constant if b.chance(0.5) or branch is None else None])]
    parts = [parts[n] for n in b.random.permutation(len(parts))]
    joined = (*x.shape[:axis], sum(part.shape[axis] for part in parts), *x.shape[axis + 1 :])
    return b.add(
        movement.Concatenate, parts[0], joined, x.quantization, others=tuple(parts[1:]), axis=axis
    )


def transpose(b: Builder, x: Tensor) -> Tensor:
    axes = (0, *b.pick(((1, 3, 2), (2, 1, 3), (2, 3, 1), (3, 1, 2), (3, 2, 1))))
    return b.add(
        movement.Transpose, x, tuple(x.shape[axis] for axis in axes), x.quantization, axes=axes
    )


Recipe = Callable[[Builder, Tensor], Tensor]
COMPUTING: list[Recipe] = [
    *[conv, conv_relu_pool] * 3,
    *[depthwise, dense] * 2,
    *[partial(_binary, ops.Add)] * 2,
    *(grouped, pool_2x2, max_pool, average_pool, mean, requantize, relu),
    partial(_binary, ops.Add, subtracts=True),
    partial(_binary, ops.Multiply),
    *(partial(table, curve) for curve in CURVES),
]
MOVING: list[Recipe] = [pad, strided_slice, concatenate, transpose]
