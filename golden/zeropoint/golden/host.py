"""The operators that run on the host: softmax, and conversion to and from float."""

import math
from collections.abc import Sequence

import numpy as np

from zeropoint.golden import fixed_point
from zeropoint.golden.converting import dequantize, quantize
from zeropoint.golden.operators import run_operator
from zeropoint.golden.rounding import (
    Integers,
    multiply_by_quantized,
    quantize_multiplier,
    round_half_away,
    saturate,
    shift_right_half_away,
    to_integers,
)
from zeropoint.model import operators as ops
from zeropoint.model.match import Match
from zeropoint.model.movement import Movement
from zeropoint.model.tensor import Array

__all__ = ["dequantize", "quantize", "run_on_host", "softmax_powers", "whole_steps"]

_DIFFERENCE_BITS = 5  # integer bits of the fixed-point softmax's scaled differences
_SUM_BITS = 12


def _powers_fixed_point(below_top: Integers, step: float) -> Integers:
    fraction_bits = 31 - _DIFFERENCE_BITS
    multiplier, exponent = quantize_multiplier(min(step * 2**fraction_bits, 2**31 - 1))
    radius = math.floor((2**_DIFFERENCE_BITS - 1) * 2.0 ** (fraction_bits - exponent))
    scaled = multiply_by_quantized(np.maximum(below_top, -radius), multiplier, exponent)
    return np.where(below_top >= -radius, fixed_point.exp_of_negative(scaled, _DIFFERENCE_BITS), 0)


def softmax_powers(operator: ops.Softmax, below_top: Integers, match: Match) -> Array:
    """The runtime's exponential of each code less the largest of its row."""
    step = operator.input.scale * operator.beta
    if match == Match.TFLITE_MICRO:
        return _powers_fixed_point(below_top, step)
    if match == Match.LITERT:
        exponents = np.float32(step) * below_top.astype(np.float32)
        return np.asarray(np.exp(exponents.astype(np.float64)), np.float32)
    if match == Match.ONNXRUNTIME:
        # Its table is scaled up as far as the sum allows.
        room = np.finfo(np.float32).max / np.float32(operator.input.shape[-1])
        lift = float(np.float32(math.log(room))) - 5
        return np.asarray(np.exp((below_top + lift / step) * step), np.float32)
    return np.asarray(np.exp(below_top * step))


def whole_steps(output_scale: float) -> float:
    """What ONNX Runtime's softmax takes for 1.0."""
    return float(np.floor(1 / np.float32(output_scale)))


def _shares_fixed_point(powers: Integers) -> Integers:
    """In 256ths."""
    total = np.minimum(shift_right_half_away(powers, _SUM_BITS).sum(-1, keepdims=True), 2**32 - 1)
    headroom = 32 - np.frexp(total)[1].astype(np.int64)
    reciprocal = fixed_point.one_over_one_plus((total << headroom) - 2**31)
    shift = _SUM_BITS - headroom + 31 - 8
    return shift_right_half_away(fixed_point.multiply(reciprocal, powers), shift)


def _sum_in_order(values: Array) -> Array:
    return np.cumsum(values, -1, values.dtype)[..., -1:]


def _softmax(operator: ops.Softmax, values: Array, match: Match) -> Array:
    output = operator.output
    if output.is_float:
        reals = values.astype(np.float64) * operator.beta
        powers = np.exp(reals - reals.max(-1, keepdims=True))
        return np.asarray(powers / _sum_in_order(powers), np.float32)
    below_top = values.astype(np.int64) - values.max(-1, keepdims=True)
    powers = softmax_powers(operator, below_top, match)
    if match == Match.TFLITE_MICRO:
        return saturate(_shares_fixed_point(powers) + np.iinfo(output.dtype).min, output.dtype)
    total = _sum_in_order(powers)
    if match == Match.LITERT:
        steps = round_half_away(powers * (1 / (total * np.float32(output.scale))))
    elif match == Match.ONNXRUNTIME:
        steps = np.rint(powers.astype(np.float64) * whole_steps(output.scale) / total)
    else:
        steps = np.rint(powers / total / output.scale)
    return saturate(to_integers(steps) + output.zero_point, output.dtype)


def run_on_host(operator: ops.Operator, operands: Sequence[Array], match: Match) -> Array:
    if isinstance(operator, Movement):
        return operator.move(operands)
    if isinstance(operator, ops.Quantize):
        return quantize(operands[0], operator.output, match)
    if isinstance(operator, ops.Dequantize):
        return dequantize(operands[0], operator.input)
    if isinstance(operator, ops.Softmax):
        with np.errstate(all="ignore"):
            return _softmax(operator, operands[0], match)
    return run_operator(operator, operands, match).pool
