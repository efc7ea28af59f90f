"""Two tables and a scaling with which requantize(A[a] + B[b]) is an add, checked on all pairs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.records import Scaling
from zeropoint.compiler.numerics.elementwise import elementwise_codes
from zeropoint.compiler.numerics.scaling import fit_scaling, hardware_codes
from zeropoint.golden.pairs import add_terms, pair_tables
from zeropoint.golden.rounding import Integers, clamp, saturate
from zeropoint.golden.rules.runtime import centred_operands
from zeropoint.isa.commands import ADD_ENTRY_BITS, ADD_FRACTION_BITS, CODES
from zeropoint.isa.modes import Rounding
from zeropoint.model.match import Match
from zeropoint.model.operators import Add
from zeropoint.model.tensor import Array, code_range, require

_SUM_LIMIT = 2**31 - 1
_REPAIR_ROUNDS = 200
Candidate = tuple[Integers, Integers, Scaling]


@dataclass(frozen=True)
class AddTables:
    first: Integers
    second: Integers
    scaling: Scaling
    codes: Array  # what the hardware gives for each pair


def fit_add(operator: Add, match: Match) -> AddTables:
    """The tables with the fewest wrong pairs."""
    output, wanted = operator.output, pair_tables(operator, match)[0]
    best, fewest = None, wanted.size + 1
    for first, second, scaling in _candidates(operator, match):
        sums = (first[:, None] + second)[..., None]
        require(np.abs(sums).max() <= _SUM_LIMIT, "its scales are too far apart for a 32-bit sum")
        codes = saturate(hardware_codes(sums, scaling, output.zero_point)[..., 0], output.dtype)
        if (wrong := int((codes != wanted).sum())) < fewest:
            best, fewest = AddTables(first, second, scaling, codes), wrong
        if not fewest:
            break
    assert best is not None
    return best


def _candidates(operator: Add, match: Match) -> Iterator[Candidate]:
    output = operator.output
    if terms := add_terms(operator, match):
        lowest, highest = (end(terms.first) + end(terms.second) for end in (np.min, np.max))
        reach = np.clip([lowest], -_SUM_LIMIT, None), np.clip([highest], None, _SUM_LIMIT)
        scaling, _ = fit_scaling(terms.rescale, output.zero_point, output.dtype, reach)
        yield terms.first, terms.second, scaling
        return

    first, second = (
        centred * (operand.scale / output.scale)
        for operand, centred in zip(operator.operands, centred_operands(operator), strict=True)
    )
    largest = np.abs(first).max() + np.abs(second).max()
    require(largest < 2**24, "its scales are too far apart for a 32-bit sum")
    shift = min(30 - math.frexp(largest)[1], 30)
    linear = [np.rint(steps * 2**shift).astype(np.int64) for steps in (first, second)]
    yield linear[0], linear[1], Scaling.of(1, shift, Rounding.SINGLE_EVEN)
    if repaired := _repair(linear[0], linear[1], shift, pair_tables(operator, match)[0], operator):
        yield *repaired, Scaling.of(1, shift, Rounding.SINGLE_UP)
    for rounding in (Rounding.FLOAT_ZERO_POINT_FIRST, Rounding.FLOAT):
        yield linear[0], linear[1], Scaling.of(1, shift, rounding)


def _repair(
    first: Integers, second: Integers, shift: int, wanted: Array, operator: Add
) -> tuple[Integers, Integers] | None:
    lowest, highest = code_range(wanted.dtype)
    centre = (wanted.astype(np.int64) - operator.output.zero_point) << shift
    half = 1 << shift - 1
    least = np.where(wanted == lowest, -_SUM_LIMIT, np.maximum(centre - half, -_SUM_LIMIT))
    most = np.where(wanted == highest, _SUM_LIMIT, np.minimum(centre + half - 1, _SUM_LIMIT))
    return _nudged(first, second, least, most)


def _nudged(
    first: Integers, second: Integers, least: Integers, most: Integers
) -> tuple[Integers, Integers] | None:
    """Entries with which every sum lies in its pair's interval, if such entries exist.

    Each pair bounds A[a] + B[b] from both sides. These are difference constraints on A and -B,
    which Bellman-Ford solves.
    """
    for _ in range(_REPAIR_ROUNDS):
        first = np.minimum(first, (most - second).min(1))
        raised = np.maximum(second, (least - first[:, None]).max(0))
        if np.array_equal(raised, second):
            return first, second
        second = raised
    return None


def fit_residual_add(add: Kernel) -> Array | None:
    """[operand, code] of terms with which the residual add gives this kernel's 65,536 codes."""
    assert add.table is not None
    records, (lowest, _) = add.records, code_range(add.target.dtype)
    codes, one = np.arange(CODES), 1 << ADD_FRACTION_BITS
    wanted = elementwise_codes(add, codes[:, None, None], codes[:, None])[..., 0] - lowest
    lower, upper = records.lower[0] - lowest, records.upper[0] - lowest

    ratio = one * records.multiplier[0] / 2.0 ** records.shift[0]
    first, second = add.table.reshape(2, CODES) * ratio
    first += records.bias[0] * ratio + (records.zero_point[0] - lowest + 0.5) * one
    most_term = 1 << ADD_ENTRY_BITS - 2
    guess = (np.rint(own.clip(-most_term, most_term)).astype(np.int64) for own in (first, second))
    least = np.where(wanted == lower, -_SUM_LIMIT, wanted * one)
    most = np.where(wanted == upper, _SUM_LIMIT, (wanted + 1) * one - 1)
    if not (found := _nudged(next(guess), next(guess), least, most)):
        return None
    given = clamp(found[0][:, None] + found[1] >> ADD_FRACTION_BITS, lower, upper)
    is_proved = np.array_equal(given, wanted) and np.abs(found).max() < 2 * most_term
    return np.array(found) if is_proved else None
