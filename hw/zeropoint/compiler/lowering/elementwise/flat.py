"""Operators that work element by element: broadcasting, scales along an axis, and tables."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.records import UNSCALED
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.lowering.context import Lowering, check_kernel_count
from zeropoint.compiler.lowering.movement.strided import (
    Loop,
    broadcast_loops,
    copy_bytes,
    copy_views,
    packed_strides,
)
from zeropoint.compiler.lowering.wide import narrow
from zeropoint.golden import rules
from zeropoint.isa.modes import MacMode
from zeropoint.model import operators as ops
from zeropoint.model.layers import STAGES
from zeropoint.model.passes.channels import split_channels
from zeropoint.model.tensor import Tensor, centred_codes

LowerFlat = Callable[[Any, Lowering], list[Kernel]]


def _flat(operator: ops.Operator, context: Lowering, **fields: Any) -> Kernel:
    return context.kernel(View.flat(operator.input), View.flat(operator.output), **fields)


def table(operator: ops.Operator, context: Lowering, **fields: Any) -> list[Kernel]:
    """For an operator that has one table for all of its elements."""
    codes = np.atleast_2d(rules.code_table(operator, context.match))[0]
    entries = codes.astype(np.int64) - context.zero_points[1]
    records = context.records_of(UNSCALED)
    return [_flat(operator, context, mode=MacMode.LOOKUP, table=entries, records=records, **fields)]


def _requantize(operator: ops.Requantize, context: Lowering) -> list[Kernel]:
    """On the requantizer if it can follow the rule; else as a table, which always can."""
    centred = centred_codes(operator.input)
    scaling, misses = context.fit((centred.min(), centred.max()))
    if not misses:
        return [_flat(operator, context, records=context.records_of(scaling))]
    return table(operator, context, observed=STAGES[1:])


def requantize(operator: ops.Requantize, context: Lowering) -> list[Kernel]:
    lower = narrow if operator.input.is_wide else by_channel(_requantize)
    return lower(operator, context)


def _within(
    kernel: Kernel, region: tuple[slice, ...], output: Tensor, real: dict[Tensor, Tensor]
) -> Iterator[Kernel]:
    """A kernel over flat tensors, cut down to one region of the `real` ones that they stand for."""
    strides = packed_strides(output.shape)
    loops = map(Loop, (kept.stop - kept.start for kept in region), strides, strides)
    start = sum(kept.start * stride for kept, stride in zip(region, strides, strict=True))
    parts = [part for part, _ in copy_views(output, output, loops, start, start)]
    for part in [View.flat(output)] if parts[0].size == output.size else parts:
        placed: dict[str, Any] = {
            name: replace(part, tensor=real.get(view.tensor, view.tensor))
            for name, view in kernel.views.items()
        }
        yield replace(kernel, **placed)


def by_channel(lower_flat: LowerFlat) -> LowerFlat:
    """Extends a lowering for operands of one size and one scale each to any others."""

    def lower(operator: ops.Operator, context: Lowering) -> list[Kernel]:
        output, kernels, operands = operator.output, [], []
        for operand in operator.operands:
            operands.append(operand)
            if operand.size != output.size:
                operands[-1] = Tensor(operand.name, output.shape, operand.dtype)
                loops = broadcast_loops(operand.shape, output.shape)
                kernels += copy_bytes(context, operand, operands[-1], loops)
        channels = split_channels(operator)
        check_kernel_count(len(channels))
        for channel in channels:
            single = channel.operator
            real = dict(zip(single.operands, operands, strict=True)) | {single.output: output}
            for kernel in lower_flat(single, context.of_channel(single)):
                kernels += _within(kernel, channel.region, output, real)
        return kernels

    return lower
