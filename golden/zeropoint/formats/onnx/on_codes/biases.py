"""The bias of a Conv or Gemm, as int32 steps of the input's scale times the weights'."""

from dataclasses import replace
from typing import Any

import numpy as np

from zeropoint.formats.onnx.node import Node
from zeropoint.formats.onnx.values import quantize_constant
from zeropoint.model.tensor import Quantization, Tensor, require, show_shape

_RELATIVE_SLACK, _ABSOLUTE_SLACK = np.float32(1e-2), np.float32(1e-6)


def _for_each_channel(node: Node, channels: int) -> Tensor:
    bias, shape = node.view(2).tensor, node.view(2).shape
    require(bias.size in (1, channels), f"it has {bias.size} biases for {channels} channels")
    if "Conv" in node.origin.type and shape != (channels,):
        node.flag_not_runnable(f"its bias has shape {show_shape(shape)}")
    elif shape and shape[-1] != bias.size:
        node.refuse(f"its bias of shape {show_shape(shape)} is for each row, not for each column")
    elif len(shape) > 2:
        node.flag_not_runnable(f"its bias has shape {show_shape(shape)}")
    if bias.quantization and bias.quantization.scales.size not in (1, bias.size):
        node.flag_not_runnable("its bias has another number of scales than of values")
        bias = replace(bias, quantization=None)
    values = np.broadcast_to(bias.constant.ravel(), channels)
    return Tensor(bias.name, (channels,), bias.dtype, bias.quantization, values)


def _passes_for(given: Quantization, wanted: Quantization) -> bool:
    """Whether ONNX Runtime takes a Conv's stored bias for steps of the wanted scale."""
    with np.errstate(over="ignore"):
        scales, products = given.scales.astype(np.float32), wanted.scales.astype(np.float32)
    is_near = np.abs(scales - products) <= _ABSOLUTE_SLACK + _RELATIVE_SLACK * products
    return bool(is_near.all()) and not given.zero_points.any()


def bias_fields(node: Node, source: Tensor, weights: Tensor) -> dict[str, Any]:
    """An operator's `bias`, and its `qdq` with what was done to that."""
    if node.operand(2) is None:
        return {}
    bias = _for_each_channel(node, weights.shape[0])
    steps = Quantization.of(source.scale * weights.codes.scales)
    is_float, given = bias.is_float, bias.quantization
    rescales = False
    is_conv = node.origin.type in ("Conv", "ConvTranspose")
    if is_conv and bias.dtype == np.int32 and given and not _passes_for(given, steps):
        rescales, reals = True, (bias.constant - given.zero_points) * given.scales
        bias = Tensor(bias.name, bias.shape, reals.dtype, None, reals)
    if is_float or rescales:
        bias = quantize_constant(bias, np.dtype(np.int32), steps)
    pattern = node.neighbours and replace(
        node.neighbours.pattern,
        has_float_bias=is_float,
        has_rescaled_bias=rescales,
        has_broadcast_bias=node.view(2).shape != bias.shape,
    )
    return {"bias": bias, "qdq": pattern}
