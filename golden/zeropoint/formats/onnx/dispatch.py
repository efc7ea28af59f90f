"""Whether an ONNX operator is read as one on codes, or as one for the host.

That is known only once its result is read. So a `Pending` result can be built either way.
"""

from dataclasses import replace
from functools import cache

from zeropoint.formats.onnx.converters import CONVERTERS
from zeropoint.formats.onnx.node import NOT_QUANTIZED, Node, Operand, UpstreamError, dtype_of
from zeropoint.formats.onnx.on_codes import affine, functions
from zeropoint.formats.onnx.on_host.building import numbers
from zeropoint.formats.onnx.on_host.converters import HOST_CONVERTERS
from zeropoint.formats.onnx.protobuf import numpy_type
from zeropoint.formats.onnx.values import Pending, Results, View
from zeropoint.model.tensor import UnsupportedError

_PRODUCTS = {"Gemm", "MatMul"}
_PAIRS = {*_PRODUCTS, "Add", "Max", "Min", "Mul", "Sub"}
_FUNCTIONS = {*functions.FORMULAS, "Gelu"}
_ONLY_OF_ONE_TENSOR = {"Div", "PRelu", "Pow"}  # in the core
_GATHERS = {"Gather", "GatherND"}
_MOVES = {"Concat", "Dropout", "Flatten", "Identity", "Reshape", "Slice", "Squeeze", "Transpose"}
_MOVES |= {"Expand", "Gather", "Tile", "Unsqueeze"}
_PASS_ON_CODING = {*_MOVES, "Clip", "ReduceMax", "ReduceMin", "Relu"}  # to the operator before them


def convert(node: Node) -> Results:
    kind = node.origin.type
    if kind not in CONVERTERS or _needs_host(node):
        return _in_float(node)
    takes_later_codes = kind == "Pad" and node.attribute("mode", "constant") != "constant"
    if (
        kind in ("Pad", "Split")
        and _has_float_form(node.operands[:1])
        and not (takes_later_codes and _is_sum(node))
    ):
        return CONVERTERS[kind](_with_floats(node))
    result = CONVERTERS[kind](node)
    can_be_float = kind in _MOVES or (kind in HOST_CONVERTERS and kind not in _PRODUCTS)
    waits = [operand for operand in node.operands if isinstance(operand, Pending)]
    if isinstance(result, Pending) and can_be_float and all(each.in_float for each in waits):
        return replace(result, in_float=cache(result.in_float or (lambda: _late(node))))
    return result


def _has_float_form(operands: list[Operand]) -> bool:
    return any(isinstance(operand, Pending) and operand.in_float for operand in operands)


def _is_sum(node: Node) -> bool:
    return isinstance(operand := node.operand(0), Pending) and operand.is_sum


def _needs_host(node: Node) -> bool:
    kind = node.origin.type
    if kind not in HOST_CONVERTERS and kind != "Concat":
        return False
    data = node.operands[: None if kind == "Concat" else 2 if kind in _PAIRS else 1]
    views = [operand for operand in data if isinstance(operand, View)]
    if kind in _GATHERS:
        return kind not in CONVERTERS or node.view(1).tensor.data is None
    if kind == "Cast":
        given = node.operand(0)
        return given is not None and dtype_of(given) != numpy_type(node.attribute("to", 0))
    if any(view.tensor.is_plain and view.tensor.data is None for view in views):
        return True
    if affine.fold_into_sums(node) or (kind in _FUNCTIONS and functions.source_of(node)):
        return False
    if kind in _ONLY_OF_ONE_TENSOR:
        return True
    if any(isinstance(operand, Pending) for operand in data):
        return kind not in _PASS_ON_CODING and _has_float_form(data)
    has_floats = (node.view(n).tensor.is_float for n in range(len(data)))
    return kind in (*_PAIRS, "Concat") and any(has_floats)


def _with_floats(node: Node) -> Node:
    """The node with each result that still waits for a coding computed in float."""
    operands = list(node.operands)
    for position, operand in enumerate(operands):
        if isinstance(operand, Pending):
            if operand.in_float is None:
                raise UpstreamError(operand.origin, NOT_QUANTIZED)
            operands[position] = operand.in_float()
    return replace(node, operands=operands)


def _in_float(node: Node) -> Results:
    node, kind = _with_floats(node), node.origin.type
    if kind == "Concat":
        node = replace(node, operands=[numbers(node, n) for n in range(len(node.operands))])
    is_hosts = kind in HOST_CONVERTERS and (kind != "Gather" or _needs_host(node))
    return HOST_CONVERTERS[kind](node) if is_hosts else CONVERTERS[kind](node)


def _late(node: Node) -> View:
    """It runs while a later operator is read, so a refusal must name this one."""
    try:
        result = _in_float(node)
    except UpstreamError:
        raise
    except UnsupportedError as error:
        raise UpstreamError(node.origin, str(error)) from None
    assert isinstance(result, View)
    return result
