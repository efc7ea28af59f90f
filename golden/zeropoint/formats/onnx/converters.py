"""One converter for each ONNX operator, found by its name.

A QOperator is read as its float operator between DequantizeLinear and QuantizeLinear.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from zeropoint.formats.onnx.node import Node, Operand, build_as
from zeropoint.formats.onnx.on_codes import (
    arithmetic,
    computing,
    functions,
    integer_sums,
    moves,
    picking,
    quantizing,
    reducing,
    resize,
    transposed,
)
from zeropoint.formats.onnx.on_codes.moves import keeps_codes
from zeropoint.formats.onnx.values import Pending, Results, Value, View
from zeropoint.model import operators as ops
from zeropoint.model.arithmetic import Sum
from zeropoint.model.formulas import Formula
from zeropoint.model.tensor import require

Converter = Callable[[Node], Results]


def _fused(
    convert: Callable[[Node], Value],
    inputs: Sequence[int],
    output: int,
    node: Node,
    bias: int | None = None,
    weight_axis: int = 0,
) -> Value:
    """`inputs` and `output` are positions: of codes that a scale follows, and of the last scale."""
    operands: list[Operand] = []
    for position in inputs:
        value = node.view(position)
        if (
            node.operand(position + 2) is not None
            and node.constant(position + 2).dtype != value.tensor.dtype
        ):
            node.flag_not_runnable(f"its input {position} and that one's zero point differ in type")
        axis = value.axes[weight_axis] if len(value.axes) > 1 else 0
        operands.append(
            node.builder.read_as(node.origin, value, node.quantization(position + 1, axis))
        )
    first = operands[0]
    assert isinstance(first, View)
    require(node.operand(output) is not None, "its output is not quantized")
    coding = node.coding(output, first.tensor.dtype)
    # ONNX Runtime's pools and convolution can be told that their tensors are NHWC.
    channels_last = node.attribute("channels_last", 0) and len(first.axes) > 2
    if channels_last:
        operands[0] = replace(first, axes=(first.axes[0], first.axes[-1], *first.axes[1:-1]))
    operands += [] if bias is None else [node.operand(bias)]
    pending = convert(replace(node, operands=operands, neighbours=None, read_inputs=set()))
    assert isinstance(pending, Pending)
    result = build_as(pending, coding)
    return (
        replace(result, axes=(result.axes[0], *result.axes[2:], result.axes[1]))
        if channels_last
        else result
    )


def _fused_gemm(node: Node) -> Value:
    return _fused(
        computing.gemm, (0, 3), 7, node, bias=6, weight_axis=0 if node.attribute("transB", 0) else 1
    )


def _fused_matmul(node: Node) -> Value:
    return _fused(arithmetic.matmul, (0, 3), 6, node, weight_axis=-1)


def _fused_concat(node: Node) -> Value:
    require(len(node.operands) > 2, "it has no input")
    types = {node.view(n).tensor.dtype for n in range(2, len(node.operands), 3)}
    if len(types | {node.coding(0, node.view(2).tensor.dtype).dtype}) > 1:
        node.flag_not_runnable("it mixes int8 and uint8")
    return _fused(moves.concat, range(2, len(node.operands), 3), 0, node)


_add = partial(computing.binary, ops.Add)
_multiply = partial(computing.binary, ops.Multiply)
_sigmoid = partial(computing.table, Formula.LOGISTIC)
_leaky_relu = partial(computing.table, Formula.LEAKY_RELU)

CONVERTERS: dict[str, Converter] = {
    "Add": _add,
    "AveragePool": computing.average_pool,
    "Cast": arithmetic.cast,
    "Clip": quantizing.clip,
    "Concat": moves.concat,
    "Conv": computing.conv,
    "ConvInteger": partial(integer_sums.of, computing.conv, 0),
    "ConvTranspose": transposed.conv_transpose,
    "DepthToSpace": keeps_codes(picking.depth_to_space),
    "DequantizeLinear": quantizing.dequantize,
    "Dropout": keeps_codes(moves.dropout),
    "Expand": keeps_codes(picking.expand),
    "Flatten": keeps_codes(moves.flatten),
    "Gather": keeps_codes(picking.gather),
    "Gemm": computing.gemm,
    "GlobalAveragePool": reducing.global_average_pool,
    "GlobalMaxPool": keeps_codes(computing.max_pool),
    "HardSwish": partial(computing.table, Formula.HARD_SWISH),
    "Identity": keeps_codes(moves.identity),
    "LeakyRelu": _leaky_relu,
    "MatMul": arithmetic.matmul,
    "MatMulInteger": partial(integer_sums.of, computing.matmul, -1),
    "Max": partial(computing.binary, ops.Extremum),
    "MaxPool": keeps_codes(computing.max_pool),
    "Min": partial(computing.binary, ops.Extremum, takes_smaller=True),
    "Mul": _multiply,
    "Pad": moves.pad,
    "QGemm": _fused_gemm,
    "QLinearAdd": partial(_fused, _add, (0, 3), 6),
    "QLinearAveragePool": partial(_fused, computing.average_pool, (0,), 3),
    "QLinearConcat": _fused_concat,
    "QLinearConv": partial(_fused, computing.conv, (0, 3), 6, bias=8),
    "QLinearGlobalAveragePool": partial(_fused, reducing.global_average_pool, (0,), 3),
    "QLinearLeakyRelu": partial(_fused, _leaky_relu, (0,), 3),
    "QLinearMatMul": _fused_matmul,
    "QLinearMul": partial(_fused, _multiply, (0, 3), 6),
    "QLinearSigmoid": partial(_fused, _sigmoid, (0,), 3),
    "QLinearSoftmax": partial(_fused, computing.softmax, (0,), 3),
    "QuantizeLinear": quantizing.quantize,
    "ReduceMax": keeps_codes(reducing.reduce_max),
    "ReduceMin": keeps_codes(partial(reducing.reduce_max, of_negatives=True)),
    "ReduceMean": partial(reducing.reduce, ops.Mean),
    "ReduceSum": partial(reducing.reduce, Sum),
    "Relu": quantizing.relu,
    "Reshape": keeps_codes(moves.reshape),
    "Resize": resize.resize,
    "Sigmoid": _sigmoid,
    "Slice": keeps_codes(moves.strided_slice),
    "Softmax": computing.softmax,
    "SpaceToDepth": keeps_codes(picking.space_to_depth),
    "Split": moves.split,
    "Squeeze": keeps_codes(moves.squeeze),
    "Sub": partial(computing.binary, ops.Add, subtracts=True),
    "Tanh": partial(computing.table, Formula.TANH),
    "Tile": keeps_codes(picking.tile),
    "Transpose": keeps_codes(moves.transpose),
    "Unsqueeze": keeps_codes(moves.unsqueeze),
    "Upsample": resize.resize,
}
CONVERTERS |= functions.with_functions(CONVERTERS)
