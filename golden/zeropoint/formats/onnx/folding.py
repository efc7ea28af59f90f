"""Shape arithmetic, done while the model is read."""

from collections.abc import Callable

import numpy as np

from zeropoint.formats.onnx.node import Node
from zeropoint.formats.onnx.values import View
from zeropoint.model.operators import broadcast_shape, positive_axes
from zeropoint.model.tensor import Array, UnsupportedError, check_shape, require

_CAST_TYPES = {1: np.float32, 2: np.uint8, 3: np.int8, 6: np.int32, 7: np.int64}


def _constant(node: Node) -> Array:
    for name, dtype in (
        ("value", None),
        ("value_float", np.float32),
        ("value_int", np.int64),
        ("value_ints", np.int64),
        ("value_floats", np.float32),
    ):
        node.read_attributes.add(name)
        if node.attributes.get(name) is not None and not isinstance(node.attributes[name], str):
            with np.errstate(all="ignore"):
                return np.asarray(node.attributes[name]).astype(
                    dtype or np.asarray(node.attributes[name]).dtype
                )
    raise UnsupportedError("its value is not a number or a tensor")


def _shape(node: Node) -> Array:
    shape = node.view(0).shape
    return np.array(shape[node.attribute("start", 0) : node.attribute("end", len(shape))], np.int64)


def _filled(node: Node) -> Array:
    shape, value = (
        tuple(node.integers("sizes", 0)),
        node.attribute("value", np.zeros(1, np.float32)),
    )
    require(value.size == 1, "its value is not one number")
    check_shape("its output", shape, value.dtype)
    return np.full(shape, value.ravel()[0])


def _gather(node: Node) -> Array:
    values = node.integers("sizes", 0)
    require(node.constant(0).ndim == 1, "it gathers from more than a list of sizes")
    if node.attribute("axis", 0) not in (0, -1):
        node.flag_not_runnable("its axis is not 0")
    picked = [values[index] for index in positive_axes(node.integers("indices", 1), len(values))]
    return np.array(picked, np.int64).reshape(node.constant(1).shape)


def _product(node: Node) -> Array:
    axes, rank = node.integers("axes", 1, default=[]), node.constant(0).ndim
    if (
        rank > 1
        or axes not in ([], [0], [-1])
        or (node.attribute("noop_with_empty_axes", 0) and not axes)
    ):
        node.refuse("its axes are not all of one list of sizes")
    values = np.array(node.integers("sizes", 0))
    return np.asarray(values.prod(keepdims=bool(node.attribute("keepdims", 1))))


def _cast(node: Node) -> Array:
    dtype = _CAST_TYPES.get(node.attribute("to", 0))
    require(
        dtype and node.constant(0).dtype.kind in "iuf",
        "it casts to or from a type that is not supported",
    )
    with np.errstate(all="ignore"):
        return np.asarray(node.constant(0).astype(dtype))


def _elementwise(function: Callable[[Array, Array], Array]) -> Callable[[Node], Array]:
    def fold(node: Node) -> Array:
        first, second = node.constant(0), node.constant(1)
        require(
            first.dtype.kind in "iuf" and first.dtype == second.dtype, "its inputs differ in type"
        )
        check_shape("its output", broadcast_shape(first.shape, second.shape), first.dtype)
        with np.errstate(all="ignore"):
            return np.asarray(function(first, second)).astype(first.dtype)

    return fold


def _equal(node: Node) -> Array:
    return _elementwise(np.equal)(node).astype(bool)


def _of_floats(function: Callable[[Array], Array]) -> Callable[[Node], Array]:
    def fold(node: Node) -> Array:
        require(node.constant(0).dtype.kind == "f", "its input is no float")
        with np.errstate(all="ignore"):
            return np.asarray(function(node.constant(0)))

    return fold


def _modulo(node: Node) -> Array:
    require(node.constant(1).all(), "it divides by 0")
    return _elementwise(np.fmod if node.attribute("fmod", 0) else np.mod)(node)


def _where(node: Node) -> Array:
    chooses, first, second = map(node.constant, range(3))
    require(chooses.dtype == bool and first.dtype == second.dtype, "its inputs have wrong types")
    shape = broadcast_shape(chooses.shape, broadcast_shape(first.shape, second.shape))
    check_shape("its output", shape, first.dtype)
    return np.where(chooses, first, second)


ARITHMETIC: dict[str, Callable[[Node], Array]] = {
    "Add": _elementwise(np.add),
    "Cast": _cast,
    "Constant": _constant,
    "ConstantOfShape": _filled,
    "Div": _elementwise(np.divide),
    "Equal": _equal,
    "Floor": _of_floats(np.floor),
    "Mod": _modulo,
    "Gather": _gather,
    "Mul": _elementwise(np.multiply),
    "ReduceProd": _product,
    "Shape": _shape,
    "Sqrt": _of_floats(np.sqrt),
    "Sub": _elementwise(np.subtract),
    "Where": _where,
}


def _with_an_empty_list(node: Node) -> Array | None:
    """PyTorch cuts and joins lists of sizes, of which some are empty. No tensor can be."""
    kind, operands = node.origin.type, node.operands
    if kind == "Concat" and any(
        isinstance(each, np.ndarray) and not each.size for each in operands
    ):
        node.axis(1, 0)
        sizes = [size for n in range(len(operands)) for size in node.integers("sizes", n)]
        return np.array(sizes, node.constant(0).dtype)
    if kind == "Slice" and len(operands) == 3 and node.constant(0).ndim == 1:
        starts, ends = node.integers("starts", 1), node.integers("ends", 2)
        if len(starts) == len(ends) == 1 and not node.constant(0)[starts[0] : ends[0]].size:
            return node.constant(0)[:0]
    return None


def fold(node: Node) -> Array | None:
    """The operator's result, if it follows from constants and shapes alone."""
    constant = all(
        operand is None
        or isinstance(operand, np.ndarray)
        or (
            isinstance(operand, View)
            and operand.tensor.data is not None
            and not operand.dequantized
        )
        for operand in node.operands
    )
    if node.origin.type in ARITHMETIC and (constant or node.origin.type == "Shape"):
        return np.asarray(ARITHMETIC[node.origin.type](node))
    return _with_an_empty_list(node) if constant else None
