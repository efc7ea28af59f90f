"""Which rounding rule, with which multiplier and bounds, each runtime uses for an operator."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import singledispatch

import numpy as np

from zeropoint.golden.rounding import (
    IDENTITY,
    DoubleRescale,
    ExactRescale,
    FloatRescale,
    Rescale,
    StatedRescale,
    StepRescale,
    ThroughFloat,
    float32_ratio,
    merged_rescale,
    quantize_multiplier,
    round_half_away,
)
from zeropoint.model import operators as ops
from zeropoint.model.graph import Graph
from zeropoint.model.match import TFLITE, Match
from zeropoint.model.refusal import Refusal
from zeropoint.model.tensor import Array, code_range


def product_rescale(match: Match, first: float, second: Array, output: float) -> Rescale:
    """The rule for a sum of products: m = first * second / output."""
    if match == Match.EXACT:
        ratio = Fraction(first) / Fraction(output)
        return ExactRescale(tuple(ratio * Fraction(scale) for scale in second.tolist()))
    if match == Match.TFLITE_MICRO:
        return DoubleRescale.of(first * second / output)
    if match == Match.STABLEHLO:
        return FloatRescale.of(first * second / output, zero_point_first=True)
    with np.errstate(over="ignore"):
        return FloatRescale.of(np.float32(first) * second.astype(np.float32) / np.float32(output))


def rescale(operator: ops.Operator, match: Match) -> Rescale:
    """From the operator's accumulator to its output."""
    if operator.rescale:
        return StatedRescale(operator.rescale)
    if (sums := operator.sum_codes) is None:
        return _runtime_rule(operator, match)
    output = operator.output
    if output.is_wide and sums.equals(output.codes):
        return IDENTITY
    if match == Match.STABLEHLO:
        return merged_rescale(sums, output.scale)
    return product_rescale(match, 1.0, sums.scales, output.scale)


@singledispatch
def _runtime_rule(operator: ops.Operator, match: Match) -> Rescale:
    """Most operators only move codes."""
    return IDENTITY


@_runtime_rule.register
def _weighted(operator: ops.Weighted, match: Match) -> Rescale:
    scales = operator.weights.codes.scales
    return product_rescale(match, operator.input.scale, scales, operator.output.scale)


@_runtime_rule.register
def _multiply(operator: ops.Multiply, match: Match) -> Rescale:
    first, second, output = operator.input.scale, operator.second.scale, operator.output.scale
    rule = product_rescale(match, first, np.array([second]), output)
    if match == Match.ONNXRUNTIME and isinstance(rule, FloatRescale):
        return replace(rule, zero_point_first=True)
    return rule


def _is_tflite_relu6(operator: ops.Operator, match: Match) -> bool:
    """TFLite Micro's separate RELU6 clamps the input's codes, and ignores the output's scale."""
    is_relu6 = isinstance(operator, ops.Requantize) and operator.activation == ops.RELU6
    return (
        is_relu6 and match == Match.TFLITE_MICRO and operator.input.dtype == operator.output.dtype
    )


@_runtime_rule.register
def _requantize(operator: ops.Requantize, match: Match) -> Rescale:
    source, target = operator.input, operator.output
    if _is_tflite_relu6(operator, match):
        return IDENTITY
    if match == Match.ONNXRUNTIME:
        return ThroughFloat(source.scale, target.scale)
    if match == Match.STABLEHLO and operator.through_float:
        return ThroughFloat(source.scale, target.scale, zero_point_first=True)
    if match == Match.STABLEHLO:
        return merged_rescale(source.codes, target.scale)
    if match == Match.EXACT:
        return product_rescale(match, source.scale, np.ones(1), target.scale)
    ratio = float32_ratio(source.scale, target.scale)
    if operator.activation != ops.UNBOUNDED:
        return DoubleRescale.of([ratio])
    if match == Match.LITERT and source.dtype == target.dtype and StepRescale.accepts(ratio):
        return StepRescale.of(ratio)
    return DoubleRescale.of([source.scale / target.scale])


