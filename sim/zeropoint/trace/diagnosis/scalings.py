"""Mistakes between the sums and the codes: the multiplier, its shift, and what is added."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from zeropoint.golden import rules
from zeropoint.golden.rounding import quantize_multiplier, to_integers
from zeropoint.mistakes import Tries, requantizers
from zeropoint.mistakes.orders import order_of, order_words, usual_orders
from zeropoint.model import operators as ops
from zeropoint.model.tensor import Array, code_range
from zeropoint.trace.diagnosis.evidence import Evidence
from zeropoint.trace.diagnosis.layer_run import Scaling

_MOST_SHIFT = 4
_FEW = 3  # channels that are named one by one
_WRONG_FOR_EACH = 4  # fitted number, so that the fit is no accident
_STEPS = 48  # of a bisection
_MOST_FITTED = 1 << 18  # values


def _of_sums(scaling: Scaling, sums: Array) -> Array:
    return replace(scaling, accumulators=sums).codes()


def _by_channel(values: Array) -> Array | None:
    """The value of each channel, if it has only one."""
    rows = values.reshape(-1, values.shape[-1])
    return rows[0] if (rows == rows[0]).all() else None


def _scaled(evidence: Evidence, scaling: Scaling, multipliers: Array, sums: Array) -> Array:
    """By the runtime's rule, with a multiplier for each channel."""
    rule = rules.product_rescale(evidence.run.match, 1.0, multipliers, 1.0)
    return np.asarray(rule(sums, 0) + scaling.zero_points.reshape(-1, len(multipliers))[0])


def _roundings(evidence: Evidence, scaling: Scaling, multipliers: Array) -> list[Array]:
    """A design with multipliers of its own may well round in the plainest way."""
    sums = scaling.accumulators
    plain = to_integers(np.floor(sums * multipliers + 0.5)) + scaling.zero_points
    return [_scaled(evidence, scaling, multipliers, sums), plain]


def additions(scaling: Scaling, evidence: Evidence) -> Tries:
    own, source = evidence.run.requantizer, evidence.run.operator.input
    assert own
    yield from requantizers.misplaced_zero_points(own)
    words = "the input's zero point in place of the output's zero point"
    yield words, own.codes - own.zero_points + source.zero_point
    for words, codes in requantizers.roundings_up(own):
        yield f"{words} in place of to the nearest", codes


def late_biases(scaling: Scaling, evidence: Evidence) -> Tries:
    operator, sums, zero_points = evidence.run.operator, scaling.accumulators, scaling.zero_points
    if not isinstance(operator, ops.Weighted):
        return
    bias = operator.biases()
    unbiased = _of_sums(scaling, sums - bias)
    if "acc" in evidence.seen:  # which is right, and so has the bias
        yield "the bias added again in the requantizer", _of_sums(scaling, sums + bias)
        yield "the bias subtracted again in the requantizer", unbiased
    words = "the bias added after the scaling's shift, not before it"
    yield words, unbiased + bias
    yield words, np.clip(unbiased, *code_range(operator.output.dtype)) + bias
    words = "the bias scaled on its own, and added after the rounding"
    yield words, unbiased + _of_sums(scaling, 0 * sums + bias) - zero_points


def multipliers(scaling: Scaling, evidence: Evidence) -> Tries:
    right = _by_channel(scaling.multipliers)
    if right is None or _by_channel(scaling.zero_points) is None:
        return
    fractions, exponents = np.array([quantize_multiplier(ratio) for ratio in right]).T
    forms = []
    for bits in sorted(range(-_MOST_SHIFT, _MOST_SHIFT + 1), key=abs)[1:]:
        words = f"{abs(bits)} too {'small' if bits > 0 else 'large'}"
        forms.append(
            (f"a shift that is {words}: the scale is times {2.0**bits:g}", right * 2.0**bits)
        )
    forms.append(("only the shift, without the multiplier", 2.0**exponents))
    forms.append(("only the shift, without the multiplier", 2.0 ** (exponents - 1)))
    forms.append(("the multiplier without its shift", fractions / 2**31))
    for order in (np.zeros(len(right), int), *usual_orders(len(right))) if np.ptp(right) else ():
        words = order_words(order, "channel")
        forms.append((f"another channel's scale: {words}", right[order]))
        forms.append(
            (f"another channel's shift: {words}", fractions * 2.0 ** (exponents[order] - 31))
        )
        mixed = fractions[order] * 2.0 ** (exponents - 31)
        forms.append((f"another channel's multiplier: {words}", mixed))
    for bits in range(16, 1, -1):
        for cut in (np.floor, np.rint):
            short = cut(fractions / 2 ** (31 - bits)) * 2.0 ** (exponents - bits)
            forms.append((f"a multiplier cut to {bits} bits", short))
    for words, used in forms:
        if not np.array_equal(used, right):
            yield from ((words, codes) for codes in _roundings(evidence, scaling, used))


def narrow_inputs(_: Scaling, evidence: Evidence) -> Tries:
    own = evidence.run.requantizer
    assert own
    if "acc" in evidence.seen:
        yield from requantizers.narrow_sums(own)
    yield from requantizers.narrow_steps(own)


