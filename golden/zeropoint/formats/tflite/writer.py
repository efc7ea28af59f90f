"""A graph as a .tflite file, so that the real runtimes can run what golden runs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np

from zeropoint.formats.tflite.arithmetic import FORMULAS
from zeropoint.formats.tflite.file_builder import TfliteFile
from zeropoint.formats.tflite.node import FUSED_ACTIVATIONS, PADDING_SAME, PADDING_VALID
from zeropoint.model import movement
from zeropoint.model import operators as ops
from zeropoint.model.arithmetic import MatMul, SquaredDifference, Sum
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import CURVES, Function
from zeropoint.model.graph import Graph
from zeropoint.model.resampling import Bilinear, TransposedConv
from zeropoint.model.tensor import Quantization, Tensor, require
from zeropoint.model.window import Slide

_FUSED = {bounds: number for number, bounds in FUSED_ACTIVATIONS.items()}


def write_tflite(graph: Graph) -> bytes:
    file = TfliteFile()
    for operator in graph.operators:
        _write(operator, file)
    return file.finish(graph.inputs, graph.outputs)


def integers(operator: ops.Operator, role: str, values: Sequence[Any]) -> Tensor:
    data = np.array(values, np.int32)
    return Tensor(f"{operator.output.name}_{role}", data.shape, data.dtype, data=data)


def _window_options(operator: ops.Conv | ops.Pool) -> dict[str, int]:
    slides = (operator.window.y, operator.window.x)
    padded = any(slide.before or slide.after for slide in slides)
    same = [
        Slide.same(size, slide.kernel, slide.stride, slide.dilation) == slide
        for size, slide in zip(operator.input.shape[1:3], slides, strict=True)
    ]
    require(all(same) or not padded, "TFLite has only SAME and VALID padding")
    return {
        "Padding": PADDING_SAME if padded else PADDING_VALID,
        "StrideH": slides[0].stride,
        "StrideW": slides[1].stride,
        "FusedActivationFunction": _FUSED[operator.activation],
    }


def _bias(operator: ops.Weighted) -> Tensor:
    """TFLite wants a bias, with the scale of the products."""
    if operator.bias is not None and operator.bias.quantization is not None:
        return operator.bias
    scales = Quantization.of(operator.input.scale * operator.weights.codes.scales)
    data = operator.biases().astype(np.int32)
    return Tensor(f"{operator.output.name}_bias", data.shape, data.dtype, scales, data)


@singledispatch
def _write(operator: ops.Operator, file: TfliteFile) -> None:
    raise NotImplementedError(type(operator).__name__)


@_write.register
def _conv(operator: ops.Conv, file: TfliteFile) -> None:
    options = _window_options(operator)
    options["DilationHFactor"] = operator.window.y.dilation
    options["DilationWFactor"] = operator.window.x.dilation
    name, table, weights = "CONV_2D", "Conv2DOptions", operator.weights
    if operator.groups == operator.input.shape[3] > 1:
        name, table = "DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions"
        options["DepthMultiplier"] = operator.channels // operator.groups
        values = weights.constant.transpose(3, 1, 2, 0)
        by_channel = replace(weights.codes, axis=None if weights.codes.axis is None else 3)
        weights = Tensor(weights.name, values.shape, weights.dtype, by_channel, values)
    file.add(name, [operator.input, weights, _bias(operator)], [operator.output], table, **options)


@_write.register
def _transposed_conv(operator: TransposedConv, file: TfliteFile) -> None:
    y, x = operator.window.y, operator.window.x
    axes = zip((y, x), operator.input.shape[1:3], operator.sizes, strict=True)
    is_same = all(size * slide.stride == resized for slide, size, resized in axes)
    shape = integers(operator, "shape", operator.output.shape)
    file.add(
        "TRANSPOSE_CONV",
        [shape, operator.weights, operator.input, _bias(operator)],
        [operator.output],
        "TransposeConvOptions",
        Padding=PADDING_SAME if is_same else PADDING_VALID,
        StrideH=y.stride,
        StrideW=x.stride,
        FusedActivationFunction=_FUSED[operator.activation],
    )


@_write.register
def _bilinear(operator: Bilinear, file: TfliteFile) -> None:
    inputs = [operator.input, integers(operator, "size", operator.sizes)]
    modes = {"AlignCorners": operator.aligns_corners, "HalfPixelCenters": operator.centres_pixels}
    file.add("RESIZE_BILINEAR", inputs, [operator.output], "ResizeBilinearOptions", **modes)


@_write.register
def _dense(operator: ops.Dense, file: TfliteFile) -> None:
    file.add(
        "FULLY_CONNECTED",
        [operator.input, operator.weights, _bias(operator)],
        [operator.output],
        "FullyConnectedOptions",
        FusedActivationFunction=_FUSED[operator.activation],
        KeepNumDims=len(operator.output.shape) != 2,
    )


@_write.register
def _pool(operator: ops.MaxPool | ops.AveragePool, file: TfliteFile) -> None:
    height, width = operator.window.kernel
    options = _window_options(operator) | {"FilterHeight": height, "FilterWidth": width}
    name = "MAX_POOL_2D" if isinstance(operator, ops.MaxPool) else "AVERAGE_POOL_2D"
    file.add(name, [operator.input], [operator.output], "Pool2DOptions", **options)


@_write.register
def _requantize(operator: ops.Requantize, file: TfliteFile) -> None:
    names = {ops.UNBOUNDED: "QUANTIZE", ops.RELU: "RELU", ops.RELU6: "RELU6"}
    file.add(names[operator.activation], [operator.input], [operator.output])


@_write.register
def _reshape(operator: movement.Reshape, file: TfliteFile) -> None:
    shape = integers(operator, "shape", operator.output.shape)
    file.add("RESHAPE", [operator.input, shape], [operator.output])


@_write.register
def _mean(operator: ops.Mean | Sum, file: TfliteFile) -> None:
    inputs = [operator.input, integers(operator, "axes", operator.axes)]
    keeps = len(operator.output.shape) == len(operator.input.shape)
    file.add(
        type(operator).__name__.upper(), inputs, [operator.output], "ReducerOptions", KeepDims=keeps
    )


@_write.register
def _binary(operator: ops.Add | ops.Multiply, file: TfliteFile) -> None:
    name = ("Sub" if operator.subtracts else "Add") if isinstance(operator, ops.Add) else "Mul"
    fused = {"FusedActivationFunction": _FUSED[operator.activation]}
    file.add(name.upper(), operator.operands, [operator.output], f"{name}Options", **fused)


@_write.register
def _pair(operator: ops.Extremum | SquaredDifference, file: TfliteFile) -> None:
    require(operator.activation == ops.UNBOUNDED, "TFLite fuses no activation into it")
    name = "SQUARED_DIFFERENCE"
    if isinstance(operator, ops.Extremum):
        name = "MINIMUM" if operator.takes_smaller else "MAXIMUM"
    file.add(name, operator.operands, [operator.output])


@_write.register
def _matmul(operator: MatMul, file: TfliteFile) -> None:
    file.add("BATCH_MATMUL", operator.operands, [operator.output], "BatchMatMulOptions")


@_write.register
def _function(operator: Function, file: TfliteFile) -> None:
    term, names = operator.term, {formula: name for name, formula in FORMULAS.items()}
    names |= {own: own.name for own in (*CURVES, Formula.MAXIMUM, Formula.MINIMUM, Formula.PRELU)}
    require(operator.formula in names, "TFLite has no such function")
    name, inputs, outputs = names[term.formula], [operator.input], [operator.output]
    if term.formula == Formula.LEAKY_RELU:
        file.add(name, inputs, outputs, "LeakyReluOptions", Alpha=operator.slope)
    else:
        file.add(name, inputs + term.constants, outputs)


@_write.register
def _host(operator: ops.Softmax | ops.Quantize | ops.Dequantize, file: TfliteFile) -> None:
    if isinstance(operator, ops.Softmax):
        file.add(
            "SOFTMAX", [operator.input], [operator.output], "SoftmaxOptions", Beta=operator.beta
        )
    else:
        file.add(type(operator).__name__.upper(), [operator.input], [operator.output])


@_write.register
def _transpose(operator: movement.Transpose, file: TfliteFile) -> None:
    inputs = [operator.input, integers(operator, "axes", operator.axes)]
    file.add("TRANSPOSE", inputs, [operator.output])


@_write.register
def _slice(operator: movement.Slice, file: TfliteFile) -> None:
    columns = zip(*((kept.start, kept.stop, kept.step) for kept in operator.indices), strict=True)
    bounds = [
        integers(operator, *named)
        for named in zip(("begin", "end", "strides"), columns, strict=True)
    ]
    to_the_start = sum((kept.stop < 0) << axis for axis, kept in enumerate(operator.indices))
    inputs = [operator.input, *bounds]
    file.add(
        "STRIDED_SLICE", inputs, [operator.output], "StridedSliceOptions", EndMask=to_the_start
    )


@_write.register
def _pad(operator: movement.Pad, file: TfliteFile) -> None:
    output = operator.output
    inputs = [operator.input, integers(operator, "margins", operator.margins)]
    if operator.value != output.zero_point:
        value = np.array([operator.value], output.dtype)
        inputs.append(replace(output, name=f"{output.name}_value", shape=(1,), data=value))
    file.add("PAD" if len(inputs) == 2 else "PADV2", inputs, [output])


@_write.register
def _concatenate(operator: movement.Concatenate, file: TfliteFile) -> None:
    file.add(
        "CONCATENATION",
        operator.operands,
        [operator.output],
        "ConcatenationOptions",
        Axis=operator.axis,
    )
