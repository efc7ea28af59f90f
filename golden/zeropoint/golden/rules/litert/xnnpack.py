"""XNNPACK's kernels."""

import math

import numpy as np

from zeropoint.golden import floats, rounding
from zeropoint.golden.rounding import Integers, Rescale, StepRescale, float32_ratio
from zeropoint.golden.rules.conditions import curve_avoids_ties
from zeropoint.golden.rules.runtime import (
    Context,
    Terms,
    centred_operands,
)
from zeropoint.golden.rules.tflite_micro import arithmetic, curves
from zeropoint.model import operators as ops
from zeropoint.model.inexact import Deviation
from zeropoint.model.tensor import centred_codes

_IN_FLOAT = (ops.Curve.LOGISTIC, ops.Curve.TANH)


def requantize(operator: ops.Requantize) -> Rescale:
    source, target = operator.input, operator.output
    ratio = float32_ratio(source.scale, target.scale)
    is_plain = operator.activation == ops.UNBOUNDED and source.dtype == target.dtype
    if is_plain and StepRescale.accepts(ratio):
        return StepRescale.of(ratio)
    return arithmetic.change_of_scale(operator)


def add(operator: ops.Add) -> Terms:
    """Both multipliers share a shift that gives the larger one 21 bits."""
    ratios = [float32_ratio(operand.scale, operator.output.scale) for operand in operator.operands]
    if not all(2**-10 <= ratio < 2**8 for ratio in ratios):
        return arithmetic.add(operator)
    shift = 21 - math.frexp(max(ratios))[1]
    first, second = (
        centred * round(ratio * 2**shift)
        for ratio, centred in zip(ratios, centred_operands(operator), strict=True)
    )
    return Terms(first, second, StepRescale(1, shift))


def curve(operator: ops.Table) -> Integers:
    centred, zero_point = centred_codes(operator.input), operator.output.zero_point
    if operator.curve in _IN_FLOAT:
        steps = floats.curve_steps(operator, np.float32) + np.float32(zero_point)
        return rounding.to_integers(rounding.round_half_away(steps))
    if operator.curve == ops.Curve.LEAKY_RELU:
        ratio = float32_ratio(operator.input.scale, operator.output.scale)
        sloped = float(np.float32(ratio * operator.slope))
        if StepRescale.accepts(ratio) and StepRescale.accepts(abs(sloped)):
            below, above = (StepRescale.of(slope)(centred, zero_point) for slope in (sloped, ratio))
            return np.where(centred < 0, below, above)
    return curves.curve(operator)


def softmax(operator: ops.Softmax, below_top: Integers) -> floats.SoftmaxParts:
    exponents = np.float32(operator.input.scale * operator.beta) * below_top.astype(np.float32)
    powers = np.asarray(np.exp(exponents.astype(np.float64)), np.float32)
    scale = operator.output.scale
    steps = powers * (1 / (floats.sum_in_order(powers) * np.float32(scale)))
    return floats.SoftmaxParts("reciprocal", scale, powers, rounding.round_half_away(steps))


def bound_code(operator: ops.Operator, bound: float) -> int:
    output = operator.output
    return int(np.rint(floats.bound_steps(bound, output) + np.float32(output.zero_point)))


def float_curve_avoids_ties(operator: ops.Table, context: Context) -> Deviation | None:
    return curve_avoids_ties(operator, context) if operator.curve in _IN_FLOAT else None
