"""A layer or instance normalization from codes to codes. Its sums are exact."""

from typing import NamedTuple

import numpy as np

from zeropoint.golden.rounding import saturate, to_integers
from zeropoint.model.code_operators import Normalize
from zeropoint.model.tensor import Array


class Constants(NamedTuple):
    floor: float  # epsilon, in the units of the variance of codes times the squared depth
    gains: Array  # in steps of the output
    offsets: Array


def constants_of(operator: Normalize) -> Constants:
    floor = operator.epsilon * (operator.rows_shape[1] / operator.input.scale) ** 2
    gains, offsets = (each.astype(np.float64) for each in (operator.gains, operator.offsets))
    return Constants(floor, gains / operator.output.scale, offsets / operator.output.scale)


def normalize(operator: Normalize, codes: Array) -> Array:
    rows, output = codes.reshape(operator.rows_shape).astype(np.int64), operator.output
    floor, gains, offsets = constants_of(operator)
    depth, total = rows.shape[1], rows.sum(1, keepdims=True)
    spread = depth * (rows * rows).sum(1, keepdims=True) - total * total
    steps = np.rint((depth * rows - total) / np.sqrt(spread + floor) * gains + offsets)
    return saturate(to_integers(steps) + output.zero_point, output.dtype).reshape(output.shape)
