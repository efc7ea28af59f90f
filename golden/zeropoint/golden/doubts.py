"""Where a runtime's own answer depends on its CPU, or on rounding that no integer rule gives."""

from functools import singledispatch

import numpy as np

from zeropoint.golden import rules
from zeropoint.golden.curves import real_steps
from zeropoint.model import operators as ops
from zeropoint.model.match import Match
from zeropoint.model.tensor import Array, code_range

_FLOAT32_ERROR = 2.0**-24
_LIBRARY_ERRORS = 6  # of an exp or tanh that is approximated for speed


def _off_tie(steps: Array) -> Array:
    return np.asarray(np.abs(steps % 1 - 0.5))


@singledispatch
def doubt(operator: ops.Operator, match: Match) -> str | None:
    """Why the runtime might differ by one code, or None if it cannot."""
    return None


@doubt.register
def _weighted(operator: ops.Weighted, match: Match) -> str | None:
    in_qdq_form = match == Match.ONNXRUNTIME and operator.origin.type in ("Conv", "Gemm", "MatMul")
    if in_qdq_form and rules.activation_range(operator, match) != code_range(operator.output.dtype):
        return "because with an activation before its QuantizeLinear the runtime sums in float32"
    return None


@doubt.register
def _requantize(operator: ops.Requantize, match: Match) -> str | None:
    if match == Match.ONNXRUNTIME and operator.origin.type == "QuantizeLinear":
        return "or more, because the runtime may merge two quantizations in a row into one"
    return None


@doubt.register
def _table(operator: ops.Table, match: Match) -> str | None:
    in_float = match in (Match.ONNXRUNTIME, Match.STABLEHLO) or (
        match == Match.LITERT and operator.curve in (ops.Curve.LOGISTIC, ops.Curve.TANH)
    )
    if not in_float or operator.curve == ops.Curve.LEAKY_RELU:
        return None
    steps = real_steps(operator)
    size = np.maximum(np.abs(steps), min(1 / operator.output.scale, 256))
    near = (_off_tie(steps) < _LIBRARY_ERRORS * _FLOAT32_ERROR * size) & (np.abs(steps) < 256)
    if not near.any():
        return None
    return f"at {near.sum()} of 256 inputs, where the runtime's float32 function is next to a tie"


def _float_average(operator: ops.Operator, counts: set[int], match: Match) -> str | None:
    if not rules.averages_in_float(operator, match):
        return None
    ratio = operator.input.scale / operator.output.scale
    ties = np.arange(-256, 256) + 0.5
    for count in counts:
        error = (count + 4) * _FLOAT32_ERROR * 256 * max(ratio, 1)
        nearest_sums = np.clip(np.rint(ties * count / ratio), -255 * count, 255 * count)
        if (np.abs(nearest_sums * ratio / count - ties) < error).any():
            return "because the runtime adds in float32, whose rounding decides averages on a tie"
    return None


@doubt.register
def _average_pool(operator: ops.AveragePool, match: Match) -> str | None:
    rows, columns = map(set, operator.divisors())
    return _float_average(operator, {height * width for height in rows for width in columns}, match)


@doubt.register
def _mean(operator: ops.Mean, match: Match) -> str | None:
    return _float_average(operator, {operator.count}, match)


@doubt.register
def _softmax(operator: ops.Softmax, match: Match) -> str | None:
    if operator.output.is_float and match != Match.EXACT:
        return "or in a float's last bits, because each runtime has its own float32 exp"
    return None
