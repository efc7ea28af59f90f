"""Which operators LiteRT's default interpreter gives to XNNPACK, by the delegate's own checks."""

import numpy as np

from zeropoint.golden.rounding import StepRescale, float32_ratio
from zeropoint.model import operators as ops
from zeropoint.model.arithmetic import MatMul
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import Function
from zeropoint.model.resampling import TransposedConv
from zeropoint.model.tensor import Array
from zeropoint.model.window import Window

MOST_AXES = 6
_LEAST_NORMAL = float(np.finfo(np.float32).tiny)


def are_normal(scales: Array) -> bool:
    return bool(((scales >= _LEAST_NORMAL) & np.isfinite(scales)).all())


def _leaves_no_gaps(window: Window) -> bool:
    return all(slide.stride <= slide.kernel for slide in (window.y, window.x))


def _packs_evenly(operator: ops.Weighted) -> bool:
    return isinstance(operator, ops.Dense) and operator.weights.shape[1] % 2 == 0


def takes_weighted(operator: ops.Weighted) -> bool:
    """A dense layer's weight scales are checked only later, when there is no way back."""
    weights, bias = operator.weights, operator.bias and operator.bias.quantization
    if isinstance(operator, TransposedConv) and not _leaves_no_gaps(operator.window):
        return False
    if weights.had_4_bits and not _packs_evenly(operator):
        return False
    if weights.was_sparse or (weights.is_signed and weights.codes.zero_points.any()):
        return False
    if bias and (not are_normal(bias.scales) or (bias.axis is None and bias.zero_points.any())):
        return False
    return isinstance(operator, ops.Dense) or are_normal(weights.codes.scales)


def takes_matmul(operator: MatMul) -> bool:
    return operator.second.zero_point == 0


def _has_few_axes(operator: ops.Operator) -> bool:
    return len(operator.output.shape) <= MOST_AXES


def operand_ratios(operator: ops.Add) -> list[float]:
    return [float32_ratio(operand.scale, operator.output.scale) for operand in operator.operands]


def takes_add(operator: ops.Add) -> bool:
    return _has_few_axes(operator) and all(2**-10 <= r < 2**8 for r in operand_ratios(operator))


def product_ratio(operator: ops.Multiply) -> float:
    return float32_ratio(operator.input.scale * operator.second.scale, operator.output.scale)


def takes_multiply(operator: ops.Multiply) -> bool:
    return _has_few_axes(operator) and 2**-16 <= product_ratio(operator) < 2**8


def takes_requantize(operator: ops.Requantize) -> bool:
    """It has no ReLU on codes, and no cast between int8 and uint8."""
    source, target = operator.input, operator.output
    is_plain = operator.activation == ops.UNBOUNDED and source.dtype == target.dtype
    ratio = float32_ratio(source.scale, target.scale)
    return is_plain and _has_few_axes(operator) and StepRescale.accepts(ratio)


def leaky_ratios(operator: Function) -> tuple[float, float]:
    """The multipliers below and above zero."""
    ratio = float32_ratio(operator.input.scale, operator.output.scale)
    return float32_ratio(ratio * operator.slope, 1), ratio


def takes_curve(operator: Function) -> bool:
    if operator.term.formula != Formula.LEAKY_RELU:
        return operator.term.formula in (Formula.LOGISTIC, Formula.TANH)
    below, above = leaky_ratios(operator)
    fits = StepRescale.accepts(above) and StepRescale.accepts(abs(below)) and below >= 2**-8 - 128
    return fits and _has_few_axes(operator)


def takes_max_pool(operator: ops.MaxPool) -> bool:
    return _leaves_no_gaps(operator.window)


def clamps(operator: ops.Operator) -> bool:
    """Whether XNNPACK applies the operator's activation, and not a built-in kernel."""
    if isinstance(operator, ops.Weighted):
        return takes_weighted(operator)
    if isinstance(operator, ops.Add):
        return operator.has_wide_codes or takes_add(operator)
    if isinstance(operator, ops.Multiply):
        return operator.has_wide_codes or takes_multiply(operator)
    return isinstance(operator, ops.MaxPool) and takes_max_pool(operator)
