"""Operators of two tensors: each runtime's output for all 65,536 pairs of codes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache

import numpy as np

from zeropoint.golden.converting import dequantize, quantize
from zeropoint.golden.rounding import (
    IDENTITY,
    DoubleRescale,
    Integers,
    Rescale,
    StatedRescale,
    StepRescale,
    float32_ratio,
    merged_rescale,
    round_float32,
    saturate,
    to_integers,
    wrap_int32,
)
from zeropoint.golden.rules import rescale
from zeropoint.model.match import Match
from zeropoint.model.operators import Add, Binary, Extremum, Multiply, Requantize
from zeropoint.model.tensor import Array, Quantization, Tensor, all_codes, centred_codes

_HEADROOM_BITS = 20


@dataclass(frozen=True)
class Terms:
    """A rule that scales each operand on its own, adds, and rescales the sum."""

    first: Integers  # in the order of `all_codes`
    second: Integers
    rescale: Rescale


def centred_operands(operator: Add) -> tuple[Integers, Integers]:
    first, second = map(centred_codes, operator.operands)
    return first, -second if operator.subtracts else second


def _tflite_micro(operator: Add) -> Terms:
    twice_larger = 2 * max(operand.scale for operand in operator.operands)
    first, second = (
        DoubleRescale.of([operand.scale / twice_larger])(
            centred_codes(operand) << _HEADROOM_BITS, 0
        )
        for operand in operator.operands
    )
    output_ratio = twice_larger / (2**_HEADROOM_BITS * operator.output.scale)
    return Terms(first, -second if operator.subtracts else second, DoubleRescale.of([output_ratio]))


def _litert(operator: Add) -> Terms:
    """XNNPACK's: both multipliers share a shift that gives the larger one 21 bits."""
    ratios = [float32_ratio(operand.scale, operator.output.scale) for operand in operator.operands]
    if not all(2**-10 <= ratio < 2**8 for ratio in ratios):
        return _tflite_micro(operator)  # left to the built-in kernel
    shift = _HEADROOM_BITS + 1 - math.frexp(max(ratios))[1]
    first, second = (
        centred * round(ratio * 2**shift)
        for ratio, centred in zip(ratios, centred_operands(operator), strict=True)
    )
    return Terms(first, second, StepRescale(1, shift))


def _in_steps_of(target: Quantization, centred: Integers, operand: Tensor) -> Integers:
    """StableHLO's change of type, to int32 codes, less their zero point."""
    scale, zero_point = float(target.scales[0]), int(target.zero_points[0])
    if (operand.scale, operand.zero_point) == (scale, zero_point):
        return centred
    return merged_rescale(operand.codes, scale)(centred, zero_point) - zero_point


def _stablehlo(operator: Add, rule: Rescale = IDENTITY) -> Terms:
    target = operator.sum_codes or operator.output.codes
    first, second = (_in_steps_of(target, centred_codes(each), each) for each in operator.operands)
    return Terms(first, second, rule)


def wide_codes(operator: Binary, operands: Sequence[Array]) -> Array:
    """StableHLO's rules where an operand is int32, so that no table can hold the pairs."""
    output, pairs = operator.output, list(zip(operands, operator.operands, strict=True))
    if isinstance(operator, Add) and not operator.subtracts:
        first, second = (
            _in_steps_of(output.codes, np.atleast_1d(codes).astype(np.int64) - t.zero_point, t)
            for codes, t in pairs
        )
        total = wrap_int32(first + second + output.zero_point)
        return saturate(total, output.dtype).reshape(total.shape[: len(output.shape)])
    combine: np.ufunc = np.subtract if isinstance(operator, Add) else np.multiply
    if isinstance(operator, Extremum):
        combine = np.minimum if operator.takes_smaller else np.maximum
    with np.errstate(all="ignore"):
        return quantize(combine(*(dequantize(*pair) for pair in pairs)), output, Match.STABLEHLO)


def _stated_terms(operator: Binary) -> list[Integers]:
    stated = (operator.first_rescale, operator.second_rescale)
    return [
        (StatedRescale(own) if own else IDENTITY)(centred_codes(operand), 0)
        for operand, own in zip(operator.operands, stated, strict=True)
    ]


def add_terms(operator: Add, match: Match) -> Terms | None:
    """None for a runtime whose sum is no integer, and which so has no accumulator to show."""
    if operator.sum_codes:
        return _stablehlo(operator, rescale(operator, match))
    if operator.rescale:
        first, second = _stated_terms(operator)
        return Terms(first, -second if operator.subtracts else second, rescale(operator, match))
    if match == Match.STABLEHLO:
        return None if operator.subtracts else _stablehlo(operator)
    rules = {Match.TFLITE_MICRO: _tflite_micro, Match.LITERT: _litert}
    return rules[match](operator) if match in rules else None


