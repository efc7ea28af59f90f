"""Convolutions and dense layers."""

import numpy as np

from zeropoint.compiler.kernel import Kernel, View
from zeropoint.compiler.lowering.context import Lowering, check_kernel_count
from zeropoint.compiler.lowering.pooling import with_pool
from zeropoint.hw.modes import MacMode
from zeropoint.model import operators as ops
from zeropoint.model.tensor import Array, code_range

BIAS_SCALE_TOLERANCE = 1e-4


def _weighted_records(operator: ops.Weighted, context: Lowering) -> Array:
    weights, bias = operator.weights.codes, operator.bias
    if bias is not None and bias.quantization is not None:
        wanted, given = operator.input.scale * weights.scales, bias.quantization.scales
        comparable = given.size in (1, operator.channels)
        if not (comparable and np.allclose(given, wanted, rtol=BIAS_SCALE_TOLERANCE, atol=0)):
            context.warn(
                "its bias scale is not the input scale times the weight scale; "
                "the bias is added as it is stored, as in the runtimes"
            )

    centred = operator.weights.constant.reshape(operator.channels, -1).astype(np.int16)
    centred -= weights.zero_points[:, None].astype(np.int16)
    positive, negative = np.maximum(centred, 0).sum(1), np.minimum(centred, 0).sum(1)
    least, most = (code - operator.input.zero_point for code in code_range(operator.input.dtype))
    biases = operator.biases()
    reach = biases + positive * least + negative * most, biases + positive * most + negative * least
    return context.records(reach, bias=biases, weight_zero_point=weights.zero_points)


def _merge_groups(operator: ops.Conv, groups: range) -> Array:
    """The weights of several groups as one dense block, with real zeros between the groups."""
    weights = operator.weights
    width, depth = operator.channels // operator.groups, weights.shape[3]
    own = slice(groups.start * width, groups.stop * width)
    zeros = np.broadcast_to(weights.codes.zero_points, operator.channels)[own]
    block = np.empty((len(zeros), *operator.window.kernel, len(groups) * depth), weights.dtype)
    block[...] = zeros[:, None, None, None]
    for n, of_group in enumerate(np.split(weights.constant[own], len(groups))):
        block[n * width : (n + 1) * width, :, :, n * depth : (n + 1) * depth] = of_group
    return block


def conv(operator: ops.Conv, context: Lowering) -> list[Kernel]:
    records = _weighted_records(operator, context)
    width, depth = operator.channels // operator.groups, operator.weights.shape[3]
    depthwise = width == depth == 1 and operator.groups > 1
    # Narrow groups share a kernel, so that they fill the array's rows.
    together = operator.groups if depthwise else max(1, context.config.rows // width)
    check_kernel_count(operator.input.shape[0] * operator.groups // together)
    kernels = []
    for first in range(0, operator.groups, together):
        groups = range(first, min(first + together, operator.groups))
        inputs = range(groups.start * depth, groups.stop * depth)
        outputs = range(groups.start * width, groups.stop * width)
        weights = operator.weights.constant if depthwise else _merge_groups(operator, groups)
        for batch in range(operator.input.shape[0]):
            kernel = context.kernel(
                View.image(operator.input, batch).crop(channels=inputs),
                View.image(operator.output, batch).crop(channels=outputs),
                mode=MacMode.LANES if depthwise else MacMode.DOT,
                window=operator.window,
                weights=weights,
                records=records[outputs.start : outputs.stop],
            )
            kernels.append(with_pool(context, kernel, batch, outputs))
    return kernels


def dense(operator: ops.Dense, context: Lowering) -> list[Kernel]:
    channels, depth = operator.weights.shape
    rows = operator.input.size // depth
    return [
        context.kernel(
            View.packed(operator.input, 1, rows, depth),
            View.packed(operator.output, 1, rows, channels),
            mode=MacMode.DOT,
            weights=operator.weights.constant[:, None, None, :],
            records=_weighted_records(operator, context),
        )
    ]
