"""Host operators on plain numbers (floats and indices), and those that give such numbers.

Those with a `compute` have one formula in every runtime, so importers can fold them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from zeropoint.errors import OperandError
from zeropoint.model import formulas
from zeropoint.model.formulas import COMPARISONS, Formula
from zeropoint.model.operators import DIFFERENT_CODES, UNBOUNDED, HostOperator, broadcast_shape
from zeropoint.model.tensor import CODE_TYPES, Array, Shape, Tensor, require, show_shape

FLOAT_MAC_LIMIT = 1 << 22  # for all of a model's float dense layers


def _require_floats(*tensors: Tensor) -> None:
    for tensor in tensors:
        require(tensor.is_float, f"it runs only on float32, and {tensor.label} is {tensor.dtype}")


def _require_same_codes(given: Tensor, output: Tensor) -> None:
    require(given.dtype == output.dtype, DIFFERENT_CODES)
    require(given.is_plain or given.is_coded_like(output), DIFFERENT_CODES)


def _sum(values: Array) -> Array:
    """Along the last axis, in order and in float64, as the C driver sums."""
    return np.cumsum(values, -1, np.float64)[..., -1]


def _without_axes(operator: HostOperator, axes: Sequence[int]) -> Shape:
    """The output may keep the axes, with length 1, or drop them."""
    shape = operator.input.shape
    if len(operator.output.shape) == len(shape):
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


class PlainOperator(HostOperator):
    def check_types(self) -> None:
        _require_floats(*self.operands, self.output)

    def compute(self, operands: Sequence[Array]) -> Array:
        """Within the activation's bounds, and in the output's type."""
        with np.errstate(all="ignore"):
            values = np.asarray(self._formula(*operands)).astype(self.output.dtype)
            if self.activation != UNBOUNDED:
                lower, upper = np.float32(self.activation.lower), np.float32(self.activation.upper)
                values = np.where(values < lower, lower, np.where(values > upper, upper, values))
        return values

    def _formula(self, *operands: Array) -> Array:
        raise NotImplementedError

    def _no_result(self, cause: str) -> OperandError:
        return OperandError(f"{self.origin} has no result for this input: {cause}; give another")


@dataclass(frozen=True, eq=False, kw_only=True)
class FloatFunction(PlainOperator):
    function: Formula

    def _formula(self, *operands: Array) -> Array:
        return formulas.FUNCTIONS[self.function](operands[0].astype(np.float64))


@dataclass(frozen=True, eq=False, kw_only=True)
class Arithmetic(PlainOperator):
    """Element by element, with NumPy's broadcasting."""

    second: Tensor
    operation: Formula

    @property
    def operands(self) -> tuple[Tensor, ...]:
        return self.input, self.second

    @property
    def macs(self) -> int:
        products = (Formula.MULTIPLY, Formula.PRELU, Formula.SQUARED_DIFFERENCE)
        return self.output.size if self.operation in products else 0

    def check_types(self) -> None:
        output = self.output
        for tensor in (*self.operands, output):
            require(tensor.is_plain, f"it does not run on codes, which {tensor.label} holds")
            require(tensor.dtype != np.bool_, "it does not run on bool")
            require(tensor.dtype == output.dtype, "its inputs and output differ in type")
        known = formulas.OF_FLOATS if output.is_float else formulas.OF_INTEGERS
        require(self.operation in known, f"it does not run on {output.dtype}")
        require(output.is_float or self.activation == UNBOUNDED, "it clamps integers")
        if self.divides_integers and self.second.data is not None:
            require(self.second.data.all(), "it divides by 0")

    @property
    def divides_integers(self) -> bool:
        return not self.output.is_float and self.operation in formulas.INTEGER_DIVISIONS

    def output_shape(self) -> Shape:
        return broadcast_shape(self.input.shape, self.second.shape)

    def _formula(self, *operands: Array) -> Array:
        if self.divides_integers and not operands[1].all():
            raise self._no_result("it divides by 0")
        known = formulas.OF_FLOATS if self.output.is_float else formulas.OF_INTEGERS
        return known[self.operation](*operands)


class Cast(PlainOperator):
    """Of the stored numbers, whatever they stand for. Integers wrap, and floats are truncated.

    A float beyond int32 (or int64, for that output) gives that type's least value, as on x86.
    """

    def check_types(self) -> None:
        for tensor in (self.input, self.output):
            usable = tensor.is_plain or tensor.dtype in CODE_TYPES
            require(usable, f"it does not cast {tensor.label}, which is {tensor.dtype}")
        require(self.output.dtype != np.bool_, "it does not cast to bool; compare with 0")

    @property
    def integer_limit(self) -> float:
        return 2.0 ** (63 if self.output.dtype == np.int64 else 31)

    def _formula(self, *operands: Array) -> Array:
        (values,), limit = operands, self.integer_limit
        if self.input.is_float and not self.output.is_float:
            return np.where(np.abs(values) < limit, values, -limit).astype(np.int64)
        return values


