"""The CSV exports of the FPGA vendors' logic analysers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from zeropoint.errors import quoted
from zeropoint.trace.readers import numbers
from zeropoint.trace.readers.source import Radix
from zeropoint.trace.readers.table import (
    Column,
    Labels,
    Table,
    split_columns,
    whole_numbers,
    with_bits_joined,
)
from zeropoint.trace.readers.text import Document, Row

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


def _probe(title: str, cells: Sequence[str], radix: Radix | None) -> Column:
    """A bus has its range in its title."""
    column = Column.titled(title, cells)
    column.width, column.radix = column.width or (1 if column.is_flag else None), radix
    return column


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
            columns.append(_probe(title, cells, _named_radix(stated)))
    samples = whole_numbers(document, rows, own[_ILA_OWN[0]])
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


def _is_time_unit(cell: str) -> bool:
    return _title(cell).startswith("time unit:")


def _signaltap_columns(
    titles: list[str], cells: list[Sequence[str]], groups: list[Row]
) -> list[Column]:
    radixes = {row.cells[0].rstrip("= ").lower(): _named_radix(row.cells[-1]) for row in groups}
    return with_bits_joined(
        [
            _probe(title, own, radixes.get(title.lower()))
            for title, own in zip(titles, cells, strict=True)
        ]
    )


def _signaltap_labels(
    document: Document, rows: list[Row], times: Sequence[str], kept: list[int], unit: float | None
) -> Labels:
    """The times are the samples' numbers, unless the export was given the clock's period."""
    values = []
    for n in kept:
        if not re.fullmatch(
            r"[+-]?[0-9]{1,18}(\.[0-9]+)?(e[+-]?\d\d?)?", time := numbers.normalised(times[n])
        ):
            raise document.error(
                rows[n].line, f"{quoted(times[n])} is no time; use the file as it was exported"
            )
        values.append(float(time))
    are_numbers = len({time - n for time, n in zip(values, kept, strict=True)}) == 1
    return Labels(
        [rows[n].line for n in kept],
        list(map(int, values)) if are_numbers else kept,
        [time * unit for time in values] if unit else None,
    )


def read_signaltap(document: Document, radix: Radix | None) -> Table | None:
    if not re.search(r"time[ _]unit:", document.text, re.IGNORECASE):
        return None
    rows = document.rows(document.lines())
    start = next((n for n, row in enumerate(rows) if any(map(_is_time_unit, row.cells))), None)
    if start is None:
        return None
    groups, (header, *rows) = rows[:start], rows[start:]
    cells, titles = split_columns(document, header, rows), list(header.cells)
    own = next(n for n, title in enumerate(titles) if _is_time_unit(title))
    unit = NANOSECONDS.get(titles.pop(own).partition(":")[2].strip().lower())
    times = cells.pop(own)
    columns = _signaltap_columns(titles, cells, groups)
    # A row of X stands for samples that were not stored. In a lone bus it could be a value too.
    probes = [
        column.cells for column in columns if any(map(numbers.is_number_like, column.distinct))
    ]
    kept = [
        n for n in range(len(rows)) if not all(numbers.is_unknown(p[n].lower()) for p in probes)
    ]
    if len(probes) == 1 and kept:
        kept = list(range(kept[0], kept[-1] + 1))
    labels = _signaltap_labels(document, rows, times, kept, unit)
    columns = [replace(column, cells=[column.cells[n] for n in kept]) for column in columns]
    table = Table(document, "SignalTap CSV", columns, labels, radix)
    if kept and (gaps := kept[-1] + 1 - kept[0] - len(kept)):
        table.notes.append(f"the capture has {gaps:,} gap(s), and lacks the cycles in them")
    return table
