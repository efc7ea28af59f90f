"""The parts of a .onnx file that no converter reads: each is harmless, flagged or refused."""

from typing import Any

import numpy as np

from zeropoint.errors import printable, quoted
from zeropoint.formats.imported import COUNT_LIMIT
from zeropoint.formats.notes import WHOLE_FILE, Notes
from zeropoint.formats.onnx.node import OTHER_MATCH, Node, dtype_of
from zeropoint.formats.onnx.protobuf import MICROSOFT, RawModel, RawNode
from zeropoint.model.match import Match

LAST_IR_VERSION, LAST_OPSET = 14, 29  # whose operators the converters were checked against
_LAST_RUNTIME_OPSET = 27  # for which ONNX Runtime 1.32 has a DequantizeLinear

_HARMLESS_ATTRIBUTES = {
    "Cast": {"saturate", "round_mode"},  # only for 8-bit floats
    "DequantizeLinear": {"axis"},  # read if there are several scales
    "Dropout": {"is_test", "ratio", "seed"},  # only for training
    "MaxPool": {"storage_order"},  # only for the indices, which are refused
    "QuantizeLinear": {"axis", "saturate"},
}
# ONNX has no schemas for ONNX Runtime's own domain. These are its operators' attributes.
_WINDOW = "auto_pad channels_last kernel_shape pads strides"
_MICROSOFT_ATTRIBUTES = {
    "DequantizeLinear": "axis",
    "Pad": "mode",
    "QGemm": "alpha transA transB",
    "QLinearAdd": "",
    "QLinearAveragePool": f"{_WINDOW} ceil_mode count_include_pad",
    "QLinearConcat": "axis",
    "QLinearConv": f"{_WINDOW} dilations group",
    "QLinearGlobalAveragePool": "channels_last",
    "QLinearLeakyRelu": "alpha",
    "QLinearMul": "",
    "QLinearSigmoid": "",
    "QLinearSoftmax": "axis opset",
    "QuantizeLinear": "axis",
}
_NEEDED_ZERO_POINTS = {  # by position
    "QGemm": (2, 5, 8),
    "QLinearAdd": (2, 5),
    "QLinearAveragePool": (2,),
    "QLinearConcat": range(1, COUNT_LIMIT, 3),
    "QLinearConv": (2, 5, 7),
    "QLinearGlobalAveragePool": (2, 4),
    "QLinearLeakyRelu": (4,),
    "QLinearMul": (2, 5),
    "QLinearSigmoid": (4,),
    "QLinearSoftmax": (4,),
}
_NEEDED_SCALARS = {
    "QLinearAdd": (1, 2, 4, 5, 6, 7),
    "QLinearAveragePool": (1, 2, 3, 4),
    "QLinearMul": (1, 2, 4, 5, 6, 7),
}
_SCHEMA_NAMES = {"float32": "float", "float64": "double"}


def account_for_node(node: Node, raw: RawNode) -> None:
    """Called after the converter, which has marked the attributes and inputs that it read."""
    for field in raw.unknown_fields:
        node.refuse(f"it has {field}, which zeropoint does not know")
    if raw.domain == MICROSOFT:
        if raw.type not in _MICROSOFT_ATTRIBUTES:
            node.refuse(f"it is of the domain {MICROSOFT}, where zeropoint knows no such operator")
        for name in sorted(raw.attributes.keys() - _MICROSOFT_ATTRIBUTES.get(raw.type, "").split()):
            node.flag_not_runnable(f"it has the attribute {printable(name)}")
        if _lacks_zero_point(raw):
            node.flag_not_runnable("it leaves out a zero point")
        given = (n for n in _NEEDED_SCALARS.get(raw.type, ()) if node.operand(n) is not None)
        if any(node.constant(position).ndim for position in given):
            node.flag_not_runnable("a scale or zero point is no scalar")
    harmless = _HARMLESS_ATTRIBUTES.get(raw.type, set())
    for name in raw.attributes:
        if name not in node.read_attributes and name not in harmless:
            node.refuse(f"it has the attribute {printable(name)}, which zeropoint does not apply")
    for position, name in enumerate(raw.inputs):
        if name and position not in node.read_inputs:
            node.refuse(f"it has an input {position}, which zeropoint does not know")
    if fault := raw.schema_fault or _type_fault(node, raw):
        node.flag_not_runnable(fault)


def _lacks_zero_point(raw: RawNode) -> bool:
    positions = _NEEDED_ZERO_POINTS.get(raw.type, ())
    return any(not name and n in positions for n, name in enumerate((*raw.inputs, "")))


def _type_fault(node: Node, raw: RawNode) -> str | None:
    bound: dict[str, np.dtype[Any]] = {}
    pairs = zip(node.operands, raw.input_types, strict=False)
    for position, (operand, (variable, allowed)) in enumerate(pairs):
        if operand is not None:
            dtype = dtype_of(operand)
            if f"tensor({_SCHEMA_NAMES.get(dtype.name, dtype.name)})" not in allowed:
                return f"in opset {node.opset} its input {position} cannot be {dtype}"
            if bound.setdefault(variable, dtype) != dtype:
                return f"its input {position} is {dtype}, where another makes it {bound[variable]}"
    return None


def account_for_file(raw: RawModel, notes: Notes) -> None:
    unknown = list(raw.unknown_fields)
    if raw.ir_version > LAST_IR_VERSION:
        unknown.append(f"IR version {raw.ir_version} (the last known is {LAST_IR_VERSION})")
    if raw.opset > LAST_OPSET:
        unknown.append(f"opset {raw.opset} (the last known is {LAST_OPSET})")
    for field in unknown:
        notes.refuse(WHOLE_FILE, f"it has {field}, which zeropoint does not know")
    if raw.opset > _LAST_RUNTIME_OPSET or raw.ir_version < 1:
        reason = (
            f"ONNX Runtime lacks kernels for opset {raw.opset} with IR version {raw.ir_version}"
        )
        notes.flag(None, f"{reason}; {OTHER_MATCH}", Match.ONNXRUNTIME)
    for name in raw.overridable[:1]:
        reason = (
            f"its constant {quoted(name)} is also an input, "
            "so ONNX Runtime may not fuse its readers and compute them in float32"
        )
        notes.flag(None, reason, Match.ONNXRUNTIME)
