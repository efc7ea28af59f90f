"""The forms that TFLite's reference kernels run, and that their rules cover.

LiteRT has the same kernels built in, and shares most of these. The limits that show only in a
file, such as the type of a list of axes, are in `formats/tflite/kernel_limits.py`.
"""

import math

import numpy as np

from zeropoint.golden.rules.runtime import Context
from zeropoint.golden.rules.tflite_micro import arithmetic, curves
from zeropoint.model import operators as ops
from zeropoint.model.arithmetic import MatMul, SquaredDifference
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import Function
from zeropoint.model.inexact import Deviation
from zeropoint.model.match import DEFAULT_MATCH, Match
from zeropoint.model.movement import Movement
from zeropoint.model.recurrent import LstmStep
from zeropoint.model.tensor import centred_codes, code_range

# Outputs that are built in: the steps in 1.0, and the zero point's place among the codes.
# A softmax has the logistic's.
_BUILT_IN_OUTPUTS = {Formula.LOGISTIC: (256, 0), Formula.TANH: (128, 128)}
_BIAS_SCALE_SLACK = 0.02  # of the output's scale
_LARGEST_SOFTMAX_SUM = 512


def cannot_run(form: str, able: Match | None = None) -> Deviation:
    """`able` is a runtime that has a kernel for this form."""
    remedy = f"--match {able} can" if able else f"--match {Match.EXACT} needs no runtime"
    return Deviation(f"which cannot run {form} ({remedy})", None)


def is_no_other_runtimes_file(context: Context) -> Deviation | None:
    owner = DEFAULT_MATCH.get(context.model.format)
    if owner in (Match.ONNXRUNTIME, Match.STABLEHLO):
        return cannot_run(f"a .{context.model.format} file", owner)
    return None


def has_the_built_in_output(operator: ops.Softmax | Function, _: Context) -> str | None:
    output = operator.output
    kind = operator.term.formula if isinstance(operator, Function) else Formula.LOGISTIC
    if output.is_float or kind not in _BUILT_IN_OUTPUTS:
        return None
    steps, place = _BUILT_IN_OUTPUTS[kind]
    zero_point = code_range(output.dtype)[0] + place
    if math.isclose(output.scale * steps, 1, rel_tol=1e-3) and output.zero_point == zero_point:
        return None
    return (
        f"has a rule for it only with an output scale of 1/{steps} "
        f"and zero point {zero_point} (another --match may have one)"
    )


def is_cast(operator: ops.Operator) -> bool:
    """Whether it is TFLite's QUANTIZE from one kind of code to another."""
    is_plain = operator.activation == ops.UNBOUNDED and operator.origin.type != "CONCATENATION"
    return isinstance(operator, ops.Requantize) and is_plain


def has_one_type(operator: ops.Operator, _: Context) -> Deviation | None:
    """The kernels look at one tensor's type, and refuse or misread another's."""
    weights = (operator.weights,) if isinstance(operator, ops.Weighted) else ()
    types = {tensor.dtype.name for tensor in (*operator.operands, *weights, operator.output)}
    if len(types) > 1 and not is_cast(operator) and operator.origin.type != "SVDF":
        return cannot_run(f"it on a mix of {' and '.join(sorted(types))}")
    return None


def has_int8_codes(operator: ops.Operator, context: Context) -> Deviation | None:
    """TFLite Micro has dropped its uint8 kernels, except for the casts at a model's edges."""
    if isinstance(operator, ops.Dense) and any(
        isinstance(reader, LstmStep) for reader in context.readers[operator.output]
    ):
        return None  # an LSTM's own product, which is int16
    if is_cast(operator):
        both = operator.input.dtype == operator.output.dtype == np.uint8
        return cannot_run("it from uint8 to uint8", Match.LITERT) if both else None
    mixed = None if isinstance(operator, ops.Quantize) else has_one_type(operator, context)
    if not mixed and operator.output.dtype == np.uint8:
        return cannot_run("it on uint8 codes", Match.LITERT)
    return mixed


def reads_int8_codes(operator: ops.Operator, _: Context) -> Deviation | None:
    return None if operator.input.is_signed else cannot_run("it on uint8 codes", Match.LITERT)


def moves_int8_codes(operator: Movement, context: Context) -> Deviation | None:
    """Only these two copy bytes of any type."""
    copies = operator.origin.type in ("RESHAPE", "SQUEEZE")
    return None if copies else has_int8_codes(operator, context)


