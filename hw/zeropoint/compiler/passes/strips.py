"""Tall, thin windows: their short rows gathered into strips, so that a window is one span."""

from dataclasses import replace

import numpy as np

from zeropoint.compiler.ir.graph import KernelGraph
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.records import UNSCALED, Records
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.schedule.tiler import Tiler
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode
from zeropoint.model.tensor import Tensor, code_range
from zeropoint.model.window import Slide, Window


def gather_strips(graph: KernelGraph, tiler: Tiler) -> KernelGraph:
    def cheapest(kernel: Kernel) -> list[Kernel]:
        if not _is_thin(kernel, tiler.machine.config):
            return [kernel]
        return min([kernel], _with_strips(kernel), key=lambda way: tiler.price(way, graph))

    return replace(graph, kernels=[part for own in graph.kernels for part in cheapest(own)])


def _with_strips(kernel: Kernel) -> list[Kernel]:
    """One strip for each column of results, with what that column reads of each source row."""
    assert kernel.weights is not None
    source, window, columns = kernel.source, kernel.window, kernel.results.columns
    width = window.x.kernel * source.channels
    dtype = np.dtype(np.int8 if source.tensor.is_signed else np.uint8)
    shape = (columns, source.rows, width)
    strips = View.packed(Tensor(source.tensor.name, shape, dtype), *shape)
    gather = replace(
        kernel,
        window=Window(Slide(), window.x),
        weights=np.eye(width, dtype=np.int8).reshape(width, 1, window.x.kernel, -1),
        records=Records.of(UNSCALED, kernel.zero_point, code_range(dtype)),
        results=_transposed(strips),
        target=_transposed(strips),
        observed=(),
    )
    down_strips = replace(
        kernel,
        source=strips,
        window=Window(Slide(), window.y),
        weights=kernel.weights.reshape(-1, 1, window.y.kernel, width),
        results=_transposed(kernel.results),
        target=_transposed(kernel.target),
    )
    return [gather, down_strips]


def _transposed(view: View) -> View:
    return replace(
        view, rows=view.columns, columns=view.rows, y_stride=view.x_stride, x_stride=view.y_stride
    )


def _is_thin(kernel: Kernel, config: Config) -> bool:
    """Whether several rows of its window would fit into one beat, or nearly."""
    source, (height, taps) = kernel.source, kernel.window.kernel
    plain = kernel.mode == MacMode.DOT and kernel.weights is not None and not kernel.pool
    return plain and height > 1 and source.size > 0 and taps * source.channels <= config.span_bytes
