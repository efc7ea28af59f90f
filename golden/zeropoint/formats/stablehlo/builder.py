"""The graph as it grows, and the step from any result to codes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zeropoint.formats.stablehlo.program import plain_codes
from zeropoint.formats.stablehlo.values import (
    Ending,
    Mapped,
    Pending,
    Result,
    constant_codes,
    real_values,
    within,
)
from zeropoint.model import movement
from zeropoint.model import operators as ops
from zeropoint.model.functions import LISTED, Function
from zeropoint.model.tensor import (
    Array,
    Quantization,
    Shape,
    Tensor,
    UnsupportedError,
    all_codes,
    require,
)

ON_FLOATS = (
    "it computes on floats that do not come straight from uniform_dequantize, and the core has "
    "no float unit"
)


class Builder:
    """With `folds`, moves and conversions of constants happen here. Arithmetic never does."""

    def __init__(self, folds: bool) -> None:
        self.folds = folds
        self.writers: dict[Tensor, ops.Operator] = {}  # in running order
        self.warnings: list[str] = []
        self._known: dict[Tensor, Array] = {}
        self._scaled: dict[Tensor, Tensor] = {}

    def known(self, result: Result) -> Array | None:
        """Its values, if they follow from constants without arithmetic."""
        if not isinstance(result, Tensor):
            return None
        return self._known.get(result) if result.data is None else result.data

    def known_reals(self, result: Result) -> Array | None:
        if not isinstance(result, Tensor) or (values := self.known(result)) is None:
            return None
        return real_values(values, result.quantization)

    def number(self, result: Result) -> Any:
        """The one real value that all of it has, or None."""
        reals = self.known_reals(result)
        return reals.flat[0] if reals is not None and (reals == reals.flat[0]).all() else None

    def add(self, operator: ops.Operator) -> Tensor:
        output = operator.output
        operands = [known for t in operator.operands if (known := self.known(t)) is not None]
        if len(operands) == len(operator.operands):
            if isinstance(operator, movement.Movement):
                self._known[output] = np.asarray(operator.move(operands))
            elif isinstance(operator, ops.Quantize):
                self._known[output] = constant_codes(operands[0], output)
        moves_other_than_bytes = isinstance(operator, movement.Movement) and (
            output.dtype.itemsize > 1 or output.quantization is None
        )
        stays_constant = moves_other_than_bytes or isinstance(operator, movement.Reshape)
        if output in self._known and (
            self.folds or (stays_constant and all(t.data is not None for t in operator.operands))
        ):
            return replace(output, data=self._known.pop(output))
        self.writers[output] = operator
        return output

    def recode(
        self,
        origin: ops.Origin,
        tensor: Tensor,
        quantization: Quantization | None,
        dtype: np.dtype[Any] | None = None,
    ) -> Tensor:
        """The same bytes under another type."""
        output = Tensor(tensor.name, tensor.shape, dtype or tensor.dtype, quantization)
        if has_type_of(tensor, output):
            return tensor
        writer = self.writers.get(tensor)
        if isinstance(writer, movement.Bitcast):
            return self.recode(origin, writer.input, quantization, output.dtype)
        if writer and writer.rescale and _gains_its_scale(tensor, output):
            # The rescale writes these codes itself, so that a ReLU and a pool can still join it.
            if tensor not in self._scaled:
                self._scaled[tensor] = self.add(replace(writer, output=output))
            return self.recode(origin, self._scaled[tensor], quantization, output.dtype)
        return self.add(movement.Bitcast(origin=origin, input=tensor, output=output))

    def with_one_scale(self, origin: ops.Origin, tensor: Tensor) -> Tensor:
        """For moves, which keep codes as they are, and cannot follow a quantized axis."""
        if tensor.quantization is None or tensor.quantization.axis is None:
            return tensor
        return self.recode(origin, tensor, plain_codes(tensor.dtype))

    def pending(self, origin: ops.Origin, result: Result, through_float: bool = True) -> Pending:
        if isinstance(result, Pending):
            return result
        if isinstance(result, Mapped):
            return Pending(result.shape, lambda ending: self._finish_mapped(result, ending))
        require(result.quantization, ON_FLOATS)

        def requantize(ending: Ending) -> Tensor:
            fields = ending.fields(origin, result.shape)
            return self.add(ops.Requantize(input=result, through_float=through_float, **fields))

        return Pending(result.shape, requantize)

    def _finish_mapped(self, mapped: Mapped, ending: Ending) -> Tensor:
        source = mapped.source
        if mapped.bounds:
            clamped = replace(ending, activation=within(mapped.bounds, ending.activation))
            return self.pending(mapped.origin, source).finish(clamped)
        require(not source.is_wide, "it is a function of int32 codes, which no table can hold")
        require(source.codes.axis is None, "it is a function of codes with a scale per channel")
        with np.errstate(all="ignore"):
            reals = mapped.function(real_values(all_codes(source.dtype), source.codes))
        fields = ending.fields(mapped.origin, source.shape)
        fields["is_approximate"] = mapped.is_approximate
        return self.add(Function(input=source, term=LISTED, reals=reals, **fields))

    def settle(self, origin: ops.Origin, pending: Pending, ending: Ending) -> Tensor:
        """Make the operator. The ending's type is along the axes of the pending result."""
        own = pending.pull_back(ending.quantization)
        tensor = pending.finish(replace(ending, quantization=own, sum_codes=pending.sum_codes))
        return self.recode(origin, tensor, ending.quantization)

    def as_type_of(self, origin: ops.Origin, result: Result, like: Tensor) -> Tensor:
        """The result as codes of that tensor's type."""
        if isinstance(result, Tensor) and has_type_of(result, like):
            return result
        if isinstance(result, Tensor) and result.is_float:
            output = replace(like, shape=result.shape, data=None)
            return self.add(ops.Quantize(origin=origin, input=result, output=output))
        return self.settle(origin, self.pending(origin, result), Ending(like.dtype, like.codes))

    def codes(self, origin: ops.Origin, result: Result, declared: Tensor) -> Tensor:
        """An operand that has to be a tensor of codes. `declared` has its type in the program."""
        if declared.quantization:
            return self.as_type_of(origin, result, declared)
        if isinstance(result, Pending) and (sums := result.sum_codes):
            return self.settle(origin, result, Ending(np.dtype(np.int32), _along(result, sums)))
        if isinstance(result, Tensor) and result.quantization:
            return result
        raise UnsupportedError(ON_FLOATS)

    def as_output(self, origin: ops.Origin, tensor: Tensor) -> Tensor:
        """A graph's output is never a constant."""
        if tensor.data is None:
            return tensor
        require(tensor.is_float or tensor.quantization, f"{tensor.label} is {tensor.dtype}")
        copy = movement.Reshape(origin=origin, input=tensor, output=replace(tensor, data=None))
        self.writers[copy.output] = copy
        return copy.output

    def operators_for(self, outputs: Sequence[Tensor]) -> tuple[ops.Operator, ...]:
        needed, operators = set(outputs), []
        for output, operator in reversed(self.writers.items()):
            if output in needed:
                needed.update(operator.operands)
                operators.append(operator)
        return tuple(reversed(operators))


