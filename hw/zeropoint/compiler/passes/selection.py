"""Copies of one byte at a time, as dot products whose weights of 0 and 1 pick several at once.

That speeds up a picture's change from planes to pixels, a shuffle of channels, and the broadcast of
one value for each pixel.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from zeropoint.compiler.ir.graph import KernelGraph
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.lowering.movement.strided import Loop
from zeropoint.compiler.passes.copies import is_copy
from zeropoint.compiler.schedule.tiler import Tiler
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode
from zeropoint.model.tensor import Array
from zeropoint.model.window import Slide, Window

_FEWEST_BYTES = 128  # of a copy that is worth pricing
_LONGEST_BLOCK = 64
_MOST_BEATS = 8  # for a block: beyond that it is no faster than the copy


def select_with_weights(graph: KernelGraph, tiler: Tiler) -> KernelGraph:
    _, writers = graph.accesses()

    def quickest(kernel: Kernel) -> Kernel:
        if kernel.target.channels > 1 or kernel.source.size < _FEWEST_BYTES or not is_copy(kernel):
            return kernel
        # The bytes between those that it picks must have values too, or a simulator spreads X.
        root = graph.root(kernel.source.tensor)
        written = sum(graph.kernels[step].target.size for step in writers.get(root, ()))
        if (
            0 < written < root.size
            or replace(kernel.results, tensor=kernel.target.tensor) != kernel.target
        ):
            return kernel
        ways = kernel, *_candidates(kernel, tiler.machine.config)
        return min(ways, key=lambda way: tiler.price([way], graph))

    return replace(graph, kernels=list(map(quickest, graph.kernels)))


def _divisors(number: int) -> list[int]:
    return [n for n in range(2, min(number, _LONGEST_BLOCK) + 1) if number % n == 0]


def _candidates(copy: Kernel, config: Config) -> Iterator[Kernel]:
    source, target = copy.source, copy.target
    loops = (
        Loop(source.rows, source.y_stride, target.y_stride),
        Loop(source.columns, source.x_stride, target.x_stride),
    )
    for inner, outer in (loops, loops[::-1]):
        if inner.target_stride != 1 or inner.source_stride < 0:
            continue
        for block in _divisors(inner.length):
            if block * inner.source_stride <= _MOST_BEATS * config.columns:
                yield _from_a_run(copy, inner, outer, block)
        if outer[1:] == (1, inner.length) and inner.length < _MOST_BEATS and inner.source_stride:
            for block in _divisors(outer.length):
                if block <= config.columns:
                    yield _from_planes(copy, inner, outer, block)


def _from_a_run(copy: Kernel, inner: Loop, outer: Loop, block: int) -> Kernel:
    """Each `block` consecutive results are every n-th byte of a run of the source."""
    step, shape = inner.source_stride, (outer.length, inner.length // block)
    tensor, offset = copy.source.tensor, copy.source.offset
    source = View(tensor, offset, *shape, (block - 1) * step + 1, outer.source_stride, block * step)
    if step:  # runs that touch are one row for the DMA
        touching = replace(source, offset=offset - offset % step, channels=block * step)
        is_inside = touching.extent.start >= 0 and touching.extent.stop <= tensor.size
        source = touching if is_inside else source
    picks = offset - source.offset + step * np.arange(block)
    weights = np.eye(source.channels, dtype=np.int8)[picks].reshape(block, 1, 1, -1)
    target = View(copy.target.tensor, copy.target.offset, *shape, block, outer.target_stride, block)
    return _picking(copy, source, target, weights)


def _from_planes(copy: Kernel, planes: Loop, pixels: Loop, block: int) -> Kernel:
    """The window's rows are the planes, and `block` pixels of each give as many whole pixels."""
    count, width = pixels.length // block, block * planes.length
    shape = (planes.length, count, block)
    source = View(copy.source.tensor, copy.source.offset, *shape, planes.source_stride, block)
    weights = np.eye(width, dtype=np.int8).reshape(width, block, 1, -1).swapaxes(1, 3)
    target = replace(View.packed(copy.target.tensor, 1, count, width), offset=copy.target.offset)
    return _picking(copy, source, target, weights)


def _picking(copy: Kernel, source: View, target: View, weights: Array) -> Kernel:
    return replace(
        copy,
        mode=MacMode.DOT,
        source=source,
        window=Window(Slide(weights.shape[1])),
        fill=copy.zero_point,
        weights=weights,
        results=replace(target, tensor=copy.results.tensor),
        target=target,
    )
