"""Tables as ramps: a weight, a bias and a multiplier for each, checked on all 256 inputs."""

from dataclasses import dataclass

import numpy as np

from zeropoint.compiler.ir.records import Scaling
from zeropoint.compiler.numerics.scaling import MOST_MULTIPLIER, hardware_codes
from zeropoint.golden.rounding import Integers, clamp
from zeropoint.isa.modes import Rounding
from zeropoint.model.tensor import Array

_WEIGHTS = np.arange(1, 256)  # a weight's distance from its zero point
_STEEPEST = 512.0
_BISECTIONS = 40
_TRIED_WEIGHTS = 8
_FARTHEST_ROOT = 2.0**20


@dataclass(frozen=True)
class Ramps:
    """For each table, steps = clamp(round((weight * x + bias) * multiplier))."""

    weights: Integers
    biases: Integers
    scaling: Scaling
    fits: Array  # whether that is the table


def _roots(x: Array, least: Array, most: Array) -> Array:
    """The offset d of the line a * (x + d) that keeps farthest from each row's bounds."""
    rows = np.arange(len(x))
    flat, steep = np.zeros(len(x)), np.full(len(x), _STEEPEST)
    for _ in range(_BISECTIONS):
        slope = (flat + steep) / 2
        line = slope[:, None] * x
        below, above = (least - line).argmax(1), (most - line).argmin(1)
        too_flat = x[rows, below] > x[rows, above]
        flat, steep = np.where(too_flat, slope, flat), np.where(too_flat, steep, slope)
    middle = ((least - line)[rows, below] + (most - line)[rows, above]) / 2
    return np.asarray(np.clip(np.nan_to_num(middle / slope), -_FARTHEST_ROOT, _FARTHEST_ROOT))


def _scaling(sums: Integers, least: Array, most: Array, rounding: Rounding) -> Scaling:
    """A multiplier in the middle of those that put each row's sums within its bounds."""
    lower = np.where(sums > 0, least / sums, np.where(sums < 0, most / sums, 0)).max(1)
    upper = np.where(sums > 0, most / sums, np.where(sums < 0, least / sums, np.inf)).min(1)
    lower = np.clip(lower, 0, _STEEPEST)
    fractions, exponents = np.frexp((lower + np.clip(upper, lower, 2 * lower + 2**-30)) / 2)
    multipliers = np.minimum(np.rint(fractions * 2**32), MOST_MULTIPLIER).astype(np.int64)
    shifts = np.minimum(32 - exponents, 63).astype(np.int64)
    return Scaling(multipliers, shifts, np.full(len(sums), rounding.value))


def fit_ramps(centred: Integers, steps: Integers, lowest: Integers, highest: Integers) -> Ramps:
    """`steps` is [table, input], and the clamp has `lowest` and `highest` for each table."""
    rising = steps[:, centred.argmax()] >= steps[:, centred.argmin()]
    signs, rows = np.where(rising, 1, -1), np.arange(len(steps))
    least = np.where(steps <= lowest[:, None], -np.inf, steps - 0.5)
    most = np.where(steps >= highest[:, None], np.inf, steps + 0.5)
    # This is right for the tables with one value.
    best = np.stack([0 * rows, steps[:, 0], 0 * rows + 1, 0 * rows, 0 * rows])
    fits = np.ptp(steps, axis=1) == 0
    with np.errstate(all="ignore"):
        roots = _roots(signs[:, None] * centred, least, most)
        biases = np.rint(roots[:, None] * _WEIGHTS).astype(np.int64)
        nearest = np.abs(biases / _WEIGHTS - roots[:, None]).argsort(1, kind="stable")
        for choice in nearest.T[:_TRIED_WEIGHTS]:
            for rounding in (Rounding.SINGLE_EVEN, Rounding.SINGLE_UP):
                if not (left := np.flatnonzero(~fits)).size:
                    break
                weight, bias = (signs * _WEIGHTS[choice])[left], biases[rows, choice][left]
                sums = weight[:, None] * centred + bias[:, None]
                scaling = _scaling(sums, least[left], most[left], rounding)
                given = clamp(hardware_codes(sums.T, scaling, 0), lowest[left], highest[left])
                fits[left] = (steps[left] == given.T).all(1)
                best[:, left] = weight, bias, *vars(scaling).values()
    return Ramps(best[0], best[1], Scaling(*best[2:]), fits)
