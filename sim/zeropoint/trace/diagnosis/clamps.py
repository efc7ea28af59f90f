"""Mistakes in the saturation and the ReLU."""

import numpy as np

from zeropoint.mistakes import Tries, relus, requantizers
from zeropoint.trace.diagnosis.evidence import Evidence
from zeropoint.trace.diagnosis.layer_run import Scaling


def _extremes(evidence: Evidence) -> tuple[int, int] | None:
    """Of the wrong stage. One value throughout shows no clamp."""
    got = evidence.difference.got[evidence.difference.seen]
    return (int(got.min()), int(got.max())) if got.min() < got.max() else None


def saturations(_: Scaling, evidence: Evidence) -> Tries:
    own = evidence.run.requantizer
    if own and "requant" in evidence.seen and (extremes := _extremes(evidence)):
        yield from requantizers.saturations(own, *extremes)


def activations(evidence: Evidence) -> Tries:
    own, extremes, difference = evidence.run.clamp, _extremes(evidence), evidence.difference
    if not extremes or np.ptp(own.lower) or np.ptp(own.upper):
        return
    # Without the stage before it, a bound of the saturation looks the same.
    name = "a ReLU" if "requant" in evidence.seen else "a ReLU or a saturation"
    known = ", the input's zero point," * (extremes[0] == evidence.run.operator.input.zero_point)
    yield from relus.absent(own)
    yield from relus.other_bounds(own, *extremes, name, known)
    yield from relus.other_functions(own, int(difference.got[difference.wrong][0]))
