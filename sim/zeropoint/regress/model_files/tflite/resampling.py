"""TFLite's operators that resize, pick, repeat or rearrange pixels."""

from dataclasses import replace
from functools import partial

import numpy as np

from zeropoint.regress.model_files.steps import Recipe, Value, replaced
from zeropoint.regress.model_files.tflite.computing import weighted
from zeropoint.regress.model_files.tflite.step import SAME, VALID, TfliteStep


def _sizes(step: TfliteStep, x: Value, sizes: list[int]) -> Value:
    """As a constant, or as Keras writes it for a free shape: the input's own plus a constant."""
    if not step.odd("computed sizes"):
        return step.indices(sizes)
    shape = step.add("SHAPE", [x], step.value((4,), np.int32), "ShapeOptions", outType=2)
    own, first = step.value((len(sizes),), np.int32), int(len(sizes) == 2)
    step.add("SLICE", [shape, *(step.constant([n], np.int32) for n in (first, len(sizes)))], own)
    growth = step.constant(np.subtract(sizes, x.shape[first:][: len(sizes)]), np.int32)
    return step.add("ADD", [own, growth], step.value(own.shape, np.int32), "AddOptions")


def _resize(operator: str, step: TfliteStep) -> Value:
    x, factor = step.source(4), step.pick(2, 2, 3, 4, 0, 0)
    sizes = [size * factor or step.integer(1, 3 * size) for size in x.shape[1:3]]
    if odd := step.odd("a very large factor", 0.5):
        sizes = [odd.integer(1, 3), odd.integer(100, 3000)]
    corners, centres = step.pick((False, True), (False, True), (False, False), (True, False))
    if step.odd("both align_corners and half_pixel_centers", 0.5):
        corners = centres = True
    y = step.kept(x, (x.shape[0], *sizes, x.shape[3]))
    table = f"{operator.title().replace('_', '')}Options"
    inputs = [x, _sizes(step, x, sizes)]
    return step.add(operator, inputs, y, table, alignCorners=corners, halfPixelCenters=centres)


def _transpose_conv(step: TfliteStep) -> Value:
    x, padding, count = step.source(4), step.pick(SAME, VALID), step.integer(1, 6)
    kernel, strides = (
        [step.pick(*sizes) for _ in "HW"] for sizes in ((1, 2, 2, 3, 3, 4, 5), (1, 2, 2, 2, 3))
    )
    sizes = []
    for size, taps, stride in zip(x.shape[1:3], kernel, strides, strict=True):
        usual = size * stride + (max(taps - stride, 0) if padding == VALID else 0)
        if odd := step.odd("another output size", 3):
            usual = max(usual + odd.integer(-2, 2), 1)
        sizes.append(usual)
    shape = [x.shape[0], *sizes, count]
    (_, weights, *bias), y, activation = weighted(
        step, x, (count, *kernel, x.shape[3]), 0, shape, True
    )
    options = {"padding": padding, "strideH": strides[0], "strideW": strides[1]}
    inputs = [_sizes(step, x, shape), weights, x, *bias]
    return step.add(
        "TRANSPOSE_CONV",
        inputs,
        y,
        "TransposeConvOptions",
        fusedActivationFunction=activation,
        **options,
    )


def _gather(step: TfliteStep) -> Value:
    x = step.source()
    axis, written = step.axis(x.rank)
    shape = step.pick((), (1,), (3,), (x.shape[axis],), (2, 2))
    indices, batches = step.arrays().integers(0, x.shape[axis], shape), 0
    if axis and step.odd("batch_dims"):
        indices, batches = np.broadcast_to(indices, (x.shape[0], *shape)), 1
    if step.odd("negative indices", 0.5):
        indices = indices - x.shape[axis]
    y = step.kept(x, replaced(x.shape, axis, *shape))
    inputs = [x, step.indices(indices)]
    return step.add("GATHER", inputs, y, "GatherOptions", axis=written, batchDims=batches)


def _reverse(step: TfliteStep) -> Value:
    x = step.source()
    axes = [step.axis(x.rank)[1]]
    if odd := step.odd("several axes", 3, 0.2):
        axes = odd.order(x.rank)[: odd.integer(1, x.rank)]
    return step.add(
        "REVERSE_V2", [x, step.indices(axes)], step.kept(x, weight=3), "ReverseV2Options"
    )


def _tile(step: TfliteStep) -> Value:
    x = step.source()
    counts = [step.pick(1, 1, 2, 3) for _ in x.shape]
    y = step.kept(x, np.multiply(x.shape, counts).tolist())
    return step.add("TILE", [x, step.indices(counts)], y, "TileOptions")


def _broadcast_to(step: TfliteStep) -> Value:
    x = step.source()
    shape = [2] * step.integer(0, 1) + [
        size if size > 1 else step.integer(1, 3) for size in x.shape
    ]
    return step.add("BROADCAST_TO", [x, step.indices(shape)], step.kept(x, shape))