class Statistic(Enum):
    MAXIMUM = "maximum"
    MEAN = "mean"
    MINIMUM = "minimum"
    NORM = "norm"  # Euclidean
    SUM = "sum"


@dataclass(frozen=True, eq=False, kw_only=True)
class FloatReduce(PlainOperator):
    axes: tuple[int, ...]
    statistic: Statistic

    @property
    def macs(self) -> int:
        return self.input.size if self.statistic == Statistic.NORM else 0

    def output_shape(self) -> Shape:
        return _without_axes(self, self.axes)

    def rows(self, values: Array) -> Array:
        """The values that each output stands for, along a last axis."""
        moved = np.moveaxis(values, self.axes, range(-len(self.axes), 0))
        return moved.reshape(*self.output.shape, -1).astype(np.float64)

    def _formula(self, *operands: Array) -> Array:
        rows = self.rows(operands[0])
        statistics: dict[Statistic, Callable[[], Array]] = {
            Statistic.MAXIMUM: lambda: np.fmax.reduce(rows, -1, initial=-math.inf),
            Statistic.MEAN: lambda: _sum(rows) / rows.shape[-1],
            Statistic.MINIMUM: lambda: np.fmin.reduce(rows, -1, initial=math.inf),
            Statistic.NORM: lambda: np.sqrt(_sum(rows * rows)),
            Statistic.SUM: lambda: _sum(rows),
        }
        return np.asarray(statistics[self.statistic]())


class LogSoftmax(PlainOperator):
    """Along the last axis."""

    def output_shape(self) -> Shape:
        require(self.input.shape, "its input is a single number")
        return self.input.shape

    def _formula(self, *operands: Array) -> Array:
        below_top = operands[0].astype(np.float64) - operands[0].max(-1, keepdims=True)
        return np.asarray(below_top - np.log(_sum(np.exp(below_top)))[..., None])


@dataclass(frozen=True, eq=False, kw_only=True)
class FloatDense(PlainOperator):
    """Constant weights are [output channel, depth]. The input is read as rows of that depth."""

    weights: Tensor
    bias: Tensor | None = None

    @property
    def macs(self) -> int:
        return self.input.size * self.weights.shape[0]

    def check_types(self) -> None:
        _require_floats(self.input, self.output, self.weights, *filter(None, [self.bias]))
        require(self.weights.constant.ndim == 2, "its weights are not a matrix")
        channels = self.weights.shape[0]
        if self.bias:
            require(self.bias.constant.size == channels, "it has not one bias for each channel")

    def output_shape(self) -> Shape:
        channels, depth = self.weights.shape
        require(self.input.size % depth == 0, "its weights do not fit its input")
        rows, leading = self.input.size // depth, self.output.shape[:-1]
        return (*(leading if math.prod(leading) == rows else (rows,)), channels)

    def _formula(self, *operands: Array) -> Array:
        rows = operands[0].reshape(-1, 1, self.weights.shape[1]).astype(np.float64)
        biases = self.bias.constant.ravel() if self.bias else 0
        return np.reshape(_sum(rows * self.weights.constant) + biases, self.output.shape)


@dataclass(frozen=True, eq=False, kw_only=True)
class ArgExtremum(PlainOperator):
    """The index of the first largest value along an axis. A NaN counts only in the first place."""

    axis: int
    takes_smaller: bool = False
    takes_last: bool = False

    def check_types(self) -> None:
        given, output = self.input, self.output
        usable = given.dtype in (*CODE_TYPES, np.int32, np.float32)
        require(usable, f"it does not run on {given.dtype}")
        require(output.is_index, f"its output is {output.dtype}")

    def output_shape(self) -> Shape:
        return _without_axes(self, [self.axis])

    def _formula(self, *operands: Array) -> Array:
        rows = np.moveaxis(operands[0], self.axis, -1)
        best = rows == (np.fmin if self.takes_smaller else np.fmax).reduce(rows, -1)[..., None]
        last = rows.shape[-1] - 1 - best[..., ::-1].argmax(-1)
        found = np.where(np.isnan(rows[..., 0]), 0, last if self.takes_last else best.argmax(-1))
        return found.reshape(self.output.shape)


@dataclass(frozen=True, eq=False, kw_only=True)
class IndexedGather(PlainOperator):
    """Each index has a number for each of `axes`, which follow each other.

    If `is_nd` those numbers lie along the last axis of `indices`; else there is only one.
    """

    indices: Tensor
    axes: range
    is_nd: bool = False
    wraps: bool = False  # a negative number counts from the end

    @property
    def operands(self) -> tuple[Tensor, ...]:
        return self.input, self.indices

    @property
    def sizes(self) -> Shape:
        return self.input.shape[self.axes.start : self.axes.stop]

    def check_types(self) -> None:
        given, indices, output = self.input, self.indices, self.output
        require(indices.is_index, f"its indices are {indices.dtype}")
        _require_same_codes(given, output)
        require(len(self.sizes) == len(self.axes), "its indices name more axes than there are")

    def output_shape(self) -> Shape:
        shape, listed = self.input.shape, self.indices.shape[: -1 if self.is_nd else None]
        return (*shape[: self.axes.start], *listed, *shape[self.axes.stop :])

    def _formula(self, *operands: Array) -> Array:
        values, indices = operands
        if not _are_inside(indices, self.sizes, self.wraps):
            raise self._no_result(f"an index is outside {show_shape(self.sizes)}")
        picks = (*[slice(None)] * self.axes.start, *indices.reshape(-1, len(self.axes)).T)
        return np.reshape(values[picks], self.output.shape)


