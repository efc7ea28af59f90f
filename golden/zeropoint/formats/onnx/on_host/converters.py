"""Converters for the ONNX operators on floats and indices, which run on the host."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from zeropoint.formats.onnx.node import Node
from zeropoint.formats.onnx.on_codes import computing
from zeropoint.formats.onnx.on_host import normalizing, recurrent
from zeropoint.formats.onnx.on_host.building import (
    add_operator,
    add_reduction,
    apply,
    attribute,
    combine,
    number,
    numbers,
    statistic_of,
)
from zeropoint.formats.onnx.protobuf import numpy_type
from zeropoint.formats.onnx.values import Value, View
from zeropoint.model import host_operators as host
from zeropoint.model import operators as ops
from zeropoint.model.formulas import Formula
from zeropoint.model.gather import Gather
from zeropoint.model.host_operators import Statistic
from zeropoint.model.match import Match
from zeropoint.model.tensor import CODE_TYPES, Quantization, Tensor, require

_FLOAT, _INT64, _BOOL = np.dtype(np.float32), np.dtype(np.int64), np.dtype(bool)


def _function(function: Formula, node: Node) -> View:
    return apply(node, function, numbers(node, 0))


def _arithmetic(operation: Formula, node: Node) -> View:
    return combine(node, operation, numbers(node, 0), numbers(node, 1))


def _power(node: Node) -> View:
    is_integer = node.view(1).tensor.is_index
    exponent = number("exponent", node.number(1, 1)) if is_integer else numbers(node, 1)
    return combine(node, Formula.POWER, numbers(node, 0), exponent)


def _modulo(node: Node) -> View:
    truncates = node.attribute("fmod", 0)
    return _arithmetic(Formula.REMAINDER if truncates else Formula.FLOOR_MODULO, node)


def _clip(node: Node) -> View:
    lower = node.number(1, node.attribute("min", -math.inf))
    bounds = ops.Bounds(lower, node.number(2, node.attribute("max", math.inf)))
    return apply(node, Formula.IDENTITY, numbers(node, 0), bounds)


def _elu(node: Node) -> View:
    result, slope = _function(Formula.ELU, node), attribute(node, "alpha", 1.0)
    return result if slope.tensor.data == 1 else combine(node, Formula.PRELU, result, slope)


def _leaky_relu(node: Node) -> View:
    return combine(node, Formula.PRELU, numbers(node, 0), attribute(node, "alpha", 0.01))


def _gelu(node: Node) -> View:
    forms = {"none": Formula.GELU, "tanh": Formula.GELU_BY_TANH}
    require((form := node.attribute("approximate", "none")) in forms, "its approximate is unknown")
    return _function(forms[form], node)


def _reduce(statistic: Statistic, node: Node) -> View:
    value = numbers(node, 0)
    axes = ops.positive_axes(node.integers("axes", 1, default=[]), len(value.axes))
    require(not node.attribute("noop_with_empty_axes", 0) or axes, "it reduces no axis")
    keeps = bool(node.attribute("keepdims", 1))
    return statistic_of(node, statistic, value, axes or range(len(value.axes)), keeps)


def _global_average(node: Node) -> View:
    value = numbers(node, 0)
    require(len(value.axes) > 2, "its input has no spatial axis")
    return statistic_of(node, Statistic.MEAN, value, range(2, len(value.axes)), True)


def _normalize(node: Node) -> View:
    """A row of zeros stays one."""
    value, least = numbers(node, 0), ops.Bounds(float(np.finfo(_FLOAT).tiny))
    require(node.attribute("p", 2) == 2, "its p is not 2")
    axes = [node.axis(len(value.axes), -1)]
    norms = statistic_of(node, Statistic.NORM, value, axes, True, activation=least)
    return combine(node, Formula.DIVIDE, value, norms)


def _arg_extremum(takes_smaller: bool, node: Node) -> View:
    """Codes have the order of the numbers that they stand for."""
    value = node.view(0)
    axis = value.axes[node.axis(len(value.axes), 0)]
    keeps, last = bool(node.attribute("keepdims", 1)), bool(node.attribute("select_last_index", 0))
    fields = {"axis": axis, "takes_smaller": takes_smaller, "takes_last": last}
    like = Tensor("", (), _INT64)
    return add_reduction(node, host.ArgExtremum, value, {axis}, keeps, like=like, **fields)


def _cast(node: Node) -> View:
    dtype = numpy_type(node.attribute("to", 0))
    value = numbers(node, 0)
    if dtype == value.tensor.dtype:
        return value
    if dtype == np.bool_:
        zero = np.zeros((), value.tensor.dtype)
        return _compared(
            node, Formula.NOT_EQUAL, value, View.plain(Tensor("0", (), zero.dtype, data=zero))
        )
    like = Tensor(node.outputs[0], (), dtype, Quantization.of(1) if dtype in CODE_TYPES else None)
    return View(add_operator(node, host.Cast, value.tensor, value.tensor.shape, like), value.axes)


def _gather(is_nd: bool, node: Node) -> View:
    value = node.view(0)
    value = value if value.tensor.has_one_scale else numbers(node, 0)
    source, indices = (node.builder.arrange(node.origin, own) for own in (value, node.view(1)))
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
        return View.plain(
            add_operator(node, Gather, rows, shape, picks={0: picks}), value.dequantized
        )
    fields: dict[str, Any] = {"indices": indices, "axes": axes, "is_nd": is_nd, "wraps": True}
    return View.plain(
        add_operator(node, host.IndexedGather, source, shape, **fields), value.dequantized
    )


def _top_k(node: Node) -> list[Value]:
    """Codes have the order of the numbers that they stand for."""
    value, counts = node.view(0), node.integers("k", 1)
    value = value if value.tensor.has_one_scale else numbers(node, 0)
    require(len(counts) == 1, "its k is not one number")
    if not node.attribute("sorted", 1):
        node.flag("it is not sorted, so the runtime may give another order", Match.ONNXRUNTIME)
    given, axis = value.tensor, value.axes[node.axis(len(value.axes), -1)]
    shape = (*given.shape[:axis], *counts, *given.shape[axis + 1 :])
    fields: dict[str, Any] = {"axis": axis, "takes_smaller": not node.attribute("largest", 1)}
    values, indices = (
        add_operator(node, host.TopK, given, shape, like, gives_indices=bool(n), **fields)
        for n, like in enumerate((given, Tensor("", (), _INT64)))
    )
    return [replace(value, tensor=values), View(indices, value.axes)]


def _compared(node: Node, formula: Formula, *values: View) -> View:
    first, second, axes = computing.in_one_order(node, list(values))
    shape, like = ops.broadcast_shape(first.shape, second.shape), Tensor("", (), _BOOL)
    return View(
        add_operator(node, host.Compare, first, shape, like, second=second, formula=formula), axes
    )


def _compare(formula: Formula, is_swapped: bool, node: Node) -> View:
    return _compared(
        node, formula, *[numbers(node, 0), numbers(node, 1)][:: -1 if is_swapped else 1]
    )


def _select(choices: tuple[int | bool, int | bool], node: Node) -> View:
    """Each choice is an input's position, or a truth value."""
    condition, if_true, if_false = (
        Tensor(str(own), (), _BOOL, data=np.array(own))
        if isinstance(own, bool)
        else node.builder.arrange(node.origin, numbers(node, own))
        for own in (0, *choices)
    )
    shape = ops.broadcast_shape(condition.shape, ops.broadcast_shape(if_true.shape, if_false.shape))
    fields: dict[str, Any] = {"if_true": if_true, "if_false": if_false}
    return View.plain(add_operator(node, host.Select, condition, shape, if_true, **fields))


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
    return View.plain(
        add_operator(node, host.FloatDense, source, shape, weights=weights, bias=bias)
    )


