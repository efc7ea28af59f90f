"""Operators of two tensors: the output for all 65,536 pairs of codes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from zeropoint.golden import rules
from zeropoint.golden.caching import per_operator
from zeropoint.golden.floats import combine, dequantize
from zeropoint.golden.rounding import IDENTITY, Integers, StatedRescale, saturate, wrap_int32
from zeropoint.golden.rules import stablehlo
from zeropoint.golden.rules.runtime import Terms, absent
from zeropoint.model.match import Match
from zeropoint.model.operators import Add, Binary, Extremum, Operator, Requantize
from zeropoint.model.tensor import Array, centred_codes


def wide_codes(operator: Binary, operands: Sequence[Array]) -> Array:
    """The output where an operand is int32, so that no table holds the pairs: StableHLO's alone."""
    output, pairs = operator.output, list(zip(operands, operator.operands, strict=True))
    if isinstance(operator, Add) and not operator.subtracts:
        centred = ((np.atleast_1d(codes).astype(np.int64) - t.zero_point, t) for codes, t in pairs)
        first, second = (stablehlo.in_steps_of(output.codes, *pair) for pair in centred)
        total = wrap_int32(first + second + output.zero_point)
        return saturate(total, output.dtype).reshape(total.shape[: len(output.shape)])
    with np.errstate(all="ignore"):
        reals = combine(operator, *(dequantize(*pair) for pair in pairs))
    return rules.quantize(reals, output, Match.STABLEHLO)


def _stated_terms(operator: Binary) -> list[Integers]:
    stated = (operator.first_rescale, operator.second_rescale)
    return [
        (StatedRescale(own) if own else IDENTITY)(centred_codes(operand), 0)
        for operand, own in zip(operator.operands, stated, strict=True)
    ]


@per_operator
def add_terms(operator: Add, match: Match) -> Terms | None:
    """The add's integer form, or None for a runtime that has no accumulator to show."""
    if operator.sum_codes:
        return stablehlo.add_terms(operator, rules.rescale(operator, match))
    if not operator.rescale:
        return rules.rule_of(operator, match).terms(operator)
    first, second = _stated_terms(operator)
    return Terms(first, -second if operator.subtracts else second, rules.rescale(operator, match))


@lru_cache(maxsize=64)
def pair_tables(operator: Binary, match: Match) -> Sequence[Array]:
    """The [first, second] output codes of the rule, and then those that other CPUs give.

    There is none for a multiply whose output is a function of the integer product.
    """
    output = operator.output
    if isinstance(operator, Add) and (terms := add_terms(operator, match)):
        codes = terms.rescale((terms.first[:, None] + terms.second)[..., None], output.zero_point)
        return [saturate(codes[..., 0], output.dtype)]
    if operator.rescale or rules.rule_of(operator, match).table is absent:
        return []
    return list(rules.code_table(operator, match).reshape(-1, 256, 256))


def extremum_tables(operator: Extremum, match: Match) -> list[Array]:
    """Each operand's codes as the output's. Rounding is monotone, so it can come first."""
    output = operator.output
    if operator.rescale:
        parts: list[tuple[Operator, Integers]] = [(operator, t) for t in _stated_terms(operator)]
    else:
        alone = (
            Requantize(
                origin=operator.origin,
                input=operand,
                output=replace(output, shape=operand.shape),
                through_float=True,
            )
            for operand in operator.operands
        )
        parts = [(one, centred_codes(one.input)) for one in alone]
    codes = (rules.rescale(part, match)(centred, output.zero_point) for part, centred in parts)
    return [saturate(of_operand, output.dtype) for of_operand in codes]