def _mirror_pad(step: TfliteStep) -> Value:
    x, symmetric = step.source(), step.integer(0, 1)
    widest = np.array(x.shape) - 1 + symmetric + bool(step.odd("padding wider than the input"))
    pads = np.minimum(step.arrays().integers(0, 4, (x.rank, 2)), widest[:, None])
    y = step.kept(x, (x.shape + pads.sum(1)).tolist())
    return step.add("MIRROR_PAD", [x, step.indices(pads)], y, "MirrorPadOptions", mode=symmetric)


def _depth_to_space(step: TfliteStep) -> Value:
    block, x = step.pick(2, 2, 3, 1), step.source(4)
    if not step.earlier:
        x = step.new_input((*x.shape[:3], block**2 * step.integer(1, 3)))
    block = block if x.shape[3] % block**2 == 0 else 1
    batch, rows, columns, depth = x.shape
    y = step.kept(x, (batch, rows * block, columns * block, depth // block**2))
    return step.add("DEPTH_TO_SPACE", [x], y, "DepthToSpaceOptions", blockSize=block)


def _space_to_depth(step: TfliteStep) -> Value:
    block, x = step.pick(2, 2, 3, 1), step.source(4)
    if not step.earlier:
        x = step.new_input(
            (x.shape[0], *(block * -(-n // block) for n in x.shape[1:3]), x.shape[3])
        )
    batch, rows, columns, depth = x.shape
    block = block if rows % block == columns % block == 0 else 1
    y = step.kept(x, (batch, rows // block, columns // block, depth * block**2))
    return step.add("SPACE_TO_DEPTH", [x], y, "SpaceToDepthOptions", blockSize=block)


def _pruned(step: TfliteStep, weights: Value, block: int) -> Value:
    """Half the blocks along the last axis are left out."""
    assert weights.data is not None
    blocks = weights.data.reshape(-1, weights.shape[-1] // block, block)
    kept = step.arrays().random(blocks.shape[:2]) < 0.5
    kept[0, 0] = True
    levels: list[object] = [*weights.shape[:-1]]
    levels.append((np.cumsum([0, *kept.sum(1)]), np.nonzero(kept)[1], step.pick("Int32", "Uint16")))
    sparsity = {
        "levels": levels + [block] * (block > 1),
        "blocked": [weights.rank - 1] * (block > 1),
    }
    return replace(weights, data=blocks[kept].ravel(), fields={"sparsity": sparsity})


def _sparse(step: TfliteStep) -> Value:
    """A 1x1 convolution behind a DENSIFY, or a dense layer that reads sparse weights itself."""
    is_dense, count = step.chance(0.5), step.integer(1, 8)
    x = step.source(2 if is_dense else 4)
    if not step.earlier:
        x = step.new_input((*x.shape[:-1], 16 * step.integer(1, 2)))
    depth, block = x.shape[-1], step.pick(16, 16, 4, 1)
    shape = (count, *(1,) * (x.rank - 2), depth)
    inputs, y, activation = weighted(
        step, x, shape, 0, (*x.shape[:-1], count), not is_dense or step.chance(0.5)
    )
    assert inputs[1] is not None
    dense, inputs[1] = (
        replace(inputs[1], data=None),
        _pruned(step, inputs[1], block if depth % block == 0 else 1),
    )
    if not is_dense or step.chance(0.3):
        inputs[1] = step.add("DENSIFY", [inputs[1]], replace(dense, name=f"{dense.name} dense"))
    if is_dense:
        return step.add(
            "FULLY_CONNECTED",
            inputs,
            y,
            "FullyConnectedOptions",
            fusedActivationFunction=activation,
        )
    return step.add(
        "CONV_2D",
        inputs,
        y,
        "Conv2DOptions",
        strideH=1,
        strideW=1,
        fusedActivationFunction=activation,
    )


RECIPES: dict[str, Recipe[TfliteStep]] = {
    "BROADCAST_TO": Recipe(_broadcast_to, 0.3),
    "DENSIFY": Recipe(_sparse, 0.5),
    "DEPTH_TO_SPACE": Recipe(_depth_to_space, 0.5),
    "GATHER of codes": Recipe(_gather, 0.6),
    "MIRROR_PAD": Recipe(_mirror_pad, 0.5),
    "RESIZE_BILINEAR": Recipe(partial(_resize, "RESIZE_BILINEAR")),
    "RESIZE_NEAREST_NEIGHBOR": Recipe(partial(_resize, "RESIZE_NEAREST_NEIGHBOR")),
    "REVERSE_V2": Recipe(_reverse, 0.3),
    "SPACE_TO_DEPTH": Recipe(_space_to_depth, 0.4),
    "TILE": Recipe(_tile, 0.3),
    "TRANSPOSE_CONV": Recipe(_transpose_conv, 1.5),
}
