"""The forms of operator that ONNX Runtime's rules are known to cover."""

from typing import cast

import numpy as np

from zeropoint.golden.rules.conditions import FLOAT32_ERROR
from zeropoint.golden.rules.onnxruntime import kernels
from zeropoint.golden.rules.runtime import Context
from zeropoint.model import operators as ops
from zeropoint.model.channels import split_channels
from zeropoint.model.inexact import Deviation
from zeropoint.model.tensor import code_range


def has_no_activation_in_qdq_form(operator: ops.Weighted, _: Context) -> Deviation | None:
    output = operator.output
    if operator.origin.type not in ("Conv", "Gemm", "MatMul"):
        return None
    if output.codes.axis is not None:
        singles = (cast(ops.Weighted, channel.operator) for channel in split_channels(operator))
        found = filter(None, (has_no_activation_in_qdq_form(own, _) for own in singles))
        return max(found, key=lambda own: own.max_codes or 0, default=None)
    (least, most), bounds = code_range(output.dtype), operator.activation
    lower, upper = (kernels.bound_code(operator, end) for end in (bounds.lower, bounds.upper))
    if lower <= least and most <= upper:
        return None
    lowest, highest = operator.reach()
    size = (highest - lowest + np.abs(operator.biases())) * operator.weights.codes.scales
    additions = operator.weights.size // operator.channels + 4
    error = additions * FLOAT32_ERROR * size.max() * operator.input.scale / output.scale
    cause = "because with an activation before its QuantizeLinear the runtime sums in float32"
    return Deviation(cause, 1 + int(error))


def is_no_second_quantization(operator: ops.Requantize, context: Context) -> Deviation | None:
    """One that is fused into a layer keeps its codes, so that merging it changes nothing."""
    fused = (layer.relu for layer in context.model.graph.layers)
    if operator.origin.type != "QuantizeLinear" or operator in fused:
        return None
    return Deviation("because the runtime may merge two quantizations in a row into one", None)


def average_avoids_ties(operator: ops.AveragePool | ops.Mean, _: Context) -> Deviation | None:
    if not kernels.adds_floats(operator):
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
