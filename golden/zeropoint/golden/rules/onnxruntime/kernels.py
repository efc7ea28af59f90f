"""The arithmetic of ONNX Runtime's CPU kernels, which compute in float32."""

import math
from dataclasses import replace

import numpy as np

from zeropoint.golden import floats, rounding
from zeropoint.golden.rounding import Integers, Rescale, float32_product, float32_ratio, to_integers
from zeropoint.golden.rules.onnxruntime import fusion
from zeropoint.model import operators as ops
from zeropoint.model.functions import Function
from zeropoint.model.tensor import Array, Tensor, all_codes, centred_codes


def multiply(operator: ops.Multiply) -> Rescale:
    scales = operator.input.scale, np.array([operator.second.scale]), operator.output.scale
    return replace(float32_product(*scales), zero_point_first=True)


def products(operator: ops.Multiply) -> Array:
    """No table for the integer kernel. Otherwise that of each path that the runtime may take."""
    if not fusion.obstacle(operator):
        return np.zeros((0, 256, 256), np.int64)
    in_float = floats.pairs_in_float32(operator)
    if fusion.runs_in_float(operator):
        return in_float
    pairs = np.outer(*map(centred_codes, operator.operands))
    paths = [multiply(operator)(pairs, operator.output.zero_point), in_float]
    return np.array(paths[::-1] if fusion.follows_floats(operator) else paths)


def why_paths_differ(operator: ops.Binary) -> str:
    if why := fusion.int8_obstacle(operator):
        return f"because {why}"
    return "depending on the CPU and on the runtime's graph rewrites"


def requantize(operator: ops.Requantize) -> Rescale:
    return rounding.ThroughFloat(operator.input.scale, operator.output.scale)


def adds_floats(operator: ops.AveragePool | ops.Mean) -> bool:
    """Whether it has no integer kernel, as it has for an average of a whole image."""
    if isinstance(operator, ops.Mean):
        return operator.origin.type == "ReduceMean"
    slides = zip((operator.window.y, operator.window.x), operator.input.shape[1:3], strict=True)
    return any(slide.kernel != size or slide.before or slide.after for slide, size in slides)


def average_pool(operator: ops.AveragePool, count: int) -> Rescale:
    rule = floats.average_in_float32(operator, count)
    return rounding.FloatSum(rule.multipliers, True) if adds_floats(operator) else rule


def _fused_add(operator: ops.Add, swapped: bool, as_uint8: bool, fma: bool) -> Integers:
    """QLinearAdd: a*ra + (b*rb + fixed) in float32, on its own codes or on them as uint8."""

    def step(product: Array, addend: Array) -> Array:
        rounded = product if fma else product.astype(np.float32)
        return np.asarray((rounded + addend).astype(np.float32), np.float64)

    def offset(tensor: Tensor) -> int:
        return 128 * (as_uint8 and tensor.is_signed)

    output = operator.output
    first, second = operator.operands[::-1] if swapped else operator.operands
    ra, rb = (np.float64(float32_ratio(operand.scale, output.scale)) for operand in (first, second))
    a, b = (
        all_codes(operand.dtype).astype(np.float64) + offset(operand) for operand in (first, second)
    )
    of_second = np.float32(rb * (second.zero_point + offset(second)))
    zeros = step(
        np.asarray(ra * (first.zero_point + offset(first))), np.asarray(of_second, np.float64)
    )
    fixed = np.asarray(np.float32(output.zero_point + offset(output) - zeros), np.float64)
    codes = to_integers(np.rint(step(a[:, None] * ra, step(b * rb, fixed)))) - offset(output)
    return codes.T if swapped else codes


def add(operator: ops.Add) -> Array:
    """The usual kernel's table, then those that another CPU or graph rewrite would give."""
    first, second, output = operator.input, operator.second, operator.output
    if operator.subtracts or fusion.runs_in_float(operator):
        return floats.pairs_in_float32(operator)
    # With broadcasting the kernel gets the operand that holds still second.
    swaps = (True, False) if first.size == 1 < second.size else (False, True)
    is_mixed = not fusion.has_kernel_types(operator)
    fused = [
        _fused_add(operator, swapped, as_uint8, fma)
        for swapped in swaps[: 1 + (first.shape != second.shape)]
        for as_uint8 in ((False, True) if output.is_signed and not is_mixed else (True,))
        for fma in (True, False)
    ]
    in_float = floats.pairs_in_float32(operator)
    return np.array([in_float, *fused] if is_mixed else [*fused, in_float])


def curve(operator: Function) -> Integers:
    steps = floats.curve_steps(operator, np.float32)
    return to_integers(np.rint(steps)) + operator.output.zero_point


def softmax(operator: ops.Softmax, below_top: Integers) -> floats.SoftmaxParts:
    """Its powers are scaled up as far as their sum allows, and 1.0 is a whole number of steps."""
    if fusion.follows_floats(operator):
        return floats.softmax_in_float64(operator, below_top)
    step = operator.input.scale * operator.beta
    room = np.finfo(np.float32).max / np.float32(operator.input.shape[-1])
    lift = float(np.float32(math.log(room))) - 5
    powers = np.asarray(np.exp((below_top + lift / step) * step), np.float32)
    one = float(np.floor(1 / np.float32(operator.output.scale)))
    steps = np.rint(powers.astype(np.float64) * one / floats.sum_in_order(powers))
    return floats.SoftmaxParts("dividing", one, powers, steps)
