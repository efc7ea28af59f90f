"""The form whose changes of scale are tosa.rescale operations."""

from dataclasses import replace

import numpy as np

from zeropoint.formats.stablehlo.writer.forms import Quantized, operation_name
from zeropoint.formats.stablehlo.writer.tensors import wide_tensor, with_storage
from zeropoint.formats.stablehlo.writer.text import Function, Value, storage
from zeropoint.golden.rounding import fixed_point_of
from zeropoint.model import operators as ops
from zeropoint.model.fixed_point import TOSA_SHIFTS, FixedPoint, ShiftRounding
from zeropoint.model.tensor import Array, Quantization, Tensor, require

_HEADROOM = 2**20  # of an add's operands, as in TFLite
_LAST_AXIS = "tosa.rescale has multipliers only along the last axis"
_SAME = fixed_point_of([1.0])


def _signless(tensor: Tensor) -> str:
    return storage(tensor.dtype).removeprefix("u")


class Tosa(Quantized):
    def __init__(self, function: Function, rounds_twice: bool) -> None:
        super().__init__(function)
        self._rounds_twice = rounds_twice

    def check(self, operator: ops.Operator) -> None:
        if stated := operator.rescale:
            require(
                stated.rounding in (None, ShiftRounding.HALF_UP)
                and max(stated.multipliers) < 2**31
                and all(shift in TOSA_SHIFTS for shift in stated.shifts),
                "tosa.rescale has ties upward, multipliers of 31 bits and shifts of 1 to 62",
            )

    def _rescale(self, value: Value, rule: FixedPoint, source: Tensor, output: Tensor) -> Value:
        """TOSA has uint8 only beside int8, and zero points only on 8 bits."""
        if np.uint8 in (source.dtype, output.dtype) and np.int32 in (source.dtype, output.dtype):
            if source.is_wide:
                signed = with_storage(output, np.dtype(np.int8))
                narrow = self._rescale(value, rule, source, signed)
                return self._rescale(narrow, _SAME, signed, output)
            signed = with_storage(source, np.dtype(np.int8))
            return self._rescale(self._rescale(value, _SAME, source, signed), rule, signed, output)
        settings: list[Array] = [
            np.array(rule.multipliers, np.int32),
            np.array(rule.shifts, np.int8),
        ]
        for tensor in source, output:
            zero_points = np.unique(tensor.codes.zero_points)
            require(
                len(zero_points) == 1 and not (tensor.is_wide and zero_points.any()),
                "tosa.rescale has one zero point for each side, and none for int32",
            )
            settings.append(zero_points.astype(np.int32 if tensor.is_wide else np.int8))
        is_unsigned = [str(not tensor.is_signed).lower() for tensor in (source, output)]
        text = (
            '"tosa.rescale"({0}) <{scale32 = true, rounding_mode = #tosa.rounding_mode<'
            f"{'DOUBLE' if rule.rounds_twice else 'SINGLE'}_ROUND>, "
            f"per_channel = {str(len(rule.shifts) > 1).lower()}, "
            f"input_unsigned = {is_unsigned[0]}, output_unsigned = {is_unsigned[1]}}}>"
        )
        constants = [self.function.constant(each, kind="tosa.const") for each in settings]
        return self.function.emit(text, [value, *constants], value.shape, _signless(output))

    def _rule(self, source: Tensor, output: Tensor) -> FixedPoint:
        require({source.codes.axis, output.codes.axis} <= {None, len(output.shape) - 1}, _LAST_AXIS)
        ratios = source.codes.scales / output.codes.scales
        return fixed_point_of(ratios.tolist(), self._rounds_twice)

    def _plain(self, codes: Value, tensor: Tensor) -> Value:
        return self.function.cast("bitcast_convert", codes, _signless(tensor))

    def _typed(self, plain: Value, output: Tensor) -> Value:
        """A rescale saturates to the whole type. A change to a narrow one then only clamps."""
        limits = output.codes.limits if output.is_wide else None
        whole = replace(output, quantization=replace(output.codes, limits=limits))
        codes = self.function.cast("bitcast_convert", plain, self.element(whole))
        return self.function.cast("uniform_quantize", codes, self.element(output))

    def change_type(
        self, codes: Value, source: Tensor, output: Tensor, stated: FixedPoint | None
    ) -> Value:
        if source.is_coded_like(output) and not stated:
            return codes
        rule = stated or self._rule(source, output)
        return self._typed(self._rescale(self._plain(codes, source), rule, source, output), output)

    def requantize(self, codes: Value, operator: ops.Requantize) -> Value:
        return super().requantize(codes, replace(operator, through_float=False))

    def binary(self, operator: ops.Binary, first: Value, second: Value) -> Value:
        output, scales = operator.output, [tensor.codes.scales for tensor in operator.operands]
        multiplies = isinstance(operator, ops.Multiply)
        axes = {tensor.codes.axis for tensor in operator.operands}
        require(axes <= {None, len(output.shape) - 1}, _LAST_AXIS)
        common = scales[0] * scales[1] if multiplies else 2 * np.maximum(*scales) / _HEADROOM
        axis = len(output.shape) - 1 if len(common) > 1 else None
        codes = Quantization(common, np.zeros(len(common), np.int64), axis)
        sums = wide_tensor(output.shape, codes)
        terms = []
        stated = operator.first_rescale, operator.second_rescale
        for value, tensor, own in zip((first, second), operator.operands, stated, strict=True):
            rule = _SAME if multiplies else own or self._rule(tensor, sums)
            terms.append(self._rescale(self._plain(value, tensor), rule, tensor, sums))
        total = self.function.apply(operation_name(operator), *terms)
        plain = self._rescale(total, operator.rescale or self._rule(sums, output), sums, output)
        return self.activate(self._typed(plain, output), operator)
