"""An estimate of a program's cycles from its commands, with no simulation.

It follows the sequencer: commands issue in order, and each engine does its own in order. The
constants were fitted to simulations under the counting rule of docs/performance.md.
"""

import math
from dataclasses import dataclass

from zeropoint.isa.commands import COMMAND_BYTES, Buffer, Load, ResultType, Run, Store
from zeropoint.isa.config import Config
from zeropoint.isa.encoding import decode_with_waits
from zeropoint.isa.modes import MacMode
from zeropoint.program.program import Program

_LATENCY = 32
_START = 75  # until the first command has arrived
_ISSUE = 5
_DRAIN = 55  # of the pipeline, after each tile
_COPY_DELAY = 20  # in the DMA, beside the memory's latency
_OPEN_BURSTS = 8
_TAIL: dict[type, int] = {Load: _LATENCY + _COPY_DELAY, Store: _LATENCY + _COPY_DELAY, Run: _DRAIN}


@dataclass
class _Span:
    """The time in which an engine works on a command, which is finished a `_TAIL` later."""

    start: float
    end: float
    ports: dict[type, float]  # its share of the activation memory's port for loads, and for stores


def estimate_cycles(program: Program) -> int:
    spans = (segment.image for segment in program.core_segments)
    return sum(_image_cycles(program.image[s.start : s.stop], program.config) for s in spans)


def _image_cycles(image: bytes, config: Config) -> int:
    spans: dict[type, list[_Span]] = {Load: [], Store: [], Run: []}
    now, fetch = float(_START), COMMAND_BYTES // config.bus_bytes
    for command, waits in decode_with_waits(image):
        for (kind, earlier), unfinished in zip(spans.items(), vars(waits).values(), strict=True):
            if len(earlier) > unfinished:
                now = max(now, earlier[-1 - unfinished].end + _TAIL[kind])
        own = spans[type(command)]
        last = own[-1] if own else _Span(0, 0, {})
        now = max(now + max(_ISSUE, fetch), last.start)  # an engine has room for one more
        if spans[Load] and spans[Load][-1].end > now:
            spans[Load][-1].end += fetch  # commands share the read channel with loads
        if isinstance(command, Run):
            now = max(now, last.end + _DRAIN)  # the array has no queue
            own.append(_run_span(command, now, config))
            for kind in (Load, Store):
                _hold_up(spans[kind][-2:], own[-1], kind)
        else:
            own.append(_copy_span(command, max(now, last.end), config))
            for run in spans[Run][-1:]:
                _hold_up(own[-1:], run, type(command))
    return round(max([now, *(own[-1].end + _TAIL[kind] for kind, own in spans.items() if own)]))


def _hold_up(copies: list[_Span], run: _Span, kind: type) -> None:
    """Copies that follow each other get only those cycles of their port that a run leaves."""
    free = 0.0
    for copy in copies:
        late = max(free - copy.start, 0)
        copy.start, copy.end = copy.start + late, copy.end + late
        start, spare = max(copy.start, run.start), 1 - run.ports[kind]
        if start < min(copy.end, run.end) and copy.ports[kind] > spare:
            pace = spare / copy.ports[kind]
            slowed = min(run.end - start, (copy.end - start) / pace if pace else math.inf)
            copy.end += slowed * (1 - pace)
        free = copy.end


def _run_span(run: Run, start: float, config: Config) -> _Span:
    """A pixel takes its sum's beats, or as long as its results need to leave."""
    width = config.rows if run.mode in (MacMode.DOT, MacMode.LOOKUP) else config.depthwise_lanes
    beats = (run.last_kernel_y + 1) * (run.last_kernel_x + 1)
    beats *= run.last_span_byte // (config.span_bytes if run.paired else config.columns) + 1
    full, last_lane = divmod(run.last_channel, width)
    lanes = config.requant_lanes
    spacing = 1 if run.result_type == ResultType.CODES else lanes
    leaving, last_leaving = width // lanes * spacing, (last_lane // lanes + 1) * spacing
    pixel = full * max(beats, leaving) + max(beats, last_leaving)
    writes = (full * leaving + last_leaving) / (4 if run.pool else 1)
    ports: dict[type, float] = {Load: writes / pixel, Store: (full + 1) * beats / pixel}
    return _Span(start, start + (run.last_y + 1) * (run.last_x + 1) * pixel, ports)


def _copy_span(copy: Load | Store, start: float, config: Config) -> _Span:
    """A row takes its words, or its share of the latency if it is short."""
    words = (copy.offset % config.bus_bytes + copy.last_byte) // config.bus_bytes + 1
    rows = (copy.last_row + 1) * (copy.last_plane + 1)
    each = max(words, (_LATENCY + _COPY_DELAY / 2) / _OPEN_BURSTS)
    port = words / each if copy.buffer == Buffer.ACTIVATIONS else 0
    return _Span(start, start + rows * each, {type(copy): port})
