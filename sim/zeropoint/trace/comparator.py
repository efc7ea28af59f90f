"""The one comparator: beats, a schedule and golden's tensors in; the first wrong value out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zeropoint.errors import quoted
from zeropoint.golden.operators import Stages
from zeropoint.model.layers import STAGES, Layer
from zeropoint.model.schedule import UNUSED, Schedule
from zeropoint.model.tensor import Array

LANE_TYPES = {stage: np.dtype("<u4" if stage == "acc" else "u1") for stage in STAGES}


@dataclass(frozen=True)
class Beats:
    """What left one stage: the cycle of each beat, and its lanes as raw bits."""

    cycles: NDArray[np.int64]
    values: Array  # [beat, lane]
    unknown: Array | None = None  # [beat, lane]: the lane had an X or a Z

    def __len__(self) -> int:
        return len(self.cycles)

    def __getitem__(self, beats: slice) -> "Beats":
        unknown = None if self.unknown is None else self.unknown[beats]
        return Beats(self.cycles[beats], self.values[beats], unknown)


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
    """One inference. `layer_ends` is the cycle of each layer's last output."""

    compared: int
    expected: int
    first_mismatch: Mismatch | None
    wrong_layers: frozenset[int]
    layer_ends: list[int | None]


def earliest(mismatches: Sequence[Mismatch]) -> Mismatch | None:
    """A mismatch with a cycle comes before one without, which it may well explain."""
    return min(mismatches, key=lambda found: (found.cycle is None, found.cycle or 0), default=None)


class Comparator:
    def __init__(self, schedule: Schedule, layers: Sequence[Layer]) -> None:
        self._layers = layers
        self._lanes = schedule.lanes
        self.beats = {stage: schedule.beats(stage) for stage in STAGES}
        # For each stage and layer: which lanes, counted through all beats, hold which elements.
        self._maps: dict[str, list[tuple[Array, Array]]] = {}
        built: dict[object, list[tuple[Array, Array]]] = {}
        for stage in STAGES:
            nests = schedule.stages[stage]
            if nests not in built:
                built[nests] = self._map_stage(schedule, stage)
            self._maps[stage] = built[nests]

    def _map_stage(self, schedule: Schedule, stage: str) -> list[tuple[Array, Array]]:
        nothing = np.zeros(0, np.int64)
        lanes: list[list[Array]] = [[nothing] for _ in self._layers]
        elements: list[list[Array]] = [[nothing] for _ in self._layers]
        position = 0
        for nest in schedule.stages[stage]:
            numbers = nest.elements(schedule.lanes).ravel()
            used = np.flatnonzero(numbers != UNUSED)
            lanes[nest.layer].append(position + used)
            elements[nest.layer].append(numbers[used])
            position += len(numbers)
        return [
            (np.concatenate(a), np.concatenate(b)) for a, b in zip(lanes, elements, strict=True)
        ]

    def compare(
        self, beats: Mapping[str, Beats], golden: Sequence[Stages], inference: int
    ) -> Comparison:
        compared, expected, found = 0, 0, []
        for stage in STAGES:
            seen = beats[stage]
            for layer, (lanes, elements) in enumerate(self._maps[stage]):
                if (tensor := getattr(golden[layer], stage)) is None:
                    continue
                present = int(np.searchsorted(lanes, seen.values.size))
                compared, expected = compared + present, expected + len(lanes)
                place = {"inference": inference, "stage": stage, "layer_index": layer}
                if mismatch := self._compare_layer(seen, lanes, elements, present, tensor, place):
                    found.append(mismatch)
            if len(seen) > self.beats[stage]:
                cause = f"{len(seen) - self.beats[stage]} more beats than the model has"
                cycle = int(seen.cycles[self.beats[stage]])
                found.append(Mismatch(cause, inference, cycle, stage=stage))

        outputs = beats["pool"].cycles
        last_beats = [int(lanes[-1]) // self._lanes for lanes, _ in self._maps["pool"]]
        ends = [int(outputs[beat]) if beat < len(outputs) else None for beat in last_beats]
        wrong = frozenset(m.layer_index for m in found if m.layer_index is not None)
        return Comparison(compared, expected, earliest(found), wrong, ends)

    def layer_outputs(self, beats: Mapping[str, Beats]) -> list[Array]:
        """Each layer's output as the beats of one whole inference give it."""
        outputs = []
        for layer, (lanes, elements) in zip(self._layers, self._maps["pool"], strict=True):
            codes = np.zeros(layer.output.size, np.uint8)
            codes[elements] = beats["pool"].values.ravel()[lanes]
            outputs.append(codes.view(layer.output.dtype).reshape(layer.output.shape))
        return outputs

    def _compare_layer(
        self,
        seen: Beats,
        lanes: Array,
        elements: Array,
        present: int,
        tensor: Array,
        place: dict[str, Any],
    ) -> Mismatch | None:
        expected = np.ravel(tensor)[elements]
        got = seen.values.ravel()[lanes[:present]].view(tensor.dtype)
        unknown = (
            np.zeros(present, bool)
            if seen.unknown is None
            else seen.unknown.ravel()[lanes[:present]]
        )
        wrong = np.flatnonzero((got != expected[:present]) | unknown)
        first = int(wrong[0]) if len(wrong) else present
        if first == len(lanes):
            return None
        place |= {
            "layer": self._layers[place["layer_index"]].name,
            "index": tuple(int(i) for i in np.unravel_index(elements[first], tensor.shape or (1,))),
            "expected": int(expected[first]),
        }
        if first == present:
            return Mismatch("the beats end before this value", **place)
        cycle = int(seen.cycles[lanes[first] // self._lanes])
        if unknown[first]:
            return Mismatch("the value has X or Z bits", cycle=cycle, **place)
        return Mismatch("the value differs from golden", cycle=cycle, got=int(got[first]), **place)
