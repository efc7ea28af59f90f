"""One converter for each TFLite operator, found by its name."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from zeropoint.formats.tflite import arithmetic, comparisons, composites, moves, resampling
from zeropoint.formats.tflite.node import Node
from zeropoint.model import operators as ops
from zeropoint.model.arithmetic import Sum
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import Function, curve_term
from zeropoint.model.match import Match
from zeropoint.model.movement import resolve_shape
from zeropoint.model.tensor import Tensor, require

Operators = list[ops.Operator]
_UNSET, _INT32 = 0, 2  # of TensorType


def _symmetric(weights: Tensor) -> Tensor:
    require(
        not (weights.is_signed and weights.codes.zero_points.any()),
        "its int8 weights have a zero point, which TFLite's kernels ignore or refuse",
    )
    return weights


def _conv(node: Node) -> Operators:
    weights = _symmetric(node.input(1))
    window = node.window(weights.shape[1:-1])
    node.expect_option("QuantizedBiasType", _INT32, _UNSET)
    return [
        ops.Conv(
            **node.basics,
            weights=weights,
            bias=node.optional_input(2),
            window=window,
            groups=node.input(0).shape[3] // weights.shape[3],
            activation=node.activation,
        )
    ]


def _depthwise(node: Node) -> Operators:
    """A convolution with one group for each input channel."""
    stored = _symmetric(node.input(1))
    window = node.window(stored.shape[1:-1])
    require(stored.codes.axis in (None, 3), "its weights have scales along another axis than 3")
    node.expect_option("DepthMultiplier", stored.shape[3] // node.input(0).shape[3])
    values = stored.constant.transpose(3, 1, 2, 0)
    by_channel = replace(stored.codes, axis=None if stored.codes.axis is None else 0)
    return [
        ops.Conv(
            **node.basics,
            weights=replace(stored, shape=values.shape, quantization=by_channel, data=values),
            bias=node.optional_input(2),
            window=window,
            groups=node.input(0).shape[3],
            activation=node.activation,
        )
    ]


def _dense(node: Node) -> Operators:
    require(node.option("WeightsFormat", 0) == 0, "its weights are stored shuffled")
    node.expect_option("QuantizedBiasType", _INT32, _UNSET)
    weights = node.input(1)
    dense = ops.Dense(
        **node.basics,
        weights=weights if weights.codes.axis is None else _symmetric(weights),
        bias=node.optional_input(2),
        activation=node.activation,
    )
    rows = dense.input.shape[:-1] if node.option("KeepNumDims", False) else (-1,)
    node.expect_shape(resolve_shape((*rows, dense.channels), dense.output.size), "KeepNumDims")
    return [dense]


def _pool(kind: type[ops.Pool], node: Node) -> Operators:
    window = node.window((node.option("FilterHeight"), node.option("FilterWidth")))
    return [kind(**node.basics, window=window, activation=node.activation)]


def _relu(bounds: ops.Bounds, node: Node) -> Operators:
    return [ops.Requantize(**node.basics, activation=bounds)]


def _mean(kind: type[ops.Mean], node: Node) -> Operators:
    axes = ops.positive_axes(node.integers(1), len(node.input(0).shape))
    mean = kind(**node.basics, axes=tuple(sorted(set(axes))))
    if axes:
        node.expect_option("KeepDims", len(mean.output.shape) == len(mean.input.shape))
    return [mean]


def _add(subtracts: bool, node: Node) -> Operators:
    second, activation = node.input(1), node.activation
    return [ops.Add(**node.basics, second=second, subtracts=subtracts, activation=activation)]


def _multiply(node: Node) -> Operators:
    return [ops.Multiply(**node.basics, second=node.input(1), activation=node.activation)]


def _table(curve: Formula, node: Node) -> Operators:
    slope = node.option("Alpha") if curve == Formula.LEAKY_RELU else 0.0
    return [Function(**node.basics, term=curve_term(curve, slope))]


def _softmax(node: Node) -> Operators:
    return [ops.Softmax(**node.basics, beta=node.option("Beta"))]


def _quantize(node: Node) -> Operators:
    return [(ops.Quantize if node.input(0).is_float else ops.Requantize)(**node.basics)]


def _dequantize(node: Node) -> Operators:
    if node.input(0).data is not None:
        node.flag("LiteRT dequantizes a constant with other floats than a tensor", Match.LITERT)
    return [ops.Dequantize(**node.basics)]


CONVERTERS: dict[str, Callable[[Node], Operators]] = {
    **arithmetic.CONVERTERS,
    **comparisons.CONVERTERS,
    "ADD": partial(_add, False),
    "ADD_N": composites.add_n,
    "AVERAGE_POOL_2D": partial(_pool, ops.AveragePool),
    "BATCH_TO_SPACE_ND": composites.batch_to_space,
    "BROADCAST_TO": resampling.broadcast_to,
    "CONCATENATION": moves.concatenation,
    "CONV_2D": _conv,
    "DENSIFY": moves.densify,
    "DEPTHWISE_CONV_2D": _depthwise,
    "DEPTH_TO_SPACE": resampling.depth_to_space,
    "DEQUANTIZE": _dequantize,
    "EXPAND_DIMS": moves.expand_dims,
    "FULLY_CONNECTED": _dense,
    "GATHER": resampling.gather,
    "HARD_SWISH": partial(_table, Formula.HARD_SWISH),
    "LEAKY_RELU": partial(_table, Formula.LEAKY_RELU),
    "LOGISTIC": partial(_table, Formula.LOGISTIC),
    "MAX_POOL_2D": partial(_pool, ops.MaxPool),
    "MEAN": partial(_mean, ops.Mean),
    "MIRROR_PAD": resampling.mirror_pad,
    "MUL": _multiply,
    "PACK": moves.pack,
    "PAD": moves.pad,
    "PADV2": moves.pad,
    "QUANTIZE": _quantize,
    "REDUCE_MAX": composites.reduce_max,
    "REDUCE_MIN": composites.reduce_min,
    "RELU": partial(_relu, ops.RELU),
    "RELU6": partial(_relu, ops.RELU6),
    "RELU_N1_TO_1": partial(_relu, ops.Bounds(-1.0, 1.0)),
    "RESHAPE": moves.reshape,
    "RESIZE_BILINEAR": resampling.resize_bilinear,
    "RESIZE_NEAREST_NEIGHBOR": resampling.resize_nearest,
    "REVERSE_V2": resampling.reverse,
    "SLICE": moves.plain_slice,
    "SOFTMAX": _softmax,
    "SPACE_TO_BATCH_ND": composites.space_to_batch,
    "SPACE_TO_DEPTH": resampling.space_to_depth,
    "SPLIT": moves.split,
    "SPLIT_V": moves.split_v,
    "SQUEEZE": moves.squeeze,
    "STRIDED_SLICE": moves.strided_slice,
    "SUB": partial(_add, True),
    "SUM": partial(_mean, Sum),
    "TANH": partial(_table, Formula.TANH),
    "TILE": resampling.tile,
    "TRANSPOSE": moves.transpose,
    "TRANSPOSE_CONV": resampling.transpose_conv,
    "UNPACK": moves.unpack,
}
