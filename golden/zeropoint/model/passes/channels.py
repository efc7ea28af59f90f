"""An operator with scales along an axis, as one operator with single scales for each index."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from zeropoint.model import operators as ops
from zeropoint.model.fixed_point import FixedPoint
from zeropoint.model.tensor import Tensor


@dataclass(frozen=True)
class Channel:
    """`operator` has the scales and zero points that hold in `region` of the output."""

    region: tuple[slice, ...]
    operator: ops.Operator


def _axis_from_end(coded: Tensor | FixedPoint) -> int | None:
    if isinstance(coded, FixedPoint):
        return coded.axis if len(coded.shifts) > 1 else None
    return None if coded.codes.axis is None else coded.codes.axis - len(coded.shape)


def _coded_parts(operator: ops.Operator) -> dict[str, Tensor | FixedPoint]:
    fields = vars(operator).items()
    return {name: part for name, part in fields if isinstance(part, Tensor | FixedPoint)}


def varying_axes(operator: ops.Operator) -> list[int]:
    """The output's axes, counted from the end, along which the operator needs cutting."""
    parts: list[Tensor | FixedPoint] = []
    if isinstance(operator, ops.Weighted):
        parts = [operator.output]  # the rules take a multiplier for each channel as it is
    elif isinstance(operator, ops.Binary | ops.Requantize):
        parts = list(_coded_parts(operator).values())
    return sorted({axis for part in parts if (axis := _axis_from_end(part)) is not None})


def _at(part: Tensor | FixedPoint, indices: Mapping[int, int]) -> Tensor | FixedPoint:
    if (axis := _axis_from_end(part)) is None:
        return part
    if isinstance(part, FixedPoint):
        return part.of_channel(indices[axis])
    return replace(part, quantization=part.codes.of_channel(indices[axis]))


def _one_sum(operator: ops.Weighted, index: int) -> ops.Dense:
    """A dense layer that rounds as this output channel does."""
    weights, bias = operator.weights, operator.bias
    row = (1, weights.size // operator.channels)
    data = None if weights.data is None else weights.data[index].reshape(row)
    return ops.Dense(
        origin=operator.origin,
        input=replace(operator.input, shape=row, data=None),
        output=replace(
            operator.output, shape=(1, 1), quantization=operator.output.codes.of_channel(index)
        ),
        activation=operator.activation,
        rescale=operator.rescale and operator.rescale.of_channel(index),
        weights=Tensor(weights.name, row, weights.dtype, weights.codes.of_channel(index), data),
        bias=bias and Tensor(bias.name, (1,), bias.dtype, None, bias.constant.ravel()[[index]]),
        sum_codes=operator.sum_codes and operator.sum_codes.of_channel(index),
    )


def _channels(operator: ops.Operator) -> Iterator[Channel]:
    axes, shape = varying_axes(operator), operator.output.shape
    for point in itertools.product(*(range(shape[axis]) for axis in axes)):
        indices = dict(zip(axes, point, strict=True))
        region = tuple(
            slice(indices[axis], indices[axis] + 1) if axis in indices else slice(0, shape[axis])
            for axis in range(-len(shape), 0)
        )
        if isinstance(operator, ops.Weighted):
            yield Channel(region, _one_sum(operator, indices[-1]))
        else:
            parts: dict[str, Any] = _coded_parts(operator)
            single = {name: _at(part, indices) for name, part in parts.items()}
            yield Channel(region, replace(operator, **single))  # type: ignore[arg-type]


@lru_cache(maxsize=64)
def split_channels(operator: ops.Operator) -> tuple[Channel, ...]:
    """An operator without such an axis is its own only channel."""
    if not varying_axes(operator):
        return (Channel(tuple(slice(0, size) for size in operator.output.shape), operator),)
    return tuple(_channels(operator))
