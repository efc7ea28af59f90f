"""Recipes for TFLite's quotients, comparisons, rankings, fills and embeddings."""

from dataclasses import replace

import numpy as np

from zeropoint.model.tensor import code_range
from zeropoint.regress.model_files.steps import BOOL, FLOAT, Recipe, Value, as_stored
from zeropoint.regress.model_files.tflite.step import TfliteStep

_COMPARISONS = ("EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "NOT_EQUAL")


def _alike(step: TfliteStep, x: Value) -> Value:
    """A second tensor with the first one's shape and codes."""
    data = step.codes(x.shape, x.dtype) if step.chance(0.2) else None
    return replace(step.kept(x, weight=0.3), data=data)


def _divide(step: TfliteStep) -> Value:
    a = step.source()
    b = step.operand(a)
    # No runtime has a result for a divisor of 0, so it is kept to one side of that.
    lowest, highest = code_range(b.dtype)
    is_negative = b.zero_point > lowest and (b.zero_point == highest or step.chance(0.3))
    nearest = b.zero_point + (-1 if is_negative else 1)
    if b.data is None:
        bound = step.constant(nearest, b.dtype, b.scale, b.zero_point)
        b = step.add("MINIMUM" if is_negative else "MAXIMUM", [b, bound], step.like(b))
    else:
        b = replace(b, data=np.where(b.data == b.zero_point, nearest, b.data).astype(b.dtype))
    if b.data is None and step.chance(0.15):
        a = step.constant(step.codes((), a.dtype), a.dtype, a.scale, a.zero_point)
    shape, activation = np.broadcast_shapes(a.shape, b.shape), step.activation(0.2)
    y = step.result(a, shape, a.scale / b.scale, step.power(-2, 3))
    return step.add("DIV", [a, b], y, "DivOptions", fusedActivationFunction=activation)


def _add_n(step: TfliteStep) -> Value:
    x = step.source()
    terms = [x, *(_alike(step, x) for _ in range(step.pick(1, 2, 2, 3, 6)))]
    y = step.like(x) if step.chance(0.5) else step.result(x, x.shape, x.scale, 2 * x.typical)
    return step.add("ADD_N", terms, y)


def _condition(step: TfliteStep, x: Value) -> Value:
    sides = [x, step.operand(x) if step.chance(0.7) else _alike(step, x)]
    shape = np.broadcast_shapes(*(side.shape for side in sides))
    if step.chance(0.15):
        sides = [step.add("DEQUANTIZE", [side], step.value(side.shape, FLOAT)) for side in sides]
    return step.add(step.pick(*_COMPARISONS), sides[:: step.pick(1, -1)], step.value(shape, BOOL))


def _select(step: TfliteStep) -> Value:
    x = step.source()
    condition = _condition(step, x)
    if step.chance(0.1):
        condition = step.add("LOGICAL_NOT", [condition], step.like(condition))
    if step.chance(0.1) and (other := _condition(step, x)).shape == condition.shape:
        condition = step.add(
            step.pick("LOGICAL_AND", "LOGICAL_OR"), [condition, other], step.like(other)
        )
    if step.chance(0.1):
        x = step.reshaped(x, x.shape)  # a file in which no operator gives codes is a float model
        return step.add("CAST", [condition], step.value(condition.shape, FLOAT))
    is_plain = condition.shape == x.shape and step.chance(0.4)
    other = _alike(step, x if is_plain or step.chance(0.7) else step.like(x, ()))
    choices = [x, other][:: step.pick(1, -1)]
    return step.add(
        "SELECT" if is_plain else "SELECT_V2", [condition, *choices], step.like(x, condition.shape)
    )


def _top_k(step: TfliteStep) -> Value:
    x = step.source()
    if step.chance(0.2):
        x = step.add("DEQUANTIZE", [step.reshaped(x, x.shape)], step.value(x.shape, FLOAT))
    shape = (*x.shape[:-1], step.integer(1, x.shape[-1]))
    values, indices = step.like(x, shape), step.value(shape, np.int32)
    step.add("TOPK_V2", [x, step.constant(shape[-1], np.int32)], [values, indices])
    return values


def _fill(step: TfliteStep) -> Value:
    """As the first state of a recurrent layer with a free batch."""
    x = step.source()
    filled = step.like(x)
    if step.chance(0.3):
        step.add("ZEROS_LIKE", [x], filled)
    else:
        sizes = step.constant(x.shape, np.int32)
        if step.chance(0.5):
            sizes = step.add("SHAPE", [x], step.like(sizes), "ShapeOptions", outType=2)
        step.add("FILL", [sizes, replace(step.kept(x, ()), data=step.codes((), x.dtype))], filled)
    return step.add(
        "ADD", [x, filled], step.result(x, x.shape, x.scale, 2 * x.typical), "AddOptions"
    )


def _embedding(step: TfliteStep) -> Value:
    rows, width, count = step.integer(2, 40), step.integer(1, 9), step.integer(1, 12)
    coding = as_stored(step.new_scale()), step.new_zero_point(step.dtype)
    table = step.constant(step.codes((rows, width), step.dtype), step.dtype, *coding)
    if step.chance(0.3):
        tokens = step.tokens((count,), np.int32, rows)
        return step.add("EMBEDDING_LOOKUP", [tokens, table], step.like(table, (count, width)))
    tokens = step.tokens((1, count), step.pick(np.int32, np.int32, np.int64), rows)
    return step.add("GATHER", [table, tokens], step.like(table, (1, count, width)), "GatherOptions")


RECIPES: dict[str, Recipe[TfliteStep]] = {
    "ADD_N": Recipe(_add_n, 0.4),
    "DIV": Recipe(_divide, 0.6, on_host=True),
    "EMBEDDING_LOOKUP": Recipe(_embedding, 0.3, on_host=True),
    "FILL": Recipe(_fill, 0.3),
    "SELECT": Recipe(_select, 1, on_host=True),
    "TOPK_V2": Recipe(_top_k, 0.4, on_host=True),
}
