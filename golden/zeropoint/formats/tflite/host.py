"""Converters for the TFLite operators on floats and indices, which run on the host."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from zeropoint.formats.tflite.node import RUNTIMES, Node
from zeropoint.model import host_operators as host
from zeropoint.model import operators as ops
from zeropoint.model.code_operators import L2Normalize
from zeropoint.model.formulas import Formula
from zeropoint.model.gather import Gather
from zeropoint.model.host_operators import Statistic
from zeropoint.model.movement import Reshape, resolve_shape
from zeropoint.model.tensor import Shape, Tensor, require

Operators = list[ops.Operator]
Converter = Callable[[Node], Operators]
_TYPE_NUMBERS = {"float32": 0, "int32": 2, "int64": 4}
_LEAST_NORM = 1e-6


def _floats(name: str, shape: Shape) -> Tensor:
    return Tensor(name, shape, np.dtype(np.float32))


def _number(name: str, value: float) -> Tensor:
    return replace(_floats(name, ()), data=np.array(value, np.float32))


def _one_axis(node: Node, axes: list[int]) -> int:
    require(len(axes) == 1, "its axis is not one number")
    return ops.positive_axes(axes, len(node.input(0).shape))[0]


def _function(function: Formula, node: Node, bounds: ops.Bounds = ops.UNBOUNDED) -> Operators:
    return [host.FloatFunction(**node.basics, function=function, activation=bounds)]


def _gelu(node: Node) -> Operators:
    return _function(Formula.GELU_BY_TANH if node.option("Approximate", 0) else Formula.GELU, node)


def _leaky_relu(node: Node) -> Operators:
    slope = _number("alpha", node.option("Alpha"))
    return [host.Arithmetic(**node.basics, second=slope, operation=Formula.PRELU)]


def _arithmetic(operation: Formula, node: Node) -> Operators:
    second, activation = node.input(1), node.activation
    return [
        host.Arithmetic(**node.basics, second=second, operation=operation, activation=activation)
    ]


def _reduce(statistic: Statistic, node: Node) -> Operators:
    axes = tuple(sorted(set(ops.positive_axes(node.integers(1), len(node.input(0).shape)))))
    reduce = host.FloatReduce(**node.basics, axes=axes, statistic=statistic)
    if axes:
        node.expect_option("KeepDims", len(reduce.output.shape) == len(reduce.input.shape))
    return [reduce]


def _dense(node: Node) -> Operators:
    require(node.option("WeightsFormat", 0) == 0, "its weights are stored shuffled")
    weights, bias = node.input(1), node.optional_input(2)
    dense = host.FloatDense(**node.basics, weights=weights, bias=bias, activation=node.activation)
    rows = dense.input.shape[:-1] if node.option("KeepNumDims", False) else (-1,)
    node.expect_shape(resolve_shape((*rows, weights.shape[0]), dense.output.size), "KeepNumDims")
    return [dense]


def _log_softmax(node: Node) -> Operators:
    given, output, origin = node.input(0), node.output, node.origin
    if given.is_float:
        return [host.LogSoftmax(**node.basics)]
    is_usual = (output.scale, output.zero_point) == (1 / 16, output.limits[1])
    require(is_usual, "it has a rule only for an output scale of 1/16, with the top code as zero")
    reason = (
        "the runtimes compute it on codes, and may give the lowest code to any small probability"
    )
    node.flag(reason, *RUNTIMES)
    reals, logarithms = (_floats(f"{t.name} (real)", given.shape) for t in (given, output))
    return [
        ops.Dequantize(origin=origin, input=given, output=reals),
        host.LogSoftmax(origin=origin, input=reals, output=logarithms),
        ops.Quantize(origin=origin, input=logarithms, output=node.resized_output(given.shape)),
    ]


def _l2_normalize(node: Node) -> Operators:
    given = node.input(0)
    require(node.activation == ops.UNBOUNDED, "it has a fused activation")
    if not given.is_float:
        return [L2Normalize(**node.basics)]
    norms = host.FloatReduce(
        origin=node.origin,
        input=given,
        output=_floats(f"{given.name} (norm)", (*given.shape[:-1], 1)),
        axes=(_one_axis(node, [-1]),),
        statistic=Statistic.NORM,
        activation=ops.Bounds(_LEAST_NORM),
    )
    return [norms, host.Arithmetic(**node.basics, second=norms.output, operation=Formula.DIVIDE)]


def _arg_extremum(takes_smaller: bool, node: Node) -> Operators:
    axis = _one_axis(node, node.integers(1))
    found = host.ArgExtremum(**node.basics, axis=axis, takes_smaller=takes_smaller)
    require(len(found.output.shape) < len(found.input.shape), "its output keeps the axis")
    node.expect_option("OutputType", _TYPE_NUMBERS[found.output.dtype.name])
    return [found]


def _gather(node: Node) -> Operators:
    require(not node.option("BatchDims", 0), "it has batch_dims, and computed indices")
    axis = _one_axis(node, [node.option("Axis", 0)])
    return [host.IndexedGather(**node.basics, indices=node.input(1), axes=range(axis, axis + 1))]


def _embedding(node: Node) -> Operators:
    ends: dict[str, Any] = node.basics | {"input": node.input(1)}
    require(len(node.input(0).shape) == 1, "its indices are no list")
    return [host.IndexedGather(**ends, indices=node.input(0), axes=range(1))]


def _top_k(node: Node) -> Operators:
    given, counts = node.input(0), node.integers(1)
    require(given.shape and len(counts) == 1, "its input is one number, or its k is not")
    require(len(node.raw.outputs) == 2, "it does not have 2 outputs")
    for index in node.raw.outputs:
        node.tensors.resize(index, (*given.shape[:-1], *counts))
    axis = len(given.shape) - 1
    return [
        host.TopK(origin=node.origin, input=given, output=output, axis=axis, gives_indices=bool(n))
        for n, output in enumerate(node.outputs)
    ]


def _gather_nd(node: Node) -> Operators:
    indices = node.input(1)
    require(indices.shape, "its indices are a single number")
    if indices.data is not None:
        given = node.input(0)
        picks, merged = host.flat_picks(given, indices, wraps=False)
        output = node.resized_output(shape := (*indices.shape[:-1], *merged[1:]))
        require(output.shape == shape, "its output's shape does not fit its inputs")
        if given.data is not None:
            rows = replace(given, shape=merged, data=given.data.reshape(merged))
            return [Gather(origin=node.origin, input=rows, output=output, picks={0: picks})]
        rows = replace(given, name=f"{given.name} (as rows)", shape=merged)
        return [
            Reshape(origin=node.origin, input=given, output=rows),
            Gather(origin=node.origin, input=rows, output=output, picks={0: picks}),
        ]
    axes = range(indices.shape[-1])
    return [host.IndexedGather(**node.basics, indices=indices, axes=axes, is_nd=True)]


_FUNCTIONS = "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOG LOGISTIC ROUND RSQRT SIN SQRT SQUARE TANH"
HOST_CONVERTERS: dict[str, Converter] = {
    **{name: partial(_function, Formula[name]) for name in _FUNCTIONS.split()},
    "ADD": partial(_arithmetic, Formula.ADD),
    "ARG_MAX": partial(_arg_extremum, False),
    "ARG_MIN": partial(_arg_extremum, True),
    "CAST": lambda node: [host.Cast(**node.basics)],
    "DIV": partial(_arithmetic, Formula.DIVIDE),
    "EMBEDDING_LOOKUP": _embedding,
    "FLOOR_DIV": partial(_arithmetic, Formula.FLOOR_DIVIDE),
    "FLOOR_MOD": partial(_arithmetic, Formula.FLOOR_MODULO),
    "FULLY_CONNECTED": _dense,
    "GATHER": _gather,
    "GATHER_ND": _gather_nd,
    "GELU": _gelu,
    "L2_NORMALIZATION": _l2_normalize,
    "LEAKY_RELU": _leaky_relu,
    "LOG_SOFTMAX": _log_softmax,
    "MAXIMUM": partial(_arithmetic, Formula.MAXIMUM),
    "MEAN": partial(_reduce, Statistic.MEAN),
    "MINIMUM": partial(_arithmetic, Formula.MINIMUM),
    "MUL": partial(_arithmetic, Formula.MULTIPLY),
    "NEG": partial(_function, Formula.NEGATE),
    "POW": partial(_arithmetic, Formula.POWER),
    "PRELU": partial(_arithmetic, Formula.PRELU),
    "REDUCE_MAX": partial(_reduce, Statistic.MAXIMUM),
    "REDUCE_MIN": partial(_reduce, Statistic.MINIMUM),
    "RELU": partial(_function, Formula.IDENTITY, bounds=ops.RELU),
    "RELU6": partial(_function, Formula.IDENTITY, bounds=ops.RELU6),
    "RELU_N1_TO_1": partial(_function, Formula.IDENTITY, bounds=ops.Bounds(-1.0, 1.0)),
    "SQUARED_DIFFERENCE": partial(_arithmetic, Formula.SQUARED_DIFFERENCE),
    "SUB": partial(_arithmetic, Formula.SUBTRACT),
    "SUM": partial(_reduce, Statistic.SUM),
    "TOPK_V2": _top_k,
}


def needs_host(node: Node) -> bool:
    """For an operator that the core has too: whether this form of it is beyond the core."""
    kind, given, output = node.raw.type, node.input(0), node.output
    if kind == "CAST":
        return given.dtype != output.dtype
    if kind == "GATHER":
        return node.input(1).data is None
    return given.is_plain
