"""A rescaling whose integers the model itself states, so that no `--match` has a say in it."""

from dataclasses import dataclass, replace
from enum import StrEnum

from zeropoint.model.tensor import require

TOSA_SHIFTS = range(1, 63)


class ShiftRounding(StrEnum):
    """What a shift to the right does with the bits that it drops."""

    FLOOR = "floor"
    TOWARD_ZERO = "toward-zero"
    HALF_UP = "half-up"
    HALF_AWAY = "half-away"
    HALF_EVEN = "half-even"


@dataclass(frozen=True)
class FixedPoint:
    """value * multiplier / 2**shift: one pair, or one for each index of `axis`.

    `axis` counts from the end. Without a `rounding` the rule is TOSA's: ties go upward, and with
    `rounds_twice` the product is first rounded at bit 31.
    """

    multipliers: tuple[int, ...]
    shifts: tuple[int, ...]
    rounds_twice: bool = False
    axis: int = -1
    rounding: ShiftRounding | None = None

    def __post_init__(self) -> None:
        require(len(self.multipliers) == len(self.shifts), "it needs a shift for each multiplier")
        require(min(self.multipliers) >= 0, f"its multiplier {min(self.multipliers)} is negative")
        for shift in () if self.rounding else self.shifts:
            require(shift in TOSA_SHIFTS, f"its shift is {shift}, outside 1 to 62")

    @property
    def is_identity(self) -> bool:
        pairs = zip(self.multipliers, self.shifts, strict=True)
        return all(multiplier == 1 << shift for multiplier, shift in pairs)

    def of_channel(self, index: int) -> "FixedPoint":
        if len(self.shifts) == 1:
            return self
        multiplier, shift = self.multipliers[index], self.shifts[index]
        return replace(self, multipliers=(multiplier,), shifts=(shift,), axis=-1)
