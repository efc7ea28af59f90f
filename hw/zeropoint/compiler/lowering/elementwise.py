"""Operators that work element by element."""

from dataclasses import replace
from typing import Any

import numpy as np

from zeropoint.compiler.kernel import Kernel, View
from zeropoint.compiler.lowering.add_tables import fit_add
from zeropoint.compiler.lowering.context import UNSCALED, Lowering, copy_records
from zeropoint.compiler.lowering.strided import Loop, copy_views, packed_strides
from zeropoint.golden import rules
from zeropoint.golden.adding import add_table, onnxruntime_variants
from zeropoint.golden.curves import curve_table
from zeropoint.golden.match import Match
from zeropoint.golden.rounding import saturate
from zeropoint.hw.modes import MacMode
from zeropoint.model import operators as ops
from zeropoint.model.layers import STAGES
from zeropoint.model.tensor import Array, Tensor, all_codes, centred_codes


def _flat(operator: ops.Operator, context: Lowering, **fields: Any) -> Kernel:
    return context.kernel(View.flat(operator.input), View.flat(operator.output), **fields)


def _look_up(operator: ops.Operator, context: Lowering, codes: Array, **fields: Any) -> Kernel:
    entries, records = codes.astype(np.int64) - context.zero_points[1], context.records_of(UNSCALED)
    return _flat(operator, context, mode=MacMode.LOOKUP, table=entries, records=records, **fields)


def table(operator: ops.Table, context: Lowering) -> list[Kernel]:
    return [_look_up(operator, context, curve_table(operator, context.match))]


def requantize(operator: ops.Requantize, context: Lowering) -> list[Kernel]:
    """On the requantizer if it can follow the rule; else as a table, which always can."""
    centred = centred_codes(operator.input)
    scaling, misses = context.fit((centred.min(), centred.max()))
    if not misses:
        return [_flat(operator, context, records=context.records_of(scaling))]
    codes = rules.rescale(operator, context.match)(centred, context.zero_points[1])
    return [
        _look_up(operator, context, saturate(codes, operator.output.dtype), observed=STAGES[1:])
    ]


def _spread(
    operand: Tensor, operator: ops.Binary, context: Lowering
) -> tuple[Tensor, list[Kernel]]:
    """An operand at the output's size. Broadcasting is a copy whose source has strides of 0."""
    shape = operator.output.shape
    if operand.size == operator.output.size:
        return operand, []
    spread = replace(operand, shape=shape, data=None)
    own = (1,) * (len(shape) - len(operand.shape)) + operand.shape
    strides = (stride * (size > 1) for size, stride in zip(own, packed_strides(own), strict=True))
    fields = {"zero_point": operand.zero_point, "records": copy_records(operand), "observed": ()}
    views = copy_views(operand, spread, map(Loop, shape, strides, packed_strides(shape)))
    return spread, [
        context.kernel(source, target, target=target, **fields) for source, target in views
    ]


def _pair(operator: ops.Binary, context: Lowering, **fields: Any) -> list[Kernel]:
    first, first_copies = _spread(operator.input, operator, context)
    second, second_copies = _spread(operator.second, operator, context)
    kernel = context.kernel(
        View.flat(first), View.flat(operator.output), second=View.flat(second), **fields
    )
    return [*first_copies, *second_copies, kernel]


def add(operator: ops.Add, context: Lowering) -> list[Kernel]:
    tables = fit_add(operator, context.match)
    answers = [add_table(operator, context.match)]
    if context.match == Match.ONNXRUNTIME:
        answers = onnxruntime_variants(operator)
    wrong = np.array([answer != tables.codes for answer in answers])
    if wrong.any():
        first, second = np.argwhere(wrong.any(0))[0]
        example = all_codes(operator.input.dtype)[first], all_codes(operator.second.dtype)[second]
        cause = (
            "" if wrong[0].any() else ", depending on the CPU and on the runtime's graph rewrites"
        )
        context.not_exact(
            f"for {wrong.any(0).sum()} of 65,536 pairs, "
            f"such as {example[0]} and {example[1]}{cause}"
        )
    entries, records = (
        np.concatenate([tables.first, tables.second]),
        context.records_of(tables.scaling),
    )
    return _pair(operator, context, mode=MacMode.LOOKUP, table=entries, records=records)


def multiply(operator: ops.Multiply, context: Lowering) -> list[Kernel]:
    """The first operand takes the weights' way through the array, and the second the input's."""
    products = np.outer(centred_codes(operator.input), centred_codes(operator.second))
    reach = products.min(), products.max()
    records = context.records(reach, weight_zero_point=operator.input.zero_point)
    return _pair(operator, context, zero_point=operator.second.zero_point, records=records)
