"""Building host operators on ONNX values."""

from dataclasses import replace
from typing import Any

import numpy as np

from zeropoint.formats.onnx.node import Node
from zeropoint.formats.onnx.on_codes import computing
from zeropoint.formats.onnx.on_codes.reducing import after_reducing
from zeropoint.formats.onnx.values import View
from zeropoint.model import host_operators as host
from zeropoint.model import operators as ops
from zeropoint.model.formulas import Formula
from zeropoint.model.host_operators import Statistic
from zeropoint.model.tensor import Shape, Tensor

_FLOAT = np.dtype(np.float32)


def numbers(node: Node, position: int) -> View:
    """An input as the file means it: with a dequantize, if it stands for real numbers."""
    value, made = node.view(position), node.builder.reals
    codes = value.tensor
    if not value.dequantized:
        return value
    if codes.data is not None and codes.quantization:
        data = codes.quantization.reals(codes.data)
        return View(Tensor(codes.name, codes.shape, _FLOAT, data=data), value.axes)
    if codes not in made:
        made[codes] = computing.dequantized(node, codes)
    return View(made[codes], value.axes)


def add_operator(
    node: Node,
    kind: type[ops.Operator],
    source: Tensor,
    shape: Shape,
    like: Tensor | None = None,
    **fields: Any,
) -> Tensor:
    """The output has the type and the quantization of `like`, or else of the source."""
    output = replace(like or source, name=node.outputs[0], shape=shape, data=None)
    return node.builder.add(kind(origin=node.origin, input=source, output=output, **fields))


def apply(node: Node, function: Formula, value: View, bounds: ops.Bounds = ops.UNBOUNDED) -> View:
    given = value.tensor
    result = add_operator(
        node, host.FloatFunction, given, given.shape, function=function, activation=bounds
    )
    return View(result, value.axes)


def combine(node: Node, operation: Formula, *values: View) -> View:
    first, second, axes = computing.in_one_order(node, list(values))
    shape = ops.broadcast_shape(first.shape, second.shape)
    return View(
        add_operator(node, host.Arithmetic, first, shape, second=second, operation=operation), axes
    )


def number(name: str, value: float) -> View:
    return View.plain(Tensor(name, (), _FLOAT, data=np.array(value, _FLOAT)))


def attribute(node: Node, name: str, default: float) -> View:
    return number(name, node.attribute(name, default))


def add_reduction(
    node: Node, kind: type[ops.Operator], value: View, reduced: set[int], keeps: bool, **fields: Any
) -> View:
    """`reduced` are axes of the stored tensor."""
    shape, axes = after_reducing(value, reduced, keeps)
    return View(add_operator(node, kind, value.tensor, shape, **fields), axes)


def statistic_of(
    node: Node, statistic: Statistic, value: View, axes: Any, keeps: bool, **fields: Any
) -> View:
    stored = {value.axes[axis] for axis in axes}
    fields |= {"axes": tuple(sorted(stored)), "statistic": statistic}
    return add_reduction(node, host.FloatReduce, value, stored, keeps, **fields)
