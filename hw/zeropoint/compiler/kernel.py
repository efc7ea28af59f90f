"""Kernels: what every operator is lowered to. One is a window sliding over a strided view."""

from dataclasses import dataclass, field, replace

from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode
from zeropoint.model.layers import STAGES
from zeropoint.model.tensor import Array, Tensor
from zeropoint.model.window import Window


@dataclass(frozen=True)
class View:
    """Rows of pixels in a tensor. A pixel's channels are consecutive.

    A kernel's results and target count elements. Whatever it reads counts bytes.
    """

    tensor: Tensor
    offset: int
    rows: int
    columns: int
    channels: int
    y_stride: int
    x_stride: int

    @classmethod
    def packed(
        cls, tensor: Tensor, rows: int, columns: int, channels: int, index: int = 0
    ) -> "View":
        """The `index`-th of the images of this size that follow each other in the tensor."""
        row = columns * channels
        return cls(tensor, index * rows * row, rows, columns, channels, row, channels)

    @classmethod
    def image(cls, tensor: Tensor, batch: int) -> "View":
        _, rows, columns, channels = tensor.shape
        return cls.packed(tensor, rows, columns, channels, batch)

    @classmethod
    def flat(cls, tensor: Tensor) -> "View":
        return cls.packed(tensor, 1, 1, tensor.size)

    def crop(
        self, y: range | None = None, x: range | None = None, channels: range | None = None
    ) -> "View":
        y = range(self.rows) if y is None else y
        x = range(self.columns) if x is None else x
        channels = range(self.channels) if channels is None else channels
        offset = self.offset + y.start * self.y_stride + x.start * self.x_stride + channels.start
        return replace(self, offset=offset, rows=len(y), columns=len(x), channels=len(channels))

    @property
    def size(self) -> int:
        return self.rows * self.columns * self.channels

    def in_bytes(self) -> "View":
        """The bytes of a view that counts elements."""
        counts = ("offset", "channels", "y_stride", "x_stride")
        scaled = {name: getattr(self, name) * self.tensor.dtype.itemsize for name in counts}
        return replace(self, **scaled)

    @property
    def extent(self) -> range:
        """From its lowest byte to its highest."""
        if not self.size:
            return range(self.offset, self.offset)
        ends = ((self.rows - 1) * self.y_stride, (self.columns - 1) * self.x_stride)
        lowest = self.offset + sum(min(end, 0) for end in ends)
        return range(lowest, lowest + sum(map(abs, ends)) + self.channels)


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
    records: Array  # one row of bytes for each channel, or one for all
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
