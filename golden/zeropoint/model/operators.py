"""The operators of the graph. Each checks its own operands, so importers need not.

Images are NHWC. An operator that cannot run raises `UnsupportedError` when it is made.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from zeropoint.errors import printable, quoted
from zeropoint.model.fixed_point import FixedPoint
from zeropoint.model.qdq import QdqPattern
from zeropoint.model.tensor import (
    Array,
    Quantization,
    Shape,
    Tensor,
    UnsupportedError,
    check_shape,
    code_range,
    require,
    show_shape,
)
from zeropoint.model.window import Window

DIFFERENT_CODES = "its input and output differ in type, scale or zero point"
TAP_LIMIT = 1 << 16
WORK_LIMIT = 1 << 34
SUMS = replace(Quantization.of(1), limits=code_range(np.dtype(np.int32)))


class OutputShapeError(UnsupportedError):
    def __init__(self, output: Tensor, shape: Shape) -> None:
        super().__init__(
            f"its output has shape {show_shape(output.shape)}, "
            f"but its inputs give {show_shape(shape)}"
        )
        self.output, self.shape = output, shape


@dataclass(frozen=True)
class Origin:
    """Where an operator stands in the user's file."""

    index: int
    type: str
    name: str

    def __str__(self) -> str:
        return f"operator {self.index} ({printable(self.type)}, {quoted(self.name)})"


class Line(Origin):
    """In a text file, `index` is the line."""

    def __str__(self) -> str:
        name = f", {quoted(self.name)}" if self.name else ""
        return f"line {self.index} ({printable(self.type)}{name})"


@dataclass(frozen=True)
class Bounds:
    """An activation function that clamps, in real values."""

    lower: float = -math.inf
    upper: float = math.inf

    def __post_init__(self) -> None:
        require(self.lower <= self.upper, f"its bounds {self.lower} and {self.upper} are no range")