def _gemm(node: Node) -> View:
    is_unscaled = node.attribute("alpha", 1.0) == node.attribute("beta", 1.0) == 1
    require(is_unscaled, "its alpha or beta is not 1")
    require(not node.attribute("transA", 0), "it transposes its input")
    require(len(node.view(0).axes) == 2, "its input is not a matrix")
    return _dense(node, bool(node.attribute("transB", 0)))


def _log_softmax(node: Node) -> View:
    rows, finish = computing.softmax_rows(node, numbers(node, 0))
    return finish(add_operator(node, host.LogSoftmax, rows, rows.shape))


_FUNCTIONS = "Abs Ceil Cos Erf Exp Floor Log Reciprocal Round Sin Softplus Sqrt Tanh"
HOST_CONVERTERS: dict[str, Callable[[Node], Value | list[Value]]] = {
    **{name: partial(_function, Formula[name.upper()]) for name in _FUNCTIONS.split()},
    "Add": partial(_arithmetic, Formula.ADD),
    "And": partial(_select, (1, False)),
    "ArgMax": partial(_arg_extremum, False),
    "ArgMin": partial(_arg_extremum, True),
    "Cast": _cast,
    "Clip": _clip,
    "Div": partial(_arithmetic, Formula.DIVIDE),
    "Elu": _elu,
    "Equal": partial(_compare, Formula.EQUAL, False),
    "GRU": recurrent.gru,
    "Gather": partial(_gather, False),
    "GatherND": partial(_gather, True),
    "Gelu": _gelu,
    "Gemm": _gemm,
    "GlobalAveragePool": _global_average,
    "Greater": partial(_compare, Formula.GREATER, False),
    "GreaterOrEqual": partial(_compare, Formula.GREATER_EQUAL, False),
    "HardSwish": partial(_function, Formula.HARD_SWISH),
    "InstanceNormalization": normalizing.instance_normalization,
    "LSTM": recurrent.lstm,
    "LayerNormalization": normalizing.layer_normalization,
    "LeakyRelu": _leaky_relu,
    "Less": partial(_compare, Formula.GREATER, True),
    "LessOrEqual": partial(_compare, Formula.GREATER_EQUAL, True),
    "LogSoftmax": _log_softmax,
    "LpNormalization": _normalize,
    "MatMul": partial(_dense, is_transposed=False),
    "Max": partial(_arithmetic, Formula.MAXIMUM),
    "Min": partial(_arithmetic, Formula.MINIMUM),
    "Mod": _modulo,
    "Mul": partial(_arithmetic, Formula.MULTIPLY),
    "Neg": partial(_function, Formula.NEGATE),
    "Not": partial(_select, (False, True)),
    "Or": partial(_select, (True, 1)),
    "PRelu": partial(_arithmetic, Formula.PRELU),
    "Pow": _power,
    "ReduceL2": partial(_reduce, Statistic.NORM),
    "ReduceMax": partial(_reduce, Statistic.MAXIMUM),
    "ReduceMean": partial(_reduce, Statistic.MEAN),
    "ReduceMin": partial(_reduce, Statistic.MINIMUM),
    "ReduceSum": partial(_reduce, Statistic.SUM),
    "Relu": lambda node: apply(node, Formula.IDENTITY, numbers(node, 0), ops.RELU),
    "Sigmoid": partial(_function, Formula.LOGISTIC),
    "Softmax": computing.softmax,
    "Sub": partial(_arithmetic, Formula.SUBTRACT),
    "TopK": _top_k,
    "Where": partial(_select, (1, 2)),
}
