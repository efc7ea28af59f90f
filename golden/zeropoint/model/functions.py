"""Functions of one tensor and of constants, which are a table of 256 for each channel."""

import math
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from zeropoint.model.operators import Operator, broadcast_shape
from zeropoint.model.tensor import Array, Shape, Tensor, require, show_shape

TERM_LIMIT = 64
TABLE_LIMIT = 8192


class Formula(Enum):
    """The values name the arguments."""

    ABS = "abs(x)"
    ADD = "x + y"
    CEIL = "ceil(x)"
    CLIP = "clip(x, lower, upper)"
    COS = "cos(x)"
    DIVIDE = "x / y"
    ELU = "elu(x, alpha)"
    EQUAL = "x == y"
    ERF = "erf(x)"
    EXP = "exp(x)"
    FLOOR = "floor(x)"
    GELU = "gelu(x)"
    GELU_BY_TANH = "gelu_by_tanh(x)"
    GREATER = "x > y"
    GREATER_EQUAL = "x >= y"
    HARD_SIGMOID = "hard_sigmoid(x, alpha, beta)"
    HARD_SWISH = "hard_swish(x)"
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
    ROUND = "round(x)"
    RSQRT = "1 / sqrt(x)"
    SELU = "selu(x, alpha, gamma)"
    SIGN = "sign(x)"
    SIN = "sin(x)"
    SOFTPLUS = "softplus(x)"
    SOFTSIGN = "softsign(x)"
    SQRT = "sqrt(x)"
    SQUARE = "x * x"
    SUBTRACT = "x - y"
    TANH = "tanh(x)"


COMPARISONS = {
    Formula.EQUAL: np.equal,
    Formula.GREATER: np.greater,
    Formula.GREATER_EQUAL: np.greater_equal,
    Formula.NOT_EQUAL: np.not_equal,
}


@dataclass(frozen=True, eq=False)
class Term:
    """A formula of other terms and of constants. None stands for the operator's input."""

    formula: Formula
    arguments: tuple["Term | Tensor | None", ...] = (None,)

    def __post_init__(self) -> None:
        require(
            len(self.terms) <= TERM_LIMIT,
            f"it ends a chain of {len(self.terms)} operators on floats; the limit is {TERM_LIMIT}",
        )

    @cached_property
    def terms(self) -> tuple["Term", ...]:
        """All its terms, each after those that it reads. It is itself the last."""
        inner = (each for each in self.arguments if isinstance(each, Term))
        return *dict.fromkeys(term for each in inner for term in each.terms), self

    @property
    def constants(self) -> list[Tensor]:
        arguments = (each for term in self.terms for each in term.arguments)
        return list(dict.fromkeys(each for each in arguments if isinstance(each, Tensor)))


class Variants(NamedTuple):
    """The distinct sets of values that a function's constants take together."""

    values: dict[Tensor, Array]  # each a column, with a row for each set
    numbers: Array  # the set of each element; it broadcasts against the input


@dataclass(frozen=True, eq=False, kw_only=True)
class Function(Operator):
    """Element by element. The constants are floats or codes, and broadcast against the input."""

    term: Term

    def check_types(self) -> None:
        super().check_types()
        for constant in self.term.constants:
            is_void = np.isnan(constant.constant).any() if constant.is_float else not constant.scale
            require(not is_void, f"{constant.label} holds NaN or has scale 0")

    def output_shape(self) -> Shape:
        shape = self.input.shape
        for constant in self.term.constants:
            require(
                broadcast_shape(shape, constant.shape) == shape,
                f"its constant of shape {show_shape(constant.shape)} is larger than its input",
            )
        count = int(self.variants.numbers.max()) + 1
        require(count <= TABLE_LIMIT, f"it needs {count:,} tables; the limit is {TABLE_LIMIT:,}")
        return shape

    @cached_property
    def variants(self) -> Variants:
        constants = self.term.constants
        shape = np.broadcast_shapes((1,) * len(self.input.shape), *(c.shape for c in constants))
        columns = [np.broadcast_to(each.constant, shape).ravel() for each in constants]
        index, firsts = np.zeros(math.prod(shape), np.int64), np.zeros(1, np.int64)
        for column in columns:
            keys = index * len(column) + np.unique(column, return_inverse=True)[1]
            _, firsts, index = np.unique(keys, return_index=True, return_inverse=True)
        pairs = zip(constants, columns, strict=True)
        return Variants({each: own[firsts, None] for each, own in pairs}, index.reshape(shape))


def float_constant(name: str, values: Array | float) -> Tensor:
    data = np.asarray(values, np.float32)
    return Tensor(name, data.shape, data.dtype, data=data)
