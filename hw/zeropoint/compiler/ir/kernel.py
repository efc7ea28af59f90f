"""Kernels: what every operator is lowered to. One is a window sliding over a strided view."""

from dataclasses import dataclass, field

from zeropoint.compiler.ir.records import Records
from zeropoint.compiler.ir.view import View
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode
from zeropoint.model.layers import STAGES
from zeropoint.model.tensor import Array
from zeropoint.model.window import Window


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
    results: View  # before the pool: the elements that the first three stages show
    pool: Window | None = None
    target: View  # if it is int16 or int32, the records' bounds do not apply, and there is no pool
    observed: tuple[str, ...] = STAGES
    may_go_abreast: bool = False  # several pixels at once, where that is faster

    @property
    def sources(self) -> list[View]:
        return [self.source, self.second] if self.second else [self.source]

    @property
    def result_bytes(self) -> int:
        return int(self.target.tensor.dtype.itemsize)

    @property
    def loads_weights(self) -> bool:
        return self.loaded is not None and self.mode == MacMode.DOT

    @property
    def depth(self) -> int:
        """Source channels that one result reads."""
        return self.source.channels if self.mode == MacMode.DOT else 1

    def group_size(self, config: Config) -> int:
        """Channels that the array works on at once."""
        narrow = self.mode in (MacMode.DOT, MacMode.LOOKUP)
        return config.rows if narrow else config.depthwise_lanes
