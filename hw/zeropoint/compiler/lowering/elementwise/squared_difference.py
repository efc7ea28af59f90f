"""The squared difference, from tables alone.

The output is a staircase of the size of d = A[a] + B[b], which has up to 16 bits. So d is cut into
a bin and a place within the bin, of a byte each. A bin holds only a few steps. One pass for each
compares the place with it, and the results add up.
"""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.records import UNSCALED, Records
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.lowering.context import Lowering
from zeropoint.compiler.lowering.elementwise.corrections import corrected
from zeropoint.compiler.numerics.scaling import scaling_between
from zeropoint.golden import rules
from zeropoint.golden.pairs import pair_tables
from zeropoint.golden.rounding import ExactRescale, Integers, saturate
from zeropoint.golden.rules.runtime import Terms
from zeropoint.isa.modes import MacMode
from zeropoint.model.arithmetic import SquaredDifference
from zeropoint.model.layers import STAGES
from zeropoint.model.tensor import Quantization, Tensor, centred_codes, require

_BYTES = np.arange(256)
_WIDEST_BIN = 128  # two places must add up to a byte
_LARGEST_SIZE = 126 * _WIDEST_BIN  # of a difference that does not saturate, if the choice is ours


def _nearest_terms(operator: SquaredDifference) -> Terms:
    """For a runtime that has no integer difference."""
    first, second = (centred_codes(each) * each.scale for each in operator.operands)
    largest = np.abs(first[:, None] - second).max()
    unit = min(largest, math.sqrt(256 * operator.output.scale)) / _LARGEST_SIZE
    require(largest / unit < 2**28, "its scales are too far apart for a 32-bit difference")
    ratio = Fraction(unit) ** 2 / Fraction(operator.output.scale)
    steps = np.rint([first / unit, -second / unit]).astype(np.int64)
    return Terms(steps[0], steps[1], ExactRescale((ratio,)))


def _bins(least: int, most: int, saturating: int) -> tuple[int, int]:
    """The least width of a bin, and the first. Any value beyond falls into a saturated one."""
    for width in range(1, _WIDEST_BIN + 1):
        first, last = (
            max(least, -saturating - width) // width,
            min(most, saturating + width) // width,
        )
        if last - first < len(_BYTES):
            return width, first
    raise NotImplementedError("differences of more than 15 bits")


def squared_difference(operator: SquaredDifference, context: Lowering) -> list[Kernel]:
    output = operator.output
    terms = rules.rule_of(operator, context.match).terms(operator) or _nearest_terms(operator)
    differences = terms.first[:, None] + terms.second
    sizes = np.arange(len(_BYTES) * _WIDEST_BIN)
    stairs = saturate(terms.rescale(sizes**2, output.zero_point), output.dtype).astype(np.int64)

    def codes_at(values: Integers) -> Integers:
        return np.asarray(stairs[np.minimum(np.abs(values), sizes[-1])])

    width, first = _bins(differences.min(), differences.max(), int(stairs.argmax()))
    is_negative = _BYTES + first < 0
    inside = np.where(is_negative[:, None], np.arange(width)[::-1], np.arange(width))
    codes = codes_at((_BYTES[:, None] + first) * width + inside)  # rising along each bin
    kernels: list[Kernel] = []

    def quotient(views: tuple[View, View], tables: list[Integers], divisor: int = 1) -> View:
        """Adds a pass for the byte (tables[0][a] + tables[1][b]) // divisor."""
        result = View.flat(
            Tensor(output.name, output.shape, np.dtype(np.uint8), Quantization.of(1))
        )
        entries = np.concatenate([2 * tables[0] + 1 - divisor, 2 * tables[1]])
        records = Records.of(scaling_between(0, 1 / divisor), 0, (0, 255))
        lookup = {"mode": MacMode.LOOKUP, "table": entries, "records": records}
        kernels.append(context.helper(views[0], result, second=views[1], **lookup))
        return result

    operands = View.flat(operator.input), View.flat(operator.second)
    bins = quotient(operands, [terms.first - first * width, terms.second], width)
    places = quotient(operands, [terms.first % width, terms.second % width])
    places = quotient((bins, places), [is_negative * _WIDEST_BIN, _BYTES % width])
    outward = np.where(_BYTES < _WIDEST_BIN, _BYTES, width - 1 - _BYTES % _WIDEST_BIN)
    outward = np.clip(outward, 0, width - 1)

    def reaches(step: int, base: Integers | int = 0) -> View:
        """`base`, and 1 more from the place on where the bin has risen by `step`."""
        thresholds = (codes < codes[:, :1] + step).sum(1)
        return quotient((bins, places), [(base + 1) * 256 - thresholds, outward], 256)

    total = reaches(1, codes[:, 0] - output.zero_point)
    for step in range(2, max(int(np.ptp(codes, axis=1).max()), 2) + 1):
        total = quotient((total, reaches(step)), [_BYTES, _BYTES])
    results = View.flat(output)
    last = replace(
        kernels.pop(),
        table=np.tile(_BYTES, 2),
        records=context.records_of(UNSCALED),
        results=results,
        target=replace(results, tensor=context.layer.output),
        observed=STAGES[1:],
    )
    errors = pair_tables(operator, context.match)[0] - codes_at(differences)
    return [*kernels, *(corrected(last, errors, context, operands) if errors.any() else [last])]
