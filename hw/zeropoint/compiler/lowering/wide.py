"""Codes of 16 and 32 bits: results that the core stores, and int32 codes that it narrows."""

from dataclasses import replace

import numpy as np

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.records import UNSCALED, Records
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.lowering.context import INT32, Lowering, check_kernel_count
from zeropoint.compiler.lowering.movement.strided import (
    Loop,
    copy_bytes,
    packed_strides,
    points,
    simplify,
)
from zeropoint.golden import rules
from zeropoint.golden.rounding import IDENTITY
from zeropoint.isa.modes import MacMode
from zeropoint.model import operators as ops
from zeropoint.model.passes.channels import split_channels
from zeropoint.model.tensor import Tensor, code_range, require

_INT8 = code_range(np.dtype(np.int8))
_EXACT_IN_FLOAT32 = 1 << 24
_ENTRIES = 256
_COUNT = Tensor("count", (_ENTRIES,), np.dtype(np.uint8), data=np.arange(_ENTRIES, dtype=np.uint8))


def wide_records(operator: ops.Weighted, context: Lowering) -> Records:
    """The records of a product whose output is int16 or int32 codes with one scale."""
    output, zero_point = operator.output, context.zero_points[1]
    biases, weight_zero_points = operator.biases(), operator.weights.codes.zero_points
    require(
        rules.activation_range(operator, context.match) == code_range(output.dtype),
        f"it clamps its {output.dtype} result, and the core clamps only 8 bits (golden runs it)",
    )
    if output.dtype == np.int16:
        require(
            _INT8[0] <= zero_point <= _INT8[1],
            f"its int16 result has the zero point {zero_point}, and the core's has 8 bits",
        )
        return context.records(operator.reach(), None, biases, weight_zero_points)

    lowest, highest = context.wrapped(operator.reach())
    largest = max(-int(lowest.min()), int(highest.max())) + abs(zero_point)
    rule = rules.rescale(operator, context.match)
    require(
        rule == IDENTITY or (set(rule.ratios()) == {1} and largest <= _EXACT_IN_FLOAT32),
        "its int32 result has another scale than its sums, and the core stores those only as they "
        "are (golden runs it)",
    )
    require(
        zero_point == 0 or largest <= INT32[1],
        "its sums and their zero point can overflow int32, where the core wraps (golden runs it)",
    )
    return Records.of(UNSCALED, 0, _INT8, biases + zero_point, weight_zero_points)


def narrow(operator: ops.Requantize, context: Lowering) -> list[Kernel]:
    """int32 codes into the requantizer. They become a table, which a count from 0 reads out."""
    source, word = operator.input, context.config.bus_bytes
    check_kernel_count(source.size // _ENTRIES)
    words = Tensor(source.name, (source.size, word), np.dtype(np.int8))
    kernels = copy_bytes(context, source, words, [Loop(source.size, 4, word), Loop(4, 1, 1)])
    strides = packed_strides(source.shape)
    for channel in split_channels(operator):
        single, region = context.of_channel(channel.operator), channel.region
        records = single.records(INT32, bias=-single.zero_points[0])
        first = sum(kept.start * stride for kept, stride in zip(region, strides, strict=True))
        loops = simplify(map(Loop, (kept.stop - kept.start for kept in region), strides, strides))
        *outer, (length, stride, _) = sorted(loops or [Loop(1, 1, 1)])
        for offset, _ in points(outer):
            for done in range(0, length, _ENTRIES):
                start, count = first + offset + done * stride, min(length - done, _ENTRIES)
                size = (1, 1, count) if stride == 1 else (1, count, 1)
                results = View(operator.output, start, *size, 0, stride)
                kernel = single.kernel(
                    View(_COUNT, 0, *size, 0, 1),
                    results,
                    target=replace(results, tensor=context.layer.output),
                    mode=MacMode.LOOKUP,
                    loaded=View(words, start * word, 1, count, word, 0, stride * word),
                    records=records,
                )
                kernels.append(kernel)
        check_kernel_count(len(kernels))
    return kernels