UNBOUNDED = Bounds()
RELU = Bounds(0.0)
RELU6 = Bounds(0.0, 6.0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Operator:
    origin: Origin
    input: Tensor
    output: Tensor
    activation: Bounds = UNBOUNDED
    rescale: FixedPoint | None = None  # from accumulator to output, if the model states it
    sum_codes: Quantization | None = None  # if the model gives the accumulators an int32 type
    through_float: bool = False  # StableHLO spells it in floats, between dequantize and quantize
    qdq: QdqPattern | None = None  # if an ONNX file has it as a float operator

    def __post_init__(self) -> None:
        self.check_types()
        shape = self.output_shape()
        if shape != self.output.shape:
            raise OutputShapeError(self.output, shape)
        require(
            self.work <= WORK_LIMIT,
            f"it takes {self.work:,} operations; the limit is {WORK_LIMIT:,}",
        )

    @property
    def operands(self) -> tuple[Tensor, ...]:
        """The tensors that flow in; not constant weights or biases."""
        return (self.input,)

    @property
    def macs(self) -> int:
        return 0

    @property
    def work(self) -> int:
        """The count of values that it reads, each as often as it is used."""
        return max(self.macs, self.input.size, self.output.size * len(self.operands))

    def check_types(self) -> None:
        for tensor in (*self.operands, self.output):
            require(tensor.codes.scales.all(), f"{tensor.label} has scale 0")
        for tensor in self._with_one_scale():
            require(tensor.scale > 0, f"{tensor.label} has scale 0")

    def _with_one_scale(self) -> tuple[Tensor, ...]:
        return *self.operands, self.output

    def output_shape(self) -> Shape:
        return self.input.shape

    def _slide(self, window: Window, channels: int) -> Shape:
        shape = self.input.shape
        require(len(shape) == 4, f"its input has shape {show_shape(shape)}; it needs 4 axes")
        taps = math.prod(window.kernel)
        require(taps <= TAP_LIMIT, f"its window has {taps:,} positions; the limit is {TAP_LIMIT:,}")
        padded = (
            shape[1] + window.y.before + window.y.after,
            shape[2] + window.x.before + window.x.after,
        )
        check_shape("its padded input", (shape[0], *padded, shape[3]), self.input.dtype)
        return (shape[0], *window.outputs(shape[1], shape[2]), channels)


@dataclass(frozen=True, eq=False, kw_only=True)
class Weighted(Operator):
    """bias + sum of (x - zx) * (w - zw). Axis 0 of the weights is the output channel."""

    weights: Tensor
    bias: Tensor | None = None

    @property
    def operands(self) -> tuple[Tensor, ...]:
        return (self.input, self.weights) if self.weights.data is None else (self.input,)

    @property
    def channels(self) -> int:
        return self.weights.shape[0]

    @property
    def macs(self) -> int:
        return self.output.size * (self.weights.size // self.channels)

    def check_types(self) -> None:
        super().check_types()
        require(
            self.weights.codes.axis in (None, 0),
            "its weights have scales along an axis that is not the output channel",
        )
        require(
            self.output.codes.axis in (None, len(self.output.shape) - 1),
            "its output has scales along an axis that is not the output channel",
        )
        require(self.weights.shape, "its weights are a single number")
        if self.bias is not None:
            require(self.bias.dtype == np.int32, f"its bias is {self.bias.dtype}, not int32")
            require(
                self.bias.constant.size == self.channels,
                f"it has {self.bias.size} biases for {self.channels} channels",
            )

    def _with_one_scale(self) -> tuple[Tensor, ...]:
        return (self.input,)

    def biases(self) -> np.ndarray[Shape, np.dtype[np.int64]]:
        values = self.bias.constant.ravel() if self.bias else np.zeros(self.channels)
        return values.astype(np.int64)

    def reach(self) -> tuple[Array, Array]:
        """Each channel's least and greatest accumulator, over all inputs and without wrapping."""
        weights, zero_points, biases = self.weights, self.weights.codes.zero_points, self.biases()
        least, most = (code - self.input.zero_point for code in code_range(self.input.dtype))
        if weights.data is None:
            ends = np.array(code_range(weights.dtype))[:, None] - zero_points
            sums = np.concatenate([ends * least, ends * most]) * (weights.size // self.channels)
            return biases + sums.min(0), biases + sums.max(0)
        centred = weights.data.reshape(self.channels, -1).astype(np.int16)
        centred -= zero_points[:, None].astype(np.int16)
        positive, negative = np.maximum(centred, 0).sum(1), np.minimum(centred, 0).sum(1)
        return (
            biases + positive * least + negative * most,
            biases + positive * most + negative * least,
        )

    def _check_kernel(self, weights: Shape, window: Window, groups: int) -> None:
        inputs = self.input.shape[3]
        require(
            len(weights) == 4
            and weights[1:3] == window.kernel
            and weights[3] * groups == inputs
            and self.channels % groups == 0,
            f"its weights of shape {show_shape(weights)} do not fit {inputs} input channels",
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Conv(Weighted):
    """Weights are [output channel, y, x, input channel of the group]."""

    window: Window
    groups: int = 1

    def output_shape(self) -> Shape:
        shape = self._slide(self.window, self.channels)
        self._check_kernel(self.weights.shape, self.window, self.groups)
        return shape


class Dense(Weighted):
    """Weights are [output channel, depth]. The input is read as rows of that depth."""

    def output_shape(self) -> Shape:
        weights = self.weights.shape
        require(
            len(weights) == 2 and self.input.size % weights[1] == 0,
            f"its weights of shape {show_shape(weights)} do not fit "
            f"an input of shape {show_shape(self.input.shape)}",
        )
        rows, leading = self.input.size // weights[1], self.output.shape[:-1]
        kept = self.input.shape[:-1] if len(leading) == len(self.input.shape) - 1 else ()
        fitting = (sizes for sizes in (leading, kept) if math.prod(sizes) == rows)
        return (*next(fitting, (rows,)), self.channels)


@dataclass(frozen=True, eq=False, kw_only=True)
class Pool(Operator):
    window: Window

    @property
    def work(self) -> int:
        return max(super().work, self.output.size * math.prod(self.window.kernel))

    def output_shape(self) -> Shape:
        for slide in (self.window.y, self.window.x):
            require(slide.dilation == 1, "its window is dilated")
            require(max(slide.before, slide.after) < slide.kernel, "a window is all padding")
        return self._slide(self.window, self.input.shape[-1] if self.input.shape else 0)


class MaxPool(Pool):
    def check_types(self) -> None:
        super().check_types()
        require(self.input.is_coded_like(self.output), DIFFERENT_CODES)

    @property
    def is_2x2(self) -> bool:
        """Whether the pool stage can do it: 2x2, stride 2, and padded only at the end."""
        slides = (self.window.y, self.window.x)
        return all((slide.kernel, slide.stride, slide.before) == (2, 2, 0) for slide in slides)


@dataclass(frozen=True, eq=False, kw_only=True)
class Requantize(Operator):
    """A change of scale, zero point or type. With an `activation` it is a separate ReLU."""

    def _with_one_scale(self) -> tuple[Tensor, ...]:
        return ()


@dataclass(frozen=True, eq=False, kw_only=True)
class AveragePool(Pool):
    counts_padding: bool = False  # divide by the whole window, also at the edges

    def divisors(self) -> tuple[list[int], list[int]]:
        """For each row and each column of the output, the window's length in that direction."""
        slides, sizes = (self.window.y, self.window.x), self.input.shape[1:3]
        rows, columns = (
            [slide.kernel] * slide.outputs(size) if self.counts_padding else slide.covered(size)
            for slide, size in zip(slides, sizes, strict=True)
        )
        return rows, columns


@dataclass(frozen=True, eq=False, kw_only=True)
class Mean(Operator):
    """The output may keep the reduced `axes`, with length 1, or drop them."""

    axes: tuple[int, ...]

    @property
    def count(self) -> int:
        return math.prod(self.input.shape[axis] for axis in self.axes)

    def output_shape(self) -> Shape:
        shape = self.input.shape
        if len(self.output.shape) == len(shape):
            return tuple(1 if axis in self.axes else size for axis, size in enumerate(shape))
        return tuple(size for axis, size in enumerate(shape) if axis not in self.axes)


@dataclass(frozen=True, eq=False, kw_only=True)
class Binary(Operator):
    """Element by element, with NumPy's broadcasting."""

    second: Tensor
    # With a stated `rescale`, how each centred operand is scaled first.
    first_rescale: FixedPoint | None = None
    second_rescale: FixedPoint | None = None

    def _with_one_scale(self) -> tuple[Tensor, ...]:
        return ()

    @property
    def operands(self) -> tuple[Tensor, ...]:
        return self.input, self.second

    @property
    def has_wide_codes(self) -> bool:
        return any(tensor.is_wide for tensor in (*self.operands, self.output))

    def output_shape(self) -> Shape:
        return broadcast_shape(self.input.shape, self.second.shape)


@dataclass(frozen=True, eq=False, kw_only=True)
class Add(Binary):
    subtracts: bool = False


class Multiply(Binary):
    @property
    def macs(self) -> int:
        return self.output.size


@dataclass(frozen=True, eq=False, kw_only=True)
class Extremum(Binary):
    takes_smaller: bool = False


class HostOperator(Operator):
    """Runs on the host, before or after the core."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Softmax(HostOperator):
    """Along the last axis, on codes or on floats."""

    beta: float = 1.0

    def check_types(self) -> None:
        require(self.input.shape, "its input is a single number")
        require(self.activation.lower <= 0 and self.activation.upper >= 1, "a clamp follows it")
        require(math.isfinite(self.beta) and self.beta > 0, f"its beta is {self.beta}")
        if not (self.input.is_float and self.output.is_float):
            super().check_types()


class Quantize(HostOperator):
    def check_types(self) -> None:
        require(self.input.is_float and self.output.codes, f"its input is {self.input.dtype}")


class Dequantize(HostOperator):
    def check_types(self) -> None:
        require(self.input.codes and self.output.is_float, f"its output is {self.output.dtype}")


def broadcast_shape(first: Shape, second: Shape) -> Shape:
    try:
        return np.broadcast_shapes(first, second)
    except ValueError:
        raise UnsupportedError(
            f"its inputs' shapes {show_shape(first)} and {show_shape(second)} do not broadcast"
        ) from None


def positive_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    """Axes that may count from the end, as counted from the start."""
    given = [int(axis) for axis in axes]
    require(all(-rank <= axis < rank for axis in given), f"it names axes {given} of only {rank}")
    return tuple(axis % rank for axis in given)


def as_sums(name: str, shape: Shape) -> Tensor:
    """The output of a `Weighted` operator that keeps its accumulators: its `sum_codes` are SUMS."""
    return Tensor(name, shape, np.dtype(np.int32), SUMS)
