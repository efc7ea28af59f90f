"""The requantizer's constants for a rounding rule, and the proof that they reproduce it.

Every rule is monotone in the accumulator, and so is the hardware. If the two agree on both sides
of each step of the rule, they agree on every accumulator.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any

import numpy as np

from zeropoint.compiler.ir.records import Scaling
from zeropoint.golden.rounding import (
    DoubleRescale,
    FloatRescale,
    Integers,
    Rescale,
    StatedRescale,
    StepRescale,
    clamp,
)
from zeropoint.isa.modes import Rounding
from zeropoint.model.fixed_point import ShiftRounding
from zeropoint.model.tensor import Array, code_range

MOST_SHIFT = 63
MOST_MULTIPLIER = 2**32 - 1
_FRACTION_BITS = 28  # enough to hold a float32 near one half
_CACHED_VALUES = 6000  # NumPy is twice as fast on arrays that stay in the processor's cache
_MOST_STEPS = 1 << 20  # that are proved at once: a channel of int16 codes has 65,535

CodeOf = Callable[[Integers], Array]
Reach = tuple[Integers, Integers]  # each channel's least and greatest accumulator


@dataclass(frozen=True)
class Miss:
    """Accumulators for which no constants give the rule's code. `channel` None means all."""

    channel: int | None
    accumulators: tuple[int, ...]
    max_codes: int


def _rounded_shift(magnitude: Integers, shift: Any, tie_goes_up: Any = None) -> Integers:
    """magnitude / 2**shift to the nearest integer. Ties go to even unless told."""
    mask = ~(np.int64(-1) << shift)
    tie_goes_up = magnitude >> shift if tie_goes_up is None else tie_goes_up
    raised = magnitude + (mask >> 1) + (tie_goes_up & (mask & 1))
    # The sum can take all 64 bits.
    return np.asarray(raised.view(np.uint64) >> np.asarray(shift, np.uint64)).view(np.int64)


def _keep_24_bits(magnitude: Integers) -> tuple[Integers, Integers]:
    """The float32 nearest to an integer, as a mantissa and an exponent."""
    exponent = np.frexp(magnitude >> 24)[1].astype(np.int64)
    return _rounded_shift(magnitude, exponent), exponent


def _hardware_codes(
    accumulators: Integers, scaling: Scaling, mode: Rounding, zero_point: int | Integers
) -> Any:
    sign, magnitude, shift = np.sign(accumulators), np.abs(accumulators), scaling.shifts
    if mode in (Rounding.FLOAT, Rounding.FLOAT_ZERO_POINT_FIRST):
        mantissa, exponent = _keep_24_bits(magnitude)
        mantissa, exponent = _keep_24_bits((mantissa << exponent) * scaling.multipliers)
        left = exponent - shift + _FRACTION_BITS
        fixed = sign * ((mantissa << np.clip(left, 0, 38)) >> np.clip(-left, 0, 63))
        if mode == Rounding.FLOAT:
            return sign * _rounded_shift(np.abs(fixed), _FRACTION_BITS) + zero_point
        fixed += zero_point << _FRACTION_BITS
        mantissa, exponent = _keep_24_bits(np.abs(fixed))
        return np.sign(fixed) * _rounded_shift(mantissa << exponent, _FRACTION_BITS)
    product = magnitude * scaling.multipliers
    if mode == Rounding.DOUBLE:
        product += (shift > 31) << 30
    tie_goes_up = None if mode == Rounding.SINGLE_EVEN else sign > 0
    return sign * np.minimum(_rounded_shift(product, shift, tie_goes_up), 2**40) + zero_point


def hardware_codes(
    accumulators: Integers, scaling: Scaling, zero_point: int | Integers
) -> Integers:
    """The requantizer's integer formula, before saturation. Channels are the last axis."""
    first, *others = set(scaling.roundings.tolist())
    codes: Integers = _hardware_codes(accumulators, scaling, Rounding(first), zero_point)
    for mode in others:
        of_mode = _hardware_codes(accumulators, scaling, Rounding(mode), zero_point)
        codes = np.where(scaling.roundings == mode, of_mode, codes)
    return codes


