"""The formulas of elementwise operators. Those that the host has are named so in C too."""

import math
from collections.abc import Callable
from enum import Enum

import numpy as np

from zeropoint.model.tensor import Array


class Formula(Enum):
    """The values name the arguments."""

    ABS = "abs(x)"
    ADD = "x + y"
    CEIL = "ceil(x)"
    CLIP = "clip(x, lower, upper)"
    COS = "cos(x)"
    DIVIDE = "x / y"  # of integers, towards zero
    ELU = "elu(x, alpha)"
    EQUAL = "x == y"
    ERF = "erf(x)"
    EXP = "exp(x)"
    FLOOR = "floor(x)"
    FLOOR_DIVIDE = "x // y"
    FLOOR_MODULO = "x % y"
    GELU = "gelu(x)"
    GELU_BY_TANH = "gelu_by_tanh(x)"
    GREATER = "x > y"
    GREATER_EQUAL = "x >= y"
    HARD_SIGMOID = "hard_sigmoid(x, alpha, beta)"
    HARD_SWISH = "hard_swish(x)"
    IDENTITY = "x"  # with an activation, a clamp
    LEAKY_RELU = "leaky_relu(x, slope)"
    LISTED = "reals[x]"  # a `Function` has the values
    LOG = "log(x)"
    LOGISTIC = "logistic(x)"
    MAXIMUM = "max(x, y)"
    MINIMUM = "min(x, y)"
    MISH = "mish(x)"
    MULTIPLY = "x * y"
    NEGATE = "-x"
    NOT_EQUAL = "x != y"
    POWER = "x ** y"
    PRELU = "prelu(x, slope)"
    RECIPROCAL = "1 / x"
    REMAINDER = "fmod(x, y)"  # with the dividend's sign
    ROUND = "round(x)"
    RSQRT = "1 / sqrt(x)"
    SELU = "selu(x, alpha, gamma)"
    SIGN = "sign(x)"
    SIN = "sin(x)"
    SOFTPLUS = "softplus(x)"
    SOFTSIGN = "softsign(x)"
    SQRT = "sqrt(x)"
    SQUARE = "x * x"
    SQUARED_DIFFERENCE = "(x - y) ** 2"
    SUBTRACT = "x - y"
    TANH = "tanh(x)"


COMPARISONS = {
    Formula.EQUAL: np.equal,
    Formula.GREATER: np.greater,
    Formula.GREATER_EQUAL: np.greater_equal,
    Formula.NOT_EQUAL: np.not_equal,
}


_erf, _erfc = (np.vectorize(each, otypes=[np.float64]) for each in (math.erf, math.erfc))
_TANH_SLOPE = math.sqrt(2 / math.pi)

# Of one float. Each is computed in float64, and rounded once.
FUNCTIONS: dict[Formula, Callable[[Array], Array]] = {
    Formula.ABS: np.abs,
    Formula.CEIL: np.ceil,
    Formula.COS: np.cos,
    Formula.ELU: lambda x: np.where(x < 0, np.expm1(x), x),
    Formula.ERF: _erf,
    Formula.EXP: np.exp,
    Formula.FLOOR: np.floor,
    Formula.GELU: lambda x: x / 2 * _erfc(-x * math.sqrt(0.5)),
    # (1 + tanh(u)) / 2 is the logistic of 2u, which does not cancel.
    Formula.GELU_BY_TANH: lambda x: x / (1 + np.exp(-2 * _TANH_SLOPE * (x + 0.044715 * x**3))),
    Formula.HARD_SWISH: lambda x: x * np.clip(x + 3, 0, 6) / 6,
    Formula.IDENTITY: lambda x: x,
    Formula.LOG: np.log,
    Formula.LOGISTIC: lambda x: 1 / (1 + np.exp(-x)),
    Formula.NEGATE: np.negative,
    Formula.RECIPROCAL: lambda x: 1 / x,
    Formula.ROUND: np.rint,
    Formula.RSQRT: lambda x: 1 / np.sqrt(x),
    Formula.SIN: np.sin,
    Formula.SOFTPLUS: lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    Formula.SQRT: np.sqrt,
    Formula.SQUARE: np.square,
    Formula.TANH: np.tanh,
}

_OfTwo = Callable[[Array, Array], Array]  # integers wrap
_OF_ANY_NUMBERS: dict[Formula, _OfTwo] = {
    Formula.ADD: np.add,
    Formula.MAXIMUM: lambda a, b: np.where(a > b, a, b),
    Formula.MINIMUM: lambda a, b: np.where(a < b, a, b),
    Formula.MULTIPLY: np.multiply,
    Formula.SUBTRACT: np.subtract,
}
OF_FLOATS: dict[Formula, _OfTwo] = _OF_ANY_NUMBERS | {
    Formula.DIVIDE: np.divide,
    Formula.FLOOR_DIVIDE: lambda a, b: np.floor(a.astype(np.float64) / b),
    Formula.POWER: lambda a, b: np.power(a.astype(np.float64), b),
    Formula.PRELU: lambda a, b: np.where(a < 0, a * b, a),
    Formula.SQUARED_DIFFERENCE: lambda a, b: np.square(a - b),
}
INTEGER_DIVISIONS: dict[Formula, _OfTwo] = {
    Formula.DIVIDE: lambda a, b: (a - np.fmod(a, b)) // b,
    Formula.FLOOR_DIVIDE: np.floor_divide,
    Formula.FLOOR_MODULO: np.mod,
    Formula.REMAINDER: np.fmod,
}
OF_INTEGERS = _OF_ANY_NUMBERS | INTEGER_DIVISIONS
