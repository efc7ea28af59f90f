"""The core's probe ports in a trace."""

from pathlib import Path

from zeropoint.errors import InputError
from zeropoint.model.layers import STAGES
from zeropoint.trace.comparator import LANE_TYPES, Beats
from zeropoint.trace.handshake import Handshake
from zeropoint.trace.readers import open_trace
from zeropoint.trace.readers.source import Pick
from zeropoint.trace.signals import find_clock, find_signal


def read_probe(path: Path, lanes: int) -> dict[str, Beats]:
    source, picks = open_trace(path), {}
    for stage in STAGES:
        for part, width in (("valid", 1), ("data", 8 * LANE_TYPES[stage].itemsize * lanes)):
            signal, _ = find_signal(source, f"probe_{stage}_{part}", "--model")
            if signal.width != width:
                raise InputError(
                    f"{path}: {signal.name} has {signal.width} bits, and this config's has "
                    f"{width}; give the --config that was simulated"
                )
            picks[f"{stage} {part}"] = Pick(signal, width)
    recording = source.record(picks, find_clock(source, None, signal.scope))
    beats = {}
    for stage in STAGES:
        cycles = Handshake({}, recording.tracks[f"{stage} valid"]).follow(0, recording.cycles)
        beats[stage] = Beats(
            cycles, *recording.tracks[f"{stage} data"].at(cycles).lanes(lanes, False)
        )
    return beats
