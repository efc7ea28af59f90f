"""A pool apart from the layer before it, where a tile cannot hold the whole sums of its window."""

from dataclasses import replace

from zeropoint.compiler.ir.graph import KernelGraph
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.schedule.tiler import Tiler
from zeropoint.model.layers import STAGES
from zeropoint.model.tensor import Tensor


def separate_pools(graph: KernelGraph, tiler: Tiler) -> KernelGraph:
    ways = ([k] if not k.pool or tiler.always_fits(k) else _apart(k) for k in graph.kernels)
    return replace(graph, kernels=[kernel for way in ways for kernel in way])


def _apart(kernel: Kernel) -> list[Kernel]:
    results = kernel.results
    shape = results.rows, results.columns, results.channels
    between = View.packed(Tensor(results.tensor.name, shape, kernel.target.dtype), *shape)
    pooling = Kernel.copy(kernel.layer, between, results)
    return [
        replace(kernel, pool=None, target=between, observed=kernel.observed[:3]),
        replace(pooling, pool=kernel.pool, target=kernel.target, observed=STAGES[3:]),
    ]
