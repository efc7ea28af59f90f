"""Conditions under which ONNX Runtime runs a model at all, and its integer kernels are right."""

from zeropoint.golden import floats
from zeropoint.golden.rules.onnxruntime import fusion, kernels
from zeropoint.golden.rules.runtime import Context
from zeropoint.model import operators as ops
from zeropoint.model.arithmetic import MatMul
from zeropoint.model.inexact import Deviation
from zeropoint.model.match import DEFAULT_MATCH, Match
from zeropoint.model.resampling import TransposedConv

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
    if pattern is None or fusion.runs_in_float(operator) or operator.output.is_wide:
        return None
    if pattern.lacks_output_zero_point and operator.output.is_signed:
        return _cannot_run("it, if it fuses it with its int8 QuantizeLinear that has no zero point")
    is_listed = pattern.lists_input_scale or pattern.lists_output_scale
    if is_listed and isinstance(operator, ops.AveragePool):
        return _cannot_run("a fused AveragePool whose scales are no scalars")
    return None


def _can_saturate(operator: ops.Operator) -> bool:
    """Whether it multiplies uint8 by int8, and two neighbouring products can leave 16 bits."""
    if not isinstance(operator, ops.Weighted | MatMul) or isinstance(operator, TransposedConv):
        return False
    weights = operator.second if isinstance(operator, MatMul) else operator.weights
    is_unsigned = not operator.input.is_signed or (operator.qdq and operator.qdq.may_become_uint8)
    largest = 128 if weights.data is None else max(-int(weights.data.min()), weights.data.max())
    return bool(is_unsigned and weights.is_signed and 2 * 255 * int(largest) >= 2**15)


def platform(context: Context) -> str:
    others = "on ARM64 it has other kernels, which can round otherwise"
    if not any(map(_can_saturate, context.model.graph.operators)):
        return f"ONNX Runtime's default session on x86-64; {others}"
    return (
        "ONNX Runtime's default session on x86-64 with VNNI; without VNNI it saturates sums of "
        "uint8 by int8 products, which session.x64quantprecision prevents in most operators, and "
        f"quantizing with reduce_range in all; {others}"
    )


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
