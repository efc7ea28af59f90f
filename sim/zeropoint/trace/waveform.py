"""The four stages' beats from a VCD or FST waveform."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pywellen

from zeropoint.errors import InputError, printable
from zeropoint.errors.files import check_readable
from zeropoint.model.layers import STAGES
from zeropoint.model.tensor import Array
from zeropoint.trace.comparator import LANE_TYPES, Beats

_NEEDED = ["clk", *(f"probe_{stage}_{part}" for stage in STAGES for part in ("valid", "data"))]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """pywellen prints on the process's own streams, and its panics are no `Exception`."""
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        with open(os.devnull, "wb") as nowhere:
            for stream in saved:
                os.dup2(nowhere.fileno(), stream)
        yield
    except (InputError, KeyboardInterrupt, MemoryError):
        raise
    except BaseException as error:
        raise InputError(
            f"{path}: is not a whole VCD or FST waveform ({printable(str(error))}); "
            'write one with "zeropoint sim --trace"'
        ) from None
    finally:
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)


def _find_core(waveform: Any, path: Path) -> dict[str, Any]:
    scopes: dict[str, dict[str, Any]] = {}
    for variable in waveform.all_vars():
        if variable.name in _NEEDED:
            scopes.setdefault(variable.full_name.rpartition(".")[0], {})[variable.name] = variable
    best = max(scopes.values(), key=len, default={})
    if missing := [name for name in _NEEDED if name not in best]:
        raise InputError(
            f"{path}: has no signal {missing[0]}; dump the core's clk and probe_* ports, "
            'as "zeropoint sim --trace" does'
        )
    return best


class _Changes:
    """A signal's history. A value with X or Z bits is a string."""

    def __init__(self, variable: Any) -> None:
        signal = variable.signal
        pairs = [signal[index] for index in range(len(signal))]
        self.times = np.array([time for time, _ in pairs], np.int64)
        self.values = ["x" * variable.bitwidth, *(value for _, value in pairs)]

    def before(self, times: Array) -> Array:
        """Indices into `values`. A register samples what was there before its clock edge."""
        return np.searchsorted(self.times, times, side="left")

    def equals(self, wanted: int) -> Array:
        return np.array([value == wanted for value in self.values])


def _lanes(values: list[int | str], stage: str, lanes: int) -> tuple[Array, Array]:
    lane_type = LANE_TYPES[stage]
    bits, size = 8 * lane_type.itemsize, lanes * lane_type.itemsize
    unknown = np.zeros((len(values), lanes), bool)
    raw = bytearray()
    for beat, value in enumerate(values):
        if isinstance(value, str):
            pieces = [value[start : start + bits] for start in range(0, len(value), bits)]
            unknown[beat] = [bool(piece.strip("01")) for piece in reversed(pieces)]
            value = int("".join("1" if bit == "1" else "0" for bit in value), 2)
        raw += value.to_bytes(size, "little")
    return np.frombuffer(raw, lane_type).reshape(-1, lanes), unknown


def read_probe(path: Path, lanes: int) -> dict[str, Beats]:
    """Cycles count the clock's rising edges from the start of the trace."""
    check_readable(path, "trace")
    with _reading(path):
        variables = _find_core(pywellen.Waveform(str(path)), path)
        for stage in STAGES:
            width = variables[f"probe_{stage}_data"].bitwidth
            if width != (wanted := 8 * LANE_TYPES[stage].itemsize * lanes):
                raise InputError(
                    f"{path}: probe_{stage}_data has {width} bits, and this config's has {wanted}; "
                    "give the --config that was simulated"
                )
        changes = {name: _Changes(variable) for name, variable in variables.items()}

    clock = changes["clk"]
    edges = clock.times[clock.equals(0)[:-1] & clock.equals(1)[1:]]
    beats = {}
    for stage in STAGES:
        valid, data = changes[f"probe_{stage}_valid"], changes[f"probe_{stage}_data"]
        cycles = np.flatnonzero(valid.equals(1)[valid.before(edges)])
        values = [data.values[index] for index in data.before(edges[cycles])]
        beats[stage] = Beats(cycles, *_lanes(values, stage, lanes))
    return beats
