"""Loading a model, running it in golden, and compiling it."""

import os
from dataclasses import dataclass
from pathlib import Path

from zeropoint.api.config_file import load_config
from zeropoint.api.inputs import Inputs, prepare_inputs
from zeropoint.compiler import zpx
from zeropoint.compiler.compile import compile_model as compile_graph
from zeropoint.compiler.program import Program
from zeropoint.errors import InputError
from zeropoint.errors.files import write_file
from zeropoint.golden.match import DEFAULT_MATCH, Match
from zeropoint.golden.network import infer
from zeropoint.golden.operators import Stages
from zeropoint.golden.rules import missing_rules
from zeropoint.hw.config import Config
from zeropoint.model import load
from zeropoint.model.imported import describe_refusals
from zeropoint.model.layers import fuse_layers
from zeropoint.model.load import Model
from zeropoint.model.tensor import Array, stack, stack_outputs

PathLike = str | os.PathLike[str]
ConfigLike = str | Path | Config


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


def quiet(*_: object) -> None:
    pass


def choose_match(model: Model, match: str | None) -> Match:
    if match is not None and match not in list(Match):
        raise InputError(f"there is no match {match!r}; use one of {', '.join(Match)}")
    return Match(match or DEFAULT_MATCH[model.format])


def golden_match(model: Model, match: str | None) -> Match:
    """As `choose_match`, and refuses an operator for which that runtime has no rule."""
    rule = choose_match(model, match)
    if refusals := missing_rules(model.graph, rule):
        raise InputError(f"{model.name}: {describe_refusals(refusals)}")
    return rule


def load_model(path: PathLike) -> Model:
    """Read a quantized .tflite, .onnx or .mlir file."""
    return load.load_model(Path(path))


def run_golden(
    model: Model, inputs: Inputs = None, *, match: str | None = None, seed: int = 0
) -> GoldenRun:
    """Run the NumPy model, and keep every stage of every layer."""
    rule, graph = golden_match(model, match), model.graph
    runs = [
        infer(graph, tensors, rule)
        for tensors in prepare_inputs(inputs, graph.inputs, rule, seed, quiet)
    ]
    layers = []
    for index, layer in enumerate(fuse_layers(graph)):
        by_stage = zip(*(vars(run.layers[index]).values() for run in runs), strict=True)
        acc, *codes = by_stage
        stages = Stages(None if acc[0] is None else stack(acc), *map(stack, codes))
        layers.append(GoldenLayer(layer.name, layer.operator.origin.type, stages))
    return GoldenRun(stack_outputs(run.outputs for run in runs), layers)


def compile_model(
    model: Model, *, config: ConfigLike = "base", match: str | None = None
) -> Program:
    """Compile, and prove each requantizer and add against the chosen runtime's rule."""
    return compile_graph(model, load_config(config), choose_match(model, match))


def save_program(program: Program, path: PathLike) -> None:
    write_file(Path(path), zpx.encode_program(program))


def load_program(path: PathLike) -> Program:
    return zpx.load_program(Path(path))
