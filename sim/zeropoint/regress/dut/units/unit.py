"""What a unit is: named ports, a reference function, and the stimulus that suits them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import numpy as np

from zeropoint.errors import quoted
from zeropoint.files.settings import lowercase_keys
from zeropoint.mistakes import Limits, Tries
from zeropoint.model.fixed_point import ShiftRounding
from zeropoint.model.match import Match
from zeropoint.model.model import Model
from zeropoint.model.tensor import Array
from zeropoint.progress import Say
from zeropoint.regress.dut.dice import Dice, Values
from zeropoint.regress.dut.keys import CodeType, DesignFile, Operand, Side, Stimulus
from zeropoint.regress.dut.wiring import Wiring

LAST = "last"  # in Values, high on the last beat of a sum or a frame
_LONGEST_WAIT = 1000
WIDEST = 62  # bits of a value, so that the sum of two fits an int64
EXTREME_ZERO_POINT = "extreme zero point"
CODE_IN = Operand("code", "the codes", r"(d|data|pix|pixel|act|ifm|conv)?(in|input)?|x|a|code|up")
CODE_OUT = Operand("code", "the results", r"(d|data|o)?(out|output)?|y|q|code|result|value|max|dn")
ZERO_POINT = Operand("zero_point", "the zero point", "zp|zero|zeropoint|offset|add", 0, (4, 8))

OpenModel = Callable[[Path, str | None], tuple[Model, Match]]  # with the match that applies


def signed(bits: int) -> Limits:
    return CodeType(min(bits, WIDEST)).limits


@dataclass(frozen=True)
class Setup:
    table: Any  # the unit's own kind of DesignFile
    stimulus: Any  # likewise
    folder: Path
    match: str | None  # from the command line
    open_model: OpenModel
    say: Say


class Unit(ABC):
    """A subclass needs `inputs`, `outputs` and `reference`. It gets any codes, a result a beat."""

    inputs: ClassVar[tuple[Operand, ...]]
    outputs: ClassVar[tuple[Operand, ...]] = (CODE_OUT,)  # the first is the result
    file: ClassVar[type[DesignFile]] = DesignFile
    side: ClassVar[type[Side]] = Side
    stimulus: ClassVar[type[Stimulus]] = Stimulus
    groups: ClassVar[str] = (
        "beats"  # what the beats of one result, or of one run of them, are called
    )
    fewest_groups: ClassVar[int] = 1  # in a case

    wiring: Wiring
    match: Match | None = None  # if a runtime's rounding applies
    rounding: ShiftRounding | None = None  # or else one of its own
    files: Path | None = None  # a folder of them, which the design may load

    def __init__(self, setup: Setup) -> None:
        """Before the design's ports are known."""
        self.table, self.limits = setup.table, setup.stimulus
        self.type: CodeType = setup.table.code_type()

    def connect(self, wiring: Wiring, say: Say) -> None:
        """Refuses ports and limits that do not suit the unit."""
        self.wiring = wiring
        self.check_ports()
        _ = self.ranges, self.steady
        for key in ("gap", "pause"):
            if (span := getattr(self.limits, key, None)) and not 0 <= span[0] <= min(
                span[1], _LONGEST_WAIT
            ):
                raise self.limits.wrong(
                    key, f"[lowest, highest], with 0 to {_LONGEST_WAIT:,} as the lowest"
                )
            if span and span[0] and not (self.may_idle if key == "gap" else wiring.input.valid):
                raise self.limits.error(
                    key, "needs input.valid, without which each cycle is a beat; name it"
                )

    def check_ports(self) -> None:
        self.need_bits("output", "code", self.type.bits, "a code")

    @abstractmethod
    def reference(self, values: Values) -> Array:
        """The results, as [beat, lane]."""

    def draw(self, dice: Dice, beats: int) -> Values:
        """About so many beats, or one sum or frame. A row may stand for all."""
        return {key: dice.codes(key, beats) for key in self.ranges}

    def bins(self, values: Values, results: Array) -> Mapping[str, Any]:
        """What the stimulus aims at, each with where these values hit it."""
        return {}

    def mistakes(self, values: Values, got: Array) -> Iterator[Tries]:
        """Families of forms that give results, the simplest first."""
        return iter(())

    def causes(self, values: Values) -> Array:
        """For each beat of the results, the last of the input that it needs."""
        return np.flatnonzero(values[LAST])

    def used(self, results: Array) -> Array:
        """Which of the results are compared."""
        return np.ones(results.shape, bool)

    def place(self, values: Values, beat: int, lane: int) -> str:
        """Says which result this is."""
        cause, counts = self.causes(values)[beat], self.wiring.output.data[self.result].count
        shown = {
            key: own[cause, lane : lane + 1] if own.shape[1] == counts > 1 else own[cause]
            for key, own in values.items()
            if self.wiring.input.has(key) and key in self.ranges
        }
        return f"for {show_beat(shown)}"

    def smaller(self, values: Values) -> Iterator[Array]:
        """Choices of beats within one sum or frame."""
        return iter(())

    def full_range(self, key: str) -> Limits:
        """The values that an input is meant to take."""
        return self.type.limits

    def widest_range(self, key: str) -> Limits:
        """Those that the file may state."""
        return self.full_range(key)

    def notes(self) -> list[str]:
        """Where the stimulus is less than a port or the unit's types allow."""
        notes = []
        for key, signal in self.wiring.input.data.items():
            if key in self.ranges and key not in self.stated:
                gets, full = self.ranges[key], self.full_range(key)
                if gets != full:
                    notes.append(
                        f"{signal.name} has only {_bits(signal.bits)} for {key}, "
                        + "so it gets {:,} to {:,}, not {:,} to {:,}".format(*gets, *full)
                    )
                elif key in ("code", "x") and signal.bits > self.type.bits and not self.table.type:
                    notes.append(
                        f"{signal.name} has {signal.bits} bits, but no type is given, "
                        f"so it gets {self.type}"
                    )
        return notes

    @property
    def result(self) -> str:
        return self.outputs[0].key

    @property
    def is_output_signed(self) -> bool:
        return self.type.is_signed

    @property
    def timeout(self) -> int:
        return int(self.table.timeout or self.usual_timeout)

    @property
    def usual_timeout(self) -> int:
        """Cycles without a beat."""
        return 1000

    @property
    def may_idle(self) -> bool:
        """Between results. With no valid each cycle is a beat, so only if that leaves no trace."""
        return bool(self.wiring.input.valid) or self.wiring.latency is not None

    def clearing(self, values: Values) -> Values:
        """The values beside a clear, for a design that takes a beat in every cycle."""
        return values

    @cached_property
    def counts(self) -> dict[str, int]:
        data = self.wiring.input.data
        return {key: data[key].count if key in data else 1 for key in self.ranges}

    @cached_property
    def stated(self) -> dict[str, Limits]:
        """The ranges of [stimulus]."""
        given, found = lowercase_keys(self.table.stimulus, self.table.source), {}
        for key in given.keys() & {operand.key for operand in self.inputs}:
            try:
                found[key] = least, most = msgspec.convert(given[key], tuple[int, int])
            except msgspec.ValidationError:
                least, most = 1, 0
            if least > most:
                raise self.limits.error(key, "is no range; give [lowest, highest]")
            if key not in self.wiring.input.data:
                raise self.limits.error(
                    key, f"is a range, but input.{key} is no signal; leave it out"
                )
        return found

    @cached_property
    def ranges(self) -> dict[str, Limits]:
        """The values that each input gets. A constant has one."""
        return {own.key: self._range(own) for own in self.inputs if not own.is_flag}

    def _range(self, operand: Operand) -> Limits:
        key, source = operand.key, self.wiring.input
        if not source.has(key):
            assert operand.default is not None
            return operand.default, operand.default
        (lowest, highest), full = self.widest_range(key), self.full_range(key)
        if key in source.constants:
            if not lowest <= (value := source.constants[key]) <= highest:
                raise source.table.error(key, f"is {value}; keep it from {lowest:,} to {highest:,}")
            return value, value
        signal = source.data[key]
        if key not in self.stated:
            least, most = signal.holds(full)
            return max(least, full[0]), min(most, full[1])
        asked = self.stated[key]
        least, most = signal.holds(full if signal.wires[0].is_signed else asked)
        if asked[0] < max(least, lowest) or asked[1] > min(most, highest):
            least, most = signal.holds(full)
            raise self.limits.error(
                key,
                f"is {list(asked)}, which {quoted(signal.name)} of {_bits(signal.bits)} cannot "
                f"hold as {key}; keep it from {max(least, lowest):,} to {min(most, highest):,}",
            )
        return asked

    @property
    def steadiable(self) -> list[str]:
        return [key for key in self.ranges if key in self.wiring.input.data]

    @cached_property
    def steady(self) -> tuple[str, ...]:
        given = self.limits.steady
        keys = tuple(key.strip().lower() for key in ((given,) if isinstance(given, str) else given))
        signals = self.steadiable
        for key in keys:
            if key not in signals:
                choices = f"give some of {', '.join(signals)}" if signals else "leave it out"
                raise self.limits.error(
                    "steady", f"has {quoted(key)}, which is no signal that can be held; {choices}"
                )
        return keys

    def need_bits(self, side: str, key: str, needed: int, what: str, remedy: str = "") -> None:
        stream = getattr(self.wiring, side)
        if (signal := stream.data.get(key)) and signal.bits < needed:
            each = f" in each of {signal.count} lanes" * (signal.count > 1)
            raise stream.table.error(
                key,
                f"is {quoted(signal.name)}, which has {_bits(signal.bits)}{each}, and {what} needs "
                f"{needed}; widen the port{', or check lanes' * bool(each)}{remedy}",
            )

    def extreme(self, values: Values, key: str) -> dict[str, Array]:
        """The bin of a zero point, if it is a signal."""
        if key not in self.wiring.input.data:
            return {}
        return {EXTREME_ZERO_POINT: np.isin(values[key], self.ranges[key])}


def _bits(count: int) -> str:
    return f"{count} bit{'s' * (count > 1)}"


def show_beat(beat: Mapping[str, Array]) -> str:
    return ", ".join(
        f"{key} {own[0] if len(own) == 1 else own.tolist()}" for key, own in beat.items()
    )