def has_the_product_as_bias_scale(operator: ops.Dense, _: Context) -> Deviation | None:
    """The kernel checks that only for weights with one scale."""
    bias, weights = operator.bias.quantization if operator.bias else None, operator.weights.codes
    if bias is None or weights.axis is not None:
        return None
    off = abs(bias.scales[0] - operator.input.scale * weights.scales[0])
    if off > _BIAS_SCALE_SLACK * operator.output.codes.scales.min():
        return cannot_run("it with a bias scale that is not the input's times the weights'")
    return None


def pool_keeps_coding(operator: ops.AveragePool, _: Context) -> Deviation | None:
    if arithmetic.keeps_coding(operator):
        return None
    return cannot_run("it between two scales or zero points", Match.LITERT)


def sum_is_scaled_down(operator: ops.Add, _: Context) -> Deviation | None:
    """The kernel aborts unless its last multiplier is below 1."""
    larger = max(operand.codes.scales.max() for operand in operator.operands)
    if 2 * larger >= 2**arithmetic.HEADROOM_BITS * operator.output.codes.scales.min():
        return cannot_run("it with an operand of 2^19 times the output's scale, or more")
    return None


def square_is_scaled_down(operator: SquaredDifference, _: Context) -> Deviation | None:
    if not operator.output.is_signed:
        return cannot_run("it on uint8 codes")
    if arithmetic.difference(operator).rescale.ratios()[0] >= 1:
        return Deviation("whose fixed point overflows at these scales", None)
    return None


def matrices_are_int8(operator: MatMul, _: Context) -> Deviation | None:
    if not operator.output.is_signed:
        return cannot_run("it on uint8 codes")
    return cannot_run("it on more than 5 axes") if len(operator.output.shape) > 5 else None


def bounds_fit_32_bits(operator: ops.Operator, _: Context) -> Deviation | None:
    upper = operator.activation.upper
    if (
        math.isfinite(upper)
        and upper / arithmetic.output_coding(operator).codes.scales.min() >= 2**31 - 256
    ):
        return Deviation("where the runtime's code for the activation's bound overflows", None)
    return None


def curve_fits_its_fixed_point(operator: Function, _: Context) -> Deviation | None:
    """Each kernel has shifts that leave its integers at extreme scales."""
    if operator.term.formula == Formula.HARD_SWISH:
        (_m, exponent), (_r, ramp_exponent) = curves.hard_swish_multipliers(operator)
        if exponent > 0:
            return cannot_run("it with an input of 128 times the output's scale, or more")
        fits = exponent >= -15 and abs(ramp_exponent) <= 15
    elif operator.term.formula == Formula.LEAKY_RELU:
        largest = np.abs(centred_codes(operator.input)).max() * max(curves.leaky_ratios(operator))
        fits = largest < 2**30
    else:
        fits = 2**-27 <= operator.input.scale < 8
    return None if fits else Deviation("whose fixed point overflows at these scales", None)


def softmax_fits_its_fixed_point(operator: ops.Softmax, _: Context) -> Deviation | None:
    if operator.output.is_float:
        return None
    step, others = operator.input.scale * operator.beta, operator.input.shape[-1] - 1
    if operator.output.scale != 1 / 256:
        return cannot_run("it unless its output's scale is just 1/256", Match.LITERT)
    if step <= 2**-26:
        return cannot_run("it with so small a product of beta and scale", Match.LITERT)
    if 1 + others * math.exp(-255 * step) >= _LARGEST_SOFTMAX_SUM:
        return cannot_run(f"it where the powers add up to {_LARGEST_SOFTMAX_SUM}", Match.LITERT)
    return None


def softmax_aborts_on(operator: ops.Softmax, _: Context) -> str | None:
    classes = operator.input.shape[-1]
    if operator.output.is_float or classes < _LARGEST_SOFTMAX_SUM:
        return None
    return (
        f"aborts where the powers of a row add up to {_LARGEST_SOFTMAX_SUM}, as when that many of "
        f"its {classes:,} classes are equally likely"
    )


def quantize_is_undefined_on(operator: ops.Quantize, _: Context) -> str:
    limit = 2.0**31 * operator.output.codes.scales.min()
    return (
        f"has no defined result for a float of magnitude {limit:.3g} or more, which is 2^31 steps"
    )


def platform(_: Context) -> str:
    return (
        "TFLite Micro's reference kernels, on any CPU; a build with TFLITE_SINGLE_ROUNDING, or a "
        "vendor's kernels, can round otherwise"
    )
