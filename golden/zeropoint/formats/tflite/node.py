"""One TFLite operator, as its converter sees it."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from zeropoint.errors import quoted
from zeropoint.formats.notes import Notes
from zeropoint.formats.tflite.flatbuffer import RawOperator, RawTensor
from zeropoint.formats.tflite.sparsity import densified
from zeropoint.model.match import Match
from zeropoint.model.operators import RELU, RELU6, UNBOUNDED, Bounds, Operator, Origin
from zeropoint.model.tensor import (
    Quantization,
    Shape,
    Tensor,
    UnsupportedError,
    check_shape,
    require,
    show_shape,
)
from zeropoint.model.window import Slide, Window

RUNTIMES = (Match.TFLITE_MICRO, Match.LITERT)
PADDING_SAME, PADDING_VALID = 0, 1
FUSED_ACTIVATIONS = {0: UNBOUNDED, 1: RELU, 2: Bounds(-1.0, 1.0), 3: RELU6}
_TYPES = ("int8", "uint8", "int16", "int32", "int64", "float32", "bool")


class Tensors:
    """The file's tensors, each checked when it is first used."""

    def __init__(self, raw: list[RawTensor], notes: Notes) -> None:
        self.raw, self.notes = raw, notes
        self.densified: set[int] = set()  # the results of DENSIFY
        self.masks: dict[Tensor, Operator] = {}  # how the core computes a comparison's result
        self._made: dict[int, Tensor] = {}

    def __getitem__(self, index: int) -> Tensor:
        if index not in self._made:
            self._made[index] = self._make(self.raw[index])
        return self._made[index]

    def __setitem__(self, index: int, tensor: Tensor) -> None:
        self._made[index] = tensor

    def resize(self, index: int, shape: Shape) -> None:
        """Give a tensor the shape that has been worked out for it. A stored one can be stale."""
        if self[index].data is None:
            self[index] = replace(self[index], shape=shape)
            if shape != self.raw[index].shape:
                reason = (
                    "its stored shapes are stale, and TFLite Micro goes by them; use --match litert"
                )
                self.notes.flag(None, reason, Match.TFLITE_MICRO)

    def _make(self, raw: RawTensor) -> Tensor:
        label = f"tensor {quoted(raw.name)}"
        is_packed = raw.type == "int4" and raw.content.size > 0 and not raw.sparsity
        require(
            raw.type in _TYPES or is_packed, f"{label} is {raw.type}, where only int8 and uint8 run"
        )
        dtype = np.dtype(np.int8 if is_packed else raw.type)
        check_shape(label, raw.shape, dtype)
        data = None
        if raw.sparsity:
            data = densified(raw.sparsity, raw.content, raw.shape, dtype, label)
        elif raw.content.size:
            count = math.prod(raw.shape)
            needed = -(-count // 2) if is_packed else count * dtype.itemsize
            require(
                raw.content.size >= needed, f"{label} has {raw.content.size} of its {needed} bytes"
            )
            if raw.content.size > needed:
                reason = f"{label} has {raw.content.size} bytes, where LiteRT wants {needed}"
                self.notes.flag(None, reason, Match.LITERT)
            data = raw.content[:needed].view(dtype)
            if is_packed:  # the first of two is the low half of their byte
                data = np.stack([data << 4, data], 1).ravel()[:count] >> 4
            data = data.reshape(raw.shape)

        quantization = None
        if raw.scales.size:
            axis = raw.axis
            if len(raw.shape) == 1 and axis != 0 and raw.scales.size > 1:
                self.notes.warnings.append(
                    f"{label} has one axis but names axis {axis}; taken as axis 0"
                )
                axis = 0
            zero_points = raw.zero_points if raw.zero_points.size else 0
            quantization = Quantization.of(raw.scales, zero_points, axis)
        return Tensor(raw.name, raw.shape, dtype, quantization, data, bool(raw.sparsity), is_packed)


@dataclass(frozen=True)
class Node:
    """An option or input that the converter does not ask for gets the operator refused."""

    origin: Origin
    raw: RawOperator
    tensors: Tensors
    read_options: set[str] = field(default_factory=set)
    read_inputs: set[int] = field(default_factory=set)
    states: set[int] = field(default_factory=set)  # the variable tensors that it keeps

    def flag(self, reason: str, *matches: Match) -> None:
        self.tensors.notes.flag(self.origin, reason, *matches)

    def refuse(self, reason: str) -> None:
        self.tensors.notes.refuse(self.origin, reason)

    def expect_option(self, name: str, *values: Any) -> None:
        """For an option that repeats what the tensors say. The runtimes rely on both."""
        if (value := self.option(name, 0)) not in values:
            self.flag(
                f"its option {name} is {value}, where its tensors need {values[0]}, "
                "so the runtime has no result or another one",
                *RUNTIMES,
            )

    def expect_shape(self, shape: Shape, cause: str) -> None:
        """LiteRT works out the output's shape from `cause`; the graph takes the file's."""
        if shape != self.output.shape:
            given, own = show_shape(shape), show_shape(self.output.shape)
            self.flag(f"by its {cause} LiteRT gives it shape {given}, not {own}", Match.LITERT)

    def optional_input(self, position: int) -> Tensor | None:
        self.read_inputs.add(position)
        inputs = self.raw.inputs
        present = position < len(inputs) and inputs[position] != -1
        return self.tensors[inputs[position]] if present else None

    def input(self, position: int) -> Tensor:
        if tensor := self.optional_input(position):
            return tensor
        raise UnsupportedError(f"its input {position} is missing")

    def state(self, position: int) -> Tensor:
        """An input that the operator itself carries from one inference to the next."""
        tensor, index = self.input(position), self.raw.inputs[position]
        is_state = self.tensors.raw[index].is_variable and tensor.data is None
        require(is_state, f"{tensor.label} is not marked is_variable, as its state must be")
        self.states.add(index)
        return tensor

    @property
    def inputs(self) -> list[Tensor]:
        require(self.raw.inputs, "it has no input")
        return [self.input(position) for position in range(len(self.raw.inputs))]

    def integers(self, position: int) -> list[int]:
        """A constant input that holds axes, sizes or the like."""
        tensor = self.input(position)
        require(
            tensor.dtype.kind == "i" and tensor.size <= 1024, f"{tensor.label} is no list of sizes"
        )
        return [int(value) for value in tensor.constant.ravel()]

    @property
    def outputs(self) -> list[Tensor]:
        require(self.raw.outputs, "it has no output")
        return [self.tensors[index] for index in self.raw.outputs]

    @property
    def output(self) -> Tensor:
        require(len(self.raw.outputs) == 1, f"it has {len(self.raw.outputs)} outputs, not 1")
        return self.tensors[self.raw.outputs[0]]

    def resized_output(self, shape: Shape) -> Tensor:
        if self.output.shape != shape:
            self.tensors.resize(self.raw.outputs[0], shape)
        return self.output

    def option(self, name: str, default: Any = None) -> Any:
        self.read_options.add(name)
        value = self.raw.options.get(name, default)
        require(value is not None, f"its option {name} is missing")
        return value

    @property
    def basics(self) -> dict[str, Any]:
        """The arguments that every operator has."""
        return {"origin": self.origin, "input": self.input(0), "output": self.output}

    @property
    def activation(self) -> Bounds:
        number = self.option("FusedActivationFunction", 0)
        require(number in FUSED_ACTIVATIONS, "its fused activation is not a ReLU")
        return FUSED_ACTIVATIONS[number]

    def window(self, kernel: tuple[int, ...]) -> Window:
        shape, padding = self.input(0).shape, self.option("Padding")
        require(len(shape) == 4 and len(kernel) == 2, "its input or its weights do not have 4 axes")
        require(padding in (PADDING_SAME, PADDING_VALID), "its padding is neither SAME nor VALID")
        slides = []
        for axis, size, taps in zip("HW", shape[1:3], kernel, strict=True):
            steps = (taps, self.option(f"Stride{axis}"), self.option(f"Dilation{axis}Factor", 1))
            slides.append(Slide.same(size, *steps) if padding == PADDING_SAME else Slide(*steps))
        return Window(*slides)
