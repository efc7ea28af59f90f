"""ONNX's functions of one tensor, normalizations, extrema, sums and products of two tensors."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from zeropoint.model.tensor import code_range
from zeropoint.regress.model_files.onnx import computing, moves
from zeropoint.regress.model_files.onnx.step import OnnxStep
from zeropoint.regress.model_files.steps import FLOAT, Recipe, Value, reduced

_LIKE_THE_INPUT = "Abs Ceil Elu Floor Gelu Mish Neg Round Selu Softplus"
_NEAR_ONE = "Cos Erf Exp HardSigmoid Log Reciprocal Sign Sin Softsign Sqrt"
_FIRST_OPSETS = {"Gelu": 20, "Mish": 18}


def _numbers(step: OnnxStep, shape: Any, least: float, most: float) -> Value:
    return step.constant(step.arrays().uniform(least, most, shape), FLOAT)


def _function(operator: str, step: OnnxStep) -> Value:
    x = step.source()
    if operator in ("Log", "Sqrt") and not step.earlier and not step.odd("negative inputs"):
        x = replace(x, zero_point=code_range(x.dtype)[0])
    unit = x.scale if operator in _LIKE_THE_INPUT.split() else 1 / 128
    y, attributes = step.result(x, x.shape, unit, x.typical), dict[str, Any]()
    if step.version < _FIRST_OPSETS.get(operator, 0):
        operator = "Softplus"
    if operator in ("Elu", "HardSigmoid", "Selu"):
        attributes["alpha"] = step.pick(None, 1 / 6, 0.5)
    if operator == "Gelu":
        attributes["approximate"] = step.pick(None, "none", "tanh")
    return step.in_float(operator, [x], y, **attributes)


def _with_constant(operator: str, step: OnnxStep) -> Value:
    x = step.source()
    shape = step.pick((), (*x.shape[1:2], *(1,) * (x.rank - 2)), x.shape[-1:])
    constant = _numbers(step, shape, *{"PRelu": (-0.5, 1), "Div": (0.5, 2)}.get(operator, (-1, 1)))
    if operator == "Pow":
        constant = step.constant(step.pick(2, 2, 3), FLOAT)
    elif operator in ("Max", "Min") and step.chance(0.6):
        constant = step.operand(x)
    elif step.chance(0.3):
        constant = step.weights(shape, x.dtype, 0, per_axis=False)
    elif step.ties:
        constant = step.constant(step.arrays().choice([0.25, 0.5, -0.5], shape), FLOAT)
    y = step.result(x, np.broadcast_shapes(x.shape, constant.shape), x.scale, x.typical)
    return step.in_float(operator, [x, constant], y)


def _decomposed_gelu(step: OnnxStep) -> Value:
    """As PyTorch writes it before opset 20."""
    x = step.source()
    real = source = step.dequantized(x)
    for operator, other in (("Div", 2**0.5), ("Erf", None), ("Add", 1.0), ("Mul", source)):
        second = step.constant(other, FLOAT) if isinstance(other, float) else other
        real = step.add(operator, [real, second], step.real(x.shape))
    y = step.result(x, x.shape, x.scale, x.typical)
    return step.in_float("Mul", [real, step.constant(0.5, FLOAT)], y)


def _batch_normalization(step: OnnxStep) -> Value:
    """On its own, or between a convolution and its QuantizeLinear."""
    x = real = step.source(step.pick(2, 3, 4, 4))
    y = step.result(x, x.shape, x.scale, x.typical)
    if x.rank > 2 and step.chance(0.5):
        shape = (x.shape[1], x.shape[1], *(1,) * (x.rank - 2))
        weights = step.weights(shape, x.dtype, 0, per_axis=step.version >= 13)
        inputs = (x, weights, step.bias(x, weights, shape[0]))
        real = step.add("Conv", [v and step.dequantized(v) for v in inputs], step.real(x.shape))
        y = step.sum_result(x, weights, x.shape, shape[1], relu=False)
    size = 40 * y.scale
    ranges = ((-1.5, 1.5), (-size, size), (-size, size), (0.3, 3))
    scale, *others = (_numbers(step, x.shape[1], *ends) for ends in ranges)
    if scale.data is not None and (odd := step.odd("a gain next to 0", 2)):
        scale.data[0] = odd.pick(0, 1e-12, 1e-6)
    epsilon = step.pick(None, 1e-3)
    return step.in_float("BatchNormalization", [real, scale, *others], y, epsilon=epsilon)


def _reduce_sum(step: OnnxStep) -> Value:
    x, keeps = step.source(), step.pick(None, 0, 1)
    axes = [2, 3] if x.rank == 4 and step.chance(0.7) else [step.axis(x.rank, 1)[1]]
    inputs, attributes = step.axes(axes, since=13)
    y = step.result(x, reduced(x.shape, axes, keeps != 0), x.scale, x.typical * 4)
    return step.in_float("ReduceSum", [x, *inputs], y, keepdims=keeps, **attributes)


def _product(step: OnnxStep) -> Value:
    a = step.source()
    stack = tuple(step.pick(size, size, 1) for size in a.shape[:-2])
    columns = (step.integer(1, 12),) if stack or step.chance(0.8) else ()
    b = step.new_input((*stack, a.shape[-1], *columns))
    if step.chance(0.2):
        b = step.weights(b.shape, b.dtype, 0, per_axis=False)
    y = step.sum_result(a, b, (*a.shape[:-1], *columns), a.shape[-1], relu=False)
    if step.chance(0.4):
        return step.add("QLinearMatMul", [*step.coded(a, b), *step.parameters(y)], y)
    return step.in_float("MatMul", [a, b], y)


def _cast(step: OnnxStep) -> Value:
    x = step.source()
    return step.in_float("Cast", [x], step.like(x), to=1)


def _besides(name: str, draw: Callable[[OnnxStep], Value]) -> Recipe[OnnxStep]:
    """For an operator that has another recipe too, on constants or on shapes."""
    other = (computing.RECIPES | moves.RECIPES)[name]

    def either(step: OnnxStep) -> Value:
        return draw(step) if step.odd("computed operands", least=0.4) else other.draw(step)

    return Recipe(either, other.weight + 0.5)


def _erf(step: OnnxStep) -> Value:
    return _decomposed_gelu(step) if step.chance(0.5) else _function("Erf", step)


_FUNCTIONS = f"{_LIKE_THE_INPUT} {_NEAR_ONE}".split()
RECIPES: dict[str, Recipe[OnnxStep]] = {
    **{name: Recipe(partial(_function, name), 0.15) for name in _FUNCTIONS},
    **{name: Recipe(partial(_with_constant, name), 0.5) for name in ("Max", "Min", "PRelu", "Pow")},
    "BatchNormalization": Recipe(_batch_normalization, 1.5),
    "Cast": _besides("Cast", _cast),
    "Div": _besides("Div", partial(_with_constant, "Div")),
    "Erf": Recipe(_erf, 0.4),
    "MatMul": _besides("MatMul", _product),
    "ReduceSum": Recipe(_reduce_sum, 0.7),
}
