"""The formulas of the host's elementwise operators. Each has a C kernel named after its value."""

import math
from collections.abc import Callable
from enum import Enum

import numpy as np

from zeropoint.model.tensor import Array


class Unary(Enum):
    """Of one float. It is computed in float64, and rounded once."""

    ABS = "abs"
    CEIL = "ceil"
    COS = "cos"
    ELU = "elu"
    ERF = "erf"
    EXP = "exp"
    FLOOR = "floor"
    GELU = "gelu"
    GELU_BY_TANH = "gelu_by_tanh"
    HARD_SWISH = "hard_swish"
    IDENTITY = "identity"  # with an activation, a clamp
    LOG = "log"
    LOGISTIC = "logistic"
    NEGATE = "negate"
    RECIPROCAL = "reciprocal"
    ROUND = "round"
    RSQRT = "rsqrt"
    SIN = "sin"
    SOFTPLUS = "softplus"
    SQRT = "sqrt"
    SQUARE = "square"
    TANH = "tanh"


class Operation(Enum):
    """Of two floats or two integers. Integers wrap."""

    ADD = "add"
    DIVIDE = "divide"  # integers, towards zero
    FLOOR_DIVIDE = "floor_divide"
    FLOOR_MODULO = "floor_modulo"
    MAXIMUM = "maximum"
    MINIMUM = "minimum"
    MULTIPLY = "multiply"
    POWER = "power"
    PRELU = "prelu"
    REMAINDER = "remainder"  # with the dividend's sign
    SQUARED_DIFFERENCE = "squared_difference"
    SUBTRACT = "subtract"


_erf, _erfc = (np.vectorize(each, otypes=[np.float64]) for each in (math.erf, math.erfc))
_TANH_SLOPE = math.sqrt(2 / math.pi)

FUNCTIONS: dict[Unary, Callable[[Array], Array]] = {
    Unary.ABS: np.abs,
    Unary.CEIL: np.ceil,
    Unary.COS: np.cos,
    Unary.ELU: lambda x: np.where(x < 0, np.expm1(x), x),
    Unary.ERF: _erf,
    Unary.EXP: np.exp,
    Unary.FLOOR: np.floor,
    Unary.GELU: lambda x: x / 2 * _erfc(-x * math.sqrt(0.5)),
    # (1 + tanh(u)) / 2 is the logistic of 2u, which does not cancel.
    Unary.GELU_BY_TANH: lambda x: x / (1 + np.exp(-2 * _TANH_SLOPE * (x + 0.044715 * x**3))),
    Unary.HARD_SWISH: lambda x: x * np.clip(x + 3, 0, 6) / 6,
    Unary.IDENTITY: lambda x: x,
    Unary.LOG: np.log,
    Unary.LOGISTIC: lambda x: 1 / (1 + np.exp(-x)),
    Unary.NEGATE: np.negative,
    Unary.RECIPROCAL: lambda x: 1 / x,
    Unary.ROUND: np.rint,
    Unary.RSQRT: lambda x: 1 / np.sqrt(x),
    Unary.SIN: np.sin,
    Unary.SOFTPLUS: lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    Unary.SQRT: np.sqrt,
    Unary.SQUARE: np.square,
    Unary.TANH: np.tanh,
}

Formula = Callable[[Array, Array], Array]
_OF_ANY_NUMBERS: dict[Operation, Formula] = {
    Operation.ADD: np.add,
    Operation.MAXIMUM: lambda a, b: np.where(a > b, a, b),
    Operation.MINIMUM: lambda a, b: np.where(a < b, a, b),
    Operation.MULTIPLY: np.multiply,
    Operation.SUBTRACT: np.subtract,
}
OF_FLOATS: dict[Operation, Formula] = _OF_ANY_NUMBERS | {
    Operation.DIVIDE: np.divide,
    Operation.FLOOR_DIVIDE: lambda a, b: np.floor(a.astype(np.float64) / b),
    Operation.POWER: lambda a, b: np.power(a.astype(np.float64), b),
    Operation.PRELU: lambda a, b: np.where(a < 0, a * b, a),
    Operation.SQUARED_DIFFERENCE: lambda a, b: np.square(a - b),
}
INTEGER_DIVISIONS: dict[Operation, Formula] = {
    Operation.DIVIDE: lambda a, b: (a - np.fmod(a, b)) // b,
    Operation.FLOOR_DIVIDE: np.floor_divide,
    Operation.FLOOR_MODULO: np.mod,
    Operation.REMAINDER: np.fmod,
}
OF_INTEGERS = _OF_ANY_NUMBERS | INTEGER_DIVISIONS