def _fixed_point(ratio: Fraction) -> tuple[int, int]:
    """The multiplier of up to 32 bits, and the shift, that come nearest to a ratio."""
    top, bottom = ratio.numerator, ratio.denominator
    shift = min(max(32 - top.bit_length() + bottom.bit_length(), 0), MOST_SHIFT)
    if shift and (top << shift) >= (bottom << 32):
        shift -= 1
    return min((2 * (top << shift) + bottom) // (2 * bottom), MOST_MULTIPLIER), shift


def scaling_between(least: float, most: float) -> Scaling:
    return Scaling.of(*_fixed_point(Fraction((least + most) / 2)), Rounding.SINGLE_EVEN)


def _candidates(rule: Rescale) -> Iterator[Scaling]:
    """Constants to try, the likeliest first."""
    if isinstance(rule, DoubleRescale):
        shifts = np.maximum(31 - np.array(rule.exponents), 0)
        modes = np.full_like(shifts, Rounding.DOUBLE.value)
        yield Scaling(np.array(rule.multipliers), shifts, modes)
        return
    if isinstance(rule, StatedRescale) and rule.stated.rounding in (None, ShiftRounding.HALF_UP):
        mode = Rounding.DOUBLE if rule.stated.rounds_twice else Rounding.SINGLE_UP
        shifts = np.array(rule.stated.shifts)
        yield Scaling(np.array(rule.stated.multipliers), shifts, np.full_like(shifts, mode.value))
        return
    if isinstance(rule, StepRescale):
        yield Scaling.of(rule.multiplier, rule.shift, Rounding.SINGLE_UP)
        return
    multipliers, shifts = np.array([_fixed_point(ratio) for ratio in rule.ratios()]).T
    if isinstance(rule, FloatRescale):
        mode = Rounding.FLOAT_ZERO_POINT_FIRST if rule.zero_point_first else Rounding.FLOAT
        yield Scaling(multipliers, shifts, np.full_like(shifts, mode.value))
        return
    # FLOAT treats the near-ties as ties, which recovers those of a ratio such as 1/6.
    for mode in (Rounding.SINGLE_EVEN, Rounding.FLOAT, Rounding.FLOAT_ZERO_POINT_FIRST):
        for step in (0, 1, -1, 2, -2):
            nearby = np.clip(multipliers + step, 0, MOST_MULTIPLIER)
            yield Scaling(nearby, shifts, np.full_like(shifts, mode.value))


def _guess_steps(zero_point: int, scaling: Scaling, codes: Integers) -> Array:
    """Where these constants first give each code, nearly always."""
    levels = codes - zero_point
    twice = (scaling.roundings == Rounding.DOUBLE.value) & (scaling.shifts > 31)
    halves = levels - 0.5
    if (in_float := scaling.roundings == Rounding.FLOAT.value).any():
        # float32 rounds what is near a half onto it, and from there to the even side.
        halves += in_float * np.spacing(np.abs(halves, dtype=np.float32)) * (levels % 2 - 0.5)
    halves -= np.copysign(twice * 2.0 ** (30 - scaling.shifts), halves)
    halves /= np.maximum(scaling.multipliers, 2.0**-20) * 2.0**-scaling.shifts
    return np.asarray(np.ceil(halves, out=halves))


def bisect_steps(code_of: CodeOf, codes: Integers, below: Integers, above: Integers) -> Integers:
    """The least accumulator in (below, above] that gives each code or more, else `above`."""
    while (unsettled := above - below > 1).any():
        middle = (below + above) >> 1
        reached = code_of(middle) >= codes
        above = np.where(unsettled & reached, middle, above)
        below = np.where(unsettled & ~reached, middle, below)
    return above


def _find_steps(code_of: CodeOf, codes: Integers, guess: Integers, reach: Reach) -> Integers:
    """The least accumulator that gives each code or more, by bisection around a guess."""
    lowest, highest = reach
    margin = 1 + (np.abs(guess) >> 20)
    below, above = np.clip(guess - margin, *reach), np.clip(guess + margin, *reach)
    too_high, too_low = code_of(below) >= codes, code_of(above) < codes
    below, above = (
        np.where(too_high, lowest - 1, np.where(too_low, above, below)),
        np.where(too_low, highest + 1, np.where(too_high, below, above)),
    )
    return bisect_steps(code_of, codes, below, above)


def _witnesses(
    code_of: CodeOf, codes: Integers, guess: CodeOf, reach: Reach
) -> Iterator[tuple[Integers, Array]]:
    """Accumulators on both sides of every step and at the ends of the reach, with their codes."""
    lowest, highest = reach
    ends = np.stack(reach)
    yield ends, code_of(ends)
    rows = max(_CACHED_VALUES // len(lowest), 1)
    for start in range(0, len(codes), rows):
        wanted = codes[start : start + rows]
        steps = clamp(guess(wanted), lowest, highest + 1).astype(np.int64)
        sides = clamp(np.stack([steps - 1, steps]), *reach)
        given = code_of(sides)
        off = ((given[0] >= wanted) & (steps > lowest)) | ((given[1] < wanted) & (steps <= highest))
        if (again := off.any(1)).any():
            steps = _find_steps(code_of, wanted[again], steps[again], reach)
            sides[:, again] = clamp(np.stack([steps - 1, steps]), *reach)
            given[:, again] = code_of(sides[:, again])
        yield sides.reshape(-1, len(lowest)), given.reshape(-1, len(lowest))


def fit_scaling(
    rule: Rescale, zero_point: int, dtype: np.dtype[Any], reach: Reach
) -> tuple[Scaling, list[Miss]]:
    """Constants for each of the rule's channels, proved over the accumulators in `reach`."""
    channels = rule(np.zeros(1, np.int64), zero_point).size
    if channels == 1:
        reach = reach[0].min(keepdims=True), reach[1].max(keepdims=True)
    ends = np.stack([np.broadcast_to(end, channels) for end in reach])
    least, most = clamp(rule(ends, zero_point), *code_range(dtype))

    # Pruned models have many channels with one code, and so with no step to prove.
    fitted, misses = np.zeros((3, channels), np.int64), []
    varying = np.flatnonzero(least != most)
    parts = 1 + len(varying) * int((most - least).max()) // _MOST_STEPS
    for group in (np.flatnonzero(least == most), *np.array_split(varying, parts)):
        if len(group):
            steps = np.arange(1, (most - least)[group].max() + 1)[:, None]
            codes = np.minimum(least[group] + steps, most[group])
            own = rule if len(group) == channels else rule.of_channels(group.tolist())
            scaling, missed = _fit(own, zero_point, dtype, (ends[0, group], ends[1, group]), codes)
            fitted[:, group] = list(vars(scaling).values())
            misses += [(int(group[index]), miss) for index, miss in missed.items()]
    return Scaling(*fitted), [Miss(n if channels > 1 else None, *m) for n, m in sorted(misses)]


def fit_wide_scaling(rule: Rescale, zero_point: int, reach: Reach) -> tuple[Scaling, list[Miss]]:
    """As `fit_scaling`, for int16 codes. They have many steps, so each proof is kept."""
    ends = int(reach[0].min()), int(reach[1].max())
    channels = range(len(rule.ratios()))
    fits = [_fit_one_multiplier(rule.of_channels([n]), zero_point, ends) for n in channels]
    columns = zip(*(vars(scaling).values() for scaling, _ in fits), strict=True)
    misses = [replace(miss, channel=n) for n, (_, missed) in enumerate(fits) for miss in missed]
    return Scaling(*map(np.concatenate, columns)), misses


@lru_cache(maxsize=256)
def _fit_one_multiplier(
    rule: Rescale, zero_point: int, ends: tuple[int, int]
) -> tuple[Scaling, list[Miss]]:
    return fit_scaling(
        rule, zero_point, np.dtype(np.int16), (np.array(ends[:1]), np.array(ends[1:]))
    )


def _fit(
    rule: Rescale, zero_point: int, dtype: np.dtype[Any], reach: Reach, codes: Integers
) -> tuple[Scaling, dict[int, tuple[tuple[int, ...], int]]]:
    """`codes` are those that each channel steps up to. Also returns each channel's miss."""
    candidates = _candidates(rule)
    best = next(candidates)
    lowest, highest = code_range(dtype)

    def code_of(accumulators: Integers) -> Array:
        return clamp(rule(accumulators, zero_point), lowest, highest)

    def hardware_of(accumulators: Integers, scaling: Scaling) -> Array:
        return clamp(hardware_codes(accumulators, scaling, zero_point), lowest, highest)

    # Nearly always the first constants are right, and keeping no witness then saves a third.
    find = partial(_witnesses, code_of, codes, partial(_guess_steps, zero_point, best), reach)
    if all((hardware_of(sums, best) == given).all() for sums, given in find()):
        return best, {}
    witnesses = list(find())

    def errors_of(scaling: Scaling) -> Array:
        return np.concatenate([hardware_of(sums, scaling) - given for sums, given in witnesses])

    errors = errors_of(best)
    while errors.any() and (candidate := next(candidates, None)):
        others, kept = errors_of(candidate), vars(best)
        better = np.count_nonzero(others, 0) < np.count_nonzero(errors, 0)
        best = Scaling(
            **{key: np.where(better, new, kept[key]) for key, new in vars(candidate).items()}
        )
        errors = np.where(better, others, errors)
    if not errors.any():
        return best, {}
    tried = np.concatenate([accumulators for accumulators, _ in witnesses])
    return best, {
        n: (tuple(np.unique(tried[errors[:, n] != 0, n]).tolist()), int(np.abs(errors[:, n]).max()))
        for n in np.flatnonzero(errors.any(0)).tolist()
    }
