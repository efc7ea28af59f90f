"""The RUN command of one tile, and the beats that it will show."""

import math
from dataclasses import dataclass

from zeropoint.compiler.kernel import Kernel, View
from zeropoint.compiler.steps import Access, Command, Fields
from zeropoint.compiler.tiling import Tile, clip, reached, reads_spans, whole_size
from zeropoint.isa.commands import OFFSET_BITS, Buffer, Opcode, WeightSource
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode
from zeropoint.model.schedule import Nest
from zeropoint.model.tensor import require
from zeropoint.model.window import Slide


def source_box(kernel: Kernel, source: View, tile: Tile) -> View:
    """The part of a source that a tile reads. It is empty if the tile reads only padding."""
    return source.crop(
        clip(reached(kernel.window.y, tile.y, tile.kernel_y), source.rows),
        clip(reached(kernel.window.x, tile.x, tile.kernel_x), source.columns),
        tile.depth if kernel.mode == MacMode.DOT else tile.channels,
    )


def target_box(kernel: Kernel, tile: Tile) -> View:
    def pooled(outputs: range, size: int) -> range:
        return clip(range(outputs.start // 2, (outputs.stop + 1) // 2), size)

    target = kernel.target
    if kernel.pool is None:
        return target.crop(tile.y, tile.x, tile.channels)
    return target.crop(pooled(tile.y, target.rows), pooled(tile.x, target.columns), tile.channels)


def weight_box(kernel: Kernel, words: View, tile: Tile, config: Config) -> View:
    """A tile's part of computed weights. A tile has whole sums, or else only one group."""
    whole, word = whole_size(kernel), config.macs
    tap = -(-whole.depth // config.columns) * word
    groups = -(-len(tile.channels) // config.rows)
    row = tile.channels.start // config.rows * whole.kernel_y + tile.kernel_y.start
    offset = (row * whole.kernel_x + tile.kernel_x.start) * tap
    offset += tile.depth.start // config.columns * word
    length = -(-len(tile.depth) // config.columns) * word
    size = (groups * len(tile.kernel_y), len(tile.kernel_x), length)
    return View(words.tensor, offset, *size, whole.kernel_x * tap, tap)


def ends_sum(kernel: Kernel, tile: Tile) -> bool:
    return tuple(loop.stop for loop in tile[3:]) == whole_size(kernel)[3:]


@dataclass(frozen=True)
class _Axis:
    """The window reader's offsets along rows or columns."""

    lowest: int  # of the box, from its first element; below 0 if the stride is negative
    start: int
    limit: int
    stride: int
    kernel_stride: int

    @classmethod
    def of(
        cls, slide: Slide, outputs: range, taps: range, size: int, stride: int, width: int
    ) -> "_Axis":
        positions = reached(slide, outputs, taps)
        box = clip(positions, size)
        if not box:
            return cls(0, 0, 0, 0, 0)
        last = (len(box) - 1) * stride
        require(
            (len(positions) + 1) * abs(stride) < 1 << OFFSET_BITS - 1 or len(positions) == 1,
            "its window reaches too far into the padding for the core's addresses",
        )
        return cls(
            lowest=min(last, 0),
            start=(positions.start - box.start) * stride - min(last, 0),
            limit=abs(last) + width,
            stride=slide.stride * stride if len(outputs) > 1 else 0,
            kernel_stride=slide.dilation * stride if len(taps) > 1 else 0,
        )


def _input_fields(kernel: Kernel, tile: Tile, sources: list[View], config: Config) -> Fields:
    box, window, full = sources[0], kernel.window, kernel.source
    y = _Axis.of(window.y, tile.y, tile.kernel_y, full.rows, box.y_stride, 1)
    x = _Axis.of(window.x, tile.x, tile.kernel_x, full.columns, box.x_stride, box.channels)
    spans = reads_spans(kernel, box)
    # The second operand is read as one more row of the window, wherever it lies.
    distance = sources[-1].offset - box.offset
    return {
        "input_address": (box.offset + y.lowest + x.lowest + min(distance, 0))
        % config.activation_bytes,
        "row_start": y.start - min(distance, 0),
        "row_limit": y.limit + abs(distance) if box.size else 0,
        "y_stride": y.stride,
        "kernel_y_stride": distance if kernel.second else y.kernel_stride,
        "last_kernel_y": len(tile.kernel_y) * len(sources) - 1,
        "column_start": x.start,
        "column_limit": x.limit,
        "x_stride": x.stride,
        "kernel_x_stride": x.kernel_stride,
        "last_kernel_x": 0 if spans else len(tile.kernel_x) - 1,
        "last_span_byte": len(tile.depth) * (len(tile.kernel_x) if spans else 1) - 1,
        "group_stride": 0 if kernel.mode == MacMode.DOT else kernel.group_size(config),
        "input_zero_point": kernel.zero_point & 0xFF,
        "fill": kernel.fill & 0xFF,
        "input_signed": kernel.source.tensor.is_signed,
    }


def _weight_fields(kernel: Kernel) -> Fields:
    if kernel.weights is not None:
        is_signed = kernel.weights.dtype.kind == "i"
        return {"weight_source": WeightSource.BUFFER, "weights_signed": is_signed}
    if kernel.loaded and kernel.loads_weights:
        is_signed = kernel.loaded.tensor.is_signed
        return {"weight_source": WeightSource.BUFFER, "weights_signed": is_signed}
    if kernel.second and kernel.mode == MacMode.LANES:
        # The first operand takes the weights' path, so the second is the input.
        return {
            "weight_source": WeightSource.WINDOW,
            "weights_signed": kernel.source.tensor.is_signed,
            "input_signed": kernel.second.tensor.is_signed,
        }
    return {"weight_source": WeightSource.ONES}


def run_command(
    kernel: Kernel,
    tile: Tile,
    sources: list[View],
    target: View,
    buffers: Fields,
    reads: list[Access],
    config: Config,
) -> Command:
    """`sources` and `target` are the tile's boxes, with offsets in the activation memory."""
    whole, pool, final = whole_size(kernel), kernel.pool, ends_sum(kernel, tile)
    fields = _input_fields(kernel, tile, sources, config) | _weight_fields(kernel) | buffers
    fields |= {
        "mode": kernel.mode,
        "last_channel": len(tile.channels) - 1,
        "last_y": len(tile.y) - 1,
        "last_x": len(tile.x) - 1,
        "keep_accumulators": not final,
        "shared_records": len(kernel.records) == 1,
        "output_address": target.offset % config.activation_bytes,
        "output_y_stride": target.y_stride % config.activation_bytes,
        "output_x_stride": target.x_stride % config.activation_bytes,
        "output_signed": target.tensor.is_signed,
    }
    if pool is not None:
        fields |= {
            "pool": True,
            "pool_pad_right": tile.x.stop == whole.x and pool.x.after > 0,
            "pool_pad_below": tile.y.stop == whole.y and pool.y.after > 0,
        }
    reads = reads + [(Buffer.ACTIVATIONS, source.extent) for source in sources]
    writes = ((Buffer.ACTIVATIONS, target.extent),) if final else ()
    lanes = kernel.group_size(config) * (config.columns if kernel.mode == MacMode.DOT else 1)
    cycles = math.prod(map(len, tile)) // lanes
    return Command(Opcode.RUN, fields, tuple(reads), writes, cycles)


def beat_nests(kernel: Kernel, box: View, observed: bool, config: Config) -> list[Nest]:
    """The order in which a box of results leaves a stage: full groups, then a narrower last one."""
    group = kernel.group_size(config)
    full, rest = divmod(box.channels, group)
    pixels = ((box.rows, box.y_stride), (box.columns, box.x_stride))
    nests = [
        Nest(kernel.layer, box.offset, ((full, group), *pixels), group, observed),
        Nest(kernel.layer, box.offset + full * group, pixels, rest, observed),
    ]
    return [nest for nest in nests if nest.beats(config.requant_lanes)]
