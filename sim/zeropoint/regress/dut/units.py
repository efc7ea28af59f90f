"""What every unit offers: random beats that fit a design's ports, and golden's beats in return."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from zeropoint.model.tensor import Array, Shape, code_range
from zeropoint.regress.dut.roundings import Rounding
from zeropoint.regress.dut.wiring import Wiring
from zeropoint.regress.generator.builder import Builder

Beat = Mapping[str, Sequence[int]]  # by the file's key; spare lanes are left out
EXTREME_ZERO_POINT = "extreme zero point"


@dataclass(frozen=True)
class Exchange:
    """Beats that stand alone, such as one sum or one frame."""

    inputs: Sequence[Beat]
    outputs: Sequence[Beat]
    bins: Sequence[str]
    place: Callable[[int], str]  # says which the nth of its output values is
    rounded: Callable[[Rounding], Array] | None = None  # its output values under another rule


def show_beat(beat: Beat) -> str:
    return ", ".join(
        f"{key} {values[0] if len(values) == 1 else list(values)}" for key, values in beat.items()
    )


def signed_range(bits: int) -> tuple[int, int]:
    """Of a port with so many bits, within 32."""
    half = 1 << min(bits, 32) - 1
    return -half, half - 1


def signed_bits(values: Iterable[int]) -> int:
    return 1 + max((value if value >= 0 else ~value).bit_length() for value in values)


def narrowed(codes: Array, bits: int) -> Array:
    """8-bit codes as ones that a port of so many bits holds."""
    return np.asarray(codes >> max(8 - bits, 0))


@dataclass(frozen=True)
class Unit(ABC):
    wiring: Wiring
    dtype: np.dtype[Any]  # of the input's codes; a requantizer's, of its output

    fewest_exchanges: ClassVar[int] = 3  # in a case
    rounds: ClassVar[bool] = False  # whether the match matters

    @property
    @abstractmethod
    def bins(self) -> Sequence[str]:
        """What its exchanges aim at."""

    @abstractmethod
    def exchange(self, b: Builder) -> Exchange: ...

    @property
    def is_output_signed(self) -> bool:
        return self.dtype.kind == "i"

    @property
    def usual_timeout(self) -> int:
        """Cycles without a beat."""
        return 1000

    def full_range(self, key: str) -> tuple[int, int] | None:
        """The values that an input is meant to take. None if its port is known to hold them."""
        return code_range(self.dtype) if key in ("code", "zero_point") else None

    def driven_range(self, key: str) -> tuple[int, int]:
        """Those of them that its port holds."""
        full, bits = self.full_range(key), self.wiring.input.data[key].bits
        assert full, key
        least, most = signed_range(bits) if full[0] < 0 else (0, 2**bits - 1)
        return max(least, full[0]), min(most, full[1])

    def narrowings(self) -> list[str]:
        """Where the stimulus is less than the unit's types allow, because a port is narrow."""
        return [
            f"{signal.name} has only {signal.bits} bit{'s' * (signal.bits > 1)} for {key}, "
            + "so it gets {:,} to {:,}, not {:,} to {:,}".format(*self.driven_range(key), *full)
            for key, signal in self.wiring.input.data.items()
            if (full := self.full_range(key)) and self.driven_range(key) != full
        ]

    def smaller(self, exchange: Exchange) -> Iterator[Exchange]:
        return iter(())

    def _zero_points(self, b: Builder, count: int, bits: int, dtype: np.dtype[Any]) -> Array:
        ends = b.random.choice(code_range(dtype), count).astype(dtype)
        return narrowed(ends if b.chance(0.2) else b.codes((count,), dtype), bits).astype(np.int64)

    def _is_extreme(self, zero_points: Array, bits: int) -> bool:
        return bool(np.isin(zero_points, narrowed(np.array(code_range(self.dtype)), bits)).any())

    def _codes(self, b: Builder, shape: Shape, bits: int) -> Array:
        return narrowed(b.codes(shape, self.dtype), bits).astype(np.int64)
