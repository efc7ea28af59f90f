"""Layers: operators as they pass through the four stages, with ReLU and pool fused in."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from zeropoint.model.movement import Reshape
from zeropoint.model.operators import UNBOUNDED, Conv, MaxPool, Operator, Requantize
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


def fuse_layers(operators: Sequence[Operator], readers: Counter[Tensor]) -> tuple[Layer, ...]:
    """The layers of consecutive core operators. A reshape is none: it moves nothing."""
    layers: list[Layer] = []
    writer: dict[Tensor, int] = {}
    for operator in operators:
        if isinstance(operator, Reshape):
            continue
        index = writer.get(operator.input) if readers[operator.input] == 1 else None
        if index is not None and (longer := _extend(layers[index], operator)):
            layers[index] = longer
        else:
            index = len(layers)
            layers.append(Layer(operator))
        writer[operator.output] = index
    return tuple(layers)


def _extend(layer: Layer, operator: Operator) -> Layer | None:
    if layer.pooling is not None or operator.rescale is not None:
        return None
    if isinstance(operator, Requantize) and operator.input.is_coded_like(operator.output):
        fits = layer.relu is None and operator.output.codes.axis is None
        return replace(layer, relu=operator) if fits else None
    if isinstance(operator, MaxPool) and operator.is_2x2 and operator.activation == UNBOUNDED:
        return replace(layer, pool=operator) if isinstance(layer.operator, Conv) else None
    return None
