"""A bilinear resize as depthwise 2x2 windows: one kernel for each set of weights."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from zeropoint.compiler.kernel import Kernel, View
from zeropoint.compiler.lowering.context import Lowering, check_kernel_count
from zeropoint.compiler.lowering.long_weights import in_digits
from zeropoint.compiler.lowering.progressions import splits
from zeropoint.compiler.lowering.strided import every
from zeropoint.golden import rules
from zeropoint.golden.resampling import Taps
from zeropoint.model.layers import STAGES
from zeropoint.model.resampling import Bilinear
from zeropoint.model.tensor import Array
from zeropoint.model.window import Slide, Window

MOST_WEIGHT = 255


class _Phase(NamedTuple):
    """Outputs along one axis that have the same weights, and whose inputs follow at even steps."""

    outputs: range
    first: int
    step: int
    weights: Array

    def reading(self, stride: int) -> tuple[int, int, Slide]:
        """The length and the stride of the source along this axis, and the window's slide."""
        if len(self.weights) == 1:
            return len(self.outputs), self.step * stride, Slide()
        return (len(self.outputs) - 1) * self.step + 2, stride, Slide(2, max(self.step, 1))


def _phases(taps: Taps) -> Iterator[_Phase]:
    for share in np.unique(taps.shares).tolist():
        outputs = np.flatnonzero(taps.shares == share)
        weights = np.array([taps.total - share, share] if share else [taps.total])
        for first, start, (loop,) in min(splits(taps.firsts[outputs], outputs), key=len):
            count, step, spacing = loop.length, loop.source_stride, max(loop.target_stride, 1)
            own = range(start, start + count * spacing, spacing)
            if share and not step:  # a window cannot stand still
                yield from (_Phase(own[n : n + 1], first, 0, weights) for n in range(count))
            else:
                yield _Phase(own, first, step, weights)


def _fits_the_weights(rows: Taps, columns: Taps) -> bool:
    """Whether each pixel's four weights, in lowest terms, fit a byte."""
    down, across = (
        int((np.maximum(shares, total - shares) // np.gcd(shares, total)).max())
        for _, shares, total in (rows, columns)
    )
    return down * across <= MOST_WEIGHT


def bilinear(operator: Bilinear, context: Lowering) -> list[Kernel]:
    rows, columns = rules.taps(operator, context.match)
    if not _fits_the_weights(rows, columns):
        return in_digits(operator, context, rows, columns)

    @cache
    def records(total: int) -> Array:
        rule = rules.average_rescale(operator, context.match, total)
        return context.records((-255 * total, 255 * total), rule)

    downs, acrosses = list(_phases(rows)), list(_phases(columns))
    check_kernel_count(operator.input.shape[0] * len(downs) * len(acrosses))
    kernels = []
    for batch, down, across in itertools.product(range(operator.input.shape[0]), downs, acrosses):
        weights = np.outer(down.weights, across.weights)
        # In lowest terms the accumulators are not golden's, so that is done only where needed.
        common = int(np.gcd.reduce(weights, None)) if weights.max() > MOST_WEIGHT else 1
        weights = (weights // common).astype(np.uint8)
        image = View.image(operator.input, batch)
        height, y_stride, y = down.reading(image.y_stride)
        width, x_stride, x = across.reading(image.x_stride)
        source = image.crop(
            range(down.first, down.first + height), range(across.first, across.first + width)
        )
        kernels.append(
            context.kernel(
                replace(source, y_stride=y_stride, x_stride=x_stride),
                every(View.image(operator.output, batch), down.outputs, across.outputs),
                window=Window(y, x),
                weights=np.broadcast_to(weights[..., None], (image.channels, *weights.shape, 1)),
                records=records(rows.total * columns.total // common),
                observed=STAGES if common == 1 else STAGES[1:],
            )
        )
    return kernels
