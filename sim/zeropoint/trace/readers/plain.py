"""Plain CSV and text, such as `$display` writes: a table, `name=value` lines, or bare numbers."""

import re
from collections import Counter
from collections.abc import Sequence

from zeropoint.errors import InputError, printable, quoted
from zeropoint.trace.readers.analysers import NANOSECONDS
from zeropoint.trace.readers.memory_dump import without_comments
from zeropoint.trace.readers.numbers import is_number_like
from zeropoint.trace.readers.source import Radix
from zeropoint.trace.readers.table import (
    Column,
    Labels,
    Table,
    split_columns,
    whole_numbers,
    with_bits_joined,
)
from zeropoint.trace.readers.text import Document, Line, Row

_PAIR = re.compile(r"([A-Za-z_][\w.$]*(?:\[[\d:]+\])?)\s*=\s*([^\s,;=\"]+)")
_LEADING_CYCLE = re.compile(r"\W*(?:cycle|cyc)\s*:?\s*(\d+)", re.IGNORECASE)
_CYCLE_TITLE = re.compile(r"cycles?|cyc|sample|index|idx|beat|addr(ess)?")
_STREAM_TITLE = re.compile(r"valid$|data$|^cycle$", re.IGNORECASE)
_NOT_DECIMAL = re.compile(r"[0-9]*[a-fxz][0-9a-fxz]*", re.IGNORECASE)
_TIME_TITLE = re.compile(r"(?:t|\$?time|timestamp)(?:[ _(\[]+([fpnum]?s)[)\]]?)?")
_TIME = re.compile(r"(-?[0-9]{1,18}(?:\.[0-9]+)?)\s*([fpnum]?s)?")
_MARK = re.compile(r'[ "]*#(?!N/A|[A-Z/0]+[!?])')  # but no spreadsheet's error, such as #REF!
_NAME = re.compile(r"[A-Za-z_$][^ ]*")
_VALUE = r"(?:-?\d[\w']*|[a-fxz\d]+)(?![^\s,;])"
_SAMPLED_ROWS = 1000


def _lines(document: Document) -> list[Line]:
    """`#` starts a comment, or every line of a ModelSim transcript, or a NumPy header."""
    lines = without_comments(document)
    marked = [bool(_MARK.match(line.text)) for line in lines]
    header = marked.index(False) - 1 if not all(marked) else None
    keeps = [header in (None, index) or not mark for index, mark in enumerate(marked)]
    return [
        Line(line.number, line.text.replace("#", "", 1)) if mark else line
        for line, mark, keep in zip(lines, marked, keeps, strict=True)
        if keep
    ]


def _pairs(text: str) -> tuple[tuple[str, ...], list[str]]:
    """The names and the values in a line."""
    pairs = _PAIR.findall(re.sub(r"\[\d+\](?=\s*=)", "", text))
    if cycle := _LEADING_CYCLE.match(text):
        pairs.insert(0, ("cycle", cycle[1]))
    return tuple(name.lower() for name, _ in pairs), [value for _, value in pairs]


def _named_values(lines: list[Line], data: str | None) -> tuple[Row, list[Row]] | None:
    """The lines that name all that most lines do, or most of those with `data`.

    Others are the simulator's own, or another stream's.
    """
    if 2 * sum("=" in line.text for line in lines) < len(lines):
        return None
    forms: dict[tuple[str, ...], list[Row]] = {}
    for number, text in lines:
        names, cells = _pairs(text)
        if names:
            forms.setdefault(names, []).append(Row(number, cells))
    if not forms:
        return None
    wanted = _stem(data or "")
    usual = max(forms, key=lambda own: (wanted in map(_stem, own), len(forms[own])))
    rows, header = [], Row(forms[usual][0].line, list(usual))
    for names, own in forms.items():
        if names == usual:
            rows += own
        elif sorted(name for name in names if name in usual) == sorted(usual):
            order = _in_order_of(usual, names)
            rows += [Row(row.line, [row.cells[at] for at in order]) for row in own]
    return header, sorted(rows) if len(forms) > 1 else rows


def _in_order_of(usual: Sequence[str], names: Sequence[str]) -> list[int]:
    """Where each of the usual names is. A name may stand several times, once for each lane."""
    places = {name: [at for at, own in enumerate(names) if own == name] for name in usual}
    return [places[name].pop(0) for name in usual]


def _stem(name: str) -> str:
    return re.split(r"[\[,]", name.lower())[0].rpartition(".")[2]


def _refuse_skipped_beats(table: Table, header: Row, skipped: list[Line]) -> None:
    """A line that gives a column's name a value is a beat, or an error if that column is read."""
    for title in header.cells:
        name = re.escape(_stem(title))
        given = re.compile(
            rf"(?<![\w$]){name}(?:\[[\d:]+\])?(?:\s*=|[:\s]+{_VALUE})", re.IGNORECASE
        )
        if line := next((line for line in skipped if given.search(line.text)), None):
            table.unreadable[Column.titled(title, ()).name] = (
                line.number,
                f"{quoted(line.text.strip())} holds {quoted(title)}, but not as line {header.line} "
                f"does, with each of {printable(', '.join(header.cells))} once; correct it",
            )


def _shape(row: Row) -> tuple[bool, ...]:
    return tuple(map(is_number_like, row.cells))


