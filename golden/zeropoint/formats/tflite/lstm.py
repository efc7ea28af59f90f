"""UNIDIRECTIONAL_SEQUENCE_LSTM, unrolled: products for the core, and gates for the host."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from zeropoint.formats.tflite.node import Node
from zeropoint.model.match import Match
from zeropoint.model.movement import Concatenate, Reshape, Transpose
from zeropoint.model.operators import Dense, Operator
from zeropoint.model.recurrent import GATE_SCALE, GATES, LstmCell, LstmHidden
from zeropoint.model.state import Variable
from zeropoint.model.tensor import Quantization, Shape, Tensor, code_range, require

LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
STEP_LIMIT = 2000
_TANH = 4  # of ActivationFunctionType
# The operator's inputs. Each gate has one from each of the first three on.
_INPUT_WEIGHTS, _HIDDEN_WEIGHTS, _BIASES, _HIDDEN, _CELL = 1, 5, 12, 18, 19
_LEFT_OUT = {"peepholes": range(9, 12), "a projection": (16, 17), "layer norms": range(20, 24)}
_INT16 = np.dtype(np.int16)


def _wide(name: str, shape: Shape, scale: float) -> Tensor:
    return Tensor(name, shape, _INT16, replace(Quantization.of(scale), limits=code_range(_INT16)))


def _all_gates(node: Node, first: int, shape: Shape, dtype: type) -> Tensor:
    """The four gates' constants as one, with a scale for each channel."""
    parts = [node.input(first + gate) for gate in range(GATES)]
    for part in parts:
        fits = (part.constant.shape, part.dtype) == (shape, np.dtype(dtype))
        require(fits, f"{part.label} is not {np.dtype(dtype)} {list(shape)}")
    values, scales = np.concatenate([part.constant for part in parts]), None
    if dtype is np.int8:
        require(not any(part.zero_point for part in parts), "its weights have a zero point")
        scales = Quantization.of(np.repeat([part.scale for part in parts], shape[0]))
    return Tensor(parts[0].name, values.shape, values.dtype, scales, values)


def _states(node: Node, shape: Shape) -> tuple[Variable, Variable]:
    hidden, cell = node.state(_HIDDEN), node.state(_CELL)
    require(hidden.size == cell.size == math.prod(shape), "its states do not fit its output")
    require(hidden.dtype == np.int8 and hidden.scale > 2**-20, "its hidden state is not int8 codes")
    coding = cell.quantization
    require(cell.dtype == _INT16 and coding and coding.axis is None, "its cell is not int16 codes")
    assert coding is not None
    fraction, exponent = math.frexp(scale := float(coding.scales[0]))
    is_usual = fraction == 0.5 and -15 <= exponent - 1 <= -1 and not coding.zero_points.any()
    require(is_usual, "its cell's scale is no power of two from 2^-15 to 2^-1, with zero point 0")
    zero = np.full(shape, hidden.zero_point, np.int8)
    return (
        Variable.first_read(node.origin, replace(hidden, shape=shape), zero),
        Variable.first_read(node.origin, _wide(cell.name, shape, scale), np.zeros(shape, _INT16)),
    )


def unroll_lstm(node: Node) -> tuple[list[Operator], list[Variable]]:
    source, is_time_major = node.input(0), bool(node.option("TimeMajor", False))
    require(source.dtype == np.int8 and len(source.shape) == 3, "its input is not int8 with 3 axes")
    for feature, positions in _LEFT_OUT.items():
        require(not any(map(node.optional_input, positions)), f"it has {feature}")
    require(node.optional_input(_INPUT_WEIGHTS), "it couples its input and forget gates")
    require(node.option("FusedActivationFunction", 0) == _TANH, "its activation is not tanh")
    node.option("ProjClip", 0.0)  # only for a projection
    node.flag("LiteRT has another sigmoid and tanh for it; use --match tflite-micro", Match.LITERT)
    steps, batch = source.shape[:2] if is_time_major else source.shape[1::-1]
    require(steps <= STEP_LIMIT, f"it has {steps:,} time steps; the limit is {STEP_LIMIT:,}")
    units, name = (*node.input(_INPUT_WEIGHTS).shape, 0)[0], node.origin.name
    output = node.resized_output((*source.shape[:2], units))
    hidden, cell = _states(node, (batch, units))
    require(output.dtype == np.int8, f"its output is {output.dtype}")
    operators: list[Operator] = [hidden.read, cell.read]

    def add(kind: type[Operator], given: Tensor, result: Tensor, **fields: Any) -> Tensor:
        operators.append(kind(origin=node.origin, input=given, output=result, **fields))
        return result

    if not is_time_major and min(batch, steps) > 1:
        turned = replace(source, shape=(steps, batch, source.shape[2]), data=None)
        source = add(Transpose, source, turned, axes=(1, 0, 2))
    from_inputs = add(
        Dense,
        source,
        _wide(f"{name} (inputs)", (steps, batch, GATES * units), GATE_SCALE),
        weights=_all_gates(node, _INPUT_WEIGHTS, (units, source.shape[2]), np.int8),
        bias=_all_gates(node, _BIASES, (units,), np.int32),
    )
    weights, rows = _all_gates(node, _HIDDEN_WEIGHTS, (units, units), np.int8), []
    for time in range(steps):
        product = _wide(f"{name} (step {time})", (batch, GATES * units), GATE_SCALE)
        gates: dict[str, Any] = {"from_inputs": from_inputs, "time": time}
        gates["from_hidden"] = add(Dense, hidden.value, product, weights=weights)
        clip = node.option("CellClip", 0.0)
        cell.value = add(LstmCell, cell.value, replace(cell.value), **gates, clip=clip)
        hidden.value = add(LstmHidden, cell.value, replace(hidden.value), **gates)
        rows.append(hidden.value)
    shape = (steps * batch, units) if is_time_major else (batch, steps * units)
    # The kernel copies the hidden codes, whatever scale a concatenation has given its output.
    joined = replace(hidden.value, name=f"{name} (all steps)", shape=shape)
    add(Concatenate, rows[0], joined, others=tuple(rows[1:]), axis=int(not is_time_major))
    add(Reshape, joined, output)
    return operators, [hidden, cell]
