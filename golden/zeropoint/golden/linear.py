"""ONNX's QuantizeLinear and DequantizeLinear."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from zeropoint.errors import ArgumentError
from zeropoint.golden import arguments
from zeropoint.golden.rounding import to_integers
from zeropoint.model.tensor import Array, Shape, code_range

_CODE_TYPES = ("int8", "uint8", "int16", "uint16")
_INT32 = code_range(np.dtype(np.int32))


def _spread(scale: ArrayLike, zero_points: Array, shape: Shape, axis: int) -> list[Array]:
    """As in ONNX, the axis counts only for a list."""
    named = {"scale": arguments.scales("scale", scale), "zero_point": zero_points}
    return [
        values.reshape(())
        if values.size == 1
        else arguments.along(
            name, values, shape, arguments.axis_of("axis", axis, shape, -len(shape)), "axis"
        )
        for name, values in named.items()
    ]


def quantize(
    x: ArrayLike,
    scale: ArrayLike,
    zero_point: ArrayLike = 0,
    axis: int = 1,
    dtype: DTypeLike | None = None,
) -> Array:
    """saturate(round(x / scale) + zero_point), in float32 with ties to even.

    Without `dtype` the codes have the zero point's type, or uint8 if that is a plain integer.
    """
    reals, own = arguments.float32("x", x), arguments.numbers("zero_point", zero_point).dtype
    try:
        name = np.dtype(dtype or (own if own.name in _CODE_TYPES else np.uint8)).name
    except TypeError:
        name = repr(dtype)
    if name not in _CODE_TYPES:
        raise ArgumentError(f"dtype is {name}; give one of {', '.join(_CODE_TYPES)}")
    if np.isnan(reals).any():
        raise ArgumentError("x holds NaN, which no code stands for; replace it")
    limits = code_range(np.dtype(name))
    offsets = arguments.integers("zero_point", zero_point, limits, ", or give another dtype")
    scales, offsets = _spread(scale, offsets, reals.shape, axis)
    with np.errstate(over="ignore"):
        codes = to_integers(np.rint(reals / scales)) + offsets
    return np.asarray(np.clip(codes, *limits), name)


def dequantize(x: ArrayLike, scale: ArrayLike, zero_point: ArrayLike = 0, axis: int = 1) -> Array:
    """(x - zero_point) * scale, in float32."""
    codes, own = arguments.integers("x", x, _INT32), np.asarray(x).dtype
    limits = code_range(own) if own.name in _CODE_TYPES else _INT32
    offsets = arguments.integers("zero_point", zero_point, limits)
    scales, offsets = _spread(scale, offsets, codes.shape, axis)
    with np.errstate(over="ignore"):
        return np.asarray((codes - offsets).astype(np.float32) * scales)
