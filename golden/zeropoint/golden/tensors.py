"""The four stages as formulas on arrays. Images are NHWC."""

import math
from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import ArrayLike, NDArray

from zeropoint.golden.rounding import Rescale, saturate, wrap_int32
from zeropoint.model.tensor import Array
from zeropoint.model.window import Window

_FLOAT32_INTEGERS = 1 << 24
_FEWEST_TERMS = 64  # of a sum that is worth taking in float32
_MOST_GATHERED = 1 << 22  # input values, for one matrix product


def centre(codes: Array, zero_point: ArrayLike) -> NDArray[np.int32]:
    return np.asarray(codes.astype(np.int32) - np.asarray(zero_point, np.int32))


def windows(image: Array, window: Window, padding: int) -> Array:
    """A view: [batch, row, column] of the output, [y, x] of the kernel, and the channel."""
    (down, across), (batch, height, width, channels) = (window.y, window.x), image.shape
    sizes = down.before + height + down.after, across.before + width + across.after
    padded = image
    if sizes != (height, width):
        padded = np.full((batch, *sizes, channels), padding, image.dtype)
        padded[:, down.before : down.before + height, across.before : across.before + width] = image
    first, y, x, last = padded.strides
    return as_strided(
        padded,
        (batch, *window.outputs(height, width), *window.kernel, channels),
        (first, y * down.stride, x * across.stride, y * down.dilation, x * across.dilation, last),
        writeable=False,
    )


def taps(image: Array, window: Window, padding: int) -> Iterator[Array]:
    """For each place of the kernel in raster order, the pixel under it in every window."""
    seen = windows(image, window, padding)
    return (seen[:, :, :, y, x] for y, x in np.ndindex(window.kernel))


def convolve(
    centred: Array, centred_weights: Array, bias: Array, window: Window, groups: int = 1
) -> NDArray[np.int32]:
    """bias + sum of (x - zx) * (w - zw), wrapped to 32 bits. Padding is real zero."""
    channels, *_, depth = centred_weights.shape
    # Floats have the fast matrix product, and are exact while no sum outgrows their mantissa.
    terms = _FLOAT32_INTEGERS // max(_magnitude(centred) * _magnitude(centred_weights), 1)
    precision, terms = (np.float32, terms) if terms >= _FEWEST_TERMS else (np.float64, 1 << 30)
    integers = partial(np.asarray, dtype=np.int32) if precision is np.float32 else wrap_int32
    seen = windows(centred.astype(precision), window, padding=0)
    weights: Array = centred_weights.astype(precision).reshape(groups, channels // groups, -1)
    total = np.empty((*seen.shape[:3], channels), np.int32)
    total[:] = wrap_int32(np.asarray(bias))
    if channels == groups and depth == 1 and weights.shape[2] <= terms:
        kernel = weights.reshape(channels, *window.kernel).transpose(1, 2, 0).copy()
        return total + integers(np.einsum("nrcyxk,yxk->nrck", seen, kernel))
    rows = max(_MOST_GATHERED // seen[:, 0].size, 1)
    for band in (slice(first, first + rows) for first in range(0, seen.shape[1], rows)):
        pixels: Array = seen[:, band].reshape(-1, math.prod(window.kernel), groups, depth)
        pixels = pixels.transpose(2, 0, 1, 3).reshape(groups, len(pixels), -1)
        for part in (slice(first, first + terms) for first in range(0, weights.shape[2], terms)):
            sums = pixels[..., part] @ weights[..., part].transpose(0, 2, 1)
            total[:, band] += integers(sums).transpose(1, 0, 2).reshape(total[:, band].shape)
    return total


def _magnitude(values: Array) -> int:
    return max(int(values.max()), -int(values.min()))


def requantize(accumulator: Array, rule: Rescale, zero_point: int, dtype: np.dtype[Any]) -> Array:
    return saturate(rule(np.atleast_1d(accumulator), zero_point), dtype).reshape(accumulator.shape)


def relu(codes: Array, lower: int, upper: int) -> Array:
    """For a plain ReLU, `lower` is the output zero point."""
    return np.asarray(np.clip(codes, lower, upper))


def max_pool(codes: Array, window: Window) -> Array:
    """A padded position never wins."""
    return np.asarray(reduce(np.maximum, taps(codes, window, padding=np.iinfo(codes.dtype).min)))


def window_sums(values: Array, window: Window) -> Array:
    """Floats are added in the kernel's raster order. Padding adds nothing."""
    if values.dtype.kind != "f":
        return np.asarray(windows(values, window, padding=0).sum((3, 4), values.dtype))
    return np.asarray(reduce(np.add, taps(values, window, padding=0)))
