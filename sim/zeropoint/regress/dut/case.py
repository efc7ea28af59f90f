"""A case for the user's design, and the verdict on what the design made of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from zeropoint.errors import SimulationError
from zeropoint.regress.case import Rig, fewer
from zeropoint.regress.dut.roundings import Rounding, fitting_rules
from zeropoint.regress.dut.simulator import Pauses, Run, Simulator
from zeropoint.regress.dut.units import Beat, Exchange, Unit, show_beat
from zeropoint.regress.generator.builder import Builder, Style

BACK_TO_BACK, INPUT_PAUSES, OUTPUT_WAITS = "back to back", "input pauses", "output waits"
_NONE = Pauses()
_STALLS = (_NONE, Pauses(0.3), Pauses(0.7), Pauses(0.05, 40))
_FEWEST_BEATS = 300
_FEWEST_FOR_A_RULE = 16  # values; many rules fit a few
_LISTED_BEATS = 2000


@dataclass(frozen=True)
class DutCase:
    simulator: Simulator
    unit: Unit
    exchanges: tuple[Exchange, ...]
    stalls: tuple[Pauses, Pauses]  # of the input, and of the output

    @property
    def inputs(self) -> list[Beat]:
        return [beat for exchange in self.exchanges for beat in exchange.inputs]

    @property
    def outputs(self) -> list[Beat]:
        return [beat for exchange in self.exchanges for beat in exchange.outputs]

    def run(self, rig: Rig) -> None:
        run = self.simulator.run(self.inputs, len(self.outputs), self.stalls, rig.seed, rig.trace)
        got = [self._unpack(words) for words in run.outputs]
        if cause := self._wrong_beat(run, got) or self._broken_rule(run, got):
            raise SimulationError(cause)
        rig.compared += sum(len(beat[self._key]) for beat in self.outputs)
        rig.bins.update(name for exchange in self.exchanges for name in exchange.bins)
        gaps = np.diff(run.taken)
        rig.bins[BACK_TO_BACK] += int((gaps == 1).sum())
        rig.bins[INPUT_PAUSES] += int((gaps > 1).sum())
        rig.bins[OUTPUT_WAITS] += run.waits

    def smaller(self) -> Iterator["DutCase"]:
        for exchanges in fewer(self.exchanges):
            yield replace(self, exchanges=exchanges)
        for stalls in ((_NONE, self.stalls[1]), (self.stalls[0], _NONE)):
            if stalls != self.stalls:
                yield replace(self, stalls=stalls)
        for index, exchange in enumerate(self.exchanges):
            before, after = self.exchanges[:index], self.exchanges[index + 1 :]
            for shorter in self.unit.smaller(exchange):
                yield replace(self, exchanges=(*before, shorter, *after))

    def describe(self) -> list[str]:
        summary = (
            f"{self.simulator.top}, input beats {len(self.inputs):,}, "
            "input stalls {}, output stalls {}".format(*self.stalls)
        )
        beats = (
            f"{side} {show_beat(beat)}"
            for exchange in self.exchanges
            for side, own in (("in ", exchange.inputs), ("out", exchange.outputs))
            for beat in own
        )
        lines = list(islice(beats, _LISTED_BEATS))
        return [summary, *lines, *["..."] * (next(beats, None) is not None)]

    @property
    def _key(self) -> str:
        """Of the output's values."""
        return next(iter(self.unit.wiring.output.data))

    def _unpack(self, words: Sequence[str]) -> Beat:
        signals = self.unit.wiring.output.data.items()
        return {
            key: signal.unpack(int(word, 16), self.unit.is_output_signed and key != "last")
            for (key, signal), word in zip(signals, words, strict=True)
        }

    def _wrong_beat(self, run: Run, got: Sequence[Beat]) -> str | None:
        """The first one that comes too early, or with a wrong value."""
        output, beat, first_input = self.unit.wiring.output, 0, 0
        for exchange in self.exchanges:
            began, values = run.taken[first_input : first_input + 1], 0
            for right in exchange.outputs[: len(got) - beat]:
                cycle = run.given[beat]
                if not began or cycle < began[0]:
                    return (
                        f"{output.valid.name} gives output beat {beat} at cycle {cycle}, before "
                        "its input was taken; a beat is doubled, or a register is not reset"
                    )
                for key, signal in output.data.items():
                    pairs = enumerate(zip(right[key], got[beat][key], strict=False))
                    for lane, (expected, actual) in pairs:
                        if expected != actual:
                            name = f"lane {lane} of " * (signal.count > 1) + signal.name
                            return (
                                f"{name} is {actual}, expected {expected}, in output beat {beat} "
                                f"at cycle {cycle}, {exchange.place(values + lane)}"
                                f"{self._extent(got)}"
                            )
                beat, values = beat + 1, values + len(right[self._key])
            first_input += len(exchange.inputs)
        return None

    def _extent(self, got: Sequence[Beat]) -> str:
        """How many values are wrong, and the rounding rules that give them all."""
        pairs = [
            pair
            for right, given in zip(self.outputs, got, strict=False)
            for pair in zip(right[self._key], given[self._key], strict=False)
        ]
        expected, actual = np.array(pairs, object).T
        if not (wrong := int((expected != actual).sum())):
            return ""
        extent = f"; {wrong:,} of {len(pairs):,} values differ"
        rounders = [exchange.rounded for exchange in self.exchanges if exchange.rounded]

        def reproduces(rounding: Rounding) -> bool:
            values = np.concatenate([rounded(rounding) for rounded in rounders])
            return np.array_equal(values[: len(actual)], actual)

        if rounders and len(pairs) >= _FEWEST_FOR_A_RULE and (rules := fitting_rules(reproduces)):
            return f"{extent}, and all fit another rounding rule: {', or '.join(rules)}"
        return extent

    def _broken_rule(self, run: Run, got: Sequence[Beat]) -> str | None:
        output = self.unit.wiring.output
        where = f"at cycle {run.cycle}, in output beat {len(got)}"
        if run.fault is None:
            return None
        if run.fault == "timeout":
            return self._timeout(run, got)
        return {
            "changed": f"{' or '.join(signal.name for signal in output.data.values())} changed "
            f"while stalled, with valid high and ready low, {where}",
            "dropped": f"{output.valid.name} dropped while stalled, before ready took the beat, "
            f"{where}",
            "extra": f"{output.valid.name} gives a beat too many at cycle {run.cycle}: "
            f"the inputs make only {len(self.outputs):,}",
        }[run.fault]

    def _timeout(self, run: Run, got: Sequence[Beat]) -> str:
        wiring = self.unit.wiring
        sides = ("input", run.taken, self.inputs), ("output", run.given, got)
        lasts = [
            f"the last {side} beat was at cycle {cycles[-1]} ({show_beat(beats[len(cycles) - 1])})"
            if cycles
            else f"there was no {side} beat"
            for side, cycles, beats in sides
        ]
        unnamed = f"; held at 0: {', '.join(wiring.unnamed)}" if wiring.unnamed else ""
        return (
            f"timed out after {self.simulator.timeout:,} cycles without a beat, having taken "
            f"{len(run.taken):,} of {len(self.inputs):,} and given {len(got):,} of "
            f"{len(self.outputs):,}; {', and '.join(lasts)}{unnamed}"
        )


def random_case(seed: int, simulator: Simulator, unit: Unit) -> DutCase:
    """The kinds of stall take turns, so 16 seeds in a row hold every pair."""
    random, kinds = np.random.default_rng([seed, 1]), len(_STALLS)
    exchanges, beats = list[Exchange](), 0
    while beats < _FEWEST_BEATS or len(exchanges) < unit.fewest_exchanges:
        style = Style(dtype=unit.dtype.type, saturates=random.random() < 0.3)
        exchanges.append(unit.exchange(Builder(int(random.integers(2**32)), style)))
        beats += len(exchanges[-1].inputs)
    stalls = _STALLS[seed % kinds], _STALLS[(seed + seed // kinds + 1) % kinds]
    if not unit.wiring.stalls_output:
        stalls = stalls[0], _NONE
    return DutCase(simulator, unit, tuple(exchanges), stalls)
