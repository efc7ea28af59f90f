"""How far a runtime's floats can be from golden's, where its own library decides the last bits.

The bounds of sums hold for any order. Those of functions are wider than any error that was seen.
"""

import itertools
from collections.abc import Mapping, Sequence
from functools import singledispatch

import numpy as np

from zeropoint.model import host_operators as host
from zeropoint.model import operators as ops
from zeropoint.model.formulas import OF_FLOATS, OF_INTEGERS, Formula
from zeropoint.model.movement import Movement
from zeropoint.model.tensor import Array, Tensor

_ULP = 2.0**-23  # of a float32, at most, relative to its value
_LIBRARY_ERROR = 4 * _ULP
_SMALLEST = 2.0**-125  # libraries flush to zero near the least normal float

_ROUNDED_ONCE = {
    *(Formula.ABS, Formula.CEIL, Formula.FLOOR, Formula.IDENTITY, Formula.NEGATE),
    *(Formula.ROUND, Formula.SQUARE, *({*OF_FLOATS, *OF_INTEGERS} - {Formula.POWER})),
}
# The others' errors do not shrink with their results.
_RELATIVE = {Formula.EXP, Formula.RECIPROCAL, Formula.RSQRT, Formula.SQRT, Formula.POWER}
_GROWING = {Formula.GELU, Formula.GELU_BY_TANH, Formula.COS, Formula.SIN}  # with the input
_AS_POWER_OF_TWO = {Formula.EXP, Formula.POWER}  # whose exponent is itself rounded

Arrays = Sequence[Array]


def has_own_last_bits(operator: ops.Operator) -> bool:
    """Whether IEEE 754 leaves its result open."""
    if isinstance(operator, host.FloatFunction | host.Arithmetic):
        return _formula(operator) not in _ROUNDED_ONCE
    if isinstance(operator, host.FloatReduce):
        return operator.statistic not in (host.Statistic.MAXIMUM, host.Statistic.MINIMUM)
    sums = host.FloatDense | host.LogSoftmax | host.RealSums | ops.Softmax
    return isinstance(operator, sums) and operator.output.is_float


def float_errors(
    operators: Sequence[ops.Operator], values: Mapping[Tensor, Array]
) -> dict[Tensor, Array]:
    """For each float that can differ though all codes before it are equal: by how much."""
    errors: dict[Tensor, Array] = {}
    for operator in operators:
        inherits = any(operand in errors for operand in operator.operands)
        if operator.output.is_float and (inherits or has_own_last_bits(operator)):
            operands = [values[t] if t.data is None else t.data for t in operator.operands]
            pairs = zip(operator.operands, operands, strict=True)
            before = [errors.get(tensor, np.zeros(np.shape(each))) for tensor, each in pairs]
            result = values[operator.output].astype(np.float64)
            with np.errstate(all="ignore"):
                error = _error(operator, operands, before, result) + _ULP * np.abs(result)
            errors[operator.output] = np.where(np.isfinite(error), error + _SMALLEST, np.inf)
    return errors


def _formula(operator: host.FloatFunction | host.Arithmetic) -> Formula:
    return operator.function if isinstance(operator, host.FloatFunction) else operator.operation


@singledispatch
def _error(operator: ops.Operator, operands: Arrays, errors: Arrays, result: Array) -> Array:
    """Before the result's own rounding. `errors` are those of the operands."""
    raise NotImplementedError(type(operator).__name__)


@_error.register
def _moved(operator: Movement, operands: Arrays, errors: Arrays, result: Array) -> Array:
    """The difference leaves out what it pads with."""
    return np.asarray(operator.move(errors) - operator.move([np.zeros_like(e) for e in errors]))


@_error.register
def _picked(
    operator: host.IndexedGather | host.Cast, operands: Arrays, errors: Arrays, result: Array
) -> Array:
    return operator.compute([errors[0], *operands[1:]])


@_error.register
def _selected(operator: host.Select, operands: Arrays, errors: Arrays, result: Array) -> Array:
    return operator.compute([operands[0], *errors[1:]])


@_error.register
def _ranked(operator: host.TopK, operands: Arrays, errors: Arrays, result: Array) -> Array:
    return np.broadcast_to(errors[0].max(operator.axis, keepdims=True), result.shape)


@_error.register
def _real_sums(operator: host.RealSums, operands: Arrays, errors: Arrays, result: Array) -> Array:
    return np.broadcast_to(operator.slack, result.shape)


@_error.register
def _elementwise(
    operator: host.FloatFunction | host.Arithmetic, operands: Arrays, errors: Arrays, result: Array
) -> Array:
    ends = [np.array([x - e, x + e], np.float32) for x, e in zip(operands, errors, strict=True)]
    corners = [operator.compute(corner) for corner in itertools.product(*ends)]
    error = np.abs(np.array(corners) - result).max(0)
    if not has_own_last_bits(operator):
        return np.asarray(error)
    formula = _formula(operator)
    size = np.abs(result) if formula in _RELATIVE else np.maximum(np.abs(result), 1)
    size = np.maximum(size, np.abs(operands[0])) if formula in _GROWING else size
    if formula in _AS_POWER_OF_TWO:
        error = error + _ULP * size * np.abs(np.log(np.maximum(size, _SMALLEST)))
    return np.asarray(error + _LIBRARY_ERROR * size)


@_error.register
def _reduced(operator: host.FloatReduce, operands: Arrays, errors: Arrays, result: Array) -> Array:
    rows, inherited = np.abs(operator.rows(operands[0])), operator.rows(errors[0])
    if not has_own_last_bits(operator):
        return np.asarray(inherited.max(-1))
    terms = inherited + _ULP * (rows.shape[-1] + 4) * rows
    return np.asarray(
        terms.mean(-1) if operator.statistic == host.Statistic.MEAN else terms.sum(-1)
    )


@_error.register
def _dense(operator: host.FloatDense, operands: Arrays, errors: Arrays, result: Array) -> Array:
    depth = operator.weights.shape[1]
    share = _ULP * (depth + 2)
    terms = (errors[0] + share * np.abs(operands[0])).reshape(-1, depth)
    biases = np.abs(operator.bias.constant.ravel()) if operator.bias else 0
    return np.reshape(terms @ np.abs(operator.weights.constant).T + share * biases, result.shape)


@_error.register
def _softmax(
    operator: host.LogSoftmax | ops.Softmax, operands: Arrays, errors: Arrays, result: Array
) -> Array:
    beta = operator.beta if isinstance(operator, ops.Softmax) else 1.0
    exponents = (errors[0] + _ULP * np.abs(operands[0])).max(-1, keepdims=True) * beta
    of_logarithm = 2 * exponents + 2 * _LIBRARY_ERROR + _ULP * result.shape[-1]
    if isinstance(operator, ops.Softmax):
        return np.asarray(np.expm1(of_logarithm) * result)
    return np.broadcast_to(of_logarithm, result.shape)
