"""An estimate of a program's cycles from its commands, with no simulation.

It follows the sequencer: commands issue in order, and each engine does its own in order. The
constants were fitted to simulations under the counting rule of docs/performance.md.
"""

from zeropoint.isa.commands import COMMAND_BYTES, Load, ResultType, Run, Store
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


def estimate_cycles(program: Program) -> int:
    spans = (segment.image for segment in program.core_segments)
    return sum(_image_cycles(program.image[s.start : s.stop], program.config) for s in spans)


def _image_cycles(image: bytes, config: Config) -> int:
    ends: dict[type, list[float]] = {Load: [], Store: [], Run: []}
    free = dict.fromkeys(ends, 0.0)  # when each engine can begin its next command
    taken = dict.fromkeys(ends, 0.0)  # when it began its last one, and so has room for another
    now, fetch = float(_START), COMMAND_BYTES // config.bus_bytes
    for command, waits in decode_with_waits(image):
        kind = type(command)
        for done, unfinished in zip(ends.values(), vars(waits).values(), strict=True):
            if len(done) > unfinished:
                now = max(now, done[-1 - unfinished])
        now = max(now + max(_ISSUE, fetch), taken[kind])
        if free[Load] > now:
            free[Load] += fetch  # commands share the read channel with loads
        taken[kind] = max(now, free[kind])
        if isinstance(command, Run):
            now = taken[kind]  # the array has no queue
            free[kind] = taken[kind] + _run_cycles(command, config) + _DRAIN
            ends[kind].append(free[kind])
        else:
            free[kind] = taken[kind] + _copy_cycles(command, config)
            ends[kind].append(free[kind] + _LATENCY + _COPY_DELAY)
    return round(max([now, *(done[-1] for done in ends.values() if done)]))


def _run_cycles(run: Run, config: Config) -> int:
    """A pixel takes its sum's beats, or as long as its results need to leave."""
    width = config.rows if run.mode in (MacMode.DOT, MacMode.LOOKUP) else config.depthwise_lanes
    beats = (run.last_kernel_y + 1) * (run.last_kernel_x + 1)
    beats *= run.last_span_byte // config.columns + 1
    full, last_lane = divmod(run.last_channel, width)
    lanes = config.requant_lanes
    spacing = 1 if run.result_type == ResultType.CODES else lanes
    leaving, last_leaving = width // lanes * spacing, (last_lane // lanes + 1) * spacing
    pixel = full * max(beats, leaving) + max(beats, last_leaving)
    return (run.last_y + 1) * (run.last_x + 1) * pixel


def _copy_cycles(copy: Load | Store, config: Config) -> float:
    """A row takes its words, or its share of the latency if it is short."""
    words = (copy.offset % config.bus_bytes + copy.last_byte) // config.bus_bytes + 1
    rows = (copy.last_row + 1) * (copy.last_plane + 1)
    return rows * max(words, (_LATENCY + _COPY_DELAY / 2) / _OPEN_BURSTS)
