"""TensorFlow's QuantizeAndDequantizeV2, in float32."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from zeropoint.errors import ArgumentError
from zeropoint.golden import arguments
from zeropoint.model.tensor import Array


class Range(NamedTuple):
    """As in TensorFlow, `scale` is steps per unit: the inverse of every other scale here."""

    scale: Array
    step: Array
    minimum: Array
    maximum: Array


def _half_up(values: Array) -> Array:
    """The sum is rounded to float32, so the last float below one half goes up too."""
    return np.asarray(np.floor(values + np.float32(0.5)))


_ROUND_MODES: dict[str, Callable[[Array], Array]] = {"HALF_TO_EVEN": np.rint, "HALF_UP": _half_up}


def _code_limits(signed_input: bool, num_bits: int, narrow_range: bool) -> tuple[int, int]:
    bits, most = arguments.whole_number("num_bits", num_bits), 61 if signed_input else 62
    if not 1 <= bits <= most:
        raise ArgumentError(f"num_bits is {bits}; give 1 to {most}")
    if signed_input:
        return -(2 ** (bits - 1)) + bool(narrow_range), 2 ** (bits - 1) - 1
    return 0, 2**bits - 1


def quantization_range(
    input_min: ArrayLike,
    input_max: ArrayLike,
    signed_input: bool = True,
    num_bits: int = 8,
    narrow_range: bool = False,
) -> Range:
    """The finest grid through 0 that covers the range. One end stays, and the other moves out."""
    lowest, highest = map(np.float32, _code_limits(signed_input, num_bits, narrow_range))
    least = arguments.float32("input_min", input_min)
    most = arguments.float32("input_max", input_max)
    if not (np.isfinite(least).all() and np.isfinite(most).all()):
        raise ArgumentError("input_min or input_max holds NaN or infinity; give a finite range")
    if least.shape != most.shape:
        raise ArgumentError("input_min and input_max differ in shape; give one of each per index")
    if (swapped := least > most).any():
        raise ArgumentError(
            f"input_min {least[swapped][0]:g} is above input_max {most[swapped][0]:g}; swap them"
        )
    with np.errstate(all="ignore"):
        from_below, from_above = (
            np.where(code * end > 0, code / end, np.finfo(np.float32).max)
            for code, end in ((lowest, least), (highest, most))
        )
        keeps_minimum = from_below < from_above
        step = np.where(keeps_minimum, least / lowest, most / highest)
        return Range(
            np.where(keeps_minimum, from_below, from_above),
            step,
            np.where(keeps_minimum, least, lowest * step),
            np.where(keeps_minimum, highest * step, most),
        )


def quantize_and_dequantize(
    input: ArrayLike,
    input_min: ArrayLike | None = None,
    input_max: ArrayLike | None = None,
    signed_input: bool = True,
    num_bits: int = 8,
    range_given: bool = False,
    round_mode: str = "HALF_TO_EVEN",
    narrow_range: bool = False,
    axis: int | None = -1,
) -> Array:
    """Each value, moved onto the grid of `quantization_range`.

    Without `range_given` the range is the input's own. An `axis` of -1 or None means one range.
    """
    reals = arguments.float32("input", input)
    if round_mode not in _ROUND_MODES:
        raise ArgumentError(f"round_mode is {round_mode!r}; give {' or '.join(_ROUND_MODES)}")
    index = -1 if axis is None else arguments.axis_of("axis", axis, reals.shape, -1)
    ends: list[Array] = []
    if range_given:
        for name, end in (("input_min", input_min), ("input_max", input_max)):
            if end is None:
                raise ArgumentError(f"{name} is missing; give it, or set range_given=False")
            given = arguments.float32(name, end)
            along = None if index < 0 else index
            ends.append(arguments.along(name, given, reals.shape, along, "axis"))
    elif not np.isfinite(reals).all():
        raise ArgumentError("input holds NaN or infinity, so it has no range; set range_given")
    elif not reals.size:
        return reals
    else:
        others = tuple(other for other in range(reals.ndim) if other != index)
        ends = [reals.min(others, keepdims=True), reals.max(others, keepdims=True)]
    grid = quantization_range(ends[0], ends[1], signed_input, num_bits, narrow_range)
    with np.errstate(all="ignore"):
        if range_given:
            reals = np.maximum(np.minimum(reals, grid.maximum), grid.minimum)
        return np.asarray(_ROUND_MODES[round_mode](reals * grid.scale) * grid.step)
