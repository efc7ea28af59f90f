"""The latency between two stages of a capture, and the beats that it makes due.

A capture may start and end anywhere, so a stage's beats can simply stop. But each beat of a stage
has a partner in the stage before it: the last beat that it needs. The pairs that the capture holds
show the latency, and that says when the missing partner of any other beat should have come.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zeropoint.model.tensor import Array

_SLACK = 32  # cycles of a stall that no earlier beat hinted at


@dataclass(frozen=True)
class Placed:
    """A stage's beats, numbered on from `start` through repeats of a tensor of `period` beats."""

    cycles: Array
    start: int
    period: int
    stalled: Array  # the cycles in which its ready held a beat back

    @property
    def longest_gap(self) -> int:
        return int(np.diff(self.cycles).max(initial=0))


class Missing(NamedTuple):
    is_later: bool  # of the two stages, the later one lacks it
    beat: int
    cycle: int  # in which it was due


def missing_beat(earlier: Placed, later: Placed, needs: Array, cycles: int) -> Missing | None:
    """`needs` has the earlier stage's beat for each of one tensor's beats in the later one.

    The beats do not show which repeats of the tensor belong together. The nearest in time are
    taken, and a design that holds a whole tensor back is given the benefit of the doubt.
    """
    beats = later.start + np.arange(-1, len(later.cycles) + 1)  # and one beyond each end
    partners = beats // later.period * earlier.period + needs[beats % later.period] - earlier.start
    middle = len(later.cycles) // 2
    beside = int(earlier.cycles.searchsorted(later.cycles[middle]))
    nearest = round((beside - int(partners[middle + 1])) / earlier.period)
    first = -(int(partners[-2]) // earlier.period)
    last = (len(earlier.cycles) - 1 - int(partners[1])) // earlier.period
    nearest, found = min(max(nearest, first), last), []
    for repeat in (nearest, nearest - 1):
        shifted = partners + repeat * earlier.period
        paired = np.flatnonzero((shifted[1:-1] >= 0) & (shifted[1:-1] < len(earlier.cycles)))
        if len(paired):
            found.append(_beside_pairs(earlier, later, shifted, paired, cycles))
    return found[0] if found and all(found) else None


def _beside_pairs(
    earlier: Placed, later: Placed, partners: Array, paired: Array, cycles: int
) -> Missing | None:
    """Looks at the pair before the first whole one, and at that after the last."""
    latencies = later.cycles[paired].astype(np.int64) - earlier.cycles[partners[paired + 1]]
    least, most = int(latencies.min()), int(latencies.max())
    slack = max(most, 0) + 2 * min(earlier.longest_gap, later.longest_gap) + _SLACK
    for index, is_before in ((int(paired[0]) - 1, True), (int(paired[-1]) + 1, False)):
        partner = int(partners[index + 1])
        if 0 <= partner < len(earlier.cycles):
            own, beat = later, later.start + index
            due = int(earlier.cycles[partner]) + (least if is_before else most)
        elif 0 <= index < len(later.cycles):
            own, beat = earlier, earlier.start + partner
            due = int(later.cycles[index]) - (most if is_before else least)
        else:
            continue
        if is_before:
            due = min(due, int(own.cycles[0]) - 1)
            room = due
        else:
            due = max(due, int(own.cycles[-1]) + 1)
            room = cycles - due - int((own.stalled >= due).sum())
        if room > slack:
            return Missing(own is later, beat, due)
    return None
