"""Text files as numbered rows of cells, however an editor or a spreadsheet saved them."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import webencodings

from zeropoint.errors import InputError
from zeropoint.files.reading import MIB, read_file

TEXT_LIMIT = 128 * MIB
LINE_LIMIT = 5_000_000
_SEPARATORS = "\t;,"


class Line(NamedTuple):
    number: int
    text: str


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Document:
    path: Path
    text: str

    @property
    def ends_in_a_line(self) -> bool:
        return not self.text.rstrip(" \t").endswith("\n")

    def lines(self) -> list[Line]:
        return numbered(self.text)

    def error(self, line: int, message: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {message}")

    def rows(self, lines: list[Line]) -> list[Row]:
        """Without empty rows, and without empty cells at the end of a row."""
        separator = _separator(lines)
        rows = []
        for number, text in lines:
            if separator is None:
                cells = [cell.strip('"') for cell in text.split()]
            elif '"' in text:
                cells = self._quoted_cells(number, text, separator)
            else:
                cells = [cell.strip() for cell in text.split(separator)]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append(Row(number, cells))
        return _without_empty_first_columns(rows)

    def _quoted_cells(self, number: int, text: str, separator: str) -> list[str]:
        try:
            (cells,) = csv.reader([text], delimiter=separator, skipinitialspace=True)
        except csv.Error as error:
            raise self.error(number, f"is no row of a table ({error}); export it again") from None
        return [cell.strip() for cell in cells]


def numbered(text: str) -> list[Line]:
    return [Line(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


def _separator(lines: list[Line]) -> str | None:
    """The one that most lines have. None stands for white space."""
    sample = [line.text for line in lines[:: max(1, len(lines) // 500)]]
    counts = {mark: sum(mark in text for text in sample) for mark in _SEPARATORS}
    best = max(counts, key=counts.__getitem__)
    if best == "\t" and any(", " in text or ",\t" in text for text in sample[len(sample) // 2 :]):
        best = ","
    return best if 2 * counts[best] >= len(sample) else None


def _without_empty_first_columns(rows: list[Row]) -> list[Row]:
    while rows and not any(row.cells[0] for row in rows):
        rows = [Row(row.line, row.cells[1:]) for row in rows]
    return rows


def read_document(path: Path) -> Document:
    text: str = webencodings.decode(read_file(path, "text trace", TEXT_LIMIT), "utf-8")[0]
    if "\0" in text:
        raise InputError(
            f"{path}: is not VCD, FST, or text in UTF-8; export the trace as one of those"
        )
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if (count := text.count("\n")) > LINE_LIMIT:
        raise InputError(
            f"{path}: has {count:,} lines, and the limit is {LINE_LIMIT:,}; "
            "dump so long a run as VCD"
        )
    return Document(path, text)
