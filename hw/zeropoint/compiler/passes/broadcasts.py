"""Operators of a tensor and a repeated vector, without the copy that repeats it.

The flat kernel is cut into rows that each meet the vector. A constant vector becomes the weights
of a product or the biases of a sum, and any other is read again for each row.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from zeropoint.compiler.ir.graph import KernelGraph
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.passes.copies import is_copy
from zeropoint.compiler.schedule.tiler import Tiler
from zeropoint.isa.modes import MacMode
from zeropoint.model.tensor import Array, Tensor
from zeropoint.model.window import Window


def fold_broadcasts(graph: KernelGraph, tiler: Tiler) -> KernelGraph:
    kernels, (readers, writers) = dict(enumerate(graph.kernels)), graph.accesses()
    for root, (first, *others) in writers.items():
        copy, steps = graph.kernels[first], readers.get(root, [])
        vector = graph.root(copy.source.tensor)
        if others or not steps or root in graph.edges or not _repeats(copy, root):
            continue
        if vector in graph.states or writers.get(vector, [first])[-1] > first:
            continue
        changed = {n: by for n in steps if (by := _by_rows(kernels[n], copy, graph))}
        before = tiler.price([copy, *(kernels[n] for n in steps)], graph)
        if len(changed) == len(steps) and tiler.price([*changed.values()], graph) < before:
            kernels |= changed
            del kernels[first]
    return replace(graph, kernels=list(kernels.values()))


def _repeats(copy: Kernel, root: Tensor) -> bool:
    """Whether it fills `root` with one vector, over and over."""
    source, target = copy.source, copy.target
    return (
        (source.rows, source.x_stride, target.x_stride) == (1, 0, target.channels)
        and source.columns > 1
        and target.size == root.size
        and is_copy(copy)
    )


def _by_rows(kernel: Kernel, copy: Kernel, graph: KernelGraph) -> Kernel | None:
    root, vector, views = graph.root(copy.target.tensor), copy.source, kernel.views
    names = [name for name, view in views.items() if graph.root(view.tensor) is root]
    is_flat = all(view.size == view.channels == root.size for view in views.values())
    if not (kernel.second and is_flat and kernel.window == Window() and len(kernel.records) == 1):
        return None
    if len(names) > 1 or views[names[0]].tensor.dtype != vector.tensor.dtype:
        return None
    data = graph.root(vector.tensor).data
    if data is not None and kernel.mode in (MacMode.LANES, MacMode.LOOKUP):
        codes = data.ravel().view(vector.tensor.dtype)[vector.offset :][: vector.channels]
        return _with_constant(_in_rows(kernel, len(codes)), codes, is_first=names == ["source"])
    repeated: dict[str, Any] = {names[0]: vector}
    return replace(_in_rows(kernel, vector.channels), **repeated)


def _in_rows(kernel: Kernel, length: int) -> Kernel:
    views: dict[str, Any] = {
        name: replace(view, columns=view.size // length, channels=length, x_stride=length)
        for name, view in kernel.views.items()
    }
    return replace(kernel, **views)


def _with_constant(kernel: Kernel, row: Array, is_first: bool) -> Kernel:
    """A kernel of one operand, for which the other has these codes in every row."""
    assert kernel.second
    records = kernel.records
    single = replace(kernel, source=kernel.second if is_first else kernel.source, second=None)
    if kernel.table is not None:
        constant, other = np.split(kernel.table, 2)[:: 1 if is_first else -1]
        biases = records.bias + constant[row.view(np.uint8)]
        biases = biases[:1] if (biases == biases[0]).all() else biases
        return replace(single, table=other, records=records.with_fields(bias=biases))
    if not is_first:  # the first operand's zero point is the weights'
        zero_point = int(records.weight_zero_point[0])
        records = records.with_fields(weight_zero_point=kernel.zero_point)
        single = replace(single, zero_point=zero_point, fill=zero_point, records=records)
    return replace(single, weights=row.reshape(-1, 1, 1, 1))
