"""Sums of products that no QuantizeLinear rounds: the core gives them whole, as int32."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from zeropoint.formats.onnx.node import Node
from zeropoint.formats.onnx.values import Pending, Value
from zeropoint.model import operators as ops
from zeropoint.model.host_operators import RealSums
from zeropoint.model.movement import Reshape
from zeropoint.model.tensor import CODE_TYPES, Quantization, Tensor, require

_ROUNDING = 2.0**-24  # of a float32


def as_floats(node: Node, layer: ops.Weighted) -> Tensor:
    """The real values of a layer's sums. Its bias is added in float32, as the runtime does."""
    steps = np.broadcast_to(layer.input.scale * layer.weights.codes.scales, layer.channels).copy()
    biases = np.zeros(1, np.float32) if node.operand(2) is None else node.reals(2).ravel()
    biases = np.broadcast_to(biases, layer.channels).copy()
    lowest, highest = layer.reach()
    require(-(2**31) <= lowest.min() <= highest.max() < 2**31, "its sums can exceed 32 bits")
    # Sums in any order, and a bias that the runtime may round to a step.
    roundings = layer.weights.size // layer.channels + 8
    slack = roundings * _ROUNDING * ((highest - lowest) * steps + np.abs(biases)) + steps / 2
    sums = node.builder.add(layer)
    output = Tensor(node.outputs[0], sums.shape, np.dtype(np.float32))
    return node.builder.add(
        RealSums(
            origin=node.origin, input=sums, output=output, steps=steps, biases=biases, slack=slack
        )
    )


def of(convert: Callable[[Node], Value], weight_axis: int, node: Node) -> Value:
    """MatMulInteger or ConvInteger, as the float operator on codes of scale 1."""
    operands = []
    for position, axis in enumerate((0, weight_axis)):
        value, given = node.view(position), node.operand(position + 2)
        require(
            value.tensor.dtype in CODE_TYPES and value.axes, f"its input {position} is no codes"
        )
        zero_points = np.ravel(0 if given is None else node.constant(position + 2))
        require(position or zero_points.size == 1, "its input has a zero point for each row")
        if zero_points.size > 1 and node.origin.type == "ConvInteger":
            node.flag_not_runnable("its weights have a zero point for each channel")
        coding = Quantization.of(np.ones(zero_points.size), zero_points, value.axes[axis])
        operands.append(node.builder.read_as(node.origin, value, coding))
    pending = convert(replace(node, operands=list(operands), neighbours=None, read_inputs=set()))
    assert isinstance(pending, Pending)
    assert pending.sums
    layer, finish = pending.sums()
    sums = node.builder.add(layer)
    plain = replace(sums, name=node.outputs[0], quantization=None)
    return finish(node.builder.add(Reshape(origin=node.origin, input=sums, output=plain)))
