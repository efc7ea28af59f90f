"""Converters for the ONNX operators on floats and indices, which run on the host."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from zeropoint.formats.onnx import computing
from zeropoint.formats.onnx.node import Node
from zeropoint.formats.onnx.protobuf import numpy_type
from zeropoint.formats.onnx.values import Value, View
from zeropoint.model import host_operators as host
from zeropoint.model import operators as ops
from zeropoint.model.formulas import Operation, Unary
from zeropoint.model.gather import Gather
from zeropoint.model.host_operators import Statistic
from zeropoint.model.match import Match
from zeropoint.model.tensor import CODE_TYPES, Quantization, Shape, Tensor, require

_FLOAT, _INT64 = np.dtype(np.float32), np.dtype(np.int64)


def numbers(node: Node, position: int) -> View:
    """An input as the file means it: with a dequantize, if it stands for real numbers."""
    value, made = node.view(position), node.builder.reals
    codes = value.tensor
    if not value.dequantized:
        return value
    if codes.data is not None and codes.quantization:
        scales, zero_points = codes.quantization.spread(len(codes.shape))
        with np.errstate(over="ignore"):
            data = np.asarray((codes.data - zero_points).astype(_FLOAT) * scales.astype(_FLOAT))
        return View(Tensor(codes.name, codes.shape, _FLOAT, data=data), value.axes)
    if codes not in made:
        made[codes] = computing.dequantized(node, codes)
    return View(made[codes], value.axes)


def _add(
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


def _apply(node: Node, function: Unary, value: View, bounds: ops.Bounds = ops.UNBOUNDED) -> View:
    given = value.tensor
    result = _add(
        node, host.FloatFunction, given, given.shape, function=function, activation=bounds
    )
    return View(result, value.axes)


def _combine(node: Node, operation: Operation, *values: View) -> View:
    first, second, axes = computing.in_one_order(node, list(values))
    shape = ops.broadcast_shape(first.shape, second.shape)
    return View(_add(node, host.Arithmetic, first, shape, second=second, operation=operation), axes)


def _number(name: str, value: float) -> View:
    return View.plain(Tensor(name, (), _FLOAT, data=np.array(value, _FLOAT)))


def _attribute(node: Node, name: str, default: float) -> View:
    return _number(name, node.attribute(name, default))


def _function(function: Unary, node: Node) -> View:
    return _apply(node, function, numbers(node, 0))


def _arithmetic(operation: Operation, node: Node) -> View:
    return _combine(node, operation, numbers(node, 0), numbers(node, 1))


def _power(node: Node) -> View:
    is_integer = node.view(1).tensor.is_plain and not node.view(1).tensor.is_float
    exponent = _number("exponent", node.number(1, 1)) if is_integer else numbers(node, 1)
    return _combine(node, Operation.POWER, numbers(node, 0), exponent)


def _modulo(node: Node) -> View:
    truncates = node.attribute("fmod", 0)
    return _arithmetic(Operation.REMAINDER if truncates else Operation.FLOOR_MODULO, node)


def _clip(node: Node) -> View:
    lower = node.number(1, node.attribute("min", -math.inf))
    bounds = ops.Bounds(lower, node.number(2, node.attribute("max", math.inf)))
    return _apply(node, Unary.IDENTITY, numbers(node, 0), bounds)


def _elu(node: Node) -> View:
    result, slope = _function(Unary.ELU, node), _attribute(node, "alpha", 1.0)
    return result if slope.tensor.data == 1 else _combine(node, Operation.PRELU, result, slope)


def _leaky_relu(node: Node) -> View:
    return _combine(node, Operation.PRELU, numbers(node, 0), _attribute(node, "alpha", 0.01))


def _gelu(node: Node) -> View:
    forms = {"none": Unary.GELU, "tanh": Unary.GELU_BY_TANH}
    require((form := node.attribute("approximate", "none")) in forms, "its approximate is unknown")
    return _function(forms[form], node)


def _reduced(
    node: Node, kind: type[ops.Operator], value: View, reduced: set[int], keeps: bool, **fields: Any
) -> View:
    """`reduced` are axes of the stored tensor."""
    sizes = value.tensor.shape
    kept = [axis for axis in value.axes if keeps or axis not in reduced]
    shape = tuple(1 if axis in reduced else sizes[axis] for axis in sorted(kept))
    result = _add(node, kind, value.tensor, shape, **fields)
    return View(result, tuple(map(sorted(kept).index, kept)))


def _statistic(
    node: Node, statistic: Statistic, value: View, axes: Any, keeps: bool, **fields: Any
) -> View:
    stored = {value.axes[axis] for axis in axes}
    fields |= {"axes": tuple(sorted(stored)), "statistic": statistic}
    return _reduced(node, host.FloatReduce, value, stored, keeps, **fields)


def _reduce(statistic: Statistic, node: Node) -> View:
    value = numbers(node, 0)
    axes = ops.positive_axes(node.integers("axes", 1, default=[]), len(value.axes))
    require(not node.attribute("noop_with_empty_axes", 0) or axes, "it reduces no axis")
    keeps = bool(node.attribute("keepdims", 1))
    return _statistic(node, statistic, value, axes or range(len(value.axes)), keeps)


def _global_average(node: Node) -> View:
    value = numbers(node, 0)
    require(len(value.axes) > 2, "its input has no spatial axis")
    return _statistic(node, Statistic.MEAN, value, range(2, len(value.axes)), True)


def _normalize(node: Node) -> View:
    """A row of zeros stays one."""
    value, least = numbers(node, 0), ops.Bounds(float(np.finfo(_FLOAT).tiny))
    require(node.attribute("p", 2) == 2, "its p is not 2")
    axes = [node.axis(len(value.axes), -1)]
    norms = _statistic(node, Statistic.NORM, value, axes, True, activation=least)
    return _combine(node, Operation.DIVIDE, value, norms)


def _arg_extremum(takes_smaller: bool, node: Node) -> View:
    """Codes have the order of the numbers that they stand for."""
    value = node.view(0)
    axis = value.axes[node.axis(len(value.axes), 0)]
    keeps, last = bool(node.attribute("keepdims", 1)), bool(node.attribute("select_last_index", 0))
    fields = {"axis": axis, "takes_smaller": takes_smaller, "takes_last": last}
    like = Tensor("", (), _INT64)
    return _reduced(node, host.ArgExtremum, value, {axis}, keeps, like=like, **fields)


def _cast(node: Node) -> View:
    dtype = numpy_type(node.attribute("to", 0))
    value = numbers(node, 0)
    if dtype == value.tensor.dtype:
        return value
    like = Tensor(node.outputs[0], (), dtype, Quantization.of(1) if dtype in CODE_TYPES else None)
    return View(_add(node, host.Cast, value.tensor, value.tensor.shape, like), value.axes)


def _gather(is_nd: bool, node: Node) -> View:
    value = node.view(0)
    source, indices = (node.builder.arrange(node.origin, node.view(n)) for n in (0, 1))
    if is_nd:
        require(not node.attribute("batch_dims", 0), "it has batch_dims")
        require(indices.shape, "its indices are a single number")
        axes, listed = range(indices.shape[-1]), indices.shape[:-1]
    else:
        axis = node.axis(len(source.shape), 0)
        axes, listed = range(axis, axis + 1), indices.shape
    shape = (*source.shape[: axes.start], *listed, *source.shape[axes.stop :])
    if is_nd and indices.data is not None:
        picks, merged = host.flat_picks(source, indices, wraps=True)
        rows = node.builder.reshape(node.origin, source, merged)
        return View.plain(_add(node, Gather, rows, shape, picks={0: picks}), value.dequantized)
    fields: dict[str, Any] = {"indices": indices, "axes": axes, "is_nd": is_nd, "wraps": True}
    return View.plain(_add(node, host.IndexedGather, source, shape, **fields), value.dequantized)


def _dense(node: Node, is_transposed: bool) -> View:
    stored, origin = node.view(1), node.origin
    is_matrix = len(stored.axes) == 2 and stored.tensor.data is not None
    require(is_matrix and stored.tensor.is_float, "its input is float32, and not dequantized codes")
    weights = node.builder.arrange(origin, stored, (0, 1) if is_transposed else (1, 0))
    source, bias = node.builder.arrange(origin, numbers(node, 0)), None
    require(source.shape[-1:] == weights.shape[1:], "its input does not fit its weights")
    if node.operand(2) is not None:
        given = numbers(node, 2)
        require(given.shape[:-1] in ((), (1,)), "its bias is not one for each column")
        bias = given.tensor
    if node.neighbours and node.neighbours.is_quantized_later:
        node.flag("ONNX Runtime may quantize its float weights itself", Match.ONNXRUNTIME)
    shape = (*source.shape[:-1], weights.shape[0])
    return View.plain(_add(node, host.FloatDense, source, shape, weights=weights, bias=bias))


def _gemm(node: Node) -> View:
    is_unscaled = node.attribute("alpha", 1.0) == node.attribute("beta", 1.0) == 1
    require(is_unscaled, "its alpha or beta is not 1")
    require(not node.attribute("transA", 0), "it transposes its input")
    require(len(node.view(0).axes) == 2, "its input is not a matrix")
    return _dense(node, bool(node.attribute("transB", 0)))


def _log_softmax(node: Node) -> View:
    rows, finish = computing.softmax_rows(node, numbers(node, 0))
    return finish(_add(node, host.LogSoftmax, rows, rows.shape))


_FUNCTIONS = "Abs Ceil Cos Erf Exp Floor Log Reciprocal Round Sin Softplus Sqrt Tanh"
HOST_CONVERTERS: dict[str, Callable[[Node], Value]] = {
    **{name: partial(_function, Unary[name.upper()]) for name in _FUNCTIONS.split()},
    "Add": partial(_arithmetic, Operation.ADD),
    "ArgMax": partial(_arg_extremum, False),
    "ArgMin": partial(_arg_extremum, True),
    "Cast": _cast,
    "Clip": _clip,
    "Div": partial(_arithmetic, Operation.DIVIDE),
    "Elu": _elu,
    "Gather": partial(_gather, False),
    "GatherND": partial(_gather, True),
    "Gelu": _gelu,
    "Gemm": _gemm,
    "GlobalAveragePool": _global_average,
    "HardSwish": partial(_function, Unary.HARD_SWISH),
    "LeakyRelu": _leaky_relu,
    "LogSoftmax": _log_softmax,
    "LpNormalization": _normalize,
    "MatMul": partial(_dense, is_transposed=False),
    "Max": partial(_arithmetic, Operation.MAXIMUM),
    "Min": partial(_arithmetic, Operation.MINIMUM),
    "Mod": _modulo,
    "Mul": partial(_arithmetic, Operation.MULTIPLY),
    "Neg": partial(_function, Unary.NEGATE),
    "PRelu": partial(_arithmetic, Operation.PRELU),
    "Pow": _power,
    "ReduceL2": partial(_reduce, Statistic.NORM),
    "ReduceMax": partial(_reduce, Statistic.MAXIMUM),
    "ReduceMean": partial(_reduce, Statistic.MEAN),
    "ReduceMin": partial(_reduce, Statistic.MINIMUM),
    "ReduceSum": partial(_reduce, Statistic.SUM),
    "Relu": lambda node: _apply(node, Unary.IDENTITY, numbers(node, 0), ops.RELU),
    "Sigmoid": partial(_function, Unary.LOGISTIC),
    "Softmax": computing.softmax,
    "Sub": partial(_arithmetic, Operation.SUBTRACT),
}
