"""Choosing one stream's signals: those that the user names, and the rest by their usual names."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from zeropoint.errors import InputError, printable
from zeropoint.trace.handshake import Handshake
from zeropoint.trace.readers.source import Pick, Signal, Source
from zeropoint.trace.signals import (
    find_clock,
    find_flag,
    find_signal,
    has_signal,
    in_scope,
    listed,
    nearest,
)

_DATA = re.compile(r"(.*?)(data|dat|payload|bits|value|dout|result)(_?o|_?out|_?i|_?in)?")
_OUTPUT = re.compile(r"(m\d*|o|out|output)(_.*)?|.*_(o|out)|dout|result|[qy]|out[a-z]+")
_INPUT = re.compile(r"(s\d*|i|in|input)(_.*)?|.*_(i|in)|din")
_FLAG = re.compile(r"(valid|ready|vld|rdy)$", re.IGNORECASE)
_LANE = re.compile(r"(.*?)\[?(\d{1,4})\]?")
_RESET = re.compile(r"(?:i_|sys_|[ms]_axis?_)?a?(?:rst|reset)(_?n|_b|_l)?(?:_?i)?")
_MOST_FLAGS = 200
_WORDS = {"valid": ("valid", "vld"), "ready": ("ready", "rdy")}


@dataclass(frozen=True)
class Names:
    """None is looked for by its usual name, and "none" is left out."""

    data: str | None = None
    valid: str | None = None
    ready: str | None = None
    clock: str | None = None
    reset: str | None = None


@dataclass(frozen=True)
class StreamPorts:
    """`data` are the signals of a beat, lowest lanes first, each with its bits if not all count."""

    data: list[tuple[Signal, range]]
    flags: dict[str, Pick]  # of valid, ready and reset, those that there are
    clock: Pick | None
    lacks_valid: bool = False  # none was named, and none was found


def _find_data(source: Source, name: str | None, flag: str) -> list[tuple[Signal, range]]:
    if name is not None:
        names = [name] if has_signal(source, name) else name.split(",")
        return [find_signal(source, one.strip(), flag) for one in names]
    signals = source.signals
    if source.all_are_data or (len(signals) == 1 and not _FLAG.search(signals[0].name)):
        if len(signals) > 1:
            source.notes.append(
                f"the {len(signals)} columns have no names and are read as lanes; "
                "--data takes a column's number"
            )
        return [(signal, range(0)) for signal in signals]
    wide = [s for s in signals if not source.is_flag(s) and not _FLAG.search(s.name)]
    found = nearest([signal for signal in wide if source.holds_numbers(signal)] or wide)
    for usual in (_OUTPUT, _DATA):
        found = [signal for signal in found if usual.fullmatch(signal.name.lower())] or found
    numbered = {(n[1], int(n[2])): s for s in found if (n := _LANE.fullmatch(s.name.lower()))}
    if len(numbered) == len(found) > 1 and len({stem for stem, _ in numbered}) == 1:
        return [(numbered[lane], range(0)) for lane in sorted(numbered)]
    if len(found) != 1:
        raise InputError(
            f"{source.path}: does not show which signal holds the values (it has "
            f"{listed(found or signals) or 'none'}); name it with --data"
        )
    return [(found[0], range(0))]


def _partner(source: Source, data: Signal, valid: Signal | None, role: str) -> Signal | None:
    """The valid or ready that stands beside the data, and is named as it is."""
    name, names = data.name.lower(), []
    for word in _WORDS[role]:
        if valid:
            names.append(re.sub("valid|vld", word, valid.name.lower()))
        if parts := _DATA.fullmatch(name):
            names.append(f"{parts[1]}{word}{parts[3] or ''}")
        names += [f"{name}_{word}", f"{name}{word}", f"{word}_{name}"]
    if not _INPUT.fullmatch(name) and not valid:
        forms = ("{}", "t{}", "out_{}", "o_{}", "{}_out", "{}_o")
        names += [form.format(word) for form in forms for word in _WORDS[role]]
    beside = in_scope(source.signals, (valid or data).scope)
    found = (beside[one] for one in names if one in beside and beside[one] != valid)
    return next((signal for signal in found if signal.width in (None, 1)), None)


def _reset(source: Source, data: Signal) -> Pick | None:
    beside = in_scope(source.signals, data.scope)
    found = [(signal, low) for name, signal in beside.items() if (low := _RESET.fullmatch(name))]
    if len(found) != 1 or not source.is_flag(found[0][0]):
        return None
    return Pick(found[0][0], 1, inverted=bool(found[0][1][1]))


def find_stream(source: Source, names: Names, data_flag: str = "--data") -> StreamPorts:
    data = _find_data(source, names.data, data_flag)
    first, flags = data[0][0], dict[str, Pick]()
    for role, name in (("valid", names.valid), ("ready", names.ready), ("reset", names.reset)):
        if name is not None:
            pick = find_flag(source, name, f"--{role}", first.scope)
        elif role == "reset":
            pick = _reset(source, first)
        else:
            valid = flags["valid"].signal if "valid" in flags else None
            pick = Pick(found, 1) if (found := _partner(source, first, valid, role)) else None
        flags |= {role: pick} if pick else {}
    clock = find_clock(source, names.clock, first.scope)
    for role, pick in (*flags.items(), ("clock", clock)):
        if pick and pick != source.sample_clock and getattr(names, role) is None:
            source.notes.append(f"{role} is {printable(str(pick))}; --{role} none leaves it out")
    return StreamPorts(data, flags, clock, names.valid is None and "valid" not in flags)


def possible_valids(
    source: Source, ports: StreamPorts, flags: list[Signal], is_right: Callable[[int], bool]
) -> list[str]:
    """Those of the one-bit signals, or of their inverses, that give a right count of beats."""
    scope, used = ports.data[0][0].scope, [*ports.flags.values(), ports.clock]
    nearest_first = sorted(flags, key=lambda signal: signal.scope != scope)
    nets = {signal.key: signal for signal in reversed(nearest_first[:_MOST_FLAGS])}
    for pick in filter(None, used):
        nets.pop(pick.signal.key, None)
    picks = [Pick(signal, 1, inverted=low) for low in (False, True) for signal in nets.values()]
    recording = source.record({str(pick): pick for pick in picks} | ports.flags, ports.clock)
    tracks = recording.tracks

    def beats(name: str) -> int:
        handshake = Handshake({}, tracks[name], tracks.get("ready"), tracks.get("reset"))
        return len(handshake.follow(0, recording.cycles))

    return sorted(name for name in map(str, picks) if (count := beats(name)) and is_right(count))
