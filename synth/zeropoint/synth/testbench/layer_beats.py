"""A convolution or dense layer, cut into the beats that the four blocks take and give."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.lowering import lower
from zeropoint.compiler.lowering.context import Findings, Lowering
from zeropoint.compiler.numerics.pairs import pair_weights, zero_weights
from zeropoint.errors import InputError
from zeropoint.golden.network import infer
from zeropoint.hw.blocks import MacShape
from zeropoint.hw.blocks.requant import SCALING
from zeropoint.isa.commands import RECORD
from zeropoint.isa.modes import MacMode
from zeropoint.model.tensor import Array
from zeropoint.program.program import Program
from zeropoint.synth.designs import Design
from zeropoint.synth.ports import Fields

MOST_BEATS = 20_000  # of windows; the layer's later rows are left out


def layer_beats(
    design: Design, program: Program, tensors: Sequence[Array]
) -> dict[str, list[Fields]]:
    """For the first group of channels. A beat has its values under the name of each stage."""
    shape, kernel = design.shape, _choose_kernel(design, program)
    golden = infer(program.model.graph, tensors, program.match)
    stages = vars(golden.layers[kernel.layer])
    source = kernel.source.tensor
    # Every lane gets a real channel, so that every lane has an expected value.
    channels = np.arange(shape.rows) % kernel.results.channels
    windows = _windows(kernel, golden.values[source] if source.data is None else source.data)
    chunks = -(-windows.shape[2] // shape.span)
    rows = min(len(windows), max(MOST_BEATS // (windows.shape[1] * chunks) // 2, 1) * 2)
    pooled_rows = rows if kernel.pool is None else -(-rows // 2)

    def in_beats(view: View, values: Array, kept_rows: int) -> Array:
        return _pixels(view, values)[:kept_rows, :, channels].reshape(-1, shape.output_lanes)

    records = _unpack_records(_with_pairs_taken_off(kernel, shape), channels)
    values = {s: in_beats(kernel.results, stages[s], rows) for s in ("acc", "requant", "relu")}
    described = _describe_results(kernel, shape, records, rows)
    window_beats, weight_beats = _mac_beats(kernel, shape, windows[:rows], channels, records)
    pooled = in_beats(kernel.target, stages["pool"], pooled_rows)
    return {
        "windows": window_beats,
        "weights": weight_beats,
        "channels": [
            {**beat, **{stage: lanes[n].tolist() for stage, lanes in values.items()}}
            for n, beat in enumerate(described)
        ],
        "pooled": [{"pool": lanes} for lanes in pooled.tolist()],
    }


def _choose_kernel(design: Design, program: Program) -> Kernel:
    """The first plain one, and if the model has any with a pool, the first of those."""
    usable = []
    for index, layer in enumerate(program.model.graph.layers):
        context = Lowering(index, layer, program.config, program.match, Findings())
        kernel = lower(layer.operator, context)[0]
        is_plain = kernel.source.tensor is layer.operator.input and kernel.weights is not None
        fits = kernel.pool is None or kernel.results.columns <= design.config.pool_columns
        if kernel.mode == MacMode.DOT and is_plain and fits and len(kernel.observed) == 4:
            usable.append(kernel)
    pooled = [kernel for kernel in usable if kernel.pool]
    if pooled or (usable and design.block != "pool"):
        return (pooled or usable)[0]
    wanted = "convolution with a 2x2 max pool" if usable else "convolution or dense layer"
    raise InputError(
        f"{program.model.name}: has no {wanted} to make vectors for --block {design.block} from; "
        "use another model, or leave out --block or --model"
    )


def _pixels(view: View, values: Array) -> Array:
    y, x, channel = np.ogrid[: view.rows, : view.columns, : view.channels]
    offsets = view.offset + y * view.y_stride + x * view.x_stride + channel
    return np.asarray(values.ravel()[offsets])


def _windows(kernel: Kernel, values: Array) -> Array:
    """[y, x, tap and channel]"""
    down, across = kernel.window.y, kernel.window.x
    margins = (down.before, down.after), (across.before, across.after), (0, 0)
    padded = np.pad(_pixels(kernel.source, values), margins, constant_values=kernel.fill)
    spans = np.lib.stride_tricks.sliding_window_view(padded, (down.extent, across.extent), (0, 1))
    taps = spans[:: down.stride, :: across.stride, :, :: down.dilation, :: across.dilation]
    return taps.transpose(0, 1, 3, 4, 2).reshape(*taps.shape[:2], -1)


def _with_pairs_taken_off(kernel: Kernel, shape: MacShape) -> Kernel:
    if not shape.paired:
        return kernel
    assert kernel.weights is not None
    weights = kernel.weights.reshape(len(kernel.weights), 1, -1)
    products = pair_weights(weights, kernel.records, shape.columns).products
    return replace(kernel, records=kernel.records.with_fields(bias=kernel.records.bias - products))


def _unpack_records(kernel: Kernel, channels: Array) -> dict[str, list[int]]:
    """Each field's raw bits, for each channel."""
    rows = kernel.records[channels % len(kernel.records)]
    masks = {name: (1 << field.width) - 1 for name, field in RECORD.fields.items()}
    return {name: (getattr(rows, name) & mask).tolist() for name, mask in masks.items()}


