"""Recipes for the ONNX operators that run on the host. Each has several of a kind."""

from collections.abc import Callable
from functools import partial

import numpy as np

from zeropoint.model.tensor import Shape
from zeropoint.regress.model_files.onnx.step import OnnxStep
from zeropoint.regress.model_files.steps import FLOAT, Recipe, Value, reduced, replaced

_FUNCTIONS = "Abs Ceil Cos Elu Erf Exp Floor LeakyRelu Neg Relu Round Sigmoid Sin Softplus Tanh"
_OF_POSITIVE = ("Log", "Reciprocal", "Sqrt")
_PAIRS = ("Add", "Div", "Max", "Min", "Mul", "Sub")
_FLOAT_TYPE, _INT32_TYPE = 1, 6


def _positive(step: OnnxStep, x: Value) -> Value:
    size = step.add("Abs", [x], step.like(x))
    return step.add("Add", [size, step.constant(0.25, FLOAT)], step.like(x))


def _function(step: OnnxStep, x: Value) -> Value:
    operator = step.pick(*_FUNCTIONS.split(), *_OF_POSITIVE)
    if step.version >= 20 and step.chance(0.15):
        return step.add("Gelu", [x], step.like(x), approximate=step.pick("none", "tanh"))
    alpha = step.pick(None, 0.7) if operator in ("Elu", "LeakyRelu") else None
    given = _positive(step, x) if operator in _OF_POSITIVE else x
    return step.add(operator, [given], step.like(x), alpha=alpha)


def _pair(step: OnnxStep, x: Value) -> Value:
    operator, shape = step.pick(*_PAIRS, "Pow"), step.pick((), x.shape[-1:], x.shape)
    second = step.constant(step.arrays().uniform(0.3, 2, shape), FLOAT)
    if operator != "Pow" and step.chance(0.4):
        second = _positive(step, step.dequantized(step.new_input(shape or x.shape)))
    return step.add(
        operator, [_positive(step, x) if operator == "Pow" else x, second], step.like(x)
    )


def _along_rows(step: OnnxStep, x: Value) -> Value:
    operator = step.pick("Mean", "Sum", "Max", "Min", "L2", "LogSoftmax", "Softmax", "Lp")
    if operator in ("LogSoftmax", "Softmax", "Lp"):
        operator = operator.replace("Lp", "LpNormalization")
        return step.add(operator, [x], step.like(x), axis=step.axis(x.rank)[1])
    axes, keeps = [step.axis(x.rank)[1]], x.rank < 2 or step.chance(0.5)
    inputs, attributes = step.axes(axes, 13 if operator == "Sum" else 18)
    y = step.like(x, reduced(x.shape, axes, keeps))
    return step.add(f"Reduce{operator}", [x, *inputs], y, keepdims=int(keeps), **attributes)


def _in_float(draw: Callable[[OnnxStep, Value], Value], step: OnnxStep) -> Value:
    y = step.dequantized(step.source())
    y = draw(step, _pair(step, y) if step.chance(0.3) else y)
    return step.quantized(y) if step.chance(0.5) else y


def _parameter(step: OnnxStep, shape: Shape) -> Value:
    return step.constant(step.arrays().normal(0, 0.5, shape), FLOAT)


def _normalization(step: OnnxStep) -> Value:
    x = step.dequantized(step.source(step.pick(2, 3, 4) if step.version >= 17 else 4))
    axis = step.integer(1, x.rank - 1)
    operator, shape, count = "LayerNormalization", x.shape[axis:], step.pick(1, 2, 2)
    attributes = {"epsilon": step.pick(None, 1e-3), "axis": axis - x.rank * step.chance(0.5)}
    if step.version < 17 or (x.rank > 2 and step.chance(0.4)):
        operator, shape, count, attributes["axis"] = "InstanceNormalization", x.shape[1:2], 2, None
    inputs = [x, *(_parameter(step, shape) for _ in range(count))]
    y = step.add(operator, inputs, step.like(x), **attributes)
    return step.quantized(y) if step.chance(0.5) else y


