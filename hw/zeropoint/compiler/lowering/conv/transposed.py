"""A transposed convolution as ordinary ones: each phase of the output has its own few taps."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from zeropoint.compiler.cost import ceil_div, pass_cycles
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.lowering.context import Lowering, check_kernel_count
from zeropoint.compiler.lowering.conv.weighted import merge_groups, weighted_records
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode
from zeropoint.model.resampling import TransposedConv
from zeropoint.model.tensor import Array
from zeropoint.model.window import Slide, Window

_NO_TAP = -1  # the index of a row and a column of zeros behind the kernel


class _Phase(NamedTuple):
    """Along one axis: outputs `step` strides apart, each with `width` - 1 others behind it."""

    outputs: range
    first: int  # the input under the first tap of the first output; it may lie outside
    dilation: int
    taps: Array  # [width, tap]: indices into the kernel, in the order of the inputs
    step: int = 1  # in inputs, from one of `outputs` to the next

    def reading(self, size: int) -> tuple[range, Slide]:
        slide = Slide(self.taps.shape[1], self.step, self.dilation, max(-self.first, 0))
        return range(min(max(self.first, 0), size), size), slide


def _phases(slide: Slide, size: int) -> Iterator[_Phase]:
    """Outputs that no tap reaches get one tap of zeros, and so the bias."""
    dilation = slide.dilation // math.gcd(slide.stride, slide.dilation)
    for start in range(min(slide.stride, size)):
        ahead = start + slide.before - np.arange(slide.kernel) * slide.dilation
        taps = np.flatnonzero(ahead % slide.stride == 0)[::-1]
        first = int(ahead[taps[0]]) // slide.stride if len(taps) else 0
        outputs = range(start, size, slide.stride)
        yield _Phase(outputs, first, dilation, np.array([taps if len(taps) else [_NO_TAP]]))


def _joined_phases(slide: Slide, size: int, strides: int) -> Iterator[_Phase]:
    """Without dilation, a stride's worth of neighbours read the same inputs. Joined in blocks of
    some strides, few channels fill the array's rows. The first and the last may be cut short."""
    stride, count = slide.stride, -(-slide.kernel // slide.stride)
    head, width = min(-slide.before % stride, size), strides * stride
    tail = size - (size - head) % width
    for start, stop in ((0, head), (head, tail), (tail, size)):
        if start < stop:
            block, phase = divmod(start + slide.before, stride)
            own = phase + np.arange(min(stop - start, width))
            taps = own[:, None] - stride * np.arange(1 - count, own[-1] // stride + 1)
            taps[(taps < 0) | (taps >= slide.kernel)] = _NO_TAP
            yield _Phase(range(start, stop, width), block - count + 1, 1, taps, strides)


def _cycles(operator: TransposedConv, down: _Phase, across: _Phase, config: Config) -> int:
    """An estimate, for one group."""
    width, taps = map(int, across.taps.shape)
    beats = int(down.taps.size) * ceil_div(taps * operator.weights.shape[3], config.span_bytes)
    pixels = len(down.outputs) * len(across.outputs)
    return pass_cycles(config, MacMode.DOT, width * operator.channels, beats, pixels)


def _phase_pairs(operator: TransposedConv, config: Config) -> list[tuple[_Phase, _Phase]]:
    (height, width), y, x = operator.sizes, operator.window.y, operator.window.x
    check_kernel_count(min(y.stride, height) * min(x.stride, width))
    ways = [_phases(x, width)]
    if operator.groups == x.dilation == 1:
        most = max(config.rows // (x.stride * operator.channels), 1)
        ways += [_joined_phases(x, width, strides) for strides in sorted({1, most})]
    return min(
        (list(itertools.product(_phases(y, height), columns)) for columns in ways),
        key=lambda pairs: sum(_cycles(operator, down, across, config) for down, across in pairs),
    )


def _with_zeros(weights: Array, zero_points: Array) -> Array:
    channels, rows, columns, depth = weights.shape
    padded = np.empty((channels, rows + 1, columns + 1, depth), weights.dtype)
    padded[...] = zero_points[:, None, None, None]
    padded[:, :rows, :columns] = weights
    return padded


def transposed_conv(operator: TransposedConv, context: Lowering) -> list[Kernel]:
    records, pairs = weighted_records(operator, context), _phase_pairs(operator, context.config)
    batches, height, width, _ = operator.input.shape
    wide, depth = operator.channels // operator.groups, operator.weights.shape[3]
    depthwise = wide == depth == 1 and operator.groups > 1
    together = operator.groups if depthwise else max(1, context.config.rows // wide)
    check_kernel_count(batches * len(pairs) * -(-operator.groups // together))
    zero_points = np.broadcast_to(operator.weights.codes.zero_points, operator.channels)
    kernels = []
    for first in range(0, operator.groups, together):
        groups = range(first, min(first + together, operator.groups))
        inputs = range(groups.start * depth, groups.stop * depth)
        outputs = range(groups.start * wide, groups.stop * wide)
        weights = operator.weights.constant if depthwise else merge_groups(operator, groups)
        weights = _with_zeros(weights, zero_points[outputs])
        for (down, across), batch in itertools.product(pairs, range(batches)):
            (rows, y), (columns, x) = down.reading(height), across.reading(width)
            image = View.image(operator.output, batch).crop(channels=outputs)
            results, joined = image.crop(down.outputs, across.outputs), len(across.taps)
            own = weights[:, down.taps[0]]
            kernels.append(
                context.kernel(
                    View.image(operator.input, batch).crop(rows, columns, inputs),
                    replace(results, channels=joined * len(outputs)),
                    mode=MacMode.LANES if depthwise else MacMode.DOT,
                    window=Window(y, x),
                    weights=np.concatenate([own[:, :, taps] for taps in across.taps]),
                    records=records[np.tile(outputs, joined)],
                )
            )
    return kernels
