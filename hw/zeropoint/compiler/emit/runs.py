"""The RUN command of one tile."""

from dataclasses import dataclass, replace

from zeropoint.compiler.emit.overlap import head_and_tail
from zeropoint.compiler.emit.tasks import Access, Task
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.plan import Tile, Walk
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.schedule.tiles import (
    clip,
    ends_sum,
    reached,
    reads_spans,
    source_loops,
    target_loops,
)
from zeropoint.compiler.schedule.walks import inner_slide, taps_read
from zeropoint.isa.commands import OFFSET_BITS, Buffer, ResultType, Run, WeightSource
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode
from zeropoint.model.tensor import require
from zeropoint.model.window import Slide

_RESULT_TYPES = {1 << kind.value: kind for kind in ResultType}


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
    """Where a tile's weights, records and tables lie on chip."""

    first_record: int
    shared_records: bool
    first_weight_word: int
    paired: bool
    add_table: int
    first_slot: int
    accesses: list[Access]


def run_task(
    kernel: Kernel,
    tile: Tile,
    walk: Walk,
    operands: list[View],
    constants: ConstantPlaces,
    config: Config,
) -> Task:
    """`operands` are the kernel's, moved so that this tile's part lies at its place on chip."""
    loops, pool = source_loops(kernel, tile), kernel.pool
    sources = [view.crop(*loops) for view in operands[: len(kernel.sources)]]
    target = operands[-1].crop(*target_loops(kernel, tile))
    residual = operands[-2].crop(*tile[:3]) if kernel.residual else target
    assert residual.is_packed == target.is_packed, "a residual has other strides"
    box, window, full, results = sources[0], kernel.window, kernel.source, kernel.results
    y = _Axis.of(window.y, tile.y, tile.kernel_y, full.rows, box.y_stride, 1)
    x = _Axis.of(window.x, tile.x, tile.kernel_x, full.columns, box.x_stride, box.channels)
    x = replace(x, stride=x.stride * walk.abreast)
    if walk.transposed:
        y = y.sliding(walk, inner_slide(walk, kernel), box.y_stride)
    elif walk.history:
        x = x.sliding(walk, inner_slide(walk, kernel), box.x_stride)
    pixels = len(tile.y), len(tile.x) // walk.abreast
    outer, inner = reversed(pixels) if walk.transposed else pixels
    tap_rows, tap_columns = taps_read(walk, kernel, tile.size)
    spans, final, memory = reads_spans(kernel, box), ends_sum(kernel, tile), config.activation_bytes
    # The second operand is read as one more row of the window, wherever it lies.
    distance = sources[-1].offset - box.offset
    weight_source, weights_signed, input_signed = _operand_types(kernel)
    output_strides = (target.y_stride, target.x_stride * walk.abreast)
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
        output_address=target.offset % memory,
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
        pool_pad_right=bool(pool and tile.x.stop == results.columns and pool.x.after),
        pool_pad_below=bool(pool and tile.y.stop == results.rows and pool.y.after),
        result_type=_RESULT_TYPES[kernel.result_bytes],
        paired=constants.paired,
        history=walk.history,
        transposed=walk.transposed,
        two_cycles=kernel.two_cycles,
        adds=final and kernel.add is not None,
        add_table=constants.add_table,
        residual_distance=(residual.offset - target.offset) % memory,
        maps=kernel.function is not None,
        shared_slot=kernel.function is not None and len(kernel.function.tables) == 1,
        first_slot=constants.first_slot,
    )
    inputs = [*sources, residual] if command.adds else sources
    reads = (*constants.accesses, *((Buffer.ACTIVATIONS, view.extent) for view in inputs))
    writes = ((Buffer.ACTIVATIONS, target.in_bytes().extent),) if final else ()
    if not config.overlapped_runs:
        return Task(command, reads, writes)
    head, tail = head_and_tail(kernel, tile, walk, operands, command, config)
    return Task(command, reads, writes, head, tail if final else range(0))
