"""The operators that run on the host."""

from functools import singledispatch

import numpy as np

from zeropoint.golden import lstm
from zeropoint.golden.floats import dequantize, sum_in_order
from zeropoint.golden.l2_norm import l2_normalize
from zeropoint.golden.normalization import normalize
from zeropoint.golden.operators import Operands, run_operator
from zeropoint.golden.rounding import (
    multiply_by_quantized,
    quantize_multiplier,
    saturate,
    to_integers,
    wrap_int32,
)
from zeropoint.golden.rules import pair_table, quantize, rule_of
from zeropoint.model import operators as ops
from zeropoint.model.code_operators import L2Normalize, Normalize, PairFunction, RowProducts
from zeropoint.model.host_operators import PlainOperator
from zeropoint.model.match import Match
from zeropoint.model.movement import Movement
from zeropoint.model.recurrent import LstmCell, LstmHidden
from zeropoint.model.tensor import Array

__all__ = ["dequantize", "quantize", "run_on_host"]


@singledispatch
def run_on_host(operator: ops.Operator, operands: Operands, match: Match) -> Array:
    """The operator's output. One of the core's gives the same on the host."""
    return run_operator(operator, operands, match).pool


@run_on_host.register
def _movement(operator: Movement, operands: Operands, match: Match) -> Array:
    return operator.move(operands)


@run_on_host.register
def _plain(operator: PlainOperator, operands: Operands, match: Match) -> Array:
    return operator.compute(operands)


@run_on_host.register
def _l2_normalize(operator: L2Normalize, operands: Operands, match: Match) -> Array:
    return l2_normalize(operator, operands[0])


@run_on_host.register
def _normalize(operator: Normalize, operands: Operands, match: Match) -> Array:
    return normalize(operator, operands[0])


@run_on_host.register
def _pair_function(operator: PairFunction, operands: Operands, match: Match) -> Array:
    first, second = (codes.view(np.uint8) for codes in operands)
    return np.asarray(pair_table(operator, match)[first, second])


@run_on_host.register
def _row_products(operator: RowProducts, operands: Operands, match: Match) -> Array:
    rows = operands[0].reshape(-1, *operator.weights.shape).astype(np.int64)
    sums = ((rows - operator.input.zero_point) * operator.weights).sum(-1) + operator.biases
    steps = multiply_by_quantized(wrap_int32(sums), *quantize_multiplier(operator.ratio))
    output = operator.output
    return saturate(steps + output.zero_point, output.dtype).reshape(output.shape)


@run_on_host.register
def _quantize(operator: ops.Quantize, operands: Operands, match: Match) -> Array:
    return quantize(operands[0], operator.output, match)


@run_on_host.register
def _dequantize(operator: ops.Dequantize, operands: Operands, match: Match) -> Array:
    return dequantize(operands[0], operator.input)


@run_on_host.register
def _softmax(operator: ops.Softmax, operands: Operands, match: Match) -> Array:
    (values,), output = operands, operator.output
    with np.errstate(all="ignore"):
        if output.is_float:
            reals = values.astype(np.float64) * operator.beta
            powers = np.exp(reals - reals.max(-1, keepdims=True))
            return np.asarray(powers / sum_in_order(powers), np.float32)
        below_top = values.astype(np.int64) - values.max(-1, keepdims=True)
        steps = rule_of(operator, match).softmax(operator, below_top).steps
    return saturate(to_integers(steps) + output.zero_point, output.dtype)


@run_on_host.register
def _lstm_cell(operator: LstmCell, operands: Operands, match: Match) -> Array:
    return lstm.next_cell(operator, operands)


@run_on_host.register
def _lstm_hidden(operator: LstmHidden, operands: Operands, match: Match) -> Array:
    return lstm.next_hidden(operator, operands)
