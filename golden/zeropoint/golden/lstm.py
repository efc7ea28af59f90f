"""An LSTM's gates as TFLite Micro computes them, in 16-bit fixed point."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zeropoint.golden.rounding import Integers, multiply_by_quantized, quantize_multiplier, saturate
from zeropoint.model.recurrent import GATE_SCALE, GATES, LstmCell, LstmHidden, LstmStep
from zeropoint.model.tensor import Array

_ONE = 1 << 15  # of a gate's value
_INT16 = np.dtype(np.int16)


def _sigmoid_table() -> Integers:
    """2**16 * sigmoid(n / 24), each raised by half of what interpolation loses behind it."""
    here, middle, after = (2**16 / (1 + np.exp(-(np.arange(255) + n) / 24)) for n in (0, 0.5, 1))
    entries = np.rint(here + (middle - (here + after) / 2) / 2)
    return np.append(entries, 2**16 - 1).astype(np.int64)


SIGMOID_TABLE = _sigmoid_table()


class Constants(NamedTuple):
    """Of a step. The multiplier and its exponent scale a product of two gates to the output."""

    multiplier: int
    exponent: int
    cell_shift: int  # to the left, which gives the cell state the gates' scale
    clip: int


def constants_of(operator: LstmStep) -> Constants:
    clip = operator.clip if isinstance(operator, LstmCell) else 0
    return Constants(
        *quantize_multiplier(_ONE**-2 / operator.output.scale),
        round(math.log2(operator.input.scale / GATE_SCALE)),
        int(min(clip / operator.input.scale, _ONE - 1)) if clip > 0 else _ONE,
    )


def _interpolated(magnitude: Integers, fraction_bits: int, beyond: int) -> Integers:
    index, fraction = np.divmod(magnitude, 1 << fraction_bits)
    below, above = (SIGMOID_TABLE[np.minimum(index + n, 255)] for n in (0, 1))
    return np.where(index < 255, (below << fraction_bits) + fraction * (above - below), beyond)


def _sigmoid(gate: Integers) -> Integers:
    upper = _interpolated(np.abs(3 * gate), 9, (_ONE - 1) << 10)
    return np.asarray(np.where(gate >= 0, upper, (1 << 25) - upper - 1) + (1 << 9) >> 10)


def _tanh(values: Integers, shift: int = 0) -> Integers:
    scaled = 3 * values << shift if shift >= 0 else (3 * values + (1 << -shift - 1)) >> -shift
    upper = _interpolated(np.abs(scaled), 8, 0xFFFF << 8) - (1 << 23)
    return np.asarray(np.where(scaled >= 0, upper, -upper - 1) + (1 << 7) >> 8)


def _gates(operator: LstmStep, operands: Sequence[Array]) -> list[Integers]:
    sums = saturate(operands[1][operator.time].astype(np.int64) + operands[2], _INT16)
    return np.split(sums.astype(np.int64), GATES, axis=-1)


def next_cell(operator: LstmCell, operands: Sequence[Array]) -> Array:
    (given, forget, candidate, _), constants = _gates(operator, operands), constants_of(operator)
    kept = multiply_by_quantized(_sigmoid(forget) * operands[0], *quantize_multiplier(1 / _ONE))
    added = multiply_by_quantized(_sigmoid(given) * _tanh(candidate), *constants[:2])
    total = kept + saturate(added, _INT16)
    return saturate(np.clip(total, -constants.clip, constants.clip), _INT16)


def next_hidden(operator: LstmHidden, operands: Sequence[Array]) -> Array:
    shown, constants = _gates(operator, operands)[-1], constants_of(operator)
    product = _sigmoid(shown) * _tanh(operands[0].astype(np.int64), constants.cell_shift)
    steps = multiply_by_quantized(product, *constants[:2])
    return saturate(steps + operator.output.zero_point, operator.output.dtype)
