"""A design's ports, in either language."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Vector:
    """One bit, several, an integer or a packed struct. `left` is the index of the highest bit."""

    left: int = 0
    right: int = 0
    is_signed: bool | None = None  # where its type says so
    is_integer: bool = False  # a simulator takes it as a number, and not as bits
    limits: tuple[int, int] | None = None  # of a VHDL integer
    # Each with its lowest bit.
    members: Mapping[str, tuple[int, "Type"]] = field(default_factory=dict, hash=False)

    @property
    def width(self) -> int:
        return abs(self.left - self.right) + 1


@dataclass(frozen=True)
class ArrayType:
    left: int
    right: int
    element: "Type"
    is_packed: bool

    @property
    def indices(self) -> range:
        return range(min(self.left, self.right), max(self.left, self.right) + 1)

    @property
    def width(self) -> int:
        return len(self.indices) * self.element.width


Type = Vector | ArrayType


@dataclass(frozen=True)
class Port:
    """One that cannot be driven or read, such as an interface, has no `type`."""

    name: str
    direction: Literal["input", "output", "inout"]
    type: Type | None
    # In VHDL: how one scalar of it is selected, with {} for each index, and that scalar's type.
    selector: str = ""
    scalar: str = ""

    def serves(self, driven: bool) -> bool:
        return self.direction != ("output" if driven else "input")


@dataclass(frozen=True)
class Module:
    """A parameter that has no default, and was not given, is None."""

    name: str
    ports: tuple[Port, ...]
    parameters: Mapping[str, str | None]
    ignores_case: bool = False
