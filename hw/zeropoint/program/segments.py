"""The parts of a program: each is one run of the core, or the host's work between two."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from zeropoint.model.layers import Subgraph
from zeropoint.model.refusal import Refusal
from zeropoint.model.tensor import Array


@dataclass(frozen=True)
class CoreSegment:
    subgraph: Subgraph
    image: range  # its own header, commands and constants, as bytes of the program's image


@dataclass(frozen=True, eq=False)
class HostStep:
    """A `zp_step` of the C driver. The table of a COPY has one row for each axis."""

    kind: str
    source: int
    target: int
    count: int
    table: Array | None
    depth: int = 0
    width: int = 1
    input_signed: bool = False
    lowest: int = 0
    zero_point: int = 0
    factor: float = 0.0


@dataclass(frozen=True)
class Address:
    """A pointer to elements in the program's memory."""

    offset: int
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class HostKernel:
    """A function of the driver's `kernels/`, as the argument of another."""

    name: str


Argument = Address | HostKernel | Array | int | float | None  # an array is a constant; None is NULL


@dataclass(frozen=True, eq=False)
class HostCall:
    """A call of a C function in the driver's `kernels/`.

    Stored programs name kernels, so a released one keeps its name and its parameters.
    """

    kernel: str
    arguments: tuple[Argument, ...]


@dataclass(frozen=True)
class HostSegment:
    """Python runs the subgraph's operators. The C driver runs `steps`, unless it has a refusal."""

    subgraph: Subgraph
    steps: tuple[HostStep | HostCall, ...]
    refusal: Refusal | None = None


Segment = CoreSegment | HostSegment
