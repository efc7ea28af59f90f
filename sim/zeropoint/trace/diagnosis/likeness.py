"""Mistakes in arithmetic, told without the model by the marks that they leave on a tensor."""

from collections.abc import Iterator

import numpy as np

from zeropoint.model.tensor import Array, code_range
from zeropoint.trace.comparator import Difference

_EVIDENCE = 8  # differences, for a mistake whose values cannot be foretold
_WIDEST_PADDING = 3


class _Values:
    """What the trace has of a tensor, as flat arrays."""

    def __init__(self, difference: Difference) -> None:
        self.difference, seen = difference, difference.seen
        dtype = difference.expected.dtype
        wide = "i2" if difference.got.itemsize == 1 else "i8"
        self.want: Array = difference.expected[seen].astype(wide)
        self.got: Array = difference.got[seen].astype(wide)
        self.error = self.got - self.want
        self.wrong = self.error != 0
        self.count = int(self.wrong.sum())
        self.least, self.most = int(difference.expected.min()), int(difference.expected.max())
        self.got_least, self.got_most = int(self.got.min()), int(self.got.max())
        limits = [code_range(np.dtype(t)) for t in (dtype, np.int8, np.uint8)[dtype.itemsize > 4 :]]
        fitting = [(low, high) for low, high in limits if low <= self.least <= self.most <= high]
        self.lowest, self.highest = fitting[0] if fitting else code_range(dtype)
        self.inner = (self.want > self.least) & (self.want < self.most)  # surely not clamped

    def by_channel(self) -> Iterator[tuple[Array, Array]]:
        difference = self.difference
        for channel in range(difference.got.shape[-1]):
            seen = difference.seen[..., channel]
            want, got = (a[..., channel][seen] for a in (difference.expected, difference.got))
            yield want.astype(np.int64), got.astype(np.int64)


