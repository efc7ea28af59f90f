"""The lines of one MLIR function, and the operations that every form spells alike."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from zeropoint.model.tensor import Array, Shape, Tensor, code_range
from zeropoint.model.window import Window

_ELEMENTS = {"int8": "i8", "uint8": "ui8", "int32": "i32", "float32": "f32"}
_LISTED_VALUES = 16  # a longer constant is written in hexadecimal


@dataclass(frozen=True)
class Value:
    name: str
    shape: Shape
    element: str

    @property
    def type(self) -> str:
        return tensor_type(self.shape, self.element)


def tensor_type(shape: Sequence[int], element: str) -> str:
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def storage(dtype: np.dtype[Any]) -> str:
    return _ELEMENTS[dtype.name]


def _real(number: Any) -> str:
    if not np.isfinite(number):
        return f"0x{np.float32(number).view(np.uint32):08X}"
    return np.format_float_scientific(number, trim="0")


def quantized_type(tensor: Tensor) -> str:
    """The element type, which is the plain one for a tensor that has no scale."""
    if (codes := tensor.quantization) is None:
        return storage(tensor.dtype)
    stored = storage(tensor.dtype).replace("ui", "u")
    if tensor.limits != code_range(tensor.dtype):
        stored += "<{}:{}>".format(*tensor.limits)
    pairs = ", ".join(
        _real(scale) + (f":{zero_point}" if zero_point else "")
        for scale, zero_point in zip(codes.scales, codes.zero_points, strict=True)
    )
    if codes.axis is None:
        return f"!quant.uniform<{stored}:f32, {pairs}>"
    return f"!quant.uniform<{stored}:f32:{codes.axis}, {{{pairs}}}>"


def _literal(values: Array) -> str:
    def nested(part: Array) -> str:
        if part.ndim:
            return f"[{', '.join(map(nested, part))}]"
        return _real(part) if part.dtype.kind == "f" else str(part)

    if (values == values.flat[0]).all():
        return nested(values.flat[0])
    if values.size <= _LISTED_VALUES:
        return nested(values)
    return f'"0x{values.astype(values.dtype.newbyteorder("<")).tobytes().hex().upper()}"'


def _listed(numbers: Iterable[Any]) -> str:
    return str(np.array(list(numbers), np.int64).tolist())


def _array(numbers: Iterable[int]) -> str:
    return f"array<i64: {', '.join(map(str, numbers))}>"


class Function:
    def __init__(self) -> None:
        self._arguments: list[Value] = []
        self._lines: list[str] = []
        self._count = 0

    def argument(self, name: str, shape: Shape, element: str) -> Value:
        own = re.sub(r"^(?![A-Za-z])", "arg", re.sub(r"\W+", "_", name[:60], flags=re.ASCII))
        while f"%{own}" in (argument.name for argument in self._arguments):
            own += "_"
        self._arguments.append(Value(f"%{own}", shape, element))
        return self._arguments[-1]

    def comment(self, text: str) -> None:
        """Without line ends and dashes, a name can neither end the comment nor split the file."""
        self._lines += ["", "// " + re.sub(r"[^\w ,.:;/()%]", "_", text[:200], flags=re.ASCII)]

    def emit(
        self, text: str, operands: Sequence[Value], shape: Sequence[int], element: str
    ) -> Value:
        """`text` is the operation up to its types, with {0} for its operands."""
        result = Value(f"%{self._count}", tuple(shape), element)
        self._count += 1
        spelled = text.replace("{0}", ", ".join(operand.name for operand in operands))
        types = ", ".join(operand.type for operand in operands)
        self._lines.append(f"{result.name} = {spelled} : ({types}) -> {result.type}")
        return result

    def text(self, results: Sequence[Value], heading: str) -> str:
        arguments = ", ".join(f"{argument.name}: {argument.type}" for argument in self._arguments)
        types = ", ".join(result.type for result in results)
        returned = f"return {', '.join(result.name for result in results)} : {types}"
        body = "\n".join([*self._lines, "", returned]).strip("\n").split("\n")
        indented = "".join(f"  {line}\n" if line else "\n" for line in body)
        return f"// {heading}\nfunc.func @main({arguments}) -> ({types}) {{\n{indented}}}\n"

    def constant(
        self, values: Array, element: str | None = None, kind: str = "stablehlo.constant"
    ) -> Value:
        key = "value" if kind == "stablehlo.constant" else "values"
        if values.dtype == np.uint8 and (element or "").startswith("!quant"):
            values = values.view(np.int8)  # MLIR wants the bits of quantized codes as signless
        stored = tensor_type(values.shape, storage(values.dtype))
        text = f'"{kind}"() <{{{key} = dense<{_literal(values)}> : {stored}}}>'
        return self.emit(text, (), values.shape, element or storage(values.dtype))

    def like(self, value: Value, numbers: ArrayLike, dtype: type[np.generic]) -> Value:
        """A constant of the value's shape, from numbers that broadcast against it."""
        given = np.asarray(numbers).astype(dtype)
        if (given == given.flat[0]).all():
            return self.constant(np.broadcast_to(given.flat[0], value.shape))
        return self.broadcast(self.constant(given), value.shape)

    def apply(self, name: str, *operands: Value, element: str | None = None) -> Value:
        """Element by element. The result is like the last operand, or for a clamp the second."""
        main = operands[1] if name == "clamp" else operands[-1]
        return self.emit(f"stablehlo.{name} {{0}}", operands, main.shape, element or main.element)

    def cast(self, name: str, value: Value, element: str) -> Value:
        return value if value.element == element else self.apply(name, value, element=element)

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        if value.shape == tuple(shape):
            return value
        return self.emit("stablehlo.reshape {0}", [value], shape, value.element)

    def transpose(self, value: Value, axes: Sequence[int]) -> Value:
        text = f"stablehlo.transpose {{0}}, dims = {_listed(axes)}"
        return self.emit(text, [value], [value.shape[axis] for axis in axes], value.element)

    def broadcast(
        self, value: Value, shape: Shape, element: str | None = None, first_axis: int | None = None
    ) -> Value:
        """By default as in NumPy, where the last axes are aligned."""
        if value.shape == shape:
            return value
        start = len(shape) - len(value.shape) if first_axis is None else first_axis
        places = _listed(range(start, start + len(value.shape)))
        text = f"stablehlo.broadcast_in_dim {{0}}, dims = {places}"
        return self.emit(text, [value], shape, element or value.element)

    def slice(self, value: Value, indices: Sequence[range]) -> Value:
        rising = [kept if kept.step > 0 else kept[::-1] for kept in indices]
        ranges = ", ".join(f"{kept[0]}:{kept[-1] + 1}:{kept.step}" for kept in rising)
        shape = list(map(len, indices))
        if tuple(shape) != value.shape:
            value = self.emit(f"stablehlo.slice {{0}} [{ranges}]", [value], shape, value.element)
        if falling := [axis for axis, kept in enumerate(indices) if kept.step < 0]:
            text = f'"stablehlo.reverse"({{0}}) <{{dimensions = {_array(falling)}}}>'
            value = self.emit(text, [value], shape, value.element)
        return value

    def concatenate(self, values: Sequence[Value], axis: int) -> Value:
        if len(values) == 1:
            return values[0]
        shape = list(values[0].shape)
        shape[axis] = sum(value.shape[axis] for value in values)
        text = f"stablehlo.concatenate {{0}}, dim = {axis}"
        return self.emit(text, values, shape, values[0].element)

    def pad(self, value: Value, fill: Value, margins: Sequence[tuple[int, int]]) -> Value:
        low, high = map(_listed, zip(*margins, strict=True))
        text = f"stablehlo.pad {{0}}, low = {low}, high = {high}, interior = {[0] * len(margins)}"
        shape = [size + sum(margin) for size, margin in zip(value.shape, margins, strict=True)]
        return self.emit(text, [value, fill], shape, value.element)

    def convolve(
        self, value: Value, weights: Value, window: Window, groups: int, element: str
    ) -> Value:
        slides = window.y, window.x
        text = (
            "stablehlo.convolution({0}) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], "
            f"window = {{stride = {_listed(slide.stride for slide in slides)}, "
            f"pad = {_listed((slide.before, slide.after) for slide in slides)}, "
            f"rhs_dilate = {_listed(slide.dilation for slide in slides)}}} "
            f"{{batch_group_count = 1 : i64, feature_group_count = {groups} : i64}}"
        )
        shape = (value.shape[0], *window.outputs(*value.shape[1:3]), weights.shape[3])
        return self.emit(text, [value, weights], shape, element)

    def dot(self, value: Value, weights: Value, element: str) -> Value:
        text = "stablehlo.dot_general {0}, contracting_dims = [1] x [0]"
        return self.emit(text, [value, weights], (value.shape[0], weights.shape[1]), element)

    def _reduced(
        self, name: str, attributes: str, reducer: str, value: Value, start: Value, shape: Shape
    ) -> Value:
        # No argument's name starts with an underscore.
        region = (
            f"({{\n^bb0(%_a: {start.type}, %_b: {start.type}):\n"
            f"  %_c = stablehlo.{reducer} %_a, %_b : {start.type}\n"
            f"  stablehlo.return %_c : {start.type}\n}})"
        )
        text = f'"stablehlo.{name}"({{0}}) <{{{attributes}}}> {region}'
        return self.emit(text, [value, start], shape, value.element)

    def max_pool(self, value: Value, start: Value, window: Window) -> Value:
        y, x = window.y, window.x
        padding = _listed([(0, 0), (y.before, y.after), (x.before, x.after), (0, 0)])
        attributes = (
            f"window_dimensions = {_array((1, *window.kernel, 1))}, "
            f"window_strides = {_array((1, y.stride, x.stride, 1))}, "
            f"padding = dense<{padding}> : tensor<4x2xi64>"
        )
        shape = (value.shape[0], *window.outputs(*value.shape[1:3]), value.shape[3])
        return self._reduced("reduce_window", attributes, "maximum", value, start, shape)

    def softmax(self, value: Value) -> Value:
        def across(reducer: str, start: float, values: Value) -> Value:
            first = self.constant(np.array(start, np.float32))
            last_axis = f"dimensions = {_array([len(values.shape) - 1])}"
            reduced = self._reduced("reduce", last_axis, reducer, values, first, values.shape[:-1])
            return self.broadcast(reduced, values.shape, first_axis=0)

        below_largest = self.apply("subtract", value, across("maximum", -np.inf, value))
        powers = self.apply("exponential", below_largest)
        return self.apply("divide", powers, across("add", 0, powers))
