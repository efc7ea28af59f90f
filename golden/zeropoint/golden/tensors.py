"""The four stages as formulas on arrays. Images are NHWC."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from zeropoint.golden.rounding import Rescale, saturate, wrap_int32
from zeropoint.model.tensor import Array
from zeropoint.model.window import Window


def centre(codes: Array, zero_point: ArrayLike) -> NDArray[np.int32]:
    return np.asarray(codes.astype(np.int32) - np.asarray(zero_point, np.int32))


def taps(image: Array, window: Window, padding: int) -> Iterator[tuple[int, int, Array]]:
    """For each (y, x) of the kernel, the pixel under it at every position of the window."""
    down, across = window.y, window.x
    rows, columns = window.outputs(*image.shape[1:3])
    margins = ((0, 0), (down.before, down.after), (across.before, across.after), (0, 0))
    padded = np.pad(image, margins, constant_values=padding)
    for y in range(down.kernel):
        for x in range(across.kernel):
            shifted = padded[
                :, y * down.dilation :: down.stride, x * across.dilation :: across.stride
            ]
            yield y, x, shifted[:, :rows, :columns]


def convolve(
    centred: Array, centred_weights: Array, bias: Array, window: Window, groups: int = 1
) -> NDArray[np.int32]:
    """bias + sum of (x - zx) * (w - zw), wrapped to 32 bits. Padding is real zero."""
    channels, *_, depth = centred_weights.shape
    shape = (centred.shape[0], *window.outputs(*centred.shape[1:3]), channels)
    # float64 is exact here, as no sum nears 2**53, and its matrix product is the fast one.
    total = np.zeros((groups, int(np.prod(shape[:3])), channels // groups))
    for y, x, pixels in taps(centred, window, padding=0):
        by_group = pixels.reshape(-1, groups, depth).transpose(1, 0, 2).astype(np.float64)
        weights = centred_weights[:, y, x].reshape(groups, -1, depth).transpose(0, 2, 1)
        total += by_group * weights if depth == 1 else by_group @ weights.astype(np.float64)
    return wrap_int32(total.transpose(1, 0, 2).reshape(shape) + bias)


def requantize(accumulator: Array, rule: Rescale, zero_point: int, dtype: np.dtype[Any]) -> Array:
    return saturate(rule(np.atleast_1d(accumulator), zero_point), dtype).reshape(accumulator.shape)


def relu(codes: Array, lower: int, upper: int) -> Array:
    """For a plain ReLU, `lower` is the output zero point."""
    return np.asarray(np.clip(codes, lower, upper))


def max_pool(codes: Array, window: Window) -> Array:
    """A padded position never wins."""
    pixels = (tap for _, _, tap in taps(codes, window, padding=np.iinfo(codes.dtype).min))
    largest = next(pixels)
    for tap in pixels:
        largest = np.maximum(largest, tap)
    return largest


def window_sums(values: Array, window: Window) -> Array:
    """Added in the kernel's raster order, which matters for floats. Padding adds nothing."""
    pixels = (tap for _, _, tap in taps(values, window, padding=0))
    total = next(pixels).copy()
    for tap in pixels:
        total += tap
    return total
