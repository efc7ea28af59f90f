"""Which kernels need the second cycle of a requantizer lane with two DSPs."""

from dataclasses import replace

import numpy as np

from zeropoint.compiler.ir.graph import KernelGraph
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.numerics.elementwise import period
from zeropoint.compiler.numerics.intervals import Interval, accumulator_ends
from zeropoint.compiler.numerics.scaling import hardware_codes
from zeropoint.golden.rounding import clamp
from zeropoint.isa.config import SHORT_SUM_BITS, Config
from zeropoint.isa.modes import MacMode
from zeropoint.model.tensor import code_range

_MOST = (1 << SHORT_SUM_BITS) - 1


def mark_two_cycles(graph: KernelGraph, config: Config) -> KernelGraph:
    return replace(graph, kernels=[marked(kernel, config) for kernel in graph.kernels])


def marked(kernel: Kernel, config: Config) -> Kernel:
    return replace(kernel, two_cycles=_is_long(kernel)) if config.has_two_cycles else kernel


def _is_long(kernel: Kernel) -> bool:
    """The requantizer is monotone, so sums may saturate if that changes neither end's code."""
    if kernel.result_bytes > 1 or kernel.loaded_records:
        return True
    records, sources = kernel.records, kernel.sources
    if kernel.mode != MacMode.DOT and period(kernel) == 1:  # one channel stands for all
        kernel = replace(kernel, results=kernel.results.crop(channels=range(1)))
        sources = [view.crop(channels=range(1)) for view in sources]
    ends = accumulator_ends(kernel, [Interval.whole(own.dtype, own.channels) for own in sources])
    if ends is None and kernel.table_entries:
        return True
    if ends is None:
        reach = 255 * 255 * kernel.depth * int(np.prod(kernel.window.kernel))
        ends = clamp(np.array([[-reach], [reach]]) + records.bias, -(2**31), 2**31 - 1)
    codes = hardware_codes(
        np.stack([ends, clamp(ends, -_MOST, _MOST)]), records.scaling, records.zero_point
    )
    wraps = np.abs(ends).max() >= 2**31 - 1
    return bool(wraps or np.ptp(clamp(codes, *code_range(kernel.target.dtype)), axis=0).any())
