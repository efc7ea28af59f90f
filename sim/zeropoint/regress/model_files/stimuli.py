"""Inputs for a random model, aimed at ties and at full scale."""

from collections.abc import Sequence

import numpy as np

from zeropoint.model.tensor import Array, code_range
from zeropoint.regress.model_files.steps import Node, Value

INFERENCES = 4


def stimuli(
    inputs: Sequence[Value], nodes: Sequence[Node], random: np.random.Generator
) -> list[list[Array]]:
    """For each inference, a value for each input."""
    scales = {
        value: node.outputs[0].scale for node in nodes if node.outputs for value in node.inputs
    }
    stacks = [
        random.integers(0, value.choices, (INFERENCES, *value.shape)).astype(value.dtype)
        if value.choices
        else _reals(value, scales[value] or 0.05, random)
        if value.scale is None
        else _codes(value, random)
        for value in inputs
    ]
    return [[stack[index, ...] for stack in stacks] for index in range(INFERENCES)]


def _codes(value: Value, random: np.random.Generator) -> Array:
    """Every code about equally often; in the last inference only the two extreme ones."""
    lowest, highest = code_range(value.dtype)
    every = random.permutation(np.linspace(lowest, highest, 256).round())
    codes = random.permutation(np.resize(every, (INFERENCES - 1) * value.size))
    extremes = np.where(random.random(value.size) < random.choice([0.1, 0.5, 0.9]), lowest, highest)
    return np.append(codes, extremes).astype(value.dtype).reshape(INFERENCES, *value.shape)


def _reals(value: Value, scale: float, random: np.random.Generator) -> Array:
    """Half of them lie on a tie between two codes, or a last bit beside it."""
    shape = (INFERENCES, *value.shape)
    steps = random.uniform(-160, 160, shape)
    steps = np.where(random.random(shape) < 0.5, np.floor(steps) + 0.5, steps)
    reals = steps * scale * (1 + random.integers(-1, 2, shape) * 2.0**-23)
    return np.asarray(reals, value.dtype)