def _along(pending: Pending, by_channel: Quantization) -> Quantization:
    if by_channel.axis is None:
        return by_channel
    return following(by_channel, pending.channels, pending.shape)


def following(quantization: Quantization, indices: Array | None, shape: Shape) -> Quantization:
    """The quantization of a moved tensor. `indices` says which scale each element had."""
    for axis in range(len(shape) if indices is not None else 0):
        assert indices is not None
        rows = np.moveaxis(indices, axis, 0).reshape(shape[axis], -1)
        if (rows == rows[:, :1]).all():
            scales, zero_points = quantization.scales, quantization.zero_points
            own_axis = axis if shape[axis] > 1 else None
            return Quantization(
                scales[rows[:, 0]], zero_points[rows[:, 0]], own_axis, quantization.limits
            )
    raise UnsupportedError("it spreads a quantized axis over several axes")


def has_type_of(tensor: Tensor, other: Tensor) -> bool:
    if tensor.quantization is None or other.quantization is None:
        return tensor.dtype == other.dtype and tensor.quantization is other.quantization
    return tensor.is_coded_like(other)


def _gains_its_scale(tensor: Tensor, other: Tensor) -> bool:
    if other.quantization is None or other.quantization.axis is not None or tensor.scale != 1:
        return False
    return tensor.is_coded_like(
        replace(other, quantization=replace(other.codes, scales=tensor.codes.scales[:1]))
    )
