"""The rules for host operators on plain numbers, whose formulas are the same in every runtime."""

from collections.abc import Callable

import numpy as np

from zeropoint.golden.last_bits import float_errors, has_own_last_bits
from zeropoint.golden.rounding import to_integers
from zeropoint.golden.rules.runtime import Context, Rule
from zeropoint.model import host_operators as host
from zeropoint.model import operators as ops
from zeropoint.model.code_operators import L2Normalize, Normalize, PairFunction, RowProducts
from zeropoint.model.formulas import COMPARISONS
from zeropoint.model.functions import Function
from zeropoint.model.inexact import Deviation
from zeropoint.model.passes.islands import island_values
from zeropoint.model.recurrent import LstmCell, LstmHidden
from zeropoint.model.tensor import CODE_TYPES, Array, centred_codes

_ON_CODES: tuple[type[ops.Operator], ...] = (L2Normalize, LstmCell, LstmHidden, RowProducts)


def is_decided_by_ieee(operator: ops.Operator, _: Context) -> Deviation | None:
    cause = "in a float's last bits, which the runtime's own functions and order of sums decide"
    is_open = has_own_last_bits(operator) or isinstance(operator, Normalize)
    return Deviation(cause, None) if is_open else None


def cast_is_defined(operator: ops.Operator, _: Context) -> Deviation | None:
    narrows = operator.input.is_float and operator.output.dtype in CODE_TYPES
    if isinstance(operator, host.Cast) and narrows:
        return Deviation("where a float does not fit 8 bits, which C leaves undefined", None)
    return None


def island_avoids_ties(operator: Function, _: Context) -> Deviation | None:
    """For a table that stands for float operators: no input leaves its code in doubt."""
    if not operator.island or operator.reals is None:
        return None
    scale, values = operator.output.scale, island_values(operator.island)
    errors = float_errors(operator.island, values).get(operator.island[-1].input)
    steps = operator.reals.astype(np.float64) / scale
    if wild := np.count_nonzero(~(np.abs(steps) < 2**30)):
        return Deviation(f"at {wild} of 256 inputs, where its float is huge or no number", None)
    if errors is None:
        return None
    slack = np.minimum(errors / scale, 2**31) + np.abs(steps) * 2.0**-23
    least, most = (code - operator.output.zero_point for code in operator.output.limits)
    lower, upper = (np.rint(np.clip(steps + each, least, most)) for each in (-slack, slack))
    if near := np.count_nonzero(lower != upper):
        cause = f"at {near} of 256 inputs, where the runtime's float32 function is next to a tie"
        return Deviation(cause, int((upper - lower).max()))
    return None


def _real_pairs(operator: PairFunction) -> Array:
    """float64 holds the real values exactly."""
    first, second = (centred_codes(each) * each.scale for each in operator.operands)
    if operator.formula in COMPARISONS:
        return np.asarray(COMPARISONS[operator.formula](first[:, None], second))
    steps = first[:, None] / (second * operator.output.scale)
    return to_integers(np.rint(steps)) + operator.output.zero_point


def _rules(
    *conditions: Callable[[ops.Operator, Context], Deviation | None],
) -> dict[type[ops.Operator], Rule]:
    """With a runtime's conditions. Only TFLite's runtimes replace those of `_ON_CODES`."""
    lacking = Rule(requires=[lambda *_: "has no rule for it on codes (TFLite's runtimes have one)"])
    plain: list[type[ops.Operator]] = list(host.PlainOperator.__subclasses__())
    return {
        **dict.fromkeys(plain, Rule(exact_if=conditions)),
        **dict.fromkeys(_ON_CODES, lacking),
        Normalize: Rule(exact_if=conditions),
        PairFunction: Rule(table=_real_pairs),
    }


EXACT_RULES = _rules()
RUNTIME_RULES = _rules(is_decided_by_ieee, cast_is_defined)
TFLITE_RULES = RUNTIME_RULES | dict.fromkeys(_ON_CODES, Rule())
