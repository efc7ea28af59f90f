"""What would fit the values that a design gave. A mistake is named only if it gives them all."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, combinations

import numpy as np

from zeropoint.mistakes import Tries, widths
from zeropoint.mistakes.orders import order_of, order_words, usual_orders
from zeropoint.model.tensor import Array, UnsupportedError
from zeropoint.regress.dut.dice import Values
from zeropoint.regress.dut.keys import CodeType
from zeropoint.regress.dut.observation import Observation
from zeropoint.regress.dut.script import SPARE_CYCLES
from zeropoint.regress.dut.units.requant import ANOTHER_ROUNDING
from zeropoint.regress.dut.units.unit import LAST, Unit

_LEAST_WRONG = 3  # narrow values, as fewer could fit by chance
_TELLING_BITS = 16  # with which one value is enough
_WIDTH = re.compile(r"(lane's )?(?:accumulator .*?)?(\d+) bits")
_FEW_LANES = 16  # that are tried one by one
_MOST_VALUES = 1 << 16  # of an input that is tried in other forms
_MOST_CYCLES = 2  # by which an input is early or late
_MOST_STEP = 4  # by which a shift is off
_MOST_SHARE = 0.8  # of all values, in a part that says something of the wrong ones
_CHANCE = 1e-6  # that wrong values gather in a part of a range for no reason


def other_latency(seen: Observation) -> str | None:
    given = seen.unit.wiring.latency
    if given is None or not seen.unit.wiring.clock or seen.wrong.sum() < _LEAST_WRONG:
        return None
    for latency in sorted(range(given + SPARE_CYCLES), key=lambda own: abs(own - given)):
        got, wrong = seen.results(latency)
        if len(got) == len(seen.expected) and not wrong.any():
            return f"all fit latency = {latency}"
    return None


@dataclass(frozen=True)
class Findings:
    """The values of one run or of several, as far as they have whole sums or frames."""

    unit: Unit
    values: Values
    nearby: dict[int, Values]  # the inputs of so many cycles after each beat
    expected: Array
    got: Array

    @classmethod
    def of(cls, runs: Sequence[Observation]) -> "Findings":
        parts, unit = [], runs[0].unit
        for seen in runs:
            ends = np.flatnonzero(seen.values[LAST]) + 1
            counts = np.searchsorted(seen.causes, ends)
            whole = (counts <= len(seen.got)) & (ends <= len(seen.taken))
            beats, count = (int(own[whole].max(initial=0)) for own in (ends, counts))
            steps = np.searchsorted(seen.run.ends, seen.taken[:beats, None] + _delays())
            steps = np.minimum(steps, len(seen.script.kinds) - 1)
            nearby = {key: seen.script.values[key][steps] for key in unit.ranges}
            values = {key: own[:beats] for key, own in seen.values.items()}
            parts.append((values, nearby, seen.expected[:count], seen.got[:count]))
        every, around, expected, got = zip(*parts, strict=True)
        values, nearby = (
            {key: np.concatenate([p[key] for p in own]) for key in own[0]}
            for own in (every, around)
        )
        by_delay = {
            int(n): {k: own[:, at] for k, own in nearby.items()} for at, n in enumerate(_delays())
        }
        return cls(unit, values, by_delay, np.concatenate(expected), np.concatenate(got))

    @cached_property
    def _used(self) -> Array:
        return self.unit.used(self.expected)

    @cached_property
    def _wrong(self) -> Array:
        return np.asarray((self.got != self.expected) & self._used)

    @property
    def _bits(self) -> int:
        return self.unit.wiring.output.data[self.unit.result].bits

    @property
    def is_enough(self) -> bool:
        is_wide = np.abs(self.expected[self._wrong]).max(initial=0) >> _TELLING_BITS
        return bool(self._wrong.sum() >= (1 if is_wide else _LEAST_WRONG))

    def fitting(self) -> list[str]:
        """The forms of the simplest family that has any. Several call for more values."""
        if not self._wrong.any() or self._is_flat:
            return []
        own = self.unit.mistakes(self.values, self.got)
        families = chain(self._of_port(), own, self._of_inputs(), self._of_results())
        return next(filter(None, map(self._fitting_forms, families)), [])

    def _fitting_forms(self, forms: Tries) -> list[str]:
        """The first that fits stands for the later ones, unless those are of another width."""
        found: list[str] = []
        with suppress(UnsupportedError, OverflowError):  # the unit's arithmetic has no such form
            found += (words for words, results in forms if self._fits(results))
        if found and found[0].startswith(ANOTHER_ROUNDING):
            return [
                ANOTHER_ROUNDING + ", or ".join(w.removeprefix(ANOTHER_ROUNDING) for w in found)
            ]
        by_width = {tuple(_WIDTH.findall(words)): words for words in reversed(found)}
        return [words for words in dict.fromkeys(found) if words in by_width.values()]

    def _fits(self, results: Array) -> bool:
        differences = results - self.got
        if self._bits < 63 or differences.dtype == object:
            differences = differences % (1 << self._bits)
        return not (differences != 0)[self._used].any()

    @property
    def _is_flat(self) -> bool:
        return len(np.unique(self.got[self._used])) == 1

    def _of_port(self) -> Iterator[Tries]:
        """A port that is wider than the codes in it."""
        own = self.unit.type
        if self.unit.result == "code" and self._bits > own.bits:
            words = f"codes whose sign is {'not ' * own.is_signed}extended from {own.bits} bits"
            other = widths.wrapped_into(self.expected, widths.other_sign(own.limits))
            yield iter([(f"{words}; select only those", other)])

    def _with(self, changes: Values) -> Array:
        return self.unit.reference(self.values | changes)

    def _of_inputs(self) -> Iterator[Tries]:
        data = self.unit.wiring.input.data
        keys = [
            key for key in self.unit.ranges if key in data and self.values[key].size <= _MOST_VALUES
        ]
        yield self._signs(keys)
        for key in keys:
            yield self._lane_orders(key)
        for key in self.unit.ranges:
            yield self._other_values(key)
        yield self._other_cycles(keys)

    def _lane_choices(self, key: str) -> Iterator[tuple[str, Array]]:
        count = self.unit.counts[key]
        yield key, np.ones(count, bool)
        for size in (1, 2) if 1 < count <= _FEW_LANES else ():
            for lanes in combinations(range(count), size) if size == 1 or 2 < count <= 4 else ():
                words = f"lane{'s' * (size > 1)} {' and '.join(map(str, lanes))} of {key}"
                yield words, np.isin(np.arange(count), lanes)

    def _signs(self, keys: list[str]) -> Tries:
        data, ranges, flipped, how = self.unit.wiring.input.data, self.unit.ranges, {}, {}
        for key in keys:
            is_signed = ranges[key][0] < 0
            if data[key].bits < 62:
                limits = CodeType(data[key].bits, not is_signed).limits
                flipped[key] = widths.wrapped_into(self.values[key], limits)
                how[key] = (
                    "read as unsigned, and not sign-extended" if is_signed else "read as signed"
                )
        flipped = {k: own for k, own in flipped.items() if not np.array_equal(own, self.values[k])}
        for key, own in flipped.items():
            for words, lanes in self._lane_choices(key):
                yield (
                    f"{words} {how[key]}",
                    self._with({key: np.where(lanes, own, self.values[key])}),
                )
        for size in range(2, len(flipped) + 1):
            for some in combinations(flipped, size):
                if len({how[key] for key in some}) == 1:
                    changes = {key: flipped[key] for key in some}
                    yield f"{' and '.join(some)} {how[some[0]]}", self._with(changes)

    def _lane_orders(self, key: str) -> Tries:
        count, own = self.unit.counts[key], self.values[key]
        orders = list(usual_orders(count)) + [np.zeros(count, int)] * (count > 1)
        for first, second in combinations(range(count), 2) if count <= _FEW_LANES else ():
            orders.append(np.arange(count))
            orders[-1][[first, second]] = second, first
        for order in orders:
            yield f"{order_words(order, 'lane')}, in {key}", self._with({key: own[:, order]})

    def _other_values(self, key: str) -> Tries:
        own, is_signal = self.values[key], key in self.unit.wiring.input.data
        if key.endswith("shift") and self.unit.wiring.input.has(key):
            for step in sorted(range(-_MOST_STEP, _MOST_STEP + 1), key=abs)[1:]:
                words = f"{key} {step:+}" if is_signal else f"{key} = {own.flat[0] + step}"
                least = 0 if key == "right_shift" else -31
                yield (
                    f"{words} in place of {key if is_signal else own.flat[0]}",
                    self._with({key: np.maximum(own + step, least)}),
                )
        if is_signal and key.endswith(("zero_point", "bias")):
            yield f"{key} left out", self._with({key: 0 * own})
            yield (
                f"{key} with the other sign, which a - before its signal states",
                self._with({key: -own}),
            )

    def _other_cycles(self, keys: list[str]) -> Tries:
        for delay, nearby in self.nearby.items():
            when = (
                f"{abs(delay)} cycle{'s' * (abs(delay) > 1)} {'after' if delay > 0 else 'before'}"
            )
            for key in keys:
                for words, lanes in self._lane_choices(key):
                    changes = {key: np.where(lanes, nearby[key], self.values[key])}
                    yield f"{words} as it is {when} its beat", self._with(changes)

    def _of_results(self) -> Iterator[Tries]:
        expected, got = self.expected, self.got
        if got.dtype == object:
            return
        step = int((got - expected)[self._wrong][0])
        yield iter([(f"a constant offset of {step:+}", expected + step)])
        if (order := order_of(expected.T, got.T)) is not None:
            yield iter([(f"{order_words(order, 'lane')}, in the output", got)])
        for lag in (1, 2):
            late = np.concatenate([got[:lag], expected[:-lag]])
            early = np.concatenate([expected[lag:], got[-lag:]])
            for way, results in (("late", late), ("early", early)) if len(got) > 4 * lag else ():
                yield iter([(f"values that come {lag} beat{'s' * (lag > 1)} {way}", results)])
        if self._wrong.sum() >= 4 * _LEAST_WRONG:
            yield (
                widths.stuck_bits(expected[self._used], got[self._used], self._bits)
                if self._used.all()
                else iter(())
            )

    def pattern(self) -> str | None:
        """Where no mistake gives the values: what the wrong ones have in common."""
        if not self._wrong.any():
            return None
        if self._is_flat and self.got.size > 1:
            return f"the result is {self.got[self._used][0]} throughout"
        found = [own for key in self.unit.ranges for own in self._parts_of_range(key)]
        found += self._wrong_lanes()
        chance, words = min(found, default=(0.0, ""))
        return words if chance < math.log(_CHANCE) else None

    def _gathered(self, inside: Array, words: str) -> tuple[float, str]:
        """The logarithm of the chance that all wrong results lie in this part."""
        share = inside.mean()
        return int(self._wrong.any(1).sum()) * math.log(share) * (share < _MOST_SHARE), words

    def _parts_of_range(self, key: str) -> Iterator[tuple[float, str]]:
        own = self.values[key][self.unit.causes(self.values)]
        if key not in self.unit.wiring.input.data or len(own) != len(self.values[key]):
            return
        if own.shape[1] in (1, self.got.shape[1]):
            own = np.broadcast_to(own, self.got.shape)
            least, most = int(own[self._wrong].min()), int(own[self._wrong].max())
            size = int(np.abs(own[self._wrong]).min())
            words = f"all wrong ones have {key} of"
            yield self._gathered(own >= least, f"{words} {least} or more")
            yield self._gathered(own <= most, f"{words} {most} or less")
            yield (
                self._gathered(np.abs(own) >= size, f"{words} {size} or more, in either sign")
                if least < 0 < most
                else (0.0, "")
            )

    def _wrong_lanes(self) -> list[tuple[float, str]]:
        lanes = np.asarray(self._wrong.any(0))
        listed = ", ".join(map(str, np.flatnonzero(lanes)[:_FEW_LANES]))
        return [self._gathered(lanes, f"all wrong ones are in lane {listed}")] * bool(
            lanes.sum() <= _FEW_LANES
        )


def _delays() -> Array:
    return np.array([own * sign for own in range(1, _MOST_CYCLES + 1) for sign in (1, -1)])
