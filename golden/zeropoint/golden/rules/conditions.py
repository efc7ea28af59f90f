"""Named conditions that several runtimes put on their rules."""

import numpy as np

from zeropoint.golden.floats import curve_steps
from zeropoint.golden.rules.runtime import Context
from zeropoint.model import operators as ops
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import Function
from zeropoint.model.inexact import Deviation
from zeropoint.model.tensor import Array

FLOAT32_ERROR = 2.0**-24
_LIBRARY_ERROR = 6 * FLOAT32_ERROR  # of an exp or tanh that is approximated for speed


def has_8_bit_codes(operator: ops.Binary, _: Context) -> str | None:
    if operator.has_wide_codes:
        return "has no rule for it with int32 codes (stablehlo has one)"
    return None


def curve_avoids_ties(operator: Function, _: Context) -> Deviation | None:
    """No input puts a function from the runtime's float32 library next to a tie."""
    if operator.term.formula == Formula.LEAKY_RELU:
        return None
    return steps_avoid_ties(curve_steps(operator), operator.output.scale)


def steps_avoid_ties(steps: Array, scale: float) -> Deviation | None:
    """`steps` are a function's 256 values, divided by the output's scale."""
    steps_in_one = 1 / scale
    size = np.maximum(np.abs(steps), min(steps_in_one, 256))
    near = (np.abs(steps % 1 - 0.5) < _LIBRARY_ERROR * size) & (np.abs(steps) < 256)
    cause = f"at {near.sum()} of 256 inputs, where the runtime's float32 function is next to a tie"
    return Deviation(cause, 1 + int(_LIBRARY_ERROR * steps_in_one)) if near.any() else None


def softmax_gives_codes(operator: ops.Softmax, _: Context) -> Deviation | None:
    cause = "in a float's last bits, because each runtime has its own float32 exp"
    return Deviation(cause, None) if operator.output.is_float else None
