"""QuantizeLinear, DequantizeLinear and the clamps that go with them."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from zeropoint.formats.onnx.node import FOUR_BITS, Node, build_as, dtype_of
from zeropoint.formats.onnx.protobuf import numpy_type
from zeropoint.formats.onnx.values import Coding, Pending, Value, View, quantize_constant
from zeropoint.model.operators import Bounds, Quantize
from zeropoint.model.tensor import Array, code_range, require


def _named_type(node: Node, attribute: str, default: type) -> np.dtype[Any]:
    number = node.attribute(attribute, 0)
    return numpy_type(number) if number else np.dtype(default)


def _coding(node: Node, axis: int = 0) -> Coding:
    if (precision := _named_type(node, "precision", np.float32)) != np.float32:
        node.flag(f"its precision is {precision}, and zeropoint divides by the scale in float32")
    dtype = _named_type(node, "output_dtype", np.uint8)
    coding = node.coding(1, dtype, axis)
    if node.attribute("output_dtype", 0) and dtype != coding.dtype:
        node.flag_not_runnable(f"its output_dtype is {dtype} and its zero point {coding.dtype}")
    return coding


def _scale_axis(node: Node, value: View) -> int:
    """As the tensor stores it. It matters only if there are several scales."""
    return value.axes[node.axis(len(value.axes), 1)] if node.constant(1).size > 1 else 0


def dequantize(node: Node) -> Value:
    value = node.view(0)
    dtype = dtype_of(value)
    require(dtype.kind in "iu", f"its input is {dtype}, where only int8 and uint8 run")
    if (result := _named_type(node, "output_dtype", np.float32)) != np.float32:
        node.flag(f"its output_dtype is {result}, and zeropoint does not round to that type")
    return node.builder.read_as(node.origin, value, node.quantization(1, _scale_axis(node, value)))


def _four_bit_constant(node: Node, dtype: np.dtype[Any]) -> Array:
    """In the file's order, since the type has no tensor."""
    value, wider = node.view(0), np.dtype(FOUR_BITS[dtype.name])
    coding = node.quantization(1, _scale_axis(node, value))
    require(value.tensor.is_float and value.tensor.data is not None, "only weights can have 4 bits")
    codes = quantize_constant(value.tensor, wider, coding).constant.transpose(value.axes)
    lowest, highest = code_range(wider)
    return np.asarray(np.clip(codes, lowest >> 4, highest >> 4).astype(dtype))


def quantize(node: Node) -> Value | Array:
    named = _named_type(node, "output_dtype", np.uint8)
    dtype = named if node.operand(2) is None else node.constant(2).dtype
    if dtype.name in FOUR_BITS and not isinstance(node.operand(0), Pending):
        return _four_bit_constant(node, dtype)
    if isinstance(operand := node.operand(0), Pending):
        return build_as(operand, _coding(node))
    value = node.view(0)
    coding = _coding(node, _scale_axis(node, value))
    if value.dequantized:
        return node.builder.requantize(node.origin, value, coding)
    source = value.tensor
    require(source.is_float, f"its input is {source.dtype}, not float32")
    if source.data is not None:
        return View(quantize_constant(source, coding.dtype, coding.quantization), value.axes)
    operator = Quantize(origin=node.origin, input=source, output=coding.tensor(source.shape))
    return View(node.builder.add(operator), value.axes)


def _clamp(node: Node, lower: float, upper: float) -> Value:
    operand, origin, builder = node.operand(0), node.origin, node.builder
    bounds = Bounds(lower, upper)

    def within(coding: Coding) -> Coding:
        later = coding.activation
        ends = (min(max(end, later.lower), later.upper) for end in (bounds.lower, bounds.upper))
        return replace(coding, activation=Bounds(*ends))

    if isinstance(operand, Pending):
        return Pending(operand.origin, lambda coding: build_as(operand, within(coding)))
    value = node.view(0)
    if value.dequantized:
        return Pending(origin, lambda coding: builder.requantize(origin, value, within(coding)))
    # On the codes themselves, the bounds are codes too.
    tensor = value.tensor
    reals = Bounds(*((code - tensor.zero_point) * tensor.scale for code in (lower, upper)))
    return builder.requantize(
        origin, value, Coding(node.outputs[0], tensor.dtype, tensor.codes, reals)
    )


def relu(node: Node) -> Value:
    return _clamp(node, 0.0, math.inf)


def clip(node: Node) -> Value:
    lower = node.number(1, node.attribute("min", -math.inf))
    return _clamp(node, lower, node.number(2, node.attribute("max", math.inf)))
