"""The rule and the conditions for a function that a runtime computes in float32."""

import numpy as np

from zeropoint.golden.functions import function_errors, function_values, has_fixed_bits
from zeropoint.golden.rounding import Integers, round_float32, saturate, to_integers
from zeropoint.golden.rules.conditions import FLOAT32_ERROR
from zeropoint.golden.rules.runtime import Context
from zeropoint.model.functions import Function
from zeropoint.model.inexact import Deviation


def in_float32(operator: Function, zero_point_first: bool = False) -> Integers:
    steps = function_values(operator) / np.float32(operator.output.scale)
    return round_float32(steps, operator.output.zero_point, zero_point_first)


def in_float64(operator: Function) -> Integers:
    steps = function_values(operator, np.float64) / operator.output.scale
    return to_integers(np.rint(steps)) + operator.output.zero_point


def is_defined_everywhere(operator: Function, _: Context) -> Deviation | None:
    if count := int(np.isnan(function_values(operator)).any(0).sum()):
        return Deviation(f"at {count} of 256 inputs, where its function has no value", None)
    return None


def near_ties(operator: Function) -> Deviation | None:
    """Where the error of a float32 library, and of the scaling after it, can change a code."""
    output = operator.output
    with np.errstate(all="ignore"):
        steps = function_values(operator).astype(np.float64) / output.scale
        steps = np.clip(np.nan_to_num(steps), -(2.0**100), 2.0**100)
        slack = function_errors(operator) / output.scale + FLOAT32_ERROR * (3 * abs(steps) + 256)
        lowest, highest = (
            saturate(to_integers(np.rint(end)) + output.zero_point, output.dtype).astype(int)
            for end in (steps - slack, steps + slack)
        )
    if not (near := highest != lowest).any():
        return None
    cause = f"at {near.sum()} of {near.size:,} inputs, where the runtime's float32 is next to a tie"
    return Deviation(cause, int((highest - lowest).max()))


def function_avoids_ties(operator: Function, _: Context) -> Deviation | None:
    return None if has_fixed_bits(operator) else near_ties(operator)
