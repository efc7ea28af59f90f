"""One inference of a whole graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from zeropoint.golden.match import Match
from zeropoint.golden.operators import Stages, run_operator
from zeropoint.model.graph import Graph
from zeropoint.model.layers import Layer, fuse_layers
from zeropoint.model.operators import Operator, Reshape
from zeropoint.model.tensor import Array, Tensor


@dataclass(frozen=True)
class Inference:
    outputs: list[Array]
    layers: list[Stages]  # in the order of `fuse_layers`
    values: Mapping[Tensor, Array]  # of every input and every operator's output


def infer(graph: Graph, inputs: Sequence[Array], match: Match) -> Inference:
    values = dict(zip(graph.inputs, inputs, strict=True))
    stages: dict[Operator, Stages] = {}
    for operator in graph.operators:
        operands = [values[t] if t.data is None else t.data for t in operator.operands]
        if isinstance(operator, Reshape):
            values[operator.output] = operands[0].reshape(operator.output.shape)
        else:
            stages[operator] = run_operator(operator, operands, match)
            values[operator.output] = stages[operator].pool

    def fused(layer: Layer) -> Stages:
        activated = stages[layer.relu or layer.operator].relu
        return replace(stages[layer.operator], relu=activated, pool=values[layer.output])

    layers = [fused(layer) for layer in fuse_layers(graph)]
    return Inference([values[output] for output in graph.outputs], layers, values)
