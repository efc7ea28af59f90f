"""The CSV exports of the FPGA vendors' logic analysers."""

import re
from collections.abc import Sequence
from itertools import pairwise

from zeropoint.errors import quoted
from zeropoint.trace.readers import numbers
from zeropoint.trace.readers.source import Radix
from zeropoint.trace.readers.table import Column, Labels, Table, split_columns, with_bits_joined
from zeropoint.trace.readers.text import Document, Row, find_row

NANOSECONDS = {"fs": 1e-6, "ps": 1e-3, "ns": 1.0, "us": 1e3, "ms": 1e6, "s": 1e9}
_ILA_OWN = ("sample in buffer", "sample in window", "trigger", "gap")
_RADIX_WORDS = {
    "unsigned": Radix.UNSIGNED,
    "signed": Radix.SIGNED,
    "hex": Radix.HEX,
    "bin": Radix.BINARY,
    "oct": Radix.OCTAL,
}


def _named_radix(cell: str) -> Radix | None:
    words = cell.lower().removeprefix("radix").strip(" -")
    if "magnitude" in words:
        return None
    return next((radix for word, radix in _RADIX_WORDS.items() if words.startswith(word)), None)


def _title(cell: str) -> str:
    return " ".join(cell.lower().replace("_", " ").split())


def _counts(document: Document, rows: Sequence[Row], cells: Sequence[str]) -> list[int]:
    counts = []
    for row, cell in zip(rows, cells, strict=True):
        if not (whole := re.fullmatch(r"([+-]?[0-9]{1,18})(\.00?)?", cell)):
            raise document.error(
                row.line, f"{quoted(cell)} is no sample's number; use the file as it was exported"
            )
        counts.append(int(whole[1]))
    return counts


def read_ila(document: Document, radix: Radix | None) -> Table | None:
    if not re.search("sample[ _]in[ _]buffer", document.text[: 1 << 16], re.IGNORECASE):
        return None
    rows = document.rows(document.lines())
    starts = [n for n, row in enumerate(rows[:100]) if _ILA_OWN[0] in map(_title, row.cells)]
    if not starts:
        return None
    header, *rows = rows[starts[0] :]
    radixes = [""] * len(header.cells)
    if rows and any(_named_radix(cell) for cell in rows[0].cells):
        radixes = [cell for (cell,) in split_columns(document, header, [rows.pop(0)])]
    own, columns = {}, []
    for title, stated, cells in zip(
        header.cells, radixes, split_columns(document, header, rows), strict=True
    ):
        if _title(title) in _ILA_OWN and _title(title) not in own:
            own[_title(title)] = cells
        else:
            column = Column.titled(title, cells)
            column.width = column.width or (1 if column.is_flag else None)
            column.radix = _named_radix(stated)
            columns.append(column)
    samples = _counts(document, rows, own[_ILA_OWN[0]])
    for row, (before, sample) in zip(rows[1:], pairwise(samples), strict=True):
        if sample <= before:
            raise document.error(
                row.line,
                f"sample {sample} follows sample {before}, so rows were sorted or repeated; "
                "use the file as it was exported",
            )
    labels = Labels([row.line for row in rows], samples)
    table = Table(document, "Vivado ILA CSV", with_bits_joined(columns), labels, radix)
    if (windows := own.get(_ILA_OWN[1], ()).count("0")) > 1:
        table.notes.append(f"the capture has {windows} windows, and lacks the cycles between them")
    return table


def read_signaltap(document: Document, radix: Radix | None) -> Table | None:
    if not re.search(r"time[ _]unit:", document.text, re.IGNORECASE):
        return None
    rows = document.rows(document.lines())
    if (start := find_row(rows, "time unit:", "time_unit:")) is None:
        return None
    groups = {
        row.cells[0].rstrip("= ").lower(): _named_radix(row.cells[-1]) for row in rows[:start]
    }
    header, *rows = rows[start:]
    # The rows of X at either end are outside the capture, though they are counted.
    is_sample = [not all(numbers.is_unknown(c.lower()) for c in row.cells[1:]) for row in rows]
    first = is_sample.index(True) if any(is_sample) else len(rows)
    if rows[-1:] and len(rows[-1].cells) == len(header.cells):
        rows = rows[: len(rows) - is_sample[::-1].index(True)] if any(is_sample) else rows
    rows = rows[first:]
    times, *cells = split_columns(document, header, rows)
    columns = []
    for title, own in zip(header.cells[1:], cells, strict=True):
        column = Column.titled(title, own)
        column.width = column.width or (1 if column.is_flag else None)
        column.radix = groups.get(title.lower())
        columns.append(column)
    labels = Labels([row.line for row in rows], range(first, first + len(rows)))
    unit = NANOSECONDS.get(header.cells[0].partition(":")[2].strip().lower())
    if unit and all(re.fullmatch(r"-?[0-9]{1,18}(\.[0-9]+)?", time) for time in times):
        labels.times_ns = [float(time) * unit for time in times]
    return Table(document, "SignalTap CSV", with_bits_joined(columns), labels, radix)
