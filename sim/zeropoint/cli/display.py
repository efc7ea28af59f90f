"""Tables and progress."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
)
from rich.table import Table
from rich.text import Text

from zeropoint.cli.output import say
from zeropoint.errors import printable

_LOG_SECONDS = 5


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A column whose title starts with ">" is set to the right. Cells are never read as markup."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for title in header:
        table.add_column(
            title.lstrip(">"), justify="right" if title.startswith(">") else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(
            *(
                Text(f"{cell:,}" if isinstance(cell, int) else printable(str(cell), 400))
                for cell in row
            )
        )
    Console(width=None if sys.stdout.isatty() else 200, highlight=False).print(table)


@contextmanager
def showing_progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal; in a log, a line every few seconds."""
    if sys.stderr.isatty():
        columns = (
            SpinnerColumn(),
            TextColumn(label),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
        )
        with Progress(
            *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
        ) as bar:
            task = bar.add_task(label, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
        return
    last: float | None = None

    def log(done: int, total: int) -> None:
        nonlocal last
        last = last or time.monotonic()
        if time.monotonic() - last > _LOG_SECONDS:
            say(f"{label}: {done:,} of {total:,}")
            last = time.monotonic()

    yield log
