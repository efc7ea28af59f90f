"""Between float32 and codes, by each runtime's rule."""

import numpy as np

from zeropoint.golden.rounding import round_half_away, to_integers
from zeropoint.model.match import Match
from zeropoint.model.tensor import Array, Tensor


def quantize(reals: Array, coded_as: Tensor, match: Match) -> Array:
    exact_scales, zero_points = coded_as.codes.spread(len(coded_as.shape))
    if coded_as.codes.axis is None:
        exact_scales, zero_points = exact_scales.reshape(()), zero_points.reshape(())
    scales = exact_scales.astype(np.float32)
    with np.errstate(all="ignore"):
        if match == Match.EXACT:
            steps = np.rint(reals.astype(np.float64) / exact_scales)
        elif match == Match.TFLITE_MICRO:
            steps = round_half_away(np.clip(reals / scales, -(2**33), 2**33))
        elif match == Match.LITERT:
            steps = np.rint(reals * (1 / scales))
        elif match == Match.STABLEHLO:  # in which NaN becomes code 0, not the zero point
            codes = np.rint(reals / scales + zero_points.astype(np.float32))
            steps = to_integers(codes) - zero_points
        else:
            steps = np.rint(reals / scales)
    codes = np.clip(to_integers(np.asarray(steps)) + zero_points, *coded_as.limits)
    return np.asarray(codes, coded_as.dtype)


def dequantize(codes: Array, coded_as: Tensor) -> Array:
    """The same in every runtime: one product in float32."""
    scales, zero_points = coded_as.codes.spread(codes.ndim)
    with np.errstate(over="ignore"):
        return np.asarray((codes - zero_points).astype(np.float32) * scales.astype(np.float32))
