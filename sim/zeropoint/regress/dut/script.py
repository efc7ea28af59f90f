"""From beats to what the design's inputs hold, step by step."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zeropoint.model.tensor import Array
from zeropoint.regress.dut.dice import Values
from zeropoint.regress.dut.signals import Handle, Signal, Wire
from zeropoint.regress.dut.units.unit import LAST, Unit
from zeropoint.sim.benches.steps import BEAT, IDLE, RESET

RESET_CYCLES = 16
SETTLING_CYCLES = 4  # with no beat, for a design that synchronizes its reset or its steady inputs
SPARE_CYCLES = 32  # in which a design with another latency still gives its results


class Pauses(NamedTuple):
    """In each cycle a pause begins with `chance`, and lasts up to `longest` cycles."""

    chance: float = 0.0
    longest: int = 1

    def __str__(self) -> str:
        return f"{self.chance:g}" + (f" of up to {self.longest} cycles" if self.longest > 1 else "")

    def before_beats(self, random: np.random.Generator, beats: int) -> Array:
        pauses = random.geometric(1 - self.chance, beats) - 1
        return np.asarray(pauses * random.integers(1, self.longest + 1, beats))


@dataclass(frozen=True)
class Manner:
    """How the beats are offered. All but `raised` and `inverts_reset` are keys of [stimulus]."""

    steady: tuple[str, ...] = ()
    gap: tuple[int, int] | None = None
    pause: tuple[int, int] | None = None
    idle: str | None = None
    raised: tuple[Wire, ...] = ()  # inputs that the file does not name
    inverts_reset: bool = False


class _Step(NamedTuple):
    kind: int
    beat: int  # whose values it has; of an idle step, only the steady ones
    awaited: int = 0  # results
    clears: bool = False


@dataclass(frozen=True)
class Script:
    kinds: Array
    awaited: Array
    values: Values  # of each step
    words: dict[Handle, Array]

    @property
    def beats(self) -> Array:
        """The steps that have one."""
        return np.flatnonzero(self.kinds == BEAT)


def firsts(values: Values) -> Array:
    """Whether each beat is the first of its sum or frame."""
    return np.append(1, values[LAST][:-1, 0]).astype(bool)[: len(values[LAST])]


def _steps(unit: Unit, values: Values, idles: Array, manner: Manner) -> Iterator[_Step]:
    wiring, begins = unit.wiring, firsts(values)
    has_valid, latency = bool(wiring.input.valid), wiring.latency
    changes = np.zeros(len(begins), bool)
    for key in manner.steady:
        changes[1:] |= (values[key][1:] != values[key][:-1]).any(1)
    results = np.searchsorted(unit.causes(values), np.arange(len(begins))).tolist()
    yield from [_Step(RESET, 0)] * RESET_CYCLES * bool(wiring.reset or unit.may_idle)
    yield from [_Step(IDLE, 0)] * SETTLING_CYCLES * unit.may_idle
    for beat, idle in enumerate((idles * has_valid).tolist()):
        if span := manner.gap if begins[beat] else manner.pause:
            idle = min(span[0] + idle, span[1])
        if changes[beat]:
            waiting = _Step(IDLE, beat - 1, results[beat] * (latency is None))
            yield from [waiting] * (1 if latency is None else latency)
            idle = max(idle - (latency or 0), SETTLING_CYCLES)
        yield from [_Step(IDLE, beat)] * idle
        if begins[beat] and "clear" in wiring.input.data:
            yield _Step(IDLE, beat, clears=True)
            is_free = has_valid and not (manner.gap or manner.pause)
            yield from [_Step(IDLE, beat)] * int(idles[-beat]) * is_free
        yield _Step(BEAT, beat)
    yield from [_Step(IDLE, len(begins) - 1)] * (1 if latency is None else latency + SPARE_CYCLES)


def write_script(unit: Unit, values: Values, idles: Array, manner: Manner, seed: int) -> Script:
    """`idles` are the cycles before each beat. Idle inputs have the values of some other beat."""
    wiring = unit.wiring
    kinds, beats, awaited, clears = np.array(list(_steps(unit, values, idles, manner))).T
    is_beat = kinds == BEAT
    others = np.random.default_rng([seed, 2]).integers(0, len(values[LAST]), len(kinds))
    shown, rows = {}, np.where(is_beat, beats, others)
    for key, own in (values | {"first": firsts(values)[:, None]}).items():
        is_kept = is_beat | (manner.idle is None)
        shown[key] = own[beats] if key in manner.steady else own[rows] * is_kept[:, None]
    if not wiring.input.valid:
        neutral = unit.clearing(shown)
        shown = {key: np.where(clears[:, None], neutral[key], own) for key, own in shown.items()}
    shown["clear"] = clears[:, None]

    words = {wire.handle: np.zeros(len(kinds), object) for wire in wiring.held}
    levels = dict[Wire, Array]()

    def drive(signal: Signal | None, given: Array | int) -> None:
        columns = np.broadcast_to(given, (len(kinds), signal.count)).T if signal else ()
        for wire, column in zip(signal.wires if signal else (), columns, strict=True):
            levels[wire] = levels.get(wire, 0) | column.astype(object)  # a clear may share a valid

    drive(wiring.clock, 0)
    drive(wiring.reset, ((kinds == RESET) != manner.inverts_reset)[:, None] * 1)
    drive(wiring.input.valid, is_beat[:, None] * 1)
    drive(wiring.output.ready, 1)
    drive(Signal("", manner.raised), 1)
    for signal, value in wiring.ties:
        drive(signal, np.array(value, object))
    for key, signal in wiring.input.data.items():
        drive(signal, shown[key] * 1)
    for wire, level in levels.items():
        level = ~level if wire.inverted else -level if wire.negated else level
        words[wire.handle] |= level % (1 << wire.width) << wire.low
    return Script(kinds, awaited, shown, words)
