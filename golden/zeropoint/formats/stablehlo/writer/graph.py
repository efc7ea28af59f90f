"""Each operator of a graph, in terms of what a form can spell."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import singledispatch

import numpy as np

from zeropoint.errors import InputError
from zeropoint.formats.stablehlo.program import SUM_SCALE_TOLERANCE
from zeropoint.formats.stablehlo.writer.forms import Product, Qdq, Quantized
from zeropoint.formats.stablehlo.writer.integers import Math
from zeropoint.formats.stablehlo.writer.tensors import on_last_axis, wide_tensor, with_storage
from zeropoint.formats.stablehlo.writer.text import Function, Value
from zeropoint.formats.stablehlo.writer.tosa import Tosa
from zeropoint.golden.functions import function_values
from zeropoint.model import arithmetic, functions, movement
from zeropoint.model import operators as ops
from zeropoint.model.formulas import Formula
from zeropoint.model.model import Model
from zeropoint.model.resampling import Bilinear, TransposedConv
from zeropoint.model.tensor import Quantization, Tensor, UnsupportedError, require
from zeropoint.model.window import Slide, Window

FORMS: dict[str, Callable[[Function, bool], Quantized]] = {
    "quantized": lambda function, _: Quantized(function),
    "qdq": lambda function, _: Qdq(function),
    "math": lambda function, _: Math(function),
    "tosa": Tosa,
}
Operands = Sequence[Value]


def write_stablehlo(model: Model, form_name: str, rounds_twice: bool = True) -> str:
    function, graph = Function(), model.graph
    form = FORMS[form_name](function, rounds_twice)
    values = {t: function.argument(t.name, t.shape, form.element(t)) for t in graph.inputs}
    for operator in graph.operators:
        origin = operator.origin
        function.comment(f"{origin.type} {origin.name}")
        try:
            form.check(operator)
            operands = [
                values[t] if t.data is None else form.constant(t) for t in operator.operands
            ]
            result = _write(operator, operands, form)
            values[operator.output] = function.reshape(result, operator.output.shape)
        except UnsupportedError as error:
            raise InputError(
                f"{model.name}: {origin} cannot be written as {form_name}: {error}; "
                "choose another form, or replace it"
            ) from None
    heading = f"Written by zeropoint lower --to {form_name}."
    return function.text([values[output] for output in graph.outputs], heading)


@singledispatch
def _write(operator: ops.Operator, operands: Operands, form: Quantized) -> Value:
    """The result may be in another shape, with the same elements."""
    raise UnsupportedError(f"no form has {type(operator).__name__}")


def _without_dead_channels(operator: ops.Weighted) -> ops.Weighted:
    """MLIR has no scale 0. Weights and a bias of real zero give the same result."""
    weights, codes = operator.weights, operator.weights.codes
    if codes.scales.all():
        return operator
    scales, zero_points = codes.spread(len(weights.shape))
    data = np.where(scales == 0, zero_points, weights.constant).astype(weights.dtype)
    biases = np.where(codes.scales == 0, 0, operator.biases()).astype(np.int32)
    alive = replace(codes, scales=np.where(codes.scales == 0, 1.0, codes.scales))
    bias = Tensor("bias", biases.shape, biases.dtype, None, biases)
    return replace(operator, weights=replace(weights, quantization=alive, data=data), bias=bias)


def _weights(
    operator: ops.Weighted, operands: Operands, form: Quantized, is_dot: bool
) -> tuple[Value, Tensor]:
    """With the output channel last."""
    own, function = operator.weights, form.function
    stored = with_storage(own, form.weight_type(operator))
    axes = (*range(1, len(own.shape)), 0)
    shape = tuple(own.shape[axis] for axis in axes)
    final = shape if is_dot or len(shape) == 4 else (1, 1, *shape)
    weights = Tensor(own.name, final, stored.dtype, _on_axis(stored.codes, len(final) - 1))
    if stored.data is not None:
        data = stored.data.transpose(axes).reshape(final)
        return form.constant(replace(weights, data=data)), weights
    plain = Tensor(own.name, own.shape, stored.dtype, Quantization.of(1))
    codes = form.change_type(operands[1], own, stored, None)
    codes = function.transpose(function.cast("bitcast_convert", codes, form.element(plain)), axes)
    codes = function.reshape(codes, final)
    return function.cast("bitcast_convert", codes, form.element(weights)), weights


def _on_axis(codes: Quantization, axis: int) -> Quantization:
    return codes if codes.axis is None else replace(codes, axis=axis)


@_write.register
def _weighted(given: ops.Conv | ops.Dense, operands: Operands, form: Quantized) -> Value:
    operator, function = _without_dead_channels(given), form.function
    source, scales = operator.input, operator.weights.codes.scales
    # dot_general has no weight zero points, so a dense layer with some is a 1x1 convolution.
    is_dot = (
        isinstance(operator, ops.Dense)
        and not with_storage(operator.weights, form.weight_type(operator)).codes.zero_points.any()
    )
    if isinstance(operator, ops.Conv):
        codes, shape = operands[0], operator.output.shape
        window, groups = operator.window, operator.groups
    else:
        depth = operator.weights.shape[1]
        rows = (*(() if is_dot else (1, 1)), source.size // depth)
        codes, shape = function.reshape(operands[0], (*rows, depth)), (*rows, operator.channels)
        window, groups = Window(), 1
        operator = replace(operator, input=on_last_axis(source, codes.shape))

    def spell(first: Value, second: Value, element: str) -> Value:
        if is_dot:
            return function.dot(first, second, element)
        return form.convolve(first, second, window, groups, element)

    zero_points = np.zeros(len(scales), np.int64)
    natural = replace(operator.weights.codes, scales=source.scale * scales, zero_points=zero_points)
    stated = natural if operator.rescale else operator.sum_codes or natural
    is_natural = np.allclose(stated.scales, natural.scales, SUM_SCALE_TOLERANCE, 0)
    require(is_natural, "its sums are cast to another scale")
    sums = wide_tensor(shape, _on_axis(stated, len(shape) - 1))
    product = Product(*_weights(operator, operands, form, is_dot), sums, spell)
    result = form.weighted(operator, codes, product)
    return _retyped(result, operator.output, form)


def _retyped(codes: Value, output: Tensor, form: Quantized) -> Value:
    """In the output's shape and type. A reshape could not follow a quantized axis."""
    function, element = form.function, form.element(output)
    if codes.shape != output.shape and output.quantization and output.quantization.axis is not None:
        plain = Tensor(output.name, (), output.dtype, Quantization.of(1))
        codes = function.cast("bitcast_convert", codes, form.element(plain))
    return function.cast("bitcast_convert", function.reshape(codes, output.shape), element)


