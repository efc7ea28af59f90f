"""Where the errors of a tensor lie, and how large they are."""

import numpy as np

from zeropoint.model.tensor import Array
from zeropoint.trace.comparator import Difference

_AXES = {
    1: ("element",),
    2: ("row", "channel"),
    3: ("row", "column", "channel"),
    4: ("image", "row", "column", "channel"),
}
_LISTED = 6


def _spans(numbers: Array) -> str:
    """As in "0 to 3, 7", or "1, 5, ... 29 (one in 4)"."""
    steps = np.diff(numbers)
    if len(numbers) > 3 and steps[0] > 1 and (steps == steps[0]).all():
        return f"{numbers[0]}, {numbers[1]}, ... {numbers[-1]} (one in {steps[0]})"
    breaks = np.flatnonzero(steps > 1)
    firsts, lasts = numbers[np.r_[0, breaks + 1]], numbers[np.r_[breaks, -1]]
    pairs = zip(firsts[:_LISTED], lasts[:_LISTED], strict=True)
    listed = ", ".join(str(a) if a == b else f"{a} to {b}" for a, b in pairs)
    return listed + (f", ... ({len(numbers):,} in all)" if len(firsts) > _LISTED else "")


def _places(wrong: Array) -> list[str]:
    names = _AXES.get(wrong.ndim) or tuple(f"axis {axis} position" for axis in range(wrong.ndim))
    places = _border(wrong)
    told = ("row", "column") if places else ()
    for axis, name in enumerate(names):
        hit = np.flatnonzero(wrong.any(tuple(a for a in range(wrong.ndim) if a != axis)))
        if wrong.shape[axis] > 1 and name not in told:
            some = f"{name}{'s' * (len(hit) > 1)} {_spans(hit)}"
            places.append(f"every {name}" if len(hit) == wrong.shape[axis] else some)
    return places


def _border(wrong: Array) -> list[str]:
    """Rows and columns alone would say "every" of a frame around the image."""
    if wrong.ndim not in (3, 4):
        return []
    height, width = wrong.shape[-3:-1]
    y, x = np.nonzero(wrong.any(-1).reshape(-1, height, width).any(0))
    depth = int(np.min([y, x, height - 1 - y, width - 1 - x], 0).max()) + 1
    is_frame = len(y) >= height + width and 4 * depth <= min(height, width)
    return [f"only within {depth} of the border"] * is_frame


def _sizes(difference: Difference) -> list[str]:
    known = difference.wrong & ~difference.unknown
    got, want = (a[known].astype(np.int64) for a in (difference.got, difference.expected))
    facts = [f"{count:,} with X or Z"] if (count := int(difference.unknown.sum())) else []
    if len(got):
        least, most = int((got - want).min()), int((got - want).max())
        facts.append(f"off by {least:+,}" + (f" to {most:+,}" if most > least else ""))
    if len(got) > 1:
        flipped = int(np.bitwise_or.reduce(got ^ want)) % (1 << 8 * difference.expected.itemsize)
        if (got == got[0]).all():
            facts.append(f"always {got[0]}")
        elif flipped.bit_count() == 1:
            facts.append(f"only in bit {flipped.bit_length() - 1}")
    return facts


def error_pattern(difference: Difference) -> str | None:
    wrong, seen = int(difference.wrong.sum()), int(difference.seen.sum())
    if not wrong:
        return None
    share = f"{wrong:,} of {seen:,} values {'differs' if wrong == 1 else 'differ'}"
    return "; ".join([share, *_places(difference.wrong), *_sizes(difference)])
