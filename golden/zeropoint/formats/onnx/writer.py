"""A graph as a .onnx file, in QDQ or QOperator form. Tensors with 4 axes are NCHW in the file."""

from collections.abc import Sequence
from functools import singledispatch
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from zeropoint.formats.onnx.on_codes.functions import FORMULAS
from zeropoint.model import movement
from zeropoint.model import operators as ops
from zeropoint.model.arithmetic import MatMul, Sum
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import Function, Term
from zeropoint.model.graph import Graph
from zeropoint.model.resampling import Bilinear, TransposedConv
from zeropoint.model.tensor import Array, Tensor, require

OPSET = 17
TO_NCHW, TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)
_CURVES = {
    Formula.LOGISTIC: "Sigmoid",
    Formula.TANH: "Tanh",
    Formula.LEAKY_RELU: "LeakyRelu",
    Formula.HARD_SWISH: "HardSwish",
}
_FUSED = {"Add", "Mul", "AveragePool", "GlobalAveragePool", "Sigmoid", "LeakyRelu", "Softmax"}


def in_file_order(values: Array) -> Array:
    return np.ascontiguousarray(values.transpose(TO_NCHW)) if values.ndim == 4 else values


def _file_axes(tensor: Tensor) -> Sequence[int]:
    """For each axis in the file, the tensor's own."""
    return TO_NCHW if len(tensor.shape) == 4 else range(len(tensor.shape))


def _file_axis(tensor: Tensor, axis: int) -> int:
    return _file_axes(tensor).index(axis)


class _File:
    def __init__(self, fused: bool) -> None:
        self.fused = fused
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, values: Any, dtype: Any = None) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def node(self, kind: str, inputs: Sequence[str], output: str = "", **attributes: Any) -> str:
        output = output or f"value{len(self.nodes)}"
        domain = (
            "com.microsoft" if kind.removeprefix("QLinear") in _FUSED - {kind} | {"QGemm"} else ""
        )
        self.nodes.append(helper.make_node(kind, inputs, [output], domain=domain, **attributes))
        return output

    def codes(self, tensor: Tensor) -> str:
        return tensor.name if tensor.data is None else self.constant(in_file_order(tensor.data))

    def coding(self, tensor: Tensor) -> list[str]:
        quantization = tensor.quantization
        assert quantization is not None
        scales, zero_points = np.squeeze(quantization.scales), np.squeeze(quantization.zero_points)
        return [self.constant(scales, np.float32), self.constant(zero_points, tensor.dtype)]

    def coded(self, tensor: Tensor) -> list[str]:
        return [self.codes(tensor), *self.coding(tensor)]

    def real(self, tensor: Tensor, output: str = "") -> str:
        return self.node("DequantizeLinear", self.coded(tensor), output, axis=0)

    def quantize(self, real: str, operator: ops.Operator) -> None:
        bounds = operator.activation
        if bounds == ops.RELU:
            real = self.node("Relu", [real])
        elif bounds != ops.UNBOUNDED:
            ends = (self.constant(end, np.float32) for end in (bounds.lower, bounds.upper))
            real = self.node("Clip", [real, *ends])
        self.node("QuantizeLinear", [real, *self.coding(operator.output)], operator.output.name)

    def compute(
        self, kind: str, operator: ops.Operator, more: Sequence[str] = (), **attributes: Any
    ) -> None:
        if self.fused and kind in _FUSED and operator.activation == ops.UNBOUNDED:
            inputs = [name for operand in operator.operands for name in self.coded(operand)]
            attributes |= {"opset": OPSET} if kind == "Softmax" else {}
            self.node(
                f"QLinear{kind}",
                inputs + self.coding(operator.output),
                operator.output.name,
                **attributes,
            )
        else:
            inputs = [self.real(operand) for operand in operator.operands]
            self.quantize(self.node(kind, [*inputs, *more], **attributes), operator)

    def move(
        self, kind: str, operator: ops.Operator, more: Sequence[str] = (), **attributes: Any
    ) -> None:
        """QOperator models move the codes themselves."""
        if self.fused and operator.activation == ops.UNBOUNDED:
            self.node(
                kind,
                [*map(self.codes, operator.operands), *more],
                operator.output.name,
                **attributes,
            )
        else:
            self.compute(kind, operator, more, **attributes)


