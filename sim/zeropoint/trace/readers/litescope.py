"""LiteScope's exports. Each sample is there twice, beside a clock that is made up for it."""

import re
from collections.abc import Sequence

from zeropoint.trace.readers.source import Pick, Radix, Signal
from zeropoint.trace.readers.table import WIDEST, Column, Labels, Table, split_columns
from zeropoint.trace.readers.text import Document

_CLOCK = "scope_clk"
_UNTYPED_SCOPE = re.compile(rb"\$scope(\s+\S+\s+\$end)")


def sample_clock(signals: Sequence[Signal]) -> Pick | None:
    """Values change as it rises, so only its falls see every sample."""
    return next((Pick(s, 1, inverted=True) for s in signals if s.name.lower() == _CLOCK), None)


def standard_header(header: bytes) -> bytes | None:
    """Its VCD has two keywords of its own. None for the header of any other file."""
    if b"$unscope" not in header:
        return None
    return _UNTYPED_SCOPE.sub(rb"$scope module\1", header).replace(b"$unscope", b"$upscope")


def read_csv(document: Document, radix: Radix | None) -> Table | None:
    """A row of names, a row of widths, and then binary values."""
    if _CLOCK not in document.text[: 1 << 16].lower():
        return None
    rows = document.rows(document.lines())
    starts = (n for n, row in enumerate(rows[:100]) if _CLOCK in map(str.lower, row.cells))
    if (start := next(starts, len(rows))) + 2 > len(rows):
        return None
    header, sizes, *rows = rows[start:]
    widths = [int(cell) if re.fullmatch("[0-9]{1,5}", cell) else 0 for cell in sizes.cells]
    is_binary = all(re.fullmatch("[01]+|[xX]", cell) for row in rows[:1] for cell in row.cells)
    if not (
        is_binary and len(widths) == len(header.cells) and 0 < min(widths) <= max(widths) <= WIDEST
    ):
        return None
    cells = split_columns(document, header, rows)
    columns = [
        Column(*column, Radix.BINARY) for column in zip(header.cells, cells, widths, strict=True)
    ]
    table = Table(document, "LiteScope CSV", columns, Labels([row.line for row in rows]), radix)
    table.sample_clock = sample_clock(table.signals)
    return table
