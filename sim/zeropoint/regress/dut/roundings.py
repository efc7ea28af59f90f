"""Ways to round `acc * multiplier * 2**(shift - 31)`, to name the one that a design follows."""

from collections.abc import Callable

import numpy as np

from zeropoint.model.match import Match
from zeropoint.model.tensor import Array
from zeropoint.sim.vectors.contents import rule_of_constants

# From accumulators, multipliers, shifts and the zero point to codes before saturation.
Rounding = Callable[[Array, Array, Array, int], Array]
Shift = Callable[[Array, Array], Array]


def of_match(match: Match) -> Rounding:
    return lambda acc, multipliers, shifts, zero_point: rule_of_constants(
        match, multipliers, shifts
    )(acc, zero_point)


def _down(values: Array, bits: Array) -> Array:
    return np.asarray(values >> bits)


def _ties_up(values: Array, bits: Array) -> Array:
    return np.asarray(values + (1 << bits >> 1) >> bits)


def _ties_down(values: Array, bits: Array) -> Array:
    return -_ties_up(-values, bits)


def _of_magnitude(shift: Shift) -> Shift:
    return lambda values, bits: np.sign(values) * shift(np.abs(values), bits)


def _once(shift: Shift) -> Rounding:
    def rounding(acc: Array, multipliers: Array, shifts: Array, zero_point: int) -> Array:
        return shift(acc * multipliers, np.maximum(31 - shifts, 0)) + zero_point

    return rounding


def _twice(first: Shift, second: Shift) -> Rounding:
    def rounding(acc: Array, multipliers: Array, shifts: Array, zero_point: int) -> Array:
        high = first(acc * multipliers, 31 - np.clip(shifts, 0, 31))
        return second(high, np.maximum(-shifts, 0)) + zero_point

    return rounding


_ties_away = _of_magnitude(_ties_up)

OTHER_ROUNDINGS: dict[str, Rounding] = {
    "one rounding with ties upward": _once(_ties_up),
    "one rounding with ties away from zero": _once(_ties_away),
    "one rounding with ties toward zero": _once(_of_magnitude(_ties_down)),
    "one rounding with ties downward": _once(_ties_down),
    "truncation downward (a plain shift)": _once(_down),
    "truncation toward zero": _once(_of_magnitude(_down)),
    "two roundings with ties upward in both": _twice(_ties_up, _ties_up),
    "two roundings with ties away from zero in both": _twice(_ties_away, _ties_away),
    "rounding at bit 31 and then truncation": _twice(_ties_up, _down),
    "truncation at bit 31 and then ties away from zero": _twice(_down, _ties_away),
}


def fitting_rules(reproduces: Callable[[Rounding], bool]) -> list[str]:
    """Those of the runtimes first."""
    rules = {f'match = "{match}"': of_match(match) for match in Match} | OTHER_ROUNDINGS
    return [name for name, rounding in rules.items() if reproduces(rounding)]
