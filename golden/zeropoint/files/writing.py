"""Writing the user's files, so that none is ever half-written."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from zeropoint.errors import InputError, ZeropointError
from zeropoint.files import guard

_BLOCKS = 1 << 14  # more than the unused end of a file's last block


def check_writable(path: Path) -> None:
    """Refuse an output file before the work starts."""
    if os.path.isdir(path):
        raise InputError(f"{path}: is a folder; give a file name for the output")
    if not os.path.isdir(path.parent) and not guard.is_output_folder(path.parent):
        raise InputError(f"{path}: the folder {path.parent} does not exist; create it first")
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{path}: is a pipe or a device; give a file name for the output")
    guard.add_output(path)


def cannot_write(path: Path, error: OSError) -> InputError:
    return InputError(f"{path}: cannot be written ({error.strerror}); choose another place")


def check_room(written: Path, path: Path) -> None:
    """After a tool has written a file: tools seldom say why a write failed, and some never do."""
    try:
        with written.open("ab") as file:
            size = file.tell()
            file.write(bytes(_BLOCKS))
            file.flush()
            file.truncate(size)
    except OSError as error:
        raise cannot_write(path, error) from None


@contextmanager
def staging(parent: Path, path: Path) -> Iterator[Path]:
    try:
        folder = TemporaryDirectory(prefix=".zeropoint-", dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise cannot_write(path, error) from None
    with folder as name:
        yield Path(name)


@contextmanager
def written_by_tool(path: Path) -> Iterator[Path]:
    """As `replacing`. A full disk is reported as that, whatever the tool made of it."""
    with replacing(path) as staged:
        try:
            yield staged
        except ZeropointError:
            check_room(staged, path)
            raise
        check_room(staged, path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which becomes `path` only if the block ends without an error."""
    check_writable(path)
    target = Path(os.path.realpath(path))
    with staging(target.parent, path) as folder:
        yield folder / path.name
        try:
            os.replace(folder / path.name, target)
        except OSError as error:
            raise cannot_write(path, error) from None


def write_file(path: Path, content: bytes) -> None:
    with replacing(path) as staged:
        try:
            staged.write_bytes(content)
        except OSError as error:
            raise cannot_write(path, error) from None
