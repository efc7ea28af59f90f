"""The geometry of a window that slides over rows and columns."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from zeropoint.model.tensor import Shape, require

WINDOW_LIMIT = 1 << 26  # no tensor has a longer axis


@dataclass(frozen=True)
class Slide:
    """A window's movement along one axis."""

    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0  # padding
    after: int = 0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least = 0 if name in ("before", "after") else 1
            what = name if least else "padding"
            require(
                least <= value <= WINDOW_LIMIT,
                f"its {what} is {value}, outside {least} to {WINDOW_LIMIT}",
            )

    @classmethod
    def same(cls, size: int, kernel: int, stride: int = 1, dilation: int = 1) -> "Slide":
        """Pad so that there are ceil(size / stride) outputs. An odd cell goes at the end."""
        extent = cls(kernel, stride, dilation).extent
        padding = max(0, (size - 1) // stride * stride + extent - size)
        return cls(kernel, stride, dilation, padding // 2, padding - padding // 2)

    @property
    def extent(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def covered(self, size: int) -> list[int]:
        """For each output of an undilated window, how many of its positions are not padding."""
        starts = (n * self.stride - self.before for n in range(self.outputs(size)))
        return [min(start + self.kernel, size) - max(start, 0) for start in starts]

    def outputs(self, size: int) -> int:
        return (size + self.before + self.after - self.extent) // self.stride + 1


@dataclass(frozen=True)
class Window:
    y: Slide = Slide()
    x: Slide = Slide()

    @property
    def kernel(self) -> tuple[int, int]:
        return self.y.kernel, self.x.kernel

    def outputs(self, height: int, width: int) -> tuple[int, int]:
        return self.y.outputs(height), self.x.outputs(width)


def maximum_windows(shape: Shape, axes: Collection[int]) -> Iterator[tuple[Shape, Window]]:
    """A maximum over `axes` as max pools, one for each run of them, with their inputs' shapes."""
    sizes = list(shape)
    for first in sorted(axis for axis in axes if axis - 1 not in axes):
        end = next(axis for axis in range(first, len(sizes) + 1) if axis not in axes)
        outer, length, inner = map(math.prod, (sizes[:first], sizes[first:end], sizes[end:]))
        yield (1, outer, length, inner), Window(x=Slide(length))
        sizes[first:end] = [1] * (end - first)
