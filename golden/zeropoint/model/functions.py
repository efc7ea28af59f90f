"""Functions of one code and of constants, which are a table of 256 for each channel."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from zeropoint.model.formulas import Formula
from zeropoint.model.operators import Operator, Origin, broadcast_shape
from zeropoint.model.tensor import (
    Array,
    Quantization,
    Shape,
    Tensor,
    centred_codes,
    code_range,
    require,
    show_shape,
)

TERM_LIMIT = 64
TABLE_LIMIT = 8192
# The activation functions for which the runtimes have integer kernels, by their usual names.
CURVES = {
    Formula.LOGISTIC: "logistic",
    Formula.TANH: "tanh",
    Formula.LEAKY_RELU: "leaky ReLU",
    Formula.HARD_SWISH: "hard swish",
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


LISTED = Term(Formula.LISTED)


class Variants(NamedTuple):
    """The distinct sets of values that a function's constants take together."""

    values: dict[Tensor, Array]  # each a column, with a row for each set
    numbers: Array  # the set of each element; it broadcasts against the input


@dataclass(frozen=True, eq=False, kw_only=True)
class Function(Operator):
    """Element by element. The constants are floats or codes, and broadcast against the input."""

    term: Term
    # Only if the term is LISTED:
    reals: Array | None = None  # float32: its value at each of `all_codes`
    island: tuple[Operator, ...] = ()  # the host operators that it stands for, if any
    is_approximate: bool = False  # it has a part, such as exp, whose last bits are a library's own

    @property
    def formula(self) -> Formula | None:
        """If its term is one step."""
        return self.term.formula if len(self.term.terms) == 1 else None

    @property
    def slope(self) -> float:
        """Of a leaky ReLU."""
        return float(self.term.constants[0].constant) if self.formula == Formula.LEAKY_RELU else 0.0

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


def mirrored(origin: Origin, source: Tensor) -> Function:
    """The negative of each value, in codes of the opposite order. Twice gives the first codes."""
    zero_point = sum(code_range(source.dtype)) - source.zero_point
    coding = Quantization.of(source.scale, zero_point)
    output = Tensor(f"{source.name} (negated)", source.shape, source.dtype, coding)
    reals = (-centred_codes(source) * source.scale).astype(np.float32)
    return Function(term=LISTED, origin=origin, input=source, output=output, reals=reals)


def curve_term(formula: Formula, slope: float = 0.0) -> Term:
    """Of one of CURVES. Only a leaky ReLU has a slope, below zero."""
    require(math.isfinite(slope), f"its slope is {slope}")
    is_leaky = formula == Formula.LEAKY_RELU
    return Term(formula, (None, float_constant("slope", slope)) if is_leaky else (None,))
