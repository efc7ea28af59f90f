"""The ways in which runtimes turn an accumulator into a code. Channels are the last axis."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, is_dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from zeropoint.model.fixed_point import FixedPoint, ShiftRounding
from zeropoint.model.tensor import Array, Quantization, code_range

Integers = NDArray[np.int64]

_FAR = 2.0**40  # beyond any code, and safe to convert to an integer


def clamp(values: Array, least: ArrayLike, most: ArrayLike) -> Array:
    """As `np.clip`, which takes longer to start than to run on a few thousand values."""
    return np.asarray(np.minimum(np.maximum(values, least), most))


def saturate(values: Array, dtype: np.dtype[Any]) -> Array:
    return np.asarray(values).clip(*code_range(dtype)).astype(dtype)


def wrap_int32(values: Array) -> NDArray[np.int32]:
    return np.asarray(values, np.int64).astype(np.int32)


def round_half_away(values: ArrayLike) -> NDArray[np.float64]:
    exact = np.asarray(values, np.float64)
    whole = np.trunc(exact)
    return np.asarray(whole + np.sign(exact) * (np.abs(exact - whole) >= 0.5))


def to_integers(values: Array) -> Integers:
    """Whole floats as integers; one too large to convert stays far outside every code range."""
    return np.asarray(np.clip(np.nan_to_num(values), -_FAR, _FAR), np.int64)


def round_float32(steps: Array, zero_point: int, zero_point_first: bool) -> Integers:
    """Ties go to even, so it matters whether the zero point is added before or after."""
    if zero_point_first:
        return to_integers(np.rint(steps + np.float32(zero_point)))
    return to_integers(np.rint(steps)) + zero_point


def float32_ratio(top: float, bottom: float) -> float:
    """top / bottom as a runtime's float32 code computes it, kept finite."""
    with np.errstate(all="ignore"):
        return float(np.clip(np.nan_to_num(np.float32(top) / np.float32(bottom)), -_FAR, _FAR))


def quantize_multiplier(real: float) -> tuple[int, int]:
    """TFLite's (q, e) with real = q * 2**(e - 31), and q rounded to 31 bits."""
    fraction, exponent = math.frexp(min(real, _FAR))
    multiplier = int(math.copysign(math.floor(abs(fraction) * 2**31 + 0.5), fraction))
    if multiplier == 2**31:
        multiplier, exponent = 2**30, exponent + 1
    return (0, 0) if exponent < -31 else (multiplier, exponent)


def shift_right(values: Array, shifts: ArrayLike, rounding: ShiftRounding) -> Array:
    """values / 2**shifts, of int64 or of Python's integers. No step overflows."""
    shifts = np.asarray(shifts).astype(np.result_type(np.asarray(values), np.int64))
    if rounding is ShiftRounding.FLOOR:
        return np.asarray(values >> shifts)
    if rounding in (ShiftRounding.TOWARD_ZERO, ShiftRounding.HALF_AWAY):
        upward = (
            ShiftRounding.HALF_UP if rounding is ShiftRounding.HALF_AWAY else ShiftRounding.FLOOR
        )
        return np.asarray(np.sign(values) * shift_right(np.abs(values), shifts, upward))
    drops, but_one = np.minimum(shifts, 1), np.maximum(shifts - 1, 0)
    halves = values >> but_one
    nearest = (halves >> drops) + (halves & drops)
    if rounding is ShiftRounding.HALF_EVEN:
        nearest = nearest - (halves << but_one == values) * (halves & nearest & drops)
    return np.asarray(nearest)


def shift_right_half_away(values: Integers, shift: ArrayLike) -> Integers:
    return shift_right(values, shift, ShiftRounding.HALF_AWAY)


def multiply_by_quantized(
    values: ArrayLike, multiplier: ArrayLike, exponent: ArrayLike
) -> Integers:
    """TFLite's MultiplyByQuantizedMultiplier: round at bit 31, and again after the shift."""
    exponent, given = np.asarray(exponent, np.int64), np.asarray(values)
    if (exponent > 0).any():
        given = given.astype(np.int64) << np.clip(exponent, 0, 31)
    if given.dtype != np.int32:  # it saturates anyway, and the product would not fit 64 bits
        given = clamp(given.astype(np.int64), -(2**31), 2**31)
    shift = np.maximum(-exponent, 0)
    high = given * np.asarray(multiplier, np.int64) + 2**30 >> 31
    return np.asarray(high + (1 << shift >> 1) - ((high < 0) & (shift > 0)) >> shift)


class Rescale(ABC):
    """One rounding rule with its multipliers: one for each channel, or one for all."""

    @abstractmethod
    def __call__(self, accumulators: Array, zero_point: int) -> Integers:
        """The codes before saturation."""

    @abstractmethod
    def ratios(self) -> list[Fraction]:
        """The multipliers, exactly as the rule uses them."""

    def of_channels(self, channels: list[int]) -> Self:
        narrowed: Self = _only(self, channels)
        return narrowed


