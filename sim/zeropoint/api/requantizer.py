"""From scales to the constants of our requantizer."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from zeropoint.compiler.numerics.scaling import fit_scaling
from zeropoint.errors import ArgumentError
from zeropoint.golden import arguments
from zeropoint.golden.rules import product_rescale
from zeropoint.isa.modes import Rounding
from zeropoint.model.match import Match
from zeropoint.model.tensor import code_range


def _one_scale(name: str, value: float) -> float:
    if (scales := arguments.scales(name, value)).size != 1:
        raise ArgumentError(f"{name} has {scales.size} values; give one")
    return float(scales.item())


def requantizer_constants(
    input_scale: float,
    weight_scale: ArrayLike,
    output_scale: float,
    zero_point: int = 0,
    *,
    match: str = "exact",
    signed: bool = True,
) -> list[dict[str, Any]]:
    """A `Requantizer`'s `scalings`: one for each weight scale, with the output's zero point.

    They are proved against the rule for every 32-bit accumulator. A miss gives a warning.
    """
    if match not in list(Match):
        raise ArgumentError(f"there is no match {match!r}; use one of {', '.join(Match)}")
    dtype = np.dtype(np.int8 if signed else np.uint8)
    zero_point = arguments.whole_number("zero_point", zero_point)
    arguments.integers("zero_point", zero_point, code_range(dtype), ", or change signed")
    scales = arguments.scales("weight_scale", weight_scale).astype(float).ravel()
    if not scales.size:
        raise ArgumentError("weight_scale is empty; give one, or one for each channel")
    rule = product_rescale(
        Match(match),
        _one_scale("input_scale", input_scale),
        scales,
        _one_scale("output_scale", output_scale),
    )
    lowest, highest = (np.full(scales.size, end) for end in code_range(np.dtype(np.int32)))
    scaling, misses = fit_scaling(rule, zero_point, dtype, (lowest, highest))
    for miss in misses:
        warnings.warn(
            f"in channel {miss.channel or 0}, no constants give {match}'s code for every "
            f"accumulator; these miss it at {miss.accumulators[0]}",
            stacklevel=2,
        )
    columns = scaling.multipliers.tolist(), scaling.shifts.tolist(), scaling.roundings.tolist()
    return [
        {"multiplier": m, "shift": shift, "rounding": Rounding(mode), "zero_point": zero_point}
        for m, shift, mode in zip(*columns, strict=True)
    ]
