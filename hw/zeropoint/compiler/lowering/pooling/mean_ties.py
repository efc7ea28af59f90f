"""LiteRT's mean, whose float32 errors send each tie its own way.

Where no one multiplier follows that, the sum is taken twice: once with ties towards zero and once
away from it. The two codes differ only at a tie, and a table of pairs picks the rule's.

Into a very fine scale, the errors are whole codes. Few sums then do not saturate, and a table has
the rule's code for each.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.records import UNSCALED, Records, Scaling
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.lowering.context import Lowering, unbounded
from zeropoint.compiler.numerics.scaling import bisect_steps, hardware_codes, scaling_between
from zeropoint.golden.rounding import Integers, RawSumRescale
from zeropoint.isa.modes import MacMode, Rounding
from zeropoint.model.layers import STAGES
from zeropoint.model.tensor import Array, all_codes, code_range

Summing = Callable[[Records], list[Kernel]]  # from channel records to the kernels that use them
_MARGINS = (2.0**-21, 2.0**-18, 2.0**-15, 2.0**-12)  # by which the two multipliers are off


def _steps(
    code_of: Callable[[Integers], Integers], codes: Integers, reach: tuple[int, int]
) -> Integers:
    """The least sum that gives each code or more; one beyond the reach if none does."""
    below, above = np.full_like(codes, reach[0] - 1), np.full_like(codes, reach[1] + 1)
    return bisect_steps(code_of, codes, below, above)


def follow_ties(
    summing: Summing, rule: RawSumRescale, reach: tuple[int, int], context: Lowering
) -> list[Kernel]:
    output, ratio = context.layer.operator.output, float(rule.ratios()[0])
    lowest, highest = code_range(output.dtype)
    codes = np.arange(lowest + 1, highest + 1)

    def steps_of(scaling: Scaling) -> Integers:
        code_of = partial(hardware_codes, scaling=scaling, zero_point=output.zero_point)
        return _steps(code_of, codes, reach)

    wanted = _steps(partial(rule, zero_point=output.zero_point), codes, reach)
    plain = replace(scaling_between(ratio, ratio), roundings=np.array([Rounding.FLOAT.value]))
    if np.array_equal(steps_of(plain), wanted):
        return summing(context.records_of(plain))
    scaling, misses = context.fit(reach, rule)
    if not misses:
        return summing(context.records_of(scaling))
    if wanted[-1] - wanted[0] < highest - lowest:
        return _sum_and_table(summing, rule, int(wanted[0]) - 1, context)
    for margin in _MARGINS:
        inner, outer = (scaling_between(m, m) for m in ratio * (1 + np.array([-margin, margin])))
        inner_steps, outer_steps = steps_of(inner), steps_of(outer)
        takes_outer = wanted != inner_steps
        # The outer code less the inner one then counts just the steps that are to be taken.
        if np.array_equal(np.where(takes_outer, outer_steps, inner_steps), wanted):
            return _two_sums(summing, (inner, outer), takes_outer, context)
    return summing(context.records(reach, rule))


def _sum_and_table(
    summing: Summing, rule: RawSumRescale, least_sum: int, context: Lowering
) -> list[Kernel]:
    """The sums from `least_sum` up become the 256 codes."""
    output = context.layer.operator.output
    sums, limits = replace(output), code_range(output.dtype)
    records = Records.of(UNSCALED, limits[0], limits, bias=-least_sum)
    kernels = [
        replace(kernel, target=replace(kernel.target, tensor=sums), observed=())
        for kernel in summing(records)
    ]
    each = all_codes(output.dtype).astype(np.int64) - limits[0] + least_sum
    lookup = context.kernel(
        View.flat(sums),
        View.flat(output),
        mode=MacMode.LOOKUP,
        table=np.clip(rule(each, output.zero_point), *limits) - output.zero_point,
        records=context.records_of(UNSCALED),
        observed=STAGES[1:],
    )
    return [*kernels, lookup]


def _two_sums(
    summing: Summing, scalings: tuple[Scaling, Scaling], takes_outer: Array, context: Lowering
) -> list[Kernel]:
    output, kernels = context.layer.operator.output, []
    parts = replace(output), replace(output)
    for scaling, part, observed in zip(scalings, parts, (STAGES[:1], ()), strict=True):
        kernels += [
            replace(kernel, target=replace(kernel.target, tensor=part), observed=observed)
            for kernel in summing(unbounded(context.records_of(scaling), output))
        ]
    codes = all_codes(output.dtype).astype(np.int64)
    taken = np.concatenate([[0], np.cumsum(takes_outer)])[codes - codes.min()]
    choice = context.kernel(
        View.flat(parts[0]),
        View.flat(output),
        second=View.flat(parts[1]),
        mode=MacMode.LOOKUP,
        table=np.concatenate([codes - output.zero_point - taken, taken]),
        records=context.records_of(UNSCALED),
        observed=STAGES[1:],
    )
    return [*kernels, choice]
