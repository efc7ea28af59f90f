"""ONNX's operators that move values, and those that compute a shape."""

import math
from functools import partial

import numpy as np

from zeropoint.regress.model_files.onnx.step import OnnxStep
from zeropoint.regress.model_files.steps import FLOAT, Recipe, Value, replaced

_INT64 = 7  # in TensorProto
_ON_SHAPES = ["Cast", "Constant", "ConstantOfShape", "Div", "Gather", "Mod", "ReduceProd", "Shape"]


def _identity(step: OnnxStep) -> Value:
    x = step.source()
    return step.moved("Identity", [x], x.shape)


def _dropout(step: OnnxStep) -> Value:
    x = step.source()
    inputs = [x]
    if step.version >= 12 and step.chance(0.5):
        trains = bool(step.odd("training_mode", 2))
        inputs += [step.constant(0.5, FLOAT), step.constant(trains, bool)]
    return step.in_float("Dropout", inputs, step.kept(x), seed=1 if len(inputs) > 1 else None)


def _flatten(step: OnnxStep) -> Value:
    x = step.source()
    axis = odd.integer(-x.rank, x.rank) if (odd := step.odd("any axis", 3)) else 1
    shape = math.prod(x.shape[:axis]), math.prod(x.shape[axis:])
    return step.moved("Flatten", [x], shape, axis=axis)


def _reshape(step: OnnxStep) -> Value:
    x = step.source()
    shape = step.factors(x.size, step.any_rank() or step.integer(2, 4))
    listed = list(replaced(shape, len(shape) - 1, -1) if step.chance(0.5) else shape)
    allows_zero = 1 if step.version >= 14 and step.odd("allowzero") else None
    if shape[0] == x.shape[0] and not allows_zero and step.chance(0.3):
        listed[0] = 0
    return step.moved("Reshape", [x, step.indices(listed)], shape, allowzero=allows_zero)


def _squeeze(step: OnnxStep) -> Value:
    x = step.source()
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    axes = [ones[-1] - x.rank * step.chance(0.3)] if ones and step.chance(0.7) else None
    axes = [] if step.odd("an empty list of axes", 3) else axes
    gone = [axis % x.rank for axis in axes] if axes else ones
    inputs, attributes = step.axes(axes, since=13)
    shape = [size for axis, size in enumerate(x.shape) if axis not in gone]
    return step.moved("Squeeze", [x, *inputs], shape, **attributes)


def _unsqueeze(step: OnnxStep) -> Value:
    x = step.source(step.pick(2, 3))
    count = step.pick(1, 1, 2)
    axes = [axis - (x.rank + count) * step.chance(0.3) for axis in step.order(x.rank + count)]
    inputs, attributes = step.axes(axes[:count], since=13)
    shape = np.expand_dims(np.empty(x.shape), axes[:count]).shape
    return step.moved("Unsqueeze", [x, *inputs], shape, **attributes)


def _transpose(step: OnnxStep) -> Value:
    x = step.source()
    order = step.order(x.rank) if step.chance(0.85) else None
    return step.moved("Transpose", [x], np.empty(x.shape).transpose(order).shape, perm=order)


