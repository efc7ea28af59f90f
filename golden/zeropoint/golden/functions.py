"""A function's real value at each input code, and how far a runtime's float32 can be from it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from zeropoint.golden.floats import dequantize
from zeropoint.model.formulas import COMPARISONS, FUNCTIONS, OF_FLOATS, Formula
from zeropoint.model.functions import Function, Term
from zeropoint.model.tensor import Array, Tensor, all_codes

_ROUNDING = 2.0**-24
_LIBRARY_ROUNDINGS = 6  # of a function that is approximated for speed


class _Arithmetic(NamedTuple):
    """`size` is what a library's error is a share of. Without it, IEEE 754 fixes every bit."""

    value: Callable[..., Array]
    size: Callable[..., Array | float] | None = None


def _elu(x: Array, alpha: Array) -> Array:
    return np.where(x < 0, alpha * np.expm1(x), x)


def _as_number(compare: Callable[[Array, Array], Array], x: Array, y: Array) -> Array:
    return compare(x, y).astype(x.dtype)


def _only_result(*_: Array) -> float:
    return 0.0


def _one(*_: Array) -> float:
    return 1.0


_ARITHMETIC = {
    **{formula: _Arithmetic(partial(_as_number, own)) for formula, own in COMPARISONS.items()},
    Formula.ABS: _Arithmetic(np.abs),
    Formula.ADD: _Arithmetic(np.add),
    Formula.CEIL: _Arithmetic(np.ceil),
    Formula.CLIP: _Arithmetic(np.clip),
    Formula.COS: _Arithmetic(np.cos, _one),
    Formula.DIVIDE: _Arithmetic(np.divide),
    Formula.ELU: _Arithmetic(_elu, lambda x, alpha: np.abs(alpha) * (x < 0)),
    Formula.ERF: _Arithmetic(FUNCTIONS[Formula.ERF], _one),
    Formula.EXP: _Arithmetic(np.exp, _only_result),
    Formula.FLOOR: _Arithmetic(np.floor),
    Formula.GELU: _Arithmetic(FUNCTIONS[Formula.GELU], np.abs),
    Formula.GELU_BY_TANH: _Arithmetic(FUNCTIONS[Formula.GELU_BY_TANH], np.abs),
    Formula.HARD_SIGMOID: _Arithmetic(lambda x, alpha, beta: np.clip(x * alpha + beta, 0, 1)),
    Formula.HARD_SWISH: _Arithmetic(lambda x: x * np.clip(x / 6 + 0.5, 0, 1), np.abs),
    Formula.LEAKY_RELU: _Arithmetic(OF_FLOATS[Formula.PRELU]),
    Formula.LOG: _Arithmetic(np.log, _one),
    Formula.LOGISTIC: _Arithmetic(FUNCTIONS[Formula.LOGISTIC], _one),
    Formula.MAXIMUM: _Arithmetic(np.maximum),
    Formula.MINIMUM: _Arithmetic(np.minimum),
    Formula.MISH: _Arithmetic(lambda x: x * np.tanh(FUNCTIONS[Formula.SOFTPLUS](x)), np.abs),
    Formula.MULTIPLY: _Arithmetic(np.multiply),
    Formula.NEGATE: _Arithmetic(np.negative),
    Formula.POWER: _Arithmetic(np.power, _only_result),
    Formula.PRELU: _Arithmetic(OF_FLOATS[Formula.PRELU]),
    Formula.RECIPROCAL: _Arithmetic(np.reciprocal, _only_result),
    Formula.ROUND: _Arithmetic(np.rint),
    Formula.RSQRT: _Arithmetic(FUNCTIONS[Formula.RSQRT], _only_result),
    Formula.SELU: _Arithmetic(
        lambda x, alpha, gamma: gamma * _elu(x, alpha), lambda x, a, g: np.abs(a * g) * (x < 0)
    ),
    Formula.SIGN: _Arithmetic(np.sign),
    Formula.SIN: _Arithmetic(np.sin, _one),
    Formula.SOFTPLUS: _Arithmetic(FUNCTIONS[Formula.SOFTPLUS], _one),
    Formula.SOFTSIGN: _Arithmetic(lambda x: x / (1 + np.abs(x)), _only_result),
    Formula.SQRT: _Arithmetic(np.sqrt, _only_result),
    Formula.SQUARE: _Arithmetic(np.square),
    Formula.SUBTRACT: _Arithmetic(np.subtract),
    Formula.TANH: _Arithmetic(np.tanh, _one),
}
Values = dict[Term | Tensor | None, Array]


def has_fixed_bits(operator: Function) -> bool:
    """Whether it is one step, and that one has the same float32 result everywhere."""
    return len(operator.term.terms) == 1 and _ARITHMETIC[operator.term.formula].size is None


def _reals(codes: Array, coded_as: Tensor, precision: type) -> Array:
    if coded_as.is_float:
        return codes.astype(precision)
    if precision is np.float32:
        return dequantize(codes, coded_as)
    return (codes.astype(np.float64) - coded_as.zero_point) * coded_as.scale


def _evaluate(operator: Function, precision: type) -> Values:
    source = operator.input
    values: Values = {None: _reals(all_codes(source.dtype)[None], source, precision)}
    for constant, column in operator.variants.values.items():
        values[constant] = _reals(column, constant, precision)
    for term in operator.term.terms:
        function, size = _ARITHMETIC[term.formula]
        inner = np.float64 if size else precision
        arguments: list[Array] = [values[each].astype(inner) for each in term.arguments]
        values[term] = function(*arguments).astype(precision)
    return values


def function_values(operator: Function, precision: type = np.float32) -> Array:
    """[variant, code], in the order of `all_codes`. Each step is rounded to `precision`."""
    if operator.reals is not None:
        return operator.reals[None].astype(precision)
    with np.errstate(all="ignore"):
        return _evaluate(operator, precision)[operator.term]


def function_errors(operator: Function) -> Array:
    """Bounds on a runtime's distance from `function_values`, however it fuses the steps."""
    with np.errstate(all="ignore"):
        values = {
            key: own.astype(np.float64) for key, own in _evaluate(operator, np.float32).items()
        }
        errors = {key: np.zeros(1) for key in values}
        for term in operator.term.terms:
            (function, size), result = _ARITHMETIC[term.formula], np.abs(values[term])
            arguments = [values[each] for each in term.arguments]
            roundings = _LIBRARY_ROUNDINGS * (result + size(*arguments)) if size else 2 * result
            error, centre = roundings * _ROUNDING, function(*arguments)
            for n, each in enumerate(term.arguments):
                if isinstance(each, Term):
                    ends = (arguments[n] - errors[each], arguments[n] + errors[each])
                    moved = [function(*arguments[:n], end, *arguments[n + 1 :]) for end in ends]
                    error = error + np.abs(np.array(moved) - centre).max(0)
            errors[term] = np.where(np.isfinite(result), np.nan_to_num(error, nan=np.inf), 0)
    return errors[operator.term]


def apply_tables(operator: Function, tables: Array, codes: Array) -> Array:
    rows = operator.variants.numbers if len(tables) > 1 else 0  # which is twice as fast
    return np.asarray(tables[rows, codes.view(np.uint8)])
