"""Kernels: what every operator is lowered to. One is a window sliding over a strided view."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from zeropoint.compiler.ir.records import UNSCALED, Records
from zeropoint.compiler.ir.view import View
from zeropoint.isa.commands import group_size
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode
from zeropoint.model.layers import STAGES
from zeropoint.model.tensor import Array, code_range
from zeropoint.model.window import Window


@cache
def _as_they_are(dtype: np.dtype[Any]) -> Records:
    return Records.of(UNSCALED, 0, code_range(dtype))


@dataclass(frozen=True, eq=False)
class Fused:
    """A later layer that runs behind a kernel's requantizer, by tables that codes index as bytes.

    An add has [operand, code] of terms. A function has [channel, code] of codes, or one row.
    """

    layer: int
    tables: Array
    results: View  # as the kernel's, in that layer's output
    observed: tuple[str, ...]
    parts: tuple[int, ...] = ()  # earlier layers that are part of the same function


@dataclass(frozen=True, eq=False, kw_only=True)
class Kernel:
    """In DOT mode each result reads all source channels; in the others, only its own."""

    layer: int
    mode: MacMode
    source: View
    second: View | None = None  # the other operand of an add or a multiply, laid out as `source`
    window: Window = field(default_factory=Window)
    zero_point: int
    fill: int  # the code of a position outside the source
    weights: Array | None = None  # [channel, y, x, depth]; without them, ones
    table: Array | None = None
    loaded: View | None = None  # in place of either: words that earlier kernels wrote off chip
    records: Records  # one for each channel, or one for all
    loaded_records: View | None = None  # in their place: one for each result, off chip
    results: View  # before the pool: the elements that the first three stages show
    pool: Window | None = None
    target: View  # if it is int16 or int32, the records' bounds do not apply, and there is no pool
    observed: tuple[str, ...] = STAGES
    two_cycles: bool = False  # for each beat of results, as its sums are long
    add: Fused | None = None  # the records' bounds are then its own
    residual: View | None = None  # its other operand, laid out as `target`
    function: Fused | None = None

    @classmethod
    def copy(cls, layer: int, source: View, target: View) -> "Kernel":
        """A helper pass that leaves the codes as they are."""
        return cls(
            layer=layer,
            mode=MacMode.LANES,
            source=source,
            zero_point=0,
            fill=0,
            records=_as_they_are(target.dtype),
            results=target,
            target=target,
            observed=(),
        )

    @property
    def sources(self) -> list[View]:
        return [self.source, self.second] if self.second else [self.source]

    @property
    def operands(self) -> list[View]:
        """The views that the array itself reads and writes."""
        return [*self.sources, *filter(None, [self.residual]), self.target]

    @property
    def reads(self) -> list[View]:
        views = self.source, self.second, self.residual, self.loaded, self.loaded_records
        return [view for view in views if view]

    @property
    def fused(self) -> list[Fused]:
        return [own for own in (self.add, self.function) if own]

    @property
    def views(self) -> dict[str, View]:
        return {name: view for name, view in vars(self).items() if isinstance(view, View)}

    @property
    def result_bytes(self) -> int:
        return int(self.target.tensor.dtype.itemsize)

    @property
    def loads_weights(self) -> bool:
        return self.loaded is not None and self.mode == MacMode.DOT

    @property
    def table_entries(self) -> int:
        if self.table is not None:
            return len(self.table)
        return self.loaded.columns if self.loaded and not self.loads_weights else 0

    @property
    def depth(self) -> int:
        """Source channels that one result reads."""
        return self.source.channels if self.mode == MacMode.DOT else 1

    def group_size(self, config: Config) -> int:
        """Channels that the array works on at once."""
        return group_size(self.mode, config)
