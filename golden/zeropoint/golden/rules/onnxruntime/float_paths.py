"""Conditions on what ONNX Runtime computes in float32, with bounds on the difference."""

import numpy as np

from zeropoint.golden.rules import float_errors
from zeropoint.golden.rules.conditions import FLOAT32_ERROR
from zeropoint.golden.rules.onnxruntime import fusion, kernels
from zeropoint.golden.rules.runtime import Context
from zeropoint.model import operators as ops
from zeropoint.model.inexact import Deviation
from zeropoint.model.tensor import Array


def _bias_error(operator: ops.Weighted) -> Array:
    """How far each channel's real bias is from the integer that is added, in real values."""
    bias, pattern = operator.bias, operator.qdq
    steps = operator.input.scale * operator.weights.codes.scales
    if pattern and (pattern.has_float_bias or pattern.has_rescaled_bias):
        return steps / 2 + pattern.folding_error
    if bias is None or bias.quantization is None:
        return np.zeros(1)
    stored, codes = operator.biases(), bias.quantization
    return np.asarray(abs((stored - codes.zero_points) * codes.scales - stored * steps))


def products_are_fused(operator: ops.Weighted, _: Context) -> Deviation | None:
    """Whole sums are the same on every path. What the host makes of them has its own bound."""
    if operator.output.is_wide or (why := fusion.obstacle(operator)) is None:
        return None
    verb = "sums" if fusion.runs_in_float(operator) else "may sum"
    cause = f"because {why}, so the runtime {verb} in float32"
    return float_errors.of_sums(operator, _bias_error(operator), cause)


def average_avoids_ties(operator: ops.AveragePool | ops.Mean, _: Context) -> Deviation | None:
    if not kernels.adds_floats(operator) and not fusion.obstacle(operator):
        return None
    if isinstance(operator, ops.Mean):
        counts = [operator.count]
    else:
        counts = np.unique(np.outer(*map(np.unique, operator.divisors()))).tolist()
    ratio, ties = operator.input.scale / operator.output.scale, np.arange(-256, 256) + 0.5
    for count in reversed(counts):  # the longest sum has the largest error
        error = (count + 4) * FLOAT32_ERROR * 256 * max(ratio, 1)
        nearest_sums = np.clip(np.rint(ties * count / ratio), -255 * count, 255 * count)
        if (np.abs(nearest_sums * ratio / count - ties) < error).any():
            cause = "because the runtime adds in float32, whose rounding decides averages on a tie"
            return Deviation(cause, 1 + int(error))
    return None


def softmax_is_fused(operator: ops.Softmax, _: Context) -> Deviation | None:
    if operator.output.is_float or (why := fusion.obstacle(operator)) is None:
        return None
    cause = f"because {why}, so the runtime may use its float32 softmax"
    scale = operator.output.scale
    dropped = abs(1 / scale - np.floor(1 / np.float32(scale)))  # by the integer kernel
    return float_errors.of_softmax(
        operator, cause, 0 if fusion.runs_in_float(operator) else dropped
    )
