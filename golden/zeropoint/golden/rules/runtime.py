"""The terms in which a runtime's module states its rules, and when they are exact."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, NoReturn

from zeropoint.golden.floats import SoftmaxParts
from zeropoint.golden.resampling import Taps
from zeropoint.golden.rounding import IDENTITY, Integers, Rescale
from zeropoint.model.arithmetic import MatMul
from zeropoint.model.functions import Function
from zeropoint.model.inexact import Deviation
from zeropoint.model.model import Model
from zeropoint.model.movement import Movement
from zeropoint.model.operators import Add, Operator, Softmax, Weighted
from zeropoint.model.tensor import Array, Quantization, Tensor, centred_codes, require

ProductRescale = Callable[[float, Array, float], Rescale]  # m = first * second / output


class Context:
    """What a condition can see besides its operator: the model, and each tensor's neighbours."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.writers = {operator.output: operator for operator in model.graph.operators}
        self.readers: dict[Tensor, list[Operator]] = defaultdict(list)
        for operator in model.graph.operators:
            for operand in operator.operands:
                self.readers[operand].append(operator)


class Terms(NamedTuple):
    """An add that scales each operand on its own, and rescales the sum or else its square."""

    first: Integers  # in the order of `all_codes`
    second: Integers
    rescale: Rescale


def absent(operator: Operator, *_: object) -> NoReturn:
    raise NotImplementedError(f"the rule for {type(operator).__name__} lacks this part")


class Rule(NamedTuple):
    """A runtime's arithmetic for one class of operator, and the conditions on it."""

    rescale: Callable[[Any], Rescale] = absent  # from the accumulator to the output
    average: Callable[[Any, int], Rescale] = absent  # from a sum of that many values
    taps: Callable[[Any, int], Taps] = absent  # of a bilinear resize, along axis 1 or 2
    terms: Callable[[Any], Terms | None] = lambda _: None  # None: the sum is no integer
    # The output for each code or pair of codes. A leading axis lists what other CPUs give.
    table: Callable[[Any], Array] = absent
    why_tables_differ: Callable[[Any], str] = absent  # if it lists several
    softmax: Callable[[Softmax, Integers], SoftmaxParts] = absent
    output_coding: Callable[[Any], Tensor] = lambda operator: operator.output
    on_raw_codes: Callable[[Any], bool] = lambda _: False  # with no zero point taken or added
    corrects_pairs: bool = False  # whether extra passes put right what the core's formula misses
    # Named conditions. Each gives None if it holds, and else the refusal or the deviation.
    requires: Sequence[Callable[[Any, Context], str | None]] = ()
    exact_if: Sequence[Callable[[Any, Context], Deviation | None]] = ()
    # Each describes inputs for which the runtime aborts or has no defined result, if there are any.
    fails_on: Sequence[Callable[[Any, Context], str | None]] = ()


class OtherReleases(NamedTuple):
    """The releases of a runtime for which a model's rules do not hold."""

    side: Literal["before", "from"]
    number: tuple[int, ...]
    difference: str

    def __str__(self) -> str:
        return f"releases {self.side} {'.'.join(map(str, self.number))} {self.difference}"

    def include(self, release: str) -> bool:
        is_earlier = tuple(map(int, re.findall(r"\d+", release))) < self.number
        return is_earlier == (self.side == "before")


class Runtime(NamedTuple):
    """One runtime's rules, by an operator's class or a function's formula. Others are refused."""

    rules: Mapping[Any, Rule]
    product_rescale: ProductRescale
    quantize: Callable[[Array, Array, Array], Array]  # reals, scales, zero points: centred codes
    bound_code: Callable[[Operator, float], int]  # of a finite bound of the activation
    sum_rescale: Callable[[Quantization, float], Rescale] | None = None  # if not as a product
    exact_if: Sequence[Callable[[Context], Deviation | None]] = ()  # of the whole model
    # The CPUs and builds for which the rules hold, and what the others do.
    platform: Callable[[Context], str | None] = lambda _: None
    other_releases: Callable[[Context], Iterable[OtherReleases]] = lambda _: ()

    def rule(self, operator: Operator) -> Rule:
        """The rule of the operator's own class. Only a movement takes that of its base class."""
        if isinstance(operator, Function) and operator.formula in self.rules:
            return self.rules[operator.formula]
        kind = type(operator)
        kind = Movement if isinstance(operator, Movement) and kind not in self.rules else kind
        require(kind in self.rules, f"has no rule for {kind.__name__}")
        return self.rules[kind]

    def activation_range(self, operator: Operator) -> tuple[int, int]:
        lowest, highest = self.rule(operator).output_coding(operator).limits
        bounds = operator.activation.lower, operator.activation.upper
        codes = (end if math.isinf(end) else self.bound_code(operator, end) for end in bounds)
        lower, upper = (int(min(max(code, lowest), highest)) for code in codes)
        return lower, upper


def unscaled(_: Operator) -> Rescale:
    """The rule for codes that are chosen or looked up, not computed."""
    return IDENTITY


def of_products(product_rescale: ProductRescale) -> Callable[[Any], Rescale]:
    """The rule for a convolution, a dense layer or a multiply, from that for their scales."""

    def rescale(operator: Any) -> Rescale:
        second = operator.weights if isinstance(operator, Weighted) else operator.second
        return product_rescale(operator.input.scale, second.codes.scales, operator.output.scale)

    return rescale


def centred_operands(operator: Add) -> tuple[Integers, Integers]:
    first, second = map(centred_codes, operator.operands)
    return first, -second if operator.subtracts else second


def without_division(average: Callable[[Any, int], Rescale]) -> Callable[[Any, int], Rescale]:
    """The rule for a sum, from that for a mean."""
    return lambda operator, _: average(operator, 1)


def as_dense(
    *conditions: Callable[[Any, Context], Deviation | None],
) -> list[Callable[[MatMul, Context], Deviation | None]]:
    """A dense layer's conditions, for a product of two matrices."""

    def of_matmul(condition: Any, operator: MatMul, context: Context) -> Any:
        return condition(operator.as_dense, context)

    return [partial(of_matmul, condition) for condition in conditions]
