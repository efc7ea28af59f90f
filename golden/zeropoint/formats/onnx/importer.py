"""From a .onnx file's records to the graph."""

from contextlib import suppress
from dataclasses import replace

from zeropoint.errors import quoted
from zeropoint.formats.imported import (
    QUANTIZE,
    REQUANTIZE,
    Imported,
    assemble,
    require_valid,
    whole_model_error,
)
from zeropoint.formats.notes import WHOLE_FILE
from zeropoint.formats.onnx.accounting import account_for_file, account_for_node
from zeropoint.formats.onnx.converters import CONVERTERS
from zeropoint.formats.onnx.dispatch import convert
from zeropoint.formats.onnx.folding import fold
from zeropoint.formats.onnx.node import NOT_QUANTIZED, Node, Operand, UpstreamError, dtype_of
from zeropoint.formats.onnx.on_codes.computing import dequantized
from zeropoint.formats.onnx.on_codes.functions import FORMULAS
from zeropoint.formats.onnx.on_host.converters import HOST_CONVERTERS
from zeropoint.formats.onnx.protobuf import RawInput, RawModel, RawNode, read_protobuf
from zeropoint.formats.onnx.session.neighbours import Neighbours, find_neighbours
from zeropoint.formats.onnx.stand_ins import StandIns
from zeropoint.formats.onnx.values import Builder, Pending, Value, View
from zeropoint.model.match import Match
from zeropoint.model.model import Shown
from zeropoint.model.movement import Reshape
from zeropoint.model.operators import Origin
from zeropoint.model.qdq import KEEP_INT8
from zeropoint.model.tensor import (
    CODE_TYPES,
    Array,
    Quantization,
    Tensor,
    UnsupportedError,
    require,
)

_RUN = {*CONVERTERS, *HOST_CONVERTERS}
_KEEP_CODES = CONVERTERS.keys() - FORMULAS.keys() | {"Add", "Mul"}
_LOOPS = {"If", "Loop", "Scan"}
_NEED_CODES = {"Conv", "Gemm", "MatMul"}  # refused in their own right if left in float
# Kinds of model that no change of one operator would make run, by their telltale operators.
_OTHER_KINDS = {
    "DynamicQuantizeLinear DynamicQuantizeMatMul DynamicQuantizeLSTM": (
        f"is quantized dynamically, so its scales are not fixed; {REQUANTIZE}"
    ),
    "EPContext": "is compiled for another NPU; give the quantized model from before that step",
    "BipolarQuant FloatQuant IntQuant MultiThreshold Quant Trunc": (
        "is QONNX, whose operator {} zeropoint does not read; export it as QCDQ (QuantizeLinear, "
        "Clip and DequantizeLinear), as Brevitas and qonnx can"
    ),
    "Dequant ITAMax ITAPartialMax IntegerDiv IntegerMean RQIntegerDiv RequantShift RequantizedAdd "
    "RequantizedConv RequantizedGemm RequantizediGELU RequantizediHardswish TrueIntegerDiv iGELU "
    "iHardswish iLayerNorm iNoNorm iRMSNorm iSoftmax": (
        "is for Deeploy, whose operator {} zeropoint does not read; " + REQUANTIZE
    ),
}


def import_onnx(source: bytes) -> Imported:
    raw = read_protobuf(source)
    kinds = {node.type.rpartition(".")[2] for node in raw.nodes}
    for names, reason in reversed(_OTHER_KINDS.items()):  # Deeploy has a Quant too
        for name in sorted(kinds.intersection(names.split())):
            raise UnsupportedError(reason.format(name))
    has_codes = any(port.dtype.itemsize == 1 for port in raw.inputs)
    is_quantized = has_codes or not kinds.isdisjoint(("QuantizeLinear", "DequantizeLinear"))
    is_float = all(port.dtype.kind == "f" for port in raw.inputs) and "QuantizeLinear" not in kinds
    require(is_quantized, f"is a float model; {QUANTIZE}")
    require(not is_float, f"is a float model with only its weights quantized; {REQUANTIZE}")
    return _Reader(raw, StandIns(source)).read()


def _accounted_when_built(pending: Pending, node: Node, raw: RawNode) -> Pending:
    """A converter may read its attributes only once the result's coding is known."""

    def accounted(result: View) -> View:
        account_for_node(node, raw)
        return result

    in_float = pending.in_float
    if pending.function:  # it may become part of a longer function, and never be built
        account_for_node(node, raw)
    return replace(
        pending,
        build=lambda coding: accounted(pending.build(coding)),
        in_float=in_float and (lambda: accounted(in_float())),
    )


