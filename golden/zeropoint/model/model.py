"""A model: its graph, and what messages and oracles need to know of its file."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from zeropoint.model.caveat import Caveat
from zeropoint.model.checks import Check
from zeropoint.model.graph import Graph
from zeropoint.model.tensor import Array, Tensor


@dataclass(frozen=True)
class Shown:
    """A tensor's name in the file. With `axes`, the file has it transposed by them."""

    name: str
    axes: tuple[int, ...] | None = None

    def as_in_file(self, values: Array) -> Array:
        return values if self.axes is None else values.transpose(self.axes)


@dataclass(frozen=True)
class Model:
    """A quantized graph, with the file that it came from."""

    name: str  # the file as the user gave it, for messages
    format: str
    source: bytes
    graph: Graph
    warnings: tuple[str, ...] = ()
    shown: Mapping[Tensor, Shown] = field(default_factory=dict)
    checks: tuple[Check, ...] = ()
    caveats: tuple[Caveat, ...] = ()
    float_edges: tuple[Tensor, ...] = ()  # inputs and outputs that only the file has as floats
