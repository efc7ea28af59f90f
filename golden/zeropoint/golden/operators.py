"""Each operator that the core runs, stage by stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatch

import numpy as np

from zeropoint.golden import adding, rules, tensors
from zeropoint.golden.curves import curve_table
from zeropoint.golden.match import Match
from zeropoint.golden.rounding import saturate, to_integers, wrap_int32
from zeropoint.model import operators as ops
from zeropoint.model.movement import Movement
from zeropoint.model.tensor import Array
from zeropoint.model.window import Window

Operands = Sequence[Array]
Requantized = tuple[Array | None, Array]  # the accumulators, and their codes


@dataclass(frozen=True)
class Stages:
    """A layer's values after each stage. A stage with nothing to do repeats the one before."""

    acc: Array | None  # int32, bias included; None where the runtime has no integer sum
    requant: Array  # saturated to the code type
    relu: Array  # within the activation's bounds
    pool: Array  # the output


def run_operator(operator: ops.Operator, operands: Operands, match: Match) -> Stages:
    accumulators, codes = _compute(operator, operands, match)
    activated = tensors.relu(codes, *rules.activation_range(operator, match))
    pooled = activated
    if isinstance(operator, ops.MaxPool) and operator.is_2x2:
        pooled = tensors.max_pool(activated, operator.window)
    return Stages(accumulators, codes, activated, pooled)


@singledispatch
def _compute(operator: ops.Operator, operands: Operands, match: Match) -> Requantized:
    raise NotImplementedError(type(operator).__name__)


def _centred(operator: ops.Operator, codes: Array, match: Match) -> Array:
    return tensors.centre(codes, rules.zero_points(operator, match)[0])


def _rescaled(operator: ops.Operator, accumulators: Array, match: Match) -> Requantized:
    rule, zero_point = rules.rescale(operator, match), rules.zero_points(operator, match)[1]
    return accumulators, tensors.requantize(accumulators, rule, zero_point, operator.output.dtype)


def _passed_on(operator: ops.Operator, codes: Array) -> Requantized:
    """Codes that are found, not computed. Their accumulator is their distance from real zero."""
    return tensors.centre(codes, operator.output.zero_point), codes


def _centred_weights(operator: ops.Weighted) -> Array:
    weights = operator.weights
    by_channel = weights.codes.zero_points.reshape(-1, *[1] * (len(weights.shape) - 1))
    return tensors.centre(weights.constant, by_channel)


@_compute.register
def _conv(operator: ops.Conv, operands: Operands, match: Match) -> Requantized:
    centred, weights = _centred(operator, operands[0], match), _centred_weights(operator)
    sums = tensors.convolve(centred, weights, operator.biases(), operator.window, operator.groups)
    return _rescaled(operator, sums, match)


@_compute.register
def _dense(operator: ops.Dense, operands: Operands, match: Match) -> Requantized:
    weights = _centred_weights(operator)[:, None, None, :]
    rows = _centred(operator, operands[0], match).reshape(1, 1, -1, weights.shape[3])
    sums = tensors.convolve(rows, weights, operator.biases(), Window())
    return _rescaled(operator, sums.reshape(operator.output.shape), match)


@_compute.register
def _max_pool(operator: ops.MaxPool, operands: Operands, match: Match) -> Requantized:
    """A 2x2 pool is the last stage's work. Any other is the MAC stage's."""
    codes = operands[0] if operator.is_2x2 else tensors.max_pool(operands[0], operator.window)
    return _passed_on(operator, codes)


@_compute.register
def _average_pool(operator: ops.AveragePool, operands: Operands, match: Match) -> Requantized:
    output, centred = operator.output, _centred(operator, operands[0], match)
    sums, counts = tensors.window_sums(centred, operator.window), np.outer(*operator.divisors())
    if rules.averages_in_float(operator, match):
        with np.errstate(all="ignore"):
            reals = centred.astype(np.float32) * np.float32(operator.input.scale)
            means = tensors.window_sums(reals, operator.window) / counts[..., None].astype(
                np.float32
            )
            steps = means / np.float32(output.scale) + np.float32(output.zero_point)
        return sums, saturate(to_integers(np.rint(steps)), output.dtype)
    codes = np.zeros(output.shape, output.dtype)
    zero_point = rules.zero_points(operator, match)[1]
    for count in np.unique(counts).tolist():
        rule, where = rules.average_rescale(operator, match, count), counts == count
        codes[:, where] = tensors.requantize(sums[:, where], rule, zero_point, output.dtype)
    return sums, codes


@_compute.register
def _mean(operator: ops.Mean, operands: Operands, match: Match) -> Requantized:
    sums = _centred(operator, operands[0], match).sum(operator.axes, np.int64)
    return _rescaled(operator, wrap_int32(np.reshape(sums, operator.output.shape)), match)


@_compute.register
def _add(operator: ops.Add, operands: Operands, match: Match) -> Requantized:
    first, second = (codes.view(np.uint8) for codes in operands)
    terms = adding.add_terms(operator, match)
    sums = wrap_int32(np.asarray(terms.first[first] + terms.second[second])) if terms else None
    return sums, np.asarray(adding.add_table(operator, match)[first, second])


@_compute.register
def _multiply(operator: ops.Multiply, operands: Operands, match: Match) -> Requantized:
    first = tensors.centre(operands[0], operator.input.zero_point)
    second = tensors.centre(operands[1], operator.second.zero_point)
    return _rescaled(operator, np.asarray(first * second), match)


@_compute.register
def _requantize(operator: ops.Requantize, operands: Operands, match: Match) -> Requantized:
    return _rescaled(operator, _centred(operator, operands[0], match), match)


@_compute.register
def _table(operator: ops.Table, operands: Operands, match: Match) -> Requantized:
    return _passed_on(
        operator, np.asarray(curve_table(operator, match)[operands[0].view(np.uint8)])
    )


@_compute.register
def _movement(operator: Movement, operands: Operands, match: Match) -> Requantized:
    return _passed_on(operator, operator.move(operands))