def write_onnx(graph: Graph, fused: bool) -> bytes:
    """`fused` chooses QOperator, wherever ONNX Runtime has one."""
    file = _File(fused)
    for operator in graph.operators:
        _write(operator, file)

    def ports(tensors: Sequence[Tensor]) -> list[Any]:
        return [
            helper.make_tensor_value_info(
                t.name,
                helper.np_dtype_to_tensor_dtype(t.dtype),
                [t.shape[axis] for axis in _file_axes(t)],
            )
            for t in tensors
        ]

    made = helper.make_graph(
        file.nodes, "network", ports(graph.inputs), ports(graph.outputs), file.constants
    )
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("com.microsoft", 1)]
    return bytes(helper.make_model(made, opset_imports=opsets, ir_version=8).SerializeToString())


@singledispatch
def _write(operator: ops.Operator, file: _File) -> None:
    raise NotImplementedError(type(operator).__name__)


def _window(operator: ops.Conv | ops.Pool) -> dict[str, Any]:
    y, x = operator.window.y, operator.window.x
    pads = [y.before, x.before, y.after, x.after]
    return {"kernel_shape": [y.kernel, x.kernel], "strides": [y.stride, x.stride], "pads": pads}


@_write.register
def _weighted(operator: ops.Conv | ops.Dense, file: _File) -> None:
    attributes: dict[str, Any] = {"transB": 1}
    if isinstance(operator, ops.Conv):
        dilations = [operator.window.y.dilation, operator.window.x.dilation]
        attributes = _window(operator) | {"dilations": dilations, "group": operator.groups}
    is_conv, bias = isinstance(operator, ops.Conv), operator.bias
    if file.fused and operator.activation == ops.UNBOUNDED:
        inputs = file.coded(operator.input) + file.coded(operator.weights)
        biases, coding = [file.codes(bias) if bias else ""], file.coding(operator.output)
        inputs += coding + biases if is_conv else biases + coding
        file.node("QLinearConv" if is_conv else "QGemm", inputs, operator.output.name, **attributes)
    else:
        more = [file.real(tensor) for tensor in (operator.weights, bias) if tensor]
        file.compute("Conv" if is_conv else "Gemm", operator, more, **attributes)


@_write.register
def _transposed_conv(operator: TransposedConv, file: _File) -> None:
    (y, x), weights = (operator.window.y, operator.window.x), operator.weights
    require(operator.groups == 1 or weights.codes.axis is None, "groups must share their scales")
    values = np.concatenate(np.split(weights.constant.transpose(3, 0, 1, 2), operator.groups, 1))
    stored = file.node("DequantizeLinear", [file.constant(values), *file.coding(weights)], axis=1)
    axes = zip((y, x), operator.input.shape[1:3], operator.sizes, strict=True)
    cut = [(size - 1) * s.stride + s.extent - s.before - resized for s, size, resized in axes]
    file.compute(
        "ConvTranspose",
        operator,
        [stored, *([file.real(operator.bias)] if operator.bias else [])],
        strides=[y.stride, x.stride],
        dilations=[y.dilation, x.dilation],
        pads=[y.before, x.before, *(max(length, 0) for length in cut)],
        output_padding=[max(-length, 0) for length in cut],
        group=operator.groups,
    )


@_write.register
def _bilinear(operator: Bilinear, file: _File) -> None:
    require(operator.stated_positions is None, "a resize must name its mode")
    mode = "half_pixel" if operator.centres_pixels else "asymmetric"
    mode = "align_corners" if operator.aligns_corners else mode
    sizes = file.constant([operator.output.shape[axis] for axis in TO_NCHW], np.int64)
    file.compute(
        "Resize", operator, ["", "", sizes], mode="linear", coordinate_transformation_mode=mode
    )


@_write.register
def _max_pool(operator: ops.MaxPool, file: _File) -> None:
    file.move("MaxPool", operator, **_window(operator))


@_write.register
def _average_pool(operator: ops.AveragePool, file: _File) -> None:
    file.compute(
        "AveragePool", operator, count_include_pad=int(operator.counts_padding), **_window(operator)
    )


@_write.register
def _mean(operator: ops.Mean, file: _File) -> None:
    require(len(operator.output.shape) == len(operator.input.shape), "a mean must keep its axes")
    if len(operator.input.shape) == 4 and operator.axes == (1, 2):
        file.compute("GlobalAveragePool", operator)
    else:
        file.compute(
            "ReduceMean",
            operator,
            axes=[_file_axis(operator.input, axis) for axis in operator.axes],
        )


@_write.register
def _binary(operator: ops.Add | ops.Multiply, file: _File) -> None:
    require(len(operator.input.shape) == len(operator.second.shape), "operands must have one rank")
    file.compute(
        ("Sub" if operator.subtracts else "Add") if isinstance(operator, ops.Add) else "Mul",
        operator,
    )


