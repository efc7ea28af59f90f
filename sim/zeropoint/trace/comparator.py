"""The one comparator: beats, a schedule and golden's tensors in; the first wrong value out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from zeropoint.errors import quoted
from zeropoint.golden.operators import Stages
from zeropoint.golden.rounding import saturate
from zeropoint.model.layers import STAGES, Layer
from zeropoint.model.schedule import Schedule
from zeropoint.model.tensor import Array
from zeropoint.trace.lane_map import LaneMap

LANE_TYPES = {stage: np.dtype("<u4" if stage == "acc" else "u1") for stage in STAGES}
DIFFERS = "the value differs from golden"
HAS_UNKNOWN = "the value has X or Z bits"
TOO_MANY = "too many values: a beat follows the last that is expected"
TOO_FEW = "too few values: the beats end before this value"
NOT_GIVEN = "too few values: the stage has no beat for this value, which is due in the capture"


@dataclass(frozen=True)
class Beats:
    """What left one stage: the cycle of each beat, and its lanes as raw bits."""

    cycles: Array
    values: Array  # [beat, lane]
    unknown: Array | None = None  # [beat, lane]: the lane had an X or a Z
    skipped: int | None = None  # set for a capture of a part: the beats before its first

    def __len__(self) -> int:
        return len(self.cycles)

    def __getitem__(self, beats: slice) -> "Beats":
        unknown = None if self.unknown is None else self.unknown[beats]
        return Beats(self.cycles[beats], self.values[beats], unknown)

    @property
    def unknowns(self) -> Array:
        return np.zeros(self.values.shape, bool) if self.unknown is None else self.unknown

    @classmethod
    def joined(cls, parts: Sequence["Beats"]) -> "Beats":
        if len(parts) == 1:
            return parts[0]
        fields = zip(*((part.cycles, part.values, part.unknowns) for part in parts), strict=True)
        cycles, values, unknown = map(np.concatenate, fields)
        return cls(cycles, values, unknown)

    def unknown_at(self, lanes: Array) -> Array:
        """`lanes` are counted through all beats."""
        return np.zeros(len(lanes), bool) if self.unknown is None else self.unknown.ravel()[lanes]


@dataclass(frozen=True)
class Mismatch:
    """Each field is None where it does not apply."""

    cause: str
    inference: int | None = None
    cycle: int | None = None
    layer: str | None = None
    layer_index: int | None = None
    stage: str | None = None
    index: tuple[int, ...] | None = None
    expected: int | float | None = None
    got: int | float | None = None
    time_ns: float | None = None
    line: int | None = None  # of a text trace
    expected_real: float | None = None
    got_real: float | None = None
    accumulator: int | None = None  # golden's, behind the expected value
    multiplier: float | None = None
    zero_point: int | None = None

    def __str__(self) -> str:
        layer = None if self.layer is None else quoted(self.layer)
        if self.layer_index is not None:
            layer = f"{self.layer_index} {layer}"
        index = None if self.index is None else list(self.index)
        places: dict[str, object] = {
            "cycle": self.cycle,
            "inference": self.inference,
            "layer": layer,
        }
        places |= {"stage": self.stage, "element": index}
        where = ", ".join(f"{name} {value}" for name, value in places.items() if value is not None)
        values = "" if self.got is None else f" (expected {self.expected}, got {self.got})"
        return f"{where}: {self.cause}{values}" if where else self.cause


@dataclass(frozen=True)
class Comparison:
    """One inference. `turns` has each stretch in which one layer runs, and its last output's cycle.

    The layers of a cascade take many turns.
    """

    compared: int
    first_mismatch: Mismatch | None
    wrong_layers: frozenset[int]
    turns: list[tuple[int, int]]


@dataclass(frozen=True)
class Difference:
    """A tensor as golden has it and as a trace has it. All four arrays have its shape."""

    expected: Array
    got: Array  # golden's value where the trace has none
    seen: Array
    unknown: Array

    @classmethod
    def of(cls, expected: Array, elements: Array, values: Array, unknown: Array) -> "Difference":
        expected = np.atleast_1d(expected)
        got = expected.astype(np.result_type(expected, values), order="C")
        seen, unknowns = np.zeros((2, *expected.shape), bool)
        got.ravel()[elements], seen.ravel()[elements] = values, True
        unknowns.ravel()[elements] = unknown
        return cls(expected, got, seen, unknowns)

    def __getitem__(self, part: slice | tuple[slice, ...]) -> "Difference":
        return Difference(self.expected[part], self.got[part], self.seen[part], self.unknown[part])

    @cached_property
    def wrong(self) -> Array:
        return np.asarray((self.got != self.expected) | self.unknown)

    def fits(self, other: Array | None) -> bool:
        """Whether all that the trace has of the tensor equals `other`."""
        if other is None or other.size != self.got.size or self.unknown.any():
            return False
        return not ((self.got != other.reshape(self.got.shape)) & self.seen).any()


def probed(stages: Stages, stage: str) -> Array | None:
    """A stage as its probe shows it. The three 8-bit probes show wide codes saturated to int8."""
    tensor: Array | None = getattr(stages, stage)
    if tensor is None or tensor.itemsize == LANE_TYPES[stage].itemsize:
        return tensor
    return saturate(tensor, np.dtype(np.int8))


def element_index(element: int, tensor: Array) -> tuple[int, ...]:
    return tuple(int(index) for index in np.unravel_index(element, tensor.shape or (1,)))


def earliest(mismatches: Sequence[Mismatch]) -> Mismatch | None:
    """A mismatch with a cycle comes before one without, which it may well explain."""
    return min(mismatches, key=lambda found: (found.cycle is None, found.cycle or 0), default=None)


class Comparator:
    def __init__(self, schedule: Schedule, layers: Sequence[Layer]) -> None:
        self._layers = layers
        self._lanes, self._carrier = schedule.lanes, schedule.carrier
        self.beats = {stage: schedule.beats(stage) for stage in STAGES}
        maps = {nests: LaneMap(nests, schedule.lanes) for nests in set(schedule.stages.values())}
        self._maps = {stage: maps[schedule.stages[stage]] for stage in STAGES}

    def _held(self, seen: Beats, stage: str, layer: int) -> tuple[Array, Array]:
        """The lanes of `seen` that hold a layer's elements, and those elements."""
        lanes, elements = self._maps[stage].of_layer(layer)
        start = (seen.skipped or 0) * self._lanes
        first, last = np.searchsorted(lanes, [start, start + seen.values.size])
        return lanes[first:last] - start if start else lanes[:last], elements[first:last]

    def beats_of(self, stage: str, layer: int) -> range:
        return self._maps[stage].beats_of(layer)

    def lanes_of(self, stage: str, layer: int) -> Array:
        """[beat, lane]: whether it shows one of a layer's elements."""
        shown = np.zeros((self.beats[stage], self._lanes), bool)
        shown.ravel()[self._maps[stage].of_layer(layer)[0]] = True
        return shown

    def _each_layer(self, stage: str) -> Iterator[tuple[Array, Array]]:
        return map(self._maps[stage].of_layer, range(len(self._layers)))

    def place(self, stage: str, lane: int, golden: Sequence[Stages]) -> dict[str, Any]:
        """The fields of a `Mismatch` that name a lane, counted through all beats.

        There are none for a lane of a helper pass.
        """
        for layer, (lanes, elements) in enumerate(self._each_layer(stage)):
            at, tensor = np.searchsorted(lanes, lane), getattr(golden[layer], stage)
            if at < len(lanes) and lanes[at] == lane and tensor is not None:
                return {
                    "layer": self._layers[layer].name,
                    "layer_index": layer,
                    "index": element_index(elements[at], tensor),
                    "expected": int(np.ravel(tensor)[elements[at]]),
                }
        return {}

    def count(self, stage: str, golden: Sequence[Stages]) -> int:
        """The values that one inference shows at a stage."""
        maps = zip(golden, self._each_layer(stage), strict=True)
        return sum(len(lanes) for own, (lanes, _) in maps if getattr(own, stage) is not None)

    def compare(
        self,
        beats: Mapping[str, Beats],
        golden: Sequence[Stages],
        inference: int,
        due: Mapping[str, int] | None = None,
    ) -> Comparison:
        """Only the stages in `beats` count. Each must reach its beat in `due`, or else its last."""
        compared, found = 0, []
        for stage, seen in beats.items():
            for layer, stages in enumerate(golden):
                if (tensor := probed(stages, stage)) is None:
                    continue
                present, mismatch = self._compare_layer(seen, stage, layer, tensor)
                compared += present
                if mismatch:
                    found.append(replace(mismatch, inference=inference))
            reached = (seen.skipped or 0) + len(seen)
            if len(seen) and (surplus := reached - self.beats[stage]) > 0:
                found.append(Mismatch(TOO_MANY, inference, int(seen.cycles[-surplus]), stage=stage))
            if reached < (due or self.beats)[stage]:
                cause = TOO_FEW if seen.skipped is None else NOT_GIVEN
                place = self.place(stage, reached * self._lanes, golden)
                found.append(Mismatch(cause, inference, stage=stage, **place))

        stage = next(stage for stage in reversed(STAGES) if stage in beats)
        outputs, skipped = beats[stage].cycles, beats[stage].skipped or 0
        ends = self._maps[stage].turns
        lasts = ((self._carrier(layer), stop - 1 - skipped) for layer, stop in ends)
        turns = [(layer, int(outputs[beat])) for layer, beat in lasts if 0 <= beat < len(outputs)]
        wrong = frozenset(m.layer_index for m in found if m.layer_index is not None)
        return Comparison(compared, earliest(found), wrong, turns)

    def difference(self, seen: Beats, stage: str, layer: int, tensor: Array) -> Difference:
        lanes, elements = self._held(seen, stage, layer)
        values = seen.values.ravel()[lanes].view(tensor.dtype)
        return Difference.of(tensor, elements, values, seen.unknown_at(lanes))

    def expected_beats(self, stage: str, golden: Sequence[Stages]) -> tuple[Array, Array]:
        """[beat, lane] of the raw bits that a stage should give, and of whether each matters."""
        values = np.zeros((self.beats[stage], self._lanes), LANE_TYPES[stage])
        used = np.zeros(values.shape, bool)
        for stages, (lanes, elements) in zip(golden, self._each_layer(stage), strict=True):
            if (tensor := probed(stages, stage)) is not None:
                values.ravel()[lanes] = np.ravel(tensor)[elements].view(values.dtype)
                used.ravel()[lanes] = True
        return values, used

    def outputs_by_lane(self, golden: Sequence[Stages]) -> Array:
        """Golden's output, at its full width, for each of the pool's lanes through all beats."""
        values = np.zeros(self.beats["pool"] * self._lanes, np.int32)
        for stages, (lanes, elements) in zip(golden, self._each_layer("pool"), strict=True):
            values[lanes] = np.ravel(stages.pool)[elements]
        return values

    def _compare_layer(
        self, seen: Beats, stage: str, layer: int, tensor: Array
    ) -> tuple[int, Mismatch | None]:
        """The count of values that were there, and the first that is wrong."""
        lanes, elements = self._held(seen, stage, layer)
        expected = np.ravel(tensor)
        got, unknown = seen.values.ravel()[lanes].view(tensor.dtype), seen.unknown_at(lanes)
        wrong = np.flatnonzero((got != expected[elements]) | unknown)
        if not len(wrong):
            return len(lanes), None
        element = elements[wrong[0]]
        place: dict[str, Any] = {
            "layer": self._layers[layer].name,
            "layer_index": layer,
            "stage": stage,
            "index": element_index(element, tensor),
            "expected": int(expected[element]),
        }
        place["cycle"] = int(seen.cycles[lanes[wrong[0]] // self._lanes])
        if unknown[wrong[0]]:
            return len(lanes), Mismatch(HAS_UNKNOWN, **place)
        return len(lanes), Mismatch(DIFFERS, got=int(got[wrong[0]]), **place)
