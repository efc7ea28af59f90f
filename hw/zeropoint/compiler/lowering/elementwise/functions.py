"""Functions with constants for each channel, such as a PReLU or a batch normalization.

The core has one table at a time. So each channel's table is split into a ramp, which the channel's
own weight and record give, and a part that all channels share.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.records import UNSCALED, Records, Scaling
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.lowering.context import Lowering, check_kernel_count, copy_records
from zeropoint.compiler.lowering.elementwise import flat
from zeropoint.compiler.numerics.ramps import Ramps, fit_ramps
from zeropoint.golden import rules
from zeropoint.golden.rounding import Integers
from zeropoint.isa.modes import MacMode
from zeropoint.model.functions import Function
from zeropoint.model.layers import STAGES
from zeropoint.model.tensor import centred_codes

_BYTE = np.iinfo(np.int8)
_LONG_SLAB = 1024  # elements that are worth loading a table for


def _tables_of_slabs(operator: Function) -> Integers:
    """A slab is the axes after the last one along which a constant varies."""
    index = operator.variants.numbers
    end = 1 + max(axis for axis, size in enumerate(index.shape) if size > 1)
    return np.broadcast_to(index.reshape(index.shape[:end]), operator.input.shape[:end]).ravel()


def _tables_of_channels(operator: Function) -> Integers:
    """The channels are the axes from the first one along which a constant varies."""
    index = operator.variants.numbers
    first = next(axis for axis, size in enumerate(index.shape) if size > 1)
    shape = operator.input.shape[first:]
    return np.broadcast_to(index.reshape(index.shape[first:]), shape).ravel()


def _ramp_fields(ramps: Ramps, tables: Integers) -> tuple[Any, dict[str, Any]]:
    """The weights, and the arguments for their records. The zero points give weights 9 bits."""
    weights = ramps.weights[tables]
    stored = np.where(weights < 0, _BYTE.min, _BYTE.max)
    return stored.astype(np.int8).reshape(-1, 1, 1, 1), {
        "scaling": Scaling(*(column[tables] for column in vars(ramps.scaling).values())),
        "bias": ramps.biases[tables],
        "weight_zero_point": stored - weights,
    }


def function(operator: Function, context: Lowering) -> list[Kernel]:
    codes = rules.code_table(operator, context.match)
    if (codes == codes[0]).all():
        return flat.table(operator, context)

    output, centred = operator.output, centred_codes(operator.input)
    steps = codes.astype(np.int64) - output.zero_point
    lookup: dict[str, Any] = {"mode": MacMode.LOOKUP, "records": context.records_of(UNSCALED)}
    if len(slabs := _tables_of_slabs(operator)) * _LONG_SLAB <= output.size:
        check_kernel_count(len(slabs))
        length, ends = output.size // len(slabs), (operator.input, output)
        views = ([View.packed(t, 1, 1, length, n) for t in ends] for n in range(len(slabs)))
        return [
            context.kernel(*pair, table=steps[table], **lookup)
            for pair, table in zip(views, slabs, strict=True)
        ]

    tables = _tables_of_channels(operator)
    size = (1, math.prod(output.shape) // len(tables), len(tables))
    source, results = View.packed(operator.input, *size), View.packed(output, *size)
    lowest, highest = (np.full(len(steps), end - output.zero_point) for end in output.limits)
    if (ramps := fit_ramps(centred, steps, lowest, highest)).fits.all():
        weights, fields = _ramp_fields(ramps, tables)
        records = context.records_of(**fields)
        return [
            context.kernel(source, results, weights=weights, records=records, observed=STAGES[1:])
        ]

    is_shared = (centred >= 0) & (steps == steps[0])[:, centred >= 0].all()
    shared = np.where(is_shared, steps[0], 0)
    parts = View.packed(replace(output), *size)
    entries = np.concatenate([shared, centred_codes(output)])
    return [
        *_own_parts(context, source, parts, steps - shared, tables),
        context.kernel(source, results, second=parts, table=entries, **lookup),
    ]


def _own_parts(
    context: Lowering, source: View, parts: View, steps: Integers, tables: Integers
) -> list[Kernel]:
    """One pass for all the ramps, and one more for each channel whose table is none."""
    zero_point, lowest, highest = parts.tensor.zero_point, steps.min(1), steps.max(1)
    ramps = fit_ramps(centred_codes(source.tensor), steps, lowest, highest)
    weights, fields = _ramp_fields(ramps, tables)
    bounds: Any = lowest[tables] + zero_point, highest[tables] + zero_point
    records = Records.of(zero_point=zero_point, bounds=bounds, **fields)
    centring = source.tensor.zero_point
    kernels = [context.helper(source, parts, zero_point=centring, weights=weights, records=records)]
    misfits = np.flatnonzero(~ramps.fits[tables]).tolist()
    check_kernel_count(len(misfits))
    lookup: dict[str, Any] = {"mode": MacMode.LOOKUP, "records": copy_records(parts.tensor)}
    for channel in misfits:
        views = (view.crop(channels=range(channel, channel + 1)) for view in (source, parts))
        kernels.append(context.helper(*views, table=steps[tables[channel]], **lookup))
    return kernels