@_write.register
def _extremum(operator: ops.Extremum, file: _File) -> None:
    require(len(operator.input.shape) == len(operator.second.shape), "operands must have one rank")
    file.compute("Min" if operator.takes_smaller else "Max", operator)


@_write.register
def _sum(operator: Sum, file: _File) -> None:
    require(len(operator.output.shape) == len(operator.input.shape), "a sum must keep its axes")
    axes = [_file_axis(operator.input, axis) for axis in operator.axes]
    file.compute("ReduceSum", operator, [file.constant(axes, np.int64)])


@_write.register
def _matmul(operator: MatMul, file: _File) -> None:
    """Tensors with 4 axes go back to the graph's order for it."""
    inputs, output = list[str](), operator.output
    for operand in operator.operands:
        codes = file.codes(operand)
        codes = file.node("Transpose", [codes], perm=TO_NHWC) if len(operand.shape) == 4 else codes
        inputs += [codes, *file.coding(operand)]
    require(operator.activation == ops.UNBOUNDED, "QLinearMatMul has no activation")
    product = file.node("QLinearMatMul", inputs + file.coding(output))
    file.node("Transpose", [product], output.name, perm=_file_axes(output))


@_write.register
def _function(operator: Function, file: _File) -> None:
    if operator.formula in _CURVES:
        slope: dict[str, Any] = {"alpha": operator.slope} if operator.term.constants else {}
        file.compute(_CURVES[operator.term.formula], operator, **slope)
        return
    names = {formula: name for name, formula in FORMULAS.items() if name != "LeakyRelu"}
    values: dict[Term | Tensor | None, str] = {None: file.real(operator.input)}
    for each in operator.term.constants:
        require(
            len(each.shape) == len(operator.input.shape), "constants must have the input's rank"
        )
        values[each] = file.codes(each) if each.is_float else file.real(each)
    for term in operator.term.terms:
        values[term] = file.node(names[term.formula], [values[each] for each in term.arguments])
    file.quantize(values[operator.term], operator)


@_write.register
def _requantize(operator: ops.Requantize, file: _File) -> None:
    file.quantize(file.real(operator.input), operator)


@_write.register
def _host(operator: ops.Softmax | ops.Quantize | ops.Dequantize, file: _File) -> None:
    if isinstance(operator, ops.Softmax):
        file.compute(
            "Softmax", operator, axis=_file_axis(operator.input, len(operator.input.shape) - 1)
        )
    elif isinstance(operator, ops.Quantize):
        file.quantize(operator.input.name, operator)
    else:
        file.real(operator.input, operator.output.name)


@_write.register
def _reshape(operator: movement.Reshape, file: _File) -> None:
    value, output = file.codes(operator.input), operator.output
    if len(operator.input.shape) == 4:
        value = file.node("Transpose", [value], perm=TO_NHWC)
    shape = file.constant(output.shape, np.int64)
    if len(output.shape) == 4:
        file.node("Transpose", [file.node("Reshape", [value, shape])], output.name, perm=TO_NCHW)
    else:
        file.node("Reshape", [value, shape], output.name)


@_write.register
def _transpose(operator: movement.Transpose, file: _File) -> None:
    order = [
        _file_axis(operator.input, operator.axes[axis]) for axis in _file_axes(operator.output)
    ]
    file.move("Transpose", operator, perm=order)


@_write.register
def _slice(operator: movement.Slice, file: _File) -> None:
    cuts = [operator.indices[axis] for axis in _file_axes(operator.input)]
    ends = [kept.stop if kept.stop >= 0 else -(2**31) for kept in cuts]
    lists = ([kept.start for kept in cuts], ends, range(len(cuts)), [kept.step for kept in cuts])
    file.move("Slice", operator, [file.constant(values, np.int64) for values in lists])


@_write.register
def _pad(operator: movement.Pad, file: _File) -> None:
    output = operator.output
    margins = np.array([operator.margins[axis] for axis in _file_axes(output)], np.int64)
    real = np.float32((operator.value - output.zero_point) * output.scale)
    value = file.constant(operator.value, output.dtype) if file.fused else file.constant(real)
    file.move("Pad", operator, [file.constant(margins.T.ravel()), value])


@_write.register
def _concatenate(operator: movement.Concatenate, file: _File) -> None:
    file.move("Concat", operator, axis=_file_axis(operator.output, operator.axis))
