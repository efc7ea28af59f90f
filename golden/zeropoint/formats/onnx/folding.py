"""Operators whose inputs are all constant, computed by ONNX's reference evaluator."""

import warnings
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from zeropoint.errors import printable
from zeropoint.formats.onnx.node import Node
from zeropoint.formats.onnx.protobuf import RawNode, numpy_type
from zeropoint.formats.onnx.values import Pending, View
from zeropoint.model.match import Match
from zeropoint.model.tensor import Array, UnsupportedError, check_shape, require

# IEEE 754 fixes every bit of their results.
_ROUNDED_ONCE = {
    *("Abs", "Add", "Cast", "CastLike", "Ceil", "Constant", "ConstantOfShape", "Div", "Floor"),
    *("Mod", "Mul", "Neg", "Pad", "Round", "Sqrt", "Sub"),
}


def fold(node: Node, raw: RawNode, keeps_codes: bool) -> list[Array] | None:
    """The operator's results, if they follow from constants and shapes alone.

    If it `keeps_codes`, dequantized constants are left to its converter, with their scales.
    """
    if raw.type in ("Shape", "Size") and not raw.schema_fault:
        operand = node.operand(0)
        shape = operand.shape if isinstance(operand, np.ndarray) else node.view(0).shape
        return _evaluated(node, raw, [np.broadcast_to(np.int8(0), shape)])
    if raw.type == "Constant" and isinstance(node.attributes.get("value"), np.ndarray):
        return [node.attribute("value", np.zeros(0))]  # as stored, with no evaluator to wait for
    if not raw.is_standard or "Linear" in raw.type or not all(map(_is_constant, node.operands)):
        return None
    are_codes = [isinstance(each, View) and each.dequantized for each in node.operands]
    if any(are_codes) and keeps_codes:
        return None
    given = [
        None if each is None else node.reals(n) if are_codes[n] else node.constant(n)
        for n, each in enumerate(node.operands)
    ]
    results = _evaluated(node, raw, given)
    if raw.type not in _ROUNDED_ONCE and not all(_is_plain(own, given) for own in results):
        reason = "ONNX Runtime computes this constant with its own float32 functions"
        node.flag(f"{reason}, so its values can differ", Match.ONNXRUNTIME)
    return results


def _is_constant(operand: object) -> bool:
    is_computed = isinstance(operand, View) and operand.tensor.data is None
    return not (is_computed or isinstance(operand, Pending))


def _is_plain(result: Array, given: list[Array | None]) -> bool:
    """Whether it has only integers, and values that were moved."""
    if result.dtype.kind != "f":
        return True
    fractions = result[result != np.rint(result)]
    moved = [own.ravel() for own in given if own is not None and own.dtype == result.dtype]
    return bool(np.isin(fractions, np.concatenate([result.ravel()[:0], *moved])).all())


def _evaluated(node: Node, raw: RawNode, given: list[Array | None]) -> list[Array]:
    from onnx.reference import ReferenceEvaluator  # slow to import

    require(not raw.schema_fault, str(raw.schema_fault))
    require(not raw.unknown_fields, "it has a body, which zeropoint does not run")
    opset = min(node.opset, onnx.defs.onnx_opset_version())
    require(onnx.defs.has(raw.type, opset), "zeropoint has no such operator")
    schema = onnx.defs.get_schema(raw.type, opset)
    is_random = "seed" in schema.attributes and (raw.type != "Dropout" or len(given) > 2)
    require(not is_random, "its result is random")
    inputs = {name: own for name, own in zip(raw.inputs, given, strict=True) if own is not None}
    node.read_inputs.update(range(len(given)))
    node.read_attributes.update(node.attributes)
    try:
        _check_sizes(schema, raw, inputs, opset)
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            results = ReferenceEvaluator(raw.proto, opsets={"": opset}).run(None, inputs)
    except UnsupportedError:
        raise
    except Exception as error:  # its errors have no common base
        raise UnsupportedError(f"its constants give no result ({printable(str(error))})") from None
    require(all(isinstance(own, np.ndarray | np.generic) for own in results), "it gives no tensor")
    return [np.asarray(own) for own in results]


def _check_sizes(schema: Any, raw: RawNode, inputs: dict[str, Array], opset: int) -> None:
    """Before anything of that size is allocated."""
    types = {
        name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(own.dtype), own.shape)
        for name, own in inputs.items()
    }
    lists = {name: numpy_helper.from_array(own) for name, own in inputs.items() if own.size <= 64}
    imports = [helper.make_opsetid("", opset)]
    found = onnx.shape_inference.infer_node_outputs(schema, raw.proto, types, lists, None, imports)
    for described in (each.tensor_type for each in found.values()):
        if described.elem_type:
            shape = tuple(max(axis.dim_value, 1) for axis in described.shape.dim)
            check_shape("its output", shape, numpy_type(described.elem_type))