def _averaged(
    operator: ops.Operator, image: Value, window: Window, count: int, form: Quantized
) -> Value:
    """A depthwise convolution whose weights are 1 / count."""
    channels, dtype = image.shape[3], operator.input.dtype
    ones = np.ones((channels, *window.kernel, 1), dtype)
    shape = (image.shape[0], *window.outputs(*image.shape[1:3]), channels)
    share = Quantization(np.array([1 / count]), np.zeros(1, np.int64))
    convolution = ops.Conv(
        origin=operator.origin,
        input=replace(operator.input, shape=image.shape, data=None),
        output=replace(operator.output, shape=shape),
        activation=operator.activation,
        weights=Tensor("ones", ones.shape, dtype, share, ones),
        window=window,
        groups=channels,
    )
    return _write(convolution, [image], form)


def _runs(divisors: list[int]) -> Iterator[tuple[int, range]]:
    start = 0
    for divisor, same in itertools.groupby(divisors):
        yield divisor, range(start, start := start + len(list(same)))


@_write.register
def _average_pool(operator: ops.AveragePool, operands: Operands, form: Quantized) -> Value:
    """At the edges the divisor changes, so each region is cut from an average with its own."""
    function, (rows, columns) = form.function, operator.divisors()
    counts = sorted({height * width for height in rows for width in columns})
    averages = {n: _averaged(operator, operands[0], operator.window, n, form) for n in counts}
    batch, *_, channels = map(range, operator.output.shape)
    bands = [
        [
            function.slice(averages[height * width], (batch, ys, xs, channels))
            for width, xs in _runs(columns)
        ]
        for height, ys in _runs(rows)
    ]
    return function.concatenate([function.concatenate(band, 2) for band in bands], 1)


