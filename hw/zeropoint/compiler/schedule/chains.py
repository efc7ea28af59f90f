"""How kernels keep in step when they run in turns, and what must be kept between them.

Time counts units. In each unit every kernel does a fixed number of slices, such as rows, and moves
through every tensor by a fixed number of bytes. A kernel leads its readers by what their windows
reach ahead. So all that a band needs is linear in its length.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from zeropoint.compiler.cost import ceil_div
from zeropoint.compiler.ir.graph import KernelGraph
from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.plan import Size, Tile
from zeropoint.compiler.schedule.tiles import reached, reaches_far, source_loops, target_loops
from zeropoint.isa.modes import MacMode
from zeropoint.model.tensor import Tensor

_ROUNDS = 4  # in which the writers of a tensor must agree on where a band ends


class Track(NamedTuple):
    """Slice n of a kernel touches `length` bytes of a root, from `start` + n * `stride` on."""

    root: Tensor
    start: int
    stride: int
    length: int
    extent: range  # of all slices
    is_written: bool

    def end(self, slices: int) -> int:
        return self.start + (slices - 1) * self.stride + self.length


@dataclass(frozen=True)
class Sliced:
    """A kernel as `count` slices, each `scale` steps of the loop `axis` of its tiles."""

    kernel: Kernel
    axis: int
    scale: int
    count: int
    tracks: Sequence[Track]

    @classmethod
    def of(cls, kernel: Kernel, graph: KernelGraph) -> "Sliced | None":
        """None for a kernel that has to run alone."""
        whole, window = Size.whole(kernel), kernel.window
        writes_state = graph.root(kernel.target.tensor) in graph.states
        if kernel.loaded or kernel.loaded_records or writes_state or reaches_far(kernel):
            return None
        is_uniform = kernel.weights is None and len(kernel.records) == 1
        is_uniform &= not kernel.function or len(kernel.function.tables) == 1
        axis = 0 if whole.y > 1 or kernel.pool else 1 if whole.x > 1 else 2 if is_uniform else 0
        scale = 2 if kernel.pool else 1
        loops = list(Tile.whole(kernel))
        loops[axis] = range(scale)
        first = Tile(*loops)
        read, step = list(source_loops(kernel, first)), int(kernel.mode != MacMode.DOT)
        if axis < 2:
            slide = (window.y, window.x)[axis]
            read[axis], step = reached(slide, first[axis], first[3 + axis]), slide.stride * scale
        operands = [(view, read, step, False) for view in kernel.sources if view.size]
        if kernel.residual:
            operands.append((kernel.residual, list(target_loops(kernel, first)), 1, False))
        tracks = []
        for view, box, steps, is_written in (
            *operands,
            (kernel.target, target_loops(kernel, first), 1, True),
        ):
            own = graph.bytes_of(view.crop(*box))
            stride = (own.y_stride, own.x_stride, view.dtype.itemsize)[axis] * steps
            touched, extent = own.extent, graph.bytes_of(view).extent
            tracks.append(
                Track(own.tensor, touched.start, stride, len(touched), extent, is_written)
            )
        return cls(kernel, axis, scale, ceil_div(whole[axis], scale), tracks)

    def at_once(self, advances: Mapping[Tensor, int]) -> "Sliced":
        """As one slice, for a kernel that cannot keep the others' pace."""
        tracks = [
            own._replace(
                start=own.extent.start, stride=advances.get(own.root, 0), length=len(own.extent)
            )
            for own in self.tracks
        ]
        return Sliced(self.kernel, 0, self.kernel.results.rows, 1, tracks)


class Link(NamedTuple):
    """A kernel in a chain. By the end of unit t it has done `lead` + t * `rate` slices."""

    sliced: Sliced
    rate: int
    lead: int


class Shared(NamedTuple):
    """A root that several links touch. They reach byte `front` + t * `advance` by then."""

    root: Tensor
    advance: int
    front: int
    carry: int  # the bytes before the front that later units still read
    extent: range
    links: range  # from the first that touches it to the last
    writers: int
    is_read: bool


@dataclass(frozen=True)
class Chain:
    links: Sequence[Link]
    shared: Sequence[Shared]
    units: range  # from the start of the first kernel to the end of the last


Touches = Mapping[Tensor, list[tuple[int, Track]]]


