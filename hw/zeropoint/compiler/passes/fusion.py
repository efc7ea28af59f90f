"""Adds and functions of one code behind the requantizer of the kernel that makes their operand.

Their tables come from what their own kernels would give, so fusing changes no bit. Where no kernel
can take one, it can still run behind a copy.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from zeropoint.compiler.ir.graph import KernelGraph
from zeropoint.compiler.ir.kernel import Fused, Kernel
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.numerics.add_tables import fit_residual_add
from zeropoint.compiler.numerics.elementwise import elementwise_codes, is_elementwise, period
from zeropoint.compiler.numerics.intervals import as_codes
from zeropoint.compiler.passes.two_cycles import marked
from zeropoint.compiler.schedule.tiler import Tiler
from zeropoint.isa.commands import CODES
from zeropoint.model.tensor import Array, Tensor

_MOST_PARTS = 8  # kernels of one function
_MOST_CHANNELS = 4096  # with tables of their own

Way = tuple[list[int], Kernel]  # the steps that a kernel replaces; it takes the place of the last


def fuse_layers(graph: KernelGraph, tiler: Tiler) -> KernelGraph:
    config = tiler.machine.config
    if not (config.residual_add or config.channel_tables):
        return graph
    fusion = _Fusion(graph, tiler)
    for step in range(len(graph.kernels)):
        if step in fusion.kernels and is_elementwise(fusion.kernels[step]):
            ways = [*fusion.adds(step)] if config.residual_add else []
            fusion.take_cheapest(ways + ([*fusion.functions(step)] * bool(config.channel_tables)))
    return replace(graph, kernels=list(fusion.kernels.values()))


def _laid_out(view: View, like: View) -> View:
    """A packed view, with the loops of one that has as many elements and no gaps."""
    return replace(like, tensor=view.tensor, offset=view.offset, as_bytes=view.as_bytes)


def _fused(last: Kernel, tables: Array, like: View, parts: Sequence[Kernel] = ()) -> Fused:
    layers = tuple(dict.fromkeys(own.layer for own in parts if own.layer != last.layer))
    return Fused(last.layer, tables, _laid_out(last.results, like), last.observed, layers)


class _Fusion:
    def __init__(self, graph: KernelGraph, tiler: Tiler) -> None:
        self._graph, self._tiler = graph, tiler
        self.kernels = dict(enumerate(graph.kernels))
        self._readers, self._writers = graph.accesses()

    def take_cheapest(self, ways: Sequence[Way]) -> None:
        def price(kernels: Sequence[Kernel]) -> float:
            config = self._tiler.machine.config
            return self._tiler.price([marked(own, config) for own in kernels], self._graph)

        safe = [way for way in ways if self._can_move(*way)]
        gains = [price([self.kernels[n] for n in steps]) - price([new]) for steps, new in safe]
        if gains and max(gains) > 0:
            steps, kernel = safe[int(np.argmax(gains))]
            for step in steps[:-1]:
                del self.kernels[step]
            self.kernels[steps[-1]] = kernel

    def _root(self, view: View) -> Tensor:
        return self._graph.root(view.tensor)

    def _can_move(self, steps: list[int], kernel: Kernel) -> bool:
        """Whether it can run at the last step: what it reads is the same there, and stays so."""
        early = {self._root(view) for n in steps[:-1] for view in self.kernels[n].reads}
        early &= set(map(self._root, kernel.reads))
        writers = (n for root in early for n in self._writers.get(root, []))
        is_overwritten = any(steps[0] < n < steps[-1] for n in writers)
        return not is_overwritten and self._root(kernel.target) not in map(self._root, kernel.reads)

    def _is_private(self, view: View, steps: Sequence[int]) -> bool:
        """Whether it is a whole tensor, which one kernel writes and only these read."""
        graph, root = self._graph, self._root(view)
        is_whole = view.size == len(view.extent) == root.nbytes and len(self._writers[root]) == 1
        is_inner = root not in graph.edges and root not in graph.states
        return is_whole and is_inner and set(self._readers.get(root, [])) <= set(steps)

    def _maker(self, view: View, steps: list[int]) -> tuple[int, Kernel] | None:
        """The kernel that writes a view's codes, if these steps could run behind it."""
        step = self._writers.get(self._root(view), [-1])[0]
        maker = self.kernels.get(step)
        if not maker or step > steps[0] or maker.pool or maker.function or maker.loaded_records:
            return None
        is_own = self._is_private(maker.target, steps) and maker.target.size == view.size
        return (step, maker) if is_own else None

    def _carriers(self, view: View, steps: list[int], channels: int) -> Iterator[Way]:
        """The kernels behind which these steps could run: the view's own, and a copy of it."""
        if found := self._maker(view, steps):
            yield [found[0], *steps], found[1]
        if len(steps) > 1 or self.kernels[steps[0]].second:
            channels = view.size if channels == 1 else channels
            rows = _laid_out(view, View.packed(view.tensor, 1, view.size // channels, channels))
            yield steps, Kernel.copy(self.kernels[steps[-1]].layer, rows, rows)

    def adds(self, step: int) -> Iterator[Way]:
        add = self.kernels[step]
        if not (add.second and add.table is not None and len(add.records) == 1):
            return
        if self._root(add.source) is self._root(add.second):
            return
        if (terms := fit_residual_add(add)) is None:
            return
        for own, other in ((0, 1), (1, 0)):
            for steps, kernel in self._carriers(add.sources[own], [step], 1):
                like, records = kernel.target, kernel.records
                lower, upper = records.lower[0], records.upper[0]
                is_uniform = (records.lower == lower).all() and (records.upper == upper).all()
                is_alike = like.is_packed and like.dtype == add.target.dtype and is_uniform
                if is_alike and not (kernel.add or kernel.table_entries):
                    # The kernel's own bounds go into its table, and the add's take their place.
                    codes = np.clip(as_codes(like.dtype, np.arange(CODES)), lower, upper)
                    tables = np.stack([terms[own][codes & 0xFF], terms[other]])
                    bounds = {"lower": add.records.lower, "upper": add.records.upper}
                    yield (
                        steps,
                        replace(
                            kernel,
                            records=records.with_fields(**bounds),
                            add=_fused(add, tables, like),
                            residual=_laid_out(add.sources[other], like),
                            target=_laid_out(add.target, like),
                        ),
                    )

    def functions(self, step: int) -> Iterator[Way]:
        """Of this kernel alone, or of all that its operand goes through until it is used up."""
        source = self.kernels[step].source
        readers = self._readers[self._root(source)]
        steps = [n for n in range(step, readers[-1] + 1)[: _MOST_PARTS + 1] if n in self.kernels]
        parts = [self.kernels[n] for n in steps]
        if readers[0] != step or steps[-1] != readers[-1] or not all(map(is_elementwise, parts)):
            return
        channels = math.lcm(*map(period, parts))
        if channels > _MOST_CHANNELS or not all(
            self._is_private(k.target, steps) for k in parts[:-1]
        ):
            return
        if (tables := self._tables(source, parts, channels)) is None:
            return
        for replaced, kernel in self._carriers(source, steps, len(tables)):
            like = kernel.target
            strides = like.channels, like.x_stride, like.y_stride
            is_short = len(tables) == 1 or like.channels <= _MOST_CHANNELS
            if (
                is_short
                and like.dtype == parts[-1].target.dtype
                and math.gcd(*strides) % len(tables) == 0
            ):
                own = tables if len(tables) == 1 else np.resize(tables, (like.channels, CODES))
                function = _fused(parts[-1], own, like, parts)
                target = _laid_out(parts[-1].target, like)
                yield replaced, replace(kernel, function=function, target=target)

    def _tables(self, source: View, parts: Sequence[Kernel], channels: int) -> Array | None:
        """[channel, code], or one row for all. None if the parts read anything else."""

        def place(view: View) -> tuple[Tensor, range]:
            own = self._graph.bytes_of(view)
            return own.tensor, own.extent

        codes = np.arange(CODES)[:, None].repeat(channels, 1)
        known = {place(source): codes}
        for part in parts:
            if not all(place(view) in known for view in part.sources):
                return None
            operands = (known[place(view)].reshape(-1, period(part)) for view in part.sources)
            known[place(part.target)] = codes = elementwise_codes(part, *operands).reshape(
                CODES, -1
            )
        tables = codes.T.astype(np.uint8)
        return tables[:1] if (tables == tables[0]).all() else tables