@_write.register
def _mean(operator: ops.Mean | arithmetic.Sum, operands: Operands, form: Quantized) -> Value:
    (codes,), shape, count = operands, operator.input.shape, operator.count
    axes = sorted(range(len(shape)), key=lambda axis: axis not in operator.axes)
    if (long := [axis for axis in axes if shape[axis] > 1]) != sorted(long):
        codes = form.function.transpose(codes, axes)
    image = form.function.reshape(codes, (1, count, 1, math.prod(shape) // count))
    divisor = 1 if isinstance(operator, arithmetic.Sum) else count
    return _averaged(operator, image, Window(Slide(count)), divisor, form)


@_write.register
def _max_pool(operator: ops.MaxPool, operands: Operands, form: Quantized) -> Value:
    return form.max_pool(operator, operands[0])


@_write.register
def _requantize(operator: ops.Requantize, operands: Operands, form: Quantized) -> Value:
    return form.requantize(operands[0], operator)


@_write.register
def _binary(
    operator: ops.Add | ops.Multiply | ops.Extremum, operands: Operands, form: Quantized
) -> Value:
    shape = operator.output.shape
    if operator.sum_codes and not operator.output.is_wide:
        sums = wide_tensor(shape, operator.sum_codes)
        wide = replace(
            operator, output=sums, activation=ops.UNBOUNDED, sum_codes=None, rescale=None
        )
        total = _write(wide, operands, form)
        codes = form.change_type(total, sums, operator.output, operator.rescale)
        return form.activate(codes, operator)
    first, second = (form.function.broadcast(operand, shape) for operand in operands)
    tensors = [
        t if t.shape == shape else replace(t, shape=shape, data=None) for t in operator.operands
    ]
    return form.binary(replace(operator, input=tensors[0], second=tensors[1]), first, second)


@_write.register
def _function(operator: functions.Function, operands: Operands, form: Quantized) -> Value:
    require(not operator.variants.numbers.any(), "it has a table for each channel")
    if operator.formula not in (*functions.CURVES, Formula.LISTED):
        operator = replace(operator, term=functions.LISTED, reals=function_values(operator)[0])
    return form.table(operator, operands[0])


@_write.register
def _squared_difference(
    operator: arithmetic.SquaredDifference, operands: Operands, form: Quantized
) -> Value:
    function, reals = form.function, map(form.dequantize, operands, operator.operands)
    first, second = (function.broadcast(each, operator.output.shape) for each in reals)
    difference = function.apply("subtract", first, second)
    return form.from_reals(function.apply("multiply", difference, difference), operator)


@_write.register
def _matmul(operator: arithmetic.MatMul, operands: Operands, form: Quantized) -> Value:
    """A dense layer for each pair of matrices."""
    function, stack = form.function, operator.output.shape[:-2]

    def matrices(codes: Value) -> Iterator[Value]:
        count, shape = math.prod(stack), codes.shape[-2:]
        spread = function.reshape(function.broadcast(codes, (*stack, *shape)), (count, *shape))
        for n in range(count):
            yield function.reshape(
                function.slice(spread, (range(n, n + 1), *map(range, shape))), shape
            )

    products = [
        _write(operator.as_dense, [first, function.transpose(second, (1, 0))], form)
        for first, second in zip(*map(matrices, operands), strict=True)
    ]
    return function.concatenate(products, 0)


@_write.register
def _quantize(operator: ops.Quantize, operands: Operands, form: Quantized) -> Value:
    return form.quantize(operands[0], operator.output)


@_write.register
def _dequantize(operator: ops.Dequantize, operands: Operands, form: Quantized) -> Value:
    return form.dequantize(operands[0], operator.input)


@_write.register
def _softmax(operator: ops.Softmax, operands: Operands, form: Quantized) -> Value:
    function, source = form.function, operator.input
    if source.is_float:
        require(operator.beta == 1, "its beta is not 1")
        return function.softmax(operands[0])
    codes = replace(source.codes, scales=source.codes.scales * operator.beta)
    sharper = replace(source, quantization=codes)
    reals = form.dequantize(_retyped(operands[0], sharper, form), sharper)
    return form.quantize(function.softmax(reals), operator.output)


@_write.register
def _resampling(operator: Bilinear | TransposedConv, operands: Operands, form: Quantized) -> Value:
    raise UnsupportedError(f"no form has {type(operator).__name__}")


@_write.register
def _move(operator: movement.Movement, operands: Operands, form: Quantized) -> Value:
    function, (moved, *_) = form.function, operands
    if isinstance(operator, movement.Transpose):
        moved = function.transpose(moved, operator.axes)
    elif isinstance(operator, movement.Broadcast):
        moved = function.broadcast(moved, operator.output.shape)
    elif isinstance(operator, movement.Slice):
        moved = function.slice(moved, operator.indices)
    elif isinstance(operator, movement.Pad):
        moved = function.pad(moved, form.code(operator.value, operator.input), operator.margins)
    elif isinstance(operator, movement.Concatenate):
        moved = function.concatenate(operands, operator.axis)
    else:
        require(isinstance(operator, movement.Reshape), f"no form has {type(operator).__name__}")
    return form.activate(_retyped(moved, operator.output, form), operator)
