"""Bilinear resizing and transposed convolution as formulas on arrays. Images are NHWC."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zeropoint.golden.rounding import Integers, wrap_int32
from zeropoint.model.resampling import TransposedConv
from zeropoint.model.tensor import Array


class Taps(NamedTuple):
    """Along one axis, an output is (total - share) * input[first] + share * input[first + 1]."""

    firsts: Integers
    shares: Integers
    total: int

    @classmethod
    def at(cls, steps: Array, total: int, size: int) -> "Taps":
        """For positions in whole steps of 1 / total, on an axis of this size. In lowest terms."""
        firsts, shares = np.divmod(np.clip(steps, 0, (size - 1) * total).astype(np.int64), total)
        common = math.gcd(total, *np.unique(shares).tolist())
        return cls(firsts, shares // common, total // common)

    @property
    def seconds(self) -> Integers:
        return self.firsts + (self.shares > 0)


def interpolate(image: Array, rows: Taps, columns: Taps) -> Array:
    """The weighted sums, which are `rows.total * columns.total` times the means."""
    steps = sorted(((1, rows), (2, columns)), key=lambda s: len(s[1].firsts) / image.shape[s[0]])
    for axis, taps in steps:  # the smaller result first
        shares = taps.shares.reshape(-1, *[1] * (3 - axis))
        first, second = image.take(taps.firsts, axis), image.take(taps.seconds, axis)
        image = (taps.total - shares) * first + shares * second
    return image


def convolve_transposed(
    operator: TransposedConv, centred: Array, centred_weights: Array
) -> NDArray[np.int32]:
    """Each input pixel adds its products with the kernel to the output, on top of the bias."""
    groups, depth = operator.groups, centred_weights.shape[3]
    total = np.zeros(operator.output.shape)  # float64 is exact here
    for y, x in itertools.product(*map(range, operator.window.kernel)):
        (rows, ys), (columns, xs) = operator.landing(1, y), operator.landing(2, x)
        if rows and columns:
            pixels = centred[:, rows.start : rows.stop, columns.start : columns.stop]
            by_group = pixels.reshape(-1, groups, depth).transpose(1, 0, 2).astype(np.float64)
            weights = centred_weights[:, y, x].reshape(groups, -1, depth).transpose(0, 2, 1)
            products = (by_group @ weights.astype(np.float64)).transpose(1, 0, 2)
            landed = total[:, ys.start : ys.stop : ys.step, xs.start : xs.stop : xs.step]
            landed += products.reshape(landed.shape)
    return wrap_int32(total + operator.biases())
