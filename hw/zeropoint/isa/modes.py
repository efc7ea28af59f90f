"""What the blocks can be told to do at run time."""

from enum import Enum


class MacMode(Enum):
    DOT = 0  # each row sums its products with the same window
    LANES = 1  # each lane multiplies its own code by its own weight
    MAXIMUM = 2  # as LANES, but only the largest code of the window counts
    LOOKUP = 3  # each row adds a table entry: table 0 on the first beat, table 1 after it


class Rounding(Enum):
    """How `accumulator * multiplier / 2**shift` becomes an integer."""

    SINGLE_EVEN = 0  # once, ties to even
    SINGLE_UP = 1  # once, ties toward plus infinity
    DOUBLE = 2  # at bit 31 with ties upward, then at `shift` with ties away from zero
    FLOAT = 3  # as float32 would: accumulator and product to 24 bits, then ties to even
    FLOAT_ZERO_POINT_FIRST = 4  # as FLOAT, but the zero point is added in float32

    @property
    def label(self) -> str:
        """As a config names it."""
        return self.name.lower().replace("_", "-")


FLOAT_ROUNDINGS = frozenset({Rounding.FLOAT, Rounding.FLOAT_ZERO_POINT_FIRST})
