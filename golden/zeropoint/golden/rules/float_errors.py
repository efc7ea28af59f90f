"""Bounds on how far a runtime's float32 result can be from the integer rule's."""

import numpy as np

from zeropoint.golden.rules.conditions import FLOAT32_ERROR
from zeropoint.model import operators as ops
from zeropoint.model.inexact import Deviation
from zeropoint.model.tensor import Array

_EXP_ROUNDINGS = 200  # what an exp's error comes to, as its argument is rounded too


def of_sums(operator: ops.Weighted, bias_error: Array, cause: str) -> Deviation:
    """For sums in any order. `bias_error` is how far the real bias is from the stored one."""
    lowest, highest = operator.reach()
    if lowest.min() <= -(2**31) or highest.max() >= 2**31 - 1:
        return Deviation(f"{cause}, which does not overflow as 32 bits do", None)
    steps = operator.input.scale * operator.weights.codes.scales
    size = (highest - lowest + np.abs(operator.biases())) * steps + bias_error
    roundings = operator.weights.size // operator.channels + 8
    error, scales = roundings * FLOAT32_ERROR * size + bias_error, operator.output.codes.scales
    if (bias_error > scales / 2).any():
        cause += ", and adds the real value of the bias"
    return Deviation(cause, None if operator.output.is_wide else _codes((error / scales).max()))


def of_softmax(operator: ops.Softmax, cause: str, further_steps: float = 0) -> Deviation:
    largest = 255 * operator.input.scale * operator.beta  # rounded before the subtraction
    roundings = operator.input.shape[-1] + _EXP_ROUNDINGS + 4 * largest
    return Deviation(cause, _codes(roundings * FLOAT32_ERROR * 256 + further_steps))


def _codes(steps: float) -> int:
    """Two reals this far apart can round to codes that differ by so many."""
    return 1 + int(min(steps, 254))
