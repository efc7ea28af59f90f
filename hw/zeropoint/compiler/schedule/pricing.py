"""The work of one kernel, for many tilings at once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from zeropoint.compiler.cost import (
    LATENCY,
    CopyWork,
    Machine,
    Number,
    Work,
    ceil_div,
    copy_work,
    drain_cycles,
    run_work,
)
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.plan import PLAIN, Size, Tiling, Walk
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.schedule.tiles import clip, reached, reads_spans
from zeropoint.compiler.schedule.walks import beat_bytes, sum_beats
from zeropoint.isa.commands import CODES, COUNT_BITS, OFFSET_BITS, RECORD_BYTES, aligned
from zeropoint.isa.modes import MacMode
from zeropoint.model.tensor import Array
from zeropoint.model.window import Slide

MOST_COUNT = 1 << COUNT_BITS
WIDEST_RESULT = 4  # bytes, to which all space on chip is aligned
_PACKED_BLOCK = 8  # weights that are packed together
_PACKED_ZEROS = 0.25  # about what is left of a block of zeros


class Setting(NamedTuple):
    """What a kernel's price depends on, besides its own shape."""

    staged: tuple[bool, ...]  # for each of the kernel's operands: it is in external memory
    is_first: bool = False  # nothing runs before it, beside which its constants could load
    is_last: bool = False
    ahead: int = 0  # bus cycles that later kernels need of it; below 0, that earlier ones gave
    repeats: int = 1  # kernels of its shape that follow each other, with the same constants


class ConstantLoads(NamedTuple):
    """All that a kernel loads into one of the buffers for weights, records and tables, once."""

    share: Number = 0  # of the buffer
    cycles: Number = 0
    words: Number = 0
    commands: Number = 0

    def work(self, times: Number) -> Work:
        return Work(
            commands=self.commands * times,
            constant_cycles=self.cycles * times,
            constant_words=self.words * times,
        )


def footprints(kernel: Kernel, size: Size) -> list[Number]:
    """The bytes of one tile's part of each operand."""
    source, window, shrink = kernel.source, kernel.window, 2 if kernel.pool else 1
    rows = np.minimum(_reach(window.y, size.y, size.kernel_y), source.rows)
    columns = np.minimum(_reach(window.x, size.x, size.kernel_x), source.columns)
    read = rows * columns * (size.depth if kernel.mode == MacMode.DOT else size.channels)
    written = ceil_div(size.y, shrink) * ceil_div(size.x, shrink) * size.channels
    needs = [read] * len(kernel.sources) + [written] * bool(kernel.residual)
    needs.append(written * kernel.result_bytes)
    return [aligned(need, WIDEST_RESULT) for need in needs]


def _reach(slide: Slide, outputs: Number, taps: Number) -> Number:
    return (outputs - 1) * slide.stride + (taps - 1) * slide.dilation + 1


def _mean_reach(slide: Slide, outputs: int, size: int, step: Number, taps: Number) -> Number:
    """The source positions that a tile reads, on average: those at the edges have less."""
    inside = len(clip(reached(slide, range(outputs), range(slide.kernel)), size))
    count, most = ceil_div(outputs, step), np.minimum(_reach(slide, step, taps), inside)
    mean = (inside + (count - 1) * (slide.extent - slide.stride)) / count
    return np.where(taps < slide.kernel, most, np.clip(mean, min(inside, 1), most))


def box_work(
    machine: Machine, view: View, rows: Number, columns: Number, channels: Number
) -> CopyWork:
    """A copy of a box of a view. Rows and pixels that follow each other go as one."""
    view, channels = view.in_bytes(), channels * view.dtype.itemsize
    by_rows = (channels == view.x_stride) | (columns <= 1)
    at_once = by_rows & ((columns * channels == view.y_stride) | (rows <= 1))
    count = np.where(at_once, 1, np.maximum(np.where(by_rows, rows, rows * columns), 1))
    strides = view.y_stride * (view.rows > 1), view.x_stride * (view.columns > 1)
    return copy_work(machine, count, rows * columns * channels / count, math.gcd(*strides))


