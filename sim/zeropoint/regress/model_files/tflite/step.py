"""A step of a .tflite file. Attributes have the schema's names in camel case."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from zeropoint.model.tensor import Shape
from zeropoint.regress.model_files.steps import Node, Step, Value

NONE, RELU, RELU_N1_TO_1, RELU6, TANH, SIGN_BIT = range(6)  # fused activations
BOUNDS = {RELU_N1_TO_1: 1.0, RELU6: 6.0}
SAME, VALID = range(2)


class TfliteStep(Step):
    def add(
        self,
        operator: str,
        inputs: Sequence[Value | None],
        output: Value | Sequence[Value],
        options: str | None = None,
        **attributes: Any,
    ) -> Value:
        """Returns the last output."""
        outputs = [output] if isinstance(output, Value) else output
        if options and not any(attributes.values()) and self.odd("no table of options", 0.5):
            options = None
        inputs = [self._perhaps_variable(value) for value in inputs]
        self.nodes.append(Node(operator, inputs, outputs, attributes, options))
        return outputs[-1]

    def _perhaps_variable(self, value: Value | None) -> Value | None:
        stored = value and value.data is not None and value.scale is not None
        if value and stored and self.odd("is_variable", 0.6):
            return replace(value, fields={"isVariable": True})
        return value

    def indices(self, data: ArrayLike) -> Value:
        return self.constant(data, np.int64 if self.odd("int64 indices", 0.5) else np.int32)

    def reshaped(self, value: Value, shape: Shape) -> Value:
        return self.add("RESHAPE", [value, self.constant(shape, np.int32)], self.like(value, shape))

    def quantized(self, value: Value) -> Value:
        return self.add("QUANTIZE", [value], self.new_input(value.shape))

    def activation(self, share: float) -> int:
        """A fused activation, in about this share of the operators that converters write."""
        usual = self.pick(RELU, RELU, RELU6) if self.chance(share) else NONE
        odd = self.odd("any fused activation", 2)
        return (
            odd.pick(RELU, RELU6, RELU6, RELU_N1_TO_1, RELU_N1_TO_1, TANH, SIGN_BIT)
            if odd
            else usual
        )

    def activated(self, output: Value, activation: int) -> Value:
        scale = self.bound_on_tie(BOUNDS[activation]) if activation in BOUNDS else None
        return replace(output, scale=scale or output.scale)
