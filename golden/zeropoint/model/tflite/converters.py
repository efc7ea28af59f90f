"""One converter for each TFLite operator, found by its name."""

from collections.abc import Callable
from functools import partial

from zeropoint.model import operators as ops
from zeropoint.model.tensor import Tensor, require
from zeropoint.model.tflite.node import Node

Operators = list[ops.Operator]


def _symmetric(weights: Tensor) -> Tensor:
    require(
        not (weights.is_signed and weights.codes.zero_points.any()),
        "its int8 weights have a zero point, which TFLite's kernels ignore or refuse",
    )
    return weights


def _conv(node: Node) -> Operators:
    weights = _symmetric(node.input(1))
    window = node.window(weights.shape[1:-1])
    return [
        ops.Conv(
            **node.ends,
            weights=weights,
            bias=node.optional_input(2),
            window=window,
            groups=node.input(0).shape[3] // weights.shape[3],
            activation=node.activation,
        )
    ]


def _dense(node: Node) -> Operators:
    require(node.option("WeightsFormat", 0) == 0, "its weights are stored shuffled")
    weights = node.input(1)
    return [
        ops.Dense(
            **node.ends,
            weights=weights if weights.codes.axis is None else _symmetric(weights),
            bias=node.optional_input(2),
            activation=node.activation,
        )
    ]


def _pool(kind: type[ops.Pool], node: Node) -> Operators:
    window = node.window((node.option("FilterHeight"), node.option("FilterWidth")))
    return [kind(**node.ends, window=window, activation=node.activation)]


def _relu(bounds: ops.Bounds, node: Node) -> Operators:
    return [ops.Requantize(**node.ends, activation=bounds)]


def _reshape(node: Node) -> Operators:
    return [ops.Reshape(**node.ends)]


CONVERTERS: dict[str, Callable[[Node], Operators]] = {
    "CONV_2D": _conv,
    "FULLY_CONNECTED": _dense,
    "MAX_POOL_2D": partial(_pool, ops.MaxPool),
    "RELU": partial(_relu, ops.RELU),
    "RELU6": partial(_relu, ops.RELU6),
    "RESHAPE": _reshape,
}
