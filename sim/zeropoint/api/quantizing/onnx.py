"""ONNX Runtime's static quantizer, with the settings that its integer kernels and the core run."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx
from onnx import helper, numpy_helper, version_converter
from onnxruntime import quantization, set_default_logger_severity

from zeropoint.api.accuracy.float_model import FloatModel
from zeropoint.api.quantizing.calibration import Calibration, Method
from zeropoint.formats.onnx.converters import CONVERTERS
from zeropoint.model.tensor import Array

_LEAST_OPSET = 13  # with a scale for each channel
_PIECE = 8
_GATES = ("HardSigmoid", "Sigmoid")
_ONLY_FATAL = 4
# These take their codes from their neighbours, or compute in float32 on the host.
_LEFT_ALONE = {"BatchNormalization", "Cast", "Dropout", "Identity", "Pow", "Softmax", "Sqrt"}


class _Reader(quantization.CalibrationDataReader):
    """The quantizer calls `set_range` before each piece."""

    def __init__(self, names: list[str], calibration: Calibration) -> None:
        self._names, self._pieces = names, calibration.pieces(_PIECE)
        self._length = math.ceil(len(calibration.data) / _PIECE) * _PIECE
        self._piece: Iterator[list[Array]] = iter(())

    def __len__(self) -> int:
        return self._length

    def set_range(self, start_index: int, end_index: int) -> None:
        self._piece = iter(next(self._pieces))

    def get_next(self) -> dict[str, Array] | None:
        inputs = next(self._piece, None)
        return None if inputs is None else dict(zip(self._names, inputs, strict=True))


def _quantize(
    percentile: float | None, floats: FloatModel, calibration: Calibration, integer_io: bool
) -> bytes:
    model = onnx.load_from_string(floats.source)
    if (
        max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
        < _LEAST_OPSET
    ):
        model = version_converter.convert_version(model, _LEAST_OPSET)
    stored = {tensor.name for tensor in model.graph.initializer}
    for port in [port for port in model.graph.input if port.name in stored]:
        model.graph.input.remove(port)  # or the runtime would not take it for a constant
    model.ir_version = max(model.ir_version, 4)
    set_default_logger_severity(_ONLY_FATAL)
    methods = quantization.CalibrationMethod
    with TemporaryDirectory(prefix="zeropoint-") as folder:
        given, prepared, result = (Path(folder, f"{name}.onnx") for name in ("a", "b", "c"))
        onnx.save(model, given)
        quantization.quant_pre_process(given, prepared, skip_symbolic_shape=True)
        _pool_image_means(model := onnx.load(prepared))
        for node in model.graph.node:
            node.name = node.name or node.output[0]  # the quantizer knows a node by its name
        onnx.save(model, prepared)
        quantization.quantize_static(
            prepared,
            result,
            _Reader([tensor.name for tensor in floats.inputs], calibration),
            quant_format=quantization.QuantFormat.QDQ,
            op_types_to_quantize=sorted(CONVERTERS.keys() - _LEFT_ALONE),
            nodes_to_exclude=_self_gates(model.graph),
            per_channel=True,
            # The default session leaves int8 codes that branch in float32, and fuses uint8 ones.
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            calibrate_method=methods.Percentile if percentile else methods.MinMax,
            extra_options={
                "CalibStridedMinMax": _PIECE,
                "CalibPercentile": percentile,
                "ForceQuantizeNoInputCheck": True,  # so that a first transpose is the core's too
            },
        )
        model = onnx.load(result)
    if integer_io:
        _drop_edges(model.graph)
    return bytes(model.SerializeToString())


def _pool_image_means(model: Any) -> None:
    """The runtime sums a ReduceMean in float32, and the same GlobalAveragePool in integers."""
    graph, nodes = model.graph, []
    constants = {each.name: each for each in graph.initializer}
    ports = (*graph.input, *graph.value_info, *graph.output)
    ranks = {port.name: len(port.type.tensor_type.shape.dim) for port in ports}
    for node in graph.node:
        nodes.append(node)
        if node.op_type != "ReduceMean" or (rank := ranks.get(node.input[0], 0)) < 3:
            continue
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        given = constants.get("".join(node.input[1:]))
        axes = numpy_helper.to_array(given) if given else attributes.get("axes", [])
        if sorted(axis % rank for axis in axes) == list(range(2, rank)):
            (output,), keeps = node.output, attributes.get("keepdims", 1)
            pooled = output if keeps else f"{output}_pooled"
            nodes[-1] = helper.make_node("GlobalAveragePool", node.input[:1], [pooled], node.name)
            nodes += [] if keeps else [helper.make_node("Flatten", [pooled], [output], pooled)]
    del graph.node[:]
    graph.node.extend(nodes)


def _self_gates(graph: Any) -> list[str]:
    """The nodes of each x * gate(x), such as a hard swish. Left in float, they are one table."""
    gates = {node.output[0]: node for node in graph.node if node.op_type in _GATES}
    return [
        name
        for node in graph.node
        for first, second in ([node.input, node.input[::-1]] if node.op_type == "Mul" else ())
        if second in gates and gates[second].input[0] == first
        for name in (gates[second].name, node.name)
    ]


def _drop_edges(graph: Any) -> None:
    """The codes take the names of the inputs and outputs that they stand for."""
    outputs = {port.name for port in graph.output}
    for port in (*graph.input, *graph.output):
        is_output = port.name in outputs
        touching = [node for node in graph.node if port.name in (*node.input, *node.output)]
        kinds = [node.op_type for node in touching]
        if kinds != ["DequantizeLinear" if is_output else "QuantizeLinear"]:
            continue
        codes = (touching[0].input if is_output else touching[0].output)[0]
        graph.node.remove(touching[0])
        for names in (side for node in graph.node for side in (node.input, node.output)):
            names[:] = [port.name if name == codes else name for name in names]
        port.type.tensor_type.elem_type = onnx.TensorProto.UINT8
        for stale in [each for each in graph.value_info if each.name in (codes, port.name)]:
            graph.value_info.remove(stale)


METHODS: dict[str, Method] = {
    "each tensor's least and greatest value": partial(_quantize, None),
    "the 99.999th percentile": partial(_quantize, 99.999),
    "the 99.99th percentile": partial(_quantize, 99.99),
}
