"""The one guard of the user's files: nothing that a command reads is written or removed by it.

Every read and every write passes here. Each is held against all that came before, and a write is
held again just before it happens, so the order in which a command comes to its files is free.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

from zeropoint.errors import InputError


@dataclass
class _Uses:
    inputs: set[Path] = field(default_factory=set)
    files: set[Path] = field(default_factory=set)  # outputs
    folders: set[Path] = field(default_factory=set)  # outputs, replaced with all that they hold


_current: ContextVar[_Uses | None] = ContextVar("uses", default=None)


def _uses() -> _Uses:
    return _current.get() or _Uses()


@contextmanager
def guarded() -> Iterator[None]:
    """Around a command, or a public call that both reads and writes. The outermost one counts."""
    token = _current.set(_uses())
    try:
        yield
    finally:
        _current.reset(token)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _is_same(first: Path, second: Path) -> bool:
    if os.path.exists(first) and os.path.exists(second):
        return first.samefile(second)
    return _real(first) == _real(second)


def _is_within(path: Path, folder: Path) -> bool:
    """Also a link that lies there, wherever it leads."""
    parents = {*_real(path).parents, _real(path.parent)}
    return any(_is_same(parent, folder) for parent in parents)


def _keep_apart(source: Path, output: Path, is_folder: bool) -> None:
    if _is_same(source, output):
        raise InputError(f"{output}: this command also uses that file; choose another name")
    if is_folder and _is_within(source, output):
        raise InputError(
            f"{output}: holds {source}, which this command reads; choose another folder"
        )


def add_input(path: Path) -> None:
    uses = _uses()
    for output in uses.files | uses.folders:
        _keep_apart(path, output, output in uses.folders)
    uses.inputs.add(path)


def add_output(path: Path, is_folder: bool = False) -> None:
    uses = _uses()
    for source in uses.inputs:
        _keep_apart(source, path, is_folder)
    (uses.folders if is_folder else uses.files).add(path)


def add_outputs(files: Sequence[Path], folders: Sequence[Path]) -> None:
    """All that a command was asked for. One of the files may lie in one of the folders."""
    for first, second in combinations([*files, *folders], 2):
        if _is_same(first, second):
            raise InputError(f"{second}: this command also uses that file; choose another name")
        if _is_within(second, first):
            raise InputError(f"{first}: is on the way to the folder {second}; choose another name")
    for file in files:
        for folder in folders:
            if _is_within(file, folder) and not _is_same(file.parent, folder):
                raise InputError(f"{file}: is below the folder {folder}; put it directly in there")
    for path in (*files, *folders):
        add_output(path, path in folders)


def is_output_file(path: Path) -> bool:
    return any(_is_same(path, file) for file in _uses().files)


def is_output_folder(path: Path) -> bool:
    return any(_is_same(path, folder) for folder in _uses().folders)
