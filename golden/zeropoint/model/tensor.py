"""Tensors and their quantization."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from zeropoint.errors import quoted
from zeropoint.files.reading import MIB

Array = NDArray[Any]
Shape = tuple[int, ...]

CODE_TYPES = (np.dtype(np.int8), np.dtype(np.uint8))
WIDE_TYPES = (np.dtype(np.int16), np.dtype(np.int32))
TENSOR_LIMIT = 64 * MIB
RANK_LIMIT = 8


class UnsupportedError(Exception):
    """Why a part of a model cannot run. The caller adds which file and operator."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise UnsupportedError(reason)


def show_shape(shape: Shape) -> str:
    return "[" + ",".join(map(str, shape)) + "]"


@dataclass(frozen=True, eq=False)
class Quantization:
    """real = scale * (code - zero point): one pair, or one for each index of `axis`."""

    scales: NDArray[np.float64]
    zero_points: NDArray[np.int64]
    axis: int | None = None
    limits: tuple[int, int] | None = None  # a narrow range of codes, or any range of wide codes

    @classmethod
    def of(cls, scales: ArrayLike, zero_points: ArrayLike = 0, axis: int = 0) -> "Quantization":
        """Scales are rounded to float32, as model files store them."""
        with np.errstate(over="ignore", invalid="ignore"):
            rounded = np.asarray(scales, np.float32).astype(np.float64).ravel()
        offsets = np.asarray(zero_points, np.int64).ravel()
        require(
            offsets.size in (1, rounded.size),
            f"it has {rounded.size} scales for {offsets.size} zero points",
        )
        offsets = np.broadcast_to(offsets, rounded.shape).copy()
        return cls(rounded, offsets, axis if rounded.size > 1 else None)

    def equals(self, other: "Quantization") -> bool:
        return (
            (self.axis, self.limits) == (other.axis, other.limits)
            and np.array_equal(self.scales, other.scales)
            and np.array_equal(self.zero_points, other.zero_points)
        )

    def of_channel(self, index: int) -> "Quantization":
        if self.axis is None:
            return self
        scales, zero_points = self.scales[[index]], self.zero_points[[index]]
        return replace(self, scales=scales, zero_points=zero_points, axis=None)

    def reals(self, codes: Array) -> Array:
        """It is one product in float32 in every runtime."""
        scales, zero_points = self.spread(codes.ndim)
        with np.errstate(over="ignore"):
            return np.asarray((codes - zero_points).astype(np.float32) * scales.astype(np.float32))

    def spread(self, rank: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """Scales and zero points, shaped to broadcast against a tensor of this rank."""
        shape = [-1 if axis == self.axis else 1 for axis in range(rank)]
        return self.scales.reshape(shape), self.zero_points.reshape(shape)


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value of static shape. Two tensors are the same only if they are the same object."""

    name: str
    shape: Shape
    dtype: np.dtype[Any]
    quantization: Quantization | None = None
    data: Array | None = None  # set for a constant
    # How the file stores it, which can change the runtime's kernel:
    was_sparse: bool = False
    had_4_bits: bool = False

    def __post_init__(self) -> None:
        check_shape(self.label, self.shape, self.dtype)
        if self.quantization is not None and (self.dtype in CODE_TYPES or self.is_wide):
            self._check_quantization(self.quantization)

    def _check_quantization(self, quantization: Quantization) -> None:
        scales, zero_points, axis = quantization.scales, quantization.zero_points, quantization.axis
        # A constant's channel may have scale 0: converters write that for all-zero weights.
        usable = np.isfinite(scales) & (scales >= 0 if self.data is not None else scales > 0)
        if not usable.all():
            raise UnsupportedError(
                f"{self.label} has scale {scales[~usable][0]:g}, which is not positive and finite"
            )
        lowest, highest = code_range(self.dtype)
        outside = zero_points[(zero_points < lowest) | (zero_points > highest)]
        if outside.size:
            raise UnsupportedError(
                f"{self.label} has zero point {outside[0]}, which is outside {self.dtype}"
            )
        require(
            axis is None or (0 <= axis < len(self.shape) and self.shape[axis] == scales.size),
            f"{self.label} has {scales.size} scales for axis {axis} of {show_shape(self.shape)}",
        )

    @property
    def label(self) -> str:
        return f"tensor {quoted(self.name)}"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def is_wide(self) -> bool:
        """Whether it holds int16 or int32 codes. Those have `limits`, which a bias has not."""
        return self.dtype in WIDE_TYPES and bool(self.quantization and self.quantization.limits)

    @property
    def limits(self) -> tuple[int, int]:
        """The lowest and the highest code."""
        return (self.quantization and self.quantization.limits) or code_range(self.dtype)

    @property
    def is_signed(self) -> bool:
        return self.dtype.kind == "i"

    @property
    def is_float(self) -> bool:
        return self.dtype == np.float32

    @property
    def is_plain(self) -> bool:
        """Whether it holds floats, indices or truth values, and not codes."""
        return self.is_float or self.is_index or self.dtype == np.bool_

    @property
    def is_index(self) -> bool:
        return self.dtype in (np.int32, np.int64) and self.quantization is None

    @property
    def has_one_scale(self) -> bool:
        """Whether it holds codes, and one scale and zero point are for all of them."""
        holds_codes = self.dtype in CODE_TYPES or self.is_wide
        return holds_codes and self.quantization is not None and self.quantization.axis is None

    @cached_property
    def codes(self) -> Quantization:
        """The quantization of a tensor that must hold codes."""
        require(
            self.dtype in CODE_TYPES or self.is_wide,
            f"{self.label} is {self.dtype}, where only int8 and uint8 run",
        )
        if self.quantization is None:
            raise UnsupportedError(f"{self.label} has no scale and zero point")
        return self.quantization

    @property
    def constant(self) -> Array:
        if self.data is None:
            raise UnsupportedError(f"{self.label} is computed, where a constant is needed")
        return self.data

    @cached_property
    def scale(self) -> float:
        return float(self._per_tensor().scales[0])

    @cached_property
    def zero_point(self) -> int:
        return int(self._per_tensor().zero_points[0])

    def _per_tensor(self) -> Quantization:
        require(
            self.codes.axis is None, f"{self.label} has a scale per channel; it needs one scale"
        )
        return self.codes

    def is_coded_like(self, other: "Tensor") -> bool:
        return self.dtype == other.dtype and self.codes.equals(other.codes)


def check_shape(label: str, shape: Shape, dtype: np.dtype[Any]) -> None:
    """Refuse a shape before anything of that size is allocated."""
    require(len(shape) <= RANK_LIMIT, f"{label} has {len(shape)} axes; the limit is {RANK_LIMIT}")
    require(
        all(size > 0 for size in shape),
        f"{label} has shape {show_shape(shape)}, with an empty or unknown axis",
    )
    size = math.prod(shape) * dtype.itemsize
    require(
        size <= TENSOR_LIMIT,
        f"{label} has {-(-size // MIB)} MiB; the limit is {TENSOR_LIMIT // MIB} MiB",
    )


@cache
def code_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    limits = np.iinfo(dtype)
    return int(limits.min), int(limits.max)


def all_codes(dtype: np.dtype[Any]) -> Array:
    """The 256 codes in the order of their bits, so that a code's byte is its index."""
    return np.arange(256, dtype=np.uint8).view(dtype)


def centred_codes(tensor: Tensor) -> NDArray[np.int64]:
    """`all_codes` less the tensor's zero point."""
    return all_codes(tensor.dtype).astype(np.int64) - tensor.zero_point


def stack(values: Sequence[Array]) -> Array:
    """Inferences follow each other along the first axis."""
    return (
        values[0]
        if len(values) == 1
        else np.concatenate([np.atleast_1d(value) for value in values])
    )


def stack_outputs(inferences: Iterable[Sequence[Array]]) -> list[Array]:
    """From each inference's outputs to one stacked array for each output."""
    return [stack(values) for values in zip(*inferences, strict=True)]
