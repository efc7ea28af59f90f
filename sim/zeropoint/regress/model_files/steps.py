"""A step of a random model: one operator with its helpers. Here is what the formats share."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from zeropoint.model.tensor import Array, Shape, code_range
from zeropoint.regress.model_files.choices import Choices

INT8, UINT8, FLOAT = np.dtype(np.int8), np.dtype(np.uint8), np.dtype(np.float32)
BOOL = np.dtype(bool)
RESOURCE = np.dtype(object)  # the handle of a TFLite variable
BRANCHING = 0.12  # the chance that a step reads any earlier tensor, and not the last
_TYPICAL_CODE = 64  # the distance from the zero point that calibration aims at


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of the file. Nothing about it is checked, as a file may be wrong."""

    name: str
    shape: Shape
    dtype: np.dtype[Any]
    scale: Any = None  # a float, or an array along `axis`
    zero_point: Any = 0
    axis: int = 0
    data: Array | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)  # others, by the format's names
    choices: int = 0  # of an input of indices: the rows that it picks from

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def typical(self) -> float:
        """The root mean square of the codes less the zero point."""
        if self.data is not None:
            centred = self.data.astype(float) - np.mean(self.zero_point)
            return max(float(np.sqrt(np.mean(centred**2))), 0.5)
        return math.hypot(_TYPICAL_CODE, (self.zero_point - middle(self.dtype)) / 2)


@dataclass(frozen=True)
class Node:
    """An operator of the file. `options` names a TFLite operator's table of attributes."""

    operator: str
    inputs: Sequence[Value | None]
    outputs: Sequence[Value]
    attributes: Mapping[str, Any]
    options: str | None = None
    initial: Value | None = None  # of the variable that a VAR_HANDLE names


class Slide(NamedTuple):
    """How a window moves along one axis."""

    kernel: int
    stride: int
    dilation: int = 1

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1


def middle(dtype: np.dtype[Any]) -> int:
    return 128 if dtype == UINT8 else 0