def _is_mostly_numbers(row: Row) -> bool:
    return 2 * sum(_shape(row)) > len(row.cells)


def _header_and_data(rows: list[Row]) -> tuple[Row | None, list[Row]]:
    """The data runs from the first to the last row that looks like most rows."""
    sample = rows[:: max(1, len(rows) // _SAMPLED_ROWS)]
    shapes = Counter(shape for shape in map(_shape, sample) if any(shape))
    if not shapes:
        return None, []
    usual = max(shapes, key=lambda shape: (shapes[shape], all(shape), len(shape)))

    def is_data(row: Row) -> bool:
        shape = _shape(row)
        fits = len(shape) == len(usual) and all(a >= b for a, b in zip(shape, usual, strict=True))
        return fits and (len(shape) == 1 or any(map(str.isdigit, "".join(row.cells))))

    first = next((index for index, row in enumerate(rows) if is_data(row)), 0)
    last = len(rows)
    label = rows[first].cells[0]  # a word that starts each row, as in "beat 3 99"
    while last > first and not (
        is_data(row := rows[last - 1]) or is_number_like(row.cells[0]) or row.cells[0] == label
    ):
        last -= 1
    for index in reversed(range(first)):
        if _is_header(rows[index], len(usual)):
            return rows[index], rows[index + 1 : last]
    while first and _is_damaged_data(rows[first - 1], len(usual)):
        first -= 1
    return None, rows[first:last]


def _has_a_number(row: Row) -> bool:
    return any(is_number_like(cell) and cell.lstrip("+-")[:1].isdigit() for cell in row.cells)


def _is_header(row: Row, columns: int) -> bool:
    """One with more names than the rows have cells counts too, so that the loss is reported."""
    if len(row.cells) > columns > 1:
        return any(_STREAM_TITLE.search(c) for c in row.cells) and all(
            map(_NAME.fullmatch, row.cells)
        )
    is_named = any(map(str.isalpha, "".join(row.cells))) and not _has_a_number(row)
    return len(row.cells) == columns and is_named


def _is_damaged_data(row: Row, columns: int) -> bool:
    return _is_mostly_numbers(row) or (len(row.cells) == columns and _has_a_number(row))


def _take_labels(document: Document, columns: list[Column], rows: Sequence[Row]) -> Labels:
    """Columns of cycles and times say where a row is; they are taken out of `columns`."""
    labels = Labels([row.line for row in rows])
    for column in columns[:]:
        title = column.name.lower()
        if len(columns) == 1:
            break
        if _CYCLE_TITLE.fullmatch(title) and labels.cycles is None:
            # A column in hex, or with X before the reset, is passed over, and the rows are counted.
            if not any(map(_NOT_DECIMAL.fullmatch, column.cells)):
                labels.cycles = whole_numbers(document, rows, column.cells)
            columns.remove(column)
        elif found := _TIME_TITLE.fullmatch(title):
            times = [_TIME.fullmatch(cell.lower()) for cell in column.cells]
            if all(time and (time[2] or found[1]) for time in times):
                labels.times_ns = [float(t[1]) * NANOSECONDS[t[2] or found[1]] for t in times if t]
            columns.remove(column)
    return labels


def _without_names(document: Document, rows: list[Row]) -> tuple[list[Column], Labels]:
    """Even rows are beats, with a lane in each column. Uneven ones are only a list of values."""
    for row in rows:
        if not any(_shape(row)):
            raise document.error(
                row.line, f"{quoted(' '.join(row.cells))} stands among the values; remove the line"
            )
    if len(rows) > 1 and all(len(row.cells) == len(rows[0].cells) for row in rows):
        cells = split_columns(document, rows[0], rows)
        columns = [Column(str(number), own) for number, own in enumerate(cells, 1)]
        return columns, Labels([row.line for row in rows])
    lines = [row.line for row in rows for _ in row.cells]
    return [Column("1", [cell for row in rows for cell in row.cells])], Labels(lines)


def read_plain(document: Document, radix: Radix | None, data: str | None = None) -> Table:
    lines = _lines(document)
    named = _named_values(lines, data)
    header, rows = named or _header_and_data(document.rows(lines))
    if not rows:
        raise InputError(
            f"{document.path}: has no values, so there are no beats to compare; give a VCD, an "
            "FST, a logic analyser's CSV, a memory dump, or rows of numbers"
        )
    if header:
        cells = split_columns(document, header, rows)
        columns = [Column.titled(*pair) for pair in zip(header.cells, cells, strict=True)]
        labels = _take_labels(document, columns, rows)
    else:
        columns, labels = _without_names(document, rows)
    table = Table(document, "text", with_bits_joined(columns), labels, radix)
    table.all_are_data = header is None
    if labels.cycles is None:
        table.notes.append("no column gives the cycle in decimal, so the rows are counted from 0")
    used = {row.line for row in (*rows, *filter(None, [header]))}
    if skipped := [line for line in lines if line.number not in used and line.text.strip(",; \t")]:
        table.notes.append(
            f"{len(skipped):,} line(s) without values were skipped, the first being line "
            f"{skipped[0].number}: {quoted(skipped[0].text.strip())}"
        )
        if named:
            table.has_other_streams = True
            _refuse_skipped_beats(table, named[0], skipped)
    return table
