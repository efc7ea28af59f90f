"""Pools and means."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.records import UNSCALED, Records
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.lowering.context import INT32, Lowering, check_kernel_count
from zeropoint.compiler.lowering.movement.strided import Loop, packed_strides, points, simplify
from zeropoint.compiler.lowering.pooling.mean_ties import follow_ties
from zeropoint.compiler.schedule.tiles import clip, reached
from zeropoint.golden import rules
from zeropoint.golden.rounding import RawSumRescale
from zeropoint.isa.modes import MacMode
from zeropoint.model import operators as ops
from zeropoint.model.tensor import code_range, require
from zeropoint.model.window import Slide, Window


def with_pool(
    context: Lowering, kernel: Kernel, batch: int, channels: range | None = None
) -> Kernel:
    """The kernel with the layer's 2x2 pool behind it, if the layer has one."""
    pool = context.layer.pooling
    if pool is None:
        return kernel
    target = View.image(pool.output, batch).crop(channels=channels)
    return replace(kernel, pool=pool.window, target=target)


def max_pool(operator: ops.MaxPool, context: Lowering) -> list[Kernel]:
    records, never_wins = context.records_of(UNSCALED), code_range(operator.input.dtype)[0]
    check_kernel_count(operator.input.shape[0])
    kernels = []
    for batch in range(operator.input.shape[0]):
        source, results = View.image(operator.input, batch), View.image(operator.output, batch)
        if operator.is_2x2:
            kernels.append(
                with_pool(context, context.kernel(source, source, records=records), batch)
            )
        else:
            fields = {"mode": MacMode.MAXIMUM, "window": operator.window, "fill": never_wins}
            kernels.append(context.kernel(source, results, records=records, **fields))
    return kernels


def _stretches(
    slide: Slide, divisors: list[int], size: int
) -> Iterator[tuple[int, range, range, Slide]]:
    """Runs of outputs with one divisor: the divisor, the outputs, their inputs and their slide."""
    start = 0
    for divisor, same in itertools.groupby(divisors):
        outputs = range(start, start := start + len(list(same)))
        positions = reached(slide, outputs, range(slide.kernel))
        yield (
            divisor,
            outputs,
            clip(positions, size),
            replace(slide, before=max(-positions.start, 0)),
        )


def _sum_reach(context: Lowering, count: int) -> tuple[int, int]:
    lowest, highest = code_range(context.layer.operator.input.dtype)
    return count * (lowest - context.zero_points[0]), count * (highest - context.zero_points[0])


def average_pool(operator: ops.AveragePool, context: Lowering) -> list[Kernel]:
    """One kernel for each region of the output in which the divisor is the same."""
    batches, height, width, _ = operator.input.shape
    row_divisors, column_divisors = operator.divisors()
    downs = list(_stretches(operator.window.y, row_divisors, height))
    acrosses = list(_stretches(operator.window.x, column_divisors, width))
    check_kernel_count(batches * len(downs) * len(acrosses))
    records: dict[int, Records] = {}
    kernels = []
    for (rows, ys, source_ys, down), (columns, xs, source_xs, across) in itertools.product(
        downs, acrosses
    ):
        if (count := rows * columns) not in records:
            rule = rules.average_rescale(operator, context.match, count)
            records[count] = context.records(_sum_reach(context, count), rule)
        kernels += [
            context.kernel(
                View.image(operator.input, batch).crop(source_ys, source_xs),
                View.image(operator.output, batch).crop(ys, xs),
                window=Window(down, across),
                records=records[count],
            )
            for batch in range(batches)
        ]
    return kernels


def mean(operator: ops.Mean, context: Lowering) -> list[Kernel]:
    """The reduced axes become a window, and a kept innermost axis becomes the channels."""
    shape = operator.input.shape
    kept = tuple(1 if axis in operator.axes else size for axis, size in enumerate(shape))
    target_strides = (
        0 if axis in operator.axes else step for axis, step in enumerate(packed_strides(kept))
    )
    loops = simplify(map(Loop, shape, packed_strides(shape), target_strides))
    channels = loops.pop().length if loops and loops[-1].target_stride else 1
    reduced = [loop for loop in loops if not loop.target_stride]
    outer = [loop for loop in loops if loop.target_stride]
    require(len(reduced) <= 2, "it reduces more than two separate runs of axes")

    across = reduced.pop() if reduced else Loop(1, channels, 0)
    down = reduced.pop() if reduced else outer.pop() if outer else Loop(1, 0, 0)
    window = Window(Slide(1 if down.target_stride else down.length), Slide(across.length))
    rows = down.length if down.target_stride else 1
    check_kernel_count(math.prod(loop.length for loop in outer))

    def summing(records: Records) -> list[Kernel]:
        return [
            context.kernel(
                View(
                    operator.input,
                    source,
                    down.length,
                    across.length,
                    channels,
                    down.source_stride,
                    across.source_stride,
                ),
                View(operator.output, target, rows, 1, channels, down.target_stride, channels),
                window=window,
                records=records,
            )
            for source, target in points(outer)
        ]

    reach, rule = _sum_reach(context, operator.count), rules.rescale(operator, context.match)
    if isinstance(rule, RawSumRescale) and max(map(abs, reach)) <= INT32[1]:
        return follow_ties(summing, rule, reach, context)
    return summing(context.records(reach))
