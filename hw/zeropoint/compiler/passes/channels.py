"""Dropping the channels that no result depends on: constant ones, and those that nothing reads.

Kernels that work lane by lane tie their tensors into a family, which keeps one set of channels.
A dot product needs a channel of its source only if a result that is kept has a weight for it, and
the tap can read more than one code. What a constant channel adds to the sum goes into the bias.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from zeropoint.compiler.ir.graph import KernelGraph
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.numerics.intervals import (
    Interval,
    centred_weights,
    result_interval,
    tap_interval,
)
from zeropoint.compiler.schedule.tiler import Tiler
from zeropoint.isa.modes import MacMode
from zeropoint.model.schedule import Dropped, Layout
from zeropoint.model.tensor import Array, Tensor


def drop_channels(graph: KernelGraph, _: Tiler) -> KernelGraph:
    needed, free = _families(graph)
    if not free:
        return graph
    intervals = _intervals(graph)
    _mark_needed(graph, needed, intervals)
    narrow = {
        root: Tensor(root.name, (*root.shape[:-1], int(kept.sum())), root.dtype)
        for root, kept in needed.items()
        if not kept.all()
    }
    layouts = {
        tensor: Layout(_channels(root), tensor.shape[-1], _indices(needed[root]))
        for root, tensor in narrow.items()
    }
    kernels = [_narrowed(kernel, graph, needed, narrow, intervals) for kernel in graph.kernels]
    dropped = _report(graph, kernels, needed, intervals)
    return replace(graph, kernels=kernels, layouts=layouts, dropped=dropped)


def _channels(root: Tensor) -> int:
    return root.shape[-1] if root.shape else 1


def _indices(mask: Array) -> tuple[int, ...]:
    return tuple(np.flatnonzero(mask).tolist())


def _has_whole_pixels(view: View, root: Tensor) -> bool:
    """Whether the view's channel n is the root's channel n, counted round."""
    steps = (view.offset, view.channels, view.y_stride, view.x_stride)
    is_codes = view.tensor.dtype == root.dtype and root.dtype.itemsize == 1
    return is_codes and not any(step % _channels(root) for step in steps)


def _mixes(kernel: Kernel) -> bool:
    return kernel.mode == MacMode.DOT and kernel.weights is not None and not kernel.second


def _families(graph: KernelGraph) -> tuple[dict[Tensor, Array], bool]:
    """For each root, a mask of the channels known to be needed, which its family shares.

    Also says whether any channel is left to decide on.
    """
    families: dict[Tensor, set[Tensor]] = {}
    fixed = set(graph.edges | graph.states)
    for kernel in graph.kernels:
        views = kernel.views
        roots = {name: graph.root(view.tensor) for name, view in views.items()}
        for name, root in roots.items():
            families.setdefault(root, {root})
            is_known = _mixes(kernel) or (kernel.mode != MacMode.DOT and not kernel.loaded)
            if not (is_known and root.data is None and _has_whole_pixels(views[name], root)):
                fixed.add(root)
        first, *others = (roots[n] for n in roots if n != "source" or not _mixes(kernel))
        for root in others:
            if _channels(root) != _channels(first):
                fixed |= {first, root}
            elif families[root] is not families[first]:
                smaller, larger = sorted((families[root], families[first]), key=len)
                larger |= smaller
                families |= dict.fromkeys(smaller, larger)
    needed: dict[Tensor, Array] = {}
    for root, family in families.items():
        if root not in needed:
            needed |= dict.fromkeys(family, np.full(_channels(root), not fixed.isdisjoint(family)))
    return needed, not all(mask.all() for mask in needed.values())


def _interval_of(
    view: View, root: Tensor, intervals: Mapping[Tensor, Interval], n: int
) -> Interval:
    """Of the view's channels, counted round in `n`."""
    if root not in intervals or n % _channels(root) or not _has_whole_pixels(view, root):
        return Interval.whole(view.tensor.dtype, n)
    return Interval(*(np.resize(end, n) for end in intervals[root]))


