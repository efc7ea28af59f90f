"""The requantizer: by a runtime's rule with `shift`, or by a design's own with `right_shift`."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from zeropoint.golden.rounding import DoubleRescale, clamp, shift_right
from zeropoint.mistakes import Limits, Tries, requantizers, widths
from zeropoint.mistakes.requantizers import Requantizer
from zeropoint.model.fixed_point import ShiftRounding
from zeropoint.model.match import Match
from zeropoint.model.tensor import Array
from zeropoint.regress.dut.dice import Dice, Values
from zeropoint.regress.dut.keys import Operand
from zeropoint.regress.dut.units.comparisons import Activated, ReluFile
from zeropoint.regress.dut.units.unit import WIDEST, ZERO_POINT, Setup, signed
from zeropoint.sim.vectors.contents import rule_of_constants

DEFAULT_MATCH = Match.TFLITE_MICRO  # whose constants are a multiplier of 31 bits and a shift
ANOTHER_ROUNDING = "another rounding rule: "
_SHIFTS = (-31, 30)
_BEYOND_FLOAT32 = 2**7  # the low bits of a multiplier that a float32 does not have
_LONGEST_SHIFT = 2 * WIDEST + 4  # any longer one gives the same


class _File(ReluFile, kw_only=True, frozen=True):
    rounding: ShiftRounding | None = None


class Requant(Activated):
    inputs = (
        Operand("acc", "the sums", r"acc\w*|p?sum|result|(d|i|data)?(in|data)|x|value"),
        Operand("bias", "added to acc before the multiplier", "bias", 0, (8, 32)),
        Operand("multiplier", "the multiplier", r"mul\w*|scale|gain|m", 1, (31, 32)),
        Operand("shift", "the exponent of a 31-bit multiplier", r"exp\w*", 0, (4, 8)),
        Operand("right_shift", "the bits that are dropped", r"\w?shift\w*|sh|trunc\w*", 0, (4, 8)),
        ZERO_POINT,
    )
    file = _File

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        table, keys = self.table, {str(key).lower() for key in self.table.input}
        self.rounding = table.rounding
        if {"shift", "right_shift"} <= keys:
            raise table.error("input.shift", "and input.right_shift are two rules; keep one")
        if "right_shift" in keys:
            if not self.rounding:
                raise table.missing("rounding")
            if setup.match or table.match:
                name = "--match" if setup.match else "match"
                raise table.error(
                    "rounding", f"and {name} both say how it rounds; leave out {name}"
                )
        elif self.rounding:
            raise table.error("rounding", "needs input.right_shift; give that, or match with shift")
        else:
            self.match = Match(setup.match or table.match or DEFAULT_MATCH)

    def check_ports(self) -> None:
        source = self.wiring.input
        for key in ("shift", "multiplier") if self.match else ():
            if not source.has(key):
                cause = "is missing; give it, or right_shift with a rounding"
                raise source.table.error(key, cause)
        super().check_ports()
        if self.match:
            remedy = ", or give right_shift and a rounding in place of shift"
            self.need_bits("input", "multiplier", 31, "a multiplier", remedy)

    def full_range(self, key: str) -> Limits:
        signal = self.wiring.input.data.get(key)
        if key == "zero_point":
            return self.type.limits
        if self.match:
            return {"shift": _SHIFTS, "multiplier": (2**30, 2**31 - 1)}.get(key, signed(32))
        is_signed, widest = key in ("acc", "bias"), signed(WIDEST)
        least, most = signal.holds((-is_signed, is_signed)) if signal else widest
        return max(least, widest[0] * is_signed), min(most, widest[1])

    def widest_range(self, key: str) -> Limits:
        if key == "multiplier" and self.match:
            return 0, 2**31 - 1
        return signed(WIDEST) if key in ("acc", "bias") and not self.match else self.full_range(key)

    def _shifts(self, values: Values) -> Array:
        """All that is dropped from a product."""
        if self.match:
            return np.asarray(np.maximum(31 - values["shift"], 0))
        return np.asarray(np.clip(values["right_shift"], 0, _LONGEST_SHIFT))

    def _rule(self, values: Values, match: Match | None, sums: Array) -> Array:
        """The codes before saturation."""
        if not match:
            assert self.rounding
            products = sums.astype(object) * values["multiplier"].astype(object)
            steps = shift_right(products, self._shifts(values), self.rounding)
            return np.asarray(steps + values["zero_point"])
        keys = "multiplier", "shift", "zero_point"
        multipliers, shifts, zero_points = (
            np.broadcast_to(values[k], sums.shape).ravel() for k in keys
        )
        rule: Any = (
            rule_of_constants(match, multipliers, shifts) if match != DEFAULT_MATCH else None
        )
        rule = rule or DoubleRescale(multipliers, shifts)  # type: ignore[arg-type]
        return np.asarray(rule(sums.astype(np.int64).ravel(), zero_points).reshape(sums.shape))

    def _sums(self, values: Values) -> Array:
        sums = values["acc"] + values["bias"]
        return np.broadcast_to(sums, (len(sums), self.wiring.input.lanes))

    def _finished(self, values: Values, codes: Array) -> Array:
        saturated = clamp(codes, *self.type.limits).astype(np.int64)
        return self.activated(saturated, values["zero_point"])

    def reference(self, values: Values) -> Array:
        return self._finished(values, self._rule(values, self.match, self._sums(values)))

    def draw(self, dice: Dice, beats: int) -> Values:
        values = {key: dice.codes(key, beats) for key in ("zero_point",)}
        values["multiplier"] = multipliers = self._multipliers(dice, beats)
        values |= self._draw_shifts(dice, beats, multipliers)
        shape, limits = (beats, self.counts["bias"]), self.ranges["bias"]
        kinds = (6, dice.sizes(limits, shape)), (1, dice.ends(limits, shape)), (1, 0)
        bias = dice.mix(shape, *kinds)
        if self.match:  # whose sums stay within 32 bits
            bias >>= 1 + np.maximum(values["shift"], 0).max(1, keepdims=True)
        values["bias"] = dice.keep("bias", bias)
        return values | {"acc": self._accumulators(dice, beats, values)}

    def _multipliers(self, dice: Dice, beats: int) -> Array:
        """One with few set bits has exact ties."""
        shape, limits = (beats, self.counts["multiplier"]), self.ranges["multiplier"]
        large = dice.between(limits, shape)
        some = dice.mix(shape, (2, large), (1, large if self.match else dice.sizes(limits, shape)))
        low = np.maximum(np.frexp(some)[1] - dice.between((1, 4), shape), 0)
        found = dice.mix(shape, (4, some), (3, some >> low << low), (1, dice.ends(limits, shape)))
        if self.match not in (None, Match.TFLITE_MICRO, Match.EXACT):
            found -= found % _BEYOND_FLOAT32
        return dice.keep("multiplier", found)

    def _draw_shifts(self, dice: Dice, beats: int, multipliers: Array) -> Values:
        """Mostly one with which the sums reach most codes, and some bits are dropped."""
        key, unused = ("shift", "right_shift") if self.match else ("right_shift", "shift")
        shape, limits = (beats, self.counts[key]), self.ranges[key]
        sum_bits = max(self.ranges["acc"][1], -self.ranges["acc"][0]).bit_length() + 1
        bits = np.frexp(multipliers[:, : shape[1]])[1]
        useful = bits + dice.between((-3, max(sum_bits - self.type.bits, 1)), shape)
        others = dice.between(limits, shape) if limits[1] < 256 else dice.sizes(limits, shape)
        kinds = (
            (20, 31 - useful if self.match else useful),
            (5, others),
            (1, dice.ends(limits, shape)),
        )
        return {key: dice.keep(key, dice.mix(shape, *kinds)), unused: np.zeros((1, 1), np.int64)}

    def _accumulators(self, dice: Dice, beats: int, values: Values) -> Array:
        """At or beside a tie or a whole step, also just past the last code; or an end, or any."""
        shape, limits, bias = (beats, self.counts["acc"]), self.ranges["acc"], values["bias"]
        least, most = (np.full(shape, end) for end in limits)
        if self.match:
            half = 1 << 31 - np.maximum(values["shift"], 0)
            least, most = np.maximum(least, -half - bias), np.minimum(most, half - 1 - bias)
        multipliers = np.maximum(values["multiplier"], 1)
        ratios = np.ldexp(multipliers.astype(float), -self._shifts(values))
        first, last = (
            np.clip(end - values["zero_point"], (least + bias) * ratios, (most + bias) * ratios)
            for end in (self.type.limits[0] - 2, self.type.limits[1] + 1)
        )
        edges = dice.mix(shape, (1, first), (1, first + 1), (1, last - 1), (1, last))
        steps = np.floor(
            dice.mix(shape, (9, first + (last - first) * dice.random.random(shape)), (1, edges))
        )
        # Only an odd multiple of the multiplier's odd part is an exact tie.
        odd = multipliers // (multipliers & -multipliers)
        odd = np.where(odd < 1 << self.type.bits - 1, odd, 1)
        aims = dice.mix(shape, (5, (steps // odd + 0.5) * odd), (2, steps + 0.5), (2, steps))
        near = np.clip(np.rint(aims / ratios), *signed(WIDEST)).astype(np.int64)
        near += dice.mix(shape, (1, 0), (1, dice.between((-2, 2), shape))) - bias
        ends = dice.mix(shape, (2, least), (2, most), (1, 0), (1, -1))
        found = dice.mix(shape, (15, near), (3, dice.sizes(limits, shape)), (2, ends))
        return dice.keep("acc", clamp(found, least, most))

    def _requantizer(self, values: Values) -> Requantizer:
        sums, late = self._sums(values).astype(object), np.maximum(-values["shift"], 0)
        multipliers, rule = (
            values["multiplier"].astype(object),
            partial(self._rule, values, self.match),
        )
        return Requantizer(
            sums,
            multipliers,
            self._shifts(values),
            late,
            values["zero_point"],
            self.type.limits,
            rule,
        )

    def bins(self, values: Values, results: Array) -> Mapping[str, Any]:
        own, (lowest, highest) = self._requantizer(values), self.type.limits
        shifts = own.shifts.astype(object)
        ties = (
            (2 * own.products % (2 << shifts) == 1 << shifts)
            & (lowest < results)
            & (results < highest)
        )
        bins = {"positive tie": ties & (own.sums > 0), "negative tie": ties & (own.sums < 0)}
        if self.match:
            bins |= {"left shift": values["shift"] > 0, "right shift": values["shift"] < 0}
        bins["highest code"] = results == highest
        if self.has_relu:
            del bins["negative tie"]
            bins["at zero point"] = results == values["zero_point"]
        else:
            bins["lowest code"] = results == lowest
        return bins | self.extreme(values, "zero_point")

    def mistakes(self, values: Values, got: Array) -> Iterator[Tries]:
        own = self._requantizer(values)

        def finished(forms: Tries) -> Tries:
            return ((words, self._finished(values, codes)) for words, codes in forms)

        yield finished(self._roundings(values, own))
        for family in (requantizers.wrapping, requantizers.lost_zero_points, requantizers.signs):
            yield finished(family(own))
        yield finished(requantizers.narrow_steps(own))
        yield finished(requantizers.narrow_sums(own))
        yield finished(self._narrow_products(values, own))
        saturated = clamp(own.codes, *self.type.limits).astype(np.int64)
        yield from self.relu_mistakes(saturated, values["zero_point"], got)
        yield finished(requantizers.misplaced_zero_points(own))
        yield finished(self._offsets(values, own, got))

    def _roundings(self, values: Values, own: Requantizer) -> Tries:
        """Those of the runtimes first."""
        for match in Match if self.match else ():
            yield f'{ANOTHER_ROUNDING}match = "{match}"', self._rule(values, match, own.sums)
        keys = {name: f' (rounding = "{key}")' for key, name in requantizers.NAMES.items()}
        for family in (
            requantizers.other_ties,
            requantizers.truncations,
            requantizers.roundings_up,
        ):
            for words, codes in family(own):
                yield ANOTHER_ROUNDING + words + ("" if self.match else keys.get(words, "")), codes

    def _narrow_products(self, values: Values, own: Requantizer) -> Tries:
        rounding = self.rounding or ShiftRounding.HALF_UP
        for bits in widths.too_few_bits(own.products):
            steps = shift_right(widths.wrapped(own.products, bits), own.shifts, rounding)
            yield f"a product that wraps at {bits} bits", steps + own.zero_points
        needed = max(own.products.max(), -own.products.min()).bit_length()
        for bits in range(needed + 1, 2 * needed + 2) if own.products.min() < 0 else ():
            steps = shift_right(own.products % (1 << bits), own.shifts, rounding)
            yield "a logical shift in place of an arithmetic one", steps + own.zero_points
        if self.rounding:
            late = values | {"multiplier": np.ones((1, 1), np.int64)}
            products = (own.sums - values["bias"]) * own.multipliers + values["bias"]
            yield "the bias added after the multiplier", self._rule(late, None, products)
            unbiased = own.rule(own.sums - values["bias"])
            yield "the bias added after the shift", unbiased + values["bias"]

    def _offsets(self, values: Values, own: Requantizer, got: Array) -> Tries:
        """A zero point that is off by the same everywhere, which also moves the ReLU."""
        free = (got > got.min()) & (got < got.max())
        for step in map(int, (got - own.codes)[free][:1]):
            words = f"a constant offset of {step:+} before the saturation"
            if "zero_point" not in self.wiring.input.data:
                words += f", as with zero_point = {self.ranges['zero_point'][0] + step}"
            if abs(step) < 1 << self.type.bits + 1:
                yield words, own.codes + step