def _slice(step: OnnxStep) -> Value:
    x = step.source()
    axes, rows, shape = step.order(x.rank)[: step.integer(1, x.rank)], [], list(x.shape)
    backwards = step.odd("negative steps", 2, 0.1)
    for axis in axes:
        size = x.shape[axis]
        start, stride = step.integer(0, (size - 1) // 2), step.pick(1, 1, 2, 3)
        stop = step.pick(step.integer(start + 1, size), 2**63 - 1)
        if backwards and backwards.chance(0.6):
            start, stop, stride = min(stop - 1, size + 3), start - size - 1, -stride
        shape[axis] = len(range(size)[start:stop:stride])
        rows.append((start, stop, axis - x.rank * step.chance(0.3), stride))
    columns = [step.indices(column) for column in zip(*rows, strict=True)]
    return step.moved("Slice", [x, *columns], shape)


def _pad(step: OnnxStep) -> Value:
    x, in_float = step.source(), step.chance(0.7)
    pads = step.arrays().integers(0, 3, (2, x.rank)) * (np.arange(x.rank) > 0)
    if x.shape[-1] > 2 and step.odd("negative padding"):
        pads[0, -1] = -1
    mode = odd.pick("edge", "reflect", "wrap") if (odd := step.odd("another mode")) else None
    code = step.codes((), x.dtype) if step.chance(0.5) else None
    value = None if code is None else step.constant(code, x.dtype)
    if in_float and code is not None:
        value = step.constant((int(code) - x.zero_point) * x.scale, FLOAT)
    y = step.kept(x, (x.shape + pads.sum(0)).tolist(), weight=2)
    if in_float and (odd := step.odd("a value that no input code stands for", 5)):
        value = step.constant(x.scale * odd.pick(-300, 300, 0.5, 10.3), FLOAT)
        y = step.value(y.shape, x.dtype, x.scale * odd.pick(1, 0.5, 4, 4, 4), x.zero_point)
    inputs = [x, step.indices(pads.ravel()), value]
    if step.version >= 18 and step.odd("axes", 2):
        inputs[1:] = step.indices(pads[:, ::-1].ravel()), value, step.indices(range(x.rank)[::-1])
    if in_float:
        return step.in_float("Pad", inputs, y, mode=mode)
    return step.add("Pad", inputs, y, mode=mode)


def _split(step: OnnxStep) -> Value:
    x = step.source()
    axis, written = step.axis(x.rank, 1)
    size, in_float = x.shape[axis], step.chance(0.6)
    sizes, attributes = step.parts(size), dict[str, object](axis=written)
    inputs = [step.dequantized(x) if in_float else x]
    if step.version >= 18 and size > 1 and step.chance(0.4):
        sizes, attributes["num_outputs"] = [size - size // 2, size // 2], 2
    elif step.version >= 13:
        inputs.append(step.indices(sizes))
    else:
        attributes["split"] = sizes
    shapes = [replaced(x.shape, axis, part) for part in sizes]
    parts = [step.real(shape) if in_float else step.like(x, shape) for shape in shapes]
    step.add("Split", inputs, parts, **attributes)
    if in_float:
        parts = [step.quantize(part, step.kept(x, part.shape, weight=2)) for part in parts]
    return parts[-1]


def _computed_flatten(operator: str, step: OnnxStep) -> Value:
    """A Reshape whose batch comes from Shape, as PyTorch exports `x.view(x.size(0), -1)`."""

    def number(length: int = 1) -> Value:
        return step.value([length], np.int64)

    x = step.source()
    sizes = step.add("Shape", [x], number(x.rank))
    batch, rest = step.add("Gather", [sizes, step.indices([0])], number()), step.indices([-1])
    if step.version >= 15 and step.odd("start and end", 2):
        batch = step.add("Shape", [x], number(), start=-x.rank, end=1)
    if operator == "Cast":
        narrow = step.add(operator, [batch], step.value([1], np.int32), to=6)
        batch = step.add(operator, [narrow], number(), to=_INT64)
    if operator == "Mod":
        batch = step.add(operator, [batch, step.indices([x.size + 1])], number())
    if step.odd("a square root of a size", 2):
        real = step.add("Cast", [step.add("Mul", [batch, batch], number())], step.real([1]), to=1)
        batch = step.add("Cast", [step.add("Sqrt", [real], step.real([1]))], number(), to=_INT64)
    if operator in ("ReduceProd", "Div"):
        rest = step.add("Div", [step.add("ReduceProd", [sizes], number()), batch], number())
    if operator == "Constant":
        rest = step.add(operator, [], number(), value=np.array([-1]))
    if operator == "ConstantOfShape":
        rest = step.add(operator, [step.indices([1])], number(), value=np.array([-1]))
    if odd := step.odd("arithmetic on a shape", 2):
        name, neutral = odd.pick(("Add", 0), ("Sub", 0), ("Mul", 1))
        batch = step.add(name, [batch, step.indices([neutral])], number())
    shape = step.add("Concat", [batch, rest], number(2), axis=0)
    return step.moved("Reshape", [x, shape], (x.shape[0], x.size // x.shape[0]))


RECIPES: dict[str, Recipe[OnnxStep]] = {
    "Dropout": Recipe(_dropout, 0.4),
    "Flatten": Recipe(_flatten),
    "Identity": Recipe(_identity, 0.4),
    "Pad": Recipe(_pad, 1.5),
    "Reshape": Recipe(_reshape),
    "Slice": Recipe(_slice),
    "Split": Recipe(_split, 0.7),
    "Squeeze": Recipe(_squeeze, 0.7),
    "Transpose": Recipe(_transpose),
    "Unsqueeze": Recipe(_unsqueeze, 0.5),
} | {name: Recipe(partial(_computed_flatten, name), 0.15) for name in _ON_SHAPES}
