"""Removing copies, such as pads, slices, transposes and concatenations, by changing addresses.

A copy goes if every kernel that reads its result can read its source instead, or if the kernels
that make its source can write into its result. Its layer then has no beats of those elements.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zeropoint.compiler.ir.graph import Alias, KernelGraph
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.records import UNSCALED, Records
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.numerics.intervals import padded_taps
from zeropoint.compiler.schedule.tiler import Tiler
from zeropoint.compiler.schedule.tiles import reads_spans
from zeropoint.isa.commands import OFFSET_BITS
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode
from zeropoint.model.schedule import Layout
from zeropoint.model.tensor import Array, Tensor, code_range
from zeropoint.model.window import Slide, Window

_MOST_ELEMENTS = 1 << 22  # of a copy whose every element is followed to its source
_MOST_PADDING = 1 << OFFSET_BITS - 2  # bytes, which leaves as many offsets for a tile on chip


def is_copy(kernel: Kernel) -> bool:
    """Whether it gives the codes that it reads, or its fill if its source is empty."""
    dtype = kernel.source.tensor.dtype
    return (
        kernel.mode == MacMode.LANES
        and (kernel.second, kernel.loaded, kernel.pool, kernel.window) == (*[None] * 3, Window())
        and kernel.weights is None
        and (dtype.itemsize, kernel.target.tensor.dtype) == (1, dtype)
        and kernel.source.size in (0, kernel.target.size)
        and kernel.records == Records.of(UNSCALED, kernel.zero_point, code_range(dtype))
    )


def _copied(graph: KernelGraph, writers: dict[Tensor, list[int]]) -> list[Tensor]:
    """The roots of which copies write each element once, the last one first."""
    return [
        root
        for root, steps in reversed(writers.items())
        if root not in graph.states
        and all(is_copy(graph.kernels[step]) for step in steps)
        and sum(graph.kernels[step].target.size for step in steps) == root.size
    ]


def _is_as_fast(kernel: Kernel, source: View, config: Config) -> bool:
    """A window that is no longer read in spans starts a new beat for each of its columns."""
    loses_spans = reads_spans(kernel, kernel.source) and not reads_spans(kernel, source)
    return not (loses_spans and kernel.window.x.kernel > 1 and source.channels % config.columns)


def _addresses(view: View) -> Array:
    y, x, channel = np.ogrid[: view.rows, : view.columns, : view.channels]
    return np.asarray(view.offset + y * view.y_stride + x * view.x_stride + channel)


class _Origins:
    """For each element of a copied tensor: which of `sources` it is from, and its address there.

    A fill has a number below 0.
    """

    def __init__(self, root: Tensor, copies: Sequence[Kernel]) -> None:
        self.sources = list(dict.fromkeys(copy.source.tensor for copy in copies))
        numbers = {tensor: number for number, tensor in enumerate(self.sources)}
        self._origins = np.empty(root.size, np.int64)
        for copy in copies:
            self._origins[_addresses(copy.target)] = (
                (numbers[copy.source.tensor] << 32) + _addresses(copy.source)
                if copy.source.size
                else ~(copy.fill & 0xFF)
            )

    def find(self, view: View) -> tuple[View, range, range, set[int]] | None:
        """A view of one source, the rows and columns of `view` that it is, and the fills around."""
        if view.extent.start < 0 or view.extent.stop > len(self._origins):
            return None
        origins = self._origins[_addresses(view)]
        real = (origins >= 0).any(2)
        if not real.any():
            return None
        rows, columns = (range(n.min(), n.max() + 1) for n in np.nonzero(real))
        inside = origins[rows.start : rows.stop, columns.start : columns.stop]
        first = int(inside[0, 0, 0])
        x_stride = int(inside[0, 1, 0]) - first if len(columns) > 1 else view.channels
        y_stride = int(inside[1, 0, 0]) - first if len(rows) > 1 else len(columns) * x_stride
        found = View(view.tensor, first, len(rows), len(columns), view.channels, y_stride, x_stride)
        # The reader tells padding by its address, so addresses must rise.
        if first < 0 or y_stride < 1 or x_stride < view.channels:
            return None
        if inside.max() >> 32 != first >> 32 or not np.array_equal(inside, _addresses(found)):
            return None
        found = replace(found, tensor=self.sources[first >> 32], offset=first & 0xFFFF_FFFF)
        return found, rows, columns, set(np.unique(~origins[~real]).tolist())


def _padded(slide: Slide, inside: range, size: int) -> Slide:
    return replace(
        slide, before=slide.before + inside.start, after=slide.after + size - inside.stop
    )


def _reading_through(kernel: Kernel, name: str, origins: _Origins, config: Config) -> Kernel | None:
    """The kernel with its view `name` on the source of a copy, where that can be."""
    view: View = getattr(kernel, name)
    if name == "loaded" or not (found := origins.find(view)):
        return None
    source, rows, columns, fills = found
    if source.tensor.dtype != view.tensor.dtype:
        return None
    if kernel.second:  # both operands are read with the same strides
        moved: dict[str, Any] = {name: replace(view, tensor=source.tensor, offset=source.offset)}
        return replace(kernel, **moved) if view.size == view.channels else None
    # A dot product also reads the fill where its last beat is not full.
    if kernel.mode == MacMode.DOT or padded_taps(kernel).any():
        fills.add(kernel.fill & 0xFF)
    y, x = (
        _padded(kernel.window.y, rows, view.rows),
        _padded(kernel.window.x, columns, view.columns),
    )
    reach = max((y.before + y.after) * source.y_stride, (x.before + x.after) * source.x_stride)
    if len(fills) > 1 or not _is_as_fast(kernel, source, config):
        return None
    if reach and reach + 2 * max(source.y_stride, source.x_stride) > _MOST_PADDING:
        return None
    fill = int(np.uint8(fills.pop()).view(source.tensor.dtype)) if fills else kernel.fill
    return replace(kernel, source=source, window=Window(y, x), fill=fill)


def read_through_copies(graph: KernelGraph, tiler: Tiler) -> KernelGraph:
    """From the last copy to the first, so that a window's padding grows through a chain of them."""
    # A fill reads nothing, and must not keep its layer's input in memory.
    kernels = [
        replace(k, source=replace(k.source, tensor=k.target.tensor))
        if not k.source.size and is_copy(k)
        else k
        for k in graph.kernels
    ]
    graph, gone = replace(graph, kernels=kernels), set[int]()
    readers, writers = graph.accesses()
    for root in _copied(graph, writers):
        copies = [kernels[step] for step in writers[root]]
        steps = [step for step in dict.fromkeys(readers.get(root, ())) if step not in gone]
        if root in graph.edges or root.size > _MOST_ELEMENTS or not steps:
            continue
        sources = {graph.root(copy.source.tensor) for copy in copies if copy.source.size}
        last_write = max((writers[own][-1] for own in sources if own in writers), default=-1)
        if (
            sources & graph.states
            or last_write > writers[root][0]
            or min(steps) < writers[root][-1]
        ):
            continue
        origins = _Origins(root, copies)
        changed = {}
        for step in steps:
            kernel: Kernel | None = kernels[step]
            for name in ("source", "second", "loaded"):
                if kernel and (view := getattr(kernel, name)) and graph.root(view.tensor) is root:
                    kernel = _reading_through(kernel, name, origins, tiler.machine.config)
            if kernel is None:
                break
            changed[step] = kernel
        else:
            gone.update(writers[root])
            for step, kernel in changed.items():
                kernels[step] = kernel
                for view in kernel.sources:
                    readers.setdefault(graph.root(view.tensor), []).append(step)
    return replace(graph, kernels=[k for step, k in enumerate(kernels) if step not in gone])


