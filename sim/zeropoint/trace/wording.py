"""A verdict in words, for the terminal and for the page."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from zeropoint.errors import quoted
from zeropoint.model.layers import Layer
from zeropoint.model.schedule import Schedule
from zeropoint.trace.comparator import Mismatch
from zeropoint.trace.verdict import StageState, StageVerdict, TraceVerdict

UNEXPLAINED = "no known mistake explains every difference"
_STATES = {
    StageState.EQUAL: "equals golden",
    StageState.WRONG: "WRONG",
    StageState.FOLLOWS: "right for the values that it got",
    StageState.NOT_JUDGED: "differs from golden; correct the stage before it to judge this one",
}


def counted(verdict: TraceVerdict) -> str:
    written = f", with {verdict.written:,} bytes written to memory" if verdict.written else ""
    return f"{verdict.compared:,} of {verdict.expected:,} values compared{written}"


def _runs(numbers: Sequence[int]) -> str:
    """Such as "0, 3 to 7"."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda at: at[1] - at[0]))
    return ", ".join(str(run[0]) + f" to {run[-1]}" * (len(run) > 1) for run in runs)


def left_out(schedule: Schedule, layers: Sequence[Layer]) -> Iterator[str]:
    """What the compiler removed, so that no trace has it."""
    for own in schedule.dropped:
        kinds = {"proved constant": own.constant, "read by nothing": own.unread}
        if lists := [f"{kind}: {_runs(channels)}" for kind, channels in kinds.items() if channels]:
            count = f"{own.count} of {own.channels} channels"
            yield f"layer {own.layer} leaves out {count}; {'; '.join(lists)}"
    if any(own.count for own in schedule.dropped):
        yield "a program compiled with --keep-channels computes every channel"
    hidden = [index for index in range(len(layers)) if not schedule.shows(index)]
    if parts := [index for index in hidden if schedule.carrier(index) != index]:
        yield f"parts of a later layer's table, which have no beats: layer {_runs(parts)}"
    if folded := [index for index in hidden if index not in parts]:
        yield f"copies that became addresses, and so have no beats: layer {_runs(folded)}"


def _element(index: tuple[int, ...]) -> str:
    if len(index) == 4:
        return f"(y, x, channel) = {index[1:]}" + f" of image {index[0]}" * (index[0] > 0)
    return str(list(index))


def _value(code: float | None, real: float | None) -> str | None:
    return None if code is None else str(code) + ("" if real is None else f" (real {real:.6g})")


def facts(found: Mismatch) -> dict[str, str]:
    """What is known of a mismatch, by label."""
    where = [f"at {found.time_ns:.15g} ns"] if found.time_ns is not None else []
    where += [f"on line {found.line}"] if found.line is not None else []
    where += [f"in inference {found.inference}"] if found.inference else []
    layer = [] if found.layer_index is None else [str(found.layer_index)]
    layer += [] if found.layer is None else [quoted(found.layer.partition(";")[0] or found.layer)]
    numbers = {
        "accumulator": found.accumulator,
        "multiplier": None if found.multiplier is None else f"{found.multiplier:.9g}",
        "zero point": found.zero_point,
    }
    known = {
        "cycle": None if found.cycle is None else ", ".join([str(found.cycle), *where]),
        "layer": " ".join(layer),
        "stage": found.stage,
        "element": None if found.index is None else _element(found.index),
        "expected": _value(found.expected, found.expected_real),
        "actual": _value(found.got, found.got_real),
        "behind it": ", ".join(f"{name} {n}" for name, n in numbers.items() if n is not None),
    }
    return {label: text for label, text in known.items() if text}


def faults(verdict: TraceVerdict) -> list[TraceVerdict | StageVerdict]:
    """Each has a first mismatch. Only the stages of a layer can show more than one."""
    return [own for own in verdict.stages or [verdict] if own.first_mismatch]


def headline(verdict: TraceVerdict) -> str:
    """Of a verdict that fails."""
    assert verdict.first_mismatch
    first = verdict.first_mismatch
    return (
        f"the first wrong stage is {first.stage}: {first.cause}" if verdict.stages else first.cause
    )


def stage_states(verdict: TraceVerdict) -> list[tuple[str, str]]:
    first = verdict.first_mismatch and verdict.first_mismatch.stage
    further = "WRONG, by a fault of its own"
    return [
        (own.stage, further if own.first_mismatch and own.stage != first else _STATES[own.state])
        for own in verdict.stages
    ]


def findings(verdict: TraceVerdict | StageVerdict) -> list[tuple[str, str]]:
    """The diagnosis, as labels and sentences."""
    hints = verdict.hints or [UNEXPLAINED] * bool(verdict.pattern)
    pattern = [("pattern", verdict.pattern)] if verdict.pattern else []
    return [("hint", hint) for hint in hints] + pattern
