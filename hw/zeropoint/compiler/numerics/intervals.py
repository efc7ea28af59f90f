"""The least and the greatest code that a kernel can give in each channel, over all inputs.

This follows the records and tables, so it bounds what the hardware computes, in every rule.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.numerics.scaling import hardware_codes
from zeropoint.golden.rounding import clamp
from zeropoint.isa.modes import MacMode
from zeropoint.model.tensor import Array, all_codes, code_range
from zeropoint.model.window import Slide

_INT32 = code_range(np.dtype(np.int32))


class Interval(NamedTuple):
    """Both ends belong to it. Channels are the last axis."""

    least: Array
    most: Array

    @classmethod
    def whole(cls, dtype: np.dtype[Any], channels: int) -> "Interval":
        return cls(*(np.full(channels, end) for end in code_range(dtype)))

    def join(self, other: "Interval") -> "Interval":
        return Interval(np.minimum(self.least, other.least), np.maximum(self.most, other.most))


def centred_weights(kernel: Kernel) -> Array:
    """[channel, y, x, depth], less their zero points."""
    weights = kernel.weights
    if weights is None:
        weights = np.ones((1, *kernel.window.kernel, 1), np.uint8)
    zero_points = kernel.records.weight_zero_point
    return np.subtract(weights, zero_points.reshape(-1, 1, 1, 1).astype(np.int16))


def padded_taps(kernel: Kernel) -> Array:
    """[y, x] of the window: whether that tap lies outside the source for any result."""

    def along(slide: Slide, outputs: int, size: int) -> Array:
        first = np.arange(slide.kernel) * slide.dilation - slide.before
        return np.asarray((first < 0) | (first + (outputs - 1) * slide.stride >= size))

    window, results, source = kernel.window, kernel.results, kernel.source
    rows = along(window.y, results.rows, source.rows)
    return np.asarray(rows[:, None] | along(window.x, results.columns, source.columns))


def tap_interval(kernel: Kernel, source: Interval) -> Interval:
    """[y, x, source channel] of what each tap reads, less the zero point."""
    fill, zero_point = as_codes(kernel.source.tensor.dtype, (kernel.fill, kernel.zero_point))
    with_fill, padded = source.join(Interval(fill, fill)), padded_taps(kernel)[..., None]
    return Interval(
        *(np.where(padded, *ends) - zero_point for ends in zip(with_fill, source, strict=True))
    )


def accumulator_ends(kernel: Kernel, sources: list[Interval]) -> Array | None:
    """[end, channel], or None where nothing is known. Each source has one interval a channel."""
    if (sums := _sums(kernel, sources)) is None:
        return None
    ends = np.zeros((2, kernel.results.channels), np.int64) + kernel.records.bias
    ends += np.array(sums, np.int64)
    wraps = (ends[0] < _INT32[0]) | (ends[1] > _INT32[1])
    return np.where(wraps, np.array(_INT32)[:, None], ends)


def result_interval(kernel: Kernel, sources: list[Interval]) -> Interval:
    """The results are 8-bit codes."""
    records = kernel.records
    if (ends := accumulator_ends(kernel, sources)) is None:
        return Interval.whole(kernel.target.tensor.dtype, kernel.results.channels)
    # The requantizer is monotone, and the pool gives only codes that it got.
    codes = hardware_codes(ends, records.scaling, records.zero_point)
    return Interval(*clamp(codes, records.lower, records.upper))


def as_codes(dtype: np.dtype[Any], values: ArrayLike) -> Array:
    """Bytes as the numbers that the core reads them as."""
    return np.array(values).astype(dtype).astype(np.int64)


def _sums(kernel: Kernel, sources: list[Interval]) -> Interval | None:
    """Without the bias. None where nothing is known."""
    if kernel.loaded or any(view.tensor.dtype.itemsize > 1 for view in kernel.sources):
        return None
    if kernel.mode == MacMode.LOOKUP or kernel.second:
        if kernel.window.kernel != (1, 1) or padded_taps(kernel).any():
            return None
        if kernel.mode == MacMode.LOOKUP:
            return _entries(kernel, sources)
        return _products(kernel, *sources) if kernel.mode == MacMode.LANES else None
    if kernel.mode == MacMode.DOT and kernel.weights is None:
        return None
    weights, taps = centred_weights(kernel), tap_interval(kernel, sources[0])
    if kernel.mode == MacMode.MAXIMUM:
        return Interval(*(end.max((0, 1)) for end in taps)) if (weights == 1).all() else None
    # A tap's products lie around that of its middle code. Both terms are doubled.
    summing = "cyxd,yxd->c" if kernel.mode == MacMode.DOT else "cyxd,yxc->c"
    centre = np.einsum(summing, weights, taps.most + taps.least)
    spread = np.einsum(summing, np.abs(weights), taps.most - taps.least)
    return Interval((centre - spread) // 2, (centre + spread) // 2)


def _entries(kernel: Kernel, sources: list[Interval]) -> Interval:
    assert kernel.table is not None
    least, most = np.zeros((2, kernel.results.channels), np.int64)
    for view, source, table in zip(
        kernel.sources, sources, kernel.table.astype(np.int64).reshape(-1, 256), strict=False
    ):
        codes = all_codes(view.tensor.dtype)
        reached = (codes >= source.least[:, None]) & (codes <= source.most[:, None])
        least += np.where(reached, table, table.max()).min(1)
        most += np.where(reached, table, table.min()).max(1)
    return Interval(least, most)


def _products(kernel: Kernel, first: Interval, second: Interval) -> Interval:
    """The first operand takes the weights' way through the array."""
    types = [view.tensor.dtype for view in kernel.sources]
    weights = np.array(first) - kernel.records.weight_zero_point
    corners = weights[:, None] * (np.array(second) - as_codes(types[1], kernel.zero_point))
    return Interval(corners.min((0, 1)), corners.max((0, 1)))
