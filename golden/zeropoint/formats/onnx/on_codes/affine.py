"""A gain and an offset for each channel, and folding them into the sum of products before them."""

from dataclasses import replace

import numpy as np

from zeropoint.formats.onnx.node import Node, build_as
from zeropoint.formats.onnx.values import Coding, Pending, View
from zeropoint.model.operators import Weighted
from zeropoint.model.qdq import QdqPattern
from zeropoint.model.tensor import Array, Quantization, Shape, Tensor, require, show_shape

_ROUNDINGS = 8 * 2.0**-24  # of the float32 steps that folding leaves out
_NEGLIGIBLE_STEPS = 2.0**-10


def is_constant(node: Node, position: int) -> bool:
    operand = node.operand(position)
    return isinstance(operand, np.ndarray) or (
        isinstance(operand, View) and operand.tensor.data is not None
    )


def as_stored(values: Array, beside: View) -> Array:
    """A constant that broadcasts against a value, in the order of that value's tensor."""
    extra = len(beside.axes) - values.ndim
    require(extra >= 0, f"its constant of shape {show_shape(values.shape)} adds axes")
    return values.reshape((1,) * extra + values.shape).transpose(beside.order)


def normalization(node: Node, shape: Shape) -> tuple[Array, Array]:
    """A BatchNormalization's gains and offsets, with the float32 steps of ONNX Runtime."""
    require(not node.attribute("training_mode", 0), "its training_mode is set")
    require(node.attribute("spatial", 1), "it normalizes each position on its own")
    node.attribute("momentum", 0.9)  # only for training
    scale, bias, mean, variance = parts = [node.reals(position) for position in range(1, 5)]
    fits = len(shape) > 1 and all(part.shape == shape[1:2] for part in parts)
    require(fits, "its constants are not one value for each channel")
    with np.errstate(all="ignore"):
        gains = 1 / np.sqrt(variance + np.float32(node.attribute("epsilon", 1e-5))) * scale
        offsets = bias - mean * gains
    require(np.isfinite([gains, offsets]).all(), "its constants give no finite result")
    along = (-1, *(1,) * (len(shape) - 2))
    return gains.reshape(along), offsets.reshape(along)


def fold_into_sums(node: Node) -> Pending | None:
    """For a BatchNormalization, or an Add or Mul of a constant, that follows a sum of products."""
    kind = node.origin.type
    if kind not in ("Add", "BatchNormalization", "Mul"):
        return None
    position = int(kind != "BatchNormalization" and is_constant(node, 0))
    operand = node.operand(position)
    if not (isinstance(operand, Pending) and operand.is_sum and is_constant(node, 1 - position)):
        return None
    if kind != "BatchNormalization" and np.squeeze(node.reals(1 - position)).ndim > 1:
        return None  # it is not one for each channel

    def build(coding: Coding) -> View:
        result, operators = build_as(operand, coding), node.builder.operators
        if kind == "BatchNormalization":
            pair = normalization(node, result.shape)
        else:
            values = node.reals(1 - position)
            pair = (values, np.zeros(())) if kind == "Mul" else (np.ones(()), values)
        index = max(n for n, each in enumerate(operators) if isinstance(each, Weighted))
        sums = operators[index]
        assert isinstance(sums, Weighted)
        operators[index] = _folded(sums, *(_of_channels(each, result) for each in pair))
        return result

    return Pending(node.origin, build, is_sum=True)


def _of_channels(values: Array, result: View) -> Array:
    stored, channels = as_stored(values, result), result.tensor.shape[-1]
    require(
        stored.size in (1, channels) and stored.size == stored.shape[-1],
        "its constant is not one value for each channel, and no QuantizeLinear stands before it",
    )
    require(np.isfinite(stored).all(), "its constant is not finite")
    return np.broadcast_to(stored.ravel().astype(np.float64), channels)


def _negated(weights: Tensor, where: Array) -> tuple[Array, Array]:
    """Codes and zero points. Inverting the bits of both negates every weight, even the lowest."""
    codes = weights.constant.reshape(len(where), -1)
    zero_points = np.broadcast_to(weights.codes.zero_points, len(where)).astype(codes.dtype)
    if weights.is_signed and not zero_points.any() and codes.min() > np.iinfo(codes.dtype).min:
        return np.where(where[:, None], -codes, codes), zero_points
    return np.where(where[:, None], ~codes, codes), np.where(where, ~zero_points, zero_points)


def _folded(sums: Weighted, gains: Array, offsets: Array) -> Weighted:
    """The gains go into the weights' scales, so only the bias is rounded again."""
    weights, bias, pattern = sums.weights, sums.bias, sums.qdq or QdqPattern()
    steps = sums.input.scale * weights.codes.scales
    given = (bias and bias.quantization) or Quantization.of(steps)
    biases = (sums.biases() - given.zero_points) * given.scales * gains
    was_rounded = pattern.has_float_bias or pattern.has_rescaled_bias
    errors = (pattern.folding_error + was_rounded * steps / 2) * np.abs(gains)
    errors += _ROUNDINGS * (np.abs(biases) + np.abs(offsets))

    codes, zero_points = _negated(weights, gains < 0)
    # Training can leave a gain so small that no int32 holds the bias. That channel is a constant.
    sizes = np.ptp(sums.reach(), axis=0) * steps * np.abs(gains)
    is_dead = sizes <= _NEGLIGIBLE_STEPS * sums.output.scale
    codes = np.where(is_dead[:, None], zero_points[:, None], codes).reshape(weights.shape)
    fine = _NEGLIGIBLE_STEPS * sums.output.scale / sums.input.scale
    coding = Quantization.of(
        np.where(is_dead, fine, weights.codes.scales * abs(gains)), zero_points
    )
    weights = replace(weights, quantization=coding, data=codes)
    steps = sums.input.scale * coding.scales
    integers = np.rint((biases + offsets) / steps)
    require(np.abs(integers).max() < 2**31, "its offset is too large for a 32-bit bias")
    bias = Tensor(
        "bias",
        integers.shape,
        np.dtype(np.int32),
        Quantization.of(steps),
        integers.astype(np.int32),
    )
    error = float((errors + is_dead * sizes).max())
    return replace(
        sums,
        weights=weights,
        bias=bias,
        qdq=replace(pattern, has_float_bias=True, folding_error=error),
    )
