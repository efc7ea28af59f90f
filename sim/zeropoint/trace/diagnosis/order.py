"""Mistakes that leave the values right, and put them in the wrong place."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from zeropoint.model.tensor import Array
from zeropoint.trace.comparator import Beats, Difference

GROUPS = (2, 4, 8, 16, 32)  # counts of values that share a word
MOST_LAG = 32  # cycles between data and its valid
_LAGS = sorted(range(-MOST_LAG, MOST_LAG + 1), key=abs)[1:]
_MOST_SHIFT = 64  # tried one by one; a longer shift is searched for
_EVIDENCE = 3  # wrong beats that a mistake must put right, as fewer could be chance
_GLANCE = 64  # beats that are looked at before all are
_MOST_EDITED = 1 << 21  # beats that are followed one by one


@dataclass(frozen=True)
class BeatRun:
    """Beats as they came, and [beat, lane] as they should have come.

    `complete` says that no beat of either follows. `sample` gives the data at any cycles, and
    `shown` a cycle's number as the user sees it.
    """

    got: Beats
    want: Array
    used: Array
    complete: bool
    sample: Callable[[Array], Beats] | None = None
    shown: Callable[[int], int] = int

    def differing(self, got: Beats, start: int = 0) -> Array:
        """[beat, lane], for beats that should be those from `start` on."""
        got = got[: max(0, len(self.want) - start)]
        beats = slice(start, start + len(got))
        return np.asarray(((got.values != self.want[beats]) | got.unknowns) & self.used[beats])

    @cached_property
    def wrong(self) -> Array:
        return np.flatnonzero(self.differing(self.got).any(1))


class Shift(str):
    """The words for a shift by some values."""


def channels_first(image: Array) -> Array:
    return np.moveaxis(image, -1, 1)


def reversed_groups(values: Array, size: int) -> Array | None:
    return None if values.size % size else values.reshape(-1, size)[:, ::-1]


def _plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _varies(values: Array) -> bool:
    """One value throughout would fit in any order."""
    return bool((values != values[:1]).any())


def _lag(run: BeatRun) -> Iterator[str]:
    cycles, shared = run.got.cycles, min(len(run.got), len(run.want))
    changes = np.count_nonzero((run.want[1:shared] != run.want[: max(0, shared - 1)]).any(1))
    if not run.sample or len(run.wrong) < max(_EVIDENCE, int(changes) // 8):
        return
    first = int(run.wrong[0])
    for lag in _LAGS:
        glance = run.sample(cycles[first : first + _GLANCE] + lag)
        if run.differing(glance, first).any():
            continue
        if not run.differing(run.sample(cycles[:shared] + lag)).any():
            yield f"equals {_lag_words(lag)}"
            return


def blanked_lag(run: BeatRun) -> list[str]:
    """Data that is 0 between beats shows a lag only where one beat gets another's."""
    got = run.got[: min(len(run.want), _MOST_EDITED)]
    idle = np.setdiff1d(got.cycles[:-1] + 1, got.cycles)
    if not run.sample or not len(idle) or run.sample(idle).values.any():
        return []
    for lag in _LAGS:
        sources = np.searchsorted(got.cycles, got.cycles - lag).clip(max=len(got) - 1)
        takers = np.flatnonzero(got.cycles[sources] == got.cycles - lag)
        if 4 * len(takers) < len(got) or np.isin(takers, run.wrong).sum() < 2 * _EVIDENCE:
            continue
        due, matters = run.want[sources[takers]], run.used[sources[takers]] & run.used[takers]
        differs = (got.values[takers] != due) | got.unknowns[takers]
        if _varies(due[matters]) and not (differs & matters).any():
            return [f"looks like {_lag_words(lag)}"]
    return []


def _lag_words(lag: int) -> str:
    return (
        f"golden shifted by {_plural(abs(lag), 'cycle')}: "
        f"the data comes that long {'after' if lag > 0 else 'before'} its valid"
    )


