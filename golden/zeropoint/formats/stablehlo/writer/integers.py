"""The `math` form: plain integers, and float32 where StableHLO's own rule rescales in it."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from zeropoint.formats.stablehlo.writer.forms import Product, Quantized
from zeropoint.formats.stablehlo.writer.tensors import on_last_axis, wide_tensor
from zeropoint.formats.stablehlo.writer.text import Value, storage
from zeropoint.golden.rules import code_table
from zeropoint.model import operators as ops
from zeropoint.model.fixed_point import FixedPoint
from zeropoint.model.functions import Function
from zeropoint.model.match import Match
from zeropoint.model.tensor import Tensor
from zeropoint.model.window import Slide, Window

_LARGEST = 2.0**31 - 2**7  # the last float32 that fits int32


class Math(Quantized):
    def element(self, tensor: Tensor) -> str:
        return storage(tensor.dtype)

    def weight_type(self, operator: ops.Weighted) -> np.dtype[Any]:
        return np.dtype(np.int8)  # IREE's compiler can crash on reshaping a uint8 constant

    def convolve(
        self, image: Value, weights: Value, window: Window, groups: int, element: str
    ) -> Value:
        """IREE overflows its stack on a strided 1x1 kernel, so that one gets its pixels picked."""
        if window == Window(Slide(1, window.y.stride), Slide(1, window.x.stride)):
            steps = zip(image.shape, (1, window.y.stride, window.x.stride, 1), strict=True)
            image = self.function.slice(image, [range(0, size, step) for size, step in steps])
            window = Window()
        return super().convolve(image, weights, window, groups, element)

    def max_pool(self, operator: ops.MaxPool, codes: Value) -> Value:
        """IREE refuses rows and columns that no window reaches, so they are cut off first."""
        window, (batch, *sizes, channels) = operator.window, codes.shape
        ends, slides = [], []
        for slide, size in zip((window.y, window.x), sizes, strict=True):
            reached = (slide.outputs(size) - 1) * slide.stride + slide.kernel - slide.before
            ends.append(min(reached, size))
            slides.append(replace(slide, after=reached - ends[-1]))
        used = self.function.slice(codes, list(map(range, (batch, *ends, channels))))
        source = replace(operator.input, shape=used.shape, data=None)
        return super().max_pool(replace(operator, input=source, window=Window(*slides)), used)

    def _with(self, name: str, value: Value, numbers: ArrayLike) -> Value:
        if name in ("add", "subtract") and not np.any(numbers):
            return value
        dtype = np.float32 if value.element == "f32" else np.int32
        return self.function.apply(name, value, self.function.like(value, numbers, dtype))

    def _within(self, value: Value, lowest: float, highest: float) -> Value:
        dtype = np.float32 if value.element == "f32" else np.int32
        lower, upper = (self.function.constant(np.array(end, dtype)) for end in (lowest, highest))
        return self.function.apply("clamp", lower, value, upper)

    def _product(self, reals: Value, numbers: ArrayLike) -> Value:
        """The clamp keeps a compiler from fusing it with a sum, which would skip its rounding."""
        largest = float(np.finfo(np.float32).max)
        return self._within(self._with("multiply", reals, numbers), -largest, largest)

    def _rounded(self, reals: Value, output: Tensor) -> Value:
        lowest, highest = output.limits
        within = self._within(reals, lowest, min(highest, _LARGEST))
        whole = self.function.apply("round_nearest_even", within)
        return self.function.cast("convert", whole, self.element(output))

    def _centred(self, codes: Value, source: Tensor) -> Value:
        wide = self.function.cast("convert", codes, "i32")
        return self._with("subtract", wide, source.codes.spread(len(source.shape))[1])

    def quantize(self, reals: Value, output: Tensor) -> Value:
        scales, zero_points = output.codes.spread(len(output.shape))
        steps = self._with("divide", reals, scales)
        return self._rounded(self._with("add", steps, zero_points), output)

    def dequantize(self, codes: Value, source: Tensor) -> Value:
        reals = self.function.cast("convert", self._centred(codes, source), "f32")
        return self._product(reals, source.codes.spread(len(source.shape))[0])

    def change_type(
        self, codes: Value, source: Tensor, output: Tensor, stated: FixedPoint | None = None
    ) -> Value:
        if source.is_coded_like(output):
            return codes
        scales, zero_points = source.codes.spread(len(source.shape))
        output_scales, output_zero_points = output.codes.spread(len(output.shape))
        ratios = scales / output_scales
        scaled = self._product(self.function.cast("convert", codes, "f32"), ratios)
        offsets = output_zero_points - zero_points * ratios
        return self._rounded(self._with("add", scaled, offsets), output)

    def weighted(self, operator: ops.Weighted, codes: Value, product: Product) -> Value:
        weights, sums = self._centred(product.weights, product.weight_tensor), product.sums
        total = product.spell(self._centred(codes, operator.input), weights, "i32")
        total = self._with("add", total, operator.biases() + sums.codes.zero_points)
        output = on_last_axis(operator.output, sums.shape)
        return self.activate(self.change_type(total, sums, output), operator)

    def binary(self, operator: ops.Binary, first: Value, second: Value) -> Value:
        if not isinstance(operator, ops.Add) or operator.subtracts:
            return self.in_float(operator, first, second)
        output = operator.output
        wide = wide_tensor(output.shape, output.codes)
        terms = map(self.change_type, (first, second), operator.operands, (wide, wide))
        zero_points = output.codes.spread(len(output.shape))[1]
        total = self._with("subtract", self.function.apply("add", *terms), zero_points)
        within = self._within(total, *output.limits)
        return self.activate(self.function.cast("convert", within, self.element(output)), operator)

    def table(self, operator: Function, codes: Value) -> Value:
        table = code_table(operator, Match.STABLEHLO)[0]
        function, rank = self.function, len(codes.shape)
        byte = self._with("and", function.cast("convert", codes, "i32"), 255)
        text = (
            '"stablehlo.gather"({0}) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims '
            f"= [0], start_index_map = [0], index_vector_dim = {rank}>, "
            "slice_sizes = array<i64: 1>}>"
        )
        operands = function.constant(table), byte
        found = function.emit(text, operands, codes.shape, storage(table.dtype))
        return self.activate(found, operator)
