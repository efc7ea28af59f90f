"""Shape arithmetic, and movement of constants, done while the model is read."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from zeropoint.formats.tflite.node import RUNTIMES, Node
from zeropoint.model.movement import Movement
from zeropoint.model.operators import Operator, broadcast_shape, positive_axes
from zeropoint.model.tensor import Array, Tensor, require


def _elementwise(function: Callable[[Array, Array], Array]) -> Callable[[Node], Array]:
    def fold(node: Node) -> Array:
        first, second = node.input(0), node.input(1)
        fits = broadcast_shape(first.shape, second.shape) == node.output.shape
        require(fits, "its output's shape does not fit its inputs")
        with np.errstate(all="ignore"):
            return function(first.constant, second.constant)

    return fold


def _gather(node: Node) -> Array:
    values, indices = node.integers(0), node.integers(1)
    require(len(node.input(0).shape) == 1, "it gathers from more than a list of sizes")
    node.expect_option("Axis", 0, -1)
    return np.array([values[index] for index in positive_axes(indices, len(values))])


def _product(node: Node) -> Array:
    """Of all the values: other axes, kept or not, give an output whose size does not fit."""
    node.read_inputs.add(1)
    node.read_options.add("KeepDims")
    return np.asarray(np.array(node.integers(0)).prod())


def _fill(node: Node) -> Array:
    value, output = node.input(1), node.resized_output(tuple(node.integers(0)))
    require(value.size == 1 and value.dtype == output.dtype, "its value is not one of its output's")
    if value.quantization and not value.is_coded_like(output):
        node.flag("the runtimes need its value to have its output's quantization", *RUNTIMES)
    return np.full(output.shape, value.constant.item())


def _zeros(node: Node) -> Array:
    """The kernels clear the bytes, whatever the zero point."""
    return np.zeros(node.resized_output(node.input(0).shape).shape)


ARITHMETIC: dict[str, Callable[[Node], Array]] = {
    "ADD": _elementwise(np.add),
    "CAST": lambda node: node.input(0).constant,
    "FILL": _fill,
    "FLOOR_DIV": _elementwise(np.floor_divide),
    "GATHER": _gather,
    "MUL": _elementwise(np.multiply),
    "REDUCE_PROD": _product,
    "SHAPE": lambda node: np.array(node.input(0).shape),
    "SUB": _elementwise(np.subtract),
    "ZEROS_LIKE": _zeros,
}
_OF_ANY_TYPE, _OF_SHAPES = ("FILL", "ZEROS_LIKE"), ("SHAPE", "ZEROS_LIKE")


def _set_constant(node: Node, output: Tensor, values: Array) -> None:
    require(values.size == output.size, "its output's shape does not fit its inputs")
    index = next(index for index in node.raw.outputs if node.tensors[index] is output)
    with np.errstate(all="ignore"):
        data = np.asarray(values).astype(output.dtype).reshape(output.shape)
    node.tensors[index] = replace(output, data=data)


def fold_arithmetic(node: Node) -> bool:
    """Returns whether the operator worked on sizes or filled a tensor, and is done with."""
    kind = node.raw.type
    if kind not in ARITHMETIC:
        return False
    if kind not in _OF_ANY_TYPE and node.output.dtype not in (np.int32, np.int64):
        return False
    if kind not in _OF_SHAPES and any(tensor.data is None for tensor in node.inputs):
        return False
    values = ARITHMETIC[kind](node)
    _set_constant(node, node.output, values)
    return True


def fold_movement(node: Node, operators: list[Operator]) -> list[Operator]:
    """Returns the operators that are left to run."""
    left = []
    for operator in operators:
        if isinstance(operator, Movement) and all(t.data is not None for t in operator.operands):
            values = operator.move([operand.constant for operand in operator.operands])
            _set_constant(node, operator.output, values)
        else:
            left.append(operator)
    return left
