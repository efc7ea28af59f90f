"""Tables and progress."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr

from rich import box
from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
)
from rich.progress import Progress as Bar
from rich.table import Table
from rich.text import Text

from zeropoint.cli.output import say
from zeropoint.errors import printable
from zeropoint.progress import Progress

_LOG_SECONDS = 5
_GAP = 3  # between two columns
_FOLDED_WIDTH = 24  # text that is folded narrower is hard to read


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A column whose title starts with ">" is set to the right. Cells are never read as markup."""
    console = Console(width=None if sys.stdout.isatty() else 200, highlight=False)
    cells = [
        [Text(f"{cell:,}" if isinstance(cell, int) else printable(str(cell), 400)) for cell in row]
        for row in rows
    ]
    widths = [
        max([len(title.lstrip(">")), *(row[n].cell_len for row in cells)])
        for n, title in enumerate(header)
    ]
    for number, part in enumerate(_parts(header, widths, console.width)):
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for n in part:
            if header[n].startswith(">"):
                table.add_column(header[n][1:], justify="right", no_wrap=True)
            else:
                table.add_column(header[n], overflow="fold")
        for row in cells:
            table.add_row(*(row[n] for n in part))
        console.print(*[""] * (number > 0), table)


def _parts(header: Sequence[str], widths: Sequence[int], room: int) -> list[list[int]]:
    """The columns of as many tables as it takes to cut no number. Each repeats the first column."""
    least = [
        _GAP + (width if title.startswith(">") else min(width, _FOLDED_WIDTH))
        for title, width in zip(header, widths, strict=True)
    ]
    parts = [[0]]
    for n in range(1, len(header)):
        if len(parts[-1]) > 1 and sum(least[own] for own in (*parts[-1], n)) > room + _GAP:
            parts.append([0])
        parts[-1].append(n)
    return parts


@contextmanager
def showing_progress(label: str) -> Iterator[Progress]:
    """A bar on a terminal; in a log, a line every few seconds."""
    if sys.stderr.isatty():
        columns = (
            SpinnerColumn(),
            TextColumn(label),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
        )
        with Bar(
            *columns, console=Console(file=sys.stderr), transient=True, redirect_stdout=False
        ) as bar:
            task = bar.add_task(label, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
        return
    last: float | None = None
    stream = sys.stderr  # a library may have it redirected by the time that there is news

    def log(done: int, total: int) -> None:
        nonlocal last
        last = last or time.monotonic()
        if time.monotonic() - last > _LOG_SECONDS:
            with redirect_stderr(stream):
                say(f"{label}: {done:,} of {total:,}")
            last = time.monotonic()

    yield log