def _mac_beats(
    kernel: Kernel, shape: MacShape, windows: Array, channels: Array, records: dict[str, list[int]]
) -> tuple[list[Fields], list[Fields]]:
    assert kernel.weights is not None
    spare = (0, 0), (0, -windows.shape[2] % shape.span)
    pixels = np.pad(windows.reshape(-1, windows.shape[2]), spare, constant_values=kernel.zero_point)
    weights = np.pad(kernel.weights[channels].reshape(shape.rows, -1), spare)
    if shape.paired:  # a padded weight would otherwise count in its pair's product
        weights[:, windows.shape[2] :] = zero_weights(kernel.records, kernel.weights)[
            channels, None
        ]
    chunks = weights.T.reshape(-1, shape.rows * shape.span).tolist()
    window_beats: list[Fields] = [
        {
            "codes": codes,
            "zero_point": kernel.zero_point,
            "signed": kernel.source.tensor.is_signed,
            "mode": MacMode.DOT.value,
            "last": (n + 1) % len(chunks) == 0,
            "last_beat": shape.rows // shape.output_lanes - 1,
            **({"paired": True} if shape.paired else {}),
        }
        for n, codes in enumerate(pixels.reshape(-1, shape.span).tolist())
    ]
    zero_points, is_signed = records["weight_zero_point"], weights.dtype.kind == "i"
    weight_beats: list[Fields] = [
        {"codes": codes, "zero_points": zero_points, "signed": is_signed} for codes in chunks
    ]
    return window_beats, weight_beats * len(pixels)


def _describe_results(
    kernel: Kernel, shape: MacShape, records: dict[str, list[int]], rows: int
) -> Iterator[Fields]:
    pool, columns, lanes = kernel.pool, kernel.results.columns, shape.output_lanes
    for y, x, beat in np.ndindex(rows, columns, shape.rows // lanes):
        own = {name: values[beat * lanes : (beat + 1) * lanes] for name, values in records.items()}
        ends_pixel, last_x, last_y = (
            (beat + 1) * lanes == shape.rows,
            x == columns - 1,
            y == rows - 1,
        )
        yield {
            "biases": own["bias"],
            **{f"scalings[{n}].{name}": own[name][n] for n in range(lanes) for name, _ in SCALING},
            "lower": own["lower"],
            "upper": own["upper"],
            "signed": kernel.results.tensor.is_signed,
            "position.end_of_pixel": ends_pixel,
            "position.end_of_row": ends_pixel and last_x,
            "position.end_of_frame": ends_pixel and last_x and last_y,
            "position.pad_right": bool(pool and pool.x.after and last_x),
            "position.pad_below": bool(pool and pool.y.after and last_y),
            "position.bypass": pool is None,
        }
