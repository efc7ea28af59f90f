"""Which function of which pixels a 2x2 pool took."""

import itertools
from collections.abc import Callable

import numpy as np

from zeropoint.mistakes import Tries, pools
from zeropoint.model.tensor import Array, code_range
from zeropoint.trace.diagnosis.evidence import Evidence

_WINDOW = ((0, 0), (0, 1), (1, 0), (1, 1))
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


def poolings(evidence: Evidence) -> Tries:
    run, own = evidence.run, evidence.difference
    if not run.layer.pooling or not np.ptp(own.got[own.seen].astype(np.int64)):
        return
    codes, right = run.golden.relu.astype(np.int64), run.golden.pool.astype(np.int64)
    coding = run.layer.output.zero_point, code_range(run.golden.relu.dtype)
    pixels = _pixels(codes, right.shape, "edge")(_WINDOW)
    yield from pools.other_functions(pixels, *coding)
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
    yield from pools.functions_of_parts(pixels, *coding)
    yield from pools.narrow_buffers(pixels, coding[1])
