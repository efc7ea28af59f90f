"""`--match stablehlo`: float32, with the zero point added before the rounding."""

from functools import partial

import numpy as np

from zeropoint.golden import floats, rounding
from zeropoint.golden.rounding import FloatRescale, Integers, Rescale, merged_rescale
from zeropoint.golden.rules import bilinear, float_errors, functions, host
from zeropoint.golden.rules.conditions import (
    curve_avoids_ties,
    softmax_gives_codes,
    steps_avoid_ties,
)
from zeropoint.golden.rules.runtime import (
    Context,
    Rule,
    Runtime,
    Terms,
    of_products,
    unscaled,
    without_division,
)
from zeropoint.model import operators as ops
from zeropoint.model.arithmetic import MatMul, SquaredDifference, Sum
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import CURVES, Function
from zeropoint.model.inexact import Deviation
from zeropoint.model.movement import Movement
from zeropoint.model.passes.channels import varying_axes
from zeropoint.model.resampling import Bilinear, TransposedConv
from zeropoint.model.tensor import Array, Quantization, Tensor, centred_codes


def _product_rescale(first: float, second: Array, output: float) -> Rescale:
    return FloatRescale.of(first * second / output, zero_point_first=True)


def _requantize(operator: ops.Requantize) -> Rescale:
    source, target = operator.input, operator.output
    if operator.through_float:
        return rounding.ThroughFloat(source.scale, target.scale, zero_point_first=True)
    return merged_rescale(source.codes, target.scale)


def _average(operator: ops.Operator, count: int) -> Rescale:
    """A convolution with weights of 1 / count."""
    return _product_rescale(operator.input.scale, np.array([1 / count]), operator.output.scale)


def in_steps_of(target: Quantization, centred: Integers, operand: Tensor) -> Integers:
    """A change of type, to int32 codes, less their zero point."""
    scale, zero_point = float(target.scales[0]), int(target.zero_points[0])
    if (operand.scale, operand.zero_point) == (scale, zero_point):
        return centred
    return merged_rescale(operand.codes, scale)(centred, zero_point) - zero_point


def add_terms(operator: ops.Add, rescale: Rescale = rounding.IDENTITY) -> Terms:
    target = operator.sum_codes or operator.output.codes
    first, second = (in_steps_of(target, centred_codes(each), each) for each in operator.operands)
    return Terms(first, second, rescale)


def _curve(operator: Function) -> Integers:
    steps = floats.curve_steps(operator, np.float32)
    return rounding.round_float32(steps, operator.output.zero_point, zero_point_first=True)


def _quantize(reals: Array, scales: Array, zero_points: Array) -> Array:
    """NaN becomes code 0, not the zero point."""
    codes = np.rint(reals / scales.astype(np.float32) + zero_points.astype(np.float32))
    return np.asarray(rounding.to_integers(codes) - zero_points)


def _bound_code(operator: ops.Operator, bound: float) -> int:
    output = operator.output
    return int(np.rint(floats.bound_steps(bound, output) + np.float32(output.zero_point)))


def _sums_integers(operator: ops.Weighted, _: Context) -> Deviation | None:
    if not operator.through_float:
        return None
    half_step = operator.input.scale * operator.weights.codes.scales / 2  # a bias is rounded
    cause = "because on dequantized values StableHLO sums in float32, in any order"
    return float_errors.of_sums(operator, half_step * (operator.bias is not None), cause)


def _adds_codes(operator: ops.Add, _: Context) -> Deviation | None:
    if not operator.through_float or operator.subtracts:
        return None
    cause = "because on dequantized values StableHLO adds first, and then changes the scale"
    output = operator.output
    if operator.has_wide_codes or varying_axes(operator):
        return Deviation(cause, None)
    terms = add_terms(operator)
    tables = terms.first[:, None] + terms.second + output.zero_point, _pairs(operator)
    ours, theirs = (np.clip(table, *output.limits) for table in tables)
    return Deviation(cause, most) if (most := int(np.abs(ours - theirs).max())) else None


def _function_avoids_ties(operator: Function, _: Context) -> Deviation | None:
    if not operator.is_approximate or operator.reals is None:
        return None
    if operator.output.is_wide or operator.output.codes.axis is not None:
        return Deviation("because StableHLO leaves the accuracy of this function open", None)
    scale = operator.output.scale
    return steps_avoid_ties(np.nan_to_num(operator.reals).astype(np.float64) / scale, scale)


def _softmax_is_not_spelled_out(operator: ops.Softmax, context: Context) -> Deviation | None:
    if context.model.format != "mlir" or operator.output.is_float:
        return None
    return float_errors.of_softmax(operator, "because StableHLO leaves the accuracy of exp open")


_pairs = partial(floats.pairs_in_float32, zero_point_first=True)
RUNTIME = Runtime(
    product_rescale=_product_rescale,
    sum_rescale=merged_rescale,
    quantize=_quantize,
    bound_code=_bound_code,
    rules={
        **host.RUNTIME_RULES,
        ops.Add: Rule(
            terms=lambda add: None if add.subtracts else add_terms(add),
            table=_pairs,
            corrects_pairs=True,
            exact_if=[_adds_codes],
        ),
        ops.AveragePool: Rule(average=_average),
        ops.Conv: Rule(of_products(_product_rescale), exact_if=[_sums_integers]),
        ops.Dense: Rule(of_products(_product_rescale), exact_if=[_sums_integers]),
        ops.Dequantize: Rule(),
        ops.Extremum: Rule(unscaled),
        Formula.LISTED: Rule(unscaled, exact_if=[_function_avoids_ties, host.island_avoids_ties]),
        ops.MaxPool: Rule(unscaled),
        ops.Mean: Rule(average=_average),
        ops.Multiply: Rule(of_products(_product_rescale), table=_pairs, corrects_pairs=True),
        ops.Quantize: Rule(),
        ops.Requantize: Rule(_requantize),
        ops.Softmax: Rule(
            softmax=floats.softmax_in_float64,
            exact_if=[softmax_gives_codes, _softmax_is_not_spelled_out],
        ),
        **dict.fromkeys(CURVES, Rule(unscaled, table=_curve, exact_if=[curve_avoids_ties])),
        Bilinear: bilinear.STABLEHLO,
        TransposedConv: Rule(of_products(_product_rescale)),
        Function: Rule(
            unscaled,
            table=partial(functions.in_float32, zero_point_first=True),
            exact_if=[functions.is_defined_everywhere, functions.function_avoids_ties],
        ),
        MatMul: Rule(of_products(_product_rescale)),
        SquaredDifference: Rule(unscaled, table=_pairs),
        Sum: Rule(average=without_division(_average)),
        Movement: Rule(unscaled),
    },
)