def _shift_candidates(run: BeatRun) -> list[int]:
    """In values; a positive one means that they come late."""
    got, want, lanes = run.got.values.ravel(), run.want.ravel(), run.want.shape[1]
    near = {step * size for step in range(-_MOST_SHIFT, _MOST_SHIFT + 1) for size in (1, lanes)}
    for needle, haystack, sign in ((got, want, -1), (want, got, 1)):
        start, stop = len(needle) // 4, 3 * len(needle) // 4 + 1
        at = haystack.tobytes().find(needle[start:stop].tobytes())
        if at >= 0 and at % got.itemsize == 0:
            near.add(sign * (at // got.itemsize - start))
    return sorted(near - {0}, key=abs)


def _shift(run: BeatRun) -> Iterator[str]:
    got, unknown = run.got.values.ravel(), run.got.unknowns.ravel()
    want, used, lanes = run.want.ravel(), run.used.ravel(), run.want.shape[1]
    wrong = np.flatnonzero(run.differing(run.got))

    def fits(start: int, stop: int, shift: int) -> bool:
        own, due = slice(start, stop), slice(start - shift, stop - shift)
        return not (((got[own] != want[due]) | unknown[own]) & used[due]).any()

    for shift in _shift_candidates(run) if len(wrong) > 1 else []:
        start, stop = max(0, shift), min(len(got), len(want) + shift)
        first, last = np.searchsorted(wrong, [start, stop])
        if last - first < 2 or 2 * (stop - start) < min(len(got), len(want)):
            continue
        glance = int(wrong[first])
        if not (fits(glance, min(stop, glance + _GLANCE), shift) and fits(start, stop, shift)):
            continue
        due = slice(start - shift, stop - shift)
        if _varies(want[due][used[due]]):
            size = _plural(abs(shift), "value")
            size += f" ({_plural(abs(shift) // lanes, 'beat')})" * (lanes > 1 and not shift % lanes)
            if shift > 0:
                yield Shift(
                    f"equals golden shifted by {size}: that many come before the tensor's first"
                )
            else:
                yield Shift(
                    f"equals golden shifted by {size}: the first are missing; "
                    "for a capture that starts late, add --align"
                )
            return


def _as_numbers(rows: Array) -> list[int]:
    size, packed = rows.shape[1] * rows.itemsize, rows.tobytes()
    return [int.from_bytes(packed[at : at + size]) for at in range(0, len(packed), size)]


def _edits(run: BeatRun, doubling: bool) -> list[int] | None:
    """The beats of the trace that are doubles, or that follow a gap, if nothing else is wrong."""
    first = int(run.wrong[0]) if len(run.wrong) else min(len(run.got), len(run.want))
    before, end = max(0, first - 1), first + _MOST_EDITED
    got, want = _as_numbers(run.got.values[before:end]), _as_numbers(run.want[before:end])
    masks = _as_numbers(-run.used[before:end].astype(run.want.dtype))
    want = [value & mask for value, mask in zip(want, masks, strict=True)]
    edits, evidence, due = [], 0, first - before
    for beat in range(first - before, len(got)):
        value = got[beat]
        if due == len(want) and not run.complete:
            break
        if doubling and (due == len(want) or value & masks[due] != want[due]):
            if not beat or value != got[beat - 1]:
                return None
            edits.append(before + beat)
            continue
        while due < len(want) and value & masks[due] != want[due]:
            edits.append(before + beat)
            due += 1
        if due == len(want):
            return None
        evidence += beat >= len(want) or value & masks[beat] != want[beat]
        due += 1
    if run.differing(run.got[end:], before + due).any():  # too long to follow, so it must be right
        return None
    adds_up = run.complete and len(run.got) == len(run.want) + len(edits) * (doubling or -1)
    one_place = len(set(edits)) == 1 and adds_up and (len(edits) == 1 or evidence >= _EVIDENCE)
    return edits if one_place or evidence >= max(_EVIDENCE, len(edits) // 4) else None


def _dropped_or_doubled(run: BeatRun) -> Iterator[str]:
    if run.got.unknowns[: len(run.want)][run.used[: len(run.got)]].any():
        return
    for doubling, kind, place in ((True, "doubled", "at"), (False, "dropped", "before")):
        edits = _edits(run, doubling)
        if edits and (doubling or edits[-1] > 0 or len(edits) == 1):
            cycle = run.shown(int(run.got.cycles[edits[0]]))
            many = len(edits) > 1
            count = f"{len(edits):,} {kind} beats, the first" if many else f"a {kind} beat"
            yield f"equals golden with {count} {place} cycle {cycle}"


def _reversal(run: BeatRun) -> Iterator[str]:
    got, lanes = run.got, run.want.shape[1]

    def fits(change: Callable[[Array], Array], beats: int) -> bool:
        part = got[:beats]
        values, unknown = (change(a).reshape(-1, lanes) for a in (part.values, part.unknowns))
        return not run.differing(Beats(part.cycles, values, unknown)).any()

    if run.differing(got).sum() < 2 or not _varies(run.want[: len(got)][run.used[: len(got)]]):
        return
    for size in dict.fromkeys((lanes, *GROUPS, 1)):
        step = int(np.lcm(size, lanes)) // lanes
        beats = min(len(got), len(run.want)) // step * step
        if run.wrong[-1] >= beats:
            continue
        within = "each beat" if size == lanes else f"each {size} values"
        if size > 1 and fits(lambda a: a.reshape(-1, size)[:, ::-1], beats):  # noqa: B023
            yield f"equals golden with reversed byte lanes: {within} in the opposite order"
            return
        if fits(lambda a: a.byteswap().reshape(-1, size)[:, ::-1], beats):  # noqa: B023
            within = "each value" if size == 1 else within
            yield f"equals golden with reversed byte lanes: the bytes of {within} in reverse"
            return


def order_mistakes(run: BeatRun) -> list[str]:
    if not len(run.got) or not len(run.want):
        return []
    tries = (_lag, _shift, _dropped_or_doubled, _reversal)
    return [words for tried in tries for words in tried(run)]


def layout_mistakes(difference: Difference) -> list[str]:
    image = difference.expected
    forms = [image] if image.ndim > 3 else [image[None], image]
    for form in (form for form in forms if form.ndim > 2):
        if difference.fits(channels_first(form)):
            return ["equals golden in NCHW order in place of NHWC: channel by channel"]
        if difference.fits(np.moveaxis(form, 1, -1)):
            return ["equals golden in NHWC order, if the expected tensor is NCHW"]
    return []
