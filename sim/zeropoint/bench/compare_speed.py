"""How fast `compare` is on a large VCD, beside pywellen alone on the same signals."""

import math
import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from zeropoint.bench.speed import ZEROPOINT, run_timed, save_inputs
from zeropoint.model.model import Model

_TRACE = "run.vcd"
_REPEATS = 2  # of each command, in turns; the quicker counts
_OPEN = f"""
import sys, pywellen
waveform = pywellen.Waveform({_TRACE!r}, stream_only={{}})
wanted = [variable for variable in waveform.all_vars() if variable.full_name in sys.argv]
"""
_PYWELLEN = {
    "pywellen streams them": _OPEN.format(True)
    + "waveform.stream_changes(lambda time, signal, value: None, wanted)",
    "pywellen loads them, and gives their values": _OPEN.format(False)
    + "for variable in wanted:\n    for change in variable.signal: pass",
    "pywellen loads them, and gives no value": _OPEN.format(False)
    + "signals = [variable.signal for variable in wanted]",
}


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int


@dataclass(frozen=True)
class CompareSpeed:
    trace_bytes: int
    values: int
    runs: dict[str, Cost]


def _signals_read(trace: Path) -> list[str]:
    from zeropoint.trace.probe import find_core
    from zeropoint.trace.readers import open_trace

    source = open_trace(trace)
    widths = {signal.name: signal.width or 0 for signal in source.signals}
    ports = find_core(source, widths["probe_pool_data"] // 8, widths["m_axi_wstrb"], None, None)
    return [pick.signal.full_name for pick in (*ports.picks.values(), ports.clock) if pick]


def measure_compare(model: Model, megabytes: int, flags: Sequence[str]) -> CompareSpeed:
    """The trace is what `sim` writes for as many random inputs as reach the size."""
    from zeropoint.trace.readers.vcd_pieces import PIECE_BYTES, count_processes

    with tempfile.TemporaryDirectory(prefix="zeropoint-") as name:
        folder, source, count = Path(name), os.path.abspath(model.name), 1
        trace = folder / _TRACE
        for _ in range(2):
            inputs = save_inputs(model, count, folder / "inputs.npz")
            run_timed([*ZEROPOINT, "sim", source, *inputs, "--trace", _TRACE, *flags], folder)
            count = math.ceil(count * megabytes * 1e6 / trace.stat().st_size)
        compare = [*ZEROPOINT, "compare", _TRACE, "--model", source, *inputs, "--json", *flags]
        commands = {"compare": compare} | {
            label: [sys.executable, "-c", script, *_signals_read(trace)]
            for label, script in _PYWELLEN.items()
        }
        rounds = [
            {label: run_timed(command, folder) for label, command in commands.items()}
            for _ in range(_REPEATS)
        ]
        # Only the largest process's peak is known, so each of compare's is counted as that large.
        processes = {"compare": 1 + count_processes(trace.stat().st_size // PIECE_BYTES + 1)}
        runs = {
            label: Cost(
                min(one[label].seconds for one in rounds),
                min(one[label].cpu_seconds for one in rounds),
                max(one[label].peak_bytes for one in rounds) * processes.get(label, 1),
            )
            for label in commands
        }
        return CompareSpeed(trace.stat().st_size, rounds[0]["compare"].json["compared"], runs)
