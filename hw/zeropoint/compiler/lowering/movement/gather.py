"""Picking by constant indices, as strided copies: along all axes at once, or axis by axis.

A copy moves one pixel a cycle at most. Where pixels are short, weights of 0 and 1 can be quicker.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from zeropoint.compiler.cost import drain_cycles, pass_cycles
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.records import UNSCALED
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.lowering.context import (
    KERNEL_LIMIT,
    Lowering,
    check_kernel_count,
    copy_records,
)
from zeropoint.compiler.lowering.movement.progressions import Progression, nested, splits
from zeropoint.compiler.lowering.movement.strided import Loop, copy_views, packed_strides, simplify
from zeropoint.compiler.lowering.resize.phases import Resampling
from zeropoint.golden.resampling import Taps
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode
from zeropoint.model.gather import Gather, Picks, picked_shape, shrinking_first
from zeropoint.model.tensor import Array, Shape, Tensor

_LONGEST_BLOCKED_AXIS = 1 << 13  # its blocks are worked out one by one

Pieces = Mapping[int, list[Progression]]  # for some axes
Pass = tuple[Shape, Shape, Pieces]  # the shapes of its source and its target


def _nests(source: Shape, target: Shape, pieces: Pieces) -> Iterator[tuple[list[Loop], int, int]]:
    """The loops of each copy, and its first element in the source and in the target."""
    strides = list(zip(packed_strides(source), packed_strides(target), strict=True))
    axes = [
        pieces.get(axis, [Progression(0, 0, (Loop(size, 1, 1),))])
        for axis, size in enumerate(source)
    ]
    for chosen in itertools.product(*axes):
        loops, source_start, target_start = [], 0, 0
        for piece, (read, written) in zip(chosen, strides, strict=True):
            loops += [Loop(n, one * read, other * written) for n, one, other in piece.loops]
            source_start += piece.source * read
            target_start += piece.target * written
        yield sorted(loops, key=lambda loop: -loop.target_stride), source_start, target_start


def _cost(passes: list[Pass], config: Config) -> tuple[int, int]:
    """Estimated cycles, and the number of kernels."""
    cycles = kernels = 0
    for each in passes:
        for loops, *_ in _nests(*each):
            simple = simplify(loops)
            channels = simple.pop().length if simple and simple[-1][1:] == (1, 1) else 1
            lengths = sorted(loop.length for loop in simple)
            count, pixels = math.prod(lengths[:-2]), math.prod(lengths[-2:])
            cycles += count * pass_cycles(config, MacMode.LANES, channels, 1, pixels)
            kernels += count
    return cycles, kernels


def _along(shape: Shape, axis: int, indices: Array, config: Config) -> Pass:
    """The cheapest pass that picks along one axis."""
    plain, target = splits(indices, np.arange(len(indices))), picked_shape(shape, {axis: indices})
    passes = [(shape, target, {axis: pieces}) for pieces in (*map(nested, plain), *plain)]
    return min(passes, key=lambda each: _cost([each], config))


def _passes(shape: Shape, picks: Picks, config: Config) -> list[Pass]:
    """One pass has a copy for each combination of the axes' pieces; several, for each piece."""
    apart: list[Pass] = []
    for axis in shrinking_first(shape, picks):
        apart.append(_along(apart[-1][1] if apart else shape, axis, picks[axis], config))
    pieces = {axis: own for *_, each in apart for axis, own in each.items()}
    together: list[Pass] = [(shape, picked_shape(shape, picks), pieces)]
    cheapest = apart or together
    if drain_cycles(config) * math.prod(map(len, pieces.values())) < _cost(cheapest, config)[0]:
        cheapest = min(together, cheapest, key=lambda passes: _cost(passes, config))
    check_kernel_count(_cost(cheapest, config)[1])
    return cheapest


def _views(each: Pass, source: Tensor, target: Tensor, start: int = 0) -> list[tuple[View, View]]:
    return [
        views
        for loops, source_start, target_start in _nests(*each)
        for views in copy_views(source, target, loops, source_start, start + target_start)
    ]


def _copies(context: Lowering, views: list[tuple[View, View]]) -> list[Kernel]:
    target = views[0][1].tensor
    records = copy_records(target)
    return [context.helper(*pair, records=records, zero_point=target.zero_point) for pair in views]


def _picking(
    context: Lowering, source: Tensor, passes: list[Pass], target: Tensor, start: int = 0
) -> tuple[list[Kernel], list[tuple[View, View]]]:
    """The kernels of all passes but the last, and the last one's views."""
    helpers: list[Kernel] = []
    *earlier, last = passes
    for each in earlier:
        between = replace(source, shape=each[1], data=None)
        helpers += _copies(context, _views(each, source, between))
        source = between
    return helpers, _views(last, source, target, start)


def copy_picked(
    context: Lowering, source: Tensor, picks: Picks, target: Tensor, start: int
) -> list[Kernel]:
    """Helper passes that put the picked codes into `target`, from `start` on."""
    passes = _passes(source.shape, picks, context.config)
    helpers, views = _picking(context, source, passes, target, start)
    return helpers + _copies(context, views)


def _as_resampling(shape: Shape, picks: Picks, config: Config) -> Resampling | None:
    """If short pixels are picked along one axis, or along two that are neighbours."""
    axis = max(picks, default=0)
    channels, before = math.prod(shape[axis + 1 :]), shape[:axis] or (1,)
    if not picks or min(picks) < axis - 1 or channels >= 2 * config.requant_lanes:
        return None
    height = before[-1] if len(picks) > 1 else math.prod(before)
    rows, columns = picks.get(axis - 1, np.arange(height)), picks[axis]
    if len(columns) > _LONGEST_BLOCKED_AXIS:
        return None
    images = math.prod(before) // height, height, shape[axis], channels
    downs, acrosses = (Taps(each, np.zeros_like(each), 1) for each in (rows, columns))
    return Resampling.cheapest(images, downs, acrosses, config)


def gather(operator: Gather, context: Lowering) -> list[Kernel]:
    shape, picks, config = operator.input.shape, operator.picks, context.config
    records, passes = context.records_of(UNSCALED), _passes(shape, picks, config)
    plan = _as_resampling(shape, picks, config)
    if (
        plan
        and plan.kernel_count <= KERNEL_LIMIT
        and plan.cycles(config) < _cost(passes, config)[0]
    ):
        return plan.kernels(context, lambda _: records)
    helpers, views = _picking(context, operator.input, passes, operator.output)
    return helpers + [context.kernel(*pair, records=records) for pair in views]
