"""Mistakes in a max pool. The first axis of `pixels` runs through a window, row by row."""

from collections.abc import Iterator

import numpy as np

from zeropoint.golden.rounding import round_half_away
from zeropoint.mistakes import Limits, Tries
from zeropoint.mistakes.widths import misread, other_sign, wrapped, wrapped_into
from zeropoint.model.tensor import Array

_CORNERS = ("upper left", "upper right", "lower left", "lower right")
_SIDES = {"upper row": [0, 1], "lower row": [2, 3], "left column": [0, 2], "right column": [1, 3]}


def _functions(pixels: Array, zero_point: int, limits: Limits) -> Tries:
    yield "the minimum", pixels.min(0)
    for middle in dict.fromkeys((0, zero_point)):
        mean = pixels.mean(0) - middle
        for rounded in (np.floor(mean), np.trunc(mean), np.floor(mean + 0.5), np.rint(mean)):
            yield "the average", rounded + middle
        yield "the average", round_half_away(mean) + middle
        total = (pixels - middle).sum(0) + middle
        yield "the sum", np.clip(total, *limits)
        yield "the sum", wrapped_into(total, limits)
        farthest = np.abs(pixels - middle).argmax(0)[None]
        yield "the largest magnitude", np.take_along_axis(pixels, farthest, 0)[0]
    if len(pixels) > 2:
        yield "the second largest", np.sort(pixels, 0)[-2]
        yield "the bitwise or", np.bitwise_or.reduce(pixels)


def _parts(count: int) -> Iterator[tuple[str, list[int]]]:
    if count != len(_CORNERS):
        for at in range(count):
            yield f"each window without its pixel {at}", [n for n in range(count) if n != at]
        return
    for side, pixels in _SIDES.items():
        yield f"only the {side} of each window", pixels
    for at, corner in enumerate(_CORNERS):
        yield f"only the {corner} pixel of each window", [at]
    for at, corner in enumerate(_CORNERS):
        yield f"each window without its {corner} pixel", [n for n in range(count) if n != at]
    for pixels in ([0, 3], [1, 2]):
        yield (
            f"only the {' and '.join(_CORNERS[at] for at in pixels)} pixels of each window",
            pixels,
        )


def other_functions(pixels: Array, zero_point: int, limits: Limits) -> Tries:
    for name, values in _functions(pixels, zero_point, limits):
        yield f"a pool that takes {name} in place of the maximum", values
    for words, part in _parts(len(pixels)):
        yield f"a pool that takes {words}", pixels[part].max(0)


def functions_of_parts(pixels: Array, zero_point: int, limits: Limits) -> Tries:
    for words, part in _parts(len(pixels)):
        for name, values in _functions(pixels[part], zero_point, limits) if len(part) > 1 else ():
            yield f"a pool that takes {name} of {words}", values


def signs(pixels: Array, limits: Limits) -> Tries:
    def largest(values: Array) -> Array:
        return wrapped_into(wrapped_into(values, other_sign(limits)).max(0), limits)

    words = misread(limits)
    yield f"{words}, in the pool's comparison", largest(pixels)
    if len(pixels) == len(_CORNERS):
        rows = pixels.reshape(2, 2, *pixels.shape[1:])
        for pairs in (rows, rows.swapaxes(0, 1)):
            yield f"{words}, in the pool's first comparisons", largest(pairs).max(0)
            yield f"{words}, in the pool's last comparison", largest(pairs.max(0))


def narrow_buffers(pixels: Array, limits: Limits) -> Tries:
    """The upper row waits in a buffer, as its pixels or as the larger of two."""
    for bits in range((limits[1] - limits[0]).bit_length() - 1, 1, -1) if len(pixels) == 4 else ():
        for upper in (pixels[:2].max(0, keepdims=True), pixels[:2]):
            for kept in (wrapped(upper, bits), upper % (1 << bits)):
                words = f"a row buffer that keeps only {bits} bits of the upper row"
                yield words, np.concatenate([kept, pixels[2:]]).max(0)