class _Reader:
    def __init__(self, raw: RawModel, stand_ins: StandIns) -> None:
        self._raw, self._stand_ins, self._builder = raw, stand_ins, Builder()
        self._notes = self._builder.notes
        self._values: dict[str, Operand] = {"": None, **raw.constants}
        self._producers: dict[str, Origin] = {}
        self._computed = {port.name for port in raw.inputs}  # values that depend on the inputs
        self._read = {name for node in raw.nodes for name in node.inputs}
        self._missing: set[str] = set()  # results of refused operators that have no stand-in

    def read(self) -> Imported:
        raw, builder = self._raw, self._builder
        account_for_file(raw, self._notes)
        inputs = [self._add_input(port) for port in raw.inputs]
        for index, (node, neighbours) in enumerate(
            zip(raw.nodes, find_neighbours(raw), strict=True)
        ):
            self._add_node(index, node, neighbours)
        outputs = list(filter(None, map(self._output, raw.outputs)))
        try:
            return assemble(inputs, outputs, builder.operators, self._notes, builder.shown)
        except UnsupportedError as error:
            raise whole_model_error(error) from None

    def _node(self, origin: Origin, raw: RawNode, neighbours: Neighbours | None = None) -> Node:
        operands = [self._values.get(name) for name in raw.inputs]
        return Node(
            origin,
            operands,
            raw.attributes,
            raw.outputs,
            self._raw.opset,
            self._builder,
            neighbours,
        )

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

    def _add_node(self, index: int, raw: RawNode, neighbours: Neighbours) -> None:
        require_valid(any(raw.outputs), f"operator {index} has no output")
        origin = Origin(index, raw.type, raw.name or next(filter(None, raw.outputs)))
        for name in raw.inputs:
            require_valid(
                name in self._values or name in self._missing,
                f"{origin} reads {quoted(name)}, which nothing before it gives",
            )
        if any(name in self._values for name in raw.outputs if name):
            reason = "its output's name is taken, so ONNX Runtime cannot run it"
            self._notes.flag(origin, reason, Match.ONNXRUNTIME)
        if neighbours.stops_the_session:
            reason = (
                "ONNX Runtime's default session may refuse the model, as it makes the int8 codes "
                f"here uint8 and forgets their output_dtype ({KEEP_INT8} prevents that)"
            )
            self._notes.flag(origin, reason, Match.ONNXRUNTIME)
        self._producers |= dict.fromkeys(raw.outputs, origin)
        is_computed = raw.type not in ("Shape", "Size") and not self._computed.isdisjoint(
            raw.inputs
        )
        if is_computed:
            self._computed.update(filter(None, raw.outputs))
        blamed = origin
        try:
            require(
                raw.type not in _LOOPS, "it is a loop or a branch, which zeropoint does not run"
            )
            require(raw.type in _RUN or not is_computed, "zeropoint has no such operator")
            if self._missing.isdisjoint(raw.inputs):
                self._convert(self._node(origin, raw, neighbours), raw)
                return
            blamed = next(iter(self._notes.reasons))
        except UnsupportedError as error:
            blamed = self._refuse(origin, error)
        if raw.type in _NEED_CODES:
            blamed = origin
        for name in filter(None, raw.outputs):
            if is_computed and (stand_in := self._stand_ins.make(name, blamed)):
                self._values[name] = stand_in
            else:
                self._missing.add(name)

    def _refuse(self, origin: Origin, error: UnsupportedError) -> Origin:
        """Returns the operator that is refused, which may be an earlier one."""
        blamed = error.origin if isinstance(error, UpstreamError) else origin
        self._notes.leave_out(blamed, str(error))
        return blamed

    def _convert(self, node: Node, raw: RawNode) -> None:
        results: list[Value | Array] = []
        if (constants := fold(node, raw, raw.type in _KEEP_CODES)) is not None:
            results += constants
        else:
            require(raw.type in _RUN, "zeropoint has no such operator")
            converted = convert(node)
            results += converted if isinstance(converted, list) else [converted]
        for name in raw.outputs[len(results) :]:
            is_read = name and (name in self._raw.outputs or name in self._read)
            require(not is_read, f"zeropoint does not give its further output {quoted(name)}")
        if isinstance(results[0], Pending):
            results[0] = _accounted_when_built(results[0], node, raw)
        else:
            account_for_node(node, raw)
        for name, value in zip(raw.outputs, results, strict=False):
            if not name:
                continue
            self._values[name] = value
            if isinstance(value, View) and not value.dequantized and value.tensor.data is None:
                self._builder.shown.setdefault(value.tensor, Shown(name, value.axes))
            dtype = dtype_of(value)
            if (declared := self._raw.declared_types.get(name, dtype)) != dtype:
                node.flag(f"the file declares its result {declared}, and zeropoint gives {dtype}")

    def _output(self, name: str) -> Tensor | None:
        """In the file's order and type, and under the file's name."""
        if name in self._missing:
            return None
        require_valid(name and name in self._values, f"nothing computes its output {quoted(name)}")
        origin = self._producers.get(name, WHOLE_FILE)  # an input, or a constant
        value, builder = self._values[name], self._builder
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