@_runtime_rule.register
def _mean(operator: ops.Mean, match: Match) -> Rescale:
    count, scale, output_scale = operator.count, operator.input.scale, operator.output.scale
    if match != Match.TFLITE_MICRO:
        return average_rescale(operator, match, count)
    # The division goes into the multiplier, truncated, with as many more bits as there is room for.
    multiplier, exponent = quantize_multiplier(scale / output_scale)
    more = min(count.bit_length() - 1, 32, 31 + exponent)
    return DoubleRescale(((multiplier << more) // count,), (exponent - more,))


def average_rescale(operator: ops.Operator, match: Match, count: int) -> Rescale:
    """From the sum of `count` values to their average."""
    scale, output_scale = operator.input.scale, operator.output.scale
    if _averages_raw_codes(operator, match):
        return ExactRescale((Fraction(1, count),), ties_away=True)
    if match == Match.EXACT:
        return ExactRescale((Fraction(scale) / Fraction(output_scale) / count,))
    if match == Match.STABLEHLO:  # as a convolution with weights of 1 / count
        return product_rescale(match, scale, np.array([1 / count]), output_scale)
    is_pool = isinstance(operator, ops.AveragePool)
    zero_point_first = is_pool and averages_in_float(operator, match)
    return FloatRescale.of(float32_ratio(scale, output_scale * count), zero_point_first)


def _averages_raw_codes(operator: ops.Operator, match: Match) -> bool:
    """TFLite's average pool works on the codes themselves, if the output's are like them."""
    is_pool = isinstance(operator, ops.AveragePool) and match in TFLITE
    return is_pool and operator.input.is_coded_like(operator.output)


def averages_in_float(operator: ops.Operator, match: Match) -> bool:
    """Whether the runtime adds floats, so that the result is no function of the integer sum."""
    if match != Match.ONNXRUNTIME:
        return False
    if isinstance(operator, ops.AveragePool):
        slides, sizes = (operator.window.y, operator.window.x), operator.input.shape[1:3]
        return any(
            s.kernel != size or s.before or s.after for s, size in zip(slides, sizes, strict=True)
        )
    return operator.origin.type == "ReduceMean"


def zero_points(operator: ops.Operator, match: Match) -> tuple[int, int]:
    """What the runtime subtracts from the input, and adds to the output."""
    if _averages_raw_codes(operator, match):
        return 0, 0
    coded_as = operator.input if _is_tflite_relu6(operator, match) else operator.output
    return operator.input.zero_point, coded_as.zero_point


def missing_rules(graph: Graph, match: Match) -> list[Refusal]:
    """Some of TFLite's kernels have their output's scale and zero point built in."""
    refusals = []
    for operator in graph.operators:
        output, built_in = operator.output, None
        if (
            isinstance(operator, ops.Binary)
            and match != Match.STABLEHLO
            and operator.has_wide_codes
        ):
            reason = f"--match {match} has no rule for it with int32 codes (stablehlo has one)"
            refusals.append(Refusal(operator.origin, reason))
        if isinstance(operator, ops.Softmax) and match in TFLITE and not output.is_float:
            built_in = (256, 0)
        elif isinstance(operator, ops.Table) and match == Match.TFLITE_MICRO:
            built_in = {ops.Curve.LOGISTIC: (256, 0), ops.Curve.TANH: (128, 128)}.get(
                operator.curve
            )
        if built_in is not None:
            steps, zero_point = built_in[0], code_range(output.dtype)[0] + built_in[1]
            if (
                not math.isclose(output.scale * steps, 1, rel_tol=1e-3)
                or output.zero_point != zero_point
            ):
                reason = (
                    f"--match {match} has a rule for it only with an output scale of 1/{steps} "
                    f"and zero point {zero_point} (another --match may have one)"
                )
                refusals.append(Refusal(operator.origin, reason))
    return refusals


def activation_range(operator: ops.Operator, match: Match) -> tuple[int, int]:
    """The codes of the activation's bounds. Real zero is the output's zero point."""
    output = operator.input if _is_tflite_relu6(operator, match) else operator.output
    lowest, highest = output.limits

    def code(bound: float) -> int:
        if math.isinf(bound):
            return lowest if bound < 0 else highest
        if match == Match.EXACT:
            value = round(Fraction(bound) / Fraction(output.scale)) + output.zero_point
        else:
            steps = np.float32(np.clip(bound / float(np.float32(output.scale)), -(2**33), 2**33))
            if match == Match.TFLITE_MICRO:
                value = int(round_half_away(steps)) + output.zero_point
            elif match == Match.ONNXRUNTIME:
                value = int(np.rint(steps)) + output.zero_point
            else:
                value = int(np.rint(steps + np.float32(output.zero_point)))
        return min(max(value, lowest), highest)

    return code(operator.activation.lower), code(operator.activation.upper)