def _intervals(graph: KernelGraph) -> dict[Tensor, Interval]:
    """Each channel's codes, for the roots that kernels write."""
    intervals: dict[Tensor, Interval] = {}
    for kernel in graph.kernels:
        root = graph.root(kernel.target.tensor)
        channels = _channels(root)
        found = Interval.whole(root.dtype, channels)
        if _has_whole_pixels(kernel.target, root) and root not in graph.states:
            # A flat kernel treats every pixel alike, so one stands for all.
            alike = kernel.mode != MacMode.DOT and kernel.weights is None
            alike &= len(kernel.records) == 1
            sources = [
                _interval_of(v, graph.root(v.tensor), intervals, channels if alike else v.channels)
                for v in kernel.sources
            ]
            if alike:
                kernel = replace(kernel, results=replace(kernel.results, channels=channels))
            least, most = (end.reshape(-1, channels) for end in result_interval(kernel, sources))
            found = Interval(least.min(0), most.max(0))
        intervals[root] = found.join(intervals.get(root, found))
    return intervals


def _taps(kernel: Kernel, graph: KernelGraph, intervals: Mapping[Tensor, Interval]) -> Interval:
    source = kernel.source
    root = graph.root(source.tensor)
    return tap_interval(kernel, _interval_of(source, root, intervals, source.channels))


def _mask(view: View, graph: KernelGraph, needed: Mapping[Tensor, Array]) -> Array:
    return np.resize(needed[graph.root(view.tensor)], view.channels)


def _mark_needed(
    graph: KernelGraph, needed: Mapping[Tensor, Array], intervals: Mapping[Tensor, Interval]
) -> None:
    """From the outputs backward, until nothing changes: a residual branch returns to its family."""
    uses = []
    for kernel in filter(_mixes, reversed(graph.kernels)):
        if not (mask := needed[graph.root(kernel.source.tensor)]).all():
            taps = _taps(kernel, graph, intervals)
            reads = (centred_weights(kernel) != 0) & (taps.least != taps.most)
            uses.append((kernel.results, reads.reshape(len(reads), -1, len(mask)).any(1), mask))

    def spread() -> None:
        changed = True
        while changed:
            changed = False
            for results, reads, mask in uses:
                wanted = reads[_mask(results, graph, needed)].any(0)
                changed |= bool((wanted & ~mask).any())
                mask |= wanted

    spread()
    for mask in reversed(list(needed.values())):
        if not mask.any():  # a tensor has at least one channel
            mask[0] = True
            spread()


def _narrowed(
    kernel: Kernel,
    graph: KernelGraph,
    needed: Mapping[Tensor, Array],
    narrow: Mapping[Tensor, Tensor],
    intervals: Mapping[Tensor, Interval],
) -> Kernel:
    fields: dict[str, Any] = {}
    for name, view in kernel.views.items():
        if tensor := narrow.get(root := graph.root(view.tensor)):
            steps = {
                step: getattr(view, step) // _channels(root) * _channels(tensor)
                for step in ("offset", "channels", "y_stride", "x_stride")
            }
            fields[name] = replace(view, tensor=tensor, **steps)
    if not fields:
        return kernel
    weights, records = kernel.weights, kernel.records
    if weights is not None and _mixes(kernel) and "source" in fields:
        read = _mask(kernel.source, graph, needed)
        constants = _taps(kernel, graph, intervals).least * ~read
        folded = np.einsum("cyxd,yxd->c", centred_weights(kernel), constants)
        records = records.with_fields(bias=records.bias + folded)
        weights = weights[..., read]
    kept = _mask(kernel.results, graph, needed)
    return replace(
        kernel,
        weights=None if weights is None else weights[kept],
        records=records[kept] if len(records) > 1 else records,
        **fields,
    )


def _report(
    graph: KernelGraph,
    narrowed: list[Kernel],
    needed: Mapping[Tensor, Array],
    intervals: Mapping[Tensor, Interval],
) -> list[Dropped]:
    before, after = Counter[int](), Counter[int]()
    outputs: dict[int, Tensor] = {}
    for old, new in zip(graph.kernels, narrowed, strict=True):
        before[old.layer] += old.results.size * old.depth
        after[old.layer] += new.results.size * new.depth
        if "pool" in old.observed:
            outputs[old.layer] = graph.root(old.target.tensor)
    report = []
    for layer, root in outputs.items():
        if after[layer] < before[layer]:
            gone, is_constant = ~needed[root], np.equal(*intervals[root])
            kinds = _indices(gone & is_constant), _indices(gone & ~is_constant)
            report.append(Dropped(layer, len(gone), *kinds, after[layer] / before[layer]))
    return report
