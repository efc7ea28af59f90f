"""Which ReLU and pool a layer takes in."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from zeropoint.model.layers import Layer
from zeropoint.model.movement import Reshape
from zeropoint.model.operators import UNBOUNDED, Conv, MaxPool, Operator, Requantize
from zeropoint.model.tensor import Tensor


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
