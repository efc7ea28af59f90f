"""The forms with quantized types: how each spells arithmetic."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from zeropoint.formats.stablehlo.writer.tensors import bias_tensor, on_last_axis
from zeropoint.formats.stablehlo.writer.text import Function, Value, quantized_type
from zeropoint.golden.rules import activation_range
from zeropoint.model import functions
from zeropoint.model import operators as ops
from zeropoint.model.fixed_point import FixedPoint
from zeropoint.model.formulas import Formula
from zeropoint.model.match import Match
from zeropoint.model.tensor import Tensor, UnsupportedError, require
from zeropoint.model.window import Window


@dataclass(frozen=True)
class Product:
    """A convolution or a dot product, which each form gives its own operands."""

    weights: Value
    weight_tensor: Tensor
    sums: Tensor  # the int32 tensor between the product and the output
    spell: Callable[[Value, Value, str], Value]  # from input, weights and the result's element type


def operation_name(operator: ops.Binary) -> str:
    if isinstance(operator, ops.Add):
        return "subtract" if operator.subtracts else "add"
    if isinstance(operator, ops.Extremum):
        return "minimum" if operator.takes_smaller else "maximum"
    return "multiply"


class Quantized:
    """Operations on quantized types. The other forms replace what they spell otherwise."""

    def __init__(self, function: Function) -> None:
        self.function = function

    def check(self, operator: ops.Operator) -> None:
        require(not operator.rescale, "it states its own integer rescale, which only tosa can say")

    def element(self, tensor: Tensor) -> str:
        return quantized_type(tensor)

    def weight_type(self, operator: ops.Weighted) -> np.dtype[Any]:
        """StableHLO wants the weights stored as the input is."""
        return operator.input.dtype

    def constant(self, tensor: Tensor) -> Value:
        return self.function.constant(tensor.constant, self.element(tensor))

    def code(self, number: float, like: Tensor) -> Value:
        return self.function.constant(np.array(number, like.dtype), self.element(like))

    def quantize(self, reals: Value, output: Tensor) -> Value:
        return self.function.apply("uniform_quantize", reals, element=self.element(output))

    def dequantize(self, codes: Value, source: Tensor) -> Value:
        return self.function.apply("uniform_dequantize", codes, element="f32")

    def change_type(
        self, codes: Value, source: Tensor, output: Tensor, stated: FixedPoint | None
    ) -> Value:
        return self.function.cast("uniform_quantize", codes, self.element(output))

    def activate(self, codes: Value, operator: ops.Operator) -> Value:
        output = operator.output
        if operator.activation == ops.UNBOUNDED:
            return codes
        if output.codes.axis is not None:
            return self.clamped(self.dequantize(codes, on_last_axis(output, codes.shape)), operator)
        if (bounds := activation_range(operator, Match.STABLEHLO)) == output.limits:
            return codes
        lower, upper = (self.code(bound, output) for bound in bounds)
        return self.function.apply("clamp", lower, codes, upper)

    def requantize(self, codes: Value, operator: ops.Requantize) -> Value:
        source, output = operator.input, operator.output
        if operator.through_float and not source.is_coded_like(output):
            return self.activate(self.quantize(self.dequantize(codes, source), output), operator)
        return self.activate(self.change_type(codes, source, output, operator.rescale), operator)

    def weighted(self, operator: ops.Weighted, codes: Value, product: Product) -> Value:
        sums = product.sums
        total = product.spell(codes, product.weights, self.element(sums))
        if bias := bias_tensor(operator, sums):
            spread = self.function.broadcast(self.constant(bias), sums.shape, total.element)
            total = self.function.apply("add", total, spread)
        output = on_last_axis(operator.output, sums.shape)
        return self.activate(self.change_type(total, sums, output, operator.rescale), operator)

    def binary(self, operator: ops.Binary, first: Value, second: Value) -> Value:
        tensors = (*operator.operands, operator.output)
        kinds = {(tensor.dtype, tensor.limits, tensor.codes.axis) for tensor in tensors}
        # MLIR wants the three types alike in these, and allows an axis only in an add.
        has_axis = operator.output.codes.axis is not None
        if len(kinds) > 1 or (has_axis and operation_name(operator) != "add"):
            return self.in_float(operator, first, second)
        element = self.element(operator.output)
        codes = self.function.apply(operation_name(operator), first, second, element=element)
        return self.activate(codes, operator)

    def in_float(self, operator: ops.Binary, first: Value, second: Value) -> Value:
        reals = map(self.dequantize, (first, second), operator.operands)
        return self.from_reals(self.function.apply(operation_name(operator), *reals), operator)

    def from_reals(self, reals: Value, operator: ops.Operator) -> Value:
        return self.activate(self.quantize(reals, operator.output), operator)

    def clamped(self, reals: Value, operator: ops.Operator) -> Value:
        """The output's codes, with the activation done on floats."""
        if (bounds := operator.activation) != ops.UNBOUNDED:
            ends = bounds.lower, bounds.upper
            lower, upper = (self.function.constant(np.array(end, np.float32)) for end in ends)
            reals = self.function.apply("clamp", lower, reals, upper)
        return self.quantize(reals, on_last_axis(operator.output, reals.shape))

    def convolve(
        self, image: Value, weights: Value, window: Window, groups: int, element: str
    ) -> Value:
        return self.function.convolve(image, weights, window, groups, element)

    def max_pool(self, operator: ops.MaxPool, codes: Value) -> Value:
        lowest = self.code(operator.input.limits[0], operator.input)
        return self.activate(self.function.max_pool(codes, lowest, operator.window), operator)

    def table(self, operator: functions.Function, codes: Value) -> Value:
        if operator.formula not in functions.CURVES:
            raise UnsupportedError("it has become a table of 256 values, which only math can say")
        function, x = self.function, self.dequantize(codes, operator.input)

        def number(value: float) -> Value:
            return function.like(x, value, np.float32)

        if operator.term.formula == Formula.LEAKY_RELU:
            below = function.apply("minimum", x, number(0))
            sloped = function.apply("multiply", below, number(operator.slope))
            reals = function.apply("add", function.apply("maximum", x, number(0)), sloped)
        elif operator.term.formula == Formula.HARD_SWISH:
            ramp = function.apply("add", function.apply("multiply", x, number(1 / 6)), number(0.5))
            gate = function.apply("clamp", number(0), ramp, number(1))
            reals = function.apply("multiply", x, gate)
        else:
            reals = function.apply(functions.CURVES[operator.term.formula], x)
        return self.from_reals(reals, operator)


