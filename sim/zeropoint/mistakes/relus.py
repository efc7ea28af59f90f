"""Mistakes in a ReLU."""

from dataclasses import dataclass

import numpy as np

from zeropoint.mistakes import Limits, Tries, show
from zeropoint.mistakes.widths import misread, other_sign, wrapped_into
from zeropoint.model.tensor import Array

_MOST_LEAK = 4  # bits


@dataclass(frozen=True)
class Clamp:
    """It should keep `codes` between `lower` and `upper`."""

    codes: Array
    lower: Array
    upper: Array
    limits: Limits
    name: str | None = None  # of a lower bound that changes from beat to beat

    @property
    def lowest(self) -> str:
        return self.name or show(self.lower)

    def below(self, values: Array | int, limit: Array | int) -> Array:
        """With these values in place of the codes under a limit."""
        return np.clip(np.where(self.codes < limit, values, self.codes), self.limits[0], self.upper)


def against_zero(own: Clamp) -> Tries:
    words, is_signed = f"ReLU against 0 in place of {own.lowest}", own.limits[0] < 0
    if not is_signed:
        yield f"{words}, which for unsigned codes is no ReLU at all", own.below(0, 0)
        return
    yield words, own.below(0, 0)
    yield words, own.below(own.lower, 0)
    yield from absent(own)


def absent(own: Clamp) -> Tries:
    yield f"no ReLU, which should clamp at {own.lowest} and {show(own.upper)}", own.codes


def signs(own: Clamp) -> Tries:
    other, words = other_sign(own.limits), f"{misread(own.limits)}, in the ReLU's comparison"
    codes, lower, upper = (wrapped_into(each, other) for each in (own.codes, own.lower, own.upper))
    raised = np.maximum(codes, lower)
    yield words, wrapped_into(np.minimum(raised, upper), own.limits)
    yield words, np.minimum(wrapped_into(raised, own.limits), own.upper)


def other_bounds(own: Clamp, least: int, most: int, name: str = "a ReLU", known: str = "") -> Tries:
    """`least` and `most` are the extremes that the design gave. `known` says what `least` is."""
    codes, lower, upper = own.codes, own.lowest, show(own.upper)
    yield f"a ReLU without its upper bound, {upper}", np.maximum(codes, own.lower)
    words = f"{name} that clamps from below at {least}{known} in place of {lower}"
    yield words, np.clip(codes, least, own.upper)
    words = f"{name} that clamps from above at {most} in place of {upper}"
    yield words, np.clip(codes, own.lower, most)
    words = f"{name} that clamps at {least} and {most} in place of {lower} and {upper}"
    yield words, np.clip(codes, least, most)


def other_functions(own: Clamp, wrong_code: int) -> Tries:
    """`wrong_code` is one that the design gave."""
    codes, lower = own.codes, own.lower
    if (lower == own.limits[0]).all():
        return
    yield "a ReLU that takes the minimum in place of the maximum", np.minimum(codes, lower)
    yield "a ReLU that gives the absolute value", own.below(2 * lower - codes, lower)
    for bits in range(1, _MOST_LEAK + 1):
        leaked = lower + (codes - lower >> bits)
        yield f"a leaky ReLU, with a slope of 1/{1 << bits}", own.below(leaked, lower)
    for limit in (lower, lower + 1):
        words = f"a ReLU that gives {wrong_code} in place of {own.lowest}"
        yield words, own.below(wrong_code, limit)
    words = f"a ReLU that subtracts the zero point ({own.lowest}), and does not add it again"
    yield words, np.clip(codes - lower, 0, own.limits[1])
