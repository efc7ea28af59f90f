"""Mistakes in how the products are added up: too few bits, or a sum that is not cleared."""

import numpy as np

from zeropoint.model.tensor import Array
from zeropoint.trace.comparator import Difference
from zeropoint.trace.diagnosis.evidence import Evidence, Tries
from zeropoint.trace.diagnosis.linear import LinearLayer

_FEWEST_BITS = 8
_MOST_STEPS = 1 << 22  # products that are followed one by one
_STUCK = 8  # wrong values that show a stuck bit


def wrapped(values: Array, bits: int) -> Array:
    half = 1 << bits - 1
    return np.asarray((values.astype(np.int64) + half) % (2 * half) - half)


def _saturated(values: Array, bits: int) -> Array:
    return np.asarray(np.clip(values, -(1 << bits - 1), (1 << bits - 1) - 1))


def _too_few_bits(values: Array) -> range:
    """The widths that do not hold all of these values, widest first."""
    largest = max(int(values.max()), -int(values.min()) - 1)
    return range(largest.bit_length(), _FEWEST_BITS - 1, -1)


def narrowed(sums: Array) -> Tries:
    for bits in _too_few_bits(sums):
        yield f"an accumulator that wraps at {bits} bits", wrapped(sums, bits)
        yield f"an accumulator that saturates at {bits} bits", _saturated(sums, bits)


def accumulator_widths(evidence: Evidence) -> Tries:
    sums, layer = np.asarray(evidence.run.golden.acc, np.int64), evidence.linear
    yield from narrowed(sums)
    for bits in range(31, _FEWEST_BITS - 1, -1) if "acc" in evidence.seen else ():
        words = f"an accumulator of {bits} bits, whose sign is not extended"
        yield words, sums % (1 << bits)
    if not layer:
        return
    for words, products in narrowed(layer.products):
        yield f"{words} before the bias is added", products + layer.bias
    centred = wrapped(layer.patches, 8)
    yield "the input less its zero point wrapping at 8 bits", layer.sums(centred.astype(float))
    if sums.size * layer.terms <= _MOST_STEPS:
        yield from _step_by_step(layer, sums)


def _step_by_step(layer: LinearLayer, sums: Array) -> Tries:
    products = np.array([layer.term_products(term) for term in range(layer.terms)])
    for bits in _too_few_bits(products):
        yield f"products that wrap at {bits} bits", wrapped(products, bits).sum(0) + layer.bias
    words = "products of 16 bits whose sign is not extended"
    yield words, (products % (1 << 16)).sum(0) + layer.bias
    widths = np.array(_too_few_bits(2 * sums)[:6])[:, None, None]
    for first, last in ((layer.bias, 0), (0, layer.bias)) if len(widths) else ():
        totals = np.zeros((len(widths), *products.shape[1:]), np.int64)
        for term in (first, *products, last):
            totals = np.minimum(
                np.maximum(totals + term, -(1 << widths - 1)), (1 << widths - 1) - 1
            )
        for bits, total in zip(widths.ravel(), totals, strict=True):
            yield f"an accumulator that saturates at {bits} bits, after each product", total


def uncleared(layer: LinearLayer, evidence: Evidence) -> Tries:
    words, products = "an accumulator that is not cleared between", layer.products
    images = len(evidence.run.operands[0])
    for count in dict.fromkeys((1, images if len(products) % images == 0 else 1)):
        for each, once in ((layer.bias, 0), (0, layer.bias)):
            sums = (products + each).reshape(count, -1, len(layer.bias))
            running = sums.reshape(count, -1).cumsum(1).reshape(products.shape)
            yield f"{words} two sums", running + once
            yield f"{words} two pixels", sums.cumsum(1).reshape(products.shape) + once
            yield f"{words} two channels", sums.cumsum(2).reshape(products.shape) + once


def stuck_bits(difference: Difference) -> list[str]:
    """In the wrong stage's own values, so this needs no model."""
    wrong = difference.wrong
    if wrong.sum() < _STUCK:
        return []
    want, got = (
        own[difference.seen].astype(np.int64) for own in (difference.expected, difference.got)
    )
    mask = int(np.bitwise_or.reduce(want ^ got)) % (1 << 8 * difference.expected.itemsize)
    levels = np.unique(got & mask)
    is_low_bits = mask & mask + 1 == 0 and mask < 1 << 4 * difference.expected.itemsize
    if len(levels) > 1 or not np.ptp(got) or not mask:
        return []
    if mask.bit_count() == 1:
        return [f"equals golden with bit {mask.bit_length() - 1} stuck at {int(levels[0] > 0)}"]
    if is_low_bits and not levels[0]:
        return [f"equals golden with the lowest {mask.bit_count()} bits stuck at 0"]
    return []
