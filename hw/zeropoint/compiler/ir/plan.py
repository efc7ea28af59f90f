"""A plan: how each kernel is cut and walked, which kernels run in turns, and where tensors lie."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.isa.commands import Region
from zeropoint.model.tensor import Tensor


class Size(NamedTuple):
    """A tile's length along each loop, or arrays of them. The last three cut the sum itself."""

    y: Any
    x: Any
    channels: Any
    kernel_y: Any
    kernel_x: Any
    depth: Any

    @classmethod
    def whole(cls, kernel: Kernel) -> "Size":
        results = kernel.results
        lengths = results.rows, results.columns, results.channels
        return cls(*lengths, *kernel.window.kernel, kernel.depth)


class Tile(NamedTuple):
    y: range
    x: range
    channels: range
    kernel_y: range
    kernel_x: range
    depth: range

    @classmethod
    def whole(cls, kernel: Kernel) -> "Tile":
        return cls(*map(range, Size.whole(kernel)))

    @property
    def size(self) -> Size:
        return Size(*map(len, self))


@dataclass(frozen=True)
class Walk:
    """By default, one pixel at a time along each row, with every tap read for each."""

    abreast: int = 1  # neighbours in a row that are computed as the channels of one pixel
    history: int = 0  # earlier pixels of the inner loop whose taps are used again
    transposed: bool = False  # the inner loop goes down the columns
    reads: range = range(0)  # with a history, the taps along the inner loop that are read


PLAIN = Walk()


@dataclass(frozen=True)
class Tiling:
    size: Size
    walk: Walk = PLAIN
    channels_outer: bool = False  # each tile of channels meets all pixels before the next starts


class Pace(NamedTuple):
    """What each band of a cascade takes of something: `step` more, from `start` on."""

    start: int
    step: int

    def part(self, band: int, whole: range, before: int = 0) -> range:
        start = self.start + band * self.step
        return range(max(start - before, whole.start), min(start + self.step, whole.stop))


@dataclass(frozen=True, eq=False)
class Step:
    """`staging` has a ring of activation memory for each of the kernel's operands.

    It is None for an operand that is read or written in place.
    """

    kernel: Kernel
    tiling: Tiling
    staging: tuple[range | None, ...]
    axis: int = 0  # the loop of a `Tile` that the bands cut
    pace: Pace | None = None


@dataclass(frozen=True)
class RollingBuffer:
    """Activation memory that holds the bytes of `root` which one band needs.

    A band needs its part of `extent`, and the `carry` bytes before that.
    """

    root: Tensor
    space: range
    extent: range
    pace: Pace
    carry: int
    is_loaded: bool  # the cascade only reads it, from external memory
    is_stored: bool  # it is needed after the cascade too


@dataclass(frozen=True)
class Cascade:
    """Steps that run in turns, a band each. A kernel alone is one step, or one for each phase."""

    steps: Sequence[Step]
    cycles: float
    bus_bytes: float
    bands: int = 1
    buffers: Sequence[RollingBuffer] = ()


class Place(NamedTuple):
    """`region` None is the activation memory. In PROGRAM, 0 is the start of the constants."""

    region: Region | None
    address: int


@dataclass(frozen=True)
class Plan:
    cascades: Sequence[Cascade]
    resident: Mapping[Tensor, range]  # the roots that stay in the activation memory, whole
    on_chip_bytes: int  # the most that those and the rolling buffers take at once
