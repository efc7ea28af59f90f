"""Running a model in golden."""

from dataclasses import dataclass

from zeropoint.api.inputs import Inputs, prepare_sequence
from zeropoint.api.models import golden_match
from zeropoint.errors import naming_model
from zeropoint.golden.network import infer
from zeropoint.golden.operators import Stages
from zeropoint.model.model import Model
from zeropoint.model.tensor import Array, stack, stack_outputs
from zeropoint.progress import quiet


@dataclass(frozen=True)
class GoldenLayer:
    name: str
    op: str
    stages: Stages


@dataclass(frozen=True)
class GoldenRun:
    """With several inferences, each array holds them one after the other on its first axis."""

    outputs: list[Array]
    layers: list[GoldenLayer]


def run_golden(
    model: Model,
    inputs: Inputs = None,
    *,
    match: str | None = None,
    seed: int = 0,
    reset_state: bool = False,
) -> GoldenRun:
    """Run the NumPy model, and keep every stage of every layer."""
    rule, graph = golden_match(model, match), model.graph
    with naming_model(model.name):
        runs = [
            infer(graph, tensors, rule)
            for tensors in prepare_sequence(inputs, model, rule, seed, quiet, reset_state)
        ]
    layers = []
    for index, layer in enumerate(graph.layers):
        by_stage = zip(*(vars(run.layers[index]).values() for run in runs), strict=True)
        acc, *codes = by_stage
        stages = Stages(None if acc[0] is None else stack(acc), *map(stack, codes))
        layers.append(GoldenLayer(layer.name, layer.operator.origin.type, stages))
    return GoldenRun(stack_outputs(run.outputs for run in runs), layers)
