"""Recipes for the TFLite operators that run on the host. Each has several of a kind."""

from collections.abc import Callable
from functools import partial

import numpy as np

from zeropoint.model.tensor import code_range
from zeropoint.regress.model_files.steps import FLOAT, Recipe, Value, middle, reduced, replaced
from zeropoint.regress.model_files.tflite.step import TfliteStep

_FUNCTIONS = "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC NEG RELU RELU6 ROUND SIN SQUARE TANH"
_OF_POSITIVE = ("LOG", "RSQRT", "SQRT")
_TABLES = {"ADD": "AddOptions", "DIV": "DivOptions", "MUL": "MulOptions", "SUB": "SubOptions"}


def _source(step: TfliteStep, rank: int | None = None) -> Value:
    """A file in which no operator gives codes is a float model."""
    x = step.source(rank)
    return step.reshaped(x, x.shape)


def _real(step: TfliteStep, x: Value) -> Value:
    return step.add("DEQUANTIZE", [x], step.value(x.shape, FLOAT))


def _positive(step: TfliteStep, x: Value) -> Value:
    size = step.add("ABS", [x], step.like(x))
    return step.add("ADD", [size, step.constant(0.25, FLOAT)], step.like(x), "AddOptions")


def _function(step: TfliteStep, x: Value) -> Value:
    operator = step.pick(*_FUNCTIONS.split(), *_OF_POSITIVE, "GELU", "GELU", "LEAKY_RELU")
    if operator == "GELU":
        return step.add(operator, [x], step.like(x), "GeluOptions", approximate=step.chance(0.5))
    if operator == "LEAKY_RELU":
        return step.add(operator, [x], step.like(x), "LeakyReluOptions", alpha=0.3)
    return step.add(operator, [_positive(step, x) if operator in _OF_POSITIVE else x], step.like(x))


def _pair(step: TfliteStep, x: Value) -> Value:
    operator = step.pick(*_TABLES, *_TABLES, "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "POW")
    shape = step.pick((), x.shape[-1:], x.shape)
    second = step.constant(step.arrays().uniform(0.3, 2, shape), FLOAT)
    if operator != "POW" and step.chance(0.4):
        second = _positive(step, _real(step, step.new_input(shape or x.shape)))
    inputs = [_positive(step, x) if operator == "POW" else x, second]
    fused = {"fusedActivationFunction": step.activation(0.3)} if operator in _TABLES else {}
    return step.add(operator, inputs, step.like(x), _TABLES.get(operator), **fused)


def _along_rows(step: TfliteStep, x: Value) -> Value:
    operator = step.pick("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "LOG_SOFTMAX", "L2")
    if operator == "L2":
        return step.add("L2_NORMALIZATION", [x], step.like(x), "L2NormOptions")
    if operator == "LOG_SOFTMAX":
        return step.add(operator, [x], step.like(x))
    axes, keeps = [step.axis(x.rank)[1] for _ in range(2)], x.rank < 3 or step.chance(0.5)
    y = step.like(x, reduced(x.shape, axes, keeps))
    return step.add(operator, [x, step.indices(axes)], y, "ReducerOptions", keepDims=keeps)


def _in_float(draw: Callable[[TfliteStep, Value], Value], step: TfliteStep) -> Value:
    y = _real(step, _source(step))
    y = draw(step, _pair(step, y) if step.chance(0.3) else y)
    return step.quantized(y) if step.chance(0.5) else y


def _head(step: TfliteStep) -> Value:
    """A quantized dense layer, and then a float one."""
    x = step.source(2)
    weights = step.weights((6, x.shape[1]), x.dtype, 0, False)
    hidden = step.sum_result(x, weights, (x.shape[0], 6), x.shape[1], False)
    step.add("FULLY_CONNECTED", [x, weights, None], hidden, "FullyConnectedOptions")
    constants = [step.constant(step.arrays().normal(size=shape), FLOAT) for shape in ((4, 6), 4)]
    y, fused = step.value((x.shape[0], 4), FLOAT), step.activation(0.3)
    inputs = [_real(step, hidden), *constants]
    return step.add(
        "FULLY_CONNECTED", inputs, y, "FullyConnectedOptions", fusedActivationFunction=fused
    )


def _normalize(step: TfliteStep) -> Value:
    x = step.source()
    if step.chance(0.3):
        y = step.value(x.shape, x.dtype, 1 / 16, code_range(x.dtype)[1])
        return step.add("LOG_SOFTMAX", [x], y)
    y = step.value(x.shape, x.dtype, 1 / 128, middle(x.dtype))
    return step.add("L2_NORMALIZATION", [x], y, "L2NormOptions")


def _integer_pair(step: TfliteStep, index: Value) -> Value:
    operator = step.pick(*_TABLES, "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM")
    second = step.constant(step.pick(-3, 2, 5), index.dtype)
    return step.add(operator, [index, second], step.like(index), _TABLES.get(operator))


def _decoder(step: TfliteStep) -> Value:
    """An arg max, whose indices are computed with, or pick codes."""
    x = _source(step, step.pick(2, 3, 4))
    (axis, written), name = step.axis(x.rank), step.pick("Max", "Max", "Min")
    dtype, number = step.pick((np.int32, 2), (np.int32, 2), (np.int64, 4))
    inputs = [_real(step, x) if step.chance(0.2) else x, step.constant(written, np.int32)]
    index = step.value(replaced(x.shape, axis), dtype)
    step.add(f"ARG_{name.upper()}", inputs, index, f"Arg{name}Options", outputType=number)
    if index.size < 30 and step.chance(0.4):
        y = step.like(x, replaced(x.shape, axis, *index.shape))
        return step.add("GATHER", [x, index], y, "GatherOptions", axis=written)
    if step.chance(0.3):
        zero = step.constant(np.zeros(index.shape), dtype)
        pairs = step.value((*index.shape, 2), dtype)
        step.add("PACK", [zero, index], pairs, "PackOptions", valuesCount=2, axis=index.rank)
        rows = step.reshaped(x, (1, x.shape[axis], x.size // x.shape[axis]))
        return step.add("GATHER_ND", [rows, pairs], step.like(x, (*index.shape, rows.shape[2])))
    for _ in range(step.integer(0, 2)):
        index = _integer_pair(step, index)
    return step.add("CAST", [index], step.value(index.shape, FLOAT))


RECIPES: dict[str, Recipe[TfliteStep]] = {
    "ARG_MAX": Recipe(_decoder, 0.6, on_host=True),
    "float DIV": Recipe(partial(_in_float, _pair), 0.4, on_host=True),
    "float ELU": Recipe(partial(_in_float, _function), 0.6, on_host=True),
    "L2_NORMALIZATION": Recipe(_normalize, 0.4, on_host=True),
    "LOG_SOFTMAX": Recipe(partial(_in_float, _along_rows), 0.4, on_host=True),
    "float FULLY_CONNECTED": Recipe(_head, 0.2, on_host=True),
}
