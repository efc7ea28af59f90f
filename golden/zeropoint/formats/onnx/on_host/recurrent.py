"""Converters for ONNX's LSTM and GRU, unrolled into float operators on the host.

ONNX has no form of them on codes, and ONNX Runtime's static quantizer leaves them in float.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from zeropoint.formats.onnx.node import Node
from zeropoint.formats.onnx.on_host.building import add_operator, numbers
from zeropoint.formats.onnx.values import Value, View
from zeropoint.model import host_operators as host
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import float_constant
from zeropoint.model.movement import Concatenate, Slice, along_axis
from zeropoint.model.tensor import Array, Tensor, require, show_shape

_MOST_STEPS = 2000  # of all directions together
_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_WEIGHTS, _RECURRENCE, _BIASES, _LENGTHS, _FIRST_STATE = range(1, 6)


def _joined(node: Node, parts: Sequence[Tensor], axis: int) -> Tensor:
    first, *others = parts
    shape = list(first.shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    fields = {"others": tuple(others), "axis": axis}
    return (
        node.builder.move(Concatenate, node.origin, first, tuple(shape), **fields)
        if others
        else first
    )


def _stacked(node: Node, parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    shape = (*parts[0].shape[:axis], 1, *parts[0].shape[axis:])
    return _joined(node, [node.builder.reshape(node.origin, part, shape) for part in parts], axis)


def _row(node: Node, tensor: Tensor, index: int) -> Tensor:
    indices, shape = along_axis(tensor.shape, 0, range(index, index + 1)), tensor.shape[1:]
    row = node.builder.move(Slice, node.origin, tensor, (1, *shape), indices=indices)
    return node.builder.reshape(node.origin, row, shape)


@dataclass(frozen=True)
class _Cell:
    """One direction. Index 0 of `weights` and `biases` is for the input, and 1 for the state."""

    node: Node
    weights: tuple[Array, Array]  # [gate, unit, depth]
    biases: Array  # [2, gate, unit]
    _constants: dict[object, tuple[Tensor, Tensor]] = field(default_factory=dict)

    def product(self, gate: int, source: Tensor, sides: tuple[int, ...] = (0, 1)) -> Tensor:
        """`source` holds what those sides read, side by side."""
        if (gate, sides) not in self._constants:
            name = f"{self.node.origin.name} gate {gate}"
            self._constants[gate, sides] = (
                float_constant(name, np.hstack([self.weights[side][gate] for side in sides])),
                float_constant(f"{name} bias", self.biases[list(sides), gate].sum(0)),
            )
        weights, bias = self._constants[gate, sides]
        shape = source.shape[0], bias.size
        return add_operator(self.node, host.FloatDense, source, shape, weights=weights, bias=bias)

    def apply(self, function: Formula, value: Tensor) -> Tensor:
        return add_operator(self.node, host.FloatFunction, value, value.shape, function=function)

    def combine(self, first: Tensor, operation: Formula, second: Tensor) -> Tensor:
        fields: dict[str, Any] = {"second": second, "operation": operation}
        return add_operator(self.node, host.Arithmetic, first, first.shape, **fields)

    def gated(self, gate: int, source: Tensor, value: Tensor) -> Tensor:
        share = self.apply(Formula.LOGISTIC, self.product(gate, source))
        return self.combine(share, Formula.MULTIPLY, value)


Step = Callable[[_Cell, Tensor, list[Tensor]], list[Tensor]]  # to the next states, hidden first


def _lstm_step(cell: _Cell, x: Tensor, states: list[Tensor]) -> list[Tensor]:
    """Its gates are input, output, forget and cell."""
    both = _joined(cell.node, [x, states[0]], 1)
    added = cell.gated(0, both, cell.apply(Formula.TANH, cell.product(3, both)))
    memory = cell.combine(cell.gated(2, both, states[1]), Formula.ADD, added)
    return [cell.gated(1, both, cell.apply(Formula.TANH, memory)), memory]


def _gru_step(cell: _Cell, x: Tensor, states: list[Tensor]) -> list[Tensor]:
    """Its gates are update, reset and hidden."""
    (hidden,), both = states, _joined(cell.node, [x, states[0]], 1)
    if cell.node.attribute("linear_before_reset", 0):
        recalled = cell.gated(1, both, cell.product(2, hidden, (1,)))
        total = cell.combine(cell.product(2, x, (0,)), Formula.ADD, recalled)
    else:
        total = cell.product(2, _joined(cell.node, [x, cell.gated(1, both, hidden)], 1))
    fresh = cell.apply(Formula.TANH, total)
    kept = cell.gated(0, both, cell.combine(fresh, Formula.SUBTRACT, hidden))
    return [cell.combine(fresh, Formula.SUBTRACT, kept)]


def _floats(node: Node, position: int, shape: tuple[int, ...]) -> Tensor:
    """Zeros, if it is left out."""
    if node.operand(position) is None and position > _RECURRENCE:
        return float_constant(f"{node.origin.name} input {position}", np.zeros(shape))
    tensor = node.builder.arrange(node.origin, numbers(node, position))
    require(
        tensor.is_float and tensor.shape == shape,
        f"its input {position} is not float32 of shape {show_shape(shape)}",
    )
    return tensor


def _unrolled(node: Node, step: Step, gates: int, state_count: int) -> list[Value]:
    """All steps' hidden states, and then each last state."""
    source = node.builder.arrange(node.origin, numbers(node, 0))
    require(len(source.shape) == 3, "its input does not have 3 axes")
    require(not node.attribute("layout", 0), "its layout has the batch first")
    backwards = _BACKWARDS.get(node.attribute("direction", "forward"), [])
    require(backwards, "its direction is unknown")
    (steps, batch, depth), count, units = (
        source.shape,
        len(backwards),
        node.attribute("hidden_size", 0),
    )
    require(
        count * steps <= _MOST_STEPS,
        f"it has {count * steps:,} steps; the limit is {_MOST_STEPS:,}",
    )
    if node.operand(_LENGTHS) is not None:
        require((node.constant(_LENGTHS) == steps).all(), "its sequence_lens are not its input's")
    weights, recurrence = (
        _floats(node, position, (count, gates * units, size)).constant.reshape(
            count, gates, units, size
        )
        for position, size in ((_WEIGHTS, depth), (_RECURRENCE, units))
    )
    biases = _floats(node, _BIASES, (count, 2 * gates * units)).constant.reshape(
        count, 2, gates, units
    )
    firsts = [_floats(node, _FIRST_STATE + n, (count, batch, units)) for n in range(state_count)]
    inputs, sequences, lasts = [_row(node, source, time) for time in range(steps)], [], []
    for n, is_backwards in enumerate(backwards):
        cell, order = _Cell(node, (weights[n], recurrence[n]), biases[n]), -1 if is_backwards else 1
        states, hidden = [_row(node, first, n) for first in firsts], []
        for x in inputs[::order]:
            states = step(cell, x, states)
            hidden.append(states[0])
        sequences.append(_stacked(node, hidden[::order]))
        lasts.append(states)
    results = [
        _stacked(node, sequences, 1),
        *(_stacked(node, own) for own in zip(*lasts, strict=True)),
    ]
    return [View.plain(result) for result in results]


def lstm(node: Node) -> list[Value]:
    require(not node.attribute("input_forget", 0), "it couples its input and forget gates")
    return _unrolled(node, _lstm_step, 4, 2)


def gru(node: Node) -> list[Value]:
    return _unrolled(node, _gru_step, 3, 1)
