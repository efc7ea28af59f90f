"""`--match stablehlo`: float32, with the zero point added before the rounding."""

from functools import partial

import numpy as np

from zeropoint.golden import floats, rounding
from zeropoint.golden.rounding import FloatRescale, Integers, Rescale, merged_rescale
from zeropoint.golden.rules.conditions import curve_avoids_ties, softmax_gives_codes
from zeropoint.golden.rules.runtime import Rule, Runtime, Terms, of_products, unscaled
from zeropoint.model import operators as ops
from zeropoint.model.movement import Movement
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


def _curve(operator: ops.Table) -> Integers:
    steps = floats.curve_steps(operator, np.float32)
    return rounding.round_float32(steps, operator.output.zero_point, zero_point_first=True)


def _quantize(reals: Array, scales: Array, zero_points: Array) -> Array:
    """NaN becomes code 0, not the zero point."""
    codes = np.rint(reals / scales.astype(np.float32) + zero_points.astype(np.float32))
    return np.asarray(rounding.to_integers(codes) - zero_points)


def _bound_code(operator: ops.Operator, bound: float) -> int:
    output = operator.output
    return int(np.rint(floats.bound_steps(bound, output) + np.float32(output.zero_point)))


_pairs = partial(floats.pairs_in_float32, zero_point_first=True)
RUNTIME = Runtime(
    product_rescale=_product_rescale,
    sum_rescale=merged_rescale,
    quantize=_quantize,
    bound_code=_bound_code,
    rules={
        ops.Add: Rule(
            terms=lambda add: None if add.subtracts else add_terms(add),
            table=_pairs,
            corrects_pairs=True,
        ),
        ops.AveragePool: Rule(average=_average),
        ops.Conv: Rule(of_products(_product_rescale)),
        ops.Dense: Rule(of_products(_product_rescale)),
        ops.Dequantize: Rule(),
        ops.Extremum: Rule(unscaled),
        ops.Lookup: Rule(unscaled),
        ops.MaxPool: Rule(unscaled),
        ops.Mean: Rule(average=_average),
        ops.Multiply: Rule(of_products(_product_rescale), table=_pairs, corrects_pairs=True),
        ops.Quantize: Rule(),
        ops.Requantize: Rule(_requantize),
        ops.Softmax: Rule(softmax=floats.softmax_in_float64, exact_if=[softmax_gives_codes]),
        ops.Table: Rule(unscaled, table=_curve, exact_if=[curve_avoids_ties]),
        Movement: Rule(unscaled),
    },
)
