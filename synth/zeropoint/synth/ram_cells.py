"""The cells that a RAM becomes, chosen by the costs of Yosys's `memory_libmap`."""

from collections.abc import Iterable
from typing import NamedTuple

_BYTE = 9  # bits under one write enable of a block RAM


class RamCell(NamedTuple):
    """One shape of a primitive. Of its cost, `scaled` counts only for the bits in use."""

    depth: int
    width: int
    cost: float
    blocks: float = 0
    luts: int = 0
    scaled: float = 0


def block_shapes(depth: int, widest: int, cost: float, blocks: float) -> list[RamCell]:
    """Of a block RAM that is `depth` deep when it is one bit wide."""
    widths = (width for width in (1, 2, 4, 9, 18, 36, 72) if width <= widest)
    return [RamCell(depth >> n, width, cost, blocks) for n, width in enumerate(widths)]


class RamUse(NamedTuple):
    blocks: float
    luts: int  # that hold bits
    selected_bits: int  # inputs, less outputs, of the multiplexers that join the cells


def map_ram(
    cells: Iterable[RamCell], depth: int, width: int, enables: int = 1, unread: range = range(0)
) -> RamUse:
    """`enables` are for equal parts of a word. A cell that holds only `unread` bits is removed."""

    part = width // enables

    def layout(cell: RamCell) -> tuple[int, int]:
        """How many words lie side by side in the cells, and the bits that a part takes there."""
        byte = min(cell.width, _BYTE)
        return -(-depth // cell.depth), -(-part // byte) * byte

    def cost(cell: RamCell) -> int:
        words, padded = layout(cell)
        own = (cell.cost - cell.scaled) * -(-words * enables * padded // cell.width)
        joining = (words - 1) * width + (words > 1) * words * enables
        return int(own + cell.scaled * words * width / cell.width + joining / 2)

    cell = min(cells, key=cost)
    words, padded = layout(cell)
    read = [bit // part * padded + bit % part for bit in range(width) if bit not in unread]
    used = {(n * enables * padded + bit) // cell.width for n in range(words) for bit in read}
    return RamUse(len(used) * cell.blocks, len(used) * cell.luts, (words - 1) * width)
