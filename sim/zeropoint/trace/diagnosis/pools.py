"""Which function of which pixels a 2x2 pool took."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from zeropoint.golden.rounding import round_half_away
from zeropoint.model.tensor import Array, code_range
from zeropoint.trace.diagnosis.evidence import Evidence, Tries

Pixel = tuple[int, int]  # from the window's upper left

_WINDOW = ((0, 0), (0, 1), (1, 0), (1, 1))
_CORNERS = dict(
    zip(_WINDOW, ("upper left", "upper right", "lower left", "lower right"), strict=True)
)
_SIDES = {
    "upper row": ((0, 0), (0, 1)),
    "lower row": ((1, 0), (1, 1)),
    "left column": ((0, 0), (1, 0)),
    "right column": ((0, 1), (1, 1)),
}
_REACH = 2  # pixels around the window that are looked at


def _pixels(
    codes: Array, shape: tuple[int, ...], edge: str, stride: int = 2
) -> Callable[..., Array]:
    """Gives [pixel, ...] for all windows. `edge` says what is outside the image."""
    margins = ((0, 0), (_REACH, _REACH + 2), (_REACH, _REACH + 2), (0, 0))
    lowest = {"constant_values": codes.min()} if edge == "constant" else {}
    padded = np.pad(codes, margins, edge, **lowest)  # type: ignore[call-overload]

    def at(y: int, x: int) -> Array:
        moved = padded[:, _REACH + y :: stride, _REACH + x :: stride]
        return np.asarray(moved[:, : shape[1], : shape[2]])

    return lambda pixels: np.array([at(*pixel) for pixel in pixels])


def _functions(pixels: Array, zero_point: int, dtype: np.dtype) -> Tries:
    yield "the minimum", pixels.min(0)
    for middle in (0, zero_point):
        mean = pixels.mean(0) - middle
        for rounded in (np.floor(mean), np.trunc(mean), np.floor(mean + 0.5), np.rint(mean)):
            yield "the average", rounded + middle
        yield "the average", round_half_away(mean) + middle
        total = (pixels - middle).sum(0) + middle
        yield "the sum", np.clip(total, *code_range(dtype))
        yield "the sum", total.astype(dtype)
        farthest = np.abs(pixels - middle).argmax(0)[None]
        yield "the largest magnitude", np.take_along_axis(pixels, farthest, 0)[0]
    if len(pixels) > 2:
        yield "the second largest", np.sort(pixels, 0)[-2]
        yield "the bitwise or", np.bitwise_or.reduce(pixels)


def _parts() -> Iterator[tuple[str, tuple[Pixel, ...]]]:
    for side, pixels in _SIDES.items():
        yield f"only the {side} of each window", pixels
    for pixel, corner in _CORNERS.items():
        yield f"only the {corner} pixel of each window", (pixel,)
    for pixel, corner in _CORNERS.items():
        yield f"each window without its {corner} pixel", tuple(set(_WINDOW) - {pixel})
    for pixels in (((0, 0), (1, 1)), ((0, 1), (1, 0))):
        yield f"only the {' and '.join(_CORNERS[p] for p in pixels)} pixels of each window", pixels


def _other_windows(codes: Array, evidence: Evidence) -> Tries:
    own, shape = evidence.difference, evidence.difference.got.shape
    yield "a stride of 1", _pixels(codes, shape, "constant", 1)(_WINDOW).max(0)
    for edge in ("constant", "wrap", "edge"):
        take = _pixels(codes, shape, edge)
        for dy, dx in itertools.product((0, 1, -1), repeat=2):
            ways = [f"1 pixel {'down' if dy > 0 else 'up'}"] * bool(dy)
            ways += [f"1 pixel to the {'right' if dx > 0 else 'left'}"] * bool(dx)
            shifted = take([(y + dy, x + dx) for y, x in _WINDOW]).max(0)
            yield f"its window shifted, at an offset of {' and '.join(ways)}", shifted
        for first in (0, -1):
            square = itertools.product(range(first, first + 3), repeat=2)
            yield "a window of 3x3", take(square).max(0)
    if codes.size == 4 * own.got.size:
        yield "four pixels of one line for a window", codes.reshape(-1, 4, shape[-1]).max(1)
        yield "four values that follow each other for a window", codes.reshape(-1, 4).max(1)
    # A pixel can be one of those taken only if it never exceeds the result.
    take, around = _pixels(codes, shape, "constant"), range(-_REACH, _REACH + 2)
    pixels = [
        p for p in itertools.product(around, around) if (take([p])[0] <= own.got)[own.seen].all()
    ]
    if pixels and own.seen.sum() >= 16:
        yield (
            f"the pixels {', '.join(map(str, pixels))} from each window's corner",
            take(pixels).max(0),
        )


def pools(evidence: Evidence) -> Tries:
    run, own = evidence.run, evidence.difference
    if not run.layer.pooling or not np.ptp(own.got[own.seen].astype(np.int64)):
        return
    codes, right = run.golden.relu.astype(np.int64), run.golden.pool.astype(np.int64)
    coding = run.layer.output.zero_point, run.golden.relu.dtype
    take = _pixels(codes, right.shape, "edge")
    for name, values in _functions(take(_WINDOW), *coding):
        yield f"a pool that takes {name} in place of the maximum", values
    for words, pixels in _parts():
        yield f"a pool that takes {words}", take(pixels).max(0)
    least = int(own.got[own.seen].min())
    if "relu" in evidence.seen or least == 0:
        yield f"a pool whose maximum starts at {least}", np.maximum(right, least)
    words = "a pool whose maximum is not cleared between two windows"
    for shape in (
        (-1,),
        (len(right), -1),
        (-1, right.shape[-1]),
        (len(right), -1, right.shape[-1]),
    ):
        axis = len(shape) - 1 - (shape[-1] > 0)
        yield words, np.maximum.accumulate(right.reshape(shape), axis)
    yield from ((words, np.maximum.accumulate(right, axis)) for axis in (1, 2))
    for words, values in _other_windows(codes, evidence):
        yield f"a pool with {words}", values
    for words, pixels in _parts():
        for name, values in _functions(take(pixels), *coding) if len(pixels) > 1 else ():
            yield f"a pool that takes {name} of {words}", values
