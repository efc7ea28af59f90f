"""TFLite's kernels for functions of one tensor, and the forms that they run.

LiteRT has more of them than TFLite Micro, and works out their multipliers in float32.
"""

import numpy as np

from zeropoint.golden import fixed_point, rounding
from zeropoint.golden.functions import function_values
from zeropoint.golden.rounding import Integers, multiply_by_quantized, quantize_multiplier
from zeropoint.golden.rules.functions import is_defined_everywhere, near_ties
from zeropoint.golden.rules.runtime import Context
from zeropoint.golden.rules.tflite_micro import pairs
from zeropoint.golden.rules.tflite_micro.conditions import cannot_run
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import Function
from zeropoint.model.inexact import Deviation
from zeropoint.model.match import Match
from zeropoint.model.tensor import Tensor, centred_codes

_RSQRT_BITS = 20  # the fraction bits of 1 / sqrt(code)
_ON_CODES = {Formula.MAXIMUM, Formula.MINIMUM}
_IN_FIXED_POINT = {Formula.ABS, Formula.NEGATE, Formula.PRELU, Formula.RSQRT}
_GELUS = {Formula.GELU, Formula.GELU_BY_TANH}
_IN_MICRO = {*_ON_CODES, *pairs.FORMULAS, Formula.ABS, Formula.ELU, Formula.PRELU, Formula.RSQRT}
_IN_LITERT = {*_IN_MICRO, *_GELUS, Formula.EXP, Formula.LOG, Formula.NEGATE, Formula.SQRT}
_ON_UINT8 = {*_ON_CODES, *pairs.FORMULAS, *_GELUS, Formula.PRELU}


def _kernel(operator: Function) -> Formula | None:
    """Its formula, if it is one step on the input and on constant codes."""
    term = operator.term
    has_floats = term.formula != Formula.ELU and any(each.is_float for each in term.constants)
    return None if has_floats else operator.formula


def _products(operator: Function) -> list[tuple[Integers, float]]:
    """What a fixed-point kernel scales, each with its ratio. The results add up."""
    centred, formula = centred_codes(operator.input)[None], operator.term.formula
    scale, output_scale = operator.input.scale, operator.output.scale
    if formula == Formula.RSQRT:
        roots = [fixed_point.inverse_square_root(max(int(code), 1)) for code in centred[0]]
        multipliers, exponents = np.array(roots).T
        inverses = multiply_by_quantized(
            np.ones_like(centred), multipliers, exponents + _RSQRT_BITS
        )
        return [(inverses, 1 / float(np.sqrt(scale) * output_scale))]
    if formula == Formula.PRELU:
        slopes = operator.term.arguments[1]
        assert isinstance(slopes, Tensor)
        steps = operator.variants.values[slopes].astype(np.int64) - slopes.zero_point
        return [
            (np.maximum(centred, 0), scale / output_scale),
            (np.minimum(centred, 0) * steps, scale * slopes.scale / output_scale),
        ]
    signed = np.abs(centred) if formula == Formula.ABS else -centred
    return [(signed, scale / output_scale)]


def function(operator: Function) -> Integers:
    output, kernel, centred = operator.output, _kernel(operator), centred_codes(operator.input)
    if kernel in pairs.FORMULAS:
        return pairs.table(operator)
    if kernel == Formula.SQRT:  # this one truncates
        steps = function_values(operator) / np.float32(output.scale)
        return rounding.to_integers(np.trunc(steps)) + output.zero_point
    if kernel not in _IN_FIXED_POINT:
        steps = function_values(operator) * (1 / np.float32(output.scale))
        codes = rounding.to_integers(rounding.round_half_away(np.clip(steps, -512, 512)))
        undefined = (kernel == Formula.LOG) & (centred <= 0)
        return np.where(undefined, output.limits[0], codes + output.zero_point)
    codes = np.array([[output.zero_point]])
    for values, ratio in _products(operator):
        multiplier, exponent = quantize_multiplier(ratio)
        exponent -= _RSQRT_BITS * (kernel == Formula.RSQRT)
        codes = codes + multiply_by_quantized(values, multiplier, exponent)
    return np.where((kernel == Formula.RSQRT) & (centred <= 0), output.limits[1], codes)


def fails_on(operator: Function, context: Context) -> str | None:
    return (
        pairs.divides_by_zero_on(operator, context) if _kernel(operator) in pairs.FORMULAS else None
    )


def micro_has_a_kernel(operator: Function, _: Context) -> Deviation | None:
    kernel = _kernel(operator)
    able = Match.LITERT if kernel in _IN_LITERT else None
    return None if kernel in _IN_MICRO else cannot_run("this function on codes", able)


def litert_has_a_kernel(operator: Function, _: Context) -> Deviation | None:
    if _kernel(operator) in (_IN_LITERT if operator.input.is_signed else _ON_UINT8):
        return None
    return cannot_run(f"this function on {operator.input.dtype} codes")


def function_is_covered(operator: Function, context: Context) -> Deviation | None:
    kernel, output = _kernel(operator), operator.output
    if any(not each.is_float and each.dtype != output.dtype for each in operator.term.constants):
        return cannot_run("it on a mix of int8 and uint8")
    if kernel in pairs.FORMULAS:
        return pairs.fits_its_fixed_point(operator, context)
    if kernel != Formula.LOG and (undefined := is_defined_everywhere(operator, context)):
        return undefined
    if kernel in _IN_FIXED_POINT:
        products = _products(operator)
        if kernel == Formula.RSQRT:
            fits = 2**-11 <= products[0][1] < 2**29
        else:
            fits = all(max(np.abs(values).max(), 1) * ratio < 2**29 for values, ratio in products)
        return None if fits else Deviation("whose fixed point overflows at these scales", None)
    values = function_values(operator)[
        :, (centred_codes(operator.input) > 0) | (kernel != Formula.LOG)
    ]
    if float(np.abs(values).max(initial=0)) / output.scale >= 2**30:
        return Deviation("where the runtime's float32 result is too large for an int32", None)
    return None if kernel in (*_ON_CODES, Formula.SQRT) else near_ties(operator)
