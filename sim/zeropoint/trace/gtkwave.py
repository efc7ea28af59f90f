"""A GTKWave save file that groups the core's signals."""

import hashlib
import io
import os
from pathlib import Path

from vcd.gtkw import GTKWSave

from zeropoint.files.writing import write_file
from zeropoint.model.layers import STAGES
from zeropoint.trace.readers.source import Signal
from zeropoint.trace.readers.waveform import Waveform

VERSION = 1
_GROUPS = {  # by the start of the names; the buses' groups are closed
    "control": ("clk", "rst", "irq", "probe_events"),
    **{stage: (f"probe_{stage}_",) for stage in STAGES},
    "memory reads": ("m_axi_ar", "m_axi_r"),
    "memory writes": ("m_axi_aw", "m_axi_w", "m_axi_b"),
    "registers": ("s_axi_",),
}
_ZOOM = -6.0  # some tens of cycles


def _stamp(body: bytes) -> bytes:
    return f"[*] zeropoint {VERSION} {hashlib.sha256(body).hexdigest()}\n".encode()


def _is_ours(path: Path) -> bool:
    """Whether the file is as we wrote it. GTKWave drops the stamp when the user saves."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.readline(200) == _stamp(file.read(1 << 20))


def _in_order(signals: list[Signal], starts: tuple[str, ...]) -> list[Signal]:
    def rank(signal: Signal) -> tuple[bool, bool, str]:
        return not signal.name.endswith("valid"), not signal.name.endswith("ready"), signal.name

    return [s for start in starts for s in sorted(signals, key=rank) if s.name.startswith(start)]


def write_save_file(trace: Path, marker_ns: int | None = None) -> Path | None:
    """Write it beside the trace, unless the user has a file of that name."""
    path = trace.with_suffix(".gtkw")
    if os.path.lexists(path) and not _is_ours(path):
        return None
    signals = list({signal.name: signal for signal in Waveform(trace).signals}.values())
    text = io.StringIO()
    save = GTKWSave(text)
    if (name := os.path.abspath(trace)).isprintable() and '"' not in name:
        save.dumpfile(name)
        save.savefile(str(path))
    save.timestart(max(0, (marker_ns or 0) - 100))
    save.zoom_markers(_ZOOM, -1 if marker_ns is None else marker_ns)
    for group, starts in _GROUPS.items():
        with save.group(group, closed="axi" in starts[0]):
            for signal in _in_order(signals, starts):
                bits = f"[{signal.width - 1}:0]" if signal.width and signal.width > 1 else ""
                save.trace(signal.full_name + bits)
    body = text.getvalue().encode()
    write_file(path, _stamp(body) + body)
    return path
