"""Copies with any number of strided loops, as views of rows, pixels and channels."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.lowering.context import Lowering, check_kernel_count
from zeropoint.model.tensor import Shape, Tensor


class Loop(NamedTuple):
    length: int
    source_stride: int
    target_stride: int


def packed_strides(shape: Shape) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def broadcast_loops(source: Shape, target: Shape) -> Iterator[Loop]:
    """Broadcasting is a copy whose source has strides of 0."""
    own = (1,) * (len(target) - len(source)) + source
    strides = (stride * (size > 1) for size, stride in zip(own, packed_strides(own), strict=True))
    return map(Loop, target, strides, packed_strides(target))


def simplify(loops: Iterable[Loop]) -> list[Loop]:
    """Drop loops of one step, and join neighbours that move as one on both sides."""
    simple: list[Loop] = []
    for loop in loops:
        spans = (loop.length * loop.source_stride, loop.length * loop.target_stride)
        if simple and simple[-1][1:] == spans:
            simple[-1] = loop._replace(length=simple[-1].length * loop.length)
        elif loop.length > 1:
            simple.append(loop)
    return simple


def points(loops: Iterable[Loop]) -> Iterator[tuple[int, int]]:
    """The source and target offset at each step of the nest."""
    steps = (
        [(n * loop.source_stride, n * loop.target_stride) for n in range(loop.length)]
        for loop in loops
    )
    for offsets in itertools.product(*steps):
        yield sum(source for source, _ in offsets), sum(target for _, target in offsets)


def copy_views(
    source: Tensor,
    target: Tensor,
    loops: Iterable[Loop],
    source_start: int = 0,
    target_start: int = 0,
) -> Iterator[tuple[View, View]]:
    """The two longest loops become rows and pixels; any others are unrolled."""
    simple = simplify(loops)
    channels = simple.pop().length if simple and simple[-1][1:] == (1, 1) else 1
    *unrolled, first, second = sorted([Loop(1, 0, 0)] * 2 + simple, key=lambda loop: loop.length)
    # The DMA is quickest along consecutive bytes of the source.
    across, down = sorted(
        (first, second), key=lambda loop: (loop.length == 1, abs(loop.source_stride))
    )
    check_kernel_count(math.prod(loop.length for loop in unrolled))
    size = (down.length, across.length, channels)
    for source_offset, target_offset in points(unrolled):
        yield (
            View(
                source,
                source_start + source_offset,
                *size,
                down.source_stride,
                across.source_stride,
            ),
            View(
                target,
                target_start + target_offset,
                *size,
                down.target_stride,
                across.target_stride,
            ),
        )


def copy_bytes(
    context: Lowering,
    source: Tensor,
    target: Tensor,
    loops: Iterable[Loop],
    source_start: int = 0,
    target_start: int = 0,
) -> list[Kernel]:
    """Helper passes that lay a tensor's bytes out anew. `target` is signed if `source` is."""
    views = copy_views(source, target, loops, source_start, target_start)
    as_bytes = source.dtype.itemsize > 1
    return [Kernel.copy(context.index, replace(one, as_bytes=as_bytes), two) for one, two in views]
