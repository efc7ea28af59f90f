"""TFLite's extrema, sums, matrix products and functions of one tensor."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from zeropoint.model.tensor import code_range
from zeropoint.regress.model_files.steps import Recipe, Value, reduced
from zeropoint.regress.model_files.tflite.step import TfliteStep

# A typical result, from a typical input.
_SIZES: dict[str, Callable[[float], float]] = {
    **dict.fromkeys(("ABS", "ELU", "GELU", "NEG"), float),
    **dict.fromkeys(("COS", "SIN"), lambda _: 0.5),
    "EXP": lambda x: math.exp(min(x, 4)),
    "LOG": lambda _: 2.0,
    "RSQRT": lambda x: 2 / math.sqrt(x),
    "SQRT": math.sqrt,
    "SQUARE": lambda x: x * x,
}


def _function(operator: str, step: TfliteStep) -> Value:
    x = step.source()
    if "SQRT" in operator and not step.earlier and not step.odd("negative inputs"):
        x = replace(x, zero_point=code_range(x.dtype)[0])
    y = step.result(x, x.shape, x.scale, _SIZES[operator](x.typical * x.scale) / x.scale)
    if operator == "GELU":
        return step.add(operator, [x], y, "GeluOptions", approximate=step.chance(0.5))
    return step.add(operator, [x], y)


def _prelu(step: TfliteStep) -> Value:
    x = step.source()
    shape = step.pick(x.shape[-1:], (1,) * (x.rank - 2) + x.shape[-1:], x.shape[1:], (1,))
    if odd := step.odd("any broadcast"):
        shape = tuple(odd.pick(size, 1) for size in x.shape)
    codes = step.new_scale(-9, -6), step.new_zero_point(x.dtype, step.pick(0, 100))
    slopes = step.constant(step.codes(shape, x.dtype), x.dtype, *codes)
    if step.odd("slopes that are an input", 0.4):
        slopes = step.like(slopes)
    return step.add("PRELU", [x, slopes], step.result(x, x.shape, x.scale, x.typical))


def _extremum(operator: str, step: TfliteStep) -> Value:
    a = step.source()
    b = step.operand(a)
    if b is not a and b not in step.earlier and not step.odd("operands of two scales", 2):
        b = replace(b, scale=a.scale, zero_point=a.zero_point if a.dtype == b.dtype else 0)
    y = step.kept(a, np.broadcast_shapes(a.shape, b.shape))
    return step.add(operator, [a, b] if step.chance(0.8) else [b, a], y, "MaximumMinimumOptions")


def _squared_difference(step: TfliteStep) -> Value:
    a = step.source()
    b = step.operand(a)
    unit = max(a.scale, b.scale)
    shape = np.broadcast_shapes(a.shape, b.shape)
    y = step.result(a, shape, unit * unit, a.typical * b.typical * step.power(-4, 1), relu=True)
    return step.add("SQUARED_DIFFERENCE", [a, b] if step.chance(0.8) else [b, a], y)


def _sum(step: TfliteStep) -> Value:
    x, keeps = step.source(step.pick(4, 4, 3, None)), step.chance(0.5)
    axes = [1, 2] if x.rank == 4 and step.chance(0.7) else [step.axis(x.rank, 1)[1]]
    if odd := step.odd("any axes", 3):
        axes = [odd.integer(-x.rank, x.rank - 1) for _ in range(odd.integer(0, x.rank))]
    shape = reduced(x.shape, axes, keeps)
    y = step.result(x, shape, x.scale, x.typical * (x.size / math.prod(shape)) ** 0.7)
    y = step.like(x, shape) if step.odd("the input's scale", 2) else y
    return step.add("SUM", [x, step.indices(axes)], y, "ReducerOptions", keepDims=keeps)


def _batch_matmul(step: TfliteStep) -> Value:
    a = step.source(step.any_rank() or step.pick(2, 3, 3, 4))
    a = a if a.rank > 1 else step.reshaped(a, (1, a.size))
    turns_a, turns_b, columns = step.chance(0.2), step.chance(0.5), step.integer(1, 12)
    rows, depth = a.shape[:-3:-1] if turns_a else a.shape[-2:]
    stack = a.shape[:-2]
    if odd := step.odd("any broadcast", 3, 0.2):
        stack = tuple(odd.pick(size, 1) if size > 1 else odd.pick(1, 2) for size in stack)
        stack = stack[odd.integer(0, len(stack)) :]
    b = step.new_input((*stack, *((columns, depth) if turns_b else (depth, columns))))
    if step.chance(0.3):
        b = step.weights(b.shape, b.dtype, 0, per_axis=False)
    shape = (*np.broadcast_shapes(a.shape[:-2], stack), rows, columns)
    y = step.sum_result(a, b, shape, depth, relu=False)
    return step.add("BATCH_MATMUL", [a, b], y, "BatchMatMulOptions", adjX=turns_a, adjY=turns_b)


RECIPES: dict[str, Recipe[TfliteStep]] = {
    "BATCH_MATMUL": Recipe(_batch_matmul, 1.5),
    "MAXIMUM": Recipe(partial(_extremum, "MAXIMUM"), 0.6),
    "MINIMUM": Recipe(partial(_extremum, "MINIMUM"), 0.6),
    "PRELU": Recipe(_prelu),
    "SQUARED_DIFFERENCE": Recipe(_squared_difference, 0.7),
    "SUM": Recipe(_sum),
} | {name: Recipe(partial(_function, name), 0.25) for name in _SIZES}