def _recurrent(step: OnnxStep) -> Value:
    """Behind a quantized dense layer, without which float weights are refused."""
    codes = _quantized_dense(step, step.source(3))
    x = step.dequantized(codes if codes.rank == 3 else step.reshaped(codes, (1, *codes.shape)))
    (steps, batch, depth), units = x.shape, step.integer(1, 6)
    operator, gates, states = step.pick(("LSTM", 4, 2), ("GRU", 3, 1))
    direction, count = step.pick((None, 1), ("reverse", 1), ("bidirectional", 2))
    inputs: list[Value | None] = [
        _parameter(step, (count, gates * units, n)) for n in (depth, units)
    ]
    inputs += [step.pick(None, _parameter(step, (count, 2 * gates * units))), None]
    inputs += [step.pick(None, _parameter(step, (count, batch, units))) for _ in range(states)]
    shapes = [(steps, count, batch, units), *[(count, batch, units)] * step.integer(0, states)]
    attributes = {"hidden_size": units, "direction": direction}
    attributes["linear_before_reset"] = step.pick(None, 1) if operator == "GRU" else None
    return step.add(operator, [x, *inputs], list(map(step.real, shapes)), **attributes)


def _quantized_dense(step: OnnxStep, x: Value) -> Value:
    weights = step.weights((x.shape[-1], 6), x.dtype, 1, False)
    hidden = step.sum_result(x, weights, (*x.shape[:-1], 6), x.shape[-1], False)
    return step.in_float("MatMul", [x, weights], hidden)


def _head(step: OnnxStep) -> Value:
    """A quantized dense layer, and then a float one."""
    hidden = _quantized_dense(step, step.source(2))
    shapes, y = ((hidden.shape[-1], 4), 4), step.real((hidden.shape[0], 4))
    constants = [step.constant(step.arrays().normal(size=shape), FLOAT) for shape in shapes]
    operator, count = step.pick(("Gemm", 2), ("MatMul", 1))
    return step.add(operator, [step.dequantized(hidden), *constants[:count]], y)


def _decoder(step: OnnxStep) -> Value:
    """An arg max, whose indices are computed with, or pick codes."""
    x = step.source(step.pick(2, 3, 4))
    (axis, written), keeps = step.axis(x.rank), step.chance(0.5)
    index = step.value(reduced(x.shape, [axis], keeps), np.int64)
    options = {"axis": written, "keepdims": int(keeps), "select_last_index": step.pick(None, 1)}
    given = step.dequantized(x) if step.chance(0.7) else x
    step.add(step.pick("ArgMax", "ArgMin"), [given], index, **options)
    if index.size < 30 and step.chance(0.5):
        index = step.add(
            "Sub", [index, step.indices(step.pick(0, x.shape[axis]))], step.like(index)
        )
        y = step.like(x, replaced(x.shape, axis, *index.shape))
        return step.add("Gather", [x, index], y, axis=written)
    if step.chance(0.3):
        index = step.add("Cast", [index], step.value(index.shape, np.int32), to=_INT32_TYPE)
    for _ in range(step.integer(0, 2)):
        second = step.constant(step.pick(-3, 2, 5), index.dtype)
        index = step.add(step.pick(*_PAIRS, "Mod"), [index, second], step.like(index))
    return step.add("Cast", [index], step.real(index.shape), to=_FLOAT_TYPE)


RECIPES: dict[str, Recipe[OnnxStep]] = {
    "ArgMax": Recipe(_decoder, 0.6, on_host=True),
    "float Div": Recipe(partial(_in_float, _pair), 0.4, on_host=True),
    "float Elu": Recipe(partial(_in_float, _function), 0.6, on_host=True),
    "LayerNormalization": Recipe(_normalization, 0.3, on_host=True),
    "LSTM": Recipe(_recurrent, 0.2, on_host=True),
    "LogSoftmax": Recipe(partial(_in_float, _along_rows), 0.4, on_host=True),
    "float Gemm": Recipe(_head, 0.2, on_host=True),
}
