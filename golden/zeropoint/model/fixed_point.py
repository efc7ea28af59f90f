"""A rescaling whose integers the model itself states, so that no `--match` has a say in it."""

from dataclasses import dataclass

from zeropoint.model.tensor import require


@dataclass(frozen=True)
class FixedPoint:
    """value * multiplier / 2**shift, ties upward: one pair, or one for each index of `axis`.

    `axis` counts from the end. With `rounds_twice` the product is first rounded at bit 31.
    """

    multipliers: tuple[int, ...]
    shifts: tuple[int, ...]
    rounds_twice: bool = False
    axis: int = -1

    def __post_init__(self) -> None:
        require(len(self.multipliers) == len(self.shifts), "it needs a shift for each multiplier")
        require(min(self.multipliers) >= 0, f"its multiplier {min(self.multipliers)} is negative")
        for shift in self.shifts:
            require(1 <= shift <= 62, f"its shift is {shift}, outside 1 to 62")

    @property
    def is_identity(self) -> bool:
        pairs = zip(self.multipliers, self.shifts, strict=True)
        return all(multiplier == 1 << shift for multiplier, shift in pairs)

    def of_channel(self, index: int) -> "FixedPoint":
        if len(self.shifts) == 1:
            return self
        return FixedPoint((self.multipliers[index],), (self.shifts[index],), self.rounds_twice)