def _sign(v: _Values) -> str | None:
    span = int(abs(v.error[v.wrong][0]))
    if v.count < 2 or span not in (1 << 7, 1 << 8, 1 << 16, 1 << 24, 1 << 32):
        return None
    if span == 128 and np.array_equal(v.got & 255, v.want & 255 ^ 128):
        return "equals golden with the sign bit inverted: signed read as unsigned, or the reverse"
    if span > 128 and np.array_equal(v.got, v.want % span):
        return "equals golden with signed read as unsigned: the sign is not extended"
    if span > 128 and np.array_equal(v.got, (v.want + span // 2) % span - span // 2):
        if v.least >= 0 and v.most < span:
            return "equals golden with unsigned read as signed"
        return f"equals golden with wrapping at {span.bit_length() - 1} bits"
    return None


def _relu(v: _Values) -> str | None:
    if v.least < 0 and v.count > 1 and np.array_equal(v.got, np.maximum(v.want, 0)):
        return f"equals golden with ReLU against 0 in place of {v.least}"
    clamped = v.want == v.least
    below = (v.got < v.least) & ((v.got >= 0) | (v.least <= 0))
    if v.count >= max(_EVIDENCE, clamped.sum() * 0.6) and (clamped & below)[v.wrong].all():
        if v.least > 0:
            return f"looks like ReLU against 0 in place of {v.least}: only that value differs"
        return f"looks like golden without its ReLU: only values that it clamps to {v.least} differ"
    return None


def _wrapping(v: _Values) -> str | None:
    limits = [v.want == limit for limit in (v.lowest, v.highest)]
    # The least code may be a ReLU's, and then only some of its values were saturated.
    often = any(v.wrong[at].sum() >= max(_EVIDENCE // 2, 0.6 * at.sum()) for at in limits)
    if not often or v.inner.sum() < _EVIDENCE or (v.got == v.got[v.wrong][0])[v.wrong].all():
        return None
    if (limits[1] | (v.want == v.least))[v.wrong].all():
        return "looks like wrapping in place of saturation: only saturated values differ"
    return None


def _truncation(v: _Values) -> str | None:
    if v.count < _EVIDENCE or np.abs(v.error).max() > 1:
        return None
    down, up = v.want[v.error < 0], v.want[v.error > 0]
    if len(down) and len(up) and up.max() >= down.min():
        return None
    # Half of all fractions lie above the half.
    inner = int(v.inner.sum())
    if inner >= _EVIDENCE and abs(v.wrong[v.inner].mean() - 0.5) < 0.08 + 1 / np.sqrt(inner):
        way = "toward zero" if len(up) else "down"
        return f"looks like truncation ({way}) in place of rounding: half the values are 1 off"
    return None


def _offsets(v: _Values, want: Array, got: Array) -> tuple[float, float]:
    """The least and the greatest error. A clamped code counts only on the side that is known."""
    errors = (got - want).astype(np.float64)
    if v.highest - v.lowest > 255:
        return errors.min(), errors.max()
    maybe_larger = (want == v.least) | (got == v.got_most)
    maybe_smaller = (want == v.most) | (got == v.got_least)
    return errors[~maybe_larger].min(initial=np.inf), errors[~maybe_smaller].max(initial=-np.inf)


def _offset(v: _Values) -> str | None:
    if np.sum(v.wrong & v.inner & (v.got > v.got_least) & (v.got < v.got_most)) < _EVIDENCE:
        return None
    least, most = _offsets(v, v.want, v.got)
    if least == most:
        return f"is golden {most:+.0f}, as with a zero point not subtracted or not added"
    if v.difference.got.shape[-1] > len(v.got) / 4:
        return None
    rounding = v.highest - v.lowest == 255
    channels = [_offsets(v, want, got) for want, got in v.by_channel() if len(want)]
    moved = sum(most > rounding or least < -rounding for least, most in channels)
    if moved > len(channels) // 2 and all(most - least <= rounding for least, most in channels):
        return (
            "looks like a zero point not subtracted, or a wrong bias: "
            "each channel is off by a constant"
        )
    return None


def _padding(v: _Values) -> str | None:
    wrong, seen = v.difference.wrong, v.difference.seen
    if wrong.ndim not in (3, 4) or v.count < _EVIDENCE:
        return None
    axes = (*range(wrong.ndim - 3), wrong.ndim - 1)
    pixels, shown = np.asarray(wrong.any(axes)), np.asarray(seen.any(axes))
    for margin in range(1, _WIDEST_PADDING + 1):
        for before in (margin - 1, margin):  # SAME pads more at the end
            edge = np.ones(pixels.shape, bool)
            edge[before:-margin, before:-margin] = False
            inside, rim = shown & ~edge, shown & edge
            if inside.sum() >= 4 and not pixels[inside].any() and pixels[rim].mean() > 0.8:
                return (
                    "looks like padding with 0 in place of the zero point: only the border differs"
                )
    return None


def _one_scale(v: _Values) -> str | None:
    if (
        v.count < _EVIDENCE
        or v.difference.got.ndim < 2
        or v.difference.got.shape[-1] > len(v.got) / 4
    ):
        return None
    slopes = []
    for want, got in v.by_channel():
        free = (want > v.least) & (want < v.most) & (got > v.got_least) & (got < v.got_most)
        order = np.lexsort((got, want))
        if (np.diff(got[order])[np.diff(want[order]) > 0] < 0).any():
            return None
        if free.sum() >= _EVIDENCE and np.ptp(want[free]) >= _EVIDENCE:
            slope, start = np.polyfit(want[free], got[free], 1)
            if np.abs(got[free] - slope * want[free] - start).max() > 1 + slope:
                return None
            if (want != got).any():
                if (want != got)[free].mean() < 0.1:
                    return None
                slopes.append(slope)
    if any(abs(slope - 1) > 0.05 for slope in slopes) and (
        len(slopes) < 2 or np.ptp(slopes) > 0.02
    ):
        return "looks like one scale for all channels: each is golden times a factor of its own"
    return None


def likely_mistakes(difference: Difference) -> list[str]:
    """The first that fits, as one mistake's marks can resemble another's."""
    values = _Values(difference)
    tests = (_sign, _relu, _wrapping, _truncation, _offset, _padding, _one_scale)
    found = next(filter(None, (test(values) for test in tests)), None)
    return [found] if found else []
