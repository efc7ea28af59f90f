"""Seeded choices, of which the unusual ones have names and can be switched off one by one."""

import zlib
from collections.abc import Collection, Sequence
from random import Random
from typing import TypeVar

import numpy as np

T = TypeVar("T")


class Choices:
    """`oddness` is the chance of each unusual form. At 0 there are only a converter's forms."""

    def __init__(self, seed: str, oddness: float = 0.0, without: Collection[str] = ()) -> None:
        self._seed, self._oddness, self._without = seed, oddness, without
        self._random = Random(seed)
        self.unusual: list[str] = []

    def odd(self, form: str, weight: float = 1.0, least: float = 0.0) -> "Choices | None":
        """The choices for an unusual form, if it is drawn.

        They are a stream of their own, so switching a form off leaves the rest as it was.
        """
        seed = f"{self._seed}/{form}"
        chance = self._oddness and max(self._oddness * weight, least)
        if form in self._without or _share(seed) >= chance:
            return None
        if form not in self.unusual:
            self.unusual.append(form)
        return Choices(seed)

    def chance(self, share: float) -> bool:
        return self._random.random() < share

    def integer(self, least: int, most: int) -> int:
        return least + int(self._random.random() * (most - least + 1))

    def pick(self, *items: T) -> T:
        return items[self.integer(0, len(items) - 1)]

    def weighted(self, items: Sequence[T], weights: Sequence[float]) -> T:
        return self._random.choices(items, weights)[0]

    def power(self, least: float, most: float) -> float:
        """Two to the power of any real number in the range."""
        return float(2 ** self._random.uniform(least, most))

    def order(self, count: int) -> list[int]:
        return [int(index) for index in self.arrays().permutation(count)]

    def arrays(self) -> np.random.Generator:
        return np.random.default_rng(self._random.getrandbits(63))


def _share(text: str) -> float:
    """A number in [0, 1) that the text decides. The squaring undoes the checksum's linearity."""
    return (zlib.crc32(text.encode()) + 0x9E3779B9) ** 2 % 1_000_003 / 1_000_003
