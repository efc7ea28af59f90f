"""TFLite's operators that move values, and those that compute a shape."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from zeropoint.regress.model_files.steps import Recipe, Value, replaced
from zeropoint.regress.model_files.tflite.step import NONE, RELU, RELU6, TfliteStep


def _reshape(step: TfliteStep) -> Value:
    x = step.source()
    shape = step.factors(x.size, step.any_rank() or step.integer(2, 4))
    listed = list(replaced(shape, step.axis(len(shape))[0], -1) if step.chance(0.5) else shape)
    y = step.kept(x, shape)
    if step.odd("the shape as an option", 2):
        return step.add("RESHAPE", [x], y, "ReshapeOptions", newShape=listed)
    return step.add("RESHAPE", [x, step.indices(listed)], y)


def _expand_dims(step: TfliteStep) -> Value:
    x = step.source(step.pick(2, 3))
    axis, written = step.axis(x.rank + 1)
    y = step.kept(x, (*x.shape[:axis], 1, *x.shape[axis:]))
    listed = step.indices(written if step.chance(0.5) else [written])
    return step.add("EXPAND_DIMS", [x, listed], y, "ExpandDimsOptions")


def _squeeze(step: TfliteStep) -> Value:
    x = step.source()
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    axes = ones[-1:] if step.chance(0.7) else []
    shape = [size for axis, size in enumerate(x.shape) if axis not in (axes or ones)]
    written = [axis - x.rank * step.chance(0.3) for axis in axes]
    return step.add("SQUEEZE", [x], step.kept(x, shape), "SqueezeOptions", squeezeDims=written)


def _transpose(step: TfliteStep) -> Value:
    x = step.source()
    order = step.order(x.rank)
    y = step.kept(x, [x.shape[axis] for axis in order])
    written = [axis - x.rank for axis in order] if step.odd("negative axes") else order
    return step.add("TRANSPOSE", [x, step.indices(written)], y, "TransposeOptions")


def _pad(operator: str, step: TfliteStep) -> Value:
    x = step.source()
    pads = step.arrays().integers(0, 3, (x.rank, 2))
    if not step.odd("padding of the batch"):
        pads[0] = 0
    inputs = [x, step.indices(pads)]
    if operator == "PADV2":
        scale = x.scale * 2 if step.odd("a padding value of another scale") else x.scale
        code = step.codes(step.pick((), (1,)), x.dtype)
        inputs.append(step.constant(code, x.dtype, scale, x.zero_point))
    y = step.kept(x, (x.shape + pads.sum(1)).tolist())
    return step.add(operator, inputs, y, "PadOptions" if operator == "PAD" else "PadV2Options")


def _joined(step: TfliteStep, x: Value, shapes: list[tuple[int, ...]]) -> list[Value]:
    """Further inputs for a concatenation or a stack."""
    others = []
    for shape in shapes:
        other = step.kept(x, shape, weight=1.5)
        stored = replace(other, data=step.codes(shape, x.dtype))
        others.append(step.pick(other, other, stored, x if shape == x.shape else other))
    return others


def _concatenation(step: TfliteStep) -> Value:
    x = step.source()
    axis, written = step.axis(x.rank, 1)
    sizes = [step.pick(x.shape[axis], 1, 3) for _ in range(step.pick(1, 1, 2))]
    sizes = [] if step.odd("a single input", 0.5) else sizes
    inputs = [x, *_joined(step, x, [replaced(x.shape, axis, size) for size in sizes])]
    y = step.like(x, replaced(x.shape, axis, x.shape[axis] + sum(sizes)))
    activation = odd.pick(RELU, RELU6) if (odd := step.odd("any fused activation")) else NONE
    options = {"axis": written, "fusedActivationFunction": activation}
    return step.add("CONCATENATION", inputs, y, "ConcatenationOptions", **options)


def _pack(step: TfliteStep) -> Value:
    x = step.source(step.pick(2, 3))
    axis, written = step.axis(x.rank + 1)
    inputs = [x, *_joined(step, x, [x.shape] * step.integer(0, 2))]
    y = step.like(x, (*x.shape[:axis], len(inputs), *x.shape[axis:]))
    return step.add("PACK", inputs, y, "PackOptions", valuesCount=len(inputs), axis=written)


def _unpack(step: TfliteStep) -> Value:
    x = step.source(step.pick(3, 4))
    axis = step.pick(*(axis for axis, size in enumerate(x.shape) if size <= max(4, min(x.shape))))
    outputs = [step.kept(x, replaced(x.shape, axis)) for _ in range(x.shape[axis])]
    written = axis - x.rank * step.chance(0.3)
    return step.add("UNPACK", [x], outputs, "UnpackOptions", num=len(outputs), axis=written)


def _split(step: TfliteStep) -> Value:
    x = step.source()
    axis, written = step.axis(x.rank, 1)
    count = next(count for count in (3, 2, 1) if x.shape[axis] % count == 0)
    outputs = [step.kept(x, replaced(x.shape, axis, x.shape[axis] // count)) for _ in range(count)]
    inputs = [step.constant(written, np.int32), x]
    return step.add("SPLIT", inputs, outputs, "SplitOptions", numSplits=count)


def _split_v(step: TfliteStep) -> Value:
    x = step.source()
    axis, written = step.axis(x.rank, 1)
    sizes = step.parts(x.shape[axis])
    outputs = [step.kept(x, replaced(x.shape, axis, size)) for size in sizes]
    listed = [*sizes[:-1], -1] if step.chance(0.3) else sizes
    inputs = [x, step.indices(listed), step.constant(written, np.int32)]
    return step.add("SPLIT_V", inputs, outputs, "SplitVOptions", numSplits=len(sizes))


def _slice(step: TfliteStep) -> Value:
    x = step.source()
    starts = [step.integer(0, (size - 1) // 2) for size in x.shape]
    left = [size - start for size, start in zip(x.shape, starts, strict=True)]
    sizes = [step.pick(most, step.integer(1, most)) for most in left]
    listed = [step.pick(n, -1) if n == most else n for n, most in zip(sizes, left, strict=True)]
    inputs = [x, step.indices(starts), step.indices(listed)]
    return step.add("SLICE", inputs, step.kept(x, sizes), "SliceOptions")


def _strided_slice(step: TfliteStep) -> Value:
    x = step.source()
    backwards, beyond = step.odd("negative strides", 2, 0.1), step.odd("indices past the ends")
    masks = dict.fromkeys(("beginMask", "endMask", "shrinkAxisMask", "newAxisMask"), 0)
    rows: list[tuple[int, int, int]] = []
    index: list[Any] = []
    if step.odd("new_axis_mask"):
        rows, index, masks["newAxisMask"] = [(0, 0, 1)], [None], 1
    if x.rank > 1 and step.odd("ellipsis_mask"):
        masks["ellipsisMask"] = 1 << len(rows)
        rows, index = [*rows, (0, 0, 1)], [*index, ...]
    for size in x.shape[-1:] if "ellipsisMask" in masks else x.shape:
        bit, start = 1 << len(rows), step.integer(0, (size - 1) // 2)
        stop, stride = step.integer(start + 1, size), step.pick(1, 1, 2, 3)
        if backwards and backwards.chance(0.6):
            start, stop, stride = stop - 1, start - size - 1, -stride
        if beyond and stride > 0:
            stop = size + beyond.integer(1, 9)
        start -= size * step.chance(0.2)
        open_start, open_end, shrinks = step.chance(0.3), step.chance(0.3), step.chance(0.1)
        if shrinks and stride == 1 and x.rank > 2:
            masks["shrinkAxisMask"] |= bit
            rows.append((start, start + 1, 1))
            index.append(start)
            continue
        masks["beginMask"] |= bit * open_start
        masks["endMask"] |= bit * open_end
        rows.append((start, stop, stride))
        index.append(slice(None if open_start else start, None if open_end else stop, stride))
    y = step.kept(x, np.empty(x.shape)[tuple(index)].shape)
    starts, stops, strides = np.transpose(rows)
    offset = bool(step.odd("offset"))
    inputs = [x, *map(step.indices, (starts, stops - starts * offset, strides))]
    return step.add("STRIDED_SLICE", inputs, y, "StridedSliceOptions", offset=offset, **masks)


def _space_to_batch(step: TfliteStep) -> Value:
    x = step.source(step.pick(4, 4, 3))
    sizes = np.array(x.shape[1:-1])
    block, before = (step.arrays().integers(*limits, len(sizes)) for limits in ((1, 4), (0, 2)))
    after = -(sizes + before) % block
    shape = (x.shape[0] * int(block.prod()), *((sizes + before + after) // block).tolist())
    inputs = [x, *(step.constant(v, np.int32) for v in (block, np.stack([before, after], 1)))]
    y = step.kept(x, (*shape, x.shape[-1]))
    return step.add("SPACE_TO_BATCH_ND", inputs, y, "SpaceToBatchNDOptions")


def _batch_to_space(step: TfliteStep) -> Value:
    x = step.source(step.pick(4, 4, 3))
    if x.shape[0] == 1:
        x = step.reshaped(x, (x.shape[1], 1, *x.shape[2:]))
    block = [1] * (x.rank - 2)
    block[step.integer(0, x.rank - 3)] = x.shape[0]
    sizes = np.multiply(x.shape[1:-1], block)
    crops = step.arrays().integers(0, 2, (len(block), 2)) * (sizes[:, None] > 2)
    y = step.kept(x, (1, *(sizes - crops.sum(1)).tolist(), x.shape[-1]))
    inputs = [x, step.constant(block, np.int32), step.constant(crops, np.int32)]
    return step.add("BATCH_TO_SPACE_ND", inputs, y, "BatchToSpaceNDOptions")


def _computed_flatten(operator: str, step: TfliteStep) -> Value:
    """A RESHAPE whose batch comes from SHAPE. Keras writes the form with no further operator."""

    def number(*shape: int) -> Value:
        return step.value(shape, np.int32)

    def given(data: Any) -> Value:
        return step.constant(data, np.int32)

    x = step.source()
    wide = operator == "CAST"
    sizes = step.value([x.rank], np.int64 if wide else np.int32)
    step.add("SHAPE", [x], sizes, "ShapeOptions", outType=4 if wide else 2)
    if wide:
        sizes = step.add("CAST", [sizes], number(x.rank))
    if operator == "GATHER":
        batch = step.add("GATHER", [sizes, given(0)], number(), "GatherOptions")
    else:
        inputs = [sizes, given([0]), given([1]), given([1])]
        batch = step.add("STRIDED_SLICE", inputs, number(), "StridedSliceOptions", shrinkAxisMask=1)
    rest = given(x.size // x.shape[0])
    if operator == "REDUCE_PROD":
        total = step.add(operator, [sizes, given([0])], number(), "ReducerOptions")
        rest = step.add("FLOOR_DIV", [total, batch], number(), "FloorDivOptions")
    if operator == "FLOOR_DIV":
        rest = step.add(operator, [given(x.size), batch], number(), "FloorDivOptions")
    if odd := step.odd("arithmetic on a shape", 2):
        name, neutral = odd.pick(("ADD", 0), ("SUB", 0), ("MUL", 1))
        batch = step.add(name, [batch, given(neutral)], number(), f"{name.title()}Options")
    shape = step.add("PACK", [batch, rest], number(2), "PackOptions", valuesCount=2)
    return step.add("RESHAPE", [x, shape], step.like(x, (x.shape[0], x.size // x.shape[0])))


RECIPES: dict[str, Recipe[TfliteStep]] = {
    "BATCH_TO_SPACE_ND": Recipe(_batch_to_space, 0.5),
    "CONCATENATION": Recipe(_concatenation, 1.5),
    "EXPAND_DIMS": Recipe(_expand_dims, 0.5),
    "PACK": Recipe(_pack, 0.5),
    "PAD": Recipe(partial(_pad, "PAD")),
    "PADV2": Recipe(partial(_pad, "PADV2"), 0.5),
    "RESHAPE": Recipe(_reshape),
    "SHAPE": Recipe(partial(_computed_flatten, "SHAPE"), 0.5),
    "SLICE": Recipe(_slice, 0.5),
    "SPACE_TO_BATCH_ND": Recipe(_space_to_batch, 0.5),
    "SPLIT": Recipe(_split, 0.5),
    "SPLIT_V": Recipe(_split_v, 0.5),
    "SQUEEZE": Recipe(_squeeze, 0.5),
    "STRIDED_SLICE": Recipe(_strided_slice, 1.5),
    "TRANSPOSE": Recipe(_transpose),
    "UNPACK": Recipe(_unpack, 0.5),
} | {
    name: Recipe(partial(_computed_flatten, name), 0.15)
    for name in ("CAST", "FLOOR_DIV", "GATHER", "REDUCE_PROD")
}
