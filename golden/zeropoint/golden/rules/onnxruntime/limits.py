"""Conditions under which ONNX Runtime runs a model at all, and its integer kernels are right."""

from zeropoint.golden import floats
from zeropoint.golden.rules.onnxruntime import fusion, kernels
from zeropoint.golden.rules.runtime import Context
from zeropoint.model import operators as ops
from zeropoint.model.inexact import Deviation
from zeropoint.model.match import DEFAULT_MATCH, Match

_LARGEST_STEPS = 2.0**31 - 2**10  # that convert to an int32, with room for rounding


def _cannot_run(why: str, instead: Match = Match.EXACT) -> Deviation:
    return Deviation(f"because the runtime cannot run {why}; use --match {instead}", None)


def is_an_onnx_file(context: Context) -> Deviation | None:
    """A graph that comes from no runtime's file stands for its QOperators."""
    model = context.model
    if model.source and model.format in ("tflite", "mlir"):
        return _cannot_run(f"a .{model.format} file", DEFAULT_MATCH[model.format])
    return None


def has_a_kernel_for_its_types(operator: ops.Operator, context: Context) -> Deviation | None:
    if operator.qdq or context.model.format != "onnx" or fusion.has_kernel_types(operator):
        return None
    return _cannot_run("it with this mix of int8 and uint8")


def fuses_to_a_valid_node(operator: ops.Operator, _: Context) -> Deviation | None:
    pattern = operator.qdq
    if pattern is None or fusion.runs_in_float(operator):
        return None
    if pattern.lacks_output_zero_point and operator.output.is_signed:
        return _cannot_run("what it fuses with an int8 QuantizeLinear that has no zero point")
    is_listed = pattern.lists_input_scale or pattern.lists_output_scale
    if is_listed and isinstance(operator, ops.AveragePool):
        return _cannot_run("a fused AveragePool whose scales are no scalars")
    return None


def weights_survive_conversion(operator: ops.Weighted, _: Context) -> Deviation | None:
    """Without VNNI, int8 weights are made uint8, with one zero point if they had none.

    Only a fused convolution takes that beside a list of scales.
    """
    weights, pattern = operator.weights, operator.qdq
    is_converted = weights.is_signed and not operator.input.is_signed
    is_bare = pattern and pattern.lacks_input_zero_point and weights.codes.axis is not None
    if is_converted and is_bare and (operator.origin.type != "Conv" or fusion.obstacle(operator)):
        return _cannot_run("it on every CPU, with a list of scales and a zero point left out")
    return None


def average_has_a_usual_ratio(operator: ops.AveragePool | ops.Mean, _: Context) -> Deviation | None:
    if kernels.adds_floats(operator) or fusion.runs_in_float(operator):
        return None
    count = operator.input.size // operator.output.size
    (multiplier,) = floats.average_in_float32(operator, count).multipliers
    if 2**-32 <= multiplier < 256 and count < 2**24:
        return None
    return _cannot_run(f"a global average of {count:,} values with a multiplier of {multiplier:g}")


def result_fits_int32(operator: ops.Add | ops.Multiply, _: Context) -> Deviation | None:
    """The kernels convert to int32 before they saturate."""
    first, second = (255 * operand.codes.scales.max() for operand in operator.operands)
    largest = first * second if isinstance(operator, ops.Multiply) else first + second
    if largest / operator.output.codes.scales.min() < _LARGEST_STEPS or fusion.runs_in_float(
        operator
    ):
        return None
    return Deviation("where the runtime's result overflows 32 bits before it saturates", None)
