"""Mistakes in the saturation and the ReLU."""

import numpy as np

from zeropoint.model.tensor import Array, code_range
from zeropoint.trace.diagnosis.evidence import Evidence, Tries
from zeropoint.trace.diagnosis.layer_run import Scaling

_MOST_LEAK = 4  # bits


def _extremes(evidence: Evidence) -> tuple[int, int] | None:
    """Of the wrong stage. One value throughout shows no clamp."""
    got = evidence.difference.got[evidence.difference.seen]
    return (int(got.min()), int(got.max())) if got.min() < got.max() else None


def saturations(scaling: Scaling, evidence: Evidence) -> Tries:
    if "requant" in evidence.seen and (extremes := _extremes(evidence)):
        (least, most), (lowest, highest) = extremes, code_range(evidence.run.golden.requant.dtype)
        for lower, upper in ((least, highest), (lowest, most), extremes):
            words = f"saturation at {lower} and {upper} in place of {lowest} and {highest}"
            yield words, np.clip(scaling.codes(), lower, upper)


def relus(evidence: Evidence) -> Tries:
    run, extremes = evidence.run, _extremes(evidence)
    codes, (lower, upper) = run.golden.requant.astype(np.int64), run.bounds.astype(np.int64)
    if not extremes or np.ptp(lower) or np.ptp(upper):
        return
    (least, most), lower, upper = extremes, int(lower.flat[0]), int(upper.flat[0])
    lowest, highest = code_range(run.golden.requant.dtype)
    # Without the stage before it, a bound of the saturation looks the same.
    name = "a ReLU" if "requant" in evidence.seen else "a ReLU or a saturation"
    yield f"no ReLU, which should clamp at {lower} and {upper}", codes
    yield f"a ReLU without its upper bound, {upper}", np.maximum(codes, lower)
    known = {run.operator.input.zero_point: ", the input's zero point,"}
    words = f"{name} that clamps from below at {least}{known.get(least, '')} in place of {lower}"
    yield words, np.clip(codes, least, upper)
    yield (
        f"{name} that clamps from above at {most} in place of {upper}",
        np.clip(codes, lower, most),
    )
    words = f"{name} that clamps at {least} and {most} in place of {lower} and {upper}"
    yield words, np.clip(codes, least, most)
    if lower == lowest:
        return

    def below(values: Array | int, limit: int = lower) -> Array:
        return np.clip(np.where(codes < limit, values, codes), lowest, upper)

    yield "a ReLU that takes the minimum in place of the maximum", np.minimum(codes, lower)
    yield "a ReLU that gives the absolute value", below(2 * lower - codes)
    for bits in range(1, _MOST_LEAK + 1):
        yield f"a leaky ReLU, with a slope of 1/{1 << bits}", below(lower + (codes - lower >> bits))
    code = int(evidence.difference.got[evidence.difference.wrong][0])
    for limit in (lower, lower + 1):
        yield f"a ReLU that gives {code} in place of {lower}", below(code, limit)
    words = f"a ReLU that subtracts the zero point ({lower}), and does not add it again"
    yield words, np.minimum(np.maximum(codes - lower, 0), highest)
