"""Convolutions and dense layers."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.records import Records
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.lowering.context import Lowering, check_kernel_count
from zeropoint.compiler.lowering.conv.computed_weights import lay_out_weights
from zeropoint.compiler.lowering.pooling.pools import with_pool
from zeropoint.compiler.lowering.wide import wide_records
from zeropoint.isa.modes import MacMode
from zeropoint.model import operators as ops
from zeropoint.model.layers import STAGES
from zeropoint.model.passes.channels import split_channels
from zeropoint.model.resampling import TransposedConv
from zeropoint.model.tensor import Array

BIAS_SCALE_TOLERANCE = 1e-4


def _check_bias_scale(operator: ops.Weighted, context: Lowering) -> None:
    bias = operator.bias
    if bias is not None and bias.quantization is not None:
        wanted = operator.input.scale * operator.weights.codes.scales
        given = bias.quantization.scales
        comparable = given.size in (1, operator.channels)
        if not (comparable and (abs(given - wanted) <= BIAS_SCALE_TOLERANCE * wanted).all()):
            context.warn(
                "its bias scale is not the input scale times the weight scale; "
                "the bias is added as it is stored"
            )


def _records(operator: ops.Weighted, context: Lowering) -> Records:
    if operator.output.is_wide:
        return wide_records(operator, context)
    zero_points = operator.weights.codes.zero_points
    return context.records(operator.reach(), None, operator.biases(), zero_points)


def weighted_records(operator: ops.Weighted, context: Lowering) -> Records:
    _check_bias_scale(operator, context)
    singles = (cast(ops.Weighted, channel.operator) for channel in split_channels(operator))
    return Records.joined(_records(single, context.of_channel(single)) for single in singles)


def _kernel(context: Lowering, source: View, results: View, **fields: Any) -> Kernel:
    """The records hold the output's zero points, of which there may be one for each channel."""
    first = split_channels(context.layer.operator)[0].operator
    target = replace(results, tensor=context.layer.output)
    if target.tensor.dtype == np.int32 and target.tensor.codes.zero_points.any():
        fields["observed"] = STAGES[1:]  # its accumulators include the zero point
    return context.of_channel(first).kernel(source, results, target=target, **fields)


def merge_groups(operator: ops.Conv | TransposedConv, groups: range) -> Array:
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
    records = weighted_records(operator, context)
    width, depth = operator.channels // operator.groups, operator.weights.shape[3]
    computed = operator.weights.data is None
    depthwise = width == depth == 1 and operator.groups > 1 and not computed
    # Narrow groups share a kernel, so that they fill the array's rows.
    together = operator.groups if depthwise else max(1, context.config.rows // width)
    together = 1 if computed else together
    check_kernel_count(operator.input.shape[0] * operator.groups // together)
    kernels = []
    for first in range(0, operator.groups, together):
        groups = range(first, min(first + together, operator.groups))
        inputs = range(groups.start * depth, groups.stop * depth)
        outputs = range(groups.start * width, groups.stop * width)
        if computed:
            kernels += lay_out_weights(operator, context, outputs)
            weights: dict[str, Any] = {"loaded": View.flat(kernels[-1].target.tensor)}
        else:
            constant = operator.weights.constant
            weights = {"weights": constant if depthwise else merge_groups(operator, groups)}
        for batch in range(operator.input.shape[0]):
            kernel = _kernel(
                context,
                View.image(operator.input, batch).crop(channels=inputs),
                View.image(operator.output, batch).crop(channels=outputs),
                mode=MacMode.LANES if depthwise else MacMode.DOT,
                window=operator.window,
                records=records[outputs.start : outputs.stop],
                **weights,
            )
            kernels.append(with_pool(context, kernel, batch, outputs))
    return kernels


def dense(operator: ops.Dense, context: Lowering) -> list[Kernel]:
    channels, depth = operator.weights.shape
    rows = operator.input.size // depth
    if operator.weights.data is None:
        kernels = lay_out_weights(operator, context, range(channels))
        weights: dict[str, Any] = {"loaded": View.flat(kernels[-1].target.tensor)}
    else:
        kernels, weights = [], {"weights": operator.weights.data[:, None, None, :]}
    source = View.packed(operator.input, 1, rows, depth)
    results = View.packed(operator.output, 1, rows, channels)
    records = weighted_records(operator, context)
    return [
        *kernels,
        _kernel(context, source, results, mode=MacMode.DOT, records=records, **weights),
    ]
