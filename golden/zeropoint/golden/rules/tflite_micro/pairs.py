"""TFLite's quotient and comparisons of two codes, in 32-bit fixed point."""

from typing import NamedTuple

import numpy as np

from zeropoint.golden import fixed_point
from zeropoint.golden.rounding import (
    Integers,
    multiply_by_quantized,
    quantize_multiplier,
    shift_right_half_away,
)
from zeropoint.golden.rules.runtime import Context
from zeropoint.golden.rules.tflite_micro.conditions import cannot_run
from zeropoint.model.code_operators import PairFunction
from zeropoint.model.formulas import COMPARISONS, Formula
from zeropoint.model.functions import Function
from zeropoint.model.inexact import Deviation
from zeropoint.model.tensor import Tensor, centred_codes

FORMULAS = {Formula.DIVIDE, *COMPARISONS}
_COMPARISON_BITS = 8  # the fraction bits that a real value keeps


class _Side(NamedTuple):
    tensor: Tensor
    centred: Integers  # the two sides broadcast to the table


def _sides(operator: PairFunction | Function) -> tuple[Formula, _Side, _Side]:
    if isinstance(operator, PairFunction):
        first, second = (centred_codes(each) for each in operator.operands)
        return (
            operator.formula,
            _Side(operator.input, first[:, None]),
            _Side(operator.second, second),
        )
    left, right = (
        _Side(each, operator.variants.values[each].astype(np.int64) - each.zero_point)
        if isinstance(each, Tensor)
        else _Side(operator.input, centred_codes(operator.input)[None])
        for each in operator.term.arguments
    )
    return operator.term.formula, left, right


def _bits(magnitudes: Integers) -> Integers:
    return np.frexp(magnitudes)[1].astype(np.int64)


def _quotients(first: _Side, second: _Side, output: Tensor) -> tuple[Integers, Integers]:
    """Each quotient as a number, and the shift to the right that is left to make."""
    multiplier, exponent = quantize_multiplier(
        first.tensor.scale / (second.tensor.scale * output.scale)
    )
    tops = np.where(second.centred < 0, -first.centred, first.centred)
    bottoms = np.maximum(np.abs(second.centred), 1)
    inverses = fixed_point.one_over_one_plus((bottoms << 32 - _bits(bottoms)) - 2**31)
    headroom = 31 - _bits(np.where(tops < 0, ~tops, tops))
    unscaled = fixed_point.multiply(tops << headroom, inverses)
    return fixed_point.multiply(unscaled, multiplier), _bits(bottoms) - 1 + headroom - exponent


def table(operator: PairFunction | Function) -> Integers:
    """A comparison gives its output's two ends. A division by 0 saturates."""
    (formula, first, second), output = _sides(operator), operator.output
    if formula == Formula.DIVIDE:
        values, shifts = _quotients(first, second, output)
        as_on_x86 = (values >> (shifts & 31)) + (values >= 0)  # C leaves so long a shift undefined
        steps = np.where(
            shifts > 31, as_on_x86, shift_right_half_away(values, np.clip(shifts, 0, 31))
        )
        return np.where(second.centred == 0, np.sign(first.centred) << 9, steps) + output.zero_point
    keys = (
        multiply_by_quantized(centred << _COMPARISON_BITS, *quantize_multiplier(tensor.scale))
        for tensor, centred in (first, second)
    )
    lowest, highest = (0, 1) if output.is_plain else output.limits
    return np.where(COMPARISONS[formula](*keys), highest, lowest)


def fits_its_fixed_point(operator: PairFunction | Function, _: Context) -> Deviation | None:
    formula, first, second = _sides(operator)
    if formula != Formula.DIVIDE:
        if max(first.tensor.scale, second.tensor.scale) >= 1:
            return cannot_run("it with a scale of 1 or more")
        return None
    shifts = _quotients(first, second, operator.output)[1]
    if count := np.count_nonzero(((shifts < 0) | (shifts > 31)) & (second.centred != 0)):
        cause = (
            "where its kernel's shift is undefined; zeropoint gives the wrong quotient of x86-64"
        )
        return Deviation(f"for {count:,} pairs of codes, {cause}", None)
    return None


def divides_by_zero_on(operator: PairFunction | Function, _: Context) -> str | None:
    formula, _first, second = _sides(operator)
    is_possible = formula == Formula.DIVIDE and not second.centred.all()
    return "has no result for a divisor of 0" if is_possible else None
