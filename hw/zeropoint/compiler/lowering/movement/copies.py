"""Operators that move codes. Each is addressing: the codes pass through the stages unchanged."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.records import UNSCALED
from zeropoint.compiler.lowering.context import Lowering
from zeropoint.compiler.lowering.movement.strided import (
    Loop,
    broadcast_loops,
    copy_views,
    packed_strides,
)
from zeropoint.model import movement
from zeropoint.model.tensor import Tensor


def _copy(
    context: Lowering,
    source: Tensor,
    loops: Iterable[Loop],
    source_start: int = 0,
    target_start: int = 0,
) -> list[Kernel]:
    records = context.records_of(UNSCALED)
    views = copy_views(source, context.layer.operator.output, loops, source_start, target_start)
    return [context.kernel(*pair, records=records) for pair in views]


def _place(context: Lowering, source: Tensor, corner: Iterable[int]) -> list[Kernel]:
    """Copy a whole tensor into the output, from the index `corner` on."""
    strides = packed_strides(context.layer.operator.output.shape)
    loops = map(Loop, source.shape, packed_strides(source.shape), strides)
    return _copy(context, source, loops, target_start=int(np.dot(list(corner), strides)))


def copy(operator: movement.Copy, context: Lowering) -> list[Kernel]:
    return _copy(context, operator.input, [Loop(operator.input.size, 1, 1)])


def transpose(operator: movement.Transpose, context: Lowering) -> list[Kernel]:
    strides, shape = packed_strides(operator.input.shape), operator.output.shape
    loops = map(Loop, shape, (strides[axis] for axis in operator.axes), packed_strides(shape))
    return _copy(context, operator.input, loops)


def broadcast(operator: movement.Broadcast, context: Lowering) -> list[Kernel]:
    loops = broadcast_loops(operator.input.shape, operator.output.shape)
    return _copy(context, operator.input, loops)


def strided_slice(operator: movement.Slice, context: Lowering) -> list[Kernel]:
    cuts = list(zip(operator.indices, packed_strides(operator.input.shape), strict=True))
    shape = tuple(map(len, operator.indices))
    loops = map(Loop, shape, (kept.step * stride for kept, stride in cuts), packed_strides(shape))
    return _copy(context, operator.input, loops, sum(kept.start * stride for kept, stride in cuts))


def concatenate(operator: movement.Concatenate, context: Lowering) -> list[Kernel]:
    kernels: list[Kernel] = []
    corner = [0] * len(operator.output.shape)
    for operand in operator.operands:
        kernels += _place(context, operand, corner)
        corner[operator.axis] += operand.shape[operator.axis]
    return kernels


def pad(operator: movement.Pad, context: Lowering) -> list[Kernel]:
    """Copy the inside, and fill each margin from a source that has no rows."""
    corner = [before for before, _ in operator.margins]
    kernels = _place(context, operator.input, corner)
    inner, outer = operator.input.shape, operator.output.shape
    strides = packed_strides(outer)
    for axis, (before, after) in enumerate(operator.margins):
        for start, length in ((0, before), (before + inner[axis], after)):
            if length:
                shape = (*inner[:axis], length, *outer[axis + 1 :])
                offset = int(np.dot([*corner[:axis], start], strides[: axis + 1]))
                margin = _copy(
                    context, operator.input, map(Loop, shape, strides, strides), 0, offset
                )
                kernels += [
                    replace(
                        kernel,
                        source=replace(kernel.source, offset=0, rows=0),
                        fill=int(operator.value),
                    )
                    for kernel in margin
                ]
    return kernels