@dataclass(frozen=True)
class _Curves:
    """Each channel's codes as a rising function of its sums, both as [row, channel].

    A code is right if the unclamped one is between `least` and `most`.
    """

    sums: Array
    least: Array
    most: Array

    @classmethod
    def of(cls, scaling: Scaling, evidence: Evidence) -> "_Curves":
        own, pooled = evidence.difference, evidence.before_pool
        bounds = code_range(evidence.run.golden.requant.dtype)
        lower, upper = bounds if evidence.stage == "requant" else map(pooled, evidence.run.bounds)
        least = np.where(own.seen & (own.got > lower), own.got, -np.inf)
        most = np.where(own.seen & (own.got < upper), own.got, np.inf)
        sums = pooled(scaling.accumulators).astype(np.int64)
        return cls(*(own.reshape(-1, sums.shape[-1]) for own in (sums, least, most)))

    def shows(self, channels: Array) -> bool:
        """Whether each of these has two different codes that are not clamped."""
        free = np.where(self.least == self.most, self.least, np.nan)[:, channels]
        return bool((np.fmax.reduce(free) > np.fmin.reduce(free)).all())

    def search(
        self, codes: Callable[[Array], Array], low: Array, high: Array, rises: Array
    ) -> Array:
        """The middle of the parameters that fit. `rises` says which codes grow with it."""

        def edge(is_wrong: Callable[[Array], Array], below: bool) -> Array:
            first, last = low, high
            for _ in range(_STEPS):
                middle = (first + last) / 2
                goes_up = is_wrong(codes(middle)).any(0) == below
                first, last = np.where(goes_up, middle, first), np.where(goes_up, last, middle)
            return np.asarray(last if below else first)

        start = edge(lambda own: np.where(rises, own < self.least, own > self.most), True)
        stop = edge(lambda own: np.where(rises, own > self.most, own < self.least), False)
        return np.asarray((start + stop) / 2)

    def slopes(self, right: Array) -> Array:
        """Those that leave most room for an offset. That room is concave in the slope."""
        low, high = right / 64, right * 64

        def room(slopes: Array) -> Array:
            steps = self.sums * slopes
            return np.asarray((self.most - steps).min(0) - (self.least - steps).max(0))

        for _ in range(_STEPS):
            left, rest = (2 * low + high) / 3, (low + 2 * high) / 3
            goes_up = room(left) < room(rest)
            low, high = np.where(goes_up, left, low), np.where(goes_up, high, rest)
        return np.asarray((low + high) / 2)


def _listed(channels: Array, words: Callable[[int], str]) -> str:
    listed = ", ".join(f"{words(channel)} in channel {channel}" for channel in channels[:_FEW])
    return listed + f", and likewise in {len(channels) - _FEW} more" * (len(channels) > _FEW)


def _multiplier_words(right: Array, used: Array, channels: Array) -> str:
    nearest = right[np.abs(np.log(used[:, None] / right)).argmin(1)]
    order = order_of(right, nearest) if np.allclose(nearest, used, rtol=0.004, atol=0) else None
    if order is not None and (order[channels] != channels).all():
        return f"another channel's multiplier: {order_words(order, 'channel')}"
    factors = used / right
    if len(right) > 1 and np.allclose(factors, factors.mean(), rtol=0.004, atol=0):
        return f"every multiplier times {factors.mean():.4g}"
    return "a multiplier of " + _listed(
        channels, lambda c: f"{used[c]:.4g} in place of {right[c]:.4g}"
    )


def fitted(scaling: Scaling, evidence: Evidence) -> Tries:
    """A zero point for all channels, then for each an offset, a multiplier, and both."""
    right, wrong = _by_channel(scaling.multipliers), evidence.wrong_in_channels()
    channels, sums = np.flatnonzero(wrong), scaling.accumulators
    if right is None or _by_channel(scaling.zero_points) is None or not right.all():
        return
    curves, own = _Curves.of(scaling, evidence), evidence.difference
    errors = (own.got.astype(np.int64) - own.expected)[own.wrong]
    # Where golden's codes are clamped, only those before the clamp show how far the design is.
    free = (curves.least - evidence.before_pool(scaling.codes()).reshape(curves.sums.shape))[
        curves.least == curves.most
    ]
    for step in dict.fromkeys(map(int, (errors.min(), errors.max(), *free[:1]))):
        if np.sum(curves.least == curves.most) >= _WRONG_FOR_EACH:
            before = int(scaling.zero_points.flat[0])
            words = f"an output zero point of {before + step} in place of {before}"
            yield words, scaling.codes() + step
    if wrong.sum() < _WRONG_FOR_EACH * len(channels) or not curves.shows(channels):
        return
    if curves.sums.size > _MOST_FITTED:
        return

    def codes(multipliers: Array, values: Array) -> Array:
        return _scaled(evidence, scaling, multipliers, values)

    def offsets_for(used: Array) -> Array:
        reach, everywhere = 1024 / used, np.ones(curves.sums.shape, bool)
        found = curves.search(
            lambda at: codes(used, curves.sums + to_integers(np.rint(at))),
            -reach,
            reach,
            everywhere,
        )
        return np.where(wrong, to_integers(np.rint(found)), 0)

    def offset_words(offsets: Array, used: Array) -> str:
        listed = _listed(channels, lambda c: f"{offsets[c]:+} ({offsets[c] * used[c]:+.1f} codes)")
        cause = "inside the requantizer" if "acc" in evidence.seen else "as from a wrong bias"
        return f"an offset to the sums, {cause}, of about {listed}"

    offsets = offsets_for(right)
    yield offset_words(offsets, right), codes(right, sums + offsets)
    found = curves.search(
        lambda at: codes(at, curves.sums), right / 64, right * 64, curves.sums >= 0
    )
    used = np.where(wrong, found, right)
    yield _multiplier_words(right, used, channels), codes(used, sums)
    if wrong.sum() >= 2 * _WRONG_FOR_EACH * len(channels):
        offsets = offsets_for(used := np.where(wrong, curves.slopes(right), right))
        words = f"{_multiplier_words(right, used, channels)}; and {offset_words(offsets, used)}"
        yield words, codes(used, sums + offsets)
