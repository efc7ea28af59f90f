"""LOAD and STORE commands, and the on-chip space that they fill."""

from collections.abc import Hashable

from zeropoint.compiler.emit.tasks import Task
from zeropoint.compiler.ir.view import View
from zeropoint.isa.commands import Buffer, Load, Region, Store


class Ring:
    """Hands out a buffer's space in a circle, so that what is overwritten is the oldest."""

    def __init__(self, space: range) -> None:
        self._space = space
        self._next = space.start
        self._held: dict[Hashable, range] = {}

    def claim(self, size: int, key: Hashable = None) -> tuple[int, bool]:
        """Where the data called `key` goes, and whether it is there already."""
        if key is not None and key in self._held:
            return self._held[key].start, True
        assert size <= len(self._space)
        start = self._next if self._next + size <= self._space.stop else self._space.start
        self._next = start + size
        self._held = {
            name: block
            for name, block in self._held.items()
            if block.stop <= start or block.start >= self._next
        }
        self._held[key] = range(start, self._next)
        return start, False


def copy_view(
    kind: type[Load | Store],
    region: Region,
    view: View,
    address: int,
    buffer: Buffer = Buffer.ACTIVATIONS,
) -> Task:
    """Between a view of a region and packed bytes at `address` of a buffer."""
    length = view.channels
    loops = [(view.columns, view.x_stride), (view.rows, view.y_stride)]
    loops = [loop for loop in loops if loop[0] > 1]
    while loops and loops[0][1] == length:
        length *= loops.pop(0)[0]
    (rows, row_stride), (planes, plane_stride) = [*loops, (1, 0), (1, 0)][:2]
    command = kind(
        region=region,
        offset=view.offset,
        last_byte=length - 1,
        last_row=rows - 1,
        row_stride=row_stride,
        last_plane=planes - 1,
        plane_stride=plane_stride,
        buffer=buffer,
        local_address=address,
        local_row_stride=length,
    )
    outside = ((region, view.extent),)
    inside = ((buffer, range(address, address + view.size)),)
    reads, writes = (outside, inside) if kind is Load else (inside, outside)
    return Task(command, reads, writes)
