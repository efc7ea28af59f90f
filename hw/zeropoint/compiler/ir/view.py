"""A strided part of a tensor."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zeropoint.model.tensor import Tensor


@dataclass(frozen=True)
class View:
    """Rows of pixels in a tensor. A pixel's channels are consecutive. All counts are elements."""

    tensor: Tensor
    offset: int
    rows: int
    columns: int
    channels: int
    y_stride: int
    x_stride: int
    as_bytes: bool = False  # its elements are the bytes of the tensor's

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
        """Rows and columns may have steps."""
        y = range(self.rows) if y is None else y
        x = range(self.columns) if x is None else x
        channels = range(self.channels) if channels is None else channels
        offset = self.offset + y.start * self.y_stride + x.start * self.x_stride + channels.start
        strides = self.y_stride * y.step, self.x_stride * x.step
        return View(self.tensor, offset, len(y), len(x), len(channels), *strides, self.as_bytes)

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.as_bytes:
            return np.dtype(np.int8 if self.tensor.is_signed else np.uint8)
        return self.tensor.dtype

    @property
    def size(self) -> int:
        return self.rows * self.columns * self.channels

    @property
    def is_packed(self) -> bool:
        """Whether its elements follow each other in the tensor, in its own order."""
        row = self.columns * self.channels
        return (self.columns <= 1 or self.x_stride == self.channels) and (
            self.rows <= 1 or self.y_stride == row
        )

    def in_bytes(self) -> "View":
        if (width := self.dtype.itemsize) == 1:
            return self
        counts = ("offset", "channels", "y_stride", "x_stride")
        scaled = {name: getattr(self, name) * width for name in counts}
        return replace(self, as_bytes=True, **scaled)

    @property
    def extent(self) -> range:
        """From its lowest element to its highest."""
        if not self.size:
            return range(self.offset, self.offset)
        ends = ((self.rows - 1) * self.y_stride, (self.columns - 1) * self.x_stride)
        lowest = self.offset + sum(min(end, 0) for end in ends)
        return range(lowest, lowest + sum(map(abs, ends)) + self.channels)