def _only(constants: Any, channels: list[int]) -> Any:
    """A rule, or a part of one, in which each tuple has one element for each channel or for all."""
    if isinstance(constants, tuple):
        return tuple(constants[channel % len(constants)] for channel in channels)
    if is_dataclass(constants):
        return constants.__class__(**{k: _only(v, channels) for k, v in vars(constants).items()})
    return constants


@dataclass(frozen=True)
class ExactRescale(Rescale):
    """Exact arithmetic to the nearest integer; ties to even, or away from zero."""

    multipliers: tuple[Fraction, ...]
    ties_away: bool = False

    def __call__(self, accumulators: Array, zero_point: int) -> Integers:
        approximate = accumulators * np.array([float(ratio) for ratio in self.multipliers])
        rounded = to_integers(np.rint(approximate))
        # float64 decides all but the values next to a tie.
        near_tie = (np.abs(approximate % 1 - 0.5) < 1e-9) & (np.abs(approximate) < 2**20)
        exact_inputs = np.broadcast_to(accumulators, approximate.shape)
        for index in zip(*np.nonzero(near_tie), strict=True):
            value = int(exact_inputs[index]) * self.multipliers[index[-1] % len(self.multipliers)]
            is_tie = self.ties_away and value.denominator == 2
            half = Fraction(1 if value > 0 else -1, 2)
            rounded[index] = int(value + half) if is_tie else round(value)
        return rounded + zero_point

    def ratios(self) -> list[Fraction]:
        return list(self.multipliers)


@dataclass(frozen=True)
class DoubleRescale(Rescale):
    """TFLite's fixed point, which rounds twice."""

    multipliers: tuple[int, ...]
    exponents: tuple[int, ...]

    @classmethod
    def of(cls, reals: Iterable[float]) -> "DoubleRescale":
        multipliers, exponents = zip(*map(quantize_multiplier, reals), strict=True)
        return cls(multipliers, exponents)

    def __call__(self, accumulators: Array, zero_point: int) -> Integers:
        return multiply_by_quantized(accumulators, self.multipliers, self.exponents) + zero_point

    def overflows(self, lowest: Integers, highest: Integers) -> bool:
        """Whether TFLite's left shift can leave 32 bits. Its C++ is then undefined."""
        factors = 2.0 ** np.maximum(self.exponents, 0)
        return bool(((lowest * factors < -(2**31)) | (highest * factors >= 2**31)).any())

    def ratios(self) -> list[Fraction]:
        pairs = zip(self.multipliers, self.exponents, strict=True)
        return [multiplier * Fraction(2) ** (exponent - 31) for multiplier, exponent in pairs]


@dataclass(frozen=True)
class RaisedRescale(Rescale):
    """A rule for accumulators that are first shifted to the left."""

    rule: Rescale
    bits: int

    def __call__(self, accumulators: Array, zero_point: int) -> Integers:
        return self.rule(accumulators.astype(np.int64) << self.bits, zero_point)

    def ratios(self) -> list[Fraction]:
        return [ratio * 2**self.bits for ratio in self.rule.ratios()]


@dataclass(frozen=True)
class FloatRescale(Rescale):
    """float32 throughout, then ties to even. The zero point is added after that, or before."""

    multipliers: tuple[float, ...]
    zero_point_first: bool = False

    @classmethod
    def of(cls, reals: ArrayLike, zero_point_first: bool = False) -> "FloatRescale":
        finite = np.minimum(np.nan_to_num(np.atleast_1d(np.asarray(reals, np.float64))), _FAR)
        return cls(tuple(finite.astype(np.float32).tolist()), zero_point_first)

    def __call__(self, accumulators: Array, zero_point: int) -> Integers:
        scaled = accumulators.astype(np.float32) * np.array(self.multipliers, np.float32)
        return round_float32(scaled, zero_point, self.zero_point_first)

    def ratios(self) -> list[Fraction]:
        return [Fraction(multiplier) for multiplier in self.multipliers]


class FloatSum(FloatRescale):
    """The nearest rule to an average of floats, which is no function of the integer sum."""


def float32_product(first: float, second: Array, output: float) -> FloatRescale:
    """m = first * second / output, with each step in float32."""
    with np.errstate(over="ignore"):
        return FloatRescale.of(np.float32(first) * second.astype(np.float32) / np.float32(output))


@dataclass(frozen=True)
class MergedRescale(Rescale):
    """StableHLO's change of type: code * m + (zy - zx * m), where the bracket is one float32."""

    multipliers: tuple[float, ...]  # float64
    input_zero_points: tuple[int, ...]

    def __call__(self, accumulators: Array, zero_point: int) -> Integers:
        multipliers, offsets = np.array(self.multipliers), np.array(self.input_zero_points)
        scaled = (accumulators + offsets).astype(np.float32) * multipliers.astype(np.float32)
        merged = (zero_point - offsets * multipliers).astype(np.float32)
        return to_integers(np.rint(scaled + merged))

    def ratios(self) -> list[Fraction]:
        return [Fraction(float(np.float32(multiplier))) for multiplier in self.multipliers]


