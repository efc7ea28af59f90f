"""The forms that LiteRT runs, and that its rules cover, with XNNPACK and without."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from zeropoint.golden.rounding import (
    StepRescale,
    float32_product,
    float32_ratio,
    quantize_multiplier,
    saturate,
)
from zeropoint.golden.rules.conditions import curve_avoids_ties
from zeropoint.golden.rules.litert import delegation
from zeropoint.golden.rules.runtime import Context, OtherReleases
from zeropoint.golden.rules.tflite_micro import arithmetic
from zeropoint.golden.rules.tflite_micro import conditions as built_in
from zeropoint.golden.rules.tflite_micro.conditions import cannot_run
from zeropoint.model import operators as ops
from zeropoint.model.arithmetic import MatMul
from zeropoint.model.functions import Function
from zeropoint.model.inexact import Deviation
from zeropoint.model.match import Match
from zeropoint.model.passes.channels import varying_axes
from zeropoint.model.tensor import centred_codes

_BUILT_IN = "because XNNPACK declines it, and the built-in kernel's"
_BY_PLACE = Deviation(f"{_BUILT_IN} ties depend on the CPU and on a value's place", 1)
_WRAPS = Deviation(f"{_BUILT_IN} result can wrap before it saturates", None)
_LARGEST_16_BIT_STEP = 2**15 - 256  # leaves room for the zero point


def weighted_is_delegated(operator: ops.Weighted, context: Context) -> Deviation | None:
    """The built-in kernels choose between gemmlowp and ruy, which differ at ties."""
    bias = operator.bias and operator.bias.quantization
    able = Match.TFLITE_MICRO if operator.input.is_signed else None
    if delegation.takes_weighted(operator):
        scales = (
            operator.input.scale,
            operator.weights.codes.scales,
            operator.output.codes.scales.min(),
        )
        if max(float32_product(*scales).multipliers) >= 256:
            return cannot_run("it with a multiplier of 256 or more", able)
        if not delegation.are_normal(operator.weights.codes.scales):
            return cannot_run("it with a weight scale of 0", able)
        if not (bias and bias.zero_points.any()):
            return None
    elif isinstance(operator, ops.Dense):
        if refused := built_in.has_the_product_as_bias_scale(operator, context):
            return refused
        if not (bias and bias.axis is not None and bias.zero_points.any()):
            return _matrix_product(operator)
    elif not (bias and bias.zero_points.any()):
        return _matrix_product(operator)
    return cannot_run("it with a bias that has a zero point", able)


def _matrix_product(operator: ops.Weighted) -> Deviation | None:
    if operator.weights.was_sparse:  # its kernel is a plain loop
        return None
    ends = np.abs(operator.reach()).max(0) * operator.input.scale * operator.weights.codes.scales
    is_narrow = ends.max() / operator.output.codes.scales.min() < _LARGEST_16_BIT_STEP
    return _BY_PLACE if is_narrow else _WRAPS


def matmul_is_delegated(operator: MatMul, _: Context) -> Deviation | None:
    scales = operator.input.scale, operator.second.codes.scales, operator.output.scale
    if delegation.takes_matmul(operator) and float32_product(*scales).multipliers[0] >= 256:
        return cannot_run("it with a multiplier of 256 or more", Match.TFLITE_MICRO)
    return None


def add_is_delegated_or_plain(operator: ops.Add, context: Context) -> Deviation | None:
    """The built-in kernel's vector loop has 16-bit results, and each term can be 1 off."""
    if varying_axes(operator) or delegation.takes_add(operator):
        return None
    if aborts := built_in.sum_is_scaled_down(operator, context):
        return aborts
    terms, output = arithmetic.add(operator), operator.output
    sums = (terms.first[:, None] + terms.second).reshape(-1, 1)
    below, above = (terms.rescale(sums + error, output.zero_point) for error in (-2, 2))
    if max(-below.min(), above.max()) >= _LARGEST_16_BIT_STEP:
        return _WRAPS
    return (
        _BY_PLACE
        if (saturate(below, output.dtype) != saturate(above, output.dtype)).any()
        else None
    )


def product_is_delegated_or_small(operator: ops.Multiply, _: Context) -> Deviation | None:
    if varying_axes(operator) or delegation.takes_multiply(operator):
        return None
    return _WRAPS if delegation.product_ratio(operator) * 255**2 >= _LARGEST_16_BIT_STEP else None


def square_avoids_ties(operator: ops.Multiply, _: Context) -> Deviation | None:
    """XNNPACK computes a tensor times itself from the dequantized floats."""
    if operator.input is not operator.second or varying_axes(operator):
        return None
    steps = np.square(centred_codes(operator.input) * operator.input.scale) / operator.output.scale
    if ((np.abs(steps % 1 - 0.5) < 2**-13) & (steps < 256)).any():
        return Deviation("because the runtime squares in float32, which decides near a tie", 1)
    return None


