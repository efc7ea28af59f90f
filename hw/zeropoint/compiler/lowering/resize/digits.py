"""A bilinear resize whose weights have up to 11 bits along each axis, where the core's have 8.

It is long multiplication, block by block, on planes of bytes. First each input row is interpolated
across, which gives sums of 19 bits in three planes. Then each output row weighs two such rows, in
one pass for each byte of the weights, lowest first. A pass hands on its sum over 256, rounded down.

Rounding down is enough for ties upward. For ties away from zero, a negative sum first loses 1.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.records import Records, Scaling
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.lowering.context import KERNEL_LIMIT, Lowering, check_kernel_count
from zeropoint.compiler.lowering.movement.gather import copy_picked
from zeropoint.golden import rules
from zeropoint.golden.resampling import Taps
from zeropoint.golden.rounding import StepRescale
from zeropoint.isa.commands import aligned
from zeropoint.isa.modes import Rounding
from zeropoint.model.layers import STAGES
from zeropoint.model.resampling import Bilinear
from zeropoint.model.tensor import Array, Quantization, Tensor, code_range
from zeropoint.model.window import Slide, Window

TOTAL = 1 << 11  # of the two weights along one axis
# The planes. A sum across is 4096 * HIGH + 32 * MIDDLE + LOW; cut there, a carry fits a byte.
_LEFT, _RIGHT, _CARRY, _HIGH, _MIDDLE, _LOW = _PLANES = range(6)
_WORTH = np.array([0, 4096, 32, 1])  # these two from _CARRY on
_RANGES = np.array([[-1, -64, 0, 0], [0, 63, 127, 31]])
_LAST_SHIFT = 6  # of the 22 fraction bits, those that two carries leave
_SIGN_SHIFT = 20  # more than a rough sum's bits
_PLANES_ON_CHIP = 16  # a plane takes at most this part of the activation memory
_ROWS = (3, 8)  # input rows in a block: more share the loads of the weights across
_OUTPUT_ROWS = 16  # that are enough for a block, as fewer and longer rows drain less often
_MOST_PASSES = 5  # for one row of a block


class Pass(NamedTuple):
    """Over a pair of rows: floor((bias + their weighted sum) / 2**shift), as the carry of one."""

    weights: Array  # [row, plane], from _CARRY on
    bias: int
    shift: int
    row: int = 0


def _sign(whole: Array) -> Pass:
    """-1 for a negative sum. It errs by less than half a code, so it is right at any tie."""
    scaled = whole * (255 / whole.max())
    weights = np.rint(scaled).astype(np.int64)
    return Pass(weights, round(((scaled - weights) * _RANGES.mean(0)).sum()), _SIGN_SHIFT)


@cache
def passes_down(share: int, needs_sign: bool) -> list[Pass]:
    """The last gives the centred code. Each writes one row's carry while it reads the other's."""
    rest = np.outer([TOTAL - share, share], _WORTH)
    passes, ranges, offset = [_sign(rest)] * needs_sign, _RANGES.copy(), 0
    for row in (0, 1):
        rest, digits = np.divmod(rest + 128, 256)
        digits -= 128
        digits[row, 0] = bool(passes)
        least, most = (int(end.sum() + offset) >> 8 for end in np.sort(digits * ranges[:, None], 0))
        assert most - least < 256
        passes.append(Pass(digits, offset - (least + 128) * 256, 8, 1 - row))
        ranges[:, 0], offset = (-128, most - least - 128), least + 128
    rest[0, 0] = 1
    return [*passes, Pass(rest, offset + (1 << _LAST_SHIFT - 1), _LAST_SHIFT)]


def _dividing(bias: int, shift: int) -> tuple[Scaling, int]:
    """The scaling and the bias with which the requantizer rounds down."""
    return Scaling.of(1, shift, Rounding.SINGLE_UP), bias - (1 << shift >> 1)


@cache
def _plane_records(dtype: np.dtype[np.generic], bias: int, shift: int) -> Records:
    (scaling, bias), limits = _dividing(bias, shift), code_range(dtype)
    return Records.of(scaling, limits[0] + 128, limits, bias)


@dataclass(frozen=True)
class _Block:
    """Planes of some input rows by some output columns. Their rows fill whole groups of lanes."""

    context: Lowering
    planes: Tensor
    rows: int
    length: int

    @property
    def plane(self) -> int:
        return self.planes.shape[1]

    def across(self, batch: int, rows: Array, taps: Taps) -> Iterator[Kernel]:
        source = self.context.layer.operator.input
        for plane, columns in ((_LEFT, taps.firsts), (_RIGHT, taps.seconds)):
            picks = {0: np.array([batch]), 1: rows, 2: columns}
            yield from copy_picked(self.context, source, picks, self.planes, plane * self.plane)
        coarse, fine = np.divmod(taps.shares.repeat(source.shape[3]) + 16, 32)
        fine -= 16
        yield self._combining(_CARRY, [-fine, fine], 5)
        yield self._combining(_LOW, [-fine, fine, -32], 0)
        yield self._combining(_HIGH, [64 - coarse, coarse, 1], 7)
        yield self._combining(_MIDDLE, [64 - coarse, coarse, 1, -128], 0)

    def _combining(self, plane: int, weights: list[Array | int], shift: int) -> Kernel:
        """Into `plane`, a weighted sum of the first ones."""
        return self.context.helper(
            View(self.planes, 0, self.rows, len(weights), self.length, self.length, self.plane),
            View(self.planes, plane * self.plane, self.rows, 1, self.length, self.length, 0),
            window=Window(x=Slide(len(weights))),
            zero_point=self.planes.zero_point,
            weights=np.stack(np.broadcast_arrays(*weights), 1).astype(np.int8)[:, None, :, None],
            records=_plane_records(self.planes.dtype, 0, shift),
        )

    def down(self, row: int, passes: list[Pass], results: View) -> Iterator[Kernel]:
        """From this row and the next. The weights are the same all along, so `results` is flat."""
        context, lanes = self.context, self.context.config.depthwise_lanes
        for each in passes[:-1]:
            start = _CARRY * self.plane + (row + each.row) * self.length
            carry = View(self.planes, start, 1, self.length // lanes, lanes, 0, lanes)
            records = _plane_records(self.planes.dtype, each.bias, each.shift)
            yield self._weighing(row, each, carry, 0, records)
        scaling, bias = _dividing(passes[-1].bias, _LAST_SHIFT)
        bias += self.planes.zero_point - context.zero_points[1] << _LAST_SHIFT
        records, (full, rest) = context.records_of(scaling, bias), divmod(results.size, lanes)
        for start, columns, channels in ((0, full, lanes), (full * lanes, 1, rest)):
            own = View(results.tensor, results.offset + start, 1, columns, channels, 0, lanes)
            if own.size:
                kernel = self._weighing(row, passes[-1], own, start, records)
                target = replace(own, tensor=context.layer.output)
                yield replace(kernel, target=target, observed=STAGES[1:])

    def _weighing(
        self, row: int, each: Pass, results: View, start: int, records: Records
    ) -> Kernel:
        used = np.flatnonzero(each.weights.any(0)).tolist() or [0]
        weights = each.weights.T[used[0] : used[-1] + 1, :, None]
        weights = weights.astype(np.int8 if weights.min() < 0 else np.uint8)
        below = self.length // results.x_stride
        start += (_CARRY + used[0]) * self.plane + row * self.length
        size = len(weights), below + results.columns, results.channels
        return self.context.helper(
            View(self.planes, start, *size, self.plane, results.x_stride),
            results,
            window=Window(Slide(len(weights)), Slide(2, dilation=below)),
            zero_point=self.planes.zero_point,
            weights=np.broadcast_to(weights, (results.channels, *weights.shape)),
            records=records,
        )


def _strips(operator: Bilinear, context: Lowering) -> tuple[list[range], int]:
    """The output columns of the blocks, and a number of columns that fills whole groups."""
    (batches, height, width, channels), config = operator.output.shape, context.config
    check_kernel_count(_MOST_PASSES * batches * height)
    step = config.depthwise_lanes // math.gcd(config.depthwise_lanes, channels)
    rows = int(np.clip(_OUTPUT_ROWS * operator.input.shape[1] // height, *_ROWS))
    length = config.activation_bytes // _PLANES_ON_CHIP // rows
    count = min(-(-width * channels // length), KERNEL_LIMIT // (_MOST_PASSES * batches * height))
    each = aligned(-(-width // count), step)
    return [range(start, min(start + each, width)) for start in range(0, width, each)], step


def _bands(firsts: Array, most_rows: int) -> Iterator[tuple[list[int], Array]]:
    """The output rows of the blocks, and the input rows that those read."""
    outputs: list[int] = []
    inputs: set[int] = set()
    for output, first in enumerate(firsts.tolist()):
        if len(inputs) + len({first, first + 1} - inputs) > most_rows:
            yield outputs, np.array(sorted(inputs))
            outputs, inputs = [], set()
        outputs.append(output)
        inputs |= {first, first + 1}
    yield outputs, np.array(sorted(inputs))


def in_digits(operator: Bilinear, context: Lowering, rows: Taps, columns: Taps) -> list[Kernel]:
    output, (batches, height, _, channels) = operator.output, operator.input.shape
    assert TOTAL % rows.total == TOTAL % columns.total == 0
    rule = rules.average_rescale(operator, context.match, TOTAL**2)
    needs_sign = output.is_signed and not isinstance(rule, StepRescale)
    strips, step = _strips(operator, context)
    longest = aligned(len(strips[0]), step) * channels
    most_rows = max(context.config.activation_bytes // _PLANES_ON_CHIP // longest, 2)
    bands = list(_bands(rows.firsts, most_rows))
    shape = len(_PLANES), longest * max(len(inputs) for _, inputs in bands)
    codes = Quantization.of(1, code_range(output.dtype)[0] + 128)
    planes = Tensor(f"{output.name} (digits)", shape, output.dtype, codes)

    kernels: list[Kernel] = []
    for batch, strip, (outputs, inputs) in itertools.product(range(batches), strips, bands):
        padded = np.minimum(strip.start + np.arange(aligned(len(strip), step)), strip[-1])
        taps = Taps(columns.firsts[padded], columns.shares[padded] * TOTAL // columns.total, TOTAL)
        block = _Block(context, planes, len(inputs), len(padded) * channels)
        kernels += block.across(batch, np.minimum(inputs, height - 1), taps)
        for y in outputs:
            passes = passes_down(int(rows.shares[y]) * TOTAL // rows.total, needs_sign)
            results = View.image(output, batch).crop(range(y, y + 1), strip)
            kernels += block.down(int(np.searchsorted(inputs, rows.firsts[y])), passes, results)
        check_kernel_count(len(kernels) // 2)
    return kernels
