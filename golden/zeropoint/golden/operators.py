"""Each operator that the core runs, stage by stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatch

import numpy as np

from zeropoint.golden import floats, pairs, rules, tensors
from zeropoint.golden.caching import per_operator
from zeropoint.golden.functions import apply_tables
from zeropoint.golden.resampling import convolve_transposed, interpolate
from zeropoint.golden.rounding import FloatSum, saturate, to_integers, wrap_int32
from zeropoint.model import operators as ops
from zeropoint.model.arithmetic import MatMul, SquaredDifference, Sum
from zeropoint.model.functions import Function
from zeropoint.model.match import Match
from zeropoint.model.movement import Movement
from zeropoint.model.passes.channels import split_channels, varying_axes
from zeropoint.model.resampling import Bilinear, TransposedConv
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
    if varying_axes(operator):
        return _by_channel(operator, operands, match)
    if isinstance(operator, ops.Binary) and any(tensor.is_wide for tensor in operator.operands):
        return _activate_and_pool(operator, None, pairs.wide_codes(operator, operands), match)
    return _activate_and_pool(operator, *_compute(operator, operands, match), match)


def _by_channel(operator: ops.Operator, operands: Operands, match: Match) -> Stages:
    output = operator.output
    sums = _sums(operator, operands) if isinstance(operator, ops.Weighted) else None
    accumulators = np.zeros(output.shape, np.int32)
    codes, activated = np.zeros((2, *output.shape), output.dtype)
    for channel in split_channels(operator):
        single, region = channel.operator, channel.region
        if sums is None:
            parts = [np.broadcast_to(values, output.shape)[region] for values in operands]
            stages = run_operator(single, parts, match)
        else:
            stages = _activate_and_pool(single, *_rescaled(single, sums[region], match), match)
        accumulators[region] = 0 if stages.acc is None else stages.acc
        codes[region], activated[region] = stages.requant, stages.relu
    return Stages(None if stages.acc is None else accumulators, codes, activated, activated)


def _activate_and_pool(
    operator: ops.Operator, accumulators: Array | None, codes: Array, match: Match
) -> Stages:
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


def _centred_weights(operator: ops.Weighted, codes: Array) -> Array:
    return tensors.centre(codes, operator.weights.codes.spread(codes.ndim)[1])


@per_operator
def _stored_weights(operator: ops.Weighted) -> Array:
    centred = _centred_weights(operator, operator.weights.constant)
    return centred if operator.weights.is_wide else centred.astype(np.int16)


def _sums(operator: ops.Weighted, operands: Operands) -> Array:
    is_computed = len(operands) > 1
    weights = _centred_weights(operator, operands[1]) if is_computed else _stored_weights(operator)
    centred, biases = tensors.centre(operands[0], operator.input.zero_point), operator.biases()
    if isinstance(operator, TransposedConv):
        return convolve_transposed(operator, centred, weights)
    if isinstance(operator, ops.Conv):
        return tensors.convolve(centred, weights, biases, operator.window, operator.groups)
    rows = centred.reshape(1, 1, -1, weights.shape[1])
    sums = tensors.convolve(rows, weights[:, None, None, :], biases, Window())
    return sums.reshape(operator.output.shape)


@_compute.register
def _weighted(
    operator: ops.Conv | ops.Dense | TransposedConv, operands: Operands, match: Match
) -> Requantized:
    return _rescaled(operator, _sums(operator, operands), match)


@_compute.register
def _max_pool(operator: ops.MaxPool, operands: Operands, match: Match) -> Requantized:
    """A 2x2 pool is the last stage's work. Any other is the MAC stage's."""
    codes = operands[0] if operator.is_2x2 else tensors.max_pool(operands[0], operator.window)
    return _passed_on(operator, codes)


@_compute.register
def _average_pool(operator: ops.AveragePool, operands: Operands, match: Match) -> Requantized:
    output, centred = operator.output, _centred(operator, operands[0], match)
    sums, counts = tensors.window_sums(centred, operator.window), np.outer(*operator.divisors())
    by_count = {n: rules.average_rescale(operator, match, n) for n in np.unique(counts).tolist()}
    if any(isinstance(rule, FloatSum) for rule in by_count.values()):
        with np.errstate(all="ignore"):
            reals = centred.astype(np.float32) * np.float32(operator.input.scale)
            totals = tensors.window_sums(reals, operator.window)
            means = totals / counts[..., None].astype(np.float32)
            steps = means / np.float32(output.scale) + np.float32(output.zero_point)
        return sums, saturate(to_integers(np.rint(steps)), output.dtype)
    codes = np.zeros(output.shape, output.dtype)
    zero_point = rules.zero_points(operator, match)[1]
    for count, rule in by_count.items():
        where = counts == count
        codes[:, where] = tensors.requantize(sums[:, where], rule, zero_point, output.dtype)
    return sums, codes


@_compute.register
def _bilinear(operator: Bilinear, operands: Operands, match: Match) -> Requantized:
    rows, columns = rules.taps(operator, match)
    sums = wrap_int32(interpolate(_centred(operator, operands[0], match), rows, columns))
    rule = rules.average_rescale(operator, match, rows.total * columns.total)
    zero_point = rules.zero_points(operator, match)[1]
    return sums, tensors.requantize(sums, rule, zero_point, operator.output.dtype)


@_compute.register
def _mean(operator: ops.Mean | Sum, operands: Operands, match: Match) -> Requantized:
    sums = _centred(operator, operands[0], match).sum(operator.axes, np.int64)
    return _rescaled(operator, wrap_int32(np.reshape(sums, operator.output.shape)), match)


@_compute.register
def _add(operator: ops.Add, operands: Operands, match: Match) -> Requantized:
    first, second = (codes.view(np.uint8) for codes in operands)
    terms = pairs.add_terms(operator, match)
    sums = wrap_int32(terms.first.take(first) + terms.second.take(second)) if terms else None
    table = pairs.pair_tables(operator, match)[0]
    return sums, np.asarray(table.take(first.astype(np.intp) << 8 | second))


@_compute.register
def _multiply(operator: ops.Multiply, operands: Operands, match: Match) -> Requantized:
    first = tensors.centre(operands[0], operator.input.zero_point)
    second = tensors.centre(operands[1], operator.second.zero_point)
    products, tables = np.asarray(first * second), pairs.pair_tables(operator, match)
    if not tables:
        return _rescaled(operator, products, match)
    return products, np.asarray(tables[0][operands[0].view(np.uint8), operands[1].view(np.uint8)])


@_compute.register
def _extremum(operator: ops.Extremum, operands: Operands, match: Match) -> Requantized:
    tables = pairs.extremum_tables(operator, match)
    first, second = (t[codes.view(np.uint8)] for t, codes in zip(tables, operands, strict=True))
    return _passed_on(operator, floats.combine(operator, first, second))


@_compute.register
def _squared_difference(
    operator: SquaredDifference, operands: Operands, match: Match
) -> Requantized:
    first, second = (codes.view(np.uint8) for codes in operands)
    return None, np.asarray(pairs.pair_tables(operator, match)[0][first, second])


@_compute.register
def _matmul(operator: MatMul, operands: Operands, match: Match) -> Requantized:
    coded = zip(operands, operator.operands, strict=True)
    # float64 holds these sums exactly, and multiplies matrices much faster than int64.
    first, second = (codes.astype(np.float64) - tensor.zero_point for codes, tensor in coded)
    return _rescaled(operator, wrap_int32(first @ second), match)


@_compute.register
def _function(operator: Function, operands: Operands, match: Match) -> Requantized:
    tables = rules.code_table(operator, match)
    return _passed_on(operator, apply_tables(operator, tables, operands[0]))


@_compute.register
def _requantize(operator: ops.Requantize, operands: Operands, match: Match) -> Requantized:
    return _rescaled(operator, _centred(operator, operands[0], match), match)


@_compute.register
def _movement(operator: Movement, operands: Operands, match: Match) -> Requantized:
    return _passed_on(operator, operator.move(operands))
