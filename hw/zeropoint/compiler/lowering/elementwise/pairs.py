"""Operators of two tensors. Each is checked on all 65,536 pairs of codes."""

from dataclasses import replace
from typing import Any

import numpy as np

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.records import UNSCALED, Scaling
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.lowering.context import Lowering, copy_records
from zeropoint.compiler.lowering.elementwise.corrections import corrected
from zeropoint.compiler.numerics.add_tables import fit_add
from zeropoint.compiler.numerics.scaling import hardware_codes, scaling_between
from zeropoint.golden.pairs import extremum_tables, pair_tables
from zeropoint.golden.rounding import Integers, saturate
from zeropoint.golden.rules import rule_of
from zeropoint.isa.modes import MacMode
from zeropoint.model import operators as ops
from zeropoint.model.tensor import Array, all_codes, centred_codes, code_range


def _pair(operator: ops.Binary, context: Lowering, **fields: Any) -> Kernel:
    first, second, output = map(View.flat, (operator.input, operator.second, operator.output))
    return context.kernel(first, output, second=second, **fields)


def _checked(operator: ops.Binary, context: Lowering, kernel: Kernel, given: Array) -> list[Kernel]:
    """The kernel, whose codes are `given`, with its wrong pairs corrected or reported."""
    errors = np.array(pair_tables(operator, context.match), np.int16) - given
    if not errors.any():
        return [kernel]
    if rule_of(operator, context.match).corrects_pairs:
        return corrected(kernel, errors[0].astype(np.int64), context)
    wrong = np.argwhere(errors.any(0))
    first, second = (all_codes(t.dtype)[wrong[0, n]] for n, t in enumerate(operator.operands))
    cause = f"for {len(wrong)} of 65,536 pairs, such as {first} and {second}"
    if not errors[0].any():
        cause += f", {rule_of(operator, context.match).why_tables_differ(operator)}"
    context.not_exact(cause, int(np.abs(errors).max()))
    return [kernel]


def add(operator: ops.Add, context: Lowering) -> list[Kernel]:
    tables = fit_add(operator, context.match)
    entries = np.concatenate([tables.first, tables.second])
    records = context.records_of(tables.scaling)
    kernel = _pair(operator, context, mode=MacMode.LOOKUP, table=entries, records=records)
    return _checked(operator, context, kernel, tables.codes)


def _fit_products(
    products: Integers, wanted: Array, nominal: Scaling, zero_point: int
) -> tuple[Scaling, Array]:
    """The rule's own multiplier, or one between the bounds that all the pairs set."""
    lowest, highest = code_range(wanted.dtype)
    steps, sizes = (wanted.astype(np.int64) - zero_point) * np.sign(products), np.abs(products)
    unsaturated = (sizes > 0) & (wanted != np.where(products > 0, highest, lowest))
    least = ((steps - 0.5)[sizes > 0] / sizes[sizes > 0]).max()
    most = ((steps + 0.5)[unsaturated] / sizes[unsaturated]).min(initial=2 * abs(least))
    fits = [
        (scaling, saturate(hardware_codes(products, scaling, zero_point), wanted.dtype))
        for scaling in (nominal, scaling_between(max(least, 0), most))
    ]
    return min(fits, key=lambda fit: int((fit[1] != wanted).sum()))


def multiply(operator: ops.Multiply, context: Lowering) -> list[Kernel]:
    """The first operand takes the weights' way through the array, and the second the input's."""
    products = np.outer(centred_codes(operator.input), centred_codes(operator.second))
    reach, as_weights = (products.min(), products.max()), operator.input.zero_point
    as_input = operator.second.zero_point
    if not (tables := pair_tables(operator, context.match)):
        records = context.records(reach, weight_zero_point=as_weights)
        return [_pair(operator, context, zero_point=as_input, records=records)]
    nominal, _ = context.fit(reach)
    scaling, given = _fit_products(products, tables[0], nominal, context.zero_points[1])
    records = context.records_of(scaling, weight_zero_point=as_weights)
    kernel = _pair(operator, context, zero_point=as_input, records=records)
    return _checked(operator, context, kernel, given)


def extremum(operator: ops.Extremum, context: Lowering) -> list[Kernel]:
    """Both operands take the output's codes first. A minimum is the maximum of inverted codes."""
    output, inverts = operator.output, operator.takes_smaller
    kernels, views = [], []
    tables = extremum_tables(operator, context.match)
    for operand, codes in zip(operator.operands, tables, strict=True):
        views.append(View.flat(operand))
        same = operand.dtype == output.dtype and np.array_equal(codes, all_codes(output.dtype))
        if inverts or not same:
            views[-1] = recoded = View.flat(replace(output))
            entries = (~codes if inverts else codes).astype(np.int64) - output.zero_point
            fields = {"mode": MacMode.LOOKUP, "table": entries, "records": copy_records(output)}
            kernels.append(context.helper(View.flat(operand), recoded, **fields))
    zero_point = output.dtype.type(output.zero_point)
    largest = context.kernel(
        views[0],
        View.flat(output),
        second=views[1],
        mode=MacMode.MAXIMUM,
        zero_point=int(~zero_point if inverts else zero_point),
        # The weights are ones, so a zero point of 2 makes them -1.
        records=context.records_of(UNSCALED, weight_zero_point=2 if inverts else 0),
    )
    return [*kernels, largest]
