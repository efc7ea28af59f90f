"""Finding where in the expected beats a capture starts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zeropoint.model.tensor import Array
from zeropoint.trace.comparator import Beats

_SOUGHT = 1 << 14  # values of the capture that are searched for
_BLOCK = 1 << 20  # expected values that are searched at once
_CHECKED = 16  # places that are compared exactly
_LEAST = 4  # values, as fewer fit somewhere by chance
UNALIGNED = "the capture could not be aligned: "


@dataclass(frozen=True)
class Alignment:
    """`start` is in beats. `share` of the capture's values are right from there."""

    start: int
    share: float
    places: int  # that fit as well


class Fit(NamedTuple):
    """How well a capture fits one place. `score` counts the right values less the wrong ones."""

    score: int
    share: float
    wrong: int


def _phases(values: Array) -> Array:
    """Each number as its own direction, so that a correlation counts the equal ones."""
    mixed = (values.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray(np.exp(2j * np.pi * (mixed >> np.uint64(40)) / (1 << 24)))


def _scores(got: Beats, want: Array, used: Array) -> tuple[Array, Array]:
    """For each start: about the right values less the wrong ones, and whether none is wrong."""
    lanes, sought = want.shape[1], (_phases(got.values) * ~got.unknowns).ravel()
    scores, flawless, step = [], [], max(1, _BLOCK // lanes)
    for first in range(0, len(want), step):
        count = min(step, len(want) - first)
        beats = np.arange(first, first + count + len(got)) % len(want)
        size = 1 << (len(beats) * lanes).bit_length()
        spectrum = np.fft.fft((_phases(want[beats]) * used[beats]).ravel(), size)
        equal = np.fft.ifft(spectrum * np.fft.fft(sought, size).conj()).real[::lanes][:count]
        totals = np.r_[0, np.cumsum(used[beats].sum(1))]
        totals = totals[len(got) :][:count] - totals[:count]
        scores.append((2 * equal - totals).astype(np.float32))
        flawless.append((totals > 0) & (np.abs(equal - totals) < 1e-3))
    return np.concatenate(scores), np.concatenate(flawless)


def fit(got: Beats, want: Array, used: Array) -> Fit:
    right, count = int(((got.values == want) & ~got.unknowns & used).sum()), int(used.sum())
    return Fit(2 * right - count, right / max(1, count), count - right)


def likely_starts(
    got: Beats, want: Array, used: Array, before: int, most: int = _CHECKED
) -> list[int]:
    """The starts below `before` that fit a part of the capture best. The expected beats repeat."""
    length = max(1, _SOUGHT // want.shape[1])
    changes = np.flatnonzero((got.values[1:] != got.values[:-1]).any(1))
    lead = max(0, min(int(changes[0]) - length // 4, len(got) - length)) if len(changes) else 0
    found = _scores(got[lead : lead + length], want, used)
    scores, flawless = (np.roll(own, -lead)[:before] for own in found)
    is_tie = scores > scores.max() - 0.25
    ties = np.r_[np.flatnonzero(is_tie)[:most], np.flatnonzero(flawless & ~is_tie)[:most]]
    best = np.argpartition(-scores, min(_CHECKED, len(scores) - 1))[:_CHECKED]
    return list(dict.fromkeys([*ties.tolist(), *best.tolist()]))


def align(got: Beats, want: Array, used: Array) -> Alignment:
    """The best start, and of equal ones the first. The expected beats repeat."""
    fits = {
        start: fit(got, repeated(want, start, len(got)), repeated(used, start, len(got)))
        for start in likely_starts(got, want, used, len(want))
    }
    start = max(fits, key=lambda start: fits[start].score)
    places = sum(other.score == fits[start].score for other in fits.values())
    return Alignment(start, fits[start].share, places)


def repeated(beats: Array, start: int, count: int) -> Array:
    """`count` beats from `start` on, going round."""
    if start + count <= len(beats):
        return beats[start : start + count]
    return np.resize(np.roll(beats, -start, 0), (count, beats.shape[1]))


def why_unaligned(got: Beats, found: Alignment, beats: int) -> str | None:
    """`beats` is the count of those expected."""
    if found.share < 0.5:
        return f"{UNALIGNED}nowhere do half of its values equal golden"
    is_flat = (got.values == got.values[0]).all() and found.places > 1
    if len(got) < beats and (got.values.size < _LEAST or is_flat):
        return f"{UNALIGNED}it has too few different values to say where it starts"
    return None
