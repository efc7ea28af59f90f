"""The candidate tilings of a kernel, and the cheapest of them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from zeropoint.compiler.cost import Machine, Work, ceil_div
from zeropoint.compiler.ir.graph import KernelGraph
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.plan import Cascade, Pace, Size, Step, Tiling
from zeropoint.compiler.schedule.frontier import Frontier, Option
from zeropoint.compiler.schedule.phases import phase_splits
from zeropoint.compiler.schedule.pricing import MOST_COUNT, Candidates, Setting, footprints
from zeropoint.compiler.schedule.tiles import reaches_far
from zeropoint.compiler.schedule.walks import beat_bytes, likely_walks
from zeropoint.model.tensor import Array, Tensor


@cache
def _ladder(most: int, ratio: float) -> Array:
    """Whole numbers from 1 to `most`, each about `ratio` times the last."""
    rungs = ratio ** np.arange(np.log(most) / np.log(ratio) + 1)
    return np.unique(np.minimum(np.rint(rungs), most)).astype(np.int64)


BAND_COUNTS = _ladder(4096, 1.18)
_SHORT_SUM = 256  # bytes, up to which a sum is never cut


class Banded(NamedTuple):
    """A kernel in each of `BAND_COUNTS` bands, which is the last axis, with its best tiling."""

    work: Array  # [field of Work]: infinite where no tiling fits
    shares: Array  # [buffer]: of all its weights, its records and its table
    reloads: Array  # [buffer, field of ConstantLoads]: more for each band, if they cannot stay
    tiling: Callable[[int], Tiling]


def shape_of(kernel: Kernel) -> Hashable:
    """All of a kernel that its price depends on."""
    views = (
        (name, view.rows, view.columns, view.channels, view.y_stride, view.x_stride)
        for name, view in kernel.views.items()
    )
    constants = kernel.weights is None, kernel.table_entries, len(kernel.records) > 1
    results = (
        kernel.result_bytes,
        kernel.two_cycles,
        kernel.function and len(kernel.function.tables),
    )
    windows = kernel.window, kernel.fill == kernel.zero_point, kernel.pool
    return kernel.mode, *windows, *results, *constants, *views


def _by_shape(kernels: Sequence[Kernel]) -> list[list[Kernel]]:
    alike = defaultdict[Hashable, list[Kernel]](list)
    for kernel in kernels:
        alike[shape_of(kernel)].append(kernel)
    return list(alike.values())


@lru_cache(maxsize=1024)
def _lengths(length: int, step: int, ratio: float) -> Array:
    """Tile lengths, in multiples of `step`, that cut a loop into about equal parts."""
    steps = ceil_div(length, step)
    return np.unique(np.minimum(ceil_div(steps, _ladder(steps, ratio)) * step, length))


def sum_pieces(kernel: Kernel, machine: Machine) -> Array:
    """[piece, loop]: the parts of a sum that follow each other in its weights, shortest first."""
    *_, rows, columns, depth = Size.whole(kernel)
    beat = beat_bytes(kernel, machine.config)
    third = min(machine.config.weight_words // 3 * beat, depth)  # which can always load ahead
    pieces = [(1, 1, own) for own in np.union1d(_lengths(depth, beat, 1.3), third)]
    pieces += [(1, own, depth) for own in _lengths(columns, 1, 1.3)[1:]]
    return np.array(pieces + [(own, columns, depth) for own in _lengths(rows, 1, 1.3)[1:]])


def _product(*axes: Sequence[int] | Array) -> Array:
    """[axis, candidate]"""
    return np.array(np.meshgrid(*axes, indexing="ij", copy=False)).reshape(len(axes), -1)


class Tiler:
    """Prices are kept by shape, as models repeat their layers."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._alone: dict[Hashable, tuple[Candidates, Frontier]] = {}
        self._banded: dict[Hashable, Banded] = {}
        self._numbers: dict[Hashable, int] = {}
        self.shape_number = lru_cache(maxsize=256)(self._number_of)
        # The kernel itself, and each split into phases: a part of each shape, and their count.
        self._splits: dict[Hashable, list[list[tuple[Hashable, Kernel, int]]]] = {}

    def _number_of(self, kernel: Kernel) -> int:
        """A shape is slow to hash, and its number is not."""
        return self._numbers.setdefault(shape_of(kernel), len(self._numbers))

    def price(self, kernels: Sequence[Kernel], graph: KernelGraph) -> float:
        """For a pass that has a choice, before it is known which tensors stay on chip."""
        memory, external = self.machine.config.activation_bytes, graph.always_staged(kernels)

        def is_staged(root: Tensor) -> bool:
            is_given = root in graph.edges or root in graph.states or root.data is not None
            return is_given or root in external or 3 * root.nbytes > memory

        total = 0.0
        for kernel in kernels:
            staged = tuple(is_staged(graph.root(view.tensor)) for view in kernel.operands)
            option = self.alone(kernel, Setting(staged), memory // 2)
            total += option.price if option else np.inf
        return total

    def least(self, kernel: Kernel) -> Work:
        """The work of a kernel that has all of its operands on chip, in its best tiling."""
        candidates, frontier = self._priced(
            kernel, self.shape_number(kernel), Setting((False,) * len(kernel.operands))
        )
        best = frontier.within(0)
        return candidates.work_of(best[0]) if best else Work(steps=1, runs=1)

    def always_fits(self, kernel: Kernel) -> bool:
        """Whether it can run in half of the memory, wherever its source lies."""
        room = self.machine.config.activation_bytes // 2
        return all(self.alone(kernel, Setting((own, True)), room) for own in (True, False))

    def alone(self, kernel: Kernel, setting: Setting, room: int) -> Option | None:
        """The cheapest way to run a kernel by itself in that much free activation memory."""
        if (shape := self.shape_number(kernel)) not in self._splits:
            splits = ([kernel], *phase_splits(kernel))
            self._splits[shape] = [
                [(self.shape_number(parts[0]), parts[0], len(parts)) for parts in _by_shape(own)]
                for own in splits
            ]
        options = []
        for number, split in enumerate(self._splits[shape]):
            priced = [
                self._priced(part, own, setting._replace(repeats=n)) for own, part, n in split
            ]
            best = [found for _, frontier in priced if (found := frontier.within(room))]
            if len(best) == len(priced):
                chosen = [(own[0], index) for own, (index, _) in zip(priced, best, strict=True)]
                place = partial(self._placed, kernel, number, chosen)
                options.append(Option(sum(price for _, price in best), place))
        return min(options, key=lambda option: option.price, default=None)

    def _priced(
        self, kernel: Kernel, shape: Hashable, setting: Setting
    ) -> tuple[Candidates, Frontier]:
        if (key := (shape, setting)) not in self._alone:
            candidates = self._candidates_alone(kernel, setting)
            prices = np.where(
                candidates.fits, candidates.work.price(self.machine, setting.ahead), np.inf
            )
            self._alone[key] = candidates, Frontier(np.sum(candidates.rings, 0), prices)
        return self._alone[key]

    def _placed(
        self, kernel: Kernel, split: int, chosen: list[tuple[Candidates, int]], room: range
    ) -> Cascade:
        alike = _by_shape([*phase_splits(kernel)][split - 1]) if split else [[kernel]]
        steps, bands, cycles, words = [], 0, 0.0, 0.0
        for kernels, (candidates, index) in zip(alike, chosen, strict=True):
            tiling, sizes = candidates.tiling(index), [int(own[index]) for own in candidates.rings]
            # Room for one more tile of each operand lets the DMA work further ahead.
            staged = candidates.setting.staged
            more = np.array(footprints(kernels[0], tiling.size)) * staged
            if sum(sizes) + more.sum() <= len(room):
                sizes = (more + sizes).tolist()
            ends = np.cumsum([room.start, *sizes]).tolist()
            rings = tuple(range(*ends[n : n + 2]) if own else None for n, own in enumerate(staged))
            # Phases take turns, so that they share each tile of weights while it is on chip.
            channels = kernel.results.channels
            share = tiling.size.channels if tiling.channels_outer and split else channels
            pace = Pace(-bands * share, share) if split else None
            steps += [Step(part, tiling, rings, 2, pace) for part in kernels]
            bands += ceil_div(channels, share)
            work = candidates.work_of(index)
            cycles, words = cycles + work.cycles(self.machine), words + work.bus_words(self.machine)
        return Cascade(steps, float(cycles), float(words * self.machine.config.bus_bytes), bands)

    def _candidates_alone(self, kernel: Kernel, setting: Setting) -> Candidates:
        whole, config = Size.whole(kernel), self.machine.config
        walks, side = likely_walks(kernel, config), 2 if kernel.pool else 1
        is_staged = any(setting.staged)
        ys, xs = np.array([whole.y]), np.array([whole.x])
        is_long = max(whole.y, whole.x) > MOST_COUNT // 2
        if is_staged or is_long or kernel.pool or kernel.loaded_records or reaches_far(kernel):
            ys, xs = (
                _lengths(whole.y, side, 1.4),
                _lengths(whole.x, side, 1.4 if whole.y == 1 else 2),
            )
        channels = _lengths(whole.channels, kernel.group_size(config), 1.35)
        has_weights = kernel.weights is not None or kernel.loads_weights or kernel.function
        orders = (
            (0, 1)
            if has_weights and len(ys) * len(xs) * setting.repeats > 1 and len(channels) > 1
            else (0,)
        )
        copies = (2, 1) if is_staged else (2,)
        grid = _product(
            ys, xs, channels, *np.array(whole[3:])[:, None], range(len(walks)), orders, copies
        )
        _, x, own, *_, walk, channels_outer, _ = grid
        abreast = np.array([each.abreast for each in walks])[walk]
        x[:] = np.minimum(ceil_div(x, abreast) * abreast, whole.x)
        is_whole = own == whole.channels
        grid = grid[:, (is_whole | (abreast == 1)) & ~(is_whole & (channels_outer == 1))]
        grid = np.concatenate([grid, self._cut_sums(kernel)], 1)
        need = np.dot(setting.staged, footprints(kernel, Size(*grid[:6])))
        grid = grid[:, need <= config.activation_bytes]
        return self._candidates(kernel, setting, grid)

    def _candidates(self, kernel: Kernel, setting: Setting, grid: Array) -> Candidates:
        walks = likely_walks(kernel, self.machine.config)
        size, (walk, order, copies) = Size(*grid[:6]), grid[6:]
        return Candidates(kernel, setting, self.machine, size, walks, walk, order == 1, copies)

    def _cut_sums(self, kernel: Kernel) -> Array:
        """The array can keep one group of one pixel from run to run, while its weights stream."""
        whole, config = Size.whole(kernel), self.machine.config
        reach = kernel.window.y.extent * kernel.window.x.extent * kernel.depth
        least = min(_SHORT_SUM // kernel.group_size(config), config.weight_words // 3)
        if kernel.pool or kernel.loaded_records or reach <= least:
            return np.zeros((9, 0), np.int64)
        pieces = sum_pieces(kernel, self.machine)[:-1]
        counts = ceil_div(np.array(whole[3:]), pieces).prod(1)
        group = min(whole.channels, kernel.group_size(config))
        rows = [
            (1, 1, group, *piece, 0, 0, copies)
            for piece, count in zip(pieces, counts, strict=True)
            for copies in (2, count)
        ]
        return np.array(rows, np.int64).reshape(-1, 9).T

    def banded(self, kernel: Kernel, axis: int, setting: Setting) -> Banded:
        """In a cascade a tile is a band of whole rows, with some of the channels."""
        key = self.shape_number(kernel), axis, setting
        if key not in self._banded:
            self._banded[key] = self._in_bands(kernel, axis, setting)
        return self._banded[key]

    def _in_bands(self, kernel: Kernel, axis: int, setting: Setting) -> Banded:
        whole, config = Size.whole(kernel), self.machine.config
        side, walks = 2 if kernel.pool else 1, range(len(likely_walks(kernel, config)))
        columns = min(whole.x, config.pool_columns) if kernel.pool else whole.x
        channels = _lengths(whole.channels, kernel.group_size(config), 1.35)
        loops: list[Any] = [[whole.y], [columns], channels, *np.array(whole[3:])[:, None]]
        loops[axis] = [1]
        grid = _product(BAND_COUNTS, *loops, walks, (0,), (2,))
        counts, grid = grid[0], grid[1:]
        lengths = ceil_div(whole[axis], counts * side) * side
        grid[axis] = np.minimum(lengths, min(whole[axis], MOST_COUNT // 2))
        candidates = self._candidates(kernel, setting, grid)
        work = candidates.work
        prices = np.where(candidates.fits, work.price(self.machine), np.inf)
        prices = prices.reshape(len(BAND_COUNTS), -1)
        best = prices.argmin(1) + np.arange(len(BAND_COUNTS)) * prices.shape[1]

        def picked(fields: Sequence[Array]) -> Array:
            return np.array([np.broadcast_to(own, len(counts))[best] for own in fields], float)

        loads = np.array([picked(own) for own in candidates.constants])
        unfit = np.where(np.isinf(prices.min(1)), np.inf, 0)
        matrix = picked(work)
        matrix[Work._fields.index("waiting")] += unfit
        return Banded(
            matrix, loads[:, 0], loads * (loads[:, :1] <= 1), lambda n: candidates.tiling(best[n])
        )
