"""Which tensors of a float model are those of a quantized one.

Quantizers rename tensors and importers transpose them, so the values decide, with the names' help.
"""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from zeropoint.model.graph import Graph
from zeropoint.model.operators import Weighted
from zeropoint.model.tensor import Array, Shape

_SAMPLED = 4096  # values of a tensor that are looked at
_NAME_SUFFIX = re.compile(
    r"(_QuantizeLinear_\w+|_DequantizeLinear_\w+|_quantized|_dequantized|\d*)"
)
_NAME_BONUS = 0.4
_LEAST_LIKENESS = 0.75  # of two tensors whose names say nothing
_LEAST_WITHIN_RANGE = 0.9  # the same, once both saturate as ours does
_LEAST_COSINE = 0.7  # between a channel's weights and their codes
_LEAST_DEPTH = 8  # fewer weights are parallel by chance


class Pair(NamedTuple):
    """The float model's tensor, and the order of its long axes that gives ours."""

    name: str
    axes: tuple[int, ...] | None
    is_sure: bool

    def arranged(self, theirs: Mapping[str, Array]) -> Array:
        values = theirs[self.name]
        return np.ravel(values if self.axes is None else values.squeeze().transpose(self.axes))


@cache
def _layouts(theirs: Shape, ours: Shape) -> list[tuple[int, ...]]:
    given, wanted = ([size for size in shape if size > 1] for shape in (theirs, ours))
    orders = itertools.permutations(range(len(given))) if sorted(given) == sorted(wanted) else ()
    return [axes for axes in orders if [given[axis] for axis in axes] == wanted]


def _likeness(first: Array, second: Array) -> float:
    """1 for equal values. Half of it is their correlation, which a wrong scale leaves as it is."""
    with np.errstate(all="ignore"):
        closeness = 2 * first @ second / (first @ first + second @ second)
        first, second = first - first.mean(), second - second.mean()
        correlation = first @ second / np.sqrt((first @ first) * (second @ second))
    return float(np.nan_to_num([closeness, correlation], posinf=0, neginf=0).mean())


def _is_renamed(theirs: str, ours: str) -> bool:
    return ours.startswith(theirs) and bool(_NAME_SUFFIX.fullmatch(ours, len(theirs)))


def find_pair(names: Sequence[str], reals: Array, theirs: Mapping[str, Array]) -> Pair | None:
    """The likeliest of `theirs` for a tensor of ours that has these names and these values."""
    picks = np.random.default_rng(0).integers(0, reals.size, _SAMPLED)
    places = np.unravel_index(picks, reals.squeeze().shape or 1)
    ours = reals.ravel()[picks].astype(np.float64)

    def candidates() -> Iterator[tuple[float, Pair]]:
        for name, values in theirs.items():
            if values.size != reals.size:
                continue
            is_named = any(_is_renamed(name, own) for own in names)
            layouts: Sequence[tuple[int, ...] | None] = _layouts(values.shape, reals.shape)
            for axes in layouts or [None]:
                taken = values.squeeze().transpose(axes)[places] if axes else values.ravel()[picks]
                likeness = _likeness(ours, taken.astype(np.float64))
                within = _likeness(ours, taken.clip(ours.min(), ours.max()).astype(np.float64))
                is_sure = is_named or likeness > _LEAST_LIKENESS or within > _LEAST_WITHIN_RANGE
                yield (likeness + within) / 2 + _NAME_BONUS * is_named, Pair(name, axes, is_sure)

    return max(candidates(), key=lambda each: each[0], default=(0, None))[1]


def has_other_weights(graph: Graph, constants: Sequence[Array]) -> bool:
    """Whether no layer's weights are those of a float model, apart from each channel's gain."""
    is_told = False
    for operator in graph.operators:
        if not isinstance(operator, Weighted) or (codes := operator.weights.data) is None:
            continue
        depth = codes.size // len(codes)
        alike = [values for values in constants if values.size == codes.size]
        turned = [
            values.squeeze().transpose(axes).reshape(-1, depth)[:8].astype(np.float64)
            for values in alike
            for axes in _layouts(values.shape, codes.shape)
        ]
        if depth < _LEAST_DEPTH or (alike and not turned):  # an importer may have merged axes
            continue
        ours = codes.reshape(-1, depth)[:8] - operator.weights.codes.zero_points[:8, None] * 1.0
        for theirs in turned:
            lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
            if np.abs((ours * theirs).sum(1)).sum() > _LEAST_COSINE * lengths.sum():
                return False
        is_told = True
    return is_told
