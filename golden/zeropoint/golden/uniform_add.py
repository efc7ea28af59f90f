"""TensorFlow's UniformQuantizedAdd."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import ParamSpec

import numpy as np
from numpy.typing import ArrayLike

from zeropoint.errors import ArgumentError
from zeropoint.golden import arguments
from zeropoint.golden.rounding import fixed_point_of, wrap_int32
from zeropoint.model.tensor import Array, Shape, code_range, show_shape

_INT32 = code_range(np.dtype(np.int32))
Arguments = ParamSpec("Arguments")


@dataclass(frozen=True)
class Side:
    """An operand or the output. `scales` and `zero_points` broadcast against `shape`."""

    name: str
    shape: Shape
    scales: Array
    zero_points: Array
    axis: int | None  # counted from the end
    limits: tuple[int, int]


@dataclass(frozen=True)
class UniformAdd:
    """The checked arguments."""

    codes: tuple[Array, Array]
    operands: tuple[Side, Side]
    output: Side

    def ratios(self, operand: Side) -> Array:
        return np.asarray(operand.scales.astype(np.float64) / self.output.scales)


def _side(
    name: str,
    shape: Shape,
    storage: np.dtype[np.generic],
    scales: ArrayLike,
    zero_points: ArrayLike,
    given_limits: tuple[int | None, int | None],
    axis: int,
) -> Side:
    widest = code_range(storage) if storage.itemsize < 4 else _INT32
    names = [f"{name}_quantization_{end}_val" for end in ("min", "max")]
    lowest, highest = (
        default if limit is None else arguments.whole_number(argument, limit)
        for argument, limit, default in zip(names, given_limits, widest, strict=True)
    )
    arguments.integers(f"{names[0]} or max_val", [lowest, highest], _INT32)
    if lowest > highest:
        raise ArgumentError(f"{names[0]} {lowest} is above {names[1]} {highest}; swap them")
    axis_name = f"{name}_quantization_axis"
    index = arguments.axis_of(axis_name, axis, shape, -1)
    own_axis = None if index < 0 else index
    checked = {
        f"{name}_scales": arguments.scales(f"{name}_scales", scales),
        f"{name}_zero_points": arguments.integers(
            f"{name}_zero_points", zero_points, (lowest, highest), f" ({names[0]} and max_val)"
        ),
    }
    spread = [arguments.along(*named, shape, own_axis, axis_name) for named in checked.items()]
    from_end = None if own_axis is None else own_axis - len(shape)
    return Side(name, shape, spread[0], spread[1], from_end, (lowest, highest))


def checked_add(
    lhs: ArrayLike,
    rhs: ArrayLike,
    lhs_scales: ArrayLike,
    lhs_zero_points: ArrayLike,
    rhs_scales: ArrayLike,
    rhs_zero_points: ArrayLike,
    output_scales: ArrayLike,
    output_zero_points: ArrayLike,
    lhs_quantization_min_val: int | None = None,
    lhs_quantization_max_val: int | None = None,
    rhs_quantization_min_val: int | None = None,
    rhs_quantization_max_val: int | None = None,
    output_quantization_min_val: int | None = None,
    output_quantization_max_val: int | None = None,
    lhs_quantization_axis: int = -1,
    rhs_quantization_axis: int = -1,
    output_quantization_axis: int = -1,
) -> UniformAdd:
    codes = arguments.integers("lhs", lhs, _INT32), arguments.integers("rhs", rhs, _INT32)
    shapes, types = [values.shape for values in codes], [np.asarray(x).dtype for x in (lhs, rhs)]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise ArgumentError(
            f"lhs {show_shape(shapes[0])} and rhs {show_shape(shapes[1])} do not broadcast; "
            "counted from the end, their axes must be equal or 1"
        ) from None
    limits = (
        (lhs_quantization_min_val, lhs_quantization_max_val),
        (rhs_quantization_min_val, rhs_quantization_max_val),
        (output_quantization_min_val, output_quantization_max_val),
    )
    *operands, output = map(
        _side,
        ("lhs", "rhs", "output"),
        (*shapes, shape),
        (*types, types[0]),
        (lhs_scales, rhs_scales, output_scales),
        (lhs_zero_points, rhs_zero_points, output_zero_points),
        limits,
        (lhs_quantization_axis, rhs_quantization_axis, output_quantization_axis),
    )
    for operand in operands:
        if None not in (operand.axis, output.axis) and operand.axis != output.axis:
            raise ArgumentError(
                f"{operand.name}_quantization_axis and output_quantization_axis do not match: "
                f"counted from the end they are {operand.axis} and {output.axis}; make them equal"
            )
    return UniformAdd(codes, (operands[0], operands[1]), output)


def _in_output_steps(add: UniformAdd, codes: Array, operand: Side) -> Array:
    ratios = add.ratios(operand)
    fixed = fixed_point_of(ratios.ravel().tolist())
    multipliers, shifts = (np.reshape(x, ratios.shape) for x in (fixed.multipliers, fixed.shifts))
    products = wrap_int32(np.asarray(codes - operand.zero_points)) * multipliers
    return np.asarray(np.clip((products + (1 << shifts - 1)) >> shifts, *_INT32))


def _computing(check: Callable[Arguments, UniformAdd]) -> Callable[Arguments, Array]:
    """Lends the add the long signature of `checked_add`, which the RTL's version shares."""

    @functools.wraps(check, assigned=())
    def uniform_quantized_add(*positional: Arguments.args, **named: Arguments.kwargs) -> Array:
        """Each operand in the output's steps, ties upward; their sum; the zero point; the clamp.

        The result is int32, as in TensorFlow. A limit that is left out is that of the operand's
        type, and for the output that of `lhs`.
        """
        add = check(*positional, **named)
        first, second = map(_in_output_steps, (add, add), add.codes, add.operands)
        total = wrap_int32(np.asarray(first + second + add.output.zero_points))
        return np.asarray(np.clip(total, *add.output.limits))

    return uniform_quantized_add


uniform_quantized_add = _computing(checked_add)
