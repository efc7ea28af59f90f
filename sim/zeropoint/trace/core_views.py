"""What the page shows of a trace of the core."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from zeropoint.golden.operators import Stages
from zeropoint.model.layers import Layer
from zeropoint.model.tensor import Array
from zeropoint.trace import excerpts
from zeropoint.trace.comparator import Beats, Comparator, Mismatch, probed
from zeropoint.trace.handshake import Handshake
from zeropoint.trace.probe import CorePorts
from zeropoint.trace.recording import HIGH, Recording
from zeropoint.trace.verdict import LayerView, Views


@dataclass
class CoreViews:
    """Fills `views`. `shown` gives a cycle's number as the user sees it."""

    recording: Recording
    ports: CorePorts
    streams: Mapping[str, Handshake]
    comparator: Comparator
    events: Mapping[str, int]
    shown: Callable[[int], int]
    views: Views = field(default_factory=Views)

    def show_layers(
        self, layers: Sequence[Layer], beats: Mapping[str, Beats], golden: Sequence[Stages]
    ) -> None:
        self.views.layers = [
            LayerView(
                layer.name,
                " + ".join(operator.origin.type for operator in layer.operators),
                {
                    stage: self.comparator.difference(seen, stage, index, tensor)
                    for stage, seen in beats.items()
                    if (tensor := probed(golden[index], stage)) is not None
                },
            )
            for index, layer in enumerate(layers)
        ]

    def show_channels(self, stems: Sequence[str], cycle: int) -> None:
        tracks, cycles = self.recording.tracks, excerpts.cycles_around(cycle, self.recording.cycles)
        names = [
            name
            for stem in stems
            if stem in self.streams
            for name in (self.streams[stem].name, f"{stem}ready", *self.streams[stem].payload)
        ]
        columns = {n: excerpts.bit_cells(tracks[n], cycles) for n in names if n in tracks}
        self._show_waves(cycles, cycle, columns)

    def show_stages(
        self, at: Mismatch, cycle: int, beats: Mapping[str, Beats], golden: Sequence[Stages]
    ) -> None:
        cycles, columns = excerpts.cycles_around(cycle, self.recording.cycles), {}
        for stage, seen in beats.items():
            shown = probed(golden[at.layer_index or 0], stage)
            dtype = np.dtype(np.int32) if shown is None else shown.dtype
            expected = self.comparator.expected_beats(stage, golden)
            want, used = (rows[seen.skipped or 0 :] for rows in expected)
            due = excerpts.due_in(cycles, seen.cycles, want.view(dtype), used)
            data = self.recording.tracks[f"probe_{stage}_data"].beats(cycles, want.shape[1])
            columns[stage] = excerpts.lane_cells(replace(data, values=data.values.view(dtype)), due)
        self._show_waves(cycles, cycle, columns)

    def _show_waves(self, cycles: Array, at: int, columns: dict[str, excerpts.Column]) -> None:
        shown = [self.shown(cycle) for cycle in cycles.tolist()]
        self.views.waves = excerpts.Waves(shown, self.shown(at), columns)

    def show_timeline(self, turns: Sequence[tuple[int, int]], start: int, stop: int) -> None:
        """`turns` has each stretch of one layer, and the cycle of its last output."""
        tracks, stop = self.recording.tracks, min(stop, self.recording.cycles)
        if not stop:
            return

        def high(name: str, bit: int = 0) -> excerpts.Share:
            return lambda first, last: tracks[name].levels(first, last, bit) == HIGH

        rows = {f"{stage} beats": high(f"probe_{stage}_valid") for stage in self.ports.stages[-1:]}
        if "probe_events" in tracks:
            rows |= {label: high("probe_events", bit) for label, bit in self.events.items()}
        for stem in self.ports.channels:
            if stem.startswith("m_axi"):
                rows[f"{stem} stalled"] = self.streams[stem].stalled
        start = min(start, stop - 1)
        layers, begin = [], start
        for index, end in turns:
            layers.append((index, self.shown(begin), self.shown(end)))
            begin = min(end + 1, stop - 1)
        span = self.shown(start), self.shown(stop - 1) + 1
        self.views.timeline = excerpts.Timeline(*span, layers, excerpts.shares(rows, start, stop))
