"""One operation while it is converted, and the moves that converters are built from."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zeropoint.formats.stablehlo.builder import Builder, following
from zeropoint.formats.stablehlo.program import Operation, Type
from zeropoint.formats.stablehlo.values import Ending, Mapped, Pending, Result
from zeropoint.model import movement
from zeropoint.model.operators import Origin
from zeropoint.model.tensor import Array, Shape, Tensor

Move = Callable[[Tensor], Tensor]
MoveKind = type[movement.Movement]


@dataclass(frozen=True)
class Node:
    operation: Operation
    operands: Sequence[Result]
    builder: Builder

    @property
    def origin(self) -> Origin:
        return self.operation.origin

    @property
    def type(self) -> Type:
        return self.operation.results[0].type

    def declared(self, index: int) -> Tensor:
        """A tensor with the type that the program gives this operand."""
        value = self.operation.operands[index]
        return value.type.tensor(value.origin.name)

    def codes(self, index: int) -> Tensor:
        return self.builder.codes(self.origin, self.operands[index], self.declared(index))

    def _move(self, kind: MoveKind, tensor: Tensor, shape: Sequence[int], **fields: Any) -> Tensor:
        """A move that only serves another operation is listed under its own kind."""
        name = kind.__name__
        origin = (
            self.origin if name.lower() in self.origin.type else replace(self.origin, type=name)
        )
        output = Tensor(origin.name, tuple(shape), tensor.dtype, tensor.quantization)
        return self.builder.add(kind(origin=origin, input=tensor, output=output, **fields))

    def reshape(self, tensor: Tensor, *sizes: int) -> Tensor:
        shape = movement.resolve_shape(sizes, tensor.size)
        return tensor if shape == tensor.shape else self._move(movement.Reshape, tensor, shape)

    def transpose(self, tensor: Tensor, axes: Sequence[int]) -> Tensor:
        if isinstance(writer := self.builder.writers.get(tensor), movement.Transpose):
            return self.transpose(writer.input, [writer.axes[axis] for axis in axes])
        shape = [tensor.shape[axis] for axis in axes]
        if (long := [axis for axis in axes if tensor.shape[axis] > 1]) == sorted(long):
            return self.reshape(tensor, *shape)
        return self._move(movement.Transpose, tensor, shape, axes=tuple(axes))

    def broadcast(self, tensor: Tensor, shape: Shape) -> Tensor:
        return tensor if shape == tensor.shape else self._move(movement.Broadcast, tensor, shape)

    def slice(self, tensor: Tensor, indices: Sequence[range]) -> Tensor:
        if list(indices) == list(map(range, tensor.shape)):
            return tensor
        return self._move(movement.Slice, tensor, list(map(len, indices)), indices=tuple(indices))

    def reverse(self, tensor: Tensor, axes: Sequence[int]) -> Tensor:
        steps = (-1 if axis in axes else 1 for axis in range(len(tensor.shape)))
        return self.slice(tensor, [range(n)[::s] for n, s in zip(tensor.shape, steps, strict=True)])

    def concatenate(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        first, *others = tensors
        shape = [*first.shape[:axis], sum(t.shape[axis] for t in tensors), *first.shape[axis + 1 :]]
        if not others:
            return first
        return self._move(movement.Concatenate, first, shape, others=tuple(others), axis=axis)

    def pad(self, tensor: Tensor, margins: Sequence[Sequence[int]], code: Any) -> Tensor:
        """A negative margin cuts."""
        added = tuple((max(before, 0), max(after, 0)) for before, after in margins)
        if any(map(any, added)):
            shape = [size + sum(margin) for size, margin in zip(tensor.shape, added, strict=True)]
            tensor = self._move(movement.Pad, tensor, shape, margins=added, value=code)
        cuts = zip(tensor.shape, margins, strict=True)
        return self.slice(tensor, [range(max(-a, 0), size + min(b, 0)) for size, (a, b) in cuts])

    def spread(self, tensor: Tensor, factors: Sequence[int], code: Any) -> Tensor:
        """Puts `factor - 1` codes after each element along each axis, the last one included."""
        for axis, factor in enumerate(factors):
            shape = tensor.shape
            if factor > 1:
                rows = self.reshape(tensor, math.prod(shape[: axis + 1]), 1, -1)
                spaced = self.pad(rows, [(0, 0), (0, factor - 1), (0, 0)], code)
                tensor = self.reshape(spaced, *shape[:axis], -1, *shape[axis + 1 :])
        return tensor

    def moved(self, result: Result, move: Move) -> Result:
        """The result with its elements rearranged. Whatever is per element moves along."""
        builder, origin = self.builder, self.origin

        def moved_indices(indices: Array) -> Array:
            return move(Tensor("indices", indices.shape, indices.dtype, None, indices)).constant

        def finish(ending: Ending) -> Tensor:
            assert isinstance(result, Pending)
            return move(builder.with_one_scale(origin, result.finish(ending)))

        if isinstance(result, Pending):
            channels = None if result.channels is None else moved_indices(result.channels)
            fields: dict[str, Any] = {"finish": finish, "channels": channels, "is_moved": True}
            return replace(result, shape=self.type.shape, **fields)
        if isinstance(result, Mapped):
            source = self.moved(result.source, move)
            assert isinstance(source, Tensor)
            return replace(result, source=source)
        moved, quantization = move(builder.with_one_scale(origin, result)), result.quantization
        if quantization is None or quantization.axis is None:
            return moved
        scales, _ = quantization.spread(len(result.shape))
        indices = np.arange(scales.size, dtype=np.int32).reshape(scales.shape)
        indices = moved_indices(np.broadcast_to(indices, result.shape))
        return builder.recode(origin, moved, following(quantization, indices, moved.shape))

    def after_codes(self, result: Result, step: Move) -> Pending:
        """For a step that may as well follow the rounding, such as a maximum or padding."""
        pending = self.builder.pending(self.origin, result)
        return Pending(
            self.type.shape,
            lambda ending: step(pending.finish(ending)),
            is_moved=True,
            sum_codes=pending.sum_codes,
        )
