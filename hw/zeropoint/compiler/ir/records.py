"""Channel records as numbers. They become bytes only when they are emitted."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from zeropoint.golden.rounding import Integers
from zeropoint.isa.modes import Rounding
from zeropoint.model.tensor import Array


@dataclass(frozen=True)
class Scaling:
    """The requantizer's constants, one element for each channel."""

    multipliers: Integers
    shifts: Integers
    roundings: Integers

    @classmethod
    def of(cls, multiplier: int, shift: int, rounding: Rounding) -> "Scaling":
        return cls(np.array([multiplier]), np.array([shift]), np.array([rounding.value]))


UNSCALED = Scaling.of(1, 0, Rounding.SINGLE_EVEN)


@dataclass(frozen=True, eq=False)
class Records:
    """What each channel's sum goes through. The fields are those of the hardware's RECORD."""

    bias: Integers
    multiplier: Integers
    shift: Integers
    rounding: Integers
    zero_point: Integers
    lower: Integers
    upper: Integers
    weight_zero_point: Integers

    def __post_init__(self) -> None:
        """A single number stands for all channels, and a bias wraps as the accumulators do."""
        columns = np.broadcast_arrays(*np.atleast_1d(*vars(self).values()))
        vars(self).update(zip(vars(self), (own.astype(np.int64) for own in columns), strict=True))
        self.bias[:] = self.bias.astype(np.int32)

    @classmethod
    def of(
        cls,
        scaling: Scaling,
        zero_point: int,
        bounds: tuple[ArrayLike, ArrayLike],
        bias: ArrayLike = 0,
        weight_zero_point: ArrayLike = 0,
    ) -> "Records":
        columns = bias, *vars(scaling).values(), zero_point, *bounds, weight_zero_point
        return cls(*map(np.asarray, columns))

    @classmethod
    def joined(cls, parts: Iterable["Records"]) -> "Records":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.bias)

    def __getitem__(self, channels: slice | Array) -> "Records":
        return Records(*(column[channels] for column in vars(self).values()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Records) and all(
            map(np.array_equal, vars(self).values(), vars(other).values())
        )

    @property
    def scaling(self) -> Scaling:
        return Scaling(self.multiplier, self.shift, self.rounding)

    def with_fields(self, **fields: ArrayLike) -> "Records":
        return replace(self, **{name: np.asarray(value) for name, value in fields.items()})

    def repeated(self, count: int) -> "Records":
        """Round and round, until there are that many."""
        return self[np.arange(count) % len(self)]