class Qdq(Quantized):
    """Float operations, each between a dequantize and a quantize. Moves stay on codes."""

    def from_reals(self, reals: Value, operator: ops.Operator) -> Value:
        return self.clamped(reals, operator)

    def activate(self, codes: Value, operator: ops.Operator) -> Value:
        if operator.activation == ops.UNBOUNDED:
            return codes
        return self.from_reals(self.dequantize(codes, operator.output), operator)

    def weighted(self, operator: ops.Weighted, codes: Value, product: Product) -> Value:
        weights, sums = self.dequantize(product.weights, product.weight_tensor), product.sums
        total = product.spell(self.dequantize(codes, operator.input), weights, "f32")
        if bias := bias_tensor(operator, sums):
            reals = self.dequantize(self.constant(bias), bias)
            total = self.function.apply("add", total, self.function.broadcast(reals, sums.shape))
        return self.from_reals(total, operator)

    def binary(self, operator: ops.Binary, first: Value, second: Value) -> Value:
        return self.in_float(operator, first, second)

    def max_pool(self, operator: ops.MaxPool, codes: Value) -> Value:
        reals, start = self.dequantize(codes, operator.input), np.array(-np.inf, np.float32)
        pooled = self.function.max_pool(reals, self.function.constant(start), operator.window)
        return self.from_reals(pooled, operator)
