"""What an ONNX value stands for while a model is read, and the operators made on the way.

The graph is NHWC and ONNX is NCHW. Each value notes how its tensor is transposed, and data moves
only when an operator needs another order.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zeropoint.formats.notes import Notes
from zeropoint.model.functions import Term
from zeropoint.model.model import Shown
from zeropoint.model.movement import Movement, Reshape, Slice, Transpose
from zeropoint.model.operators import (
    UNBOUNDED,
    Bounds,
    MaxPool,
    Operator,
    Origin,
    Requantize,
    Weighted,
)
from zeropoint.model.tensor import Array, Quantization, Shape, Tensor, code_range, require
from zeropoint.model.window import Window


@dataclass(frozen=True)
class View:
    """An ONNX value as a transposed view of a tensor: `tensor.transpose(axes)`.

    If `dequantized`, the file means the real numbers that the tensor's codes stand for.
    """

    tensor: Tensor
    axes: tuple[int, ...]
    dequantized: bool = False

    @classmethod
    def plain(cls, tensor: Tensor, dequantized: bool = False) -> "View":
        return cls(tensor, tuple(range(len(tensor.shape))), dequantized)

    @property
    def shape(self) -> Shape:
        return tuple(self.tensor.shape[axis] for axis in self.axes)

    @property
    def order(self) -> tuple[int, ...]:
        """The file's axes, in the order in which the tensor stores them."""
        return tuple(np.argsort(self.axes).tolist())


@dataclass(frozen=True)
class Coding:
    """A result's type and quantization, from its QuantizeLinear, and the clamp before that."""

    name: str
    dtype: np.dtype[Any]
    quantization: Quantization
    activation: Bounds = UNBOUNDED

    def tensor(self, shape: Shape) -> Tensor:
        return Tensor(self.name, shape, self.dtype, self.quantization)


@dataclass(frozen=True)
class Pending:
    """A float operator's result. It becomes an operator once a QuantizeLinear gives its coding."""

    origin: Origin
    build: Callable[[Coding], View]
    in_float: Callable[[], View] | None = None  # set if the host can compute it unquantized
    function: tuple[View, Term] | None = None  # set if it depends on these codes alone
    # Set if the core can keep its sums whole: that layer, and the way back for its result.
    sums: Callable[[], tuple[Weighted, Callable[[Tensor], View]]] | None = None
    is_sum: bool = False  # of products, with nothing after it but a gain and an offset


Value = View | Pending
Results = Value | Array | list[Value]  # of a converter; an array is a constant


class Builder:
    def __init__(self) -> None:
        self.notes = Notes()
        self.operators: list[Operator] = []
        self.shown: dict[Tensor, Shown] = {}
        self.reals: dict[Tensor, Tensor] = {}  # of the codes that the host has dequantized
        self._arranged: dict[tuple[Tensor, tuple[int, ...]], Tensor] = {}

    def add(self, operator: Operator) -> Tensor:
        """Returns the operator's output. Moving constants is done at once."""
        if isinstance(operator, Movement) and all(t.data is not None for t in operator.operands):
            data = operator.move([operand.constant for operand in operator.operands])
            return replace(operator.output, data=data)
        self.operators.append(operator)
        return operator.output

    def move(
        self, kind: type[Movement], origin: Origin, source: Tensor, shape: Shape, **fields: Any
    ) -> Tensor:
        quantization = source.quantization
        if quantization is not None and (axis := quantization.axis) is not None:
            if kind is Transpose:
                quantization = replace(quantization, axis=fields["axes"].index(axis))
            elif kind is Slice and (kept := list(fields["indices"][axis])):
                scales, zero_points = quantization.scales[kept], quantization.zero_points[kept]
                quantization = Quantization.of(scales, zero_points, axis)
            elif kind is Reshape and math.prod(shape[:axis]) != math.prod(source.shape[:axis]):
                self.notes.refuse(origin, "it mixes channels that have scales of their own")
        output = Tensor(
            origin.name, shape, source.dtype, quantization, had_4_bits=source.had_4_bits
        )
        return self.add(kind(origin=origin, input=source, output=output, **fields))

    def reshape(self, origin: Origin, source: Tensor, shape: Sequence[int]) -> Tensor:
        return (
            source
            if source.shape == tuple(shape)
            else self.move(Reshape, origin, source, tuple(shape))
        )

    def max_pool(self, origin: Origin, image: Tensor, window: Window, name: str) -> Tensor:
        shape = (image.shape[0], *window.outputs(*image.shape[1:3]), image.shape[3])
        output = Tensor(name, shape, image.dtype, image.quantization)
        return self.add(MaxPool(origin=origin, input=image, output=output, window=window))

    def arrange(self, origin: Origin, value: View, order: Sequence[int] | None = None) -> Tensor:
        """A tensor that stores the file's axes in this order; by default, as the file has them."""
        source = value.tensor
        axes = tuple(
            value.axes[axis] for axis in (range(len(value.axes)) if order is None else order)
        )
        shape = tuple(source.shape[axis] for axis in axes)
        long_axes = [axis for axis in axes if source.shape[axis] > 1]
        if long_axes == sorted(long_axes) and source.data is None:
            return self.reshape(origin, source, shape)
        if (source, axes) not in self._arranged:
            moving = replace(origin, type="Transpose", name=f"{source.name} (transposed)")
            self._arranged[source, axes] = self.move(Transpose, moving, source, shape, axes=axes)
        return self._arranged[source, axes]

    def read_as(self, origin: Origin, value: View, quantization: Quantization) -> View:
        """The same codes, standing for real numbers by this quantization."""
        tensor = value.tensor
        if tensor.quantization is None or not tensor.quantization.equals(quantization):
            output = replace(tensor, quantization=quantization, data=None)
            tensor = self.add(Reshape(origin=origin, input=tensor, output=output))
        return View(tensor, value.axes, dequantized=True)

    def requantize(self, origin: Origin, value: View, coding: Coding) -> View:
        """The real numbers that `value` stands for, in another coding."""
        output = coding.tensor(value.tensor.shape)
        if coding.activation == UNBOUNDED and output.is_coded_like(value.tensor):
            return View(value.tensor, value.axes)
        if (codes := value.tensor.data) is not None:
            bounds = coding.activation.lower, coding.activation.upper
            reals = np.clip(value.tensor.codes.reals(codes), *bounds, dtype=np.float32)
            floats = Tensor(coding.name, reals.shape, reals.dtype, data=reals)
            return View(quantize_constant(floats, coding.dtype, coding.quantization), value.axes)
        operator = Requantize(
            origin=origin, input=value.tensor, output=output, activation=coding.activation
        )
        return View(self.add(operator), value.axes)


def quantize_constant(
    tensor: Tensor, dtype: np.dtype[np.generic], quantization: Quantization
) -> Tensor:
    axis, rank = quantization.axis, len(tensor.shape)
    require(
        axis is None or tensor.shape[axis] == quantization.scales.size,
        "its scales do not fit its axis",
    )
    along = [-1 if n == axis else 1 for n in range(rank)]
    with np.errstate(all="ignore"):
        steps = np.rint(tensor.constant / quantization.scales.astype(np.float32).reshape(along))
    codes = np.nan_to_num(steps).astype(np.float64) + quantization.zero_points.reshape(along)
    data = np.asarray(np.clip(codes, *code_range(dtype))).astype(dtype)
    return Tensor(tensor.name, tensor.shape, dtype, quantization, data)
