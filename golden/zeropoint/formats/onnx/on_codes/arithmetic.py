"""Converters for ONNX's products of two computed tensors, and for a cast that changes nothing."""

from zeropoint.formats.onnx.node import Node, dtype_of
from zeropoint.formats.onnx.on_codes import computing
from zeropoint.formats.onnx.protobuf import numpy_type
from zeropoint.formats.onnx.values import Pending, Value, View
from zeropoint.model.arithmetic import MatMul, product_shape
from zeropoint.model.tensor import Tensor, require


def matmul(node: Node) -> Value:
    """A vector is a matrix of one row on the left, and of one column on the right."""
    left, right, builder = node.real(0), node.real(1), node.builder
    if right.tensor.data is not None and len(right.axes) == 2:
        return computing.matmul(node)
    require(left.axes and right.axes, "one of its inputs is a single number")
    first, second = (builder.arrange(node.origin, value) for value in (left, right))
    is_row, is_column = len(left.axes) == 1, len(right.axes) == 1
    first = builder.reshape(node.origin, first, (1,) * is_row + first.shape)
    second = builder.reshape(node.origin, second, second.shape + (1,) * is_column)
    *stack, rows, columns = shape = product_shape(first.shape, second.shape)
    kept = (*stack, *[rows] * (not is_row), *[columns] * (not is_column))

    def finish(result: Tensor) -> View:
        return View.plain(builder.reshape(node.origin, result, kept))

    return computing.pending(node, MatMul, first, shape, finish, second=second)


def cast(node: Node) -> Value:
    operand = node.operand(0)
    value = operand if isinstance(operand, Pending) else node.view(0)
    source, target = dtype_of(value), numpy_type(node.attribute("to", 0))
    require(source == target, f"it casts a computed tensor from {source} to {target}")
    return value