def merged_rescale(source: Quantization, output_scale: float) -> Rescale:
    ratios = np.minimum(source.scales / output_scale, _FAR)
    if not source.zero_points.any():
        return FloatRescale.of(ratios, zero_point_first=True)
    return MergedRescale(tuple(ratios.tolist()), tuple(source.zero_points.tolist()))


@dataclass(frozen=True)
class RawSumRescale(Rescale):
    """XNNPACK's mean: Σx * m + (zy - n * zx * m), each step in float32, then ties to even."""

    input_scale: float
    output_scale: float
    count: int
    input_zero_point: int

    def __call__(self, accumulators: Array, zero_point: int) -> Integers:
        offset, ratio = self.count * self.input_zero_point, (self.input_scale, self.output_scale)
        multiplier = np.float32(float32_ratio(1, self.count) * float32_ratio(*ratio))
        merged = np.float32(zero_point) - np.float32(offset) * multiplier
        raw_sums = (accumulators.astype(np.int64) + offset).astype(np.float32)
        return to_integers(np.rint(raw_sums * multiplier + merged))

    def ratios(self) -> list[Fraction]:
        return [Fraction(float32_ratio(self.input_scale, self.output_scale * self.count))]


@dataclass(frozen=True)
class StatedRescale(Rescale):
    """TOSA's RESCALE, which with one rounding is also TensorFlow's; or a design's own rule."""

    stated: FixedPoint

    def __call__(self, accumulators: Array, zero_point: int) -> Integers:
        values, shifts = accumulators.astype(np.int64), np.array(self.stated.shifts)
        nudge = np.where(values < 0, -(2**30), 2**30) * (self.stated.rounds_twice & (shifts > 31))
        products = values * np.array(self.stated.multipliers) + nudge
        rounding = self.stated.rounding or ShiftRounding.HALF_UP
        return shift_right(products, shifts, rounding) + zero_point

    def ratios(self) -> list[Fraction]:
        pairs = zip(self.stated.multipliers, self.stated.shifts, strict=True)
        return [Fraction(multiplier, 1 << shift) for multiplier, shift in pairs]


def fixed_point_of(ratios: Iterable[float], rounds_twice: bool = False) -> FixedPoint:
    """The nearest multipliers of 31 bits. A ratio of 2**30 or more becomes the largest one."""
    pairs = [quantize_multiplier(ratio) for ratio in ratios]
    multipliers = tuple(2**31 - 1 if exponent > 30 else q for q, exponent in pairs)
    return FixedPoint(multipliers, tuple(31 - min(e, 30) for _, e in pairs), rounds_twice)


@dataclass(frozen=True)
class StepRescale(Rescale):
    """An integer multiplier, and one shift that rounds ties upward: XNNPACK's short forms."""

    multiplier: int
    shift: int

    @staticmethod
    def accepts(ratio: float) -> bool:
        return 2**-8 <= ratio <= 2**7

    @classmethod
    def of(cls, ratio: float) -> "StepRescale":
        return cls(round(ratio * 256), 8)

    def __call__(self, accumulators: Array, zero_point: int) -> Integers:
        product = accumulators.astype(np.int64) * self.multiplier
        return shift_right(product, self.shift, ShiftRounding.HALF_UP) + zero_point

    def ratios(self) -> list[Fraction]:
        return [Fraction(self.multiplier, 1 << self.shift)]


@dataclass(frozen=True)
class JoiningRescale(Rescale):
    """TFLite's concatenation: code * m - zx * m, each step in float32, then ties away from zero."""

    multiplier: float
    input_zero_point: int

    def __call__(self, accumulators: Array, zero_point: int) -> Integers:
        codes = (accumulators + self.input_zero_point).astype(np.float32)
        multiplier = np.float32(self.multiplier)
        steps = codes * multiplier - np.float32(self.input_zero_point) * multiplier
        return to_integers(round_half_away(steps)) + zero_point

    def ratios(self) -> list[Fraction]:
        return [Fraction(self.multiplier)]


@dataclass(frozen=True)
class ThroughFloat(Rescale):
    """Dequantize and quantize again, each in float32, with ties to even."""

    input_scale: float
    output_scale: float
    zero_point_first: bool = False

    def __call__(self, accumulators: Array, zero_point: int) -> Integers:
        with np.errstate(all="ignore"):
            real = accumulators.astype(np.float32) * np.float32(self.input_scale)
            steps = real / np.float32(self.output_scale)
        return round_float32(steps, zero_point, self.zero_point_first)

    def ratios(self) -> list[Fraction]:
        return [Fraction(self.input_scale) / Fraction(self.output_scale)]


IDENTITY = ExactRescale((Fraction(1),))