def other_sign(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return INT8 if dtype == UINT8 else UINT8


def as_stored(scale: ArrayLike) -> Any:
    """Rounded to float32."""
    return np.asarray(scale, np.float32).astype(float)[()]


class Step(Choices):
    """`earlier` are the tensors so far. `dtype` and `longest`, of an axis, are for new inputs."""

    def __init__(
        self,
        choices: tuple[str, float, Sequence[str]],
        name: str,
        earlier: Sequence[Value],
        dtype: np.dtype[Any],
        longest: int,
        version: int,
    ) -> None:
        super().__init__(*choices)
        self.earlier, self.dtype, self.longest, self.version = earlier, dtype, longest, version
        self.nodes: list[Node] = []
        self.branching = BRANCHING
        self._name, self._count = name, 0

    def reshaped(self, value: Value, shape: Shape) -> Value:
        raise NotImplementedError

    def quantized(self, value: Value) -> Value:
        raise NotImplementedError

    @property
    def ties(self) -> Choices | None:
        return self.odd("scales that make ties", least=0.45)

    def value(self, shape: Sequence[int], dtype: DTypeLike, *codes: Any, **rest: Any) -> Value:
        self._count += 1
        return Value(f"{self._name}{self._count}", tuple(shape), np.dtype(dtype), *codes, **rest)

    def constant(self, data: ArrayLike, dtype: DTypeLike, *codes: Any, **rest: Any) -> Value:
        array = np.asarray(data, dtype)
        return self.value(array.shape, dtype, *codes, data=array, **rest)

    def like(self, value: Value, shape: Sequence[int] | None = None) -> Value:
        shape = value.shape if shape is None else shape
        return self.value(shape, value.dtype, value.scale, value.zero_point)

    def new_shape(self, rank: int | None = None) -> Shape:
        rank = rank or self.pick(2, 3, 4, 4, 4)
        least, most = {1: (8, 90), 2: (8, 90), 3: (4, 12), 4: (3, 8)}.get(rank, (2, 4))
        sizes = [self.integer(least, most) for _ in range(rank)]
        if rank > 1:
            sizes[0] = odd.integer(2, 3) if (odd := self.odd("a batch above 1", 0.7)) else 1
        if odd := self.odd("an axis of length 1", 0.7):
            sizes[odd.integer(0, rank - 1)] = 1
        return tuple(min(size, self.longest) for size in sizes)

    def any_rank(self) -> int | None:
        return odd.pick(1, 5, 5, 6) if (odd := self.odd("rank 1, 5 or 6", 0.6)) else None

    def new_scale(self, least: float = -7, most: float = -2) -> float:
        scale = self.power(least, most)
        if (ties := self.ties) and ties.chance(0.5):
            scale = 2.0 ** round(math.log2(scale))
        if odd := self.odd("a very large or small scale", 0.4):
            scale *= 2.0 ** odd.pick(-24, -12, -6, 5, 10)
        return float(as_stored(scale))

    def new_zero_point(self, dtype: np.dtype[Any], reach: int = 100) -> int:
        zero_point = middle(dtype) + self.integer(-reach, reach)
        if dtype.itemsize > 1:
            return 0
        if odd := self.odd("an extreme zero point"):
            return odd.pick(*code_range(dtype), middle(dtype))
        return zero_point

    def new_input(self, shape: Shape, scale: float | None = None) -> Value:
        drawn = self.new_scale()
        zero_point = self.new_zero_point(self.dtype)
        return self.value(shape, self.dtype, as_stored(scale or drawn), zero_point)

    def tokens(self, shape: Shape, dtype: DTypeLike, rows: int) -> Value:
        return self.value(shape, dtype, choices=rows)

    def source(self, rank: int | None = None, scale: float | None = None) -> Value:
        """The codes that this step reads. `scale` is only for a new input."""
        if not self.earlier:
            return self.new_input(self.new_shape(rank or self.any_rank()), scale)
        branch = self.pick(*self.earlier)
        value = (
            branch if self.chance(self.branching) and branch.scale is not None else self.earlier[-1]
        )
        value = self.quantized(value) if value.scale is None else value
        if rank in (None, value.rank):
            return value
        return self.reshaped(value, self.factors(value.size, rank or 1))

    def factors(self, size: int, rank: int) -> Shape:
        """A shape with `size` values, and a batch of 1 where it has several axes."""
        sizes = [1] * min(rank - 1, 1)
        for left in range(rank - len(sizes), 1, -1):
            limit = 1.5 * size ** (1 / left)
            sizes.append(self.pick(*[n for n in range(1, int(limit) + 1) if size % n == 0][-2:]))
            size //= sizes[-1]
        return (*sizes, size)

    def codes(self, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
        return self.arrays().integers(*code_range(dtype), shape, dtype, endpoint=True)

    def operand(self, first: Value) -> Value:
        """A second operand that broadcasts against the first: a branch, an input or a constant."""
        kind = self.pick("branch", "branch", "input", "constant")
        shape = self.pick(first.shape, first.shape, first.shape[-1:], (1,) * first.rank)
        if odd := self.odd("any broadcast"):
            shape = tuple(odd.pick(size, 1) if size > 1 else odd.pick(1, 2) for size in first.shape)
            shape = shape[odd.integer(0, first.rank) :]
        scale = first.scale * self.power(-2, 2)
        if ties := self.ties:
            scale = first.scale * ties.pick(0.5, 1, 1, 2, 3)
        if odd := self.odd("operands of very unequal scales"):
            scale *= 2.0 ** odd.pick(-12, -9, -6, 6, 9, 12)
        dtype = other_sign(first.dtype) if self.odd("operands of two types", 0.3) else first.dtype
        codes = as_stored(scale), self.new_zero_point(dtype)
        if self.odd("one tensor as both operands", 0.4):
            return first
        fitting = [v for v in self.earlier if v.shape == first.shape and v is not first]
        if kind == "branch" and (fitting := [v for v in fitting if v.dtype == first.dtype]):
            return self.pick(*fitting)
        if kind == "constant":
            return self.constant(self.codes(shape, dtype), dtype, *codes)
        return self.value(shape, dtype, *codes)

    def result(
        self, source: Value, shape: Sequence[int], unit: float, typical: float, relu: bool = False
    ) -> Value:
        """An output for values of about `typical` times `unit`, the step that they come in."""
        ratio = typical / _TYPICAL_CODE * self.power(-0.7, 0.7)
        if ties := self.ties:
            ratio = max(2.0 ** round(math.log2(ratio)), 2) * ties.pick(1, 1, 1, 3)
        if odd := self.odd("an extreme ratio of scales"):
            ratio *= odd.pick(odd.power(-11, -5), odd.power(-11, -5), odd.power(4, 18))
        dtype = source.dtype
        dtype = other_sign(dtype) if self.odd("an output of the other sign", 0.5) else dtype
        zero_point = self.new_zero_point(dtype, 50)
        if relu and dtype.itemsize == 1 and not self.odd("a clamp that cuts off codes", 2, 0.1):
            zero_point = code_range(dtype)[0]
        return self.value(shape, dtype, as_stored(unit * ratio), zero_point)

    def kept(self, source: Value, shape: Sequence[int] | None = None, weight: float = 0.6) -> Value:
        """An output that converters give the input's scale and zero point."""
        scale, zero_point = source.scale, source.zero_point
        if odd := self.odd("a change of scale", weight):
            scale = as_stored(scale * odd.pick(0.5, 2, odd.power(-1, 1), 1 + 2.0**-20))
        if source.dtype.itemsize == 1 and (odd := self.odd("a change of zero point", weight / 2)):
            zero_point = middle(source.dtype) + odd.integer(-60, 60)
        return self.value(source.shape if shape is None else shape, source.dtype, scale, zero_point)

    def bound_on_tie(self, bound: float) -> float | None:
        """A scale that puts an activation's bound halfway between two codes."""
        odd = self.odd("a bound on a tie", 3)
        return float(as_stored(bound / (odd.integer(2, 70) + 0.5))) if odd else None

    def weights(self, shape: Shape, dtype: np.dtype[Any], axis: int, per_axis: bool) -> Value:
        random, count = self.arrays(), shape[axis] if per_axis else 1
        reach = 2 if self.ties else 127  # small sums land on ties more often
        centred = random.integers(-reach, reach, shape, endpoint=True)
        scales = self.new_scale(-9, -5) * 2 ** random.uniform(-1, 0, count)
        if self.ties:
            scales = np.full(count, self.new_scale(-9, -5)) / random.integers(1, 3, count)
        if odd := self.odd("weights at full scale"):
            centred = odd.arrays().choice(odd.pick([127], [-128], [-128, 127]), shape)
        if odd := self.odd("a dead channel", 0.4):
            scales[0] = odd.pick(0, 2.0**-40, 1e-9)
        zero_points = np.full(count, middle(dtype))
        if odd := self.odd("a weight zero point", 1.5):
            zero_points += odd.arrays().integers(-20, 20, odd.pick(1, 1, count))
        codes = (
            (as_stored(scales), zero_points) if per_axis else (as_stored(scales[0]), zero_points[0])
        )
        return self.constant(centred + middle(dtype), dtype, *codes, axis)

    def bias(self, source: Value, weights: Value, count: int) -> Value | None:
        reach = int(source.typical * weights.typical)
        data, scale = self.arrays().integers(-reach, reach, count), source.scale * weights.scale
        if self.odd("no bias", least=0.1):
            return None
        if odd := self.odd("a bias at the limit of int32", 0.3):
            data[0] = odd.pick(2**31 - 1, -(2**31), 2**24 + 1, 2**30)
        if odd := self.odd("a bias scale that is not the product", 1.5):
            scale = scale * odd.pick(0.5, 2, 3, 1.003, 1.008, 1.015, 0.97, odd.power(-3, 3))
        zero_point = np.zeros(np.shape(scale), int)
        if odd := self.odd("a bias zero point", 0.7):
            zero_point += odd.integer(-reach, reach)
        return self.constant(data, np.int32, as_stored(scale), zero_point[()])

    def sum_result(
        self, source: Value, weights: Value, shape: Sequence[int], taps: int, relu: bool
    ) -> Value:
        unit = source.scale * (float(np.max(weights.scale)) or 1.0)
        typical = math.sqrt(taps + 1) * source.typical * weights.typical
        return self.result(source, shape, unit, typical, relu)

    def slides(self, sizes: Sequence[int], dilates: bool) -> list[Slide]:
        """A window that fits into these sizes."""
        slides = []
        long_stride = self.odd("a stride longer than the kernel", 1.5)
        for size in sizes:
            kernel = min(self.pick(1, 2, 2, 3, 3, 3, 4, 5), size)
            stride, dilation = self.pick(1, 1, 2), self.pick(1, 1, 1, 1, 2, 3)
            if long_stride:
                kernel = min(kernel, long_stride.integer(1, 2))
                stride = kernel + long_stride.integer(1, 5)
            if not dilates or (kernel - 1) * dilation >= size:
                dilation = 1
            slides.append(Slide(kernel, stride, dilation))
        return slides

    def axis(self, rank: int, least: int = 0) -> tuple[int, int]:
        """An axis, and how the file writes it: from the start or from the end."""
        axis = self.integer(min(least, rank - 1), rank - 1)
        return axis, axis - rank * self.chance(0.3)

    def parts(self, size: int) -> list[int]:
        cuts = sorted({self.integer(1, size) for _ in range(2)} | {size})
        return [int(part) for part in np.diff([0, *cuts])]


S = TypeVar("S", bound=Step)


@dataclass(frozen=True)
class Recipe(Generic[S]):
    """`draw` adds an operator to a step and returns its result. `weight` says how often."""

    draw: Callable[[S], Value]
    weight: float = 1.0
    on_host: bool = False  # such a step is left out of a fully quantized network


def replaced(shape: Sequence[int], axis: int, *sizes: int) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def reduced(shape: Shape, axes: Sequence[int], keeps: bool) -> Shape:
    gone = {axis % len(shape) for axis in axes}
    return tuple(1 if i in gone else n for i, n in enumerate(shape) if keeps or i not in gone)