def _spread(view: View, tensor: Tensor, run: int, pitch: int) -> View | None:
    """The view once each `run` elements of its tensor start `pitch` after the ones before."""
    if run == pitch:
        return replace(view, tensor=tensor)
    # A loop either steps from run to run, or stays within one.
    strides = view.y_stride, view.x_stride
    y, x = (stride if stride % run else 0 for stride in strides)
    within = replace(view, offset=view.offset % run, y_stride=y, x_stride=x).extent
    if within.start < 0 or within.stop > run:
        return None
    y, x = (stride if stride % run else stride // run * pitch for stride in strides)
    offset = view.offset // run * pitch + view.offset % run
    return replace(view, tensor=tensor, offset=offset, y_stride=y, x_stride=x)


def _moved(
    kernel: Kernel, graph: KernelGraph, root: Tensor, moved: Tensor, copy: Kernel, config: Config
) -> Kernel | None:
    """The kernel with `moved` in place of `root`, laid out as the target of `copy`."""
    run = copy.source.channels
    pitch = copy.target.x_stride if copy.target.columns > 1 else run
    fields: dict[str, Any] = {}
    for name in ("source", "second", "loaded", "target"):
        if (view := getattr(kernel, name)) and graph.root(view.tensor) is root:
            fields[name] = _spread(view, moved, run, pitch)
            if name == "loaded" or fields[name] is None or view.tensor.dtype != moved.dtype:
                return None
            if name != "target" and kernel.second and (run != pitch or view.size > view.channels):
                return None
    if "source" in fields and not _is_as_fast(kernel, fields["source"], config):
        return None
    return replace(kernel, **fields)


def write_through_copies(graph: KernelGraph, tiler: Tiler) -> KernelGraph:
    """A tensor that is copied whole lives where it would be copied to, from the start."""
    kernels, aliases, layouts = list(graph.kernels), dict(graph.aliases), dict(graph.layouts)
    readers, writers = graph.accesses()
    graph, gone = replace(graph, kernels=kernels, aliases=aliases, layouts=layouts), set[int]()
    hosts: set[Tensor] = set()  # roots in which others lie, and which so stay where they are
    for step in [step for root in _copied(graph, writers) for step in writers[root]]:
        copy = kernels[step]
        source, target, root = copy.source, copy.target, graph.root(copy.source.tensor)
        is_strided = source.columns > 1
        if (
            root not in writers
            or root in hosts
            or root in graph.edges | graph.states
            or writers[root][-1] > step
            or (source.size, source.offset, source.rows) != (root.nbytes, 0, 1)
            or (is_strided and (source.x_stride != source.channels or root in layouts))
        ):
            continue
        moved = Tensor(root.name, root.shape, root.dtype)
        users = {*writers[root], *readers[root]} - gone - {step}
        changed = {
            n: _moved(kernels[n], graph, root, moved, copy, tiler.machine.config) for n in users
        }
        if None in changed.values():
            continue
        for number, kernel in changed.items():
            assert kernel
            kernels[number] = kernel
        home = aliases.get(target.tensor, Alias(target.tensor))
        aliases[moved] = Alias(home.root, home.offset + target.offset)
        if is_strided:
            layouts[moved] = Layout(source.channels, target.x_stride)
        elif root in layouts:
            layouts[moved] = layouts[root]
        gone.add(step)
        hosts.add(home.root)
    return replace(graph, kernels=[k for step, k in enumerate(kernels) if step not in gone])
