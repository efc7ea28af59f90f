"""Resampling with weights that fit a byte: one kernel for each set of weights.

Where channels are few, a kernel takes a block of neighbouring output pixels as one. Its window
then covers the inputs of them all, with zeros where a pixel does not read one.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from zeropoint.compiler.cost import ceil_div, drain_cycles, run_work
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.records import Records
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.lowering.context import Lowering, check_kernel_count
from zeropoint.compiler.lowering.movement.progressions import Progression, splits
from zeropoint.golden.resampling import Taps
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode
from zeropoint.model.layers import STAGES
from zeropoint.model.tensor import Array, Shape
from zeropoint.model.window import Slide, Window

MOST_WEIGHT = 255
_WIDEST_BLOCK = 64  # in values, which is also the most that it may read


class _Phase(NamedTuple):
    """Along one axis: blocks that have the same weights, and whose inputs follow at even steps."""

    outputs: range  # the first pixel of each block
    first: int
    step: int
    weights: Array  # [pixel of the block, tap]
    mode: MacMode  # in LANES, each pixel's taps start one input after its left neighbour's

    def reading(self, stride: int) -> tuple[int, int, Slide]:
        """The length and the stride of the source along this axis, and the window's slide."""
        if (taps := self.weights.shape[1]) == 1:
            return len(self.outputs), self.step * stride, Slide()
        return (len(self.outputs) - 1) * self.step + taps, stride, Slide(taps, max(self.step, 1))

    @property
    def largest_weight(self) -> int:
        """In lowest terms."""
        return int(self.weights.max() // np.gcd.reduce(self.weights, None))


def _block(taps: Taps, outputs: range, mode: MacMode, size: int) -> tuple[int, Array, MacMode]:
    """Its first input, its weights, and `mode` unless its lanes would read outside the axis."""
    pixels, shares = np.arange(len(outputs)), taps.shares[outputs.start : outputs.stop]
    firsts = taps.firsts[outputs.start : outputs.stop] - pixels * (mode == MacMode.LANES)
    first, last = int(firsts.min()), int((firsts + (shares > 0)).max())
    if mode == MacMode.LANES and (first < 0 or last + len(pixels) > size):
        return _block(taps, outputs, MacMode.DOT, size)
    weights = np.zeros((len(pixels), last - first + 2), np.int64)
    weights[pixels, firsts - first] = taps.total - shares
    weights[pixels, firsts - first + 1] = shares
    return first, weights[:, :-1], mode


def _phases(taps: Taps, size: int, starts: list[int], mode: MacMode) -> list[_Phase]:
    """With a block from each of `starts` to the next."""
    alike: dict[object, list[tuple[int, int, Array, MacMode]]] = defaultdict(list)
    for start, stop in itertools.pairwise([*starts, len(taps.firsts)]):
        first, weights, own = _block(taps, range(start, stop), mode, size)
        alike[weights.shape, weights.tobytes(), own].append((first, start, weights, own))
    phases = []
    for blocks in alike.values():
        firsts, outputs = np.array([block[:2] for block in blocks]).T
        phases += _at_even_steps(firsts, outputs, *blocks[0][2:])
    return phases


def _at_even_steps(firsts: Array, outputs: Array, weights: Array, mode: MacMode) -> list[_Phase]:
    ways = (list(_of_progressions(each, weights, mode)) for each in splits(firsts, outputs))
    return min(ways, key=len)


def _of_progressions(each: list[Progression], weights: Array, mode: MacMode) -> Iterator[_Phase]:
    for first, start, ((count, step, spacing),) in each:
        outputs = range(start, start + count * max(spacing, 1), max(spacing, 1))
        if weights.shape[1] > 1 and step <= 0:  # a window only moves forward
            for n in range(count):
                yield _Phase(outputs[n : n + 1], first + n * step, 0, weights, mode)
        else:
            yield _Phase(outputs, first, step, weights, mode)


def _single_pixels(taps: Taps) -> list[_Phase]:
    phases = []
    for share in np.unique(taps.shares).tolist():
        outputs = np.flatnonzero(taps.shares == share)
        weights = np.array([[taps.total - share, share] if share else [taps.total]])
        phases += _at_even_steps(taps.firsts[outputs], outputs, weights, MacMode.LANES)
    return phases


def _in_blocks(taps: Taps, size: int, channels: int, config: Config) -> Iterator[list[_Phase]]:
    """A few likely ways. Blocks start at the edge, or behind the outputs that only copy it."""
    count, moved = len(taps.firsts), (taps.firsts != taps.firsts[0]) | (taps.shares > 0)
    lanes, rows = config.depthwise_lanes // channels, config.rows // channels
    widths = {(MacMode.LANES, n) for n in (2, lanes) if n <= lanes}
    widths |= {(MacMode.DOT, n) for n in (2, 4, rows, 2 * rows, count)}
    for mode, width in sorted(widths, key=lambda way: (way[0].value, way[1])):
        if width > 1 and width * channels <= _WIDEST_BLOCK:
            for head in sorted({0, int(moved.argmax()) % width}):
                starts = sorted({0, *range(head, count, width)})
                spans = np.maximum.reduceat(taps.firsts, starts) - np.minimum.reduceat(
                    taps.firsts, starts
                )
                if spans.max() * channels <= _WIDEST_BLOCK:
                    yield _phases(taps, size, starts, mode)


@dataclass(frozen=True)
class Resampling:
    """Of images with this `shape`, which are NHWC."""

    shape: Shape
    downs: list[_Phase]
    acrosses: list[_Phase]

    @classmethod
    def cheapest(cls, shape: Shape, rows: Taps, columns: Taps, config: Config) -> "Resampling":
        *_, width, channels = shape
        downs = _single_pixels(rows)
        ways = _single_pixels(columns), *_in_blocks(columns, width, channels, config)
        plans = (cls(shape, downs, acrosses) for acrosses in ways)
        return min(plans, key=lambda plan: (not plan.fits_the_weights, plan.cycles(config)))

    @property
    def fits_the_weights(self) -> bool:
        down, across = (max(p.largest_weight for p in axis) for axis in (self.downs, self.acrosses))
        return down * across <= MOST_WEIGHT

    @property
    def kernel_count(self) -> int:
        return self.shape[0] * len(self.downs) * len(self.acrosses)

    def cycles(self, config: Config) -> int:
        """An estimate, without making the kernels."""
        total, channels = 0, self.shape[3]
        heights = Counter[int]()
        for down in self.downs:
            heights[down.weights.shape[1]] += len(down.outputs)
        for across, (height, rows) in itertools.product(self.acrosses, heights.items()):
            (pixels, taps), count = across.weights.shape, rows * len(across.outputs)
            beats = (
                ceil_div(taps * channels, config.span_bytes) if across.mode == MacMode.DOT else taps
            )
            total += run_work(config, across.mode, pixels * channels, height * beats, count).steps
        return int(self.shape[0] * total + drain_cycles(config) * self.kernel_count)

    def kernels(self, context: Lowering, records: Callable[[int], Records]) -> list[Kernel]:
        """The layer's. `records` gets the number by which a kernel's weights were divided."""
        check_kernel_count(self.kernel_count)
        operator, (batches, *size) = context.layer.operator, self.shape
        sizes = (
            sum(len(p.outputs) * len(p.weights) for p in axis)
            for axis in (self.downs, self.acrosses)
        )
        resized, kernels = (*sizes, size[2]), []
        for batch, down, across in itertools.product(range(batches), self.downs, self.acrosses):
            image = View.packed(operator.input, size[0], size[1], size[2], batch)
            height, y_stride, y = down.reading(image.y_stride)
            width, x_stride, x = across.reading(image.x_stride)
            offset = image.offset + down.first * image.y_stride + across.first * image.x_stride
            weights, common = _weights(down, across, image.channels)
            results = View.packed(operator.output, resized[0], resized[1], resized[2], batch)
            depth = image.channels if across.mode == MacMode.DOT else len(weights)
            kernels.append(
                context.kernel(
                    View(operator.input, offset, height, width, depth, y_stride, x_stride),
                    replace(results.crop(down.outputs, across.outputs), channels=len(weights)),
                    mode=across.mode,
                    window=Window(y, x),
                    weights=None
                    if (weights == 1).all() and across.mode == MacMode.LANES
                    else weights,
                    records=records(common),
                    observed=STAGES if common == 1 else STAGES[1:],
                )
            )
        return kernels


def _weights(down: _Phase, across: _Phase, channels: int) -> tuple[Array, int]:
    """In lowest terms the accumulators are not golden's, so they are reduced only where needed."""
    weights = down.weights[..., None] * across.weights[:, None]
    common = int(np.gcd.reduce(weights, None)) if weights.max() > MOST_WEIGHT else 1
    weights = (weights // common).astype(np.uint8)[..., None]
    if across.mode == MacMode.DOT:
        return np.kron(weights, np.eye(channels, dtype=np.uint8)[:, None, None]), common
    return weights.repeat(channels, 0), common
