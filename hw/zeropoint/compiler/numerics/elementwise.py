"""What the core gives for each code, or each pair, in a kernel that works element by element."""

import numpy as np

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.numerics.intervals import as_codes, centred_weights
from zeropoint.compiler.numerics.scaling import hardware_codes
from zeropoint.golden.rounding import Integers, clamp, wrap_int32
from zeropoint.isa.commands import CODES
from zeropoint.isa.modes import MacMode
from zeropoint.model.window import Window


def is_elementwise(kernel: Kernel) -> bool:
    """Whether element n of its codes follows from element n of each source alone."""
    size, views = kernel.target.size, kernel.views.values()
    return (
        kernel.mode != MacMode.DOT
        and (kernel.window, kernel.pool, kernel.loaded, kernel.fused) == (Window(), None, None, [])
        and all(v.is_packed and v.size == size and v.dtype.itemsize == 1 for v in views)
    )


def period(kernel: Kernel) -> int:
    """The elements after which its constants repeat."""
    return max(len(kernel.records), 1 if kernel.weights is None else len(kernel.weights))


def elementwise_codes(kernel: Kernel, first: Integers, second: Integers | None = None) -> Integers:
    """The operands are bytes, of which the last axis is one `period` or has one element."""
    records, dtype = kernel.records, kernel.source.tensor.dtype
    operands = [first] if second is None else [first, second]
    if kernel.table is not None:
        table = kernel.table.astype(np.int64)
        sums = sum(table[CODES * n + (own & 0xFF)] for n, own in enumerate(operands))
    elif kernel.second and kernel.mode == MacMode.LANES:
        weights = as_codes(dtype, first) - as_codes(dtype, records.weight_zero_point)
        dtype = kernel.second.tensor.dtype
        sums = weights * (as_codes(dtype, operands[1]) - as_codes(dtype, kernel.zero_point))
    else:
        largest = np.max(np.broadcast_arrays(*(as_codes(dtype, own) for own in operands)), 0)
        sums = (largest - as_codes(dtype, kernel.zero_point)) * centred_weights(kernel).ravel()
    accumulators = wrap_int32(sums + records.bias).astype(np.int64)
    codes = hardware_codes(accumulators, records.scaling, records.zero_point)
    return np.asarray(clamp(codes, records.lower, records.upper))
