"""The host's part of a program, as calls of the C functions in driver/kernels/.

No program file holds it: it is made from the host's operators whenever C is written.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from zeropoint.model.operators import Operator
from zeropoint.model.tensor import Array, Tensor


@dataclass(frozen=True)
class Kernel:
    """A function of `kernels/`, as the argument of another."""

    name: str


@dataclass(frozen=True)
class Walk:
    """For `zp_place`: a length and a stride for each axis, the innermost first."""

    axes: tuple[tuple[int, int], ...]


# A tensor is passed as a pointer, an array as one to constants, and None as NULL.
Argument = Tensor | Kernel | Walk | Array | int | float | None


class Call:
    """`elements` and `rows` are the turns of the kernel's inner and outer loop."""

    def __init__(self, kernel: str, *arguments: Argument, elements: int = 0, rows: int = 0) -> None:
        self.kernel, self.arguments, self.rows = kernel, arguments, rows
        self.elements = elements or max(each.size for each in arguments if isinstance(each, Tensor))

    @property
    def kernels(self) -> list[str]:
        return [self.kernel, *(each.name for each in self.arguments if isinstance(each, Kernel))]


@dataclass(frozen=True)
class Step:
    operator: Operator  # of several that are one step, the last
    call: Call


@dataclass(frozen=True)
class HostCode:
    segments: Sequence[Sequence[Step]]  # for each of the program's; none for the core's
    offsets: Mapping[Tensor, int]  # in the program's memory, of the core's tensors and the host's
    memory_bytes: int

    @property
    def steps(self) -> list[Step]:
        return [step for segment in self.segments for step in segment]