def _exact(operator: Add) -> Integers:
    ratios = [Fraction(t.scale) / Fraction(operator.output.scale) for t in operator.operands]
    first, second = centred_operands(operator)
    approximate = first[:, None] * float(ratios[0]) + second * float(ratios[1])
    steps = to_integers(np.rint(approximate))
    doubt = 1e-9 * max(1.0, *map(float, ratios))
    for a, b in np.argwhere((np.abs(approximate % 1 - 0.5) < doubt) & (np.abs(approximate) < 512)):
        steps[a, b] = round(int(first[a]) * ratios[0] + int(second[b]) * ratios[1])
    return steps + operator.output.zero_point


def _through_float(operator: Binary, combine: np.ufunc, zero_point_first: bool = False) -> Integers:
    """Dequantize, combine and quantize, as a runtime does where it has no fused kernel."""
    with np.errstate(all="ignore"):
        first, second = (
            centred_codes(operand).astype(np.float32) * np.float32(operand.scale)
            for operand in operator.operands
        )
        steps = combine(first[:, None], second) / np.float32(operator.output.scale)
    return round_float32(steps, operator.output.zero_point, zero_point_first)


def _fused_kernel(
    operator: Add, swapped: bool = False, offset: int = 0, fma: bool = True
) -> Integers:
    """QLinearAdd: a*ra + (b*rb + fixed) in float32, on codes that `offset` moves to uint8."""

    def step(product: Array, addend: Array) -> Array:
        rounded = product if fma else product.astype(np.float32)
        return np.asarray((rounded + addend).astype(np.float32), np.float64)

    output = operator.output
    first, second = operator.operands[::-1] if swapped else operator.operands
    ra, rb = (np.float64(float32_ratio(operand.scale, output.scale)) for operand in (first, second))
    a, b = (all_codes(operand.dtype).astype(np.float64) + offset for operand in (first, second))
    of_second = np.float32(rb * (second.zero_point + offset))
    zeros = step(np.asarray(ra * (first.zero_point + offset)), np.asarray(of_second, np.float64))
    fixed = np.asarray(np.float32(output.zero_point + offset - zeros), np.float64)
    codes = to_integers(np.rint(step(a[:, None] * ra, step(b * rb, fixed)))) - offset
    return codes.T if swapped else codes


def onnxruntime_variants(operator: Add) -> list[Array]:
    """The first is the rule. The others are what another CPU or graph rewrite would give."""
    with np.errstate(all="ignore"):
        variants = [_through_float(operator, np.subtract if operator.subtracts else np.add)]
        if (
            not operator.subtracts
            and len({t.dtype for t in (*operator.operands, operator.output)}) == 1
        ):
            # With broadcasting the kernel gets the operand that holds still second.
            swaps = (True, False) if _first_holds_still(operator) else (False, True)
            offsets = (0, 128) if operator.output.is_signed else (0,)
            variants[:0] = [
                _fused_kernel(operator, swapped, offset, fma)
                for swapped in swaps[: 1 + (operator.input.shape != operator.second.shape)]
                for offset in offsets
                for fma in (True, False)
            ]
    return [saturate(codes, operator.output.dtype) for codes in variants]


def _first_holds_still(operator: Add) -> bool:
    return operator.input.size == 1 and operator.second.size > 1


@lru_cache(maxsize=64)
def add_table(operator: Add, match: Match) -> Array:
    """[first, second] output codes, with both axes in the order of `all_codes`."""
    output = operator.output
    if terms := add_terms(operator, match):
        codes = terms.rescale((terms.first[:, None] + terms.second)[..., None], output.zero_point)
        return saturate(codes[..., 0], output.dtype)
    if match == Match.EXACT:
        return saturate(_exact(operator), output.dtype)
    if match == Match.STABLEHLO:
        return saturate(_through_float(operator, np.subtract, zero_point_first=True), output.dtype)
    return onnxruntime_variants(operator)[0]


@lru_cache(maxsize=64)
def product_table(operator: Multiply, match: Match) -> Array | None:
    """As `add_table`. None where the output is a function of the integer product."""
    if match != Match.STABLEHLO or operator.rescale:
        return None
    codes = _through_float(operator, np.multiply, zero_point_first=True)
    return saturate(codes, operator.output.dtype)


def extremum_tables(operator: Extremum, match: Match) -> list[Array]:
    """Each operand's codes as the output's. Rounding is monotone, so it can come first."""
    output = operator.output
    if operator.rescale:
        codes = [rescale(operator, match)(t, output.zero_point) for t in _stated_terms(operator)]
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
        codes = [rescale(one, match)(centred_codes(one.input), output.zero_point) for one in alone]
    return [saturate(of_operand, output.dtype) for of_operand in codes]