@dataclass(frozen=True)
class Candidates:
    """Tilings of a kernel: each array has one element for each. `walk` indexes `walks`."""

    kernel: Kernel
    setting: Setting
    machine: Machine
    size: Size
    walks: Sequence[Walk]
    walk: Array
    channels_outer: Array
    copies: Array  # tiles of each staged operand for which there is room

    def tiling(self, index: int) -> Tiling:
        size = Size(*(int(loop[index]) for loop in self.size))
        return Tiling(size, self.walks[self.walk[index]], bool(self.channels_outer[index]))

    def work_of(self, index: int) -> Work:
        return Work(*(float(own[index] if np.ndim(own) else own) for own in self.work))

    @cached_property
    def _whole(self) -> Size:
        return Size.whole(self.kernel)

    @cached_property
    def _counts(self) -> Size:
        return Size(*map(ceil_div, self._whole, self.size))

    @cached_property
    def _pieces(self) -> Array:
        """Into which each sum is cut."""
        return np.asarray(math.prod(self._counts[3:]))

    def _of_walk(self, name: str) -> Array:
        return np.asarray(np.array([getattr(walk, name) for walk in self.walks])[self.walk])

    @cached_property
    def _abreast(self) -> Array:
        return self._of_walk("abreast")

    @cached_property
    def _spans(self) -> bool:
        return reads_spans(self.kernel, None if self.setting.staged[0] else self.kernel.source)

    def _beats(self, walk: Walk, size: Size) -> Number:
        return sum_beats(walk, self.kernel, size, self._spans, self.machine.config)

    @cached_property
    def _tile_beats(self) -> Array:
        others = np.array([self._beats(walk, self._whole) for walk in self.walks])
        return np.where(self.walk == 0, self._beats(PLAIN, self.size), others[self.walk])

    @cached_property
    def _sum_beats(self) -> Number:
        whole, config = self._whole, self.machine.config
        beats = self._tile_beats * math.prod(whole[3:]) / math.prod(self.size[3:])
        apart = sum_beats(PLAIN, self.kernel, whole, False, config)
        return np.where(self.size.depth < whole.depth, apart, beats)

    def _groups(self, channels: Number) -> Number:
        return ceil_div(channels * self._abreast, self.kernel.group_size(self.machine.config))

    @cached_property
    def _has_weights(self) -> bool:
        return self.kernel.weights is not None or self.kernel.loads_weights

    @cached_property
    def _weight_share(self) -> Array:
        """Of one tile."""
        words = self._groups(self.size.channels) * self._tile_beats * self._has_weights
        return np.asarray(words / self.machine.config.weight_words)

    @cached_property
    def _has_own_records(self) -> bool:
        """Pairs change each channel's bias."""
        kernel = self.kernel
        pairs = kernel.mode == MacMode.DOT and kernel.weights is not None
        return len(kernel.records) > 1 or (pairs and self.machine.config.paired_products)

    @cached_property
    def _tile_records(self) -> Array:
        config, size = self.machine.config, self.size
        count = size.channels * self._abreast if self._has_own_records else 1 + 0 * self.walk
        if self.kernel.loaded_records:
            count = size.y * size.x * aligned(size.channels, config.rows)
        return np.asarray(aligned(count, config.depthwise_lanes))

    @cached_property
    def _has_own_tables(self) -> bool:
        return self.kernel.function is not None and len(self.kernel.function.tables) > 1

    @cached_property
    def _tile_slots(self) -> Array:
        channels = self.size.channels * self._abreast if self._has_own_tables else 1 + 0 * self.walk
        return np.asarray(ceil_div(channels, self.machine.config.requant_lanes))

    @cached_property
    def fits(self) -> Array:
        """Whether the commands and the buffers for constants can hold a tile."""
        kernel, config, size, whole = self.kernel, self.machine.config, self.size, self._whole
        fits = (self._weight_share <= 1) & (self._tile_records <= config.channel_records)
        fits &= (self._abreast == 1) | (size.channels == whole.channels)
        if self._has_weights:  # the columns that are left over go plain
            plain = ceil_div(size.channels, kernel.group_size(config)) * self._beats(PLAIN, size)
            fits &= (self._abreast == 1) | (plain <= config.weight_words)
        lead = self._of_walk("history")
        counts = size.y + lead, size.x + lead, size.channels * self._abreast, size.kernel_y
        for count in (*counts, size.kernel_x * size.depth * self._abreast):
            fits &= count <= MOST_COUNT
        if kernel.pool:
            fits &= size.x <= config.pool_columns
        if kernel.function:
            fits &= self._tile_slots <= config.table_slots
        staged = self.setting.staged
        pairs = [staged[:2]] * bool(kernel.second) + [staged[-2:]] * bool(kernel.residual)
        if any(one != other for one, other in pairs):  # each pair has the same strides
            is_pixel = (size.y == 1) & (size.x == 1)
            is_rows = (size.x == whole.x) | (size.y == 1)
            fits &= is_pixel | (is_rows & (size.channels == whole.channels))
            fits &= whole.x % self._abreast == 0  # or some columns are a tile of their own
        return np.asarray(fits & self._addresses_fit())

    def _addresses_fit(self) -> Number:
        """The reader counts offsets through the padding too."""
        source, window, size = self.kernel.source, self.kernel.window, self.size
        rows = _reach(window.y, size.y, size.kernel_y)
        columns = _reach(window.x, size.x, size.kernel_x)
        strides: tuple[Number, Number] = abs(source.y_stride), abs(source.x_stride)
        if self.setting.staged[0]:
            pixel = size.depth if self.kernel.mode == MacMode.DOT else size.channels
            strides = np.minimum(columns, source.columns) * pixel, pixel
        limit = 1 << OFFSET_BITS - 1
        down, across = (
            ((positions + 1) * stride < limit) | (positions == 1)
            for positions, stride in zip((rows, columns), strides, strict=True)
        )
        return down & across

    @cached_property
    def _transfers(self) -> list[Array]:
        """The copies of each operand, had it to be staged."""
        counts = self._counts
        pixel_tiles = counts.y * counts.x * self.setting.repeats
        stores = pixel_tiles * counts.channels
        loads = stores * self._pieces
        if self.kernel.mode == MacMode.DOT:  # the tiles of a pixel's channels share their input
            stays = (~self.channels_outer | (pixel_tiles == 1)) & (self.copies >= self._pieces)
            loads = np.where(stays, pixel_tiles * self._pieces, loads)
        return [loads] * len(self.kernel.sources) + [stores] * (1 + bool(self.kernel.residual))

    @cached_property
    def rings(self) -> list[Array]:
        """The bytes of staging for each operand."""
        *loads, stores = self._transfers
        copies = [np.minimum(self.copies, count) for count in (*loads, np.minimum(stores, 2))]
        needs = zip(footprints(self.kernel, self.size), copies, self.setting.staged, strict=True)
        return [need * count * is_staged for need, count, is_staged in needs]

    @cached_property
    def constants(self) -> tuple[ConstantLoads, ...]:
        """Weights, records, the entries of a table or an add, and channel tables."""
        kernel, machine, config = self.kernel, self.machine, self.machine.config
        counts, weights, table = self._counts, ConstantLoads(), ConstantLoads()
        if self._has_weights:
            words = self._groups(self._whole.channels) * self._sum_beats
            if kernel.mode == MacMode.DOT:
                span = self.size.depth * (self.size.kernel_x * self._abreast if self._spans else 1)
                beat = np.where(span > config.columns, beat_bytes(kernel, config), config.columns)
                length = words * config.rows * beat
                if config.packed_constants and kernel.weights is not None:
                    channels = aligned(self._whole.channels * self._abreast, _PACKED_BLOCK)
                    real = np.minimum(channels * math.prod(self._whole[3:]), length)
                    packed = real + (length - real) * _PACKED_ZEROS
                    length = np.where(beat > config.columns, packed, length)
                copy = copy_work(machine, 1, length)
            else:
                ages = self._of_walk("history") + 1
                copy = copy_work(machine, words, config.depthwise_lanes * ages)
            weights = ConstantLoads(
                words / config.weight_words, *copy, counts.channels * self._pieces
            )
        loads = counts.channels if self._has_own_records else 1
        if kernel.loaded_records:
            loads = counts.channels * counts.y * counts.x
        copy = copy_work(machine, loads, self._tile_records * RECORD_BYTES)
        records = ConstantLoads(loads * self._tile_records / config.channel_records, *copy, loads)
        if entries := kernel.table_entries:
            table = ConstantLoads(1, *copy_work(machine, 1, entries * config.bus_bytes), 1)
        if kernel.add:
            table = ConstantLoads(0.5, *copy_work(machine, 1, CODES * config.bus_bytes), 1)
        channel_tables = ConstantLoads()
        if kernel.function:
            loads, slots = counts.channels if self._has_own_tables else 1, self._tile_slots
            copy = copy_work(machine, loads, slots * config.requant_lanes * CODES)
            channel_tables = ConstantLoads(loads * slots / config.table_slots, *copy, loads)
        return weights, records, table, channel_tables

    @cached_property
    def work(self) -> Work:
        running = self._running()
        each = running.array_cycles(self.machine) / running.runs
        lengths = zip(self._whole, self.size, strict=True)
        last = running.steps * math.prod(((whole - 1) % own + 1) / whole for whole, own in lengths)
        last += drain_cycles(self.machine.config)
        work = running.plus(self._staging()).plus(self._loading_constants(each))
        ends_idle = (self.setting.is_last or any(self.setting.staged)) and self.setting.ahead <= 0
        return work.plus(Work(alone=last * ends_idle))

    def _running(self) -> Work:
        kernel, config, whole, counts = self.kernel, self.machine.config, self._whole, self._counts
        columns, rest = np.divmod(whole.x, self._abreast)
        starts = np.where(self._of_walk("transposed"), columns * counts.y, whole.y * counts.x)
        pixels = whole.y * columns + self._of_walk("history") * starts
        results = (
            kernel.result_bytes > 1,
            kernel.pool is not None,
            kernel.two_cycles,
            bool(kernel.add),
        )
        channels = whole.channels * self._abreast
        main = run_work(config, kernel.mode, channels, self._sum_beats, pixels, *results)
        plain = whole.channels, self._beats(PLAIN, whole), whole.y * rest
        run = np.add(main, run_work(config, kernel.mode, *plain, *results))
        runs = (counts.x + (rest > 0)) * counts.y * counts.channels * self._pieces
        if kernel.loaded_records:
            runs = whole.y * whole.x * counts.channels
        repeats = self.setting.repeats
        return Work(*run * repeats)._replace(runs=runs * repeats, commands=runs * repeats)

    def _staging(self) -> Work:
        kernel, size, whole, counts = self.kernel, self.size, self._whole, self._counts
        sources, is_stored = self.setting.staged[: len(kernel.sources)], self.setting.staged[-1]
        *loads, stores = self._transfers
        work, channels = Work(), whole.channels / counts.channels
        if any(sources) and kernel.source.size:
            window, source = kernel.window, kernel.source
            box = (
                _mean_reach(window.y, whole.y, source.rows, size.y, size.kernel_y),
                _mean_reach(window.x, whole.x, source.columns, size.x, size.kernel_x),
                whole.depth / counts.depth if kernel.mode == MacMode.DOT else channels,
            )
            exposed = np.where(self.copies == 1, loads[0], 1)
            work = Work(latency=exposed * LATENCY)
            for view in (
                own for own, staged in zip(kernel.sources, sources, strict=True) if staged
            ):
                cycles, words = box_work(self.machine, view, *box)
                totals = {"load_cycles": cycles * loads[0], "load_words": words * loads[0]}
                work = work.plus(Work(commands=loads[0], early=cycles * exposed, **totals))
        loads_residual = kernel.residual and self.setting.staged[-2]
        if is_stored or loads_residual:
            target = kernel.target
            box = target.rows / counts.y, target.columns / counts.x, channels
            cycles, words = box_work(self.machine, target, *box)
            exposed = np.where(self.copies == 1, stores, 1)
        if loads_residual:
            totals = {"load_cycles": cycles * stores, "load_words": words * stores}
            early = {"early": cycles * exposed, "latency": exposed * LATENCY * (not any(sources))}
            work = work.plus(Work(commands=stores, **totals, **early))
        if is_stored:
            totals = {"store_cycles": cycles * stores, "store_words": words * stores}
            late = {"late": cycles * exposed, "latency": exposed * LATENCY}
            work = work.plus(Work(commands=stores, **totals, **late))
        return work

    def _loading_constants(self, run_cycles: Number) -> Work:
        """A tile that fills over half a buffer loads between two runs, and not beside one.

        One that fills over a third may find the last kernel's in its way.
        """
        counts, work = self._counts, Work()
        sweeps = np.where(self.channels_outer, 1, counts.y * counts.x * self.setting.repeats)
        record_share = self._tile_records / self.machine.config.channel_records
        weights, records, table, channel_tables = self.constants
        for loads, share, most_times in (
            (weights, self._weight_share, sweeps),
            (records, record_share, self.setting.repeats if self.kernel.loaded_records else sweeps),
            (table, 0, 1),
            (channel_tables, self._tile_slots / max(self.machine.config.table_slots, 1), sweeps),
        ):
            if np.any(loads.commands):
                times = np.where(loads.share > 1, most_times, 1)
                first = (share > 1 / 3) | self.setting.is_first
                exposed = np.where(share > 1 / 2, loads.commands * times, first)
                waiting = exposed * (loads.cycles / loads.commands + LATENCY * (share > 1 / 3))
                alone = exposed * (share > 1 / 3) * (run_cycles + LATENCY)
                work = work.plus(loads.work(times)._replace(waiting=waiting, alone=alone))
        return work
