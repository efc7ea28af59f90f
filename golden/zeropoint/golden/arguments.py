"""Checks on the arguments of the public functions. Each error names its argument."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from zeropoint.errors import ArgumentError
from zeropoint.model.tensor import Array, Shape, show_shape


def numbers(name: str, values: ArrayLike) -> Array:
    try:
        array = np.asarray(values)
    except ValueError:
        raise ArgumentError(f"{name} has rows of different lengths; give an array") from None
    if array.dtype.kind not in "iuf":
        raise ArgumentError(f"{name} holds {array.dtype}; give real numbers")
    return array


def float32(name: str, values: ArrayLike) -> Array:
    with np.errstate(over="ignore"):
        return numbers(name, values).astype(np.float32)


def whole_number(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise ArgumentError(f"{name} is {value!r}; give an integer") from None


def integers(name: str, values: ArrayLike, limits: tuple[int, int], remedy: str = "") -> Array:
    array = numbers(name, values)
    if array.dtype.kind == "f" and array.size:
        raise ArgumentError(f"{name} holds {array.dtype}; give integers")
    if (outside := array[(array < limits[0]) | (array > limits[1])]).size:
        raise ArgumentError(
            f"{name} holds {outside[0]}, which is out of range; "
            f"keep it from {limits[0]} to {limits[1]}{remedy}"
        )
    return array.astype(np.int64)


def scales(name: str, values: ArrayLike) -> Array:
    rounded = float32(name, values)
    if (bad := np.asarray(values)[~(np.isfinite(rounded) & (rounded > 0))]).size:
        raise ArgumentError(
            f"{name} holds {bad[0]:g}; a scale must be positive and finite in float32"
        )
    return rounded


def axis_of(name: str, axis: Any, shape: Shape, lowest: int) -> int:
    """`lowest` is below 0 where an axis may count from the end, or where -1 means none."""
    index = whole_number(name, axis)
    if not lowest <= index < len(shape):
        raise ArgumentError(
            f"{name} is {index}, but the shape is {show_shape(shape)}; give one of its axes"
        )
    return index


def along(name: str, values: Array, shape: Shape, axis: int | None, axis_name: str) -> Array:
    """One value, or one for each index of the axis, shaped to broadcast against `shape`."""
    if axis is None:
        if values.size != 1:
            raise ArgumentError(
                f"{name} has {values.size} values, but no axis; give one value, or {axis_name}"
            )
        return values.reshape(())
    if values.shape != (shape[axis],):
        raise ArgumentError(
            f"{name} has shape {show_shape(values.shape)}, which does not fit axis {axis} of "
            f"{show_shape(shape)}; give a list of {shape[axis]}, or another {axis_name}"
        )
    return values.reshape(-1, *[1] * (len(shape) - 1 - axis % len(shape)))
