"""A graph as a .tflite file, so that the real runtimes can run what golden runs."""

from collections.abc import Sequence
from functools import singledispatch
from typing import Any

import numpy as np

from zeropoint.model import operators as ops
from zeropoint.model.graph import Graph
from zeropoint.model.tensor import Quantization, Tensor, require
from zeropoint.model.tflite.node import FUSED_ACTIVATIONS, PADDING_SAME, PADDING_VALID
from zeropoint.model.window import Slide
from zeropoint.runtimes.tflite_file import TfliteFile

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
    inputs = [operator.input, operator.weights, _bias(operator)]
    file.add("CONV_2D", inputs, [operator.output], "Conv2DOptions", **options)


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
def _pool(operator: ops.Pool, file: TfliteFile) -> None:
    height, width = operator.window.kernel
    options = _window_options(operator) | {"FilterHeight": height, "FilterWidth": width}
    file.add("MAX_POOL_2D", [operator.input], [operator.output], "Pool2DOptions", **options)


@_write.register
def _requantize(operator: ops.Requantize, file: TfliteFile) -> None:
    names = {ops.UNBOUNDED: "QUANTIZE", ops.RELU: "RELU", ops.RELU6: "RELU6"}
    file.add(names[operator.activation], [operator.input], [operator.output])


@_write.register
def _reshape(operator: ops.Reshape, file: TfliteFile) -> None:
    shape = integers(operator, "shape", operator.output.shape)
    file.add("RESHAPE", [operator.input, shape], [operator.output])
