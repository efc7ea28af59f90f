"""Values that are held in too few bits, or read with the wrong sign."""

import numpy as np

from zeropoint.mistakes import Limits, Tries
from zeropoint.model.tensor import Array

FEWEST_BITS = 8


def _wide(values: Array) -> Array:
    return values if values.dtype == object else values.astype(np.int64)


def wrapped(values: Array, bits: int) -> Array:
    half = 1 << bits - 1
    return np.asarray((_wide(values) + half) % (2 * half) - half)


def wrapped_into(values: Array, limits: Limits) -> Array:
    lowest, highest = limits
    return np.asarray((_wide(values) - lowest) % (highest - lowest + 1) + lowest)


def other_sign(limits: Limits) -> Limits:
    """Those of the type that has the same bits."""
    lowest, highest = limits
    return (0, highest - lowest) if lowest else (-(highest + 1) // 2, highest // 2)


def misread(limits: Limits) -> str:
    return "signed read as unsigned" if limits[0] else "unsigned read as signed"


def too_few_bits(values: Array) -> range:
    """The widths that do not hold all of these values, widest first."""
    largest = max(int(values.max()), -int(values.min()) - 1)
    return range(
        min(largest.bit_length(), 64 if values.dtype == object else 62), FEWEST_BITS - 1, -1
    )


def narrowed(sums: Array, holder: str = "an accumulator") -> Tries:
    for bits in too_few_bits(sums):
        yield f"{holder} that wraps at {bits} bits", wrapped(sums, bits)
        half = 1 << bits - 1
        yield f"{holder} that saturates at {bits} bits", np.clip(sums, -half, half - 1)


def unextended(sums: Array, most_bits: int) -> Tries:
    for bits in range(most_bits - 1, FEWEST_BITS - 1, -1):
        yield f"an accumulator of {bits} bits, whose sign is not extended", sums % (1 << bits)


def narrow_products(products: Array, bits: int = 16) -> Tries:
    """`bits` hold the product of two codes."""
    for fewer in too_few_bits(products):
        yield f"products that wrap at {fewer} bits", wrapped(products, fewer)
    yield f"products of {bits} bits whose sign is not extended", products % (1 << bits)


def stuck_bits(expected: Array, got: Array, bits: int) -> Tries:
    mask = int(np.bitwise_or.reduce((expected ^ got).ravel())) % (1 << bits)
    levels = np.unique(got & mask)
    if len(levels) > 1 or got.min() == got.max() or not mask:
        return
    if mask.bit_count() == 1:
        yield f"bit {mask.bit_length() - 1} stuck at {int(levels[0] > 0)}", got
    elif mask & mask + 1 == 0 and mask < 1 << bits // 2 and not levels[0]:
        yield f"the lowest {mask.bit_count()} bits stuck at 0", got
