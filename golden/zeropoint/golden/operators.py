"""Each operator's accumulator. The stages after it are the same for all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatch

from zeropoint.golden import rules, tensors
from zeropoint.golden.match import Match
from zeropoint.model import operators as ops
from zeropoint.model.tensor import Array
from zeropoint.model.window import Window


@dataclass(frozen=True)
class Stages:
    """A layer's values after each stage. A stage with nothing to do repeats the one before."""

    acc: Array  # int32, bias included
    requant: Array  # saturated to the code type
    relu: Array  # within the activation's bounds
    pool: Array  # the output


def run_operator(operator: ops.Operator, operands: Sequence[Array], match: Match) -> Stages:
    output = operator.output
    accumulator = accumulate(operator, operands, match)
    rule = rules.rescale(operator, match)
    requantized = tensors.requantize(accumulator, rule, output.zero_point, output.dtype)
    activated = tensors.relu(requantized, *rules.activation_range(operator, match))
    if isinstance(operator, ops.MaxPool) and operator.is_2x2:
        return Stages(accumulator, requantized, activated, tensors.max_pool(activated, operator.window))
    return Stages(accumulator, requantized, activated, activated)


@singledispatch
def accumulate(operator: ops.Operator, operands: Sequence[Array], match: Match) -> Array:
    raise NotImplementedError(type(operator).__name__)


def _centred_weights(operator: ops.Weighted) -> Array:
    weights = operator.weights
    by_channel = weights.codes.zero_points.reshape(-1, *[1] * (len(weights.shape) - 1))
    return tensors.centre(weights.constant, by_channel)


@accumulate.register
def _conv(operator: ops.Conv, operands: Sequence[Array], match: Match) -> Array:
    centred = tensors.centre(operands[0], operator.input.zero_point)
    weights, biases = _centred_weights(operator), operator.biases()
    return tensors.convolve(centred, weights, biases, operator.window, operator.groups)


@accumulate.register
def _dense(operator: ops.Dense, operands: Sequence[Array], match: Match) -> Array:
    weights = _centred_weights(operator)[:, None, None, :]
    rows = tensors.centre(operands[0], operator.input.zero_point).reshape(1, 1, -1, weights.shape[3])
    return tensors.convolve(rows, weights, operator.biases(), Window()).reshape(operator.output.shape)


@accumulate.register
def _max_pool(operator: ops.MaxPool, operands: Sequence[Array], match: Match) -> Array:
    codes = operands[0] if operator.is_2x2 else tensors.max_pool(operands[0], operator.window)
    return tensors.centre(codes, operator.input.zero_point)


@accumulate.register
def _requantize(operator: ops.Requantize, operands: Sequence[Array], match: Match) -> Array:
    return tensors.centre(operands[0], operator.input.zero_point)
