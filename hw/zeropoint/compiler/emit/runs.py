"""The RUN command of one tile, and the parts of its tensors that the tile reads and writes."""

import math
from dataclasses import dataclass, replace

from zeropoint.compiler.emit.tasks import Access, Task
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.schedule.tiling import Tile, clip, reached, reads_spans, whole_size
from zeropoint.compiler.schedule.walks import PLAIN, Walk, choose_walk, run_cycles
from zeropoint.isa.commands import OFFSET_BITS, Buffer, ResultType, Run, WeightSource
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode
from zeropoint.model.tensor import require
from zeropoint.model.window import Slide

_RESULT_TYPES = {1 << kind.value: kind for kind in ResultType}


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

    def sliding(self, walk: Walk, slide: Slide, stride: int) -> "_Axis":
        """As the inner loop of a walk with a history, which starts that many pixels early."""
        first = walk.reads.start * slide.dilation - walk.history * slide.stride
        return replace(
            self,
            start=self.start + first * stride,
            stride=slide.stride * stride,
            kernel_stride=walk.reads.step * slide.dilation * stride if len(walk.reads) > 1 else 0,
        )


def _operand_types(kernel: Kernel) -> tuple[WeightSource, bool, bool]:
    """Where the weights come from, whether they are signed, and whether the input is."""
    source_signed = kernel.source.tensor.is_signed
    if kernel.weights is not None:
        return WeightSource.BUFFER, kernel.weights.dtype.kind == "i", source_signed
    if kernel.loaded and kernel.loads_weights:
        return WeightSource.BUFFER, kernel.loaded.tensor.is_signed, source_signed
    if kernel.second and kernel.mode == MacMode.LANES:
        # The first operand takes the weights' path, so the second is the input.
        return WeightSource.WINDOW, source_signed, kernel.second.tensor.is_signed
    return WeightSource.ONES, False, source_signed


@dataclass(frozen=True)
class ConstantPlaces:
    """Where a tile's weights, records and table lie on chip."""

    first_record: int
    shared_records: bool
    first_weight_word: int
    paired: bool
    accesses: list[Access]


@dataclass(frozen=True)
class Operands:
    """Where a tile's data lie on chip. The boxes count bytes of the activation memory."""

    sources: list[View]
    target: View
    constants: ConstantPlaces


def run_task(kernel: Kernel, tile: Tile, operands: Operands, config: Config) -> Task:
    sources, target, pool = operands.sources, operands.target, kernel.pool
    box, window, full, whole = sources[0], kernel.window, kernel.source, whole_size(kernel)
    y = _Axis.of(window.y, tile.y, tile.kernel_y, full.rows, box.y_stride, 1)
    x = _Axis.of(window.x, tile.x, tile.kernel_x, full.columns, box.x_stride, box.channels)
    walk, constants = choose_walk(kernel, tile, config), operands.constants
    x = replace(x, stride=x.stride * walk.abreast)
    if walk.transposed:
        y = y.sliding(walk, walk.inner(kernel), box.y_stride)
    elif walk.history:
        x = x.sliding(walk, walk.inner(kernel), box.x_stride)
    (outer, inner), (tap_rows, tap_columns) = walk.pixels(tile), walk.taps(kernel, tile)
    spans, final, memory = reads_spans(kernel, box), ends_sum(kernel, tile), config.activation_bytes
    # The second operand is read as one more row of the window, wherever it lies.
    distance = sources[-1].offset - box.offset
    weight_source, weights_signed, input_signed = _operand_types(kernel)
    width = kernel.result_bytes
    output_strides = (target.y_stride // width, target.x_stride // width * walk.abreast)
    outer_stride, inner_stride = reversed(output_strides) if walk.transposed else output_strides
    command = Run(
        last_channel=len(tile.channels) * walk.abreast - 1,
        last_y=outer - 1,
        last_x=inner + walk.history - 1,
        last_kernel_y=tap_rows * len(sources) - 1,
        last_kernel_x=0 if spans else tap_columns - 1,
        last_span_byte=len(tile.depth) * (tap_columns if spans else 1) - 1,
        input_address=(box.offset + y.lowest + x.lowest + min(distance, 0)) % memory,
        row_start=y.start - min(distance, 0),
        row_limit=y.limit + abs(distance) if box.size else 0,
        y_stride=y.stride,
        kernel_y_stride=distance if kernel.second else y.kernel_stride,
        column_start=x.start,
        column_limit=x.limit,
        group_stride=0 if kernel.mode == MacMode.DOT else kernel.group_size(config),
        x_stride=x.stride,
        kernel_x_stride=x.kernel_stride,
        output_address=target.offset // width % memory,
        output_y_stride=outer_stride % memory,
        output_x_stride=inner_stride % memory,
        first_weight_word=constants.first_weight_word,
        first_record=constants.first_record,
        input_zero_point=kernel.zero_point & 0xFF,
        fill=kernel.fill & 0xFF,
        mode=kernel.mode,
        weight_source=weight_source,
        input_signed=input_signed,
        weights_signed=weights_signed,
        output_signed=target.tensor.is_signed,
        shared_records=constants.shared_records,
        keep_accumulators=not final,
        pool=pool is not None,
        pool_pad_right=bool(pool and tile.x.stop == whole.x and pool.x.after),
        pool_pad_below=bool(pool and tile.y.stop == whole.y and pool.y.after),
        result_type=_RESULT_TYPES[width],
        paired=constants.paired,
        history=walk.history,
        transposed=walk.transposed,
    )
    reads = (*constants.accesses, *((Buffer.ACTIVATIONS, source.extent) for source in sources))
    writes = ((Buffer.ACTIVATIONS, target.extent),) if final else ()
    if walk != PLAIN or config.has_options:
        return Task(command, reads, writes, run_cycles(walk, kernel, tile, config))
    lanes = kernel.group_size(config) * (config.columns if kernel.mode == MacMode.DOT else 1)
    return Task(command, reads, writes, math.prod(map(len, tile)) // lanes)