def chain_of(kernels: Sequence[Sliced], apart: set[Tensor]) -> Chain | None:
    """None if they cannot keep in step. The roots in `apart` tie no two of them together."""
    touches = _touches(kernels)
    for root, own in list(touches.items()):
        kinds = [track.is_written for _, track in own]
        is_free = root in apart or any(track.stride <= 0 for _, track in own)
        if len(set(kinds)) > 1 and (is_free or kinds != sorted(kinds, reverse=True)):
            return None
        if is_free or own[0][0] == own[-1][0]:
            del touches[root]
    if not (found := _rates(kernels, touches)):
        return None
    rates, advances = found
    kernels = [
        own if rate else own.at_once(advances) for own, rate in zip(kernels, rates, strict=True)
    ]
    touches = {root: own for root, own in _touches(kernels).items() if root in touches}
    leads, fronts = [0] * len(kernels), dict[Tensor, int]()
    for number in reversed(range(len(kernels))):
        target = kernels[number].tracks[-1]
        if target.root in touches:
            if target.root not in fronts:
                if (front := _front(touches[target.root], leads)) is None:
                    return None
                fronts[target.root] = front
            leads[number] = ceil_div(fronts[target.root] - target.start, target.stride)
    links = [Link(*own) for own in zip(kernels, (rate or 1 for rate in rates), leads, strict=True)]
    shared = [_shared(root, own, leads, advances[root], fronts) for root, own in touches.items()]
    start = min(-link.lead // link.rate for link in links)
    stop = max(ceil_div(link.sliced.count - link.lead, link.rate) for link in links)
    return Chain(links, shared, range(start, stop))


def _touches(kernels: Sequence[Sliced]) -> dict[Tensor, list[tuple[int, Track]]]:
    touches = defaultdict(list)
    for number, kernel in enumerate(kernels):
        for track in kernel.tracks:
            touches[track.root].append((number, track))
    return touches


def _rates(
    kernels: Sequence[Sliced], touches: Touches
) -> tuple[list[int], dict[Tensor, int]] | None:
    """Each kernel's slices in a unit, or 0 if it has to go at once, and each root's bytes."""
    layers = {own.kernel.layer: number for number, own in enumerate(kernels)}

    def urgency(number: int) -> tuple[int, int, int]:
        """A layer's largest kernel sets its pace, and not one for its edge."""
        kernel = kernels[number].kernel
        return layers[kernel.layer], kernel.target.size, number

    rates, advances = [Fraction(0)] * len(kernels), dict[Tensor, Fraction]()
    for number in sorted(range(len(kernels)), key=urgency, reverse=True):
        tracks = [track for track in kernels[number].tracks if track.root in touches]
        known = {advances[own.root] / own.stride for own in tracks if own.root in advances}
        if not tracks or (advances and not known):
            return None
        if len(known) <= 1 and (kernels[number].count > 1 or not advances):
            rates[number] = known.pop() if known else Fraction(1)
            advances |= {own.root: own.stride * rates[number] for own in tracks}
            if any(advances[own.root] != own.stride * rates[number] for own in tracks):
                return None
    if len(advances) < len(touches):
        return None
    unit = math.lcm(*(rate.denominator for rate in rates))
    return [int(rate * unit) for rate in rates], {r: int(a * unit) for r, a in advances.items()}


def _front(touches: list[tuple[int, Track]], leads: list[int]) -> int | None:
    """The first byte from its readers' needs on at which every writer has ended a slice."""
    writers = [track for _, track in touches if track.is_written]
    needs = [track.end(leads[number]) for number, track in touches if not track.is_written]
    front = max(needs or [min(track.start for track in writers)])
    for _ in range(_ROUNDS):
        ends = (own.end(ceil_div(front - own.start, own.stride)) for own in writers)
        if (end := max(ends)) <= front:
            return front
        front = end
    return None


def _shared(
    root: Tensor,
    touches: list[tuple[int, Track]],
    leads: list[int],
    advance: int,
    fronts: Mapping[Tensor, int],
) -> Shared:
    reads = [(leads[number], track) for number, track in touches if not track.is_written]
    front = fronts[root] if root in fronts else max(own.end(lead) for lead, own in reads)
    oldest = min((own.start + lead * own.stride for lead, own in reads), default=front)
    extents = [track.extent for _, track in touches]
    extent = range(min(own.start for own in extents), max(own.stop for own in extents))
    links, writers = range(touches[0][0], touches[-1][0] + 1), len(touches) - len(reads)
    return Shared(root, advance, front, max(front - oldest, 0), extent, links, writers, bool(reads))
