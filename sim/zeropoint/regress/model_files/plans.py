"""From a seed to a plan, and from a plan to a model file with its inputs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from zeropoint.model.match import Match
from zeropoint.model.tensor import Array
from zeropoint.regress.model_files.choices import Choices
from zeropoint.regress.model_files.onnx import arithmetic as onnx_arithmetic
from zeropoint.regress.model_files.onnx import computing as onnx_computing
from zeropoint.regress.model_files.onnx import elementwise as onnx_elementwise
from zeropoint.regress.model_files.onnx import exported as onnx_exported
from zeropoint.regress.model_files.onnx import host as onnx_host
from zeropoint.regress.model_files.onnx import moves as onnx_moves
from zeropoint.regress.model_files.onnx import resampling as onnx_resampling
from zeropoint.regress.model_files.onnx import writer as onnx_writer
from zeropoint.regress.model_files.onnx.step import OnnxStep
from zeropoint.regress.model_files.steps import BRANCHING, INT8, UINT8, Node, Recipe, Step, Value
from zeropoint.regress.model_files.stimuli import INFERENCES, stimuli
from zeropoint.regress.model_files.tflite import arithmetic as tflite_arithmetic
from zeropoint.regress.model_files.tflite import choosing as tflite_choosing
from zeropoint.regress.model_files.tflite import computing as tflite_computing
from zeropoint.regress.model_files.tflite import host as tflite_host
from zeropoint.regress.model_files.tflite import moves as tflite_moves
from zeropoint.regress.model_files.tflite import resampling as tflite_resampling
from zeropoint.regress.model_files.tflite import stateful as tflite_stateful
from zeropoint.regress.model_files.tflite import writer as tflite_writer
from zeropoint.regress.model_files.tflite.step import TfliteStep

_LARGEST = 1500  # values in a tensor that a further step may read
_WHOLE_FILE = -1  # in place of a step's index


@dataclass(frozen=True)
class Format:
    """`edges` are the operators from and to float, which `edge_share` of the files have."""

    suffix: str
    step: type[Step]
    recipes: Mapping[str, Recipe[Any]]
    write: Callable[[Sequence[Node], Sequence[Value], Sequence[Value], int, Choices], bytes]
    versions: tuple[int, ...]
    usual_types: tuple[np.dtype[Any], ...]
    edges: tuple[str, str]
    edge_share: float

    @property
    def operators(self) -> list[str]:
        return sorted(self.recipes)


_TFLITE = Format(
    "tflite",
    TfliteStep,
    tflite_computing.RECIPES
    | tflite_moves.RECIPES
    | tflite_resampling.RECIPES
    | tflite_arithmetic.RECIPES
    | tflite_host.RECIPES
    | tflite_choosing.RECIPES
    | tflite_stateful.RECIPES,
    tflite_writer.write,
    versions=(3,),
    usual_types=(INT8,),
    edges=("QUANTIZE", "DEQUANTIZE"),
    edge_share=0.12,
)
_ONNX = Format(
    "onnx",
    OnnxStep,
    onnx_computing.RECIPES
    | onnx_elementwise.RECIPES
    | onnx_moves.RECIPES
    | onnx_resampling.RECIPES
    | onnx_arithmetic.RECIPES
    | onnx_exported.RECIPES
    | onnx_host.RECIPES,
    onnx_writer.write,
    versions=(12, 13, 14, 17, 18, 19, 21, 21, 23, 23, 23),
    usual_types=(INT8, UINT8),
    edges=("QuantizeLinear", "DequantizeLinear"),
    edge_share=0.4,
)
FORMATS = {Match.TFLITE_MICRO: _TFLITE, Match.LITERT: _TFLITE, Match.ONNXRUNTIME: _ONNX}


@dataclass(frozen=True)
class DrawnFile:
    """`steps` are the indices of those in it. `unusual` are the forms, each with its step."""

    source: bytes
    nodes: Sequence[Node]
    inputs: list[list[Array]]  # for each inference
    steps: range
    unusual: list[tuple[int, str]]


@dataclass(frozen=True)
class Plan:
    """All that decides a file. Shrinking changes the fields from `kept` to `inferences`."""

    seed: int
    runtime: Match
    operators: tuple[str, ...]  # one for each step
    oddness: float
    kept: range
    without: frozenset[tuple[int, str]] = frozenset()
    longest: int = 100
    inferences: range = range(INFERENCES)
    branching: float = BRANCHING

    @property
    def name(self) -> str:
        return f"model.{FORMATS[self.runtime].suffix}"

    def _choices(self, index: int) -> tuple[str, float, list[str]]:
        without = [form for step, form in self.without if step == index]
        return f"{self.seed}/{self.runtime}/{index}", self.oddness, without

    def _steps(self, whole: Choices, version: int) -> Iterator[tuple[Step, Value]]:
        kind, earlier = FORMATS[self.runtime], list[Value]()
        dtype = whole.pick(*kind.usual_types)
        if UINT8 not in kind.usual_types and whole.odd("uint8", 1.2):
            dtype = UINT8
        if whole.odd("int16", 0.15):
            dtype = np.dtype(np.int16)
        for index, operator in enumerate(self.operators[: self.kept.stop]):
            name = chr(ord("a") + index)
            step = kind.step(self._choices(index), name, earlier, dtype, self.longest, version)
            step.branching = self.branching
            result = kind.recipes[operator].draw(step)
            yield step, result
            if not result.rank or not 0 < result.size <= _LARGEST:
                return
            first = step.nodes[0].inputs[:1] if not earlier else ()
            earlier = [*earlier, *(v for v in first if v and _is_activation(v)), result]

    @cached_property
    def file(self) -> DrawnFile:
        kind, whole = FORMATS[self.runtime], Choices(*self._choices(_WHOLE_FILE))
        version = whole.pick(*kind.versions)
        steps = list(self._steps(whole, version))
        kept = range(min(self.kept.start, len(steps) - 1), len(steps))
        nodes = [node for index in kept for node in steps[index][0].nodes]
        read = dict.fromkeys(v for node in nodes for v in node.inputs if v and v.data is None)
        written = dict.fromkeys(value for node in nodes for value in node.outputs)
        inputs = [v for v in read if v not in written and "isVariable" not in v.fields]
        outputs = [value for value in written if value not in read and value.dtype.itemsize < 8]
        inner = [steps[index][1] for index in kept if steps[index][1] in read]
        if inner and (odd := whole.odd("an inner tensor as an output", 1.5)):
            outputs.append(odd.pick(*inner))
        source = kind.write(nodes, inputs, outputs, version, whole)
        unusual = [(_WHOLE_FILE, form) for form in whole.unusual]
        unusual += [(i, form) for i, (step, _) in enumerate(steps) for form in step.unusual]
        values = stimuli(inputs, nodes, np.random.default_rng([self.seed, 2]))
        return DrawnFile(source, nodes, [values[i] for i in self.inferences], kept, unusual)

    @property
    def drawn_operators(self) -> list[str]:
        return [self.operators[index] for index in self.file.steps]

    @property
    def unusual_forms(self) -> list[str]:
        """Without those of the steps that were cut off."""
        steps = (_WHOLE_FILE, *self.file.steps)
        return sorted({form for step, form in self.file.unusual if step in steps})

    def pieces(self) -> Iterator["Plan"]:
        """Each run of its steps as a file of its own, the shortest first."""
        steps = self.file.steps
        for length in range(1, len(steps)):
            for start in steps[: len(steps) - length + 1]:
                yield replace(self, kept=range(start, start + length))

    def plainer(self) -> Iterator["Plan"]:
        """With fewer steps, or without one of its unusual forms."""
        yield from self.pieces()
        for form in self.file.unusual:
            yield replace(self, without=self.without | {form})

    def smaller(self) -> Iterator["Plan"]:
        """With shorter axes, or with one inference."""
        yield from (replace(self, longest=n) for n in (1, 2, 3, 4, 6, 16) if n < self.longest)
        if len(self.inferences) > 1:
            yield from (replace(self, inferences=range(i, i + 1)) for i in self.inferences)


def _is_activation(value: Value) -> bool:
    return value.data is None and value.scale is not None and value.dtype.itemsize == 1


def _plan(
    seed: int, runtime: Match, lengths: Sequence[int], oddness: Sequence[float], edges: bool = False
) -> Plan:
    kind, choices = FORMATS[runtime], Choices(f"{seed}/{runtime}")
    names, weights = list(kind.recipes), [recipe.weight for recipe in kind.recipes.values()]
    chosen = choices.pick(*oddness)
    if not chosen:  # real networks are mostly convolutions, dense layers, adds and pools
        weights = [0 if each.on_host else each.weight**2 for each in kind.recipes.values()]
    operators = [choices.weighted(names, weights) for _ in range(choices.pick(*lengths))]
    if not chosen or choices.chance(0.9):  # as in real networks, these come last
        operators.sort(key=lambda name: ("softmax" in name.lower()) + 2 * (name == kind.edges[1]))
    if choices.chance(kind.edge_share) or edges:
        operators = [kind.edges[0], *(name for name in operators if name not in kind.edges)]
        operators.append(kind.edges[1])
    return Plan(seed, runtime, tuple(operators), chosen, range(len(operators)))


def random_plan(seed: int, runtime: Match) -> Plan:
    """A few operators. In two of five files little more than ties is unusual.

    One ONNX file in four has float edges and many branches, on which the runtime's fusions depend.
    """
    if FORMATS[runtime] is _ONNX and Choices(f"{seed}/branches").chance(0.25):
        plan = _plan(seed, runtime, range(2, 7), (0, 0.001, 0.001, 0.03), edges=True)
        return replace(plan, branching=0.4)
    return _plan(seed, runtime, (1, 1, 1, 1, 2, 2, 2, 3, 4), (0.001, 0.001, 0.05, 0.08, 0.12))


def converter_plan(seed: int, runtime: Match) -> Plan:
    """A network with nothing but the forms that the format's own converter writes."""
    return _plan(seed, runtime, range(3, 9), (0.0,))
