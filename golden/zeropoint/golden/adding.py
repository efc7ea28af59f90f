"""Add and subtract: each runtime's output for all 65,536 pairs of codes."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import numpy as np

from zeropoint.golden.match import Match
from zeropoint.golden.rounding import (
    IDENTITY,
    DoubleRescale,
    Integers,
    Rescale,
    StepRescale,
    float32_ratio,
    saturate,
    to_integers,
)
from zeropoint.golden.rules import product_rescale
from zeropoint.model.operators import Add
from zeropoint.model.tensor import Array, all_codes, centred_codes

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


def _stablehlo(operator: Add) -> Terms:
    output = operator.output
    first, second = (
        product_rescale(Match.STABLEHLO, operand.scale, np.ones(1), output.scale)(
            centred_codes(operand), output.zero_point
        )
        - output.zero_point
        for operand in operator.operands
    )
    return Terms(first, -second if operator.subtracts else second, IDENTITY)


def add_terms(operator: Add, match: Match) -> Terms | None:
    """None for a runtime whose sum is no integer, and which so has no accumulator to show."""
    rules = {Match.TFLITE_MICRO: _tflite_micro, Match.LITERT: _litert, Match.STABLEHLO: _stablehlo}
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


def _through_float(operator: Add) -> Integers:
    """Dequantize, add and quantize, as ONNX Runtime does where it has no fused kernel."""
    first, second = (
        centred.astype(np.float32) * np.float32(operand.scale)
        for operand, centred in zip(operator.operands, centred_operands(operator), strict=True)
    )
    steps = np.rint((first[:, None] + second) / np.float32(operator.output.scale))
    return to_integers(steps) + operator.output.zero_point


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
        variants = [_through_float(operator)]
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
    return onnxruntime_variants(operator)[0]
