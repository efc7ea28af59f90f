"""A step of an .onnx file. Its `version` is the opset."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from zeropoint.model.tensor import Shape
from zeropoint.regress.model_files.steps import FLOAT, UINT8, Node, Recipe, Step, Value, other_sign

_TYPE_NUMBERS = {"float32": 1, "uint8": 2, "int8": 3, "uint16": 4, "int16": 5, "float16": 10}
FLOAT16 = np.dtype(np.float16)


class OnnxStep(Step):
    def add(
        self,
        operator: str,
        inputs: Sequence[Value | None],
        output: Value | Sequence[Value],
        **attributes: Any,
    ) -> Value:
        """Returns the last output. An attribute of None is left out."""
        outputs = [output] if isinstance(output, Value) else output
        given = {name: value for name, value in attributes.items() if value is not None}
        self.nodes.append(Node(operator, inputs, outputs, given))
        return outputs[-1]

    def real(self, shape: Sequence[int]) -> Value:
        return self.value(shape, FLOAT)

    def indices(self, data: ArrayLike) -> Value:
        return self.constant(data, np.int64)

    def parameters(self, value: Value) -> list[Value | None]:
        """The scale and the zero point, as inputs of an operator."""
        scale, zero_point = value.scale, value.zero_point
        if not np.ndim(scale) and self.odd("a scale of shape [1]", 0.4):
            scale, zero_point = [scale], [zero_point]
        stored = self.constant(zero_point, value.dtype, fields=value.fields)
        if not np.any(zero_point) and self.odd("no zero point", 2):
            return [self.constant(scale, FLOAT), None]
        return [self.constant(scale, FLOAT), stored]

    def coded(self, *values: Value) -> list[Value | None]:
        """Each value with its scale and zero point, as the QLinear operators take them."""
        return [item for value in values for item in (value, *self.parameters(value))]

    def dequantized(self, value: Value, output: Value | None = None, **attributes: Any) -> Value:
        axis = value.axis if np.ndim(value.scale) else None
        if value.data is None and self.odd("another scale in DequantizeLinear", 0.3):
            inputs = [value, *self.parameters(replace(value, scale=value.scale * 2))]
        else:
            inputs = self.coded(value)
        output = output or self.real(value.shape)
        return self.add("DequantizeLinear", inputs, output, axis=axis, **attributes)

    def quantize(self, real: Value, output: Value) -> Value:
        scale, zero_point = self.parameters(output)
        attributes: dict[str, Any] = {}
        if self.version >= 21:
            if (zero_point is None and output.dtype != UINT8) or self.odd("output_dtype", 0.5):
                attributes["output_dtype"] = _TYPE_NUMBERS[output.dtype.name]
            if zero_point and self.odd("an output_dtype that contradicts the zero point", 0.4):
                attributes["output_dtype"] = _TYPE_NUMBERS[other_sign(output.dtype).name]
        elif zero_point is None and output.dtype != UINT8:
            zero_point = self.constant(np.zeros(scale.shape if scale else ()), output.dtype)
        if self.version >= 19 and self.odd("saturate", 0.3):
            attributes["saturate"] = 0
        if self.version >= 23 and (odd := self.odd("precision")):
            attributes["precision"] = _TYPE_NUMBERS[odd.pick("float16", "float16", "float32")]
        if self.version >= 13 and self.odd("an axis for one scale", 0.3):
            attributes["axis"] = 0
        return self.add("QuantizeLinear", [real, scale, zero_point], output, **attributes)

    def between(self, real: Value, scale: float) -> Value:
        """What may stand between an operator and its QuantizeLinear, and hinder their fusion."""
        if self.odd("a Relu before QuantizeLinear"):
            real = self.add("Relu", [real], self.real(real.shape))
        if odd := self.odd("a Clip before QuantizeLinear", 0.6):
            bounds = (scale * odd.pick(-300, -20.5, 0), scale * odd.pick(300, 40.5, 77.3))
            limits = [self.constant(bound, FLOAT) for bound in bounds]
            real = self.add("Clip", [real, *limits], self.real(real.shape))
        if real.rank and (odd := self.odd("a movement before QuantizeLinear")):
            flat = (real.shape[0], real.size // real.shape[0])
            operator, inputs, shape = odd.pick(
                ("Flatten", [real], flat),
                ("Reshape", [real, self.indices(flat)], flat),
                ("Transpose", [real], real.shape[::-1]),
                ("Identity", [real], real.shape),
            )
            real = self.add(operator, inputs, self.real(shape))
        if real.rank == 4 and self.odd("a MaxPool before QuantizeLinear", 0.5):
            kernel = [min(size, 2) for size in real.shape[2:]]
            shape = (*real.shape[:2], *(max(size // 2, 1) for size in real.shape[2:]))
            real = self.add(
                "MaxPool", [real], self.real(shape), kernel_shape=kernel, strides=kernel
            )
        return real

    def in_float(
        self, operator: str, inputs: Sequence[Value | None], output: Value, **attributes: Any
    ) -> Value:
        """The QDQ form: inputs that have a scale are dequantized, and the result is quantized."""
        reals = [v if v is None or v.scale is None else self.dequantized(v) for v in inputs]
        if (first := reals[0]) and (odd := self.odd("an operator after DequantizeLinear", 0.6)):
            reals[0] = self.add(odd.pick("Identity", "Relu"), [first], self.real(first.shape))
        real = self.add(operator, reals, self.real(output.shape), **attributes)
        real = self.between(real, output.scale)
        return self.quantize(real, replace(output, shape=real.shape))

    def either(self, operator: str, inputs: Sequence[Value], y: Value, **attributes: Any) -> Value:
        """A QOperator or the QDQ form, as its name says."""
        if operator.startswith("QLinear"):
            return self.add(operator, [*self.coded(*inputs), *self.parameters(y)], y, **attributes)
        return self.in_float(operator, inputs, y, **attributes)

    def moved(
        self, operator: str, inputs: Sequence[Value | None], shape: Sequence[int], **attributes: Any
    ) -> Value:
        """An operator that takes codes as well as floats, in either form."""
        x = inputs[0]
        assert x is not None
        if self.chance(0.4):
            return self.add(operator, inputs, self.like(x, shape), **attributes)
        return self.in_float(operator, inputs, self.kept(x, shape, weight=1), **attributes)

    def reshaped(self, value: Value, shape: Shape) -> Value:
        return self.add("Reshape", [value, self.indices(shape)], self.like(value, shape))

    def quantized(self, value: Value) -> Value:
        return self.quantize(value, self.new_input(value.shape))

    def axes(self, axes: Sequence[int] | None, since: int) -> tuple[list[Value], dict[str, Any]]:
        """Axes as inputs and attributes: they are an input from opset `since` on."""
        if axes is None:
            return [], {}
        return ([self.indices(axes)], {}) if self.version >= since else ([], {"axes": list(axes)})


def by_name(
    draw: Callable[[str, OnnxStep], Value], **weights: float
) -> dict[str, Recipe[OnnxStep]]:
    """Recipes for the operators that one function writes."""
    return {name: Recipe(partial(draw, name), weight) for name, weight in weights.items()}
