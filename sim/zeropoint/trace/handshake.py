"""From valid and ready to beats, and the rules that a stalled stream must keep."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from zeropoint.errors import printable
from zeropoint.model.tensor import Array
from zeropoint.trace.comparator import Mismatch, earliest
from zeropoint.trace.recording import CYCLE, HIGH, LOW, UNKNOWN, Track

SPAN = 1 << 20  # cycles that are looked at in one piece


@dataclass
class Handshake:
    """One stream, followed span by span. Without valid or ready, each counts as high."""

    payload: Mapping[str, Track]
    valid: Track | None = None
    ready: Track | None = None
    reset: Track | None = None
    name: str = "valid"
    fault: Mismatch | None = field(default=None, init=False)
    _begun: bool = field(default=False, init=False)

    def follow(self, start: int, stop: int) -> Array:
        """The cycles of the beats from `start` to before `stop`. The first fault is kept."""
        spans = (self._follow(at, min(at + SPAN, stop)) for at in range(start, stop, SPAN))
        return np.concatenate([np.zeros(0, CYCLE), *spans])

    def stalled(self, start: int, stop: int) -> Array:
        offered = self.valid.levels(start, stop) == HIGH if self.valid else True
        waiting = self.ready.levels(start, stop) == LOW if self.ready else False
        return np.broadcast_to(offered & waiting, stop - start)

    def _follow(self, start: int, stop: int) -> Array:
        def levels(track: Track | None, absent: int) -> Array:
            """From the cycle before `start`, whose stall binds the first."""
            if track is None:
                return np.full(stop - start + 1, absent, np.uint8)
            return track.levels(start - 1, stop)

        running = levels(self.reset, LOW) == LOW
        valid = np.where(running, levels(self.valid, HIGH), np.uint8(LOW))
        ready = levels(self.ready, HIGH)
        offered = valid == HIGH
        beats = np.flatnonzero(offered[1:] & (ready[1:] == HIGH))
        if self.fault is None:
            # Until the first beat, a design that has not been reset may show X.
            begin = 0 if self._begun else beats[0] if len(beats) else len(valid)
            unknown = ((valid == UNKNOWN) | offered & (ready == UNKNOWN))[1:]
            unknown[:begin] = False
            held = np.flatnonzero(offered[:-1] & (ready[:-1] == LOW) & running[1:])
            self.fault = self._first_fault(start, np.flatnonzero(unknown), held, valid[1:])
        self._begun = self._begun or len(beats) > 0
        return (start + beats).astype(CYCLE)

    def _first_fault(
        self, start: int, unknown: Array, held: Array, valid: Array
    ) -> Mismatch | None:
        """`held` are the cycles after a stall. All three count from `start`."""
        held = held[held + start > 0]
        name = printable(self.name)
        found = {
            f"{name} dropped while stalled, before ready took the beat": held[valid[held] == LOW],
            f"{name} or its ready is X or Z, so a beat may be lost": unknown,
        }
        still = start + held[valid[held] == HIGH]
        for label, track in self.payload.items():
            changed = still[track.at(still).differs(track.at(still - 1))] - start
            found[f"{printable(label)} changed while stalled, with valid high and ready low"] = (
                changed
            )
        return earliest(
            [Mismatch(cause, cycle=start + int(at[0])) for cause, at in found.items() if len(at)]
        )