def cast_is_delegated_or_plain(operator: ops.Requantize, _: Context) -> Deviation | None:
    """The built-in QUANTIZE's vector loop shifts with ties upward, and not away from zero."""
    if varying_axes(operator) or not built_in.is_cast(operator):
        return None
    if delegation.takes_requantize(operator):
        return None
    centred, output = centred_codes(operator.input), operator.output
    rule = arithmetic.change_of_scale(operator)(centred, output.zero_point)
    multiplier, exponent = quantize_multiplier(operator.input.scale / output.scale)
    if np.abs(rule).max() >= _LARGEST_16_BIT_STEP:
        return _WRAPS
    if exponent >= 0:
        return None
    upward = (((centred * multiplier + 2**30) >> 31) + (1 << -exponent - 1)) >> -exponent
    differs = saturate(rule, output.dtype) != saturate(upward + output.zero_point, output.dtype)
    return _BY_PLACE if differs.any() else None


def mean_is_delegated(operator: ops.Mean, _: Context) -> Deviation | None:
    if not operator.axes:
        return Deviation(f"{_BUILT_IN} rule for an empty list of axes is not known", None)
    if operator.input.scale * 255 >= 2**30 * operator.output.scale:
        return Deviation("where the runtime's float32 result is too large for an int32", None)
    return None


def curve_is_covered(operator: Function, context: Context) -> Deviation | None:
    if delegation.takes_curve(operator):
        return curve_avoids_ties(operator, context)
    return built_in.curve_fits_its_fixed_point(operator, context)


def built_in_bounds_fit(operator: ops.Operator, context: Context) -> Deviation | None:
    if varying_axes(operator) or delegation.clamps(operator):
        return None
    return built_in.bounds_fit_32_bits(operator, context)


def reads_each_variable_once(context: Context) -> Deviation | None:
    """XNNPACK removes the copy of a variable, and then finds it at only one input of its reader."""
    for operator in context.model.graph.operators:
        if operator.origin.type == "READ_VARIABLE":
            origins = Counter(reader.origin for reader in context.readers[operator.output])
            if twice := [origin for origin, count in origins.items() if count > 1]:
                return cannot_run(f"{twice[0]} on one variable twice", Match.TFLITE_MICRO)
    return None


def _shows_a_finer_multiplier(operator: ops.Operator) -> bool:
    """Whether XNNPACK's change of scale gives other codes with 15 bits than in steps of 1/256."""
    if not isinstance(operator, ops.Requantize) or varying_axes(operator):
        return False
    if not (built_in.is_cast(operator) and delegation.takes_requantize(operator)):
        return False
    centred, output = centred_codes(operator.input), operator.output
    ratio = float32_ratio(operator.input.scale, output.scale)
    shift = 15 - max(math.frexp(ratio)[1], 0)
    rules = StepRescale.of(ratio), StepRescale(round(ratio * 2**shift), shift)
    coarse, fine = (saturate(rule(centred, output.zero_point), output.dtype) for rule in rules)
    return not np.array_equal(coarse, fine)


def _has_a_float64_multiplier(operator: ops.Operator) -> bool:
    """Whether a built-in kernel rescales by a ratio that float32 may round."""
    kind = operator.origin.type
    if isinstance(operator, ops.Requantize) and kind.startswith("RELU"):
        scales = operator.input.scale, operator.output.scale
        return bool(float32_ratio(*scales) != scales[0] / scales[1])
    if isinstance(operator, Function) and kind == "LEAKY_RELU":
        return not delegation.takes_curve(operator)
    return isinstance(operator, Function) and kind in ("ABS", "PRELU", "RSQRT")


def other_releases(context: Context) -> Iterator[OtherReleases]:
    operators = context.model.graph.operators
    if any(isinstance(each, ops.Dense) and each.weights.was_sparse for each in operators):
        yield OtherReleases("before", (2, 4), "misread the sparse weights of a dense layer")
    if any(isinstance(each, MatMul) and not delegation.takes_matmul(each) for each in operators):
        yield OtherReleases("before", (2, 4), "round the multiplier of a BATCH_MATMUL otherwise")
    if any(map(_has_a_float64_multiplier, operators)):
        yield OtherReleases("before", (2, 4), "can round an activation otherwise next to a tie")
    if any(map(_shows_a_finer_multiplier, operators)):
        yield OtherReleases("from", (2, 5), "have a finer multiplier in a QUANTIZE of codes")


def platform(_: Context) -> str:
    return (
        "LiteRT's default interpreter on x86-64; on ARM64, without XNNPACK, or in a build with "
        "TFLITE_SINGLE_ROUNDING it has other kernels, which can round otherwise"
    )
