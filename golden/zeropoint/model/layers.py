"""Layers: operators as they pass through the four stages, with ReLU and pool fused in."""

from dataclasses import dataclass

from zeropoint.model.operators import MaxPool, Operator, Requantize
from zeropoint.model.tensor import Tensor

STAGES = ("acc", "requant", "relu", "pool")


@dataclass(frozen=True, eq=False)
class Layer:
    operator: Operator
    relu: Requantize | None = None
    pool: MaxPool | None = None

    @property
    def operators(self) -> list[Operator]:
        return [operator for operator in (self.operator, self.relu, self.pool) if operator]

    @property
    def name(self) -> str:
        return self.operator.origin.name

    @property
    def output(self) -> Tensor:
        return self.operators[-1].output

    @property
    def pooling(self) -> MaxPool | None:
        """The operator that the pool stage performs, fused or on its own."""
        if isinstance(self.operator, MaxPool) and self.operator.is_2x2:
            return self.operator
        return self.pool


@dataclass(frozen=True, eq=False)
class Subgraph:
    """Operators that run one after the other, all on the host or all in the core."""

    on_host: bool
    operators: tuple[Operator, ...]
    layers: tuple[Layer, ...]  # none on the host
    inputs: tuple[Tensor, ...]  # read here and written earlier; no constants
    outputs: tuple[Tensor, ...]  # written here, and read later or given to the user
