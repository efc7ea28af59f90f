"""Mistakes in how the products are added up: too few bits, or a sum that is not cleared."""

import numpy as np

from zeropoint.mistakes import Tries, widths
from zeropoint.mistakes.widths import narrowed, too_few_bits, wrapped
from zeropoint.model.tensor import Array
from zeropoint.trace.comparator import Difference
from zeropoint.trace.diagnosis.evidence import Evidence
from zeropoint.trace.diagnosis.linear import LinearLayer

_MOST_STEPS = 1 << 22  # products that are followed one by one
_STUCK = 8  # wrong values that show a stuck bit


def accumulator_widths(evidence: Evidence) -> Tries:
    sums, layer = np.asarray(evidence.run.golden.acc, np.int64), evidence.linear
    yield from narrowed(sums)
    if "acc" in evidence.seen:
        yield from widths.unextended(sums, 32)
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
    for words, narrow in widths.narrow_products(products):
        yield words, narrow.sum(0) + layer.bias
    sizes = np.array(too_few_bits(2 * sums)[:6])[:, None, None]
    for first, last in ((layer.bias, 0), (0, layer.bias)) if len(sizes) else ():
        totals = np.zeros((len(sizes), *products.shape[1:]), np.int64)
        for term in (first, *products, last):
            totals = np.minimum(np.maximum(totals + term, -(1 << sizes - 1)), (1 << sizes - 1) - 1)
        for bits, total in zip(sizes.ravel(), totals, strict=True):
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
    forms = widths.stuck_bits(want, got, 8 * difference.expected.itemsize)
    return [f"equals golden with {words}" for words, _ in forms]
