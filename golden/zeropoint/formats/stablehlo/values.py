"""What a value of the program can be while it is imported.

A tensor of codes stands both for a quantized value and for its dequantized one. So a quantized
operation, and the float one between a dequantize and a quantize, become the same operator.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zeropoint.model.fixed_point import FixedPoint
from zeropoint.model.operators import UNBOUNDED, Bounds, Origin
from zeropoint.model.tensor import Array, Quantization, Shape, Tensor, require

NOT_BY_CHANNEL = "it has scales or biases along an axis that is not its sums' output channel"


@dataclass(frozen=True)
class Ending:
    """All that later operations say about how an operator's result becomes codes."""

    dtype: np.dtype[Any]
    quantization: Quantization
    activation: Bounds = UNBOUNDED
    bias: Array | None = None
    sum_codes: Quantization | None = None
    rescale: FixedPoint | None = None

    def fields(self, origin: Origin, shape: Shape) -> dict[str, Any]:
        """What every operator takes."""
        return {
            "origin": origin,
            "output": Tensor(origin.name, shape, self.dtype, self.quantization),
            "activation": self.activation,
            "sum_codes": self.sum_codes,
            "rescale": self.rescale,
        }


@dataclass(frozen=True, eq=False)
class Pending:
    """A result whose operator is not made yet, because its codes have no type yet."""

    shape: Shape
    finish: Callable[[Ending], Tensor]
    steps: Array | None = None  # if it is an integer sum: the real value of 1, for each channel
    channels: Array | None = None  # of a convolution or dot product: each element's channel
    takes_bias: bool = False
    is_moved: bool = False
    sum_codes: Quantization | None = None  # its int32 type, by channel

    def then(self, change: Callable[[Ending], Ending], **fields: Any) -> "Pending":
        return replace(self, finish=lambda ending: self.finish(change(ending)), **fields)

    def by_channel(self, values: Array) -> Array | None:
        """From values that broadcast against the result, to one for each channel, or for all."""
        if (values == values.flat[0]).all():
            return values.ravel()[:1]
        if self.channels is None or self.steps is None:
            return None
        each = np.full(len(self.steps), values.flat[0])
        each[self.channels] = values
        return each if (each[self.channels] == values).all() else None

    def pull_back(self, quantization: Quantization) -> Quantization:
        """A type of this value, as its operator sees it. Channels are then axis 0."""
        if quantization.axis is None or (self.channels is None and not self.is_moved):
            return quantization
        scales, zero_points = map(self.by_channel, quantization.spread(len(self.shape)))
        require(scales is not None and zero_points is not None, NOT_BY_CHANNEL)
        assert scales is not None
        assert zero_points is not None
        scales, zero_points = np.broadcast_arrays(scales, zero_points)
        return Quantization(
            scales, zero_points, 0 if len(scales) > 1 else None, quantization.limits
        )


@dataclass(frozen=True, eq=False)
class Mapped:
    """A float32 function of each of one tensor's real values. `bounds` is set if it only clamps."""

    origin: Origin
    source: Tensor
    function: Callable[[Array], Array]
    bounds: Bounds | None = None
    is_approximate: bool = False

    @property
    def shape(self) -> Shape:
        return self.source.shape


Result = Tensor | Pending | Mapped


def within(inner: Bounds, outer: Bounds) -> Bounds:
    """One clamp that does what `inner` and then `outer` do."""
    return Bounds(*(min(max(end, outer.lower), outer.upper) for end in (inner.lower, inner.upper)))


def real_values(codes: Array, quantization: Quantization | None) -> Array:
    if quantization is None:
        return codes
    scales, zero_points = quantization.spread(codes.ndim)
    with np.errstate(over="ignore"):
        return np.asarray((codes - zero_points).astype(np.float32) * scales.astype(np.float32))


def constant_codes(reals: Array, coded_as: Tensor) -> Array:
    """StableHLO's quantize, for weights, biases and padding."""
    scales, zero_points = (each.astype(np.float32) for each in coded_as.codes.spread(reals.ndim))
    with np.errstate(all="ignore"):
        codes = np.nan_to_num(np.rint(reals / scales + zero_points)).astype(np.float64)
    return np.asarray(np.clip(codes, *coded_as.limits), coded_as.dtype)
