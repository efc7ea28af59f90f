"""Finding signals by the names that users give, and by the names that they usually have."""

import difflib
import re
from collections.abc import Iterable, Sequence

from zeropoint.errors import InputError, printable, quoted
from zeropoint.trace.readers.source import Pick, Signal, Source

NO_SIGNAL = "none"
_BITS = re.compile(r"(.+?)\s*\[(\d{1,5})(?:(?::|\.\.)(\d{1,5}))?\]")
_USUAL_CLOCKS = ("clk", "clock", "aclk", "clk_i", "i_clk")
_CLOCK = re.compile(r"(\w*_)?[a-z]?(clk|clock)(_?(i|in|sys|core|\d+\w*))?|\w*clk")
_LISTED = 6

Scope = tuple[str, ...]


def listed(signals: Sequence[Signal]) -> str:
    names = ", ".join(quoted(signal.full_name) for signal in signals[:_LISTED])
    return names + (f" and {len(signals) - _LISTED:,} more" if len(signals) > _LISTED else "")


def _path(name: str) -> list[str]:
    return [part.rpartition(":")[2] for part in re.split(r"[/|.]", name.strip("/"))]


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()


def _matching(source: Source, name: str) -> list[Signal]:
    """By the whole name, else by its end, else by its end in any letter case."""
    if whole := [signal for signal in source.signals if signal.full_name == name]:
        return whole
    parts = _path(name)
    for spell in (str, _loosely):
        wanted = [spell(part) for part in parts]
        found = [
            signal
            for signal in source.signals
            if spell(signal.name) == wanted[-1]
            and [spell(part) for part in (*signal.scope, signal.name)[-len(parts) :]] == wanted
        ]
        if found:
            return found
    return []


def has_signal(source: Source, name: str) -> bool:
    return bool(_matching(source, name))


def _shared(first: Scope, second: Scope) -> int:
    pairs = zip(first, second, strict=False)
    return next((n for n, (a, b) in enumerate(pairs) if a != b), min(len(first), len(second)))


def nearest(signals: Sequence[Signal], near: Scope = ()) -> list[Signal]:
    """Those closest to a scope, and of them the outermost; each net once."""

    def distance(signal: Signal) -> tuple[int, int]:
        return -_shared(signal.scope, near), len(signal.scope)

    least = min(map(distance, signals), default=None)
    return list({s.key: s for s in reversed(signals) if distance(s) == least}.values())[::-1]


def _suggestions(source: Source, name: str) -> str:
    wanted = _loosely(_path(name)[-1])
    by_name: dict[str, list[Signal]] = {}
    for signal in source.signals:
        by_name.setdefault(_loosely(signal.name), []).append(signal)
    close = difflib.get_close_matches(wanted, by_name, _LISTED)
    close += [other for other in by_name if wanted in other and other not in close]
    if close:
        return f"did you mean {listed([s for other in close for s in nearest(by_name[other])])}?"
    return f"it has {listed(source.signals) or 'none'}"


def find_signal(source: Source, name: str, flag: str, near: Scope = ()) -> tuple[Signal, range]:
    """The signal, and the bits of it that the name selects; none stand for all."""
    found, bits = _matching(source, name), range(0)
    if not found and (sliced := _BITS.fullmatch(name)):
        ends = int(sliced[2]), int(sliced[3] or sliced[2])
        found, bits = _matching(source, sliced[1]), range(min(ends), max(ends) + 1)
        name = sliced[1]
    if not found:
        raise InputError(
            f"{source.path}: has no signal {quoted(name)} for {flag}; {_suggestions(source, name)}"
        )
    signal, *others = found = nearest(found, near)
    if others:
        raise InputError(
            f"{source.path}: {flag} {printable(name)} could be {listed(found)}; "
            "give more of its path"
        )
    if len(bits) == signal.width:  # its declared range, which need not end at bit 0
        return signal, range(0)
    if signal.width and bits.stop > signal.width:
        raise InputError(
            f"{source.path}: {quoted(signal.full_name)} has {signal.width} bits, and {flag} asks "
            f"for bit {bits.stop - 1}; count its bits from 0"
        )
    return signal, bits


def find_flag(source: Source, name: str, flag: str, near: Scope) -> Pick | None:
    """One bit. A leading `!` or `~` inverts it."""
    if name == NO_SIGNAL:
        return None
    signal, bits = find_signal(source, name.lstrip("!~"), flag, near)
    if (width := len(bits) or signal.width or 1) != 1:
        raise InputError(
            f"{source.path}: {quoted(signal.full_name)} has {width} bits, and {flag} needs one; "
            f"select it as in {quoted(signal.name + '[0]')}"
        )
    return Pick(signal, 1, bits.start, inverted=name[0] in "!~", whole=not bits)


def find_clock(source: Source, name: str | None, near: Scope) -> Pick | None:
    own = source.sample_clock
    if name is not None:
        pick = find_flag(source, name, "--clock", near)
        return own if pick and own and pick.signal == own.signal else pick
    if own:
        return own
    named = (signal for signal in source.signals if _CLOCK.fullmatch(signal.name.lower()))
    found = nearest([signal for signal in named if source.could_be_clock(signal)], near)
    found = [signal for signal in found if signal.name.lower() in _USUAL_CLOCKS] or found
    if len(found) > 1:
        raise InputError(f"{source.path}: the clock could be {listed(found)}; name it with --clock")
    return Pick(found[0], 1) if found else None


def in_scope(signals: Iterable[Signal], scope: Scope) -> dict[str, Signal]:
    return {signal.name.lower(): signal for signal in signals if signal.scope == scope}
