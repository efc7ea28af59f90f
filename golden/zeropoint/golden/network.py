"""One inference of a whole graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from zeropoint.golden.host import run_on_host
from zeropoint.golden.operators import Stages, run_operator
from zeropoint.model.graph import Graph
from zeropoint.model.layers import Layer
from zeropoint.model.match import Match
from zeropoint.model.movement import Reshape
from zeropoint.model.operators import Operator
from zeropoint.model.tensor import Array, Tensor

Values = dict[Tensor, Array]


@dataclass(frozen=True)
class Inference:
    outputs: list[Array]
    layers: list[Stages]  # in the order of the graph's
    values: Mapping[Tensor, Array]  # of every input and every operator's output


def operands_of(operator: Operator, values: Mapping[Tensor, Array]) -> list[Array]:
    return [values[tensor] if tensor.data is None else tensor.data for tensor in operator.operands]


def run_host_part(operators: Sequence[Operator], values: Values, match: Match) -> None:
    for operator in operators:
        values[operator.output] = run_on_host(operator, operands_of(operator, values), match)


def starts_afresh(graph: Graph, inputs: Sequence[Array]) -> bool:
    return len(inputs) == len(graph.inputs)


def _state(graph: Graph, inputs: Sequence[Array]) -> Values:
    if starts_afresh(graph, inputs):
        return {state.before: state.initial for state in graph.states}
    given = inputs[len(graph.inputs) :]
    return {state.before: value for state, value in zip(graph.states, given, strict=True)}


def carry_state(graph: Graph, batch: Sequence[Sequence[Array]], match: Match) -> list[list[Array]]:
    """The batch as a sequence: behind an inference's inputs, the state that the one before left."""
    sequence = [list(inputs) for inputs in batch]
    for earlier, later in pairwise(sequence if graph.states else ()):
        values = infer(graph, earlier, match).values
        later += [values[state.after] for state in graph.states]
    return sequence


def infer(graph: Graph, inputs: Sequence[Array], match: Match) -> Inference:
    """One inference. It starts from the initial state, unless `carry_state` has added another."""
    values = dict(zip(graph.inputs, inputs, strict=False)) | _state(graph, inputs)
    stages: dict[Operator, Stages] = {}
    for subgraph in graph.subgraphs:
        for operator in subgraph.operators:
            if subgraph.on_host or isinstance(operator, Reshape):
                run_host_part([operator], values, match)
            else:
                stages[operator] = run_operator(operator, operands_of(operator, values), match)
                values[operator.output] = stages[operator].pool

    def fused(layer: Layer) -> Stages:
        activated = stages[layer.relu or layer.operator].relu
        return replace(stages[layer.operator], relu=activated, pool=values[layer.output])

    layers = [fused(layer) for layer in graph.layers]
    return Inference([values[output] for output in graph.outputs], layers, values)
