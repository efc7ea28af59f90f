"""Operators in floating point, as a runtime computes them where it has no integer kernel."""

from typing import NamedTuple

import numpy as np

from zeropoint.golden.rounding import FloatRescale, Integers, float32_ratio, round_float32
from zeropoint.model import operators as ops
from zeropoint.model.arithmetic import SquaredDifference
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import Function
from zeropoint.model.tensor import Array, Tensor, centred_codes


def dequantize(codes: Array, coded_as: Tensor) -> Array:
    return coded_as.codes.reals(codes)


def bound_steps(bound: float, coded_as: Tensor) -> Array:
    """An activation's bound in steps of the scale, as a float32."""
    steps = bound / float(np.float32(coded_as.scale))
    return np.asarray(np.clip(steps, -(2**33), 2**33), np.float32)


def average_in_float32(operator: ops.Operator, count: int) -> FloatRescale:
    return FloatRescale.of(float32_ratio(operator.input.scale, operator.output.scale * count))


def curve_steps(operator: Function, precision: type = np.float64) -> Array:
    """The function's value at each input code, in steps of the output's scale."""
    centred = centred_codes(operator.input)
    with np.errstate(all="ignore"):
        x = centred.astype(precision) * precision(operator.input.scale)
        wide = x.astype(np.float64)
        values = {
            Formula.LOGISTIC: lambda: 1 / (1 + np.exp(-wide)),
            Formula.TANH: lambda: np.tanh(wide),
            Formula.LEAKY_RELU: lambda: np.where(x < 0, x * precision(operator.slope), x),
            Formula.HARD_SWISH: lambda: x * np.clip(x * precision(1 / 6) + precision(0.5), 0, 1),
        }[operator.term.formula]()
        return np.asarray(values.astype(precision) / precision(operator.output.scale))


def combine(operator: ops.Binary, first: Array, second: Array) -> Array:
    """The operator's function of real values."""
    if isinstance(operator, ops.Add):
        return np.asarray(first - second if operator.subtracts else first + second)
    if isinstance(operator, ops.Multiply):
        return np.asarray(first * second)
    if isinstance(operator, SquaredDifference):
        return np.asarray(np.square(first - second))
    if isinstance(operator, ops.Extremum):
        return np.asarray((np.minimum if operator.takes_smaller else np.maximum)(first, second))
    raise NotImplementedError(type(operator).__name__)


def pairs_in_float32(operator: ops.Binary, zero_point_first: bool = False) -> Integers:
    """The output for each pair of codes, by dequantizing, combining and quantizing."""
    with np.errstate(all="ignore"):
        first, second = (
            centred_codes(operand).astype(np.float32) * np.float32(operand.scale)
            for operand in operator.operands
        )
        steps = combine(operator, first[:, None], second) / np.float32(operator.output.scale)
    return round_float32(steps, operator.output.zero_point, zero_point_first)


class SoftmaxParts(NamedTuple):
    """A softmax of codes that are given less the largest of their row."""

    method: str  # how a power becomes its share of the sum: fixed, reciprocal, dividing or double
    factor: float  # the method's constant
    powers: Array
    steps: Array  # the output, less its zero point


def sum_in_order(values: Array) -> Array:
    return np.cumsum(values, -1, values.dtype)[..., -1:]


def softmax_in_float64(operator: ops.Softmax, below_top: Integers) -> SoftmaxParts:
    step, scale = operator.input.scale * operator.beta, operator.output.scale
    powers = np.exp(below_top * step)
    return SoftmaxParts("double", scale, powers, np.rint(powers / sum_in_order(powers) / scale))
