"""Which rounding rule, with which multiplier and bounds, each runtime uses for an operator."""

import math
from fractions import Fraction
from functools import singledispatch

import numpy as np

from zeropoint.golden.match import Match
from zeropoint.golden.rounding import (
    IDENTITY,
    DoubleRescale,
    ExactRescale,
    FloatRescale,
    Rescale,
    round_half_away,
)
from zeropoint.model import operators as ops
from zeropoint.model.tensor import Array, code_range


def product_rescale(match: Match, first: float, second: Array, output: float) -> Rescale:
    """The rule for a sum of products: m = first * second / output."""
    if match == Match.EXACT:
        ratio = Fraction(first) / Fraction(output)
        return ExactRescale(tuple(ratio * Fraction(scale) for scale in second.tolist()))
    if match == Match.TFLITE_MICRO:
        return DoubleRescale.of(first * second / output)
    if match == Match.STABLEHLO:
        return FloatRescale.of(first * second / output, zero_point_first=True)
    with np.errstate(over="ignore"):
        return FloatRescale.of(np.float32(first) * second.astype(np.float32) / np.float32(output))


@singledispatch
def rescale(operator: ops.Operator, match: Match) -> Rescale:
    """From the operator's accumulator to its output. Most operators only move codes."""
    return IDENTITY


@rescale.register
def _weighted(operator: ops.Weighted, match: Match) -> Rescale:
    scales = operator.weights.codes.scales
    return product_rescale(match, operator.input.scale, scales, operator.output.scale)


@rescale.register
def _requantize(operator: ops.Requantize, match: Match) -> Rescale:
    return product_rescale(match, operator.input.scale, np.ones(1), operator.output.scale)


def activation_range(operator: ops.Operator, match: Match) -> tuple[int, int]:
    """The codes of the activation's bounds. Real zero is the output's zero point."""
    output = operator.output
    lowest, highest = code_range(output.dtype)

    def code(bound: float) -> int:
        if math.isinf(bound):
            return lowest if bound < 0 else highest
        if match == Match.EXACT:
            value = round(Fraction(bound) / Fraction(output.scale)) + output.zero_point
        else:
            steps = np.float32(np.clip(bound / output.scale, -1024, 1024))
            if match == Match.TFLITE_MICRO:
                value = int(round_half_away(steps)) + output.zero_point
            elif match == Match.ONNXRUNTIME:
                value = int(np.rint(steps)) + output.zero_point
            else:
                value = int(np.rint(steps + np.float32(output.zero_point)))
        return min(max(value, lowest), highest)

    return code(operator.activation.lower), code(operator.activation.upper)
