"""What a design made of a script, and the first thing that is wrong with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from zeropoint.model.tensor import Array
from zeropoint.regress.case import Failure
from zeropoint.regress.dut.dice import Values
from zeropoint.regress.dut.script import Script, firsts
from zeropoint.regress.dut.signals import Wire
from zeropoint.regress.dut.simulator import Run
from zeropoint.regress.dut.units.unit import LAST, Unit, show_beat

WRONG_VALUE = "a wrong value"
_STRONG = str.maketrans("LH", "01")


def _numbers(texts: Sequence[str], wire: Wire, is_signed: bool) -> tuple[list[int], list[bool]]:
    """With which of them have an X or a Z."""
    texts = [text.translate(_STRONG) for text in texts]
    unknown = [bool(text.strip("01")) for text in texts]
    if wire.handle.integer and wire.width == wire.handle.width:
        is_signed = bool(wire.is_signed)
    flipped, half = wire.inverted * ((1 << wire.width) - 1), is_signed << wire.width - 1
    words = (
        0 if lacks else int(text, 2) ^ flipped for text, lacks in zip(texts, unknown, strict=True)
    )
    return [(word ^ half) - half for word in words], unknown


@dataclass(frozen=True)
class Observation:
    unit: Unit
    values: Values
    script: Script
    run: Run
    expected: Array

    @cached_property
    def causes(self) -> Array:
        return self.unit.causes(self.values)

    @cached_property
    def taken(self) -> Array:
        """The cycle of each input beat."""
        steps = self.script.beats
        return np.array(self.run.ends, int)[steps[steps < len(self.run.ends)]]

    @cached_property
    def _sampled(self) -> dict[str, tuple[Array, Array]]:
        """Each output's values and unknowns, for all that the bench noted."""
        found, columns = {}, iter(zip(*self.run.outputs, strict=True))
        for key, signal in self.unit.wiring.output.data.items():
            is_signed = self.unit.is_output_signed and key != LAST
            lanes = [_numbers(next(columns, ()), wire, is_signed) for wire in signal.wires]
            numbers = np.array([own for own, _ in lanes], np.int64 if signal.bits < 63 else object)
            found[key] = numbers.T, np.array([own for _, own in lanes], bool).T
        return found

    def rows(self, latency: int | None) -> Array:
        """Those of the bench's notes that are results."""
        given = self.run.given
        if latency is None or not given:
            return np.arange(min(len(given), len(self.expected)))
        rows = self.taken[self.causes[self.causes < len(self.taken)]] + latency - given[0]
        return np.asarray(rows[rows < len(given)])

    def results(self, latency: int | None) -> tuple[Array, Array]:
        """The values that it gave, and which of those that count are not the expected ones."""
        got, unknown = (own[self.rows(latency)] for own in self._sampled[self.unit.result])
        count = len(got)
        return got, ((got != self.expected[:count]) | unknown) & self.unit.used(self.expected)[
            :count
        ]

    @cached_property
    def got(self) -> Array:
        return self.results(self.unit.wiring.latency)[0]

    @cached_property
    def wrong(self) -> Array:
        return self.results(self.unit.wiring.latency)[1]

    @property
    def has_unknowns(self) -> bool:
        return bool(self._sampled[self.unit.result][1][self.rows(self.unit.wiring.latency)].any())

    def failure(self, names: Array) -> Failure | None:
        """`names` tell each input beat's result from the others, also in a smaller case."""
        return self._wrong_beat(names) or self._broken_rule()

    def _wrong_beat(self, names: Array) -> Failure | None:
        """The first one that comes too early, or with a wrong value."""
        output, rows = self.unit.wiring.output, self.rows(self.unit.wiring.latency)
        cycles, causes = np.array(self.run.given, int)[rows], self.causes[: len(rows)]
        begins = np.flatnonzero(firsts(self.values))
        began = begins[np.searchsorted(begins, causes, "right") - 1]
        is_early = cycles < np.append(self.taken, np.inf)[np.minimum(began, len(self.taken))]
        checks = {self.unit.result: (self.expected, self.wrong)}
        if LAST in output.data:
            groups = np.searchsorted(begins, self.causes, "right")
            ends = np.append(np.diff(groups), 1)[:, None]
            got, unknown = (own[rows] for own in self._sampled[LAST])
            checks[LAST] = ends.repeat(got.shape[1], 1), (got != ends[: len(rows)]) | unknown
        is_wrong = np.any([wrong.any(1) for _, wrong in checks.values()], 0)
        for beat in np.flatnonzero(is_early | is_wrong)[:1]:
            if is_early[beat]:
                assert output.valid
                return Failure(
                    f"{output.valid.name} gives output beat {beat} at cycle {cycles[beat]}, before "
                    "its input was taken; a beat is doubled, or a register is not reset"
                )
            key = next(key for key, (_, wrong) in checks.items() if wrong[beat].any())
            (expected, wrong), signal = checks[key], output.data[key]
            lane = int(wrong[beat].argmax())
            got, unknown = (own[rows[beat], lane] for own in self._sampled[key])
            name = f"lane {lane} of " * (signal.count > 1) + signal.name
            count = int(self.unit.used(self.expected)[: len(rows)].sum())
            extent = f"; {self.wrong.sum():,} of {count:,} values differ" * bool(self.wrong.any())
            return Failure(
                f"{name} {'has X or Z' if unknown else f'is {got}'}, "
                f"expected {expected[beat, lane]}, in output beat {beat} at cycle {cycles[beat]}, "
                f"{self.unit.place(self.values, beat, lane)}{extent}",
                (WRONG_VALUE, key, bool(unknown), int(names[causes[beat]])),
            )
        return None

    def _broken_rule(self) -> Failure | None:
        run, wiring = self.run, self.unit.wiring
        if run.fault is None:
            return None
        data = " or ".join(signal.name for signal in wiring.output.data.values())
        valid, ready = (
            own.name if own else "" for own in (wiring.output.valid, wiring.input.ready)
        )
        where = f"at cycle {run.cycle}, in output beat {len(self.got)}"
        causes = {
            "changed": f"{data} changed while stalled, with valid high and ready low, {where}",
            "dropped": f"{valid} dropped while stalled, before ready took the beat, {where}",
            "extra": f"{valid} gives a beat too many at cycle {run.cycle}: "
            f"the inputs make only {len(self.expected):,}",
            "split": f"{valid} are not all alike {where}",
            "unknown valid": f"{valid} is X or Z {where}; a register is not reset",
            "unknown ready": f"{ready} is X or Z at cycle {run.cycle}; a register is not reset",
        }
        return Failure(causes.get(run.fault) or self._timeout(), (run.fault, bool(len(self.got))))

    def _timeout(self) -> str:
        wiring, taken, given = self.unit.wiring, len(self.taken), len(self.got)
        lasts = ["there was no input beat", "there was no output beat"]
        if taken:
            beat = show_beat(
                {k: self.values[k][taken - 1] for k in wiring.input.data if k in self.values}
            )
            lasts[0] = f"the last input beat was at cycle {self.taken[-1]} ({beat})"
        if given:
            cycle = self.run.given[self.rows(wiring.latency)[-1]]
            beat = show_beat({self.unit.result: self.got[-1]})
            lasts[1] = f"the last output beat was at cycle {cycle} ({beat})"
        unnamed = f"; held at 0: {wiring.unnamed_names}" if wiring.unnamed else ""
        return (
            f"timed out after {self.unit.timeout:,} cycles without a beat, having taken "
            f"{taken:,} of {len(self.values[LAST]):,} and given {given:,} of "
            f"{len(self.expected):,}; {', and '.join(lasts)}{unnamed}"
        )
