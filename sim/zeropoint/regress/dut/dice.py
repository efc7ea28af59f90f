"""Random values for a design's inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from zeropoint.mistakes import Limits
from zeropoint.model.tensor import Array

Values = dict[str, Array]  # by the file's key, each as [beat, lane], with one lane if it is shared


@dataclass
class Dice:
    """`held` has the steady inputs, from when they are first drawn until it is cleared."""

    random: np.random.Generator
    counts: Mapping[str, int]
    ranges: Mapping[str, Limits]
    steady: Sequence[str]
    held: Values = field(default_factory=dict)

    def keep(self, key: str, values: Array) -> Array:
        """These as far as the input can take them, or else those that it holds."""
        values = np.minimum(np.maximum(values, self.ranges[key][0]), self.ranges[key][1])
        values = np.asarray(values, np.int64)
        return self.held.setdefault(key, values[:1]) if key in self.steady else values

    def mix(self, shape: tuple[int, ...], *kinds: tuple[float, Array | int]) -> Array:
        """Each value is of one of the kinds, which come with their shares."""
        shares = np.cumsum([share for share, _ in kinds])
        picks = self.random.random(shape) * shares[-1]
        return np.select([picks < share for share in shares], [own for _, own in kinds])

    def between(self, limits: Limits, shape: tuple[int, ...]) -> Array:
        return self.random.integers(*limits, shape, endpoint=True)

    def ends(self, limits: Limits, shape: tuple[int, ...]) -> Array:
        return np.array(limits)[self.random.integers(0, 2, shape)]

    def codes(self, key: str, beats: int) -> Array:
        """Of the whole range, and more often at its ends and around 0."""
        limits, shape = self.ranges[key], (beats, self.counts[key])
        if limits[0] == limits[1]:
            return np.full(shape, limits[0])
        kinds = self.between(limits, shape), self.ends(limits, shape), self.between((-2, 2), shape)
        return self.keep(key, self.mix(shape, *zip((16, 3, 1), kinds, strict=True)))

    def sizes(self, limits: Limits, shape: tuple[int, ...]) -> Array:
        """Of every size, small ones as often as large ones."""
        bits = max(limits[1], -limits[0], 1).bit_length()
        return np.asarray(self.between(limits, shape) >> self.random.integers(0, bits, shape))

    def chance(self, share: float) -> bool:
        return bool(self.random.random() < share)


def in_beats(values: Values, beats: int) -> Values:
    """With a row for each beat, where one stood for all."""
    return {key: np.broadcast_to(own, (beats, own.shape[1])) for key, own in values.items()}
