"""From a .onnx file's records to the graph."""

from contextlib import suppress
from dataclasses import replace

from zeropoint.errors import quoted
from zeropoint.formats.imported import Imported, assemble, damage_error, require_valid
from zeropoint.formats.onnx.computing import dequantized
from zeropoint.formats.onnx.converters import CONVERTERS
from zeropoint.formats.onnx.folding import ARITHMETIC, fold
from zeropoint.formats.onnx.node import NOT_QUANTIZED, Node, Operand, UpstreamError
from zeropoint.formats.onnx.protobuf import RawInput, RawModel, RawNode, read_protobuf
from zeropoint.formats.onnx.values import Builder, Pending, View
from zeropoint.model.model import Shown
from zeropoint.model.movement import Reshape
from zeropoint.model.operators import Origin
from zeropoint.model.refusal import Refusal
from zeropoint.model.tensor import CODE_TYPES, Quantization, Tensor, UnsupportedError, require

_QUANTIZE = "quantize it with onnxruntime.quantization.quantize_static"
_DYNAMIC = {"DynamicQuantizeLinear", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM"}


def import_onnx(source: bytes) -> Imported:
    raw = read_protobuf(source)
    kinds = {node.type for node in raw.nodes}
    require(
        not kinds & _DYNAMIC, f"is quantized dynamically, so its scales are not fixed; {_QUANTIZE}"
    )
    all_float = all(port.dtype.kind == "f" for port in raw.inputs)
    require(not all_float or "QuantizeLinear" in kinds, f"is a float model; {_QUANTIZE}")
    require(
        "EPContext" not in kinds,
        "is compiled for another NPU; give the quantized model from before that step",
    )
    return _Reader(raw).read()


class _Reader:
    def __init__(self, raw: RawModel) -> None:
        self._raw, self._builder = raw, Builder()
        self._values: dict[str, Operand] = {"": None, **raw.constants}
        self._producers: dict[str, Origin] = {}
        self._refused: set[str] = set()  # results of refused operators
        self._refusals: dict[Origin, str] = {}

    def read(self) -> Imported:
        inputs = [self._add_input(port) for port in self._raw.inputs]
        for index, node in enumerate(self._raw.nodes):
            self._add_node(index, node)
        outputs = [self._output(name) for name in self._raw.outputs]
        builder = self._builder
        if self._refusals:
            refusals = sorted(self._refusals.items(), key=lambda entry: entry[0].index)
            return Imported(None, tuple(Refusal(*entry) for entry in refusals))
        try:
            return assemble(
                inputs, list(filter(None, outputs)), builder.operators, (), builder.shown
            )
        except UnsupportedError as error:
            raise damage_error(str(error)) from None

    def _node(self, origin: Origin, raw: RawNode) -> Node:
        operands = [self._values.get(name) for name in raw.inputs]
        return Node(origin, operands, raw.attributes, raw.outputs, self._raw.opset, self._builder)

    def _add_input(self, port: RawInput) -> Tensor:
        """Codes take their quantization from the first operator that gives one for them."""
        tensor = Tensor(port.name, port.shape, port.dtype)
        if port.dtype in CODE_TYPES:
            tensor = replace(tensor, quantization=Quantization.of(1))
            for raw in reversed(self._raw.nodes):
                if raw.inputs[:1] == (port.name,) and raw.type.startswith(
                    ("Dequantize", "QLinear", "QGemm")
                ):
                    with suppress(UnsupportedError):  # the operator itself will be refused
                        quantization = self._node(Origin(0, raw.type, raw.name), raw).quantization(
                            1
                        )
                        if quantization.axis is None:
                            tensor = replace(tensor, quantization=quantization)
        self._values[port.name] = View.plain(tensor)
        return tensor

    def _add_node(self, index: int, raw: RawNode) -> None:
        require_valid(raw.outputs and raw.outputs[0], f"operator {index} has no output")
        origin = Origin(index, raw.type, raw.name or raw.outputs[0])
        for name in raw.inputs:
            require_valid(
                name in self._values or name in self._refused,
                f"{origin} reads {quoted(name)}, which nothing gives",
            )
        self._producers |= dict.fromkeys(raw.outputs, origin)
        try:
            require(
                raw.type in CONVERTERS or raw.type in ARITHMETIC, "zeropoint has no such operator"
            )
            if self._refused.isdisjoint(raw.inputs):
                self._convert(self._node(origin, raw))
                return
        except UnsupportedError as error:
            self._refuse(origin, error)
        self._refused.update(filter(None, raw.outputs))

    def _refuse(self, origin: Origin, error: UnsupportedError) -> None:
        self._refusals.setdefault(
            error.origin if isinstance(error, UpstreamError) else origin, str(error)
        )

    def _convert(self, node: Node) -> None:
        if (constant := fold(node)) is not None:
            self._values[node.outputs[0]] = constant
            return
        require(node.origin.type in CONVERTERS, "it runs only on constants and shapes")
        results = CONVERTERS[node.origin.type](node)
        for name, value in zip(
            node.outputs, results if isinstance(results, list) else [results], strict=False
        ):
            self._values[name or node.outputs[0]] = value
            if isinstance(value, View) and not value.dequantized and value.tensor.data is None:
                self._builder.shown.setdefault(value.tensor, Shown(name, value.axes))

    def _output(self, name: str) -> Tensor | None:
        """In the file's order and type, and under the file's name."""
        if name in self._refused:
            return None
        require_valid(
            name in self._producers and name in self._values,
            f"nothing computes its output {quoted(name)}",
        )
        origin, value, builder = self._producers[name], self._values[name], self._builder
        try:
            if isinstance(value, Pending):
                if value.in_float is None:
                    raise UpstreamError(value.origin, NOT_QUANTIZED)
                value = value.in_float()
            node = Node(origin, [value], {}, (name,), self._raw.opset, builder)
            tensor = builder.arrange(origin, node.view(0))
            require(tensor.data is None, "it makes an output that is a constant")
            if node.view(0).dequantized:
                tensor = dequantized(node, tensor)
            if tensor.name == name:
                return tensor
            return builder.add(
                Reshape(origin=origin, input=tensor, output=replace(tensor, name=name))
            )
        except UnsupportedError as error:
            self._refuse(origin, error)
            return None
