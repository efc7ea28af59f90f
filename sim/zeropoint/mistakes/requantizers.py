"""Mistakes between the sums and the codes. Each gives the codes before their saturation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from zeropoint.golden.rounding import shift_right
from zeropoint.mistakes import Limits, Tries, show
from zeropoint.mistakes.widths import (
    misread,
    narrowed,
    other_sign,
    too_few_bits,
    wrapped,
    wrapped_into,
)
from zeropoint.model.fixed_point import ShiftRounding
from zeropoint.model.tensor import Array

Shift = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class Requantizer:
    """`rule` takes sums to about sums * multipliers / 2**shifts + zero_points.

    A design that rounds twice keeps `late_shifts` of the shifts for its second step.
    """

    sums: Array
    multipliers: Array
    shifts: Array
    late_shifts: Array
    zero_points: Array
    limits: Limits
    rule: Callable[[Array], Array]

    @cached_property
    def codes(self) -> Array:
        return self.rule(self.sums)

    @cached_property
    def products(self) -> Array:
        return np.asarray(self.sums * self.multipliers)

    def once(self, shift: Shift) -> Array:
        return np.asarray(shift(self.products, self.shifts) + self.zero_points)

    def twice(self, first: Shift, second: Shift) -> Array:
        high = first(self.products, self.shifts - self.late_shifts)
        return np.asarray(second(high, self.late_shifts) + self.zero_points)


def _mirrored(shift: Shift) -> Shift:
    return lambda values, bits: -shift(-values, bits)


def _of_magnitude(shift: Shift) -> Shift:
    return lambda values, bits: np.sign(values) * shift(np.abs(values), bits)


def _inverted(values: Array, bits: Array) -> Array:
    """A magnitude's bits are inverted, and the 1 that negates them is not added."""
    return np.asarray(np.where(values < 0, ~(-values >> bits), values >> bits))


_floor, _toward_zero, _half_up, _half_away, _half_even = (
    partial(shift_right, rounding=rounding) for rounding in ShiftRounding
)
NAMES = {
    ShiftRounding.FLOOR: "truncation (down)",
    ShiftRounding.TOWARD_ZERO: "truncation (toward zero)",
    ShiftRounding.HALF_UP: "one rounding with ties upward",
    ShiftRounding.HALF_AWAY: "one rounding with ties away from zero",
    ShiftRounding.HALF_EVEN: "one rounding with ties to even",
}


def other_ties(own: Requantizer) -> Tries:
    yield NAMES[ShiftRounding.HALF_UP], own.once(_half_up)
    yield NAMES[ShiftRounding.HALF_AWAY], own.once(_half_away)
    yield NAMES[ShiftRounding.HALF_EVEN], own.once(_half_even)
    yield "one rounding with ties downward", own.once(_mirrored(_half_up))
    yield "one rounding with ties toward zero", own.once(_of_magnitude(_mirrored(_half_up)))
    if own.late_shifts.any():
        yield "two roundings with ties upward in both", own.twice(_half_up, _half_up)
        yield "two roundings with ties away from zero in both", own.twice(_half_away, _half_away)


def truncations(own: Requantizer) -> Tries:
    yield NAMES[ShiftRounding.FLOOR], own.once(_floor)
    yield NAMES[ShiftRounding.TOWARD_ZERO], own.once(_toward_zero)
    yield "truncation (down) of the magnitude's inverted bits", own.once(_inverted)
    if own.late_shifts.any():
        first = "rounding at bit 31 and then truncation"
        yield first, own.twice(_half_up, _floor)
        yield f"{first} toward zero", own.twice(_half_away, _toward_zero)
        yield f"{first} of the magnitude's inverted bits", own.twice(_half_away, _inverted)
        yield "truncation at bit 31 and then ties away from zero", own.twice(_floor, _half_away)


def roundings_up(own: Requantizer) -> Tries:
    yield "rounding up", own.once(_mirrored(_floor))
    yield "rounding away from zero", own.once(_of_magnitude(_mirrored(_floor)))


def wrapping(own: Requantizer) -> Tries:
    yield "wrapping in place of saturation", wrapped_into(own.codes, own.limits)


def lost_zero_points(own: Requantizer) -> Tries:
    name = f"the output's zero point ({show(own.zero_points)})"
    yield f"{name} not added", own.codes - own.zero_points
    other = wrapped_into(own.zero_points, other_sign(own.limits))
    how = "not sign-extended" if own.limits[0] else "sign-extended, though it is unsigned"
    yield f"{name} {how}", own.codes - own.zero_points + other


def misplaced_zero_points(own: Requantizer) -> Tries:
    zero_points, name = own.zero_points, "the output's zero point"
    yield f"{name} subtracted in place of added", own.codes - 2 * zero_points
    yield f"{name} added twice", own.codes + zero_points
    yield f"{name} added before the scaling", own.rule(own.sums + zero_points) - zero_points


def signs(own: Requantizer) -> Tries:
    other = other_sign(own.limits)
    for moved in (0, wrapped_into(own.zero_points, other) - own.zero_points):
        codes = wrapped_into(np.clip(own.codes + moved, *other), own.limits)
        yield f"{misread(own.limits)}, in the saturation", codes


def narrow_sums(own: Requantizer) -> Tries:
    for words, sums in narrowed(own.sums, "a sum"):
        yield f"{words} on its way into the requantizer", own.rule(sums)


def narrow_steps(own: Requantizer) -> Tries:
    steps, signed = own.codes - own.zero_points, min(own.limits, other_sign(own.limits))
    yield "saturation before the zero point is added", np.clip(steps, *signed) + own.zero_points
    for bits in too_few_bits(own.codes):
        if 1 << bits > signed[1] - signed[0] + 1:
            yield f"wrapping at {bits} bits before the saturation", wrapped(own.codes, bits)


def saturations(own: Requantizer, least: int, most: int) -> Tries:
    """`least` and `most` are the extremes that the design gave."""
    lowest, highest = own.limits
    for lower, upper in ((least, highest), (lowest, most), (least, most)):
        words = f"saturation at {lower} and {upper} in place of {lowest} and {highest}"
        yield words, np.clip(own.codes, lower, upper)
