"""From each operator to kernels."""

from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np

from zeropoint.compiler.channels import Lowering
from zeropoint.compiler.kernel import Kernel, View
from zeropoint.hw.modes import MacMode
from zeropoint.model import operators as ops
from zeropoint.model.tensor import Array, code_range

BIAS_SCALE_TOLERANCE = 1e-4


@singledispatch
def lower(operator: ops.Operator, context: Lowering) -> list[Kernel]:
    raise NotImplementedError(type(operator).__name__)


def _kernel(context: Lowering, source: View, results: View, **fields: Any) -> Kernel:
    """By default a kernel passes centred codes on, lane by lane, and stores them in place."""
    zero_point = source.tensor.zero_point
    defaults = {"mode": MacMode.LANES, "zero_point": zero_point, "fill": zero_point}
    target = replace(results, tensor=context.layer.output)
    return Kernel(
        layer=context.index, source=source, results=results, target=target, **defaults | fields
    )


def _with_pool(context: Lowering, kernel: Kernel, batch: int, channels: range | None = None) -> Kernel:
    pool = context.layer.pooling
    if pool is None:
        return kernel
    target = View.image(pool.output, batch).crop(channels=channels)
    return replace(kernel, pool=pool.window, target=target)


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


@lower.register
def _conv(operator: ops.Conv, context: Lowering) -> list[Kernel]:
    records = _weighted_records(operator, context)
    width, depth = operator.channels // operator.groups, operator.weights.shape[3]
    depthwise = width == depth == 1 and operator.groups > 1
    # Narrow groups share a kernel, so that they fill the array's rows.
    together = operator.groups if depthwise else max(1, context.config.rows // width)
    kernels = []
    for first in range(0, operator.groups, together):
        groups = range(first, min(first + together, operator.groups))
        inputs = range(groups.start * depth, groups.stop * depth)
        outputs = range(groups.start * width, groups.stop * width)
        weights = operator.weights.constant if depthwise else _merge_groups(operator, groups)
        for batch in range(operator.input.shape[0]):
            kernel = _kernel(
                context,
                View.image(operator.input, batch).crop(channels=inputs),
                View.image(operator.output, batch).crop(channels=outputs),
                mode=MacMode.LANES if depthwise else MacMode.DOT,
                window=operator.window,
                weights=weights,
                records=records[outputs.start : outputs.stop],
            )
            kernels.append(_with_pool(context, kernel, batch, outputs))
    return kernels


@lower.register
def _dense(operator: ops.Dense, context: Lowering) -> list[Kernel]:
    channels, depth = operator.weights.shape
    rows = operator.input.size // depth
    return [
        _kernel(
            context,
            View.packed(operator.input, 1, rows, depth),
            View.packed(operator.output, 1, rows, channels),
            mode=MacMode.DOT,
            weights=operator.weights.constant[:, None, None, :],
            records=_weighted_records(operator, context),
        )
    ]


@lower.register
def _max_pool(operator: ops.MaxPool, context: Lowering) -> list[Kernel]:
    records = context.records()
    kernels = []
    for batch in range(operator.input.shape[0]):
        source = View.image(operator.input, batch)
        if operator.is_2x2:
            kernels.append(_with_pool(context, _kernel(context, source, source, records=records), batch))
        else:
            never_wins = code_range(operator.input.dtype)[0]
            fields = {"mode": MacMode.MAXIMUM, "window": operator.window, "fill": never_wins}
            results = View.image(operator.output, batch)
            kernels.append(_kernel(context, source, results, records=records, **fields))
    return kernels


@lower.register
def _requantize(operator: ops.Requantize, context: Lowering) -> list[Kernel]:
    source, results = View.flat(operator.input), View.flat(operator.output)
    return [_kernel(context, source, results, records=context.records())]
