"""A bilinear resize: in one pass if its weights fit a byte, and else digit by digit."""

from functools import cache

import numpy as np

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.records import Records
from zeropoint.compiler.lowering.context import Lowering
from zeropoint.compiler.lowering.resize.digits import in_digits
from zeropoint.compiler.lowering.resize.phases import MOST_WEIGHT, Resampling
from zeropoint.golden import rules
from zeropoint.golden.resampling import Taps
from zeropoint.model.resampling import Bilinear


def _fits_the_weights(rows: Taps, columns: Taps) -> bool:
    """Whether each pixel's four weights, in lowest terms, fit a byte."""
    down, across = (
        int((np.maximum(shares, total - shares) // np.gcd(shares, total)).max())
        for _, shares, total in (rows, columns)
    )
    return down * across <= MOST_WEIGHT


def bilinear(operator: Bilinear, context: Lowering) -> list[Kernel]:
    rows, columns = rules.taps(operator, context.match)
    if not _fits_the_weights(rows, columns):
        return in_digits(operator, context, rows, columns)

    @cache
    def records(common: int) -> Records:
        total = rows.total * columns.total // common
        rule = rules.average_rescale(operator, context.match, total)
        return context.records((-255 * total, 255 * total), rule)

    plan = Resampling.cheapest(operator.input.shape, rows, columns, context.config)
    return plan.kernels(context, records)