@dataclass(frozen=True, eq=False, kw_only=True)
class TopK(PlainOperator):
    """The largest values along an axis, in order, or their indices. Of equal ones, the first."""

    axis: int
    gives_indices: bool
    takes_smaller: bool = False

    def check_types(self) -> None:
        given, output = self.input, self.output
        usable = given.dtype in (*CODE_TYPES, np.int32, np.float32)
        require(usable, f"it does not run on {given.dtype}")
        if self.gives_indices:
            require(output.is_index, f"its indices are {output.dtype}")
        else:
            _require_same_codes(given, output)

    def output_shape(self) -> Shape:
        shape, axis = self.input.shape, self.axis
        require(len(self.output.shape) == len(shape), "its input and output differ in rank")
        require(self.count <= shape[axis], f"its k is {self.count}, of only {shape[axis]} values")
        return (*shape[:axis], self.count, *shape[axis + 1 :])

    @property
    def count(self) -> int:
        return self.output.shape[self.axis]

    @property
    def work(self) -> int:
        return self.input.size * self.count

    def _formula(self, *operands: Array) -> Array:
        """A NaN counts as the worst number."""
        keys = operands[0].astype(np.float64) * (1 if self.takes_smaller else -1)
        order = np.argsort(np.where(np.isnan(keys), np.inf, keys), self.axis, "stable")
        best = order.take(range(self.count), self.axis)
        return best if self.gives_indices else np.take_along_axis(operands[0], best, self.axis)


@dataclass(frozen=True, eq=False, kw_only=True)
class Compare(PlainOperator):
    """Element by element, with NumPy's broadcasting."""

    second: Tensor
    formula: Formula

    @property
    def operands(self) -> tuple[Tensor, ...]:
        return self.input, self.second

    def check_types(self) -> None:
        require(self.input.is_plain, f"it does not run on codes, which {self.input.label} holds")
        require(self.input.dtype == self.second.dtype, "its inputs differ in type")
        require(self.output.dtype == np.bool_, f"its output is {self.output.dtype}")

    def output_shape(self) -> Shape:
        return broadcast_shape(self.input.shape, self.second.shape)

    def _formula(self, *operands: Array) -> Array:
        return np.asarray(COMPARISONS[self.formula](*operands))


@dataclass(frozen=True, eq=False, kw_only=True)
class Select(PlainOperator):
    """`input` is the condition. All three broadcast."""

    if_true: Tensor
    if_false: Tensor

    @property
    def operands(self) -> tuple[Tensor, ...]:
        return self.input, self.if_true, self.if_false

    def check_types(self) -> None:
        require(self.input.dtype == np.bool_, f"its condition is {self.input.dtype}")
        for choice in (self.if_true, self.if_false):
            _require_same_codes(choice, self.output)

    def output_shape(self) -> Shape:
        choices = broadcast_shape(self.if_true.shape, self.if_false.shape)
        return broadcast_shape(self.input.shape, choices)

    def _formula(self, *operands: Array) -> Array:
        condition, if_true, if_false = operands
        return np.where(condition, if_true, if_false)


@dataclass(frozen=True, eq=False, kw_only=True)
class RealSums(PlainOperator):
    """The core's int32 sums as floats: sum * step + bias. Each array is along the last axis."""

    steps: Array
    biases: Array
    slack: Array  # how far from that a runtime can be, which sums in float32

    def check_types(self) -> None:
        require(self.input.dtype == np.int32, f"its input is {self.input.dtype}")
        _require_floats(self.output)

    def _formula(self, *operands: Array) -> Array:
        return np.asarray((operands[0] * self.steps).astype(np.float32) + self.biases)


def flat_picks(source: Tensor, indices: Tensor, wraps: bool) -> tuple[Array, Shape]:
    """For constant indices of several axes: one number for each, and the shape that it indexes."""
    require(indices.dtype.kind == "i", f"its indices are {indices.dtype}")
    count = indices.shape[-1]
    require(count <= len(source.shape), "its indices name more axes than there are")
    sizes, numbers = source.shape[:count], indices.constant.reshape(-1, count)
    require(_are_inside(numbers, sizes, wraps), f"an index is outside {show_shape(sizes)}")
    picks = np.ravel_multi_index(tuple(numbers.T), sizes, mode="wrap")
    return np.asarray(picks, np.int64), (math.prod(sizes), *source.shape[count:])


def _are_inside(indices: Array, sizes: Shape, wraps: bool) -> bool:
    numbers, ends = indices.reshape(-1, len(sizes)), np.array(sizes)
    return bool(((numbers >= -ends * wraps) & (numbers < ends)).all())
